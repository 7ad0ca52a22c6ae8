"""A gateway without a state folder or a name finds its state again when its topics change."""

from contextlib import closing

import pytest

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.storage.store import default_root
from tests.support.gateways import TOPIC, on_topic, plant_rows
from tests.support.plant import Plant

FAULTY = plant_rows(200, faults=[range(60, 80)], stamped=False)


@pytest.fixture
def run(stream_model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def running(*filters, broker="127.0.0.1"):
        config = Config.single(stream_model, BrokerOptions(broker=broker), filters, http="off")
        return closing(Plant(config))

    with running(TOPIC, "yard/#") as first:
        first.send(*on_topic("a", FAULTY[:70]))
        assert first.view.open_incidents()
    return running


@pytest.mark.parametrize(
    "filters", [["shed/#", TOPIC, "yard/#"], [TOPIC], ["plant/+/data/#"], ["yard/#", TOPIC]]
)
def test_an_open_incident_is_cleared_after_the_filters_change(run, filters):
    with run(*filters, broker="mqtt://localhost:1883") as site:
        (incident,) = site.view.open_incidents()
        site.send(*on_topic("a", FAULTY[70:]))
        cleared = site.view.past_incidents()[-1].cleared
    assert (cleared.id, cleared.gateway) == (incident.raised.id, incident.raised.gateway)
    assert len(list(default_root().iterdir())) == 1


def test_a_folder_of_the_first_release_is_found_when_a_topic_is_added(run):
    (note,) = default_root().glob("*/listens.json")
    note.unlink()
    with run(TOPIC, "yard/#", "shed/#") as site:
        assert site.view.open_incidents()


def test_other_topics_or_another_broker_are_another_gateway(run):
    with run("shed/#") as shed, run(TOPIC, broker="127.0.0.1:1884") as other:
        assert not shed.view.open_incidents() + other.view.open_incidents()
    with run(TOPIC) as plant, run("yard/#") as yard:
        assert plant.view.open_incidents()
        assert plant.gateway.name != yard.gateway.name
