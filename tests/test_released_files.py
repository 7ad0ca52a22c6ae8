"""The models, recordings and state that 0.1.0 wrote open whole, as a user would see it."""

import json
import shutil
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest

import edgead
from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.payloads.sparkplug_pb2 import Payload
from edgead.web.live import LivePage, Reader
from tests.support.brokers import Peer, wait_until
from tests.support.gateways import ALERTS, TOPIC, GatewayProcess, alerts, on_topic
from tests.support.released import RELEASED, lines

ROWS = [{"time": line["time"], **line["values"]} for line in lines("recording.jsonl")]
NORMAL = ROWS[:60]
TOLD = lines("alerts.jsonl")
PAST = {alert["id"] for alert in TOLD if alert["event"] == "cleared"}
OPEN = {alert["device"]: alert for alert in TOLD if alert["id"] not in PAST}


def plain(struct):
    return json.loads(msgspec.json.encode(struct))


def holds(now, then):
    """Later releases may add fields."""
    return then.items() <= now.items()


def facts(result):
    blamed = [cause["column"] for cause in result["causes"][:1]]
    pairs = [violation["columns"] for violation in result["violations"][:1]]
    return [result[key] for key in ("time", "device", "status", "anomaly")], blamed, pairs


@pytest.mark.parametrize(("data", "lines_a_row"), [("recording.jsonl", 1), ("recording.csv", 8)])
def test_a_stream_model_finds_the_fault_that_it_found(data, lines_a_row):
    results = edgead.load(RELEASED / "stream.edgead").score(RELEASED / data)[::lines_a_row]
    now, then = (
        [facts(plain(each)) for each in results],
        list(map(facts, lines("stream-results.jsonl"))),
    )
    assert [row[:3] for row, *_ in now] == [row[:3] for row, *_ in then]
    fault = [at for at, (row, *_) in enumerate(then) if row[-1]]
    assert [now[at][:2] for at in fault] == [then[at][:2] for at in fault]
    assert now[: fault[0]] == then[: fault[0]]


def test_a_record_model_gives_the_results_that_it_gave():
    scored = edgead.load(RELEASED / "records.edgead").score(RELEASED / "records.csv")
    results, stored = list(map(plain, scored)), lines("records-results.jsonl")
    assert list(map(facts, results)) == list(map(facts, stored))
    now, then = (np.array([each["score"] for each in side], float) for side in (results, stored))
    np.testing.assert_allclose(now, then, atol=0.02, rtol=0.02)  # int8 kernels differ by processor


@pytest.mark.parametrize("name", ["recording.jsonl", "recording.csv"])
def test_a_recording_replays_every_value(name, cli, broker, peer):
    def cells(messages):
        return [
            (message["time"], name, str(value))
            for message in messages
            for name, value in message.items()
            if name != "time" and value not in (None, "")
        ]

    peer.subscribe("plant/pump1/data")
    assert cli("replay", RELEASED / name, "--broker", broker.url, "--rate", 0).status == 0
    wait_until(lambda: len(cells(peer.json())) >= len(cells(ROWS)))
    assert cells(peer.json()) == cells(ROWS)


@pytest.fixture
def broker(mosquitto):
    return mosquitto()


@pytest.fixture
def peer(broker):
    with Peer(broker, "edgead/#") as client:
        yield client


@pytest.fixture
def start(broker, peer, tmp_path):
    shutil.copy(RELEASED / "state.db", tmp_path)
    options, filters = BrokerOptions(broker=broker.url), [TOPIC, "spBv1.0/#"]
    config = Config.single(RELEASED / "stream.edgead", options, filters, state=tmp_path, http="off")
    return lambda: Gateway(config).running()


def send(peer, gateway, messages):
    """Returns once the gateway has scored them."""
    expected = gateway.view.status().rows + len(messages)
    peer.publish_all(messages)
    wait_until(lambda: gateway.view.status().rows >= expected, what="the rows")


def device(gateway, name):
    return next(each for each in gateway.view.devices() if each.name == name)


def test_the_state_keeps_its_name_and_incidents_through_two_starts(start):
    assert {name: alert["kind"] for name, alert in OPEN.items()} == {
        **dict.fromkeys(["faulty", "muted", "unsent"], "anomaly"),
        "stuck": "stuck",
        "hall": "silent",
    }
    for _ in range(2):
        with start() as gateway:
            view = gateway.view
            assert (view.status().gateway, view.health().warnings) == ("hall", [])
            still_open, past = view.open_incidents(), view.past_incidents()
        assert {each.raised.device: each.muted for each in still_open} == {
            name: name == "muted" for name in OPEN
        }
        assert {each.raised.id for each in past} == PAST
        kept = [each.raised for each in still_open + past] + [each.cleared for each in past]
        by_key = {(alert.id, alert.event): plain(alert) for alert in kept}
        assert all(holds(by_key[alert["id"], alert["event"]], alert) for alert in TOLD)
        assert all(each.raised_at <= each.cleared_at for each in past)


def test_the_live_page_shows_each_incident_that_was_stored(start):
    with start() as gateway:
        page = LivePage(view := gateway.view)
        for incident in (*view.open_incidents(), *view.past_incidents()):
            alert = incident.raised
            assert f"edgead confirm {alert.id}" in page.render({"incident": alert.id}, Reader())
            assert alert.id in page.render({"device": alert.device}, Reader())


def test_the_pending_alert_is_sent_and_open_incidents_clear_under_their_ids(start, peer):
    names = ["faulty", "stuck", "unsent"]
    with start() as gateway:
        assert holds(peer.wait_for("edgead/alerts/unsent")[0], OPEN["unsent"])
        assert holds(peer.wait_for("edgead/state/faulty")[0]["incidents"][0], OPEN["faulty"])
        for name in names:
            send(peer, gateway, on_topic(name, NORMAL))
        for name in [*names, "hall"]:
            peer.wait_for(ALERTS, event="cleared", id=OPEN[name]["id"], device=name)
    raised = [each for each in alerts(peer) if each["event"] == "raised"]
    assert [each["id"] for each in raised if each["kind"] != "silent"] == [OPEN["unsent"]["id"]]


def test_mutes_hold_and_what_one_held_back_is_announced_at_its_end(start, peer, cli, tmp_path):
    with start() as gateway:
        for name in ("muted", "sound"):
            assert wait_until(lambda name=name: device(gateway, name).muted_until).year == 2200
        send(peer, gateway, on_topic("sound", ROWS))
        send(peer, gateway, on_topic("faulty", NORMAL))
        peer.wait_for("edgead/alerts/faulty", event="cleared")  # alerts keep their order
        assert "anomaly" in device(gateway, "sound").incidents
        assert not {"muted", "sound"} & {each["device"] for each in alerts(peer)}
        assert cli("mute", "muted", "--off", "--state", tmp_path).status == 0
        assert holds(peer.wait_for("edgead/alerts/muted")[0], OPEN["muted"])


def test_a_device_does_not_warm_up_again(start, peer):
    with start() as gateway:
        send(peer, gateway, on_topic("sound", NORMAL[:3]) + on_topic("new", NORMAL[:3]))
        wait_until(lambda: len(device(gateway, "new").scores) == 3)
        sound, new = device(gateway, "sound"), device(gateway, "new")
    assert (sound.state, new.state) == ("normal", "warming")
    assert [0 < score < 1 for score in sound.scores] == [True] * 3


def test_a_sparkplug_node_need_not_be_born_again(start, peer):
    metrics = [
        {"alias": alias, "string_value": value.encode()}
        if isinstance(value, str)
        else {"alias": alias, "double_value": value}
        for alias, value in enumerate(list(ROWS[0].values())[1:], 1)
    ]
    data = Payload(metrics=metrics).SerializeToString()
    with start() as gateway:
        peer.publish("spBv1.0/works/NDATA/born", data)
        peer.publish("spBv1.0/works/NDATA/unborn", data)
        wait_until(lambda: gateway.view.status().messages == 2 and gateway.view.status().rows == 1)
        assert gateway.view.status().dropped == {"no_birth": 1}


def test_the_command_carries_on_where_a_running_gateway_was_killed(broker, peer, cli, tmp_path):
    for folder in ("state", "before"):
        shutil.unpack_archive(RELEASED / "killed-state.zip", tmp_path / folder)
    with closing(sqlite3.connect(tmp_path / "before" / "state.db")) as database:
        stored = [
            msgspec.msgpack.decode(v) for (v,) in database.execute("SELECT value FROM incidents")
        ]
    ids = {each["raised"]["device"]: each["raised"]["id"] for each in stored}
    with Peer(broker, TOPIC, name="edgead-hall"):  # the session that the gateway left
        pass
    for name in ids:
        peer.publish_all(on_topic(name, ROWS[66:68]))

    with GatewayProcess(tmp_path, RELEASED / "stream.edgead", broker) as gateway:
        status = gateway.wait_for_messages(6)
        peer.wait_for("edgead/alerts/unsent", event="raised", id=ids["unsent"])
        assert (status["gateway"], status["open_incidents"]) == ("hall", {"anomaly": 3})
        assert cli("mute", "muted", "--off", "--state", gateway.state).status == 0
        for name in ids:
            peer.publish_all(on_topic(name, ROWS[68:] + NORMAL))
        for name in ids:
            peer.wait_for(f"edgead/alerts/{name}", event="cleared", reason="recovered")
        sent = 3 * len(ROWS[66:] + NORMAL)
        wait_until(lambda: gateway.status()["rows"] == sent)
        assert gateway.status()["dropped"] == {}
        assert gateway.stop() == 0
    assert "lost our session" not in gateway.log
    assert "warms up again" not in gateway.log
    told = [each for each in alerts(peer) if each["kind"] != "silent"]
    first = [each["id"] for each in told if each["event"] == "raised" and not each.get("replaces")]
    assert first == [ids["unsent"], ids["muted"]]
    assert {*ids.values()} <= {each["id"] for each in told if each["event"] == "cleared"}
