"""What came last under each packet id, by which to know the messages of a broker that went back.

A broker that is killed returns to its last save, and sends again what then waited for us: long
after we took it, without DUP, and once more at each kill until it next saves. Those messages have
the ids that they had and come before all others. The new ones behind them get ids that we have
seen too, and may well repeat a value. So a match counts only if it could not be chance.

The table is a file outside the state database, because it must hold every message that was
acknowledged, and a commit for each would wear the disk out. It is written but never synced.
"""

import os
from array import array
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from zlib import crc32

from edgead.mqtt.client import Message
from edgead.mqtt.endpoint import RECEIVE_MAXIMUM

FILE_NAME = "receipts"
_IDS = 1 << 16
_TELLING_RUN = 16
"""Matches in a row that are no chance, even where ids are handed out again at once."""


class Receipts:
    """Without a folder, or with one that cannot be written, they are kept in memory alone."""

    def __init__(self, folder: Path | None = None) -> None:
        self._contents = array("I", [0]) * _IDS
        self._unwritten: list[int] = []
        self._is_expecting = False
        self._file: int | None = None
        if folder:
            with suppress(OSError):
                self._file = os.open(folder / FILE_NAME, os.O_RDWR | os.O_CREAT, 0o600)
                os.preadv(self._file, [self._contents], 0)

    def expect(self, resumed: bool) -> None:
        """A connection is new."""
        self._is_expecting = resumed
        if not resumed and any(self._contents):
            self._contents = array("I", [0]) * _IDS
            self._unwritten += [0, _IDS - 1]

    def take(self, messages: Sequence[Message]) -> int:
        """Note the next messages, all of QoS 1. Returns how many, from the first, are old."""
        table, old = self._contents, 0
        ids, contents = [each.packet_id for each in messages], list(map(fingerprint, messages))
        if self._is_expecting:
            pairs = takewhile(lambda p: table[p[0]] == p[1], zip(ids, contents, strict=True))
            matches = array("I", [content for _, content in pairs])
            self._is_expecting = len(matches) == len(messages)
            old = len(matches) if matches and self._is_telling(matches) else 0
        for packet_id, content in zip(ids, contents, strict=True):
            table[packet_id] = content
        self._unwritten += ids
        return old

    def write(self) -> None:
        """Call it once what the messages caused is committed, and before they are acknowledged."""
        ids, self._unwritten = self._unwritten, []
        if ids and self._file is not None:
            first, table = min(ids), self._contents
            with suppress(OSError):
                os.pwrite(self._file, table[first : max(ids) + 1], first * table.itemsize)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _is_telling(self, matches: "array[int]") -> bool:
        """Not if the devices send this very run of values again and again."""
        table, count = self._contents, len(matches)
        counts_up = not table[1] or any(table[RECEIVE_MAXIMUM + 1 :])
        known = table.tobytes()
        halves = (matches[: (count + 1) // 2].tobytes(), matches[count // 2 :].tobytes())
        is_rare = any(known.find(half) == known.rfind(half) for half in halves)
        return is_rare and (counts_up or count >= _TELLING_RUN)


def fingerprint(message: Message, salt: int = 0) -> int:
    return crc32(message.payload, crc32(message.topic.encode(), salt))
