"""The files of the history: blocks of rows, appended and never rewritten.

Each block stands alone and has a checksum, so a kill, a full disk or a bad sector costs only the
blocks that it touches.
"""

import io
import logging
import math
import mmap
import os
import re
import struct
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
import numpy as np

from edgead.data.errors import DataError
from edgead.data.rows import Floats, Indices
from edgead.data.schema import Column, Role

log = logging.getLogger(__name__)

VERSION = 1
PLACE, DEVICE, TIME, SERIAL, VALUES = range(5)
"""The columns of a block's table. The values take all the rest."""
_MAGIC = b"EAHB"
_HEAD = struct.Struct("<4sHIIQdd")
"""The magic, version, length, checksum, batch, and the earliest and latest time."""
_BITMAP_BYTES = 32
"""A body begins with a bit for each of its devices, so that a reader of one can pass it by."""
_DEVICES_PER_BLOCK = 200
_NAME = re.compile(r"(\d+)-(\d+)-(\d+)\.rows")

_Columns = tuple[tuple[str, Role, tuple[str, ...]], ...]


class _Packed(msgspec.Struct, array_like=True):
    columns: _Columns
    names: list[str]
    cells: bytes
    """The table as doubles, a column after another."""
    unseen: list[tuple[int, int, str]]


@dataclass(frozen=True)
class Block:
    """Rows of one device group, from the batch that one write gathered."""

    batch: int
    """When it was written, in milliseconds. Later batches have higher numbers."""
    columns: tuple[Column, ...]
    names: Sequence[str]
    table: Floats
    """Each row's place in the batch, its device as an index into `names`, its time, its number
    among its device's rows since the gateway started, and its values."""
    unseen: Sequence[tuple[int, int, str]]
    """The place, column and text of states that training never saw."""

    @property
    def devices(self) -> Indices:
        return self.table[:, DEVICE].astype(np.intp)

    @property
    def times(self) -> Floats:
        return self.table[:, TIME]

    def encode(self, rows: Indices) -> bytes:
        """Many devices make several blocks, each with a part of the bitmap."""
        devices = self.devices[rows]
        count = -(-len(np.unique(devices)) // _DEVICES_PER_BLOCK)
        parts = self._bits[devices] * count // (8 * _BITMAP_BYTES)
        return b"".join(self._encode(rows[parts == part]) for part in np.unique(parts))

    @cached_property
    def _bits(self) -> Indices:
        return np.fromiter(map(_bit_of, self.names), np.intp)

    def _encode(self, rows: Indices) -> bytes:
        table = self.table[rows]
        named, table[:, DEVICE] = np.unique(self.devices[rows], return_inverse=True)
        places = set(table[:, PLACE].tolist()) if self.unseen else ()
        packed = _Packed(
            tuple((column.name, column.role, column.states) for column in self.columns),
            [self.names[index] for index in named.tolist()],
            table.T.astype("<f8").tobytes(),
            [each for each in self.unseen if each[0] in places],
        )
        body = _bitmap(self._bits[named].tolist()).to_bytes(_BITMAP_BYTES, "little")
        body += zlib.compress(msgspec.msgpack.encode(packed), level=1)
        span = table[:, TIME].min(), table[:, TIME].max()
        return _HEAD.pack(_MAGIC, VERSION, len(body), zlib.crc32(body), self.batch, *span) + body

    @classmethod
    def decode(cls, batch: int, body: bytes) -> Self:
        packed = msgspec.msgpack.decode(zlib.decompress(body[_BITMAP_BYTES:]), type=_Packed)
        columns = _columns(packed.columns)
        table = np.frombuffer(packed.cells, "<f8").reshape(VALUES + len(columns), -1).T
        return cls(batch, columns, packed.names, table, packed.unseen)


class Entry(NamedTuple):
    """Where a block is."""

    batch: int
    path: str
    offset: int
    length: int

    def read(self) -> Block | None:
        """None if the gateway has dropped it meanwhile."""
        with suppress(FileNotFoundError), io.FileIO(self.path) as file:
            return Block.decode(self.batch, os.pread(file.fileno(), self.length, self.offset))
        return None


@dataclass(order=True)
class Segment:
    """A file with the blocks of one tier and one day."""

    serial: int
    day: int
    tier: int
    folder: Path
    size: int = 0

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        """Oldest first."""
        found = []
        for name in os.listdir(folder) if folder.exists() else ():  # noqa: PTH208
            if match := _NAME.fullmatch(name):
                with suppress(FileNotFoundError):
                    size = (folder / name).stat().st_size
                    found.append(cls(int(match[1]), int(match[2]), int(match[3]), folder, size))
        return sorted(found)

    @property
    def path(self) -> Path:
        return self.folder / f"{self.serial:08d}-{self.day}-{self.tier}.rows"

    def begun_at(self) -> float:
        """By the gateway's clock, or infinity if that cannot be read."""
        with suppress(FileNotFoundError, struct.error), self.path.open("rb") as file:
            magic, _, _, _, batch, *_ = _HEAD.unpack(file.read(_HEAD.size))
            return batch / 1000 if magic == _MAGIC else math.inf
        return math.inf

    def append(self, data: bytes) -> None:
        handle = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
        finally:
            self.size = self.path.stat().st_size

    def entries(self, since: float, until: float, devices: Collection[str] = ()) -> Iterator[Entry]:
        """The sound blocks that have rows of that time, and may have rows of those devices."""
        # An empty file cannot be mapped.
        with suppress(FileNotFoundError, ValueError), self.path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
            with data:
                yield from self._entries(data, since, until, _bitmap(map(_bit_of, devices)))

    def _entries(
        self, data: mmap.mmap, since: float, until: float, devices: int
    ) -> Iterator[Entry]:
        at, size, path = 0, len(data), str(self.path)
        while (at := data.find(_MAGIC, at)) >= 0 and (start := at + _HEAD.size) < size:
            _, version, length, checksum, batch, first, last = _HEAD.unpack_from(data, at)
            end = start + length
            is_wanted = first <= until and last >= since
            if is_wanted and devices:
                is_wanted = devices & int.from_bytes(data[start : start + _BITMAP_BYTES], "little")
            if not is_wanted and version <= VERSION and data[end : end + len(_MAGIC)] == _MAGIC:
                at = end
                continue
            if zlib.crc32(data[start:end]) != checksum:
                if end <= size:  # or else a kill cut it short
                    log.warning("a damaged block of %s is passed over", self.path)
                at += 1
                continue
            if version > VERSION:
                raise DataError(f"{self.path} is of a newer format; upgrade edgead")
            if is_wanted:
                yield Entry(batch, path, start, length)
            at = end


def _bit_of(device: str) -> int:
    return zlib.crc32(device.encode(errors="replace")) % (8 * _BITMAP_BYTES)


def _bitmap(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in set(bits))


@lru_cache(4096)
def _columns(packed: _Columns) -> tuple[Column, ...]:
    return tuple(Column(name, role, states=states) for name, role, states in packed)
