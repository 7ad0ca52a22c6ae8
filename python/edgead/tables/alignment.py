"""A source's lines on their way through the gateway's aligner, and which row each goes into."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from edgead.align.aligner import Aligner
from edgead.data.readings import Reading
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices, Mask, Rows, contents_of
from edgead.data.schema import Schema
from edgead.tables.chunk import TypedChunk
from edgead.tables.encoding import ChunkEncoder
from edgead.tables.reader import BATCH_ROWS, Reader
from edgead.tables.table import positions_of

_OPEN_MESSAGES = 4
"""Of one device and time, for a table that lists each repeated line beside the first."""

Arrival = tuple[Reading, float | None, list[int]]
"""What `Aligner.push` takes: a reading, its arrival if its own time is wrong, and its lines."""


@dataclass(frozen=True)
class Placed:
    """Rows for one group's detector, and the rows of the source that they stand for."""

    group: int | None
    """None for source rows that no model reads. `rows` then has their devices and no values."""
    rows: Rows
    inputs: Indices
    times: Floats | None
    """For each of `rows`, the time to report, which a model without a clock is not told."""
    owners: Indices | None = None
    """For each of `inputs`, the one of `rows` that it went into. None where they pair off."""

    @property
    def first_inputs(self) -> Indices:
        """For each of `rows`, the first of `inputs` that went into it."""
        if self.owners is None:
            return self.inputs
        firsts = np.full(len(self.rows), self.inputs.max())
        np.minimum.at(firsts, self.owners, self.inputs)
        return firsts

    def labels(self, flags: Mask | None) -> Mask:
        """A row is anomalous if any source row that went into it is. Without `flags`, none is."""
        labels = np.zeros(len(self.rows), bool)
        if flags is not None:
            marked = np.flatnonzero(flags[self.inputs])
            labels[marked if self.owners is None else self.owners[marked]] = True
        return labels


class Alignment:
    """One group's share of a source."""

    def __init__(self, group: int, schema: Schema, reader: Reader) -> None:
        self._group = group
        self._schema = schema
        self._reader = reader
        self._aligner = Aligner(schema)
        self._encoder = ChunkEncoder(schema, reader.name)
        self.push = self._aligner.push

    def take_wide(self, chunk: TypedChunk, until: float | None = None) -> Iterator[Placed]:
        """Rows that are in order, as nearly all are, pass without a look at each."""
        rows = self._encoder.encode(chunk)
        if rows.times is None or (
            (chunk.claims is None or np.array_equal(rows.times, chunk.claims))
            and self._aligner.lets_pass(rows, chunk.by_device)
        ):
            yield from self.drain(until)
            yield Placed(self._group, rows, chunk.rows, chunk.times)
            return
        refused = self._push_each(chunk, rows)
        yield from self.drain(until)
        yield from unplaced(chunk, refused)

    def drain(self, until: float | None = None) -> Iterator[Placed]:
        """The rows that are complete by `until`, or all rows at the end of the source."""
        rows = self._aligner.flush() if until is None else self._aligner.drain(until)
        if len(rows):
            tickets = self._aligner.tickets
            inputs = np.fromiter(chain.from_iterable(tickets), np.intp)
            owners = np.repeat(np.arange(len(rows)), np.fromiter(map(len, tickets), np.intp))
            yield Placed(self._group, rows, inputs, rows.times, owners)

    def _push_each(self, chunk: TypedChunk, rows: Rows) -> list[int]:
        """Returns the lines that go into no row. A repeat goes into the row that it repeats."""
        unseen: dict[int, dict[int, str]] = defaultdict(dict)
        for (index, column), text in rows.unseen.items():
            unseen[index][column] = text
        contents = contents_of(rows.values)
        firsts: dict[tuple[str, float | None, bytes], list[int]] = {}
        refused: list[int] = []
        bare = self._reader.readings(replace(chunk, columns={}))
        for index, (reading, now, lines) in enumerate(arrivals(chunk, bare)):
            key = (reading.device, reading.time, content := contents[index])
            if self._aligner.sends_whole_rows(reading.device):
                cells = unseen.get(index, {})
                is_taken = self._aligner.push_encoded(reading, content, cells, now, lines)
            else:
                values = rows.cells(self._schema, index)
                reading.values = {k: v for k, v in values.items() if v is not None} or dict(values)
                is_taken = self.push(reading, now, lines)
            if not is_taken:
                firsts.get(key, refused).extend(lines)
            elif self._aligner.has_finished(lines):
                firsts[key] = lines
        return refused


def arrivals(chunk: TypedChunk, readings: Sequence[Reading]) -> list[Arrival]:
    found: list[Arrival] = [
        (reading, None, [line]) for reading, line in zip(readings, chunk.rows.tolist(), strict=True)
    ]
    if chunk.claims is not None and chunk.times is not None:
        for index in np.flatnonzero(np.abs(chunk.claims - chunk.times) > 0).tolist():
            reading, _, lines = found[index]
            found[index] = reading, reading.time, lines
            reading.time = chunk.claims.item(index)
    return found


def as_messages(lines: Iterable[Arrival]) -> list[Arrival]:
    """Join the lines that a device sent at one time. A field that comes again begins another."""
    messages: list[Arrival] = []
    latest: dict[str, list[Arrival]] = {}
    for line in lines:
        reading = line[0]
        moment = latest.get(reading.device)
        if not moment or moment[0][0].time != reading.time:
            moment = latest[reading.device] = []
        for message, _, numbers in moment:
            if message.values.keys().isdisjoint(reading.values):
                message.values.update(reading.values)
                numbers += line[2]
                break
        else:
            moment[:] = [*moment[-_OPEN_MESSAGES:], line]
            messages.append(line)
    return messages


def whole_moments(chunks: Iterable[TypedChunk]) -> Iterator[TypedChunk]:
    """The same lines, never cut between two of one time."""
    rest: list[TypedChunk] = []
    for chunk in chunks:
        whole = TypedChunk.concatenate([*rest, chunk])
        assert whole.times is not None
        earlier = np.flatnonzero(whole.times != whole.times[-1])
        cut = earlier[-1] + 1 if len(earlier) else len(whole) * (len(whole) > BATCH_ROWS)
        rest = [whole.take(slice(cut, None))] if cut < len(whole) else []
        if cut:
            yield whole.take(slice(cut))
    yield from rest


def unplaced(chunk: TypedChunk, lines: Sequence[int] | Indices) -> Iterator[Placed]:
    if len(lines):
        part = chunk.take(np.flatnonzero(np.isin(chunk.rows, lines)))
        devices = DEFAULT_DEVICE if part.devices is None else part.devices.tolist()
        yield Placed(None, Rows(np.empty((len(part), 0)), devices), part.rows, part.times)


def series_of(batches: Sequence[Placed], flags: Mask | None) -> Iterator[tuple[Indices, Rows]]:
    """Each device's whole series with its labels, and where its rows are among the batches'."""
    parts = [each.rows for each in batches]
    values = np.concatenate([rows.values for rows in parts])
    marks = np.concatenate([each.labels(flags) for each in batches])
    times = [rows.times for rows in parts if rows.times is not None]
    clock = np.concatenate(times) if len(times) == len(parts) else None
    devices = np.concatenate([np.broadcast_to(np.array(r.devices, object), len(r)) for r in parts])
    for name, own in positions_of(devices).items():
        yield own, Rows(values[own], name, None if clock is None else clock[own], labels=marks[own])
