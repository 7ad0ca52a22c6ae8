"""Delivery, restarts and refusals, against brokers that differ."""

import signal
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import pytest

from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt import endpoint
from edgead.mqtt.connection import Connection
from edgead.mqtt.receipts import Receipts
from edgead.mqtt.redelivery import Redeliveries
from edgead_export.embedded_broker import EmbeddedBroker
from tests.support.brokers import MOSQUITTO, PATIENCE, Mosquitto, Peer, receive, wait_until
from tests.support.gateways import ALERTS, TOPIC, alerts, on_topic, plant_rows, send
from tests.support.other_brokers import Aedes, RabbitMQ

DEPLOY = Path(__file__).parents[2] / "deploy"
FAULTY = plant_rows(200, faults=[range(60, 80)])
INTO_FAULT, REST = FAULTY[:70], FAULTY[70:]

each_broker = partial(pytest.mark.parametrize, "server", indirect=True)
BROKERS = ["mosquitto", "aedes", "rabbitmq"]


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Each forbids the alerts of the device `forbidden`, but for amqtt."""

    def mosquitto(folder):
        if MOSQUITTO is None:
            pytest.skip("needs Mosquitto")
        (folder / "acl").write_text("topic deny +/alerts/forbidden\ntopic readwrite #\n")
        return Mosquitto(folder, f"include_dir {DEPLOY}", f"acl_file {folder}/acl")

    kinds = {
        "mosquitto": mosquitto,
        "aedes": partial(Aedes, forbidden="alerts/forbidden$"),
        "rabbitmq": RabbitMQ,
        "amqtt": lambda _: EmbeddedBroker(),
    }
    with ExitStack() as running:
        started = {}

        def server(kind):
            if kind not in started:
                started[kind] = running.enter_context(kinds[kind](tmp_path_factory.mktemp(kind)))
            return started[kind]

        yield server


@pytest.fixture
def server(servers, request):
    return servers(request.param)


@pytest.fixture
def own(start, server, tmp_path):
    """Starts a gateway with a name and a prefix of its own, since the brokers are shared."""
    name = f"t{abs(hash(tmp_path))}"
    running = partial(start, server, name=name, prefix=name)
    running.prefix = name
    return running


def story(peer, prefix, device):
    told = peer.json(f"{prefix}/alerts/{device}")
    return list(dict.fromkeys((a["event"], a["id"]) for a in told if a["kind"] == "anomaly"))


def retained(broker, topic):
    with Peer(broker, topic) as latecomer:
        return latecomer.wait_for(topic)[-1]


@each_broker(BROKERS)
def test_an_incident_is_delivered_and_outlasts_a_restart_with_a_backlog(server, own):
    with Peer(server, f"{own.prefix}/#") as peer:
        with own() as gateway:
            send(peer, gateway, "a", INTO_FAULT)
            peer.wait_for(f"{own.prefix}/state/a")
            assert retained(server, f"{own.prefix}/state/a")["incidents"]
        peer.publish_all(on_topic("a", REST))
        with own() as gateway:
            peer.wait_for(f"{own.prefix}/alerts/a", event="cleared", kind="anomaly")
            wait_until(lambda: gateway.view.status().rows == len(REST))
            wait_until(lambda: not retained(server, f"{own.prefix}/state/a")["incidents"])
            assert gateway.view.status().reconnects == 0
    (_, raised), (_, cleared) = story(peer, own.prefix, "a")
    assert raised == cleared


@each_broker(BROKERS)
def test_a_forbidden_topic_is_named_and_all_else_flows(server, own):
    with Peer(server, f"{own.prefix}/#") as peer, own() as gateway:
        send(peer, gateway, "forbidden", FAULTY)
        wait_until(lambda: "alerts/forbidden" in "".join(gateway.view.health().problems))
        wait_until(lambda: gateway.view.status().connected)
        peer.publish_all(on_topic("a", FAULTY), qos=0)
        peer.wait_for(f"{own.prefix}/alerts/a", event="cleared")
        wait_until(lambda: gateway.view.status().rows == 2 * len(FAULTY))
        status = gateway.view.status()
    assert status.reconnects <= 3
    assert "too large" not in "".join(status.health.problems)


@each_broker([*BROKERS, "amqtt"])
def test_what_is_retained_is_true_again_after_the_broker_restarts(server, own):
    with own() as gateway:
        with Peer(server) as peer:
            send(peer, gateway, "a", INTO_FAULT)
        server.stop()
        server.start()
        wait_until(lambda: gateway.view.status().reconnects and not gateway.view.status().outbox)
        assert retained(server, f"{own.prefix}/state/a")["incidents"]
        with Peer(server, f"{own.prefix}/#") as peer:
            send(peer, gateway, "a", REST)
            peer.wait_for(f"{own.prefix}/alerts/a", event="cleared", kind="anomaly")


@each_broker(BROKERS)
def test_what_a_broker_sends_again_is_recognised(server, own):
    topic, seen = f"{own.prefix}/a", Redeliveries(Receipts())
    options = BrokerOptions(broker=server.url)
    session = partial(Connection, options.endpoint(), [topic], client_id=topic, persistent=True)
    with Peer(server) as peer:
        with session() as first:
            peer.publish(topic, "1")
            seen.sift(receive(first, 1))
            first.acknowledge()
            first.publish(f"{topic}/after", "the acknowledgement")
            assert first.flush(PATIENCE)
            peer.publish(topic, "2")
            seen.sift(receive(first, 1))
        peer.publish(topic, "3")
    seen.expect(resumed=True)
    with session() as second:
        assert [each.payload for each in seen.sift(receive(second, 2))] == [b"3"]


def test_a_backlog_of_mixed_qos_arrives_whole_and_in_order(mosquitto):
    broker = mosquitto(f"include_dir {DEPLOY}")
    session = partial(
        Connection,
        BrokerOptions(broker=broker.url).endpoint(),
        ["a"],
        client_id="g",
        persistent=True,
    )
    with session():
        pass
    with Peer(broker, window=0) as peer:  # or paho lets QoS 0 overtake
        sent = [peer.client.publish("a", str(n), qos=n % 2) for n in range(5000)]
        sent[-1].wait_for_publish(PATIENCE)
    with session() as connection:
        heard = receive(connection, 5000)
    assert [int(each.payload) for each in heard] == list(range(5000))


@pytest.mark.parametrize("may_read", [True, False])
def test_a_killed_broker_goes_back_to_its_save_and_is_put_right(
    start, mosquitto, tmp_path, may_read
):
    access = "readwrite" if may_read else "write"
    (tmp_path / "acl").write_text(f"topic readwrite plant/#\ntopic {access} edgead/#\n")
    broker = mosquitto(f"acl_file {tmp_path}/acl")
    with Peer(broker) as peer, start(broker) as gateway:
        send(peer, gateway, "a", INTO_FAULT)
        wait_until(lambda: not gateway.view.status().outbox)
        broker.save()
        send(peer, gateway, "a", REST)
        send(peer, gateway, "b", INTO_FAULT)
        wait_until(lambda: not gateway.view.status().outbox)
        broker.stop(signal.SIGKILL)
        wait_until(lambda: gateway.view.connection.absences)
        broker.start()
        wait_until(lambda: gateway.view.status().reconnects)
    (tmp_path / "acl").write_text("topic readwrite #\n")
    broker.restart()
    assert [bool(retained(broker, f"edgead/state/{d}")["incidents"]) for d in "ab"] == [False, True]


def test_alerts_that_a_killed_broker_had_accepted_are_sent_again(start, mosquitto):
    broker = mosquitto()
    with start(broker) as gateway:
        with Peer(broker, ALERTS, name="away"):
            broker.save()
        with Peer(broker) as peer:
            send(peer, gateway, "a", FAULTY)
        wait_until(lambda: not gateway.view.status().outbox)
        broker.stop(signal.SIGKILL)
        wait_until(lambda: gateway.view.connection.absences)
        broker.start()
        with Peer(broker, name="away") as subscriber:
            subscriber.wait_for(ALERTS, event="cleared")
    assert [event for event, _ in story(subscriber, "edgead", "a")] == ["raised", "cleared"]


@pytest.mark.parametrize("loss", ["damaged", "deleted"])
def test_incidents_that_went_with_the_state_are_cleared(start, mosquitto, tmp_path, loss):
    broker, state = mosquitto(), tmp_path / "state/state.db"
    with Peer(broker, "edgead/#") as peer:
        with start(broker) as gateway:
            send(peer, gateway, "a", INTO_FAULT)
        (theirs,) = peer.wait_for("edgead/state/a")
        theirs["incidents"] = [theirs["incidents"][0] | {"gateway": "yard", "device": "b"}]
        peer.publish("edgead/state/b", theirs, retain=True)
        peer.publish("edgead/state/c", "[1", retain=True)
        state.unlink()
        if loss == "damaged":
            state.write_bytes(b"\xa5" * 9000)
        with start(broker) as gateway:
            peer.wait_for("edgead/state/a", incidents=[])
            assert not gateway.view.status().dropped
        raised, cleared = alerts(peer)
    assert (cleared["id"], cleared["device"]) == (raised["id"], "a")
    assert retained(broker, "edgead/state/b") == theirs


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
@pytest.mark.parametrize(
    "lacks", [["retain_available false"], ["max_qos 0"], ["retain_available false", "max_qos 0"]]
)
def test_a_broker_that_offers_less_is_used_for_what_it_has(start, mosquitto, lacks, protocol):
    broker = mosquitto(*lacks)
    with Peer(broker, "edgead/#") as peer, start(broker, protocol=protocol) as gateway:
        peer.publish_all(on_topic("a", FAULTY), qos=0)
        peer.wait_for(ALERTS, event="cleared")
        peer.wait_for("edgead/state/a", incidents=[])
        wait_until(lambda: not gateway.view.status().outbox)
        status = gateway.view.status()
    assert (status.reconnects, status.health.ok) == (0, True)
    assert len(status.health.warnings) == len(lacks)


def test_the_keep_alive_of_the_broker_is_followed(mosquitto):
    options = BrokerOptions(broker=mosquitto("max_keepalive 10").url)
    with Connection(options.endpoint()) as connection:
        assert connection.link.client.keepalive == 10 < endpoint.KEEPALIVE


@contextmanager
def aedes_and_gateway(start, folder, forbidden):
    with (
        Aedes(folder / "aedes", forbidden) as broker,
        start(broker) as gateway,
        Peer(broker, ALERTS) as peer,
    ):
        yield peer, gateway


def test_a_forbidden_branch_costs_a_few_connections_for_any_number_of_devices(start, tmp_path):
    names = [f"d{number}" for number in range(20)]
    with aedes_and_gateway(start, tmp_path, "^edgead/state/") as (peer, gateway):
        peer.publish_all(each for name in names for each in on_topic(name, INTO_FAULT))
        wait_until(lambda: {each["device"] for each in alerts(peer)} == {*names})
        status = gateway.view.status()
    assert "edgead/state/" in "".join(status.health.problems)
    assert status.reconnects < 15


def test_a_forbidden_status_is_named(start, tmp_path):
    with aedes_and_gateway(start, tmp_path, "^edgead/status/") as (peer, gateway):
        wait_until(lambda: "edgead/status/hall" in "".join(gateway.view.health().problems))
        peer.publish_all(on_topic("a", INTO_FAULT))
        peer.wait_for(ALERTS)


def test_a_forbidden_command_is_not_offered_for_ever(tmp_path, caplog):
    def is_named():
        connection.offer("spBv1.0/a/NCMD/b", b"")
        connection.poll(0.2)
        return "hangs up on our messages on 'spBv1.0/a/NCMD/b'" in caplog.text

    with (
        Aedes(tmp_path, "NCMD") as broker,
        Connection(BrokerOptions(broker=broker.url).endpoint()) as connection,
    ):
        wait_until(is_named)
        before = connection.connections
        for _ in range(5):
            is_named()
        assert connection.connections <= before + 1


def test_a_hang_up_on_a_subscription_ends_the_run_with_its_filter(cli, stream_model, tmp_path):
    with Aedes(tmp_path / "aedes", "^yard/") as broker:
        flags = ("--topic", TOPIC, "--topic", "yard/#", "--state", tmp_path, "--http", "off")
        outcome = cli("run", stream_model, "--broker", broker.url, *flags)
    assert outcome.status == 2
    assert "refused the subscription to 'yard/#' (it hangs up)" in outcome.err
