"""A bounded sample of one device's readings, from its first until now.

It is thinned by whole stretches of rows. What is left then still shows the device's rhythm, and
every time of day.
"""

import zlib
from collections.abc import Iterator

import msgspec

from edgead.align.aligner import MAX_STATE_LENGTH
from edgead.data.readings import Fields

STRETCH_ROWS = 500
_PIECE_BYTES = 8_000
_LATEST_STRETCHES = 2
_LONGEST_STEP = 86_400.0
"""Of the time between two readings, no more counts towards a sample's age."""

_decode = msgspec.json.Decoder(tuple[float, Fields]).decode_lines


class Piece(msgspec.Struct, array_like=True, frozen=True, gc=False):
    stretch: int
    size: int
    packed: bytes


class Sample(msgspec.Struct):
    reports: dict[str, int] = {}
    """How often each field has come."""
    latest: Fields = {}
    rows: int = 0
    """The reports of the busiest field."""
    age: float = 0.0
    time: float | None = None
    stride: int = 1
    """One stretch in so many is kept."""
    unpacked: bytearray = msgspec.field(default_factory=bytearray)
    pieces: dict[int, Piece] = {}
    """By serial number. A piece never changes, so it is written to disk once."""
    serial: int = 0
    size: int = 0
    """In bytes of text."""

    def pass_time(self, time: float) -> None:
        if self.time is None or abs(time - self.time) > _LONGEST_STEP or time > self.time:
            self.age += min(max(time - (self.time or time), 0), _LONGEST_STEP)
            self.time = time

    def add(self, time: float, values: Fields) -> None:
        stretch, reports = self.rows // STRETCH_ROWS, self.reports
        for name, value in values.items():
            reports[name] = count = reports.get(name, 0) + 1
            self.rows = max(self.rows, count)
            if isinstance(value, str) and len(value) > MAX_STATE_LENGTH:
                values = values | {name: value[:MAX_STATE_LENGTH]}
        self.latest.update(values)
        self.unpacked += (line := msgspec.json.encode((time, values)) + b"\n")
        self.size += len(line)
        is_whole = self.rows // STRETCH_ROWS > stretch
        if is_whole or len(self.unpacked) >= _PIECE_BYTES:
            self.serial += 1
            self.pieces[self.serial] = Piece(
                stretch, len(self.unpacked), zlib.compress(self.unpacked, 1)
            )
            self.unpacked = bytearray()
        if is_whole:
            self._drop_thinned()

    def fit_within(self, size: float) -> bool:
        """False if no thinning makes it so small."""
        while self.size > size and self.stride < self.rows // STRETCH_ROWS:
            self.stride *= 2
            self._drop_thinned()
        return self.size <= size

    def readings(self) -> Iterator[tuple[float, Fields]]:
        for piece in self.pieces.values():
            yield from _decode(zlib.decompress(piece.packed))
        yield from _decode(self.unpacked)

    def close(self) -> None:
        """Free the readings, and keep the counts."""
        self.pieces, self.unpacked, self.latest, self.size = {}, bytearray(), {}, 0

    def _drop_thinned(self) -> None:
        recent = self.rows // STRETCH_ROWS - _LATEST_STRETCHES
        for serial, piece in list(self.pieces.items()):
            if piece.stretch % self.stride and piece.stretch <= recent:
                self.size -= self.pieces.pop(serial).size
