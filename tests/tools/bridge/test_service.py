"""The bridge between a pseudo-terminal and a real broker."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from edgead import _core
from edgead.gateway.mqtt import BrokerOptions
from edgead.tools.bridge import service
from edgead.tools.bridge.options import BridgeOptions
from edgead.tools.bridge.port import Port
from tests.support.brokers import Peer, wait_until
from tests.support.firmware import ESP32_BOOT, Cable, alerts_in

RAISED = {"device": "pump1", "event": "raised", "id": "1", "kind": "anomaly", "score": 2.0}


@pytest.fixture
def cable(tmp_path):
    cable = Cable(tmp_path / "ttyUSB0")
    yield cable
    cable.unplug()


@pytest.fixture
def node():
    return _core.FrameNode("pump1", 7, 1)


@contextmanager
def bridging(cable, broker, **options):
    bridge = service.Bridge(
        str(cable.path), BrokerOptions(broker=broker.url), BridgeOptions(**options)
    )
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bridge.run, stop)
        try:
            yield bridge
        finally:
            stop.set()
            running.result()


def send(cable, node):
    frame = node.pack_readings([1.5])
    cable.send(_core.frame_to_wire(frame))
    return frame


def payloads(peer, count):
    wait_until(lambda: len(peer.received()) >= count)
    return [message.payload for message in peer.received()]


def test_frames_and_lines_go_up_and_alerts_come_down(cable, node, broker, peer):
    peer.subscribe("plant/#")
    with bridging(cable, broker) as bridge:
        cable.send(ESP32_BOOT + b"temp,soil\r\n21.5,40\r\n")
        frame = send(cable, node)
        assert payloads(peer, 2) == [b'{"temp":21.5,"soil":40.0}', frame]
        peer.publish("edgead/alerts/pump1", b'{"event": "\xff')
        peer.publish("edgead/alerts/pump1", RAISED)
        wait_until(lambda: cable.received().count(0) == 2)
    assert [message.topic for message in peer.received()] == [
        "plant/ttyUSB0/data",
        "plant/pump1/data",
    ]
    assert alerts_in(cable.received(), node) == [(1, 1, 1, 0, 2.0)]
    assert bridge.counts["unreadable alerts"] == 1


def test_it_survives_unplugging_and_passes_on_what_was_missed(cable, node, broker, peer, caplog):
    caplog.set_level("INFO", "edgead")
    peer.subscribe("plant/#")
    with bridging(cable, broker) as bridge:
        first = send(cable, node)
        payloads(peer, 1)
        cable.unplug()
        wait_until(lambda: "lost" in caplog.text)
        node.pack_readings([1.5])
        peer.publish("edgead/alerts/pump1", RAISED)
        wait_until(lambda: bridge.counts["alerts not delivered"])
        cable.plug()
        wait_until(lambda: "is back" in caplog.text)
        third = send(cable, node)
        assert payloads(peer, 2) == [first, third]
        wait_until(lambda: cable.received().count(0) == 2, timeout=3)
    assert alerts_in(cable.received(), node) == [(0, 1, 1, 0, 2.0)]
    assert "gaps 1, lost frames 1" in caplog.text


def test_readings_wait_for_the_broker_up_to_a_limit(cable, node, mosquitto, monkeypatch, caplog):
    monkeypatch.setattr(service, "MAX_BACKLOG", 3)
    broker = mosquitto()
    with Peer(broker, "plant/#") as peer, bridging(cable, broker) as bridge:
        sent = [send(cable, node)]
        payloads(peer, 1)
        broker.stop()
        wait_until(lambda: "trying again" in caplog.text)
        sent += [send(cable, node) for _ in range(5)]
        wait_until(lambda: bridge.counts["frames"] == 6)
        broker.start()
        wait_until(lambda: list(dict.fromkeys(payloads(peer, 4))) == sent[:4])
    assert bridge.counts["readings not delivered"] == 2


def test_listening_only_writes_nothing(cable, node, broker, peer):
    peer.subscribe("plant/#")
    peer.publish("edgead/state/pump1", {"device": "pump1", "incidents": [RAISED]}, retain=True)
    with bridging(cable, broker, listen_only=True):
        for count in (1, 2):
            send(cable, node)
            payloads(peer, count)
    assert cable.received() == b""


def test_a_device_that_never_reads_does_not_block_the_bridge(cable):
    with closing(Port(str(cable.path), 115200)) as port:
        assert not port.write(bytes(1 << 20))
        assert port.write(b"later")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--baud", "0"), "baud is 0"),
        (("--topic", "plant/+/data"), "no + or #"),
        (("--prefix", "a/#"), "not a topic filter"),
    ],
)
def test_bad_options_are_named(cli, cable, broker, arguments, message):
    outcome = cli("bridge", cable.path, "--broker", broker.url, *arguments)
    assert outcome.status == 2
    assert message in outcome.err


def test_an_unusable_port_is_named(cli, cable, broker, tmp_path):
    (tmp_path / "log.csv").touch()
    with closing(Port(str(cable.path), 115200)):
        for port, message in [
            (cable.path, "another program has it open"),
            (tmp_path / "ttyUSB9", "no such file"),
            (tmp_path / "log.csv", "it is not a serial port"),
        ]:
            outcome = cli("bridge", port, "--broker", broker.url)
            assert outcome.status == 2
            assert f"{port}: {message}" in outcome.err
