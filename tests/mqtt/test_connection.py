import tomllib
from dataclasses import replace
from itertools import product

import pytest
from packaging.requirements import Requirement
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import HUNG_UP, TOO_LARGE, Connection
from edgead.mqtt.endpoint import BrokerError
from edgead.mqtt.subscriptions import Subscriptions
from edgead_export.embedded_broker import EmbeddedBroker, free_port
from tests.support.brokers import Peer, receive, wait_until
from tests.support.manual import ROOT


def round_trip(options):
    payloads = [str(number).encode() for number in range(100)]
    with Connection(options.endpoint(), ["echo/#"]) as connection:
        for payload in payloads:
            connection.publish("echo/a", payload)
        assert [message.payload for message in receive(connection, 100)] == payloads
        assert connection.flush(30)
        return connection.link.version


@pytest.mark.parametrize(("protocol", "version"), [("auto", "5"), ("3.1.1", "3.1.1")])
def test_messages_arrive_in_order(mosquitto, protocol, version):
    assert round_trip(BrokerOptions(broker=mosquitto().url, protocol=protocol)) == version


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_messages_are_read_as_paho_reads_them(mosquitto, protocol):
    broker = mosquitto()
    sender = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    sender.connect("127.0.0.1", broker.port)
    sender.loop_start()
    sender.publish("é/kept", "retained", qos=1, retain=True).wait_for_publish(30)
    options = BrokerOptions(broker=broker.url, protocol=protocol)
    with Peer(broker, "é/#") as reference, Connection(options.endpoint(), ["é/#"]) as connection:
        for qos, size, note in product((0, 1, 2), (0, 1, 300, 200_000), (0, 100, 200, 20_000)):
            properties = Properties(PacketTypes.PUBLISH)
            properties.UserProperty = ("note", "x" * note)
            topic = f"é/{qos}/{'t' * min(size, 300)}"
            sent = sender.publish(
                topic, b"\x80" * size, qos, properties=properties if note else None
            )
            sent.wait_for_publish(30)
        ours = [(each.topic, each.payload, each.retained) for each in receive(connection, 49)]
        wait_until(lambda: len(reference.messages) == 49)
    sender.disconnect()
    sender.loop_stop()
    assert sorted(ours) == sorted((m.topic, m.payload, m.retain) for m in reference.messages)


def test_steps_down_for_a_broker_without_mqtt_5():
    with EmbeddedBroker() as broker:
        assert round_trip(BrokerOptions(broker=broker.url)) == "3.1.1"


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_persistent_session_keeps_what_was_not_acknowledged(mosquitto, protocol):
    broker = mosquitto()
    options = BrokerOptions(broker=broker.url, protocol=protocol)
    with Peer(broker) as peer:
        with Connection(options.endpoint(), ["a"], client_id="same", persistent=True) as first:
            peer.publish("a", "done")
            receive(first, 1)
            first.acknowledge()
            peer.publish("a", "in hand")
            receive(first, 1)
        peer.publish("a", "while away")
    with Connection(options.endpoint(), ["a"], client_id="same", persistent=True) as second:
        assert [message.payload for message in receive(second, 2)] == [b"in hand", b"while away"]


def test_what_is_published_in_an_outage_arrives_afterwards(mosquitto):
    broker = mosquitto()
    with (
        Peer(broker, "a") as peer,
        Connection(BrokerOptions(broker=broker.url).endpoint()) as connection,
    ):
        broker.stop()
        for number in range(50):
            connection.publish("a", f'{{"n": {number}}}')
        assert not connection.flush(0.2)
        broker.start()
        assert connection.flush(30)
        assert [each["n"] for each in peer.wait_for("a", 50)] == list(range(50))


@pytest.mark.parametrize(("protocol", "reason"), [("5", TOO_LARGE), ("3.1.1", HUNG_UP)])
def test_a_message_above_the_packet_limit_does_not_block_the_next(mosquitto, protocol, reason):
    outcomes = []
    options = BrokerOptions(broker=mosquitto("max_packet_size 500").url, protocol=protocol)
    with Connection(options.endpoint()) as connection:
        connection.publish("a", "x" * 1000, outcome=outcomes.append)
        connection.publish("a", "small", outcome=outcomes.append)
        connection.publish("b", "x" * 1000, outcome=outcomes.append, brief=b"short")
        assert connection.flush(30)
    assert outcomes == [reason, None, None]


def test_filters_are_asked_for_one_at_a_time(mosquitto):
    """AWS IoT allows eight in a packet."""
    broker, filters = mosquitto("log_type debug"), [f"a/{number}" for number in range(12)]
    with Connection(BrokerOptions(broker=broker.url).endpoint(), filters) as connection:
        connection.publish("a/11", "last")
        assert receive(connection, 1)
    assert broker.log.read_text().count("Received SUBSCRIBE") == 12


def test_a_wildcard_is_refused_where_the_broker_has_none(mosquitto):
    endpoint = BrokerOptions(broker=mosquitto().url).endpoint()
    link = replace(endpoint.dial("", False, None), wildcards=False)  # none of ours lacks them
    with pytest.raises(BrokerError, match=r"'a/\+' \(it has no wildcards\)"):
        Subscriptions(endpoint.name, ["b", "a/+"], [], None).begin(link)
    link.client.disconnect()


def test_an_absent_broker_is_named():
    url = f"mqtt://127.0.0.1:{free_port()}"
    with pytest.raises(BrokerError, match=f"cannot reach the broker {url}"):
        Connection(BrokerOptions(broker=url).endpoint()).open()


def test_only_tested_minor_versions_of_paho_are_allowed():
    """CI tests the lowest and the newest, and our client leans on paho's private methods."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    (paho,) = (Requirement(line) for line in project["dependencies"] if line.startswith("paho"))
    releases = [f"{major}.{minor}" for major in range(1, 5) for minor in range(30)]
    assert len(list(paho.specifier.filter(releases))) <= 2
