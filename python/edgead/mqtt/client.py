"""paho's client, trimmed for taking messages in batches.

For each message, paho makes four system calls and builds a lock and a table of properties, which
costs more than scoring it does. This is the only place that reaches for paho's private methods.
"""

import select
from collections.abc import Callable, Sequence
from io import BytesIO

import msgspec
from paho.mqtt.client import PUBACK, Client, MQTTv5
from paho.mqtt.enums import MQTTErrorCode

_READ_AHEAD = 1 << 16
_PUBACK_HEAD = PUBACK << 24 | 2 << 16
_RETAINED, _QOS, _DUPLICATE = 0b0001, 0b0110, 0b1000


class Message(msgspec.Struct, gc=False):
    topic: str
    payload: bytes
    retained: bool
    packet_id: int = 0
    """0 at QoS 0."""
    duplicate: bool = False
    """Whether the broker says that it has tried to send this before."""


class BatchingClient(Client):
    """For one connection and one thread, with subscriptions at QoS 1."""

    receive: Callable[[Message], None]
    """Takes the place of `on_message`."""
    _buffer = BytesIO()
    _buffered = 0

    def acknowledge(self, packet_ids: Sequence[int]) -> None:
        if packet_ids:
            packets = b"".join([(_PUBACK_HEAD | each).to_bytes(4) for each in packet_ids])
            self._packet_queue(PUBACK, packets, packet_ids[-1], 1)

    def ping_every(self, seconds: int) -> None:
        """paho 2.1 ignores a broker's Server Keep Alive, and allows no change once connected."""
        self._keepalive = seconds

    def wait(self, timeout: float) -> bool:
        """Sleep until there is progress to make. Returns whether there is something to read."""
        if (socket := self.socket()) is None:
            return False
        # Bytes that we or TLS already hold are invisible to the system.
        in_tls = hasattr(socket, "pending") and socket.pending()
        if in_tls or self._buffer.tell() < self._buffered:
            return True
        poller = select.poll()
        poller.register(socket, select.POLLIN | select.POLLOUT * self.want_write())
        return any(events != select.POLLOUT for _, events in poller.poll(1000 * timeout))

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._buffer.read(bufsize):
            return data
        data = super()._sock_recv(_READ_AHEAD if self.transport == "tcp" else bufsize)
        self._buffer, self._buffered = BytesIO(data), len(data)
        return self._buffer.read(bufsize)

    def _handle_publish(self) -> MQTTErrorCode:
        """The topic, a packet id above QoS 0, properties under MQTT 5, then the payload."""
        flags, packet = self._in_packet["command"], bytes(self._in_packet["packet"])
        topic_end = 2 + int.from_bytes(packet[:2])
        id_end = topic_end + 2 if flags & _QOS else topic_end
        start = _after_properties(packet, id_end) if self._protocol == MQTTv5 else id_end
        if start > len(packet):
            return MQTTErrorCode.MQTT_ERR_PROTOCOL
        topic = packet[2:topic_end].decode(errors="backslashreplace")
        packet_id = int.from_bytes(packet[topic_end:id_end])
        retained, duplicate = flags & _RETAINED > 0, flags & _DUPLICATE > 0
        self.receive(Message(topic, packet[start:], retained, packet_id, duplicate))
        return MQTTErrorCode.MQTT_ERR_SUCCESS


def _after_properties(packet: bytes, start: int) -> int:
    """Their length comes first, seven bits to a byte and the lowest first."""
    length = 0
    for index, byte in enumerate(packet[start : start + 4]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return start + index + 1 + length
    return len(packet) + 1
