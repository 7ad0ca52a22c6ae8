"""What the manual of 0.1.0 showed still works. Its examples are kept as they were printed."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
import trustme

import edgead
from edgead_export.simulation import simulate
from tests.support.brokers import wait_until
from tests.support.commands import running
from tests.support.manual import blocks, parse_command, shell_commands
from tests.support.released import RELEASED

MANUAL = RELEASED / "manual"


@pytest.fixture
def stream_model():
    """The release's own model stands in for each `train stream`."""
    return RELEASED / "stream.edgead"


@pytest.fixture(autouse=True)
def _with_a_state_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))


def on_our_broker(text, broker):
    return re.sub(r"mqtt://[\w.:]+", broker.url, text)


@pytest.mark.parametrize("page", sorted(MANUAL.iterdir()), ids=lambda page: page.name)
def test_every_command_parses(page):
    for program, *words in shell_commands(page):
        if program == "edgead":
            parse_command(words)


def test_the_readme_and_the_model_file_reference(follow, capsys):
    follow(MANUAL / "README.md")
    assert ", expected " in capsys.readouterr().out
    follow(MANUAL / "model-file.md")
    assert "'valve': 'state'" in capsys.readouterr().out


def test_the_python_reference(follow):
    names = follow(MANUAL / "python.md")
    assert names["first"].causes
    assert names["result"].anomaly


def test_the_names_that_its_prose_gave(stream_model):
    from edgead import warm_up
    from edgead_export.simulation import simulate_boiler

    warm_up()
    assert len(simulate_boiler())
    for error in (edgead.ConfigError, edgead.DataError, edgead.ModelError):
        assert {edgead.EdgeadError, ValueError} < set(error.__mro__)
    assert isinstance(edgead.load(RELEASED / "records.edgead"), edgead.RecordDetector)

    options = {"explain": "all", "top": 2, "rules": "paper", "false_alarms": "1/month"}
    detector = edgead.load(stream_model, None, **options)
    assert isinstance(detector, edgead.StreamDetector)
    assert detector.false_alarms_per_day > 0
    results = detector.score(RELEASED / "recording.csv")
    assert isinstance(results, edgead.Results)
    assert isinstance(results[-1], edgead.Result)
    assert isinstance(results[-1].causes[0], edgead.Cause)
    assert len(results.rows) == len(results.devices) == len(results.times) == len(results)
    assert edgead.Condition("drift", "flow", 1.0).column == "flow"
    assert edgead.Violation(("flow", "valve"), (0.0, "OPEN"), 1.0).strength == 1

    detector.update({"flow": 31}, device="a", time="2026-03-14T10:00:00Z")
    detector.accept("a")
    other = detector.fresh()
    other.restore("b", detector.snapshot("a"))
    detector.forget("a")
    assert (list(detector.devices), list(other.devices)) == ([], ["b"])


def test_the_pages_and_evaluation_pages(follow, stream_model):
    follow(MANUAL / "pages.md")
    assert "<html" in Path("report.html").read_text()
    table = pd.read_csv("faults.csv")
    given = {"table": table, "labels": table["label"].to_numpy(bool)}
    names = follow(MANUAL / "evaluation.md", detector=edgead.load(stream_model), **given)
    assert names["results"].anomalies.any()


def test_the_records_page(follow):
    table = pd.DataFrame(simulate(5000).table)[["flow", "valve"]][::10]
    new = pd.DataFrame({"flow": [0.0] * 20, "valve": "OPEN"})
    table.to_csv("normal.csv", index=False)
    new.to_csv("new.csv", index=False)
    pd.concat([table.assign(failed=0), new.assign(failed=1)]).to_csv("history.csv", index=False)
    follow(MANUAL / "records.md", table=table, frame=table, new=new)
    assert json.loads(Path("results.jsonl").read_text().splitlines()[0])["anomaly"]


def test_the_streams_and_data_pages(follow, stream_model):
    Path("logs").mkdir()
    for name in ("plant.csv", "march.csv", "logs/a.csv", "logs/b.csv"):
        simulate(200).write(Path(name))
    shutil.copy(stream_model, "pump.edgead")
    follow(MANUAL / "streams.md")
    follow(MANUAL / "data.md")
    assert len(pd.read_csv("scores.csv")) == 200
    assert len(list(Path("scores").iterdir())) == 2


def test_the_config_and_its_preset(follow, stream_model):
    tables = [dict(blocks(MANUAL / page))["toml"] for page in ("config.md", "payloads.md")]
    Path("edgead.toml").write_text("\n".join(tables))
    Path("password").write_text("secret")
    trustme.CA().cert_pem.write_to_path("site-ca.pem")
    for name in ("pumps.edgead", "rooms.edgead"):
        shutil.copy(stream_model, name)
    follow(MANUAL / "config.md")


def test_the_gateway_page(edgead_command, stream_model, broker, capsys):
    shutil.copy(stream_model, "plant.edgead")
    exec(on_our_broker(dict(blocks(MANUAL / "gateway.md"))["python"], broker), {})  # noqa: S102
    assert "ok=True" in capsys.readouterr().out
    for _, *words in shell_commands(MANUAL / "gateway.md"):
        if words[0] in ("mute", "accept"):
            edgead_command(*words)


def test_the_tutorial(edgead_command, stream_model, mosquitto):
    broker = mosquitto()
    record, *steps, train, run, simulate_fault, replay_fault = (
        [on_our_broker(word, broker) for word in words]
        for _, *words in shell_commands(MANUAL / "tutorial.md")
    )
    simulate_week, replay_week, inspect = steps
    with running(*record) as recorder:
        recorder.wait_for("recording from")
        edgead_command(*simulate_week, "--rows", "500")
        edgead_command(*replay_week)
        wait_until(lambda: Path("week.jsonl").read_text().count("\n") == 500, what="the rows")
    edgead_command(*inspect)
    edgead_command(*train)
    shutil.copy(stream_model, "plant.edgead")  # so short a log teaches too little
    with running(*run, "--http", "off") as gateway:
        gateway.wait_for("listens to")
        edgead_command(*simulate_fault)
        edgead_command(*replay_fault, "--rate", "0")
        gateway.wait_for("level is 0, expected")
