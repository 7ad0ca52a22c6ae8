"""Reads text as numbers, with the decimal mark that the column or the table shows."""

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from edgead.data import cells, marks
from edgead.data.cells import DecimalMark
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.schema import Thousands
from edgead.tables.table import Cells, Chunk, distinct

_MARKS: dict[str | None, DecimalMark] = {"point": ".", "comma": ","}
_PLAIN = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]*)?")


class Numerals:
    def __init__(self, head: Chunk, source: str, options: ReadOptions) -> None:
        self._head = head
        self._source = source
        self._given = _MARKS.get(options.decimal)
        self._marks: dict[str, DecimalMark | None] = {}

    @cached_property
    def mark(self) -> DecimalMark | None:
        """The mark of most columns, or None if no cell shows it."""
        texts = (column for column in self._head.values() if column.dtype.kind == "O")
        return self._given or marks.commonest(marks.shown_by(column.tolist()) for column in texts)

    def mark_of(self, name: str) -> DecimalMark | None:
        return self._marks.get(name) or self.mark

    def read(
        self, name: str, column: Cells, thousands: Thousands = None, strict: bool = True
    ) -> Cells:
        """Floats if the column holds only numbers; else objects, its numbers among them floats.

        A comma that nothing settles is an error if `strict`, and else stays text.
        """
        if column.dtype.kind != "O":
            return column
        values, codes = distinct(column)
        self._marks[name] = self._given or self._marks.get(name) or marks.shown_by(values)
        mark = self.mark_of(name)
        if _are_plain(values) and (mark == "." or (mark is None and thousands != ".")):
            return np.array(values, np.float64)[codes]
        read = [self._cell(name, value, mark, thousands, strict) for value in values]
        plain = all(type(value) is float for value in read)
        return np.fromiter(read, np.float64 if plain else object, len(read))[codes]

    def _cell(
        self, name: str, value: object, mark: DecimalMark | None, thousands: Thousands, strict: bool
    ) -> object:
        if isinstance(value, str) and marks.is_ambiguous(value):
            if mark or thousands is not None or "," not in value:
                return marks.read_ambiguous(value, mark, thousands)
            if not strict:
                return value
            raise DataError(
                f"in {value!r}, in column {name!r} of {self._source}, the comma could mark "
                "decimals or thousands; pass --decimal comma or --decimal point"
            )
        amount = cells.number(value)
        is_boolean = amount in (0, 1) and str(value).strip().isalpha()
        return value if amount is None or is_boolean or cells.is_none(value) else amount


def _are_plain(values: Iterable[object]) -> bool:
    return all(isinstance(value, str) and _PLAIN.fullmatch(value) for value in values)
