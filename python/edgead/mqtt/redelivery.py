"""Recognises messages that the broker sends again because it never saw our acknowledgement.

Scoring them twice would raise a finished incident a second time, under a new id.
"""

from array import array
from collections import deque
from zlib import crc32

from edgead.mqtt.client import Message
from edgead.mqtt.endpoint import RECEIVE_MAXIMUM

REMEMBERED = 2 * RECEIVE_MAXIMUM


class Redeliveries:
    def __init__(self, saved: bytes = b"") -> None:
        self._recent = deque(array("I", saved), REMEMBERED)
        self._expected: set[int] = set()
        self._expected_for = 0

    def to_bytes(self) -> bytes:
        return array("I", self._recent).tobytes()

    def expect(self, resumed: bool) -> None:
        """A connection is new. If it resumed a session, its first messages may be repeats."""
        if not resumed:
            self._recent.clear()
        self._expected, self._expected_for = set(self._recent), REMEMBERED

    def sift(self, messages: list[Message]) -> list[Message]:
        """The messages that are new. A repeat has the same packet id, topic and payload."""
        prints = [crc32(m.payload, crc32(m.topic.encode(), m.packet_id)) for m in messages]
        if self._expected_for > 0:
            self._expected_for -= len(messages)
            new = [
                (message, each)
                for message, each in zip(messages, prints, strict=True)
                if not (message.packet_id and each in self._expected)
            ]
            messages, prints = [message for message, _ in new], [each for _, each in new]
        self._recent.extend(prints)
        return messages
