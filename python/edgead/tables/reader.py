"""A source as batches of typed cells, with their devices and times, for training and scoring."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.readings import Reading
from edgead.data.rows import DEFAULT_DEVICE, Floats
from edgead.data.schema import Schema
from edgead.data.times import Order
from edgead.tables import table as columnar
from edgead.tables.formats.recording import is_recording, read_recording
from edgead.tables.formats.sources import locate, open_table
from edgead.tables.infer.dates import TimeColumn
from edgead.tables.infer.layout import Layout, find_layout
from edgead.tables.infer.names import is_label
from edgead.tables.infer.numerals import Numerals
from edgead.tables.table import Cells, Chunk, Indices, distinct, present

BATCH_ROWS = 1 << 14
LATEST_ARRIVAL = 3600.0
"""Seconds by which a row may lag those before it: a late message, or the end of summer time."""

_VALUES = "values"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TypedChunk:
    rows: Indices
    """Each row's place in the source, from 0."""
    devices: Cells | None
    times: Floats | None
    columns: Chunk

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Indices | slice) -> "TypedChunk":
        return TypedChunk(
            self.rows[index],
            None if self.devices is None else self.devices[index],
            None if self.times is None else self.times[index],
            {name: column[index] for name, column in self.columns.items()},
        )

    def by_device(self) -> dict[str, Indices]:
        if self.devices is None:
            return {DEFAULT_DEVICE: np.arange(len(self))}
        devices, codes = distinct(self.devices)
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return dict(zip(devices, parts, strict=True))

    def is_shuffled(self) -> bool:
        """Whether a device's rows are out of order by more than their arrival would explain."""
        if self.times is None or not (np.diff(self.times) < 0).any():
            return False
        return any(_is_shuffled(self.times[rows]) for rows in self.by_device().values())

    def in_time_order(self) -> Indices:
        assert self.times is not None
        return np.argsort(carried_forward(self.times), kind="stable")

    @staticmethod
    def concatenate(batches: Sequence["TypedChunk"]) -> "TypedChunk":
        def joined(parts: list[Any]) -> Any:
            return None if parts[0] is None else np.concatenate(parts)

        return TypedChunk(
            np.concatenate([batch.rows for batch in batches]),
            joined([batch.devices for batch in batches]),
            joined([batch.times for batch in batches]),
            columnar.concatenate([b.columns for b in batches], [len(b) for b in batches]),
        )


class Reader:
    """Reads a table, or what `edgead record` wrote.

    With `schemas`, only their inputs are read. Without a `clock`, as for records, rows have no
    order, and a time is passed on if it is readable. `aside` names a label column.
    """

    def __init__(
        self,
        source: object,
        options: ReadOptions,
        schemas: Sequence[Schema] = (),
        *,
        clock: bool = True,
        aside: Collection[str] = (),
    ) -> None:
        self._schemas = schemas
        self._strict = clock
        self._aside = {cells.fold(name) for name in aside}
        self._clock: TimeColumn | None = None
        self.layout = Layout()
        place = locate(source)
        self._recording = place[0] if place and is_recording(place[0]) else None
        if place and self._recording:
            self.name, self.table = place[1], None
            return
        self.table = open_table(source, options, schemas[0].names if schemas else None)
        self.name = self.table.name
        self._numerals = Numerals(self.table.head, self.name, options)
        if clock or schemas:
            self._find_layout(self.table, options)

    @property
    def is_wide(self) -> bool:
        return self.table is not None and self.layout.entity is None

    @property
    def dates(self) -> Order | None:
        return self._clock.order if self._clock else None

    def require_columns(self, schema: Schema) -> None:
        """A blank column is a sensor that is out. An absent one is more likely the wrong file."""

        def absent(names: Iterable[str]) -> list[str]:
            found = set(map(schema.position, names))
            return [name for index, name in enumerate(schema.names) if index not in found]

        if self.table and absent(self.table.head) and (missing := absent(self.table.names())):
            raise DataError(
                f"{self.name} lacks the column{'s' * (len(missing) > 1)} {cells.listing(missing)}; "
                f"it has {cells.listing(self.table.head)}. Add what is missing, "
                "or train without it by --ignore"
            )

    def batches(self) -> Iterator[TypedChunk]:
        """In the source's order."""
        return self._recorded() if self.table is None else self._tabled(self.table)

    def ordered_batches(self) -> Iterator[TypedChunk]:
        """Bounded batches in the order in which the rows happened.

        Only a table that is out of order is held in memory, to be sorted.
        """
        batches = self.batches()
        first = next(batches)
        batches = chain([first], batches)
        if self._strict and self.table is not None and self._needs_sorting(first):
            whole = TypedChunk.concatenate(list(batches))
            order = whole.in_time_order()
            for start in range(0, len(whole), BATCH_ROWS):
                yield whole.take(order[start : start + BATCH_ROWS])
            return
        is_scored_in_order = self._strict and self.is_wide and bool(self._schemas)
        for batch in batches:
            if is_scored_in_order and batch.is_shuffled():
                is_scored_in_order = False
                logger.warning("%s: times leap back far down the file; it is not sorted", self.name)
            for start in range(0, len(batch), BATCH_ROWS):
                yield batch.take(slice(start, start + BATCH_ROWS))

    def readings(self, batch: TypedChunk) -> list[Reading]:
        """Each row as the message that would carry it. A wide table's blanks are left out."""
        devices = [DEFAULT_DEVICE] * len(batch) if batch.devices is None else batch.devices.tolist()
        times = (
            [None] * len(batch) if batch.times is None else _listed(carried_forward(batch.times))
        )
        return list(map(Reading, devices, times, self._values(batch)))

    def _values(self, batch: TypedChunk) -> list[dict[str, Any]]:
        if self.table is None:
            return list(batch.columns[_VALUES])
        if self.layout.entity and self.layout.value:
            entities, values = (batch.columns[n] for n in (self.layout.entity, self.layout.value))
            pairs = zip(entities.tolist(), _listed(values), strict=True)
            return [{entity: value} if entity else {} for entity, value in pairs]
        messages: list[dict[str, Any]] = [{} for _ in range(len(batch))]
        for name, column in batch.columns.items():
            rows = np.flatnonzero(present(column))
            for row, value in zip(rows.tolist(), column[rows].tolist(), strict=True):
                messages[row][name] = value
        return messages

    def _find_layout(self, table: columnar.Table, options: ReadOptions) -> None:
        def taken(name: str) -> bool:
            return self._is_input(name) or cells.fold(name) in self._aside

        self.layout = find_layout(table, options, self._schemas, taken)
        if self.layout.time:
            usual = next((schema.dates for schema in self._schemas if schema.dates), None)
            try:
                self._clock = TimeColumn(table, self.layout.time, options.dates, usual)
            except DataError:
                if self._strict or options.time:
                    raise

    def _is_input(self, name: str) -> bool:
        return any(schema.position(name) is not None for schema in self._schemas)

    def _holds_values(self, name: str) -> bool:
        if self.layout.entity:
            return name == self.layout.value
        if self._schemas:
            return self._is_input(name)
        return name not in self.layout.columns and cells.fold(name) not in self._aside

    def _tabled(self, table: columnar.Table) -> Iterator[TypedChunk]:
        device, entity = self.layout.device, self.layout.entity
        text = [*filter(None, (device, entity)), *(self._clock.text_columns if self._clock else ())]
        start = 0
        for chunk in table.chunks(text):
            count = columnar.size(chunk)
            wanted = filter(self._holds_values, chunk)
            columns = {name: self._numerals.read(name, chunk[name]) for name in wanted}
            if entity and self.layout.value:
                columns.setdefault(self.layout.value, np.full(count, np.nan))
                columns[entity] = _names(chunk, entity, "")
            yield TypedChunk(
                np.arange(start, start + count),
                _names(chunk, device, DEFAULT_DEVICE) if device else None,
                self._clock.read(chunk, start, self._strict) if self._clock else None,
                columns,
            )
            start += count

    def _recorded(self) -> Iterator[TypedChunk]:
        assert self._recording is not None
        source, start = read_recording(self._recording), 0
        while readings := list(islice(source, BATCH_ROWS)):
            yield TypedChunk(
                np.arange(start, start := start + len(readings)),
                np.array([reading.device for reading in readings], object),
                np.array([reading.time for reading in readings], np.float64),
                {_VALUES: np.array([reading.values for reading in readings], object)},
            )
        if not start:
            raise DataError(f"{self.name} holds no readings; record for longer")

    def _needs_sorting(self, first: TypedChunk) -> bool:
        if self._clock is None or self.table is None:
            return False
        if self.is_wide:
            return first.is_shuffled()
        # A long table often lists one sensor after another, which its first rows do not show.
        latest, start = -np.inf, 0
        for chunk in self.table.chunks(self._clock.text_columns):
            times = self._clock.read(chunk, start)
            if _is_shuffled(np.append(latest, times)):
                return True
            latest, start = np.fmax.reduce(times, initial=latest), start + len(times)
        return False


def read_messages(
    source: object, options: ReadOptions
) -> Iterator[tuple[str | None, float | None, dict[str, Any]]]:
    """Each row's device, time and values, in the order of scoring. Labels are left out."""
    reader = Reader(source, options)
    for batch in reader.ordered_batches():
        columns = {name: column for name, column in batch.columns.items() if not is_label(name)}
        for reading in reader.readings(replace(batch, columns=columns)):
            yield None if batch.devices is None else reading.device, reading.time, reading.values


def carried_forward(times: Floats) -> Floats:
    """Times in which a blank is that of the row before, or at the start that of the row after."""
    known = np.isfinite(times)
    if known.all() or not known.any():
        return times
    return times[np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))]


def _is_shuffled(times: Floats) -> bool:
    times = times[np.isfinite(times)]
    lag = np.maximum.accumulate(times) - times
    return bool((lag > LATEST_ARRIVAL).any() or (np.diff(times) < 0).sum() > len(times) / 10)


def _names(chunk: Chunk, name: str, blank: str) -> Cells:
    values, codes = distinct(chunk.get(name, np.full(columnar.size(chunk), None)))
    spelled = (value if isinstance(value, str | int) else cells.state(value) for value in values)
    texts = [blank if cells.is_missing(text) else cells.tidy(str(text)) for text in spelled]
    return np.array(texts, object)[codes]


def _listed(column: Cells) -> list[Any]:
    values = column.astype(object)
    values[~present(column)] = None
    return list(values)
