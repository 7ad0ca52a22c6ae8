"""The gateway's logic with real models, handed its messages and its time: no broker, no sleep."""

import json
import time
from dataclasses import replace

import pytest

from edgead.gateway import devices
from edgead.incidents.rules import Limit
from edgead.incidents.silence import SHORTEST
from edgead.model.bundle import Bundle
from edgead.payloads.options import Limits
from edgead_export.records.fit import fit_records
from tests.support.plant import ROWS

ZIGBEE = "zigbee2mqtt/#"


BY_NAME = {"device_name": "{2}"}
MANY = [f"d{number}" for number in range(30)]


def test_a_device_that_misses_its_own_rhythm_is_silent_until_it_reports(plant):
    site = plant(BY_NAME)
    site.run(30, ["a", "b"])
    site.run(int(SHORTEST) - 1, ["b"])
    assert site.silences() == [[], []]
    site.run(200, ["b"])
    (silence,), _ = site.silences()
    assert (silence.device, silence.summary) == (
        "a",
        "no reading for 16 s, expected one within 1 s",
    )
    site.run(1, ["a", "b"])
    assert site.silences() == [[], [silence]]


def test_a_slow_device_is_given_its_time(plant):
    site = plant(BY_NAME)
    site.run(30 * 600, ["a"], step=600)
    site.run(1500, step=100)
    assert site.silences() == [[], []]
    site.run(600, step=100)
    assert len(site.silences()[0]) == 1


def test_devices_that_fall_silent_together_are_one_incident(plant):
    site = plant(BY_NAME)
    site.run(30, MANY)
    for gone in range(0, 30, 6):
        site.run(1, MANY[gone:])
    site.run(100)
    (silence,), _ = site.silences()
    assert (silence.device, sorted(silence.devices)) == ("hall", sorted(MANY))
    assert "no usable reading on 'plant/+/+'" in site.view.health().problems[-1]
    site.run(30, MANY[1:])
    (straggler,), cleared = site.silences()
    assert (straggler.device, cleared) == ("d0", [silence])


def test_our_own_outage_is_one_incident_and_no_device_is_blamed(plant):
    site = plant(BY_NAME)
    site.run(30, MANY)
    site.run(1000, connected=False, step=5)
    site.run(10)
    site.run(30, MANY)
    still_open, (outage,) = site.silences()
    assert not still_open
    assert (outage.device, outage.summary.startswith("the gateway has lost")) == ("hall", True)


def test_a_device_or_a_bridge_that_says_offline(plant):
    site = plant({"topic": ZIGBEE})
    site.run(3, MANY, "zigbee2mqtt/{}")
    site.send(("zigbee2mqtt/d1/availability", {"state": "offline"}), retained=True)
    site.send(("zigbee2mqtt/d0/availability", {"state": "offline"}))
    site.run(3, MANY[1:], "zigbee2mqtt/{}")
    assert [each.device for each in site.silences()[0]] == ["d0"]
    site.send(("zigbee2mqtt/bridge/state", {"state": "offline"}))
    site.run(500, step=5)
    bridge, _ = site.silences()[0]
    assert sorted(bridge.devices) == sorted(MANY[1:])
    site.send(("zigbee2mqtt/bridge/state", {"state": "online"}))
    assert site.silences()[1] == [bridge]


def test_accepting_a_silent_device_retires_it(plant):
    site = plant(BY_NAME)
    site.run(30, ["a"])
    site.run(30)
    assert site.site.accept("a")
    site.run(60)
    assert (site.silences()[0], site.view.devices()) == ([], [])


def test_made_up_names_neither_crowd_out_devices_nor_pass_the_limit(plant):
    site = plant(BY_NAME, limits=Limits(devices=40))
    site.run(25, MANY)
    for wave in range(20):
        site.send(*((f"plant/fake{wave}-{number}/data", ROWS[0]) for number in range(200)))
        assert len(site.site.devices) <= 40
    site.run(25, [*MANY, "newcomer"])
    assert {*MANY, "newcomer"} <= site.site.devices.keys()
    assert set(site.site.feeds[0].model.lanes[0].detector.devices) == site.site.devices.keys()
    assert all(site.site.devices[name].rows == 50 for name in MANY)
    assert sum(site.view.status().dropped.values()) == 4000 - 9


def test_a_large_fleet_that_starts_at_once_loses_no_reading(plant):
    site = plant(BY_NAME)
    site.run(2, [f"d{number}" for number in range(1200)])
    status = site.view.status()
    assert (status.devices, status.rows, status.dropped) == (1200, 2400, {})


def test_a_fleet_larger_than_the_waiting_room_is_soon_admitted(plant, monkeypatch):
    monkeypatch.setattr(devices, "_CROWD", 10)
    monkeypatch.setattr(devices, "_WAITING_BYTES", 50 * len(json.dumps(ROWS[0])))
    site = plant(BY_NAME)
    site.run(10, [f"d{number}" for number in range(200)])
    assert site.view.status().devices == 200


def test_bad_payloads_are_counted_and_logged_once(plant, caplog):
    site = plant(BY_NAME, limits=Limits(payload_bytes=10_000))
    for payload in (b'{"flow": ', b"[" * 5000, b" " * 10_001):
        site.send(*[("plant/a\nforged/data", payload)] * 100, ("plant/b/data", ROWS[0]))
    status = site.view.status()
    assert (sum(status.dropped.values()), status.dropped["too_large"], status.rows) == (300, 100, 3)
    assert len(caplog.messages) == len(status.dropped)
    assert all(line.isprintable() for line in caplog.messages)


def test_two_feeds_never_mix_devices_of_one_name(plant):
    site = plant({"topic": "plant/+/data"}, {"topic": "yard/+/data"})
    site.send(("plant/a/data", ROWS[0]), ("yard/a/data", ROWS[0]), ("yard/b/data", ROWS[0]))
    status = site.view.status()
    assert (status.rows, status.dropped) == (2, {"name_clash": 1})


@pytest.fixture(scope="module")
def records_model(plant_log):
    return fit_records(plant_log, ignore=["time"], steps=30)


def test_a_records_model_scores_each_message_alone(plant, records_model, tmp_path):
    records_model.save(tmp_path / "records.edgead")
    site = plant(BY_NAME | {"model": str(tmp_path / "records.edgead")})
    site.send(("plant/a/data", ROWS[0] | {"temperature": 900}))
    (incident,) = site.view.open_incidents()
    assert (incident.raised.row, incident.raised.causes[0].column) == (0, "temperature")
    assert site.view.status().false_alarms_per_day > 0


def test_each_device_goes_to_its_group_and_unscored_are_listed(plant, stream_model, tmp_path):
    (pumps,) = Bundle.read(stream_model).groups
    renamed = tuple(type(c)(f"fan_{c.name}", c.role, states=c.states) for c in pumps.schema.columns)
    fans = replace(pumps, name="fans", schema=type(pumps.schema)(renamed))
    Bundle((pumps, fans)).save(tmp_path / "both.edgead")
    site = plant(BY_NAME | {"model": str(tmp_path / "both.edgead")})
    site.send(
        ("plant/pump/data", ROWS[0]),
        ("plant/fan/data", {f"fan_{name}": value for name, value in ROWS[0].items()}),
        ("plant/door/data", {"contact": True}),
    )
    groups = {name: each.group for name, each in site.site.devices.items()}
    assert groups == {"pump": 0, "fan": 1, "door": None}
    assert site.view.status().unrouted == {"door": ["contact"]}


def test_a_stuck_alert_speaks_of_its_own_sensors(plant):
    site = plant()
    rows = [dict(row) for row in ROWS[:400]]
    for index, row in enumerate(rows):
        row.update({"level": None} if index > 50 else {}, **{"flow": None} if index > 300 else {})
    site.send(*(("plant/a/data", row) for row in rows))
    raised = [each.raised for each in site.view.open_incidents()]
    stuck = {alert.summary.partition(" for ")[0] for alert in raised if alert.kind == "stuck"}
    assert stuck == {"level has stopped reporting", "flow has stopped reporting"}


def test_a_state_that_training_never_saw_is_no_mere_notice(plant):
    site = plant()
    rows = [*ROWS[:200], *(row | {"valve": "JAMMED"} for row in ROWS[200:205])]
    site.send(*(("plant/a/data", row) for row in rows))
    (alert,) = (i.current for i in site.view.open_incidents() if "valve" in i.current.columns)
    assert (alert.severity, alert.worst["valve"]) == ("warning", "JAMMED")


@pytest.mark.parametrize("has_shut", [False, True])
def test_an_alarm_goes_on_waiting_through_a_restart(plant, has_shut):
    alarms = [Limit(column="door", equals="open", period="10m")]
    site = plant(BY_NAME, alarms=alarms)
    site.now = time.time()  # a gateway starts by the real clock
    site.send(("plant/hall/data", {"door": "open"}))
    site.run(1)
    site = plant(BY_NAME, alarms=alarms)
    site.now = time.time()
    if has_shut:
        site.send(("plant/hall/data", {"door": "shut"}))
    site.run(610)
    assert [each.raised.kind for each in site.view.open_incidents()] == ["limit"] * (not has_shut)
    site = plant(BY_NAME, alarms=alarms)
    site.run(610)
    assert len(site.view.open_incidents()) == (not has_shut)


def test_the_state_is_private_in_a_folder_that_others_can_read(plant, tmp_path):
    tmp_path.chmod(0o755)
    (tmp_path / "state.db").touch(0o644)
    plant(BY_NAME).run(30, ["a"])
    kept = [*tmp_path.glob("state.db*"), tmp_path / "models"]
    assert {path.stat().st_mode & 0o77 for path in kept} == {0}
