"""Recognises messages that the broker sends again because it never saw our acknowledgement.

Scoring them twice would raise a finished incident a second time, under a new id. A repeat has the
packet id, topic and payload that it had, and comes before anything new. That is not enough: some
brokers hand out the lowest free id, and a sensor may well send the same value again. So a repeat
must also have DUP set, unless neither its id nor its content has come twice. aedes never sets DUP.
RabbitMQ sets it but numbers its resends anew, so those are known by their order.

The latest messages are saved in one commit with what they caused. `Receipts` know the older ones.
"""

from array import array
from collections import deque

from edgead.mqtt.client import Message
from edgead.mqtt.endpoint import RECEIVE_MAXIMUM
from edgead.mqtt.receipts import Receipts, fingerprint

REMEMBERED = 2 * RECEIVE_MAXIMUM
_LARGEST_KEPT = 1024


class Redeliveries:
    def __init__(
        self, receipts: Receipts, prints: bytes = b"", contents: bytes = b"", from_one: bool = False
    ) -> None:
        self._receipts = receipts
        self._prints = deque(array("I", prints), REMEMBERED)
        self._contents = deque(array("I", contents), REMEMBERED)
        """The same messages without their packet ids."""
        self._from_one = from_one
        """Whether the id 1 has been seen, as it always is where the lowest free one is taken."""
        self._latest: deque[Message] = deque(maxlen=REMEMBERED)
        """Kept whole, since most are overtaken before anything asks for their fingerprints."""
        self._expected: set[int] = set()
        self._renumbered: deque[int] | None = None

    def saved(self) -> tuple[bytes, bytes, bool]:
        """The arguments that bring it back, after the receipts."""
        self._take_prints()
        prints, contents = array("I", self._prints), array("I", self._contents)
        return prints.tobytes(), contents.tobytes(), self._from_one

    def expect(self, resumed: bool) -> None:
        """A connection is new. If it resumed a session, its first messages may be repeats."""
        self._take_prints()
        self._receipts.expect(resumed)
        if not resumed:
            self._prints.clear()
            self._contents.clear()
        self._expected, self._renumbered = set(self._prints), None

    def sift(self, messages: list[Message]) -> list[Message]:
        """The messages that are new."""
        numbered = [each for each in messages if each.packet_id]
        old = {each.packet_id for each in numbered[: self._receipts.take(numbered)]}
        if old or self._expected or self._renumbered:
            if self._renumbered is None and numbered:
                self._renumbered = self._find_run([each for each in numbered if each.duplicate])
            messages = [m for m in messages if not self._is_repeat(m, m.packet_id in old)]
        self._latest.extend([each for each in messages if each.packet_id])
        self._from_one = self._from_one or 1 in [each.packet_id for each in messages]
        if max([len(each.payload) for each in messages], default=0) > _LARGEST_KEPT:
            self._take_prints()
        return messages

    def _take_prints(self) -> None:
        self._prints.extend([fingerprint(each, each.packet_id) for each in self._latest])
        self._contents.extend([fingerprint(each) for each in self._latest])
        self._latest.clear()

    def _find_run(self, resends: list[Message]) -> deque[int]:
        """If they are numbered anew, what we received from the first of them on."""
        ids = [each.packet_id for each in resends]
        is_anew = ids == [*range(1, len(ids) + 1)]
        if not (resends and is_anew):
            return deque()
        again, known = [fingerprint(each) for each in resends], list(self._contents)
        # Some may never have reached us, so the run may go on beyond what is known.
        starts = [
            at
            for at, content in enumerate(known)
            if content == again[0] and known[at : at + len(again)] == again[: len(known) - at]
        ]
        start = max(starts, key=lambda at: (min(len(again), len(known) - at), at), default=None)
        return deque(() if start is None else known[start:])

    def _is_repeat(self, message: Message, has_receipt: bool) -> bool:
        if not message.packet_id:
            return False
        run = self._renumbered
        if run and message.duplicate and run[0] == fingerprint(message):
            run.popleft()
            return True
        known = fingerprint(message, message.packet_id)
        if has_receipt or (
            known in self._expected and (message.duplicate or self._is_unique(message))
        ):
            self._expected.discard(known)
            return True
        if not (message.duplicate or message.retained):
            self._expected, self._renumbered = set(), deque()
        return False

    def _is_unique(self, message: Message) -> bool:
        has_own_id = message.packet_id > RECEIVE_MAXIMUM or not self._from_one
        return has_own_id and self._contents.count(fingerprint(message)) == 1
