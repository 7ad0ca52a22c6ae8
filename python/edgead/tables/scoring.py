"""Reads a source for trained models: each device routed to its group, its rows as they arrive."""

import logging
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import msgspec
import numpy as np

from edgead.align.clock import LATEST_ARRIVAL
from edgead.align.routing import Router
from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.readings import Reading
from edgead.data.rows import DEFAULT_DEVICE, Indices, Rows
from edgead.data.schema import Role, Schema
from edgead.model.bundle import Group
from edgead.payloads.options import Limits
from edgead.tables.alignment import (
    Alignment,
    Placed,
    arrivals,
    as_messages,
    unplaced,
    whole_moments,
)
from edgead.tables.chunk import TypedChunk
from edgead.tables.clashes import warn_of_clash
from edgead.tables.formats.frames import as_array, check_array_width
from edgead.tables.labels import read_labels
from edgead.tables.reader import BATCH_ROWS, Reader
from edgead.tables.table import Cells, Chunk, is_numeric, present

logger = logging.getLogger(__name__)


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
            yield replace(placed.rows, labels=None if flags is None else placed.labels(flags))


def place_rows(source: object, groups: Sequence[Group], options: ReadOptions) -> Iterator[Placed]:
    """Every row of the source is among the `inputs` of exactly one batch."""
    schemas = [_as_read(group.schema, options) for group in groups]
    if (array := as_array(source)) is not None and is_numeric(array):
        yield from _array_rows(array, schemas)
        return
    reader = Reader(source, options, schemas, clock=any(schema.timing for schema in schemas))
    routes = _Routes(groups, reader.name)
    chunks = reader.ordered_chunks()
    if all(schema.timing and not schema.timing.is_subsecond for schema in schemas):
        chunks = _watched(chunks, reader)
    first = next(chunks)
    is_paced = first.times is not None and any(schema.holds_or_merges for schema in schemas)
    place = _aligned_rows if is_paced or not reader.is_wide else _whole_rows
    yield from place(chain([first], chunks), schemas, routes, reader)
    routes.report()


def _watched(chunks: Iterable[TypedChunk], reader: Reader) -> Iterator[TypedChunk]:
    has_warned = False
    for chunk in chunks:
        has_warned = has_warned or warn_of_clash(reader, chunk)
        yield chunk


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
    chunks: Iterable[TypedChunk], schemas: Sequence[Schema], routes: _Routes, reader: Reader
) -> Iterator[Placed]:
    alignments: dict[int, Alignment] = {}
    for chunk in chunks:
        for group, part in _split(chunk, routes) if len(schemas) > 1 else [(0, chunk)]:
            if group is None:
                yield from unplaced(part, part.rows)
                continue
            if group not in alignments:
                reader.require_columns(schemas[group])
                alignments[group] = Alignment(group, schemas[group], reader)
            yield from alignments[group].take_wide(part, _complete_by(chunk))
    yield from chain.from_iterable(each.drain() for each in alignments.values())


def _split(chunk: TypedChunk, routes: _Routes) -> list[tuple[int | None, TypedChunk]]:
    shares: dict[int | None, list[Indices]] = {}
    for device, rows in chunk.by_device.items():
        shares.setdefault(routes.of_rows(device, chunk.columns, rows), []).append(rows)
    return [(group, chunk.take(np.sort(np.concatenate(rows)))) for group, rows in shares.items()]


def _aligned_rows(
    chunks: Iterable[TypedChunk], schemas: Sequence[Schema], routes: _Routes, reader: Reader
) -> Iterator[Placed]:
    alignments = [Alignment(index, schema, reader) for index, schema in enumerate(schemas)]
    joins = reader.has_a_field_on_each_line and not all(s.holds_or_merges for s in schemas)
    for chunk in whole_moments(chunks) if joins else chunks:
        refused, found = [], arrivals(chunk, reader.readings(chunk))
        for reading, now, lines in as_messages(found) if joins else found:
            group = routes.of_reading(reading)
            if group is None or not alignments[group].push(reading, now, lines):
                refused += lines
        yield from unplaced(chunk, refused)
        yield from chain.from_iterable(each.drain(_complete_by(chunk)) for each in alignments)
    yield from chain.from_iterable(each.drain() for each in alignments)


def _complete_by(chunk: TypedChunk) -> float:
    return -math.inf if chunk.times is None else chunk.times.item(-1) - LATEST_ARRIVAL


def _as_read(schema: Schema, options: ReadOptions) -> Schema:
    """The schema, with what the options say of this source."""
    columns = schema.columns
    if options.decimal:
        thousands = "," if options.decimal == "point" else "."
        columns = tuple(msgspec.structs.replace(each, thousands=thousands) for each in columns)
    missing = (*schema.missing, *options.missing)
    return msgspec.structs.replace(schema, columns=columns, missing=missing)
