"""Reads a source for trained models: each device routed to its group, its rows as they arrive."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import msgspec
import numpy as np

from edgead.align.aligner import Aligner
from edgead.align.routing import Router
from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.readings import Reading
from edgead.data.rows import DEFAULT_DEVICE, Floats, Rows
from edgead.data.schema import Role, Schema, Timing
from edgead.model.bundle import Group
from edgead.payloads.options import Limits
from edgead.tables.encoding import ChunkEncoder
from edgead.tables.formats.frames import as_array, check_array_width
from edgead.tables.labels import read_labels
from edgead.tables.reader import BATCH_ROWS, LATEST_ARRIVAL, Reader, TypedChunk
from edgead.tables.repeats import EARLIER, Repeats
from edgead.tables.table import Cells, Chunk, Indices, is_numeric, present

logger = logging.getLogger(__name__)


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


def read_rows(
    source: object,
    schema: Schema,
    options: ReadOptions,
    labels: LabelOptions = LabelOptions(),  # noqa: B008  (frozen)
) -> Iterator[Rows]:
    """A source in bounded batches, as the detector of that schema sees it."""
    flags = None if labels.label is None else read_labels(source, labels, options)
    for placed in place_rows(source, [Group("", schema, (DEFAULT_DEVICE,))], options):
        if placed.group is not None:
            yield placed.rows if flags is None else labelled(placed, flags)


def labelled(placed: Placed, flags: Cells) -> Rows:
    """A row is anomalous if any source row that went into it is."""
    marked = np.flatnonzero(flags[placed.inputs])
    labels = np.zeros(len(placed.rows), bool)
    labels[marked if placed.owners is None else placed.owners[marked]] = True
    return replace(placed.rows, labels=labels)


def place_rows(source: object, groups: Sequence[Group], options: ReadOptions) -> Iterator[Placed]:
    """Every row of the source is among the `inputs` of exactly one batch."""
    schemas = [
        msgspec.structs.replace(group.schema, missing=(*group.schema.missing, *options.missing))
        for group in groups
    ]
    if (array := as_array(source)) is not None and is_numeric(array):
        yield from _array_rows(array, schemas)
        return
    reader = Reader(source, options, schemas, clock=any(schema.timing for schema in schemas))
    routes = _Routes(groups, reader.name)
    batches = reader.ordered_batches()
    first = next(batches)
    is_paced = first.times is not None and any(schema.holds_or_merges for schema in schemas)
    place = _aligned_rows if is_paced or not reader.is_wide else _whole_rows
    yield from place(chain([first], batches), schemas, routes, reader)
    routes.report()


class Alignment:
    """One group's aligner, with a record of the source rows that go into each of its rows."""

    def __init__(self, group: int, schema: Schema) -> None:
        self._group = group
        self._aligner = Aligner(schema)

    def push(self, reading: Reading, row: int) -> bool:
        return self._aligner.push(reading, None, ticket=row)

    def drain(self, until: float | None = None) -> Placed:
        """The rows that are complete by `until`, or all rows at the end of the source."""
        rows = self._aligner.flush() if until is None else self._aligner.drain(until)
        tickets = self._aligner.tickets if len(rows) else []
        inputs = np.fromiter(chain.from_iterable(tickets), np.intp)
        owners = np.repeat(np.arange(len(rows)), np.fromiter(map(len, tickets), np.intp))
        return Placed(self._group, rows, inputs, rows.times, owners)


class WholeRows:
    """One group's share of a wide table. A row that repeats another goes into that one."""

    def __init__(self, group: int, schema: Schema, reader: Reader) -> None:
        reader.require_columns(schema)
        self._group = group
        self._encoder = ChunkEncoder(schema, reader.name)
        self._repeats = Repeats(schema.timing)

    def place(self, batch: TypedChunk) -> Iterator[Placed]:
        rows, owners = self._repeats.sift(self._encoder.encode(batch))
        if owners is None:
            yield Placed(self._group, rows, batch.rows, batch.times)
            return
        is_placed = owners != EARLIER
        if is_placed.any():
            yield Placed(self._group, rows, batch.rows[is_placed], rows.times, owners[is_placed])
        if not is_placed.all():
            yield _unplaced(batch.take(np.flatnonzero(~is_placed)))


class _Routes:
    """Each device's group, by the gateway's rule."""

    def __init__(self, groups: Sequence[Group], source: str) -> None:
        if len(groups) > 1:  # all files without a device column have this device, so it is no clue
            groups = [replace(g, devices=tuple(set(g.devices) - {DEFAULT_DEVICE})) for g in groups]
        self._groups = groups
        self._source = source
        self._router = Router(groups, Limits(devices=sys.maxsize))
        self._has_routed = False

    def of_reading(self, reading: Reading) -> int | None:
        group = self._router.route(reading)
        self._has_routed |= group is not None
        return group

    def of_rows(self, device: str, columns: Chunk, rows: Indices) -> int | None:
        """For whole rows, after which there are no more columns to wait for."""
        if (known := self._router.route(Reading(device, None, {}))) is not None:
            return known
        filled = (name for name, column in columns.items() if present(column[rows]).any())
        reading = Reading(device, None, dict.fromkeys(filled))
        self._router.route(reading)  # a router decides once a device's columns come round again
        return self.of_reading(reading)

    def report(self) -> None:
        unknown = self._router.unrouted
        if unknown and not self._has_routed:
            expected = chain.from_iterable(group.schema.names for group in self._groups)
            found = sorted(set(chain.from_iterable(unknown.values())))
            raise DataError(
                f"no device in {self._source} has the model's columns ({cells.listing(expected)}); "
                f"it has {cells.listing(found) or 'too few of them'}; check that the model is right"
            )
        if unknown:
            logger.warning("%s: no model fits %s", self._source, cells.listing(unknown))


def _merging(schema: Schema) -> Schema:
    """A model of whole rows can read a long table if readings of the same time make one row."""
    timing = msgspec.structs.replace(schema.timing or Timing(1.0, math.inf), merged=True)
    return msgspec.structs.replace(schema, timing=timing)


def _array_rows(array: Cells, schemas: Sequence[Schema]) -> Iterator[Placed]:
    """An array is in the detector's own form already: a state is its index."""
    if len(schemas) > 1 or not len(array):
        problem = "needs a model of one device group" if len(array) else "has no rows"
        raise DataError(f"the array {problem}")
    (schema,) = schemas
    check_array_width(array, schema.names)
    sentinels = [n for n in map(cells.number, schema.missing) if n is not None]
    numeric = np.array([column.role is not Role.STATE for column in schema.inputs])
    for start in range(0, len(array), BATCH_ROWS):
        values = np.array(array[start : start + BATCH_ROWS], np.float64, order="C")
        if sentinels:
            values[np.isin(values, sentinels) & numeric] = np.nan
        yield Placed(0, Rows(values), np.arange(start, start + len(values)), None)


def _whole_rows(
    batches: Iterable[TypedChunk], schemas: Sequence[Schema], routes: _Routes, reader: Reader
) -> Iterator[Placed]:
    tables: dict[int, WholeRows] = {}
    for batch in batches:
        for group, part in _split(batch, routes) if len(schemas) > 1 else [(0, batch)]:
            if group is None:
                yield _unplaced(part)
                continue
            if group not in tables:
                tables[group] = WholeRows(group, schemas[group], reader)
            yield from tables[group].place(part)


def _split(batch: TypedChunk, routes: _Routes) -> list[tuple[int | None, TypedChunk]]:
    shares: dict[int | None, list[Indices]] = {}
    for device, rows in batch.by_device().items():
        shares.setdefault(routes.of_rows(device, batch.columns, rows), []).append(rows)
    return [(group, batch.take(np.sort(np.concatenate(rows)))) for group, rows in shares.items()]


def _aligned_rows(
    batches: Iterable[TypedChunk], schemas: Sequence[Schema], routes: _Routes, reader: Reader
) -> Iterator[Placed]:
    if reader.layout.entity:
        schemas = [_merging(schema) for schema in schemas]
    alignments = [Alignment(index, schema) for index, schema in enumerate(schemas)]
    for batch in batches:
        refused = []
        readings = reader.readings(batch)
        for index, (row, reading) in enumerate(zip(batch.rows.tolist(), readings, strict=True)):
            group = routes.of_reading(reading)
            if group is None or not alignments[group].push(reading, row):
                refused.append(index)
        if refused:
            yield _unplaced(batch.take(np.array(refused)))
        until = (readings[-1].time or 0.0) - LATEST_ARRIVAL
        yield from (placed for each in alignments if len((placed := each.drain(until)).rows))
    yield from (placed for each in alignments if len((placed := each.drain()).rows))


def _unplaced(batch: TypedChunk) -> Placed:
    devices = DEFAULT_DEVICE if batch.devices is None else batch.devices.tolist()
    return Placed(None, Rows(np.empty((len(batch), 0)), devices), batch.rows, batch.times)
