from contextlib import closing

from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import Connection
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from tests.support.brokers import Peer, wait_until


def test_what_is_taken_back_goes_ahead_of_what_was_on_its_way(mosquitto, tmp_path):
    def is_empty():
        connection.poll(0.05)
        outbox.deliver()
        return not len(outbox)

    broker = mosquitto()
    with (
        closing(Store(tmp_path)) as store,
        Connection(BrokerOptions(broker=broker.url).endpoint()) as connection,
    ):
        outbox = Outbox(store, connection)
        outbox.add("a", b"raised")
        wait_until(is_empty)
        broker.stop()
        outbox.add("a", b"cleared")
        outbox.deliver()
        wait_until(lambda: connection.poll(0.05) or connection.absences)
        outbox.take_back()
        broker.start()
        with Peer(broker, "a") as peer:
            wait_until(is_empty)
            wait_until(lambda: len(peer.messages) >= 2)
    assert [each.payload for each in peer.messages] == [b"raised", b"cleared"]
