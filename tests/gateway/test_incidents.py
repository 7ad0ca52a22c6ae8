"""What a person is told of a fault, and can say of it, through a real broker."""

import numpy as np
import pandas as pd
import pytest
from jinja2 import Template
from prometheus_client.parser import text_string_to_metric_families

from edgead.gateway import ledger
from edgead.incidents.rules import Direction, Limit
from edgead_export import fit_stream
from tests.support.brokers import wait_until
from tests.support.freezer import DAY, HOUR, add, defrost, freezer, freezer_model, thaw
from tests.support.gateways import ALERT_SCHEMA, alerts, fetch, send
from tests.support.tables import streams

STATE = "edgead/state/f"


@pytest.fixture
def model(tmp_path):
    freezer_model().save(tmp_path / "freezer.edgead")
    return tmp_path / "freezer.edgead"


@pytest.fixture
def run(start, broker, peer, model, monkeypatch):
    monkeypatch.setattr(ledger, "REFRESH_EVERY", 0.0)
    peer.subscribe("edgead/#")
    return lambda **settings: start(broker, model=model, silent_after=False, **settings)


@pytest.fixture
def play(peer):
    """Sends rows, and returns the alerts that they caused."""

    def playing(gateway, table):
        before = len(alerts(peer))
        send(peer, gateway, "f", table.to_dict("records"))
        turned = gateway.view.progress.turned
        wait_until(lambda: gateway.view.progress.turned > turned and not gateway.view.outbox)
        marks = len(peer.received("edgead/mark"))
        peer.publish("edgead/mark", "")
        wait_until(lambda: len(peer.received("edgead/mark")) > marks)
        return alerts(peer)[before:]

    return playing


def about(column, told):
    return [alert for alert in told if column in alert["columns"]]


def shown(peer, column, value):
    """The incident of the retained state, once it has that reading."""

    def found():
        incidents = about(column, peer.json(STATE)[-1]["incidents"])
        return [each for each in incidents if each["causes"][0]["observed"] == value]

    (incident,) = wait_until(found, what=f"{value} in the state")
    ALERT_SCHEMA.validate(incident)
    return incident


def test_a_mild_fault_that_turns_gross_is_raised_anew(run, play):
    table = add(freezer(DAY + 30), "room", DAY, [1.0] * 15 + [30] * 15)
    table["room"] = table.room.round(2)
    with run() as gateway:
        mild, superseded, gross = about("room", play(gateway, table))
    assert (mild["event"], mild["severity"], mild["replaces"]) == ("raised", "notice", None)
    assert (superseded["id"], superseded["reason"]) == (mild["id"], "superseded")
    assert (gross["severity"], gross["replaces"]) == ("critical", mild["id"])
    assert table.time[DAY - 3] <= gross["since"] == mild["since"] <= table.time[DAY + 3]
    assert gross["time"] == table.time[DAY + 15]
    assert gross["summary"].startswith(f"room is {table.room[DAY + 15]:g}, expected ")
    assert ": too high for " in gross["summary"]


def test_a_second_sensor_that_fails_during_the_first_has_its_own_incident(run, play, peer):
    table = add(thaw(freezer(2 * DAY), DAY, DAY), "room", DAY + 100, [-30] * (DAY - 100))
    with run() as gateway:
        play(gateway, table[: DAY + 100])
        second, *_ = about("room", play(gateway, table[DAY + 100 : DAY + 120]))
        for column in ("temperature", "room"):
            assert shown(peer, column, table[column][DAY + 119])["columns"][0] == column
    assert (second["columns"], second["replaces"]) == (["room"], None)
    assert second["causes"][0]["column"] == "room"
    assert "temperature" not in [cause["column"] for cause in second["causes"]]
    assert "too low" in second["summary"]
    assert "temperature" not in second["summary"]


def test_a_freezer_that_stays_warm_for_a_week_is_never_called_normal(run, play, peer):
    table, end = thaw(freezer(9 * DAY), DAY, 7 * DAY), 8 * DAY
    with run() as gateway:
        told = play(gateway, table[: 4 * DAY])
    with run() as gateway:
        told += play(gateway, table[4 * DAY : end])
        now = shown(peer, "temperature", table.temperature[end - 1])
        page = fetch(gateway.http_url)[1]
        (cleared,) = about("temperature", play(gateway, table[end:]))
    assert {alert["reason"] for alert in about("temperature", told)} <= {None, "superseded"}
    assert (now["severity"], now["updated"]) == ("critical", table.time[end - 1])
    assert table.time[DAY - 3] <= now["since"] <= table.time[DAY + 3]
    assert now["worst"]["temperature"] == table.temperature.max()
    assert now["causes"][0]["expected"][1] < -10
    assert "for 7 days" in now["summary"]
    assert "for 7 days" in page
    assert (cleared["id"], cleared["reason"]) == (now["id"], "recovered")


@pytest.mark.parametrize("while_open", [False, True])
def test_a_defrost_is_dismissed_once_and_a_thaw_is_still_caught(run, play, cli, model, while_open):
    table = thaw(freezer(12 * DAY), 11 * DAY + 100, 100)
    for day in range(1, 12):
        defrost(table, day * DAY, peak=12 + day % 3 / 2)
    moment = DAY + (4 if while_open else 100)
    with run() as gateway:
        first = about("temperature", play(gateway, table[:moment]))[0]
        assert "is dismissed" in cli("dismiss", first["id"][:8]).out
        told = play(gateway, table[moment : 5 * DAY])
    fit_stream(freezer(14 * DAY, first=0, seed=5), steps=20).save(model)
    with run() as gateway:
        told += play(gateway, table[5 * DAY : 10 * DAY])
        defrosting = {table.time[day * DAY + row] for day in range(1, 10) for row in range(HOUR)}
        assert [a for a in told if a["event"] == "raised" and a["time"] in defrosting] == []
        assert "no longer dismissed" in cli("dismiss", first["id"], "--undo").out
        again = about("temperature", play(gateway, table[10 * DAY : 11 * DAY]))
        assert cli("dismiss", again[0]["id"]).status == 0
        assert not about("temperature", play(gateway, table[11 * DAY : 11 * DAY + 100]))
        caught = about("temperature", play(gateway, table[11 * DAY + 100 :][: 2 * HOUR]))
    assert caught[-1]["severity"] == "critical"
    assert caught[0]["since"] < caught[0]["time"]


def test_a_confirmed_fault_is_labelled_in_the_history_until_that_is_undone(
    run, play, cli, tmp_path
):
    table, path = thaw(freezer(2 * DAY), DAY, 50), tmp_path / "h.csv"
    with run() as gateway:
        first = about("temperature", play(gateway, table[: DAY + 20]))[0]
        assert cli("confirm", first["id"]).status == 0
        play(gateway, table[DAY + 20 :])
    assert "training keeps out" in cli("history", "-o", path).err
    labels = pd.read_csv(path).confirmed_fault
    (group,) = streams(path)
    assert (group.series[0].labels == labels).all()
    assert "confirmed_fault" not in group.schema.names
    assert labels[DAY + 3 : DAY + 50].all()
    assert not labels[: DAY - 3].any()
    assert not labels[-HOUR:].any()
    with run():
        assert "no dismissed incident" in cli("dismiss", first["id"], "--undo").err
        assert cli("confirm", first["id"], "--undo").status == 0
    cli("history", "-o", path)
    assert "confirmed_fault" not in pd.read_csv(path)


def test_a_muted_sensor_hides_no_other(run, play, cli, peer):
    table = add(add(freezer(DAY + 20), "room", DAY, [30] * 20), "temperature", DAY + 2, [25] * 18)
    with run() as gateway:
        play(gateway, table[:DAY])
        assert "not heard of this sensor" in cli("mute", "f", "--sensor", "rom").err
        assert "not heard" not in cli("mute", "f", "--sensor", "Room").err
        told = play(gateway, table[DAY:])
        assert about("temperature", told)
        assert not about("room", told)
        assert list(peer.json(STATE)[-1]["muted_sensors"]) == ["rom", "Room"]
    with run():
        cli("mute", "f", "--sensor", "room", "--off")
        (late,) = peer.wait_for("edgead/alerts/f", columns=["room"])
    assert late["causes"][0]["observed"] == table.room.iloc[-1]


def test_one_sensor_is_accepted_and_another_stays_at_fault(run, play, cli):
    table = add(thaw(freezer(3 * DAY), DAY, 2 * DAY), "room", DAY + 60, [8] * (2 * DAY - 60))
    with run() as gateway:
        play(gateway, table[: DAY + 100])
        assert "knows no sensor 'rum'" in cli("accept", "f", "--sensor", "rum").err
        assert "room of f is accepted" in cli("accept", "f", "--sensor", "room").out
        play(gateway, table[DAY + 100 :])
        (incident,) = gateway.view.open_incidents()
    assert incident.raised.columns[0] == "temperature"


def test_where_only_rising_matters_a_fall_is_quiet(run, play):
    table = add(add(freezer(2 * DAY), "room", DAY, [-15] * 9), "room", DAY + 100, [15] * 9)
    with run(sensors=[Direction(column="room", direction="rising")]) as gateway:
        raised = [a for a in about("room", play(gateway, table)) if a["event"] == "raised"]
    assert raised[0]["time"] == table.time[DAY + 100]


def test_an_alarm_watches_a_device_that_fits_no_model_through_a_restart(run, peer, cli):
    alarms = [Limit(device="door*", column="state", equals="open", severity="critical")]
    peer.subscribe("homeassistant/#")
    with run(alarms=alarms, home_assistant=True):
        peer.publish("plant/door1/data", {"state": "OPEN"})
        (raised,) = peer.wait_for("edgead/alerts/door1")
        assert "an [[alarm]] raised it" in cli("dismiss", raised["id"]).err
        assert "no open or recent incident" in cli("dismiss", "abcdef").err
        assert peer.wait_for("homeassistant/#")[0]["device"]["name"] == "door1"
    with run(alarms=alarms):
        peer.publish_all(("plant/door1/data", {"state": each}) for each in ("OPEN", "SHUT", "OPEN"))
        peer.wait_for("edgead/alerts/door1", 2, event="raised")
    with run():
        peer.wait_for("edgead/alerts/door1", reason="retired")
    assert [each["reason"] for each in alerts(peer)] == [None, "recovered", None, "retired"]
    assert (raised["kind"], raised["severity"], raised["model"]) == ("limit", "critical", None)


def test_home_assistant_and_the_metrics_follow_severity(run, play, peer):
    table = add(freezer(DAY + 30), "room", DAY, [1.0] * 15 + [30] * 15)
    peer.subscribe("homeassistant/#")
    with run(home_assistant=True, device_metrics=1) as gateway:
        send(peer, gateway, "a", freezer(30).to_dict("records"))
        problem, seen = Template(peer.wait_for("homeassistant/#")[0]["value_template"]), []
        for rows in np.split(np.arange(len(table)), [DAY + 15]):
            play(gateway, table.iloc[rows])
            state = peer.json(STATE)[-1]
            seen.append((len(state["incidents"]), problem.render(value_json=state)))
        families = text_string_to_metric_families(fetch(f"{gateway.http_url}/metrics")[1])
        score = gateway.view.devices()[-1].scores[-1]
    assert seen == [(1, "OFF"), (1, "ON")]
    figures = {
        tuple(sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
        if "device" in sample.labels
    }
    assert figures == {("f",): score, ("f", "notice"): 0, ("f", "warning"): 0, ("f", "critical"): 1}
