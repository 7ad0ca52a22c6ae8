"""Rows as arrays: the one form in which data reaches a detector."""

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from edgead.data import cells, marks, quality, times, units
from edgead.data.cells import DecimalMark, listing
from edgead.data.errors import DataError
from edgead.data.schema import Column, Role, Schema

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

Reported = dict[int, float]
"""The encoded values of one message, by column."""
ShownMarks = dict[int, DecimalMark]
"""The decimal marks that one device has shown, by column."""

UNSEEN = -1.0
"""In a state column, a value that training never saw."""

DEFAULT_DEVICE = "default"


@dataclass(slots=True)
class Rows:
    """A batch of rows. Those of one device are in the order in which they happened."""

    values: Floats
    """(rows, schema.inputs), C order. A state is its index, a counter its total; NaN is missing."""
    devices: Sequence[str] | str = DEFAULT_DEVICE
    """Each row's device, or the one device of all rows."""
    times: Floats | None = None
    """Seconds since 1970, UTC."""
    unseen: dict[tuple[int, int], str] = field(default_factory=dict)
    """The text of each UNSEEN cell, by row and column."""
    labels: Mask | None = None
    """Which rows are known to be anomalous. Only training and evaluation read it."""

    def __len__(self) -> int:
        return len(self.values)

    def cell(self, schema: Schema, row: int, column: int) -> float | str | None:
        """One value as the user knows it."""
        value = float(self.values[row, column])
        return self.unseen.get((row, column)) or decode_cell(schema.inputs[column], value)

    def cells(self, schema: Schema, row: int) -> dict[str, float | str | None]:
        return {name: self.cell(schema, row, column) for column, name in enumerate(schema.names)}


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The start and stop of each unbroken run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def contents_of(values: Floats) -> list[bytes]:
    """Each row's bytes, by which a repeat is known."""
    contents: list[bytes] = values.view(f"V{values[0].nbytes}").ravel().tolist()
    return contents


def decode_cell(column: Column, value: float) -> float | str | None:
    if not math.isfinite(value):
        return None
    if column.role is not Role.STATE:
        return times.written(value) if column.dates else value
    known = value.is_integer() and 0 <= value < len(column.states)
    return column.states[int(value)] if known else f"unknown state {value:g}"


class ColumnEncoder:
    """Turns one column's cells into the numbers that arrays hold."""

    def __init__(self, column: Column, missing: Sequence[str] = ()) -> None:
        self._is_state = column.role is Role.STATE
        self._column = column
        self._sentinels = {cells.state_key(word) for word in missing}
        self._missing_numbers = set(map(cells.number, missing))
        self._indices = {cells.state_key(name): float(i) for i, name in enumerate(column.states)}
        self._exact: dict[object, float] = {name: float(i) for i, name in enumerate(column.states)}
        for key, index in self._indices.items():
            if key is not None and (amount := cells.number(key)) is not None:
                self._exact[amount] = index

    def encode(self, value: object) -> float:
        """A number or a state's index; UNSEEN for a new state; NaN for what is unusable."""
        if isinstance(value, str | float | int) and value in self._exact:
            return self._exact[value]
        if self._sentinels and cells.state_key(value) in self._sentinels:
            return math.nan
        if self._is_state:
            key = cells.state_key(value)
            if key is None:
                return self._indices.get(None, math.nan) if cells.is_none(value) else math.nan
            return self._indices.get(key, UNSEEN)
        amount = self.number(value)
        return math.nan if amount is None or amount in self._missing_numbers else amount

    def number(self, value: object) -> float | None:
        """None for text, or for a number in another unit than the column's."""
        if order := self._column.dates:
            return times.seconds_or_nan(value, order)
        amount, unit = cells.number(value), self._column.unit
        return (
            units.read(value, unit, self._column.thousands) if amount is None and unit else amount
        )


class RowEncoder:
    """Turns a mapping of column names to values into one row of an array."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._names = names = schema.names
        self._columns = [ColumnEncoder(column, schema.missing) for column in schema.inputs]
        self._states = {i for i, column in enumerate(schema.inputs) if column.role is Role.STATE}
        self._looked_up = self._states | {i for i, each in enumerate(schema.inputs) if each.dates}
        self._thousands = [column.thousands for column in schema.inputs]
        self._sentinels = frozenset(map(cells.number, schema.missing)) - {None}
        self._quality = [mark for mark in schema.quality if mark.judges in names]
        self._pick = itemgetter(*names) if len(names) > 1 else lambda row: (row[names[0]],)
        self._pack: Callable[..., None] = struct.Struct(f"{len(names)}d").pack_into

    def encode(
        self, values: Mapping[str, object], out: Floats, shown: ShownMarks | None = None
    ) -> dict[int, str]:
        """Fill `out`, a contiguous row, and return the text of its UNSEEN cells by column.

        Extra names are passed over. Absent ones are missing, and so is text in place of a number.
        Raises DataError when no name is one of the schema's.
        """
        if self._quality:
            values = self._believed(values)
        try:
            given = self._pick(values)
        except KeyError:
            given = self._match(values)
        row, unseen = given, {}
        if self._looked_up:
            row = list(given)
            for index in self._looked_up:
                row[index] = self._columns[index].encode(given[index])
                if row[index] == UNSEEN and index in self._states:
                    unseen[index] = cells.state(given[index]) or ""
        try:  # plain numbers, the usual case, are copied without a look at each
            if not self._sentinels or self._sentinels.isdisjoint(row):
                self._pack(out, 0, *row)
                return unseen
        except (struct.error, TypeError, OverflowError):
            pass
        out[:] = [column.encode(value) for column, value in zip(self._columns, given, strict=True)]
        if str in map(type, given):
            settled = self._settled(dict(enumerate(given)), {} if shown is None else shown)
            out[list(settled)] = list(settled.values())
        return unseen

    def encode_part(
        self, values: Mapping[str, object], shown: ShownMarks
    ) -> tuple[Reported, dict[int, str]]:
        """Only the columns that `values` has, and the text of their UNSEEN cells."""
        if self._quality:
            values = self._believed(values)
        encoded, unseen, has_marks = {}, {}, False
        for name, value in values.items():
            if (index := self._schema.position(name)) is not None:
                encoded[index] = cell = self._columns[index].encode(value)
                if index not in self._states:
                    has_marks |= type(value) is str
                elif cell == UNSEEN:
                    unseen[index] = cells.state(value) or ""
        if has_marks:
            given = {self._schema.position(name): value for name, value in values.items()}
            encoded.update(self._settled({index: given[index] for index in encoded}, shown))
        return encoded, unseen

    def _settled(self, given: Mapping[int, object], shown: ShownMarks) -> Reported:
        """The cells that could be read in two ways."""
        numbers = {index: value for index, value in given.items() if index not in self._states}
        settled = marks.settled(numbers, shown, self._thousands)
        return {index: self._columns[index].encode(value) for index, value in settled.items()}

    def _believed(self, values: Mapping[str, object]) -> Mapping[str, object]:
        bad = (
            mark.judges
            for mark in self._quality
            if quality.is_bad(mark.column, cells.state_key(values.get(mark.column)), mark.good)
        )
        return {**values, **dict.fromkeys(bad)}

    def _match(self, values: Mapping[str, object]) -> list[object]:
        row: list[object] = [math.nan] * len(self._names)
        found = False
        for name, value in values.items():
            if (index := self._schema.position(name)) is not None:
                row[index], found = value, True
        if not found:
            raise DataError(
                f"the row has none of the model's columns ({listing(self._names)}); "
                f"it has {listing(list(values)) or 'no columns'}"
            )
        return row
