"""The one MQTT connection: a single thread drains, acknowledges and publishes, and it reconnects.

Each attempt to connect gets a new paho client, so that no packet id outlives its connection.
"""

import logging
import math
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Self

from paho.mqtt.reasoncodes import ReasonCode

from edgead.mqtt.client import BatchingClient, Message
from edgead.mqtt.endpoint import (
    HANDSHAKE_TIMEOUT,
    RECEIVE_MAXIMUM,
    BrokerError,
    BrokerRefusal,
    Endpoint,
    Link,
    Will,
)
from edgead.mqtt.hangups import Hangups
from edgead.mqtt.subscriptions import Subscriptions

log = logging.getLogger(__name__)

BATCH_BYTES = 4 << 20
_RETRY_DELAYS = (0.05, 0.1, 0.2, 0.5, 0.5, 1.0, 1.0, 2.0)
_STEADY_AFTER = 5.0
_PACKET_OVERHEAD = 10
_READ_RETAINED_FOR = 10.0
_ANSWERED_WITHIN = 2.0

TOO_LARGE = "Packet too large"
HUNG_UP = "It hangs up on them"

OnAnswer = Callable[[str | None], None]
"""Told None once the broker has taken a message, or its reason for refusing."""


@dataclass(slots=True)
class _Outgoing:
    topic: str
    payload: bytes | str
    retain: bool
    outcome: OnAnswer | None
    brief: bytes | None

    @property
    def size(self) -> int:
        return len(self.topic.encode()) + len(self.payload) + _PACKET_OVERHEAD

    def shorten(self) -> bool:
        if self.brief is None or len(self.brief) >= len(self.payload):
            return False
        self.payload, self.brief = self.brief, None
        return True


class Connection:
    """Call `poll` often. As a context manager it opens on entry and closes on exit.

    Not safe to share between threads. A `persistent` session needs a stable `client_id`; the
    broker then keeps messages for us while we are away. `retained_from` is a topic and a slash:
    what is retained one level under it is read on each connection, if the broker allows that.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        subscribe: Sequence[str] = (),
        *,
        unsubscribe: Sequence[str] = (),
        retained_from: str | None = None,
        client_id: str | None = None,
        persistent: bool = False,
        will: Will | None = None,
    ) -> None:
        self.endpoint = endpoint
        self.connected = False
        """Logged in, with every subscription granted."""
        self.connections = 0
        """How often `connected` has become true."""
        self.absences = 0
        """How often the broker has been out of reach, and so may have restarted."""
        self.problem: BrokerError | None = None
        """Why we are not connected."""
        self.refused = 0
        """Published messages that the broker would not take."""
        self.batch_bytes = 0
        """The payload bytes that `poll` last returned. Above BATCH_BYTES, it stopped early."""
        self.link: Link | None = None
        self.retained: list[Message] = []
        """For the caller to empty."""
        self._retained_from = retained_from
        self._subscriptions = Subscriptions(
            endpoint.name, subscribe, unsubscribe, retained_from and f"{retained_from}+"
        )
        self._hangups = Hangups()
        self._offered = ("", -math.inf)
        self._login = (client_id or f"edgead{secrets.token_hex(8)}", persistent, will)
        self._dialling: Future[Link] | None = None
        self._failures = 0
        self._next_dial = self._connected_at = 0.0
        self._inbox: list[Message] = []
        self._inbox_bytes = 0
        self._unread_ids: list[int] = []
        self._delivered_ids: list[int] = []
        self._waiting: deque[_Outgoing] = deque()
        self._in_flight: dict[int, _Outgoing] = {}

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def backlog(self) -> int:
        """Published messages that the broker has yet to confirm."""
        return len(self._waiting) + len(self._in_flight)

    @property
    def shortcomings(self) -> list[str]:
        """What this broker does not offer, and what follows from that."""
        if (link := self.link) is None:
            return []
        lacks = {
            "has no QoS 1, so readings and alerts can be lost": (
                not link.qos or self._subscriptions.downgraded
            ),
            "retains nothing, so a new subscriber does not see what is open": not link.retain,
            "keeps no session, so readings are lost while we are away": not link.keeps_session,
        }
        return [f"the broker {words}" for words, holds in lacks.items() if holds]

    def open(self) -> None:
        """Connect now or raise BrokerError. Without this, `poll` keeps trying in the background."""
        self._adopt(self.endpoint.dial(*self._login))
        deadline = time.monotonic() + HANDSHAKE_TIMEOUT
        while self.link and not self.connected and time.monotonic() < deadline:
            self._exchange(0.1)
        if not self.connected:
            raise self.problem or BrokerError(f"{self.endpoint.name} ignored our subscription")

    def poll(self, timeout: float) -> list[Message]:
        """Wait up to `timeout` for traffic, then return all that has arrived, up to a batch.

        First acknowledges what the last call returned. Raises BrokerRefusal if the broker turns
        down our login or subscription before it has ever accepted them.
        """
        self.acknowledge()
        self._exchange(0 if self._inbox else timeout)
        messages, self._inbox = self._inbox, []
        self.batch_bytes, self._inbox_bytes = self._inbox_bytes, 0
        self._delivered_ids, self._unread_ids = self._unread_ids, []
        return messages

    def acknowledge(self) -> None:
        """Tell the broker that it may forget the messages that `poll` has returned."""
        packet_ids, self._delivered_ids = self._delivered_ids, []
        if self.link:
            self.link.client.acknowledge(packet_ids)

    def publish(
        self,
        topic: str,
        payload: bytes | str,
        retain: bool = False,
        outcome: OnAnswer | None = None,
        brief: bytes | None = None,
    ) -> None:
        """Send in order, and again after a reconnect. The caller bounds `backlog`.

        QoS 1 and `retain` are used where the broker has them. `brief` is sent in place of a
        payload that is too large.
        """
        self._waiting.append(_Outgoing(topic, payload, retain, outcome, brief))
        self._send()

    def recall(self) -> None:
        """Drop what waits to be sent, which between two connections is all that is unconfirmed."""
        self._waiting.clear()

    def offer(self, topic: str, payload: bytes) -> None:
        """Send at QoS 0 if connected, and otherwise not at all."""
        if self.link and not self._hangups.is_banned(topic, 0, now := time.monotonic()):
            self._offered = (topic, now)
            self.link.client.publish(topic, payload)

    def flush(self, timeout: float, down_to: int = 0) -> bool:
        """Wait until `backlog` is at most `down_to`. Returns whether that happened in time."""
        deadline = time.monotonic() + timeout
        while self.backlog > down_to and (left := deadline - time.monotonic()) > 0:
            self._exchange(min(left, 0.1))
        return self.backlog <= down_to

    def close(self) -> None:
        """Leave without the last will. Neither flushes nor acknowledges."""
        link, self.link, self.connected = self.link, None, False
        if link:
            link.client.disconnect()

    def _exchange(self, timeout: float) -> None:
        if self.link is None:
            self._redial(timeout)
            return
        client = self.link.client
        if client.wait(timeout):
            self._drain(client)
        self._send()
        if (
            self.link
            and self.connected
            and time.monotonic() > self._connected_at + _READ_RETAINED_FOR
        ):
            self._subscriptions.stop_reading_retained(self.link)
        if client.want_write():
            client.loop_write()
        client.loop_misc()
        if self.link and client.socket() is None:
            self._find_cause()
            self._fail(BrokerError(f"lost the connection to {self.endpoint.name}"))
        if isinstance(self.problem, BrokerRefusal) and not self.connections:
            raise self.problem

    def _drain(self, client: BatchingClient) -> None:
        # loop_read() takes one packet and also reports success when there was none.
        inbox = self._inbox
        for _ in range(RECEIVE_MAXIMUM):
            before = len(inbox)
            if client.loop_read() or self._inbox_bytes > BATCH_BYTES:
                return
            if len(inbox) == before and not client.wait(0):
                return

    def _redial(self, timeout: float) -> None:
        if self._dialling is None:
            if (early := self._next_dial - time.monotonic()) > 0:
                time.sleep(min(early, timeout))
                return
            # Name look-ups and handshakes block for seconds, which the caller's loop must not.
            self._dialling = Future()
            threading.Thread(target=self._dial, args=[self._dialling], daemon=True).start()
        if wait([self._dialling], timeout).done:
            attempt, self._dialling = self._dialling, None
            try:
                self._adopt(attempt.result())
            except BrokerError as error:
                if isinstance(error, BrokerRefusal) and not self.connections:
                    raise
                if self.link is None:
                    self.absences += 1
                    self._hangups.clear_suspects()
                    self._subscriptions.clear_suspects()
                self._fail(error)

    def _dial(self, attempt: Future[Link]) -> None:
        try:
            attempt.set_result(self.endpoint.dial(*self._login))
        except Exception as error:  # noqa: BLE001  (raised again by `result`)
            attempt.set_exception(error)

    def _adopt(self, link: Link) -> None:
        self.link = link
        client = link.client
        client.receive = self._receive
        client.on_publish = lambda _client, _data, sent, reason, _: self._on_answer(sent, reason)
        client.on_subscribe = lambda _client, _data, _id, why, _: self._on_granted(link, why[0])
        self._subscriptions.begin(link)
        self._note_if_subscribed()

    def _on_granted(self, link: Link, reason: ReasonCode) -> None:
        try:
            self._subscriptions.answer(link, reason)
        except BrokerRefusal as refusal:
            if self.connections:
                self._fail(refusal)
            self.problem = refusal
        else:
            self._note_if_subscribed()

    def _note_if_subscribed(self) -> None:
        if self._subscriptions.complete:
            if self.problem:
                log.info("connected to %s", self.endpoint.name)
            self.connected, self.problem, self._connected_at = True, None, time.monotonic()
            self.connections += 1

    def _on_answer(self, packet_id: int, reason: ReasonCode) -> None:
        if message := self._in_flight.pop(packet_id, None):
            self._hangups.accepted(message.topic, message.size)
            self._settle(message, str(reason) if reason.is_failure else None)

    def _receive(self, message: Message) -> None:
        if message.packet_id:
            self._unread_ids.append(message.packet_id)
        if self._retained_from and message.topic.startswith(self._retained_from):
            self.retained += [message] * message.retained
            return
        self._inbox_bytes += len(message.payload)
        self._inbox.append(message)

    def _find_cause(self) -> None:
        """The broker has closed the connection, perhaps because of what we last sent."""
        self._subscriptions.hung_up()
        now, (offered, offered_at) = time.monotonic(), self._offered
        topics = [each.topic for each in self._in_flight.values()]
        if not self._hangups.is_proof(topics + [offered] * (now < offered_at + _ANSWERED_WITHIN)):
            return
        self._failures = 0  # readings must not wait for what was no fault of the broker's
        if not topics:
            log.error("the broker hangs up on our messages on %r; check its ACL", offered)
            self._hangups.ban(offered, 0, now)
            return
        (message,) = self._in_flight.values()
        if not (message.size > self._hangups.largest and message.shorten()):
            self._hangups.ban(message.topic, message.size, now)
            self._in_flight.clear()
            self._settle(message, HUNG_UP)

    def _fail(self, problem: BrokerError) -> None:
        if self.connected and time.monotonic() >= self._connected_at + _STEADY_AFTER:
            self._failures = 0
        if str(problem) != str(self.problem):
            log.warning("%s; trying again", problem)
        self.close()
        self.problem = problem
        self._next_dial = time.monotonic() + _RETRY_DELAYS[self._failures]
        self._failures = min(self._failures + 1, len(_RETRY_DELAYS) - 1)
        # On a new connection these ids would acknowledge other messages.
        self._unread_ids, self._delivered_ids, self._offered = [], [], ("", -math.inf)
        unconfirmed, self._in_flight = list(self._in_flight.values()), {}
        self._waiting.extendleft(reversed(unconfirmed))

    def _send(self) -> None:
        while (link := self.link) and self.connected and self._waiting:
            if self._in_flight and not self._has_room(link):
                return
            message = self._waiting.popleft()
            if message.size > link.max_packet:
                message.shorten()
            if message.size > link.max_packet:
                self._settle(message, TOO_LARGE)
            elif self._hangups.is_banned(message.topic, message.size, time.monotonic()):
                self._settle(message, HUNG_UP)
            else:
                retain = message.retain and link.retain
                sent = link.client.publish(message.topic, message.payload, link.qos, retain)
                # At QoS 0 it is done once written, which may be before `publish` returns.
                if link.qos or sent.rc or not sent.is_published():
                    self._in_flight[sent.mid] = message
                else:
                    self._settle(message, None)

    def _has_room(self, link: Link) -> bool:
        """Beside those in flight. A suspect travels alone."""
        topics = (self._waiting[0].topic, next(iter(self._in_flight.values())).topic)
        return len(self._in_flight) < link.window and self._hangups.suspects.isdisjoint(topics)

    def _settle(self, message: _Outgoing, refusal: str | None) -> None:
        self.refused += refusal is not None
        if message.outcome:
            message.outcome(refusal)
        elif refusal and self.refused == 1:
            log.warning("the broker refused a message on %r: %s", message.topic, refusal.lower())
