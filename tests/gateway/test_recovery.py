"""`edgead run` as a process: signals, crashes and outages."""

import os
import re
import signal
import socket

from edgead.storage.store import peek
from edgead.storage.tables import StoredMessage
from tests.support.brokers import PATIENCE, Peer, wait_until
from tests.support.gateways import (
    ALERTS,
    GatewayProcess,
    alerts,
    on_topic,
    plant_rows,
    strand_alerts,
)
from tests.support.ordeal import ordeal


def test_every_fault_has_one_incident_through_kills_and_restarts(mosquitto, stream_model, tmp_path):
    broker = mosquitto("queue_qos0_messages true", "upgrade_outgoing_qos true")
    blows = ["kill"] * 3 + ["restart broker", "restart broker", "kill broker"]
    with GatewayProcess(tmp_path, stream_model, broker) as gateway:
        outcome = ordeal(gateway, broker, blows, [stream_model], seed=0, devices=3, rate=500)
    assert outcome.live.faults >= 6
    assert (outcome.live.missed, outcome.live.split) == ([], [])
    assert (outcome.lost, outcome.untrue) == (set(), {})


def test_alerts_pending_in_an_outage_outlive_a_kill(mosquitto, stream_model, tmp_path):
    """The readings come again as well, without times, and must not be raised a second time."""
    broker = mosquitto()
    rows = plant_rows(140, faults=[range(40, 43)], stamped=False)
    with (
        Peer(broker, "edgead/#") as peer,
        GatewayProcess(tmp_path, stream_model, broker) as gateway,
    ):
        strand_alerts(gateway, broker, [each for name in "abc" for each in on_topic(name, rows)])
        wait_until(lambda: gateway.status()["rows"] == 420 and gateway.status()["outbox"])
        # The status is ahead of the disk until the commit.
        wait_until(lambda: len(peek(gateway.state, StoredMessage)) == gateway.status()["outbox"])
        gateway.stop(signal.SIGKILL)
        pending = re.findall(r"^(raised|cleared) (\w+): (\w):", gateway.log, re.MULTILINE)
        broker.start()
        gateway.start()
        peer.publish_all(on_topic("last", rows[:43]))
        peer.wait_for("edgead/alerts/last")
        assert gateway.status()["dropped"] == {"redelivered": 420}
        gateway.stop(signal.SIGKILL)
        peer.wait_for("edgead/status/+", status="offline")  # the last will
    told = [(each["event"], each["kind"], each["device"]) for each in alerts(peer)]
    assert len(pending) >= 6
    assert [each for each in told if each[2] != "last"] == pending


def test_as_a_systemd_service_without_a_home(broker, peer, stream_model, tmp_path):
    (tmp_path / "no home").touch()
    service = os.environ | {
        "HOME": str(tmp_path / "no home"),
        "NOTIFY_SOCKET": f"@edgead-test-{os.getpid()}",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPROFILEIMPORTTIME": "1",
    }
    peer.subscribe("edgead/#")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(service["NOTIFY_SOCKET"].replace("@", "\0"))
        systemd.settimeout(PATIENCE)
        with GatewayProcess(tmp_path, stream_model, broker, env=service) as gateway:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            at_start = set(re.findall(r"^import time:.*\| +(\w+)$", gateway.log, re.MULTILINE))
            gateway.process.send_signal(signal.SIGHUP)
            peer.publish_all(on_topic("a", plant_rows(60, faults=[range(50, 60)])))
            peer.wait_for(ALERTS, event="raised")
            assert gateway.stop() == 0
    assert peer.wait_for("edgead/status/+", status="offline", rows=60)
    assert "numba" in at_start
    assert not re.search(r"\| +(duckdb|torch)$", gateway.log, re.MULTILINE)


def test_a_broker_that_goes_back_to_its_save_raises_nothing_again(
    mosquitto, stream_model, tmp_path
):
    broker, rows = mosquitto(), plant_rows(3300, faults=[range(40, 43)], stamped=False)
    with Peer(broker) as sender, GatewayProcess(tmp_path, stream_model, broker) as gateway:
        gateway.stop()
        sender.publish_all(on_topic("a", rows[:200]))
        broker.save()
        gateway.start()
        sender.publish_all(on_topic("a", rows[200:3200]))
        gateway.wait_for_messages(3200)
        gateway.stop(signal.SIGKILL)
        broker.stop(signal.SIGKILL)
        broker.start()
        gateway.start()
        wait_until(sender.client.is_connected)
        sender.publish_all(on_topic("a", rows[3200:]))
        gateway.wait_for_messages(300)
        status = gateway.status()
    assert (status["rows"], status["dropped"]) == (100, {"redelivered": 200})
