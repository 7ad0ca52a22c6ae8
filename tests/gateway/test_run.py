"""A gateway on a thread, against a real broker."""

import json
import math
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

import edgead
from edgead.incidents import silence
from edgead.model.bundle import Bundle
from edgead.storage import outbox
from tests.support.brokers import Peer, wait_until
from tests.support.gateways import (
    ALERTS,
    TOPIC,
    GatewayProcess,
    alerts,
    fetch,
    on_topic,
    plant_rows,
    send,
)

ROOT = Path(__file__).parents[2]
FAULT = range(60, 80)
FAULTY = plant_rows(200, faults=[FAULT])
INTO_FAULT, REST = FAULTY[:70], FAULTY[70:]


def anomalies(peer):
    return [each for each in alerts(peer) if each["kind"] == "anomaly"]


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
def test_a_fault_is_raised_once_explained_and_cleared(start, broker, peer, protocol):
    peer.subscribe("edgead/#")
    with start(broker, protocol=protocol) as gateway:
        send(peer, gateway, "pump3", INTO_FAULT)
        peer.wait_for("edgead/alerts/pump3", event="raised")
        with Peer(broker, "edgead/state/+", "edgead/status/+") as latecomer:
            (state, *_) = latecomer.wait_for("edgead/state/pump3")
            latecomer.wait_for("edgead/status/hall", status="online")
        send(peer, gateway, "pump3", REST)
    (farewell,) = peer.wait_for("edgead/status/hall", status="offline")
    raised, cleared = anomalies(peer)
    assert (raised["event"], cleared["event"], cleared["id"]) == ("raised", "cleared", raised["id"])
    assert (raised["row"], raised["time"]) == (
        FAULT.start,
        FAULTY[FAULT.start]["time"].rstrip("Z") + "Z",
    )
    assert raised["summary"].startswith("temperature is")
    assert raised in state["incidents"]
    assert peer.json("edgead/state/pump3")[-1]["incidents"] == []
    assert (farewell["messages"], farewell["rows"], farewell["outbox"]) == (200, 200, 0)
    assert farewell["false_alarms_per_day"] > 0


def test_scores_agree_with_those_of_a_file(start, broker, peer, stream_model):
    logs = {f"pump{seed}": plant_rows(1000, seed, [range(500, 520)]) for seed in (2, 3, 4)}
    live = {name: [] for name in logs}
    with start(broker) as gateway:
        for first in range(0, 1000, 100):
            peer.publish_all(
                (f"plant/{name}/data", rows[row])
                for row in range(first, first + 100)
                for name, rows in logs.items()
            )
            wait_until(lambda due=3 * (first + 100): gateway.view.status().rows == due)
            for name, scores in live.items():
                scores += gateway.view.site.devices[name].scores
    for name, rows in logs.items():
        table = pd.DataFrame(rows).assign(device=name)
        expected = edgead.load(stream_model).score(table, device="device").scores
        assert np.array_equal(np.isnan(live[name]), np.isnan(expected))
        assert np.nanmax(np.abs(live[name] - expected) / np.maximum(1, expected)) <= 0.02


def test_a_name_adds_no_level_and_meets_no_other(start, broker, peer):
    names = {"a/b": "a%2Fb", "a%2Fb": "a%252Fb"}
    peer.subscribe(ALERTS)
    with start(broker, "plant/#"):
        for name, level in names.items():
            peer.publish_all((f"plant/{name}", row) for row in INTO_FAULT)
            assert peer.wait_for(f"edgead/alerts/{level}", device=name)


def test_two_gateways_share_a_site(start, broker, peer, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    defaults = {"state": None, "name": None}
    peer.subscribe(ALERTS)
    with start(broker, **defaults) as plant, start(broker, "yard/+/data", **defaults) as yard:
        peer.publish_all([*on_topic("a", FAULTY), *(("yard/b/data", row) for row in FAULTY)])
        peer.wait_for(ALERTS, 2, event="cleared", kind="anomaly")
        assert plant.view.status().reconnects == yard.view.status().reconnects == 0
    told = sorted((each["device"], each["gateway"]) for each in anomalies(peer))
    assert told == [("a", plant.name)] * 2 + [("b", yard.name)] * 2


def test_a_restart_mid_incident_neither_raises_again_nor_warms_up(start, broker, peer):
    peer.subscribe(ALERTS)
    with start(broker) as gateway:
        send(peer, gateway, "a", INTO_FAULT)
    peer.publish_all(on_topic("a", REST[:90]))
    with start(broker) as gateway:
        wait_until(lambda: gateway.view.status().rows == 90)
        (device,) = gateway.view.devices()
    peer.wait_for(ALERTS, event="cleared", kind="anomaly")
    assert not any(map(math.isnan, device.scores))
    raised, cleared = anomalies(peer)
    assert raised["id"] == cleared["id"]


def test_an_incident_outlasts_damage_to_the_state_in_use(start, broker, peer, tmp_path):
    peer.subscribe(ALERTS)
    with start(broker) as gateway:
        send(peer, gateway, "a", INTO_FAULT)
        peer.wait_for(ALERTS)
        wait_until(lambda: not gateway.view.status().outbox)
        with closing(sqlite3.connect(tmp_path / "state/state.db")) as other:
            other.execute("DROP TABLE commands")
        wait_until(lambda: "was damaged" in "".join(gateway.view.health().warnings))
    with start(broker) as gateway:
        assert gateway.view.open_incidents()
        send(peer, gateway, "a", REST)
        peer.wait_for(ALERTS, event="cleared", kind="anomaly", summary="back to normal")


def test_a_silence_outlasts_a_restart(start, broker, peer, monkeypatch):
    monkeypatch.setattr(silence, "SHORTEST", 0.5)
    peer.subscribe(ALERTS)
    with start(broker) as gateway:
        send(peer, gateway, "a", FAULTY[:30])
        (raised,) = peer.wait_for("edgead/alerts/a", kind="silent")
    with start(broker) as gateway:
        assert gateway.view.devices()[0].state == "silent"
        send(peer, gateway, "a", FAULTY[30:31])
        peer.wait_for(ALERTS, event="cleared", id=raised["id"])
    assert alerts(peer)[0]["score"] is None


def test_the_stored_sample_of_state_format_1_resumes(start, broker, peer, tmp_path):
    """It holds an anomaly of `pump1` whose alert never reached the broker, and a mute."""
    (tmp_path / "state").mkdir()
    shutil.copy(ROOT / "tests/samples/state-1.db", tmp_path / "state/state.db")
    peer.subscribe("edgead/#")
    with start(broker) as gateway:
        (raised,) = peer.wait_for(ALERTS, event="raised", device="pump1", kind="anomaly")
        assert gateway.view.health().warnings == []
        assert gateway.view.open_incidents()[-1].raised.causes[0].column == "temperature"
        send(peer, gateway, "pump1", plant_rows(100, stamped=False))
        peer.wait_for(ALERTS, event="cleared", id=raised["id"])
    assert peer.wait_for("edgead/state/pump2")[0]["muted_until"].startswith("2200-")


def test_a_new_model_takes_over_and_a_bad_one_does_not(start, broker, peer, stream_model, tmp_path):
    path, old = tmp_path / "plant.edgead", Bundle.read(stream_model)
    (group,) = old.groups
    arrays = group.stream.arrays | {"scales": group.stream.arrays["scales"] * 1.01}
    new = Bundle((replace(group, stream=replace(group.stream, arrays=arrays)),))
    old.save(path)
    peer.subscribe(ALERTS)
    with start(broker, model=path) as gateway:
        path.write_bytes(new.to_bytes()[:-100])
        wait_until(lambda: "is refused" in "".join(gateway.view.health().warnings))
        send(peer, gateway, "a", INTO_FAULT)
        new.save(path)
        sent = len(INTO_FAULT)
        while gateway.view.status().models != {TOPIC: new.id}:
            send(peer, gateway, "b", plant_rows(1, stamped=False))
            sent += 1
        send(peer, gateway, "a", REST)
        peer.wait_for(ALERTS, event="cleared", kind="anomaly", device="a")
        status = gateway.view.status()
    assert (status.rows, status.dropped, status.health.warnings) == (sent + len(REST), {}, [])
    raised, cleared = [each for each in anomalies(peer) if each["device"] == "a"]
    assert (raised["model"], cleared["model"], cleared["id"]) == (old.id, new.id, raised["id"])


def test_a_new_threshold_costs_no_warm_up(start, broker, peer, stream_model, cli, tmp_path):
    path = shutil.copy(stream_model, tmp_path / "plant.edgead")
    with start(broker, model=path) as gateway:
        send(peer, gateway, "a", FAULTY[:20])
        before = gateway.view.status().false_alarms_per_day
        assert cli("calibrate", path, "--false-alarms", "5/day").status == 0
        gateway.reload()
        wait_until(lambda: gateway.view.status().false_alarms_per_day > before)
        send(peer, gateway, "a", FAULTY[20:40])
        assert not any(map(math.isnan, gateway.view.devices()[0].scores[20:]))


def test_a_mute_holds_alerts_back_until_it_ends(start, broker, peer, cli, tmp_path):
    state = ("--state", tmp_path / "state")
    peer.subscribe("edgead/#")
    with start(broker) as gateway:
        assert "muted until" in cli("mute", "a", "--for", "2 hours", *state).out
        assert cli("mute", "b", *state).status == 0
        send(peer, gateway, "a", FAULTY)
        send(peer, gateway, "b", INTO_FAULT)
        send(peer, gateway, "c", INTO_FAULT)
        peer.wait_for("edgead/alerts/c")
        assert {each["device"] for each in alerts(peer)} == {"c"}
        for device in "ab":
            cli("mute", device, "--off", *state)
        peer.wait_for("edgead/alerts/b", event="raised")
    assert not peer.json("edgead/alerts/a")


def test_accept_makes_a_new_level_normal(start, broker, peer, cli, tmp_path):
    state = ("--state", tmp_path / "state")
    rows = plant_rows(900)
    for row in rows[200:]:
        row["vibration"] += 20
    peer.subscribe(ALERTS)
    with start(broker) as gateway:
        send(peer, gateway, "a", rows[:700])
        assert gateway.view.open_incidents()
        assert "knows no device 'b'" in cli("accept", "b", *state).err
        assert cli("accept", "a", *state).status == 0
        assert not gateway.view.open_incidents()
        send(peer, gateway, "a", rows[700:])
        assert not gateway.view.open_incidents()
    assert peer.wait_for(ALERTS, event="cleared", summary="accepted as the new normal")


def test_commands_name_what_is_wrong(cli, tmp_path):
    assert "no gateway keeps its state" in cli("accept", "a", "--state", tmp_path).err
    assert "cannot read '3 moons'" in cli("mute", "a", "--for", "3 moons").err


def test_metrics_and_health_with_a_stalled_client_beside_them(start, broker, peer):
    with start(broker) as gateway:
        url = gateway.http_url
        assert url.startswith("http://127.0.0.1:")
        with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as stalled:
            stalled.sendall(b"GET /metr")
            peer.publish("plant/a/data", "{")
            send(peer, gateway, "a", INTO_FAULT)
            wait_until(
                lambda: gateway.view.open_incidents() and gateway.view.status().messages == 71
            )
            families = text_string_to_metric_families(fetch(f"{url}/metrics")[1])
        figures = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
        assert figures["edgead_messages_total",] == 71
        assert figures["edgead_dropped_total", "malformed"] == 1
        assert figures["edgead_open_incidents", "anomaly"] == 1
        assert fetch(f"{url}/healthz")[0] == 200
        assert fetch(f"{url}/status", Host="elsewhere.example")[0] == 403


def test_a_gateway_that_an_acl_makes_deaf_is_not_healthy(start, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(silence, "SHORTEST", 0.2)
    (tmp_path / "acl").write_text("topic write #\n")
    with start(mosquitto(f"acl_file {tmp_path}/acl"), silent_after=0.5) as gateway:
        wait_until(lambda: fetch(f"{gateway.http_url}/healthz")[0] == 503)
        assert "no usable reading" in fetch(f"{gateway.http_url}/healthz")[1]


def test_a_refused_alert_waits_and_holds_up_no_other(start, mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_AFTER", 0.2)
    (tmp_path / "acl").write_text("topic deny edgead/alerts/a\ntopic readwrite #\n")
    broker = mosquitto(f"acl_file {tmp_path}/acl")
    with Peer(broker, ALERTS) as peer, start(broker) as gateway:
        peer.publish_all(on_topic("a", FAULTY) + on_topic("b", INTO_FAULT))
        peer.wait_for("edgead/alerts/b")
        problems = wait_until(lambda: gateway.view.health().problems)
        assert "refuses our messages on 'edgead/alerts/a'" in problems[0]
        (tmp_path / "acl").write_text("topic readwrite #\n")
        broker.process.send_signal(signal.SIGHUP)
        peer.wait_for("edgead/alerts/a", event="cleared", kind="anomaly")
        wait_until(lambda: gateway.view.health().ok)
    assert [e["event"] for e in anomalies(peer) if e["device"] == "a"] == ["raised", "cleared"]


def test_an_alert_above_the_packet_limit_goes_without_its_lists(start, mosquitto):
    broker = mosquitto("max_packet_size 500")
    # Several wrong sensors make the list of causes too long for that limit.
    others = {"level": 300, "pressure": 20, "vibration": 30}
    rows = [row | others if row["temperature"] > 100 else row for row in INTO_FAULT]
    with Peer(broker, ALERTS) as peer, start(broker):
        peer.publish_all(on_topic("a", rows))
        wait_until(lambda: anomalies(peer))
    (alert,) = anomalies(peer)
    assert alert["summary"].split()[0] in {"temperature", *others}
    assert alert["causes"] == []


def test_detection_goes_on_where_state_cannot_be_kept(start, broker, peer, tmp_path):
    (tmp_path / "a file").touch()
    peer.subscribe(ALERTS)
    with start(broker, state=tmp_path / "a file/state") as gateway:
        peer.publish_all(on_topic("a", FAULTY))
        peer.wait_for(ALERTS, event="cleared")
        assert "cannot write" in gateway.view.health().warnings[0]


def test_home_assistant_gets_a_problem_sensor_with_the_explanation(start, broker, peer):
    def render(template, topic):
        return jinja2.Template(sensor[template]).render(value_json=peer.json(sensor[topic])[-1])

    peer.subscribe("#")
    with start(broker, home_assistant=True) as gateway:
        send(peer, gateway, "{{ a }}", FAULTY[:50])
        (sensor,) = peer.wait_for("homeassistant/binary_sensor/+/config")
        peer.wait_for(sensor["state_topic"])
        assert render("value_template", "state_topic") == "OFF"
        send(peer, gateway, "{{ a }}", FAULTY[50:70])
        peer.wait_for(sensor["state_topic"], 2)
        assert render("value_template", "state_topic") == "ON"
        assert render("availability_template", "availability_topic") == "online"
    attributes = json.loads(render("json_attributes_template", "json_attributes_topic"))
    assert attributes["summary"].startswith("temperature is")
    assert sensor["device"]["name"] == "{{ a }}"


def test_the_example_subscriber_and_the_shipped_broker_settings(start, mosquitto):
    broker = mosquitto(f"include_dir {ROOT}/deploy", "log_type subscribe")
    command = [sys.executable, ROOT / "examples/subscriber.py", "127.0.0.1", str(broker.port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as printer:
        try:
            wait_until(lambda: "alert-printer" in (broker.folder / "mosquitto.log").read_text())
            with Peer(broker, ALERTS) as peer, start(broker):
                peer.publish_all(on_topic("a", INTO_FAULT))
                peer.wait_for(ALERTS)
            assert "'a' anomaly raised: 'temperature is" in printer.stdout.readline()
        finally:
            printer.kill()


def test_the_command_leaves_scipy_unloaded(broker, stream_model, tmp_path):
    with GatewayProcess(tmp_path, stream_model, broker) as gateway:
        mapped = Path(f"/proc/{gateway.process.pid}/maps").read_text()
    assert ("/numba/" in mapped, "/scipy/" in mapped) == (True, False)
