"""From a broker with traffic to alerts, by record, inspect, train and run, with no schema."""

import signal

from tests.support.brokers import Peer, wait_until
from tests.support.commands import running
from tests.support.home import BOILER, PLUGS, ROOMS, home_traffic
from tests.support.payloads import T

MINUTES = 800
FAULTS = {
    PLUGS[0]: {"current", "power", "energy"},
    ROOMS[1]: {"temperature"},
    BOILER: {"return_temp"},
}


def publish(peer, traffic):
    peer.publish_all([(topic, payload) for _, topic, payload in traffic])


def test_a_home_goes_from_traffic_to_explained_alerts(cli, mosquitto, tmp_path):
    broker, week, model = mosquitto(), tmp_path / "week.jsonl", tmp_path / "home.edgead"
    feed = ("--broker", broker.url, "--topic", "#")
    with Peer(broker, "edgead/#") as peer:
        peer.publish("zigbee2mqtt/bridge/state", {"state": "online"}, retain=True)
        peer.publish(f"{BOILER}/sensor/flow_temp/state", "999", retain=True)

        traffic = home_traffic(T, MINUTES)
        with running("record", *feed, "-o", week) as recorder:
            recorder.wait_for("recording from")
            # The boiler's messages bear no time. Held up, they all get nearly the same one.
            recorder.process.send_signal(signal.SIGSTOP)
            publish(peer, traffic)
            recorder.process.send_signal(signal.SIGCONT)
            wait_until(lambda: week.read_bytes().count(b"\n") == len(traffic))
            assert recorder.stop() == 0

        shown = cli("inspect", week).out
        assert shown.count("group '") == 3
        assert "held until it changes" in shown
        assert "linkquality" not in shown

        assert cli("train", "stream", week, "-o", model, "--steps", 30).status == 0

        with running("run", model, *feed, "--state", tmp_path / "state") as gateway:
            gateway.wait_for("listens to")
            peer.publish("zigbee2mqtt/hall/door", {"contact": True})
            publish(peer, home_traffic(T + 60 * MINUTES, 440, seed=1, faults=FAULTS))
            for device in FAULTS:
                peer.wait_for("edgead/alerts/#", device=device, kind="anomaly", event="cleared")
            raised = peer.wait_for("edgead/alerts/#", kind="anomaly", event="raised")
            peer.publish("zigbee2mqtt/bridge/state", {"state": "offline"})
            peer.wait_for("edgead/alerts/#", kind="silent", device="zigbee2mqtt/bridge")
            gateway.wait_for("hall/door")
            assert gateway.stop() == 0

        assert {alert["device"] for alert in raised} == FAULTS.keys()
        for device, columns in FAULTS.items():
            first = next(alert for alert in raised if alert["device"] == device)
            assert first["causes"][0]["column"] in columns
        silent = peer.wait_for("edgead/alerts/#", kind="silent", event="raised")
        assert [alert["device"] for alert in silent] == ["zigbee2mqtt/bridge"]
