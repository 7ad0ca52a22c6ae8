"""The wheel as users get it: built from the sdist, and installed elsewhere without extras."""

import json
import subprocess
import sys
import sysconfig
import venv
import zipfile
from datetime import datetime
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support.brokers import Peer
from tests.support.commands import running
from tests.support.firmware import need, run
from tests.support.home import ROOMS, mixed_home
from tests.support.payloads import T

ROOT = Path(__file__).parents[1]
PACKAGES = [ROOT / "python/edgead", ROOT / "export/edgead_export"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    need("cmake")
    folder = tmp_path_factory.mktemp("dist")
    unoptimised = "-Ccmake.build-type=None"  # it compiles in a third of the time
    no_lto = "-Ccmake.define.CMAKE_INTERPROCEDURAL_OPTIMIZATION=OFF"
    run(sys.executable, "-m", "build", "--no-isolation", unoptimised, no_lto, "-o", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def plain(wheel, tmp_path_factory):
    """The `bin` of an environment with the wheel and what it requires, and nothing else.

    The requirements are linked from this environment, so that no network is needed.
    """
    home = tmp_path_factory.mktemp("plain")
    venv.create(home, symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", home / "bin/python")
    run(*pip, "install", "--no-deps", "--no-index", wheel)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (installed,) = metadata.distributions(name="edgead", path=[str(site)])
    for source in set(top_level_paths_required_by(installed)):
        (site / source.name).symlink_to(source)
    return home / "bin"


def top_level_paths_required_by(distribution):
    for requirement in map(Requirement, distribution.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            required = metadata.distribution(requirement.name)
            names = {file.parts[0] for file in required.files} - {"..", "__pycache__"}
            yield from map(required.locate_file, names)
            yield from top_level_paths_required_by(required)


@pytest.fixture(autouse=True)
def _outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)


def attempt(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_wheel_holds_both_packages_whole_and_the_extension(wheel):
    sources = {
        path.relative_to(package.parent).as_posix()
        for package in PACKAGES
        for path in package.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"edgead/payloads/presets.toml", "edgead/gateway/alert.schema.json"} < sources
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    files = {name for name in held if not name.endswith("/")}
    assert files == sources | {f"edgead/_core{sysconfig.get_config_var('EXT_SUFFIX')}"}


def test_a_plain_install_has_no_torch(plain):
    assert "No module named 'torch'" in attempt(plain / "python", "-c", "import torch").stderr
    assert str(plain.parent) in run(plain / "python", "-c", "import edgead; print(edgead.__file__)")


def test_a_plain_install_scores_and_explains(plain, stream_model):
    run(plain / "edgead", "simulate", "-o", "faults.csv", "--scenario", "zero", "--sensor", "level")
    run(plain / "edgead", "score", stream_model, "faults.csv", "-o", "scores.jsonl")
    results = map(json.loads, Path("scores.jsonl").read_text().splitlines())
    assert any(each["anomaly"] and each["summary"].startswith("level is 0") for each in results)


def test_a_plain_install_runs_a_gateway(plain, stream_model, broker, peer):
    peer.subscribe("edgead/alerts/#")
    run(plain / "edgead", "simulate", "-o", "pump3.csv", "--scenario", "zero", "--rows", "2000")
    flags = ("--broker", broker.url, "--topic", "plant/+/data", "--state", "state", "--http", "off")
    with running("run", stream_model, *flags, python=plain / "python") as gateway:
        gateway.wait_for("listens to")
        run(plain / "edgead", "replay", "pump3.csv", "--broker", broker.url, "--rate", "0")
        assert peer.wait_for(event="raised", kind="anomaly", device="pump3")[0]["causes"]
        assert gateway.stop() == 0


def test_a_plain_install_takes_a_home_from_nothing_to_an_alert(plain, mosquitto):
    broker, death = mosquitto(), T + 4.5 * 86_400
    traffic = mixed_home(T, days=5, dead_from=4.5)
    logs, command = "", ("run", "--broker", broker.url, "--topic", "#")
    with Peer(broker, "edgead/#") as peer:
        for part in (traffic[:1500], traffic[1500:]):
            with running(*command, python=plain / "python") as gateway:
                gateway.wait_for("listens to")
                peer.publish_all([(topic, payload) for _, topic, payload in part])
                if part[-1] == traffic[-1]:
                    (alert, *_) = peer.wait_for("edgead/alerts/#", device="fridge", kind="stuck")
                assert gateway.stop() == 0
            logs += gateway.output
        alerts = peer.wait_for("edgead/alerts/#", event="raised")
    assert alert["summary"].startswith("power is stuck at 1.")
    assert 0 < datetime.fromisoformat(alert["time"]).timestamp() - death < 2 * 3600
    assert len([each for each in alerts if each["device"] != "fridge"]) <= 3, alerts
    for device in ("fridge", "door", "plant/pump/data", *ROOMS):
        assert f"{device}: watched for every kind of fault" in logs


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train stream {log} -o new.edgead", "train"),
        ("train records {log} -o new.edgead", "train"),
        ("audit {log}", "train"),
        ("demo", "demo"),
    ],
)
def test_a_plain_install_names_the_extra_that_a_command_needs(
    plain, plant_log, stream_model, command, extra
):
    words = [word.format(log=plant_log, model=stream_model) for word in command.split()]
    done = attempt(plain / "edgead", *words)
    assert done.returncode == 2
    assert f"edgead[{extra}]" in done.stderr
    assert "Traceback" not in done.stderr
