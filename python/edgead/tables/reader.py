"""A source as chunks of typed cells, with their devices and times, for training and scoring."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, compress, islice
from typing import Any, cast

import numpy as np

from edgead.align.arrival import Arrivals
from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.readings import Reading
from edgead.data.rows import DEFAULT_DEVICE
from edgead.data.schema import Column, Schema
from edgead.data.times import Order, written
from edgead.data.times import read as read_time
from edgead.tables import table as columnar
from edgead.tables.chunk import TypedChunk, are_out_of_order, carried_forward
from edgead.tables.formats.recording import (
    CSV_HEADER,
    Recorded,
    is_csv_recording,
    is_recording,
    read_recording,
)
from edgead.tables.formats.sources import locate, open_table
from edgead.tables.infer.dates import TimeColumn
from edgead.tables.infer.layout import Layout, find_layout
from edgead.tables.infer.names import is_label, is_time
from edgead.tables.infer.numerals import Numerals
from edgead.tables.infer.quality import Quality
from edgead.tables.infer.series import Series
from edgead.tables.table import Cells, Chunk, present

BATCH_ROWS = 1 << 14
_VALUES = "values"

logger = logging.getLogger(__name__)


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
        self._given_order, self._orders = options.dates, dict[str, Order | None]()
        self._aside = {cells.fold(name) for name in aside}
        self.time_column: TimeColumn | None = None
        self.layout = Layout()
        place = locate(source)
        self._recording = place[0] if place and is_recording(place[0]) else None
        self._in_memory = source.readings if isinstance(source, Recorded) else ()
        if self._recording or isinstance(source, Recorded):
            self.name, self.table = place[1] if place else cast(Recorded, source).name, None
            return
        self.table = open_table(source, options, schemas[0].names if schemas else None)
        self.name = self.table.name
        self.numerals = Numerals(self.table.head, self.name, options)
        if clock or schemas:
            self._find_layout(self.table, options)
        self.series = Series(self.table, self.layout, self.time_column if clock else None, schemas)
        self.quality = Quality(self.table, self.layout.quality, schemas)

    @property
    def is_wide(self) -> bool:
        return self.table is not None and self.layout.entity is None

    @property
    def has_a_field_on_each_line(self) -> bool:
        if self.table is None:
            return self._recording is not None and is_csv_recording(self._recording)
        return not self.is_wide

    @property
    def dates(self) -> Order | None:
        return self.time_column.order if self.time_column else None

    def require_columns(self, schema: Schema) -> None:
        """A blank column is a sensor that is out. An absent one is more likely the wrong file."""

        def absent(names: Iterable[str]) -> list[str]:
            found = set(map(schema.position, names))
            needed = (not (column.dates and is_time(column.name)) for column in schema.inputs)
            return [n for i, n in compress(enumerate(schema.names), needed) if i not in found]

        if self.table and absent(self.table.head) and (missing := absent(self.table.names())):
            raise DataError(
                f"{self.name} lacks the column{'s' * (len(missing) > 1)} {cells.listing(missing)}; "
                f"it has {cells.listing(self.table.head)}. Add what is missing, "
                "or train without it by --ignore"
            )

    def chunks(self) -> Iterator[TypedChunk]:
        """In the source's order."""
        chunks = self._recorded() if self.table is None else self._tabled(self.table)
        return self._with_arrivals(chunks)

    def ordered_chunks(self) -> Iterator[TypedChunk]:
        """Bounded chunks in the order in which the rows happened.

        Only a table that is out of order is held in memory, to be sorted.
        """
        chunks = self.chunks()
        firsts = list(islice(chunks, 2))
        chunks = chain(firsts, chunks)
        if self._strict and self._needs_sorting(firsts):
            whole = TypedChunk.concatenate(list(chunks))
            order = whole.in_time_order()
            for start in range(0, len(whole), BATCH_ROWS):
                yield whole.take(order[start : start + BATCH_ROWS])
            return
        for chunk in chunks:
            for start in range(0, len(chunk), BATCH_ROWS):
                yield chunk.take(slice(start, start + BATCH_ROWS))

    def readings(self, chunk: TypedChunk) -> list[Reading]:
        """Each row as the message that would carry it. A wide table's blanks are left out."""
        devices = [DEFAULT_DEVICE] * len(chunk) if chunk.devices is None else chunk.devices.tolist()
        times = (
            [None] * len(chunk) if chunk.times is None else _listed(carried_forward(chunk.times))
        )
        return list(map(Reading, devices, times, self._values(chunk)))

    def fields(self, chunk: TypedChunk) -> Cells | None:
        """What each row reports on. None in a wide table, whose rows all have the same columns."""
        if self.table is None:
            return np.array(["\0".join(values) for values in chunk.columns[_VALUES]], object)
        return chunk.columns[self.layout.entity] if self.layout.entity else None

    def _values(self, chunk: TypedChunk) -> list[dict[str, Any]]:
        if self.table is None:
            return list(chunk.columns[_VALUES])
        if self.layout.entity and self.layout.value:
            entities, values = (chunk.columns[n] for n in (self.layout.entity, self.layout.value))
            pairs = zip(entities.tolist(), _listed(values), strict=True)
            messages = [{entity: value} if entity else {} for entity, value in pairs]
            for name in filter(chunk.columns.__contains__, self.layout.attributes):
                rows = np.flatnonzero(present(chunk.columns[name]) & (entities != ""))
                for row, value in zip(
                    rows.tolist(), chunk.columns[name][rows].tolist(), strict=True
                ):
                    messages[row][f"{entities[row]}.{name}"] = value
            return messages
        messages = [{} for _ in range(len(chunk))]
        for name, column in chunk.columns.items():
            rows = np.flatnonzero(present(column))
            for row, value in zip(rows.tolist(), column[rows].tolist(), strict=True):
                messages[row][name] = value
        return messages

    def _find_layout(self, table: columnar.Table, options: ReadOptions) -> None:
        def taken(name: str) -> bool:
            """A record's date is an input, and may be its result's time as well."""
            column = self._input(name)
            return bool(column and not column.dates) or cells.fold(name) in self._aside

        self.layout = find_layout(table, options, self._schemas, taken)
        if self.layout.time:
            usual = next((schema.dates for schema in self._schemas if schema.dates), None)
            try:
                self.time_column = TimeColumn(table, self.layout.time, options.dates, usual)
                self.time_column.timezone = self._schemas[0].timezone if self._schemas else "UTC"
            except DataError:
                if self._strict or options.time:
                    raise

    def _input(self, name: str) -> Column | None:
        found = (s.inputs[i] for s in self._schemas if (i := s.position(name)) is not None)
        return next(found, None)

    def _holds_values(self, name: str) -> bool:
        if self.layout.entity:
            return name == self.layout.value or name in self.layout.attributes
        if self._schemas:
            return self._input(name) is not None
        is_key = name in self.layout.columns or name in self.series.devices
        return not is_key and cells.fold(name) not in self._aside

    def _typed(self, name: str, column: Cells) -> Cells:
        thousands = trained.thousands if (trained := self._input(name)) else None
        if self.table and trained and trained.dates and column.dtype.kind == "O":
            return self._as_iso(self.table, name, column, trained.dates)
        # In a long table, the aligner knows each sensor's notation.
        return self.numerals.read(name, column, thousands, self.is_wide or not self._schemas)

    def _as_iso(self, table: columnar.Table, name: str, column: Cells, usual: Order) -> Cells:
        """A record's dates, in the order that their own file shows."""
        if name not in self._orders:
            self._orders[name] = TimeColumn(table, (name,), self._given_order, usual).order
        if (order := self._orders[name]) in (None, usual):
            return column
        found, codes = columnar.distinct(column)
        read = ((cell, read_time(cell, order)[0]) for cell in found)
        return np.array([cell if s is None else written(s) for cell, s in read], object)[codes]

    def _with_arrivals(self, chunks: Iterable[TypedChunk]) -> Iterator[TypedChunk]:
        arrivals = Arrivals(long=not self.is_wide)
        for chunk in chunks:
            if self._strict and chunk.times is not None and np.isfinite(chunk.times).any():
                claims = carried_forward(chunk.times)
                times = arrivals.of(claims, partial(getattr, chunk, "by_device"))
                yield replace(chunk, times=times, claims=claims)
            else:
                yield replace(chunk, claims=chunk.times)

    def _tabled(self, table: columnar.Table, with_values: bool = True) -> Iterator[TypedChunk]:
        entity, value, time = self.layout.entity, self.layout.value, self.time_column
        start = 0
        chunks = table.chunks([*self.series.columns, *(time.text_columns if time else ())])
        if set(CSV_HEADER.split(",")) <= table.head.keys():  # a recording that someone has edited
            chunks = ({name: _plain(column) for name, column in each.items()} for each in chunks)
        for chunk in chunks:
            count, columns = columnar.size(chunk), {}
            if with_values:
                chunk = self.quality.applied(self._with_stand_ins(chunk))
                wanted = filter(self._holds_values, chunk)
                columns = {name: self._typed(name, chunk[name]) for name in wanted}
            if entity and value and with_values:
                columns.setdefault(value, np.full(count, np.nan))
                columns[entity] = self.series.fields_of(chunk)
            times = time.read(chunk, start, self._strict) if time else None
            if entity and with_values and times is not None and np.isnan(times).any():
                row = int(np.isnan(times).argmax())
                logger.warning(
                    "%s: row %d, of %r, has no time and takes that of the row before",
                    *(self.name, start + row + 1, columns[entity][row]),
                )
            rows = np.arange(start, start + count)
            yield TypedChunk(rows, self.series.devices_of(chunk), times, columns)
            start += count

    def _with_stand_ins(self, chunk: Chunk) -> Chunk:
        value = self.layout.value
        for name in self.layout.stand_ins:
            if value in chunk and name in chunk:
                own = chunk[value]
                chunk = chunk | {value: np.where(present(own), own.astype(object), chunk[name])}
        return chunk

    def _recorded(self) -> Iterator[TypedChunk]:
        source = read_recording(self._recording) if self._recording else iter(self._in_memory)
        start = 0
        while readings := list(islice(source, BATCH_ROWS)):
            yield TypedChunk(
                np.arange(start, start := start + len(readings)),
                np.array([reading.device for reading in readings], object),
                np.array([reading.time for reading in readings], np.float64),
                {_VALUES: np.array([reading.values for reading in readings], object)},
            )
        if not start:
            raise DataError(f"{self.name} holds no readings; record for longer")

    def _needs_sorting(self, firsts: list[TypedChunk]) -> bool:
        """Exports are joined, and sensors listed one after another, so all times must be seen."""
        if self.time_column is None or self.table is None:
            return False
        all_times = self._with_arrivals(self._tabled(self.table, with_values=False))
        return are_out_of_order(all_times if len(firsts) > 1 else firsts, by_device=self.is_wide)


def read_messages(source: object, options: ReadOptions) -> Iterator[tuple[str | None, Reading]]:
    """Each row's own device and its reading, in the order of scoring. Labels are left out."""
    reader = Reader(source, options)
    is_local = bool(reader.time_column and reader.time_column.is_wall_clock)
    for chunk in reader.ordered_chunks():
        columns = {name: column for name, column in chunk.columns.items() if not is_label(name)}
        for reading in reader.readings(replace(chunk, columns=columns)):
            reading.local = is_local
            yield None if chunk.devices is None else reading.device, reading


def _plain(column: Cells) -> Cells:
    return columnar.as_cells(
        [cells.plain_text(c) if type(c) is str else c for c in column.tolist()]
    )


def _listed(column: Cells) -> list[Any]:
    values = column.astype(object)
    blank = np.flatnonzero(~present(column))
    values[blank] = [value if cells.is_none(value) else None for value in values[blank]]
    return list(values)
