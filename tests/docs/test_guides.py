"""The examples that need a config, a gateway or its history, run on a broker of our own."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import trustme

from edgead.gateway.commands import send
from edgead.gateway.config import Config, read_config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.storage.history_reader import read_history
from edgead_export.simulation import simulate
from tests.support.brokers import wait_until
from tests.support.manual import blocks, shell_commands

SHOWN_ID = "5f0c9a7e"


def tables_of(page):
    return [text for language, text in blocks(page) if language == "toml"]


@pytest.fixture(autouse=True)
def _with_a_model(_in_an_empty_folder, stream_model):
    for name in ("pump", "pumps", "rooms", "plant"):
        shutil.copy(stream_model, f"{name}.edgead")


@pytest.fixture
def gateway(mosquitto, edgead_command, plant_log):
    """It has heard `pump3` for a week, with one fault near the end."""
    url, state = mosquitto().url, Path("state").resolve()
    edgead_command(
        *("simulate", "-o", "fault.csv", "--after", "5", "--rows", "3000"),
        *("--scenario", "zero", "--sensor", "level", "--seed", "1"),
    )
    last = pd.Timestamp(pd.read_csv("fault.csv").time.max()).timestamp()

    def has_kept_the_last_row():
        send("save", "", state)
        return any(time == last for _, time, *_ in read_history(state))

    broker = BrokerOptions(broker=url)
    config = Config.single("pump.edgead", broker, "plant/+/data", state=str(state), http="off")
    with Gateway(config).running() as running:
        for log in (str(plant_log), "fault.csv"):
            edgead_command("replay", log, "--broker", url, "--name", "pump3", "--rate", "0")
        wait_until(has_kept_the_last_row)
        yield running


def test_the_tuning_guide(follow, service):
    simulate(2000, scenarios=["zero"]).write(Path("faults.csv"))
    feed = '[broker]\nurl = "127.0.0.1"\n[[feed]]\ntopic = "a"\nmodel = "pump.edgead"'
    Path("edgead.toml").write_text("\n".join([feed, *tables_of("docs/tuning.md")]))
    Path("pager").write_text(service.url)
    follow("docs/tuning.md")
    config = read_config(Path("edgead.toml"))
    assert (len(config.alarms), len(config.sensors), len(service.delivered)) == (1, 1, 1)


def test_the_incident_guide(edgead_command, gateway):
    past = (each.raised for each in gateway.view.past_incidents())
    fault = next(alert for alert in past if alert.summary.startswith("level is 0,"))
    # The simulated days are long ago.
    ours = {SHOWN_ID: fault.id[: len(SHOWN_ID)], "2d": "2001-01-01"}
    for page in ("docs/incidents.md", "docs/gateway.md"):
        for program, *words in shell_commands(page):
            if program == "edgead" and words[0] != "run":
                edgead_command(*(ours.get(word, word) for word in words))
    assert "level is 0," in Path("incident.html").read_text()
    assert len(pd.read_csv("pump3.csv")) == len(pd.read_parquet("site.parquet")) > 10_000


def test_the_training_guide(follow, gateway, plant_log, cli):
    shutil.copy(plant_log, "normal.csv")
    follow("docs/training.md")
    assert "retrained from the history" in cli("models").out


def test_the_gateway_from_python(broker, capsys):
    example = dict(blocks("docs/gateway.md"))["python"]
    exec(example.replace("mqtt://127.0.0.1:1883", broker.url), {})  # noqa: S102
    assert "ok=True" in capsys.readouterr().out


def test_the_config_and_the_preset(follow):
    tables = [*tables_of("docs/config.md"), *tables_of("docs/payloads.md")]
    Path("edgead.toml").write_text("\n".join(tables))
    Path("password").write_text("secret")
    Path("pager").write_text("json://127.0.0.1")
    trustme.CA().cert_pem.write_to_path("site-ca.pem")
    follow("docs/config.md")
    assert [preset.name for preset in read_config(Path("edgead.toml")).presets] == ["press"]


def test_the_page_on_tables(follow):
    Path("logs").mkdir()
    for name in ("march.csv", "logs/a.csv", "logs/b.csv"):
        simulate(200).write(Path(name))
    follow("docs/data.md")
    assert len(pd.read_csv("scores.csv")) == 200
    assert len(list(Path("scores").iterdir())) == 2
