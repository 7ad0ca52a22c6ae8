"""Reads text as numbers, with the decimal mark that the column or the table shows."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from edgead.data import cells
from edgead.data.cells import DecimalMark
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.table import Cells, Chunk, distinct

_MARKS: dict[str | None, DecimalMark] = {"point": ".", "comma": ","}
_EITHER = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_PLAIN = re.compile(r"-?[0-9]{1,30}(?:\.[0-9]*)?")
_EVIDENCE = 25
"""Cells of one column that are enough to show its mark."""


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
        return self._given or _commonest(_shown_by(column.tolist()) for column in texts)

    def read(self, name: str, column: Cells) -> Cells:
        """Floats if the column holds only numbers; else objects, its numbers among them floats."""
        if column.dtype.kind != "O":
            return column
        values, codes = distinct(column)
        mark = self._marks[name] = self._given or self._marks.get(name) or _shown_by(values)
        if _are_plain(values) and (mark or self.mark) != ",":
            return np.array(values, np.float64)[codes]
        read = [self._cell(name, value, mark) for value in values]
        plain = all(type(value) is float for value in read)
        return np.fromiter(read, np.float64 if plain else object, len(read))[codes]

    def _cell(self, name: str, value: object, mark: DecimalMark | None) -> object:
        if isinstance(value, str) and _EITHER.fullmatch(value):
            mark = mark or self.mark
            if mark is None and "," in value:
                raise DataError(
                    f"in {value!r}, in column {name!r} of {self._source}, the comma could mark "
                    "decimals or thousands; pass --decimal comma or --decimal point"
                )
            return cells.spelled_number(value.strip(), mark or ".")
        amount = cells.number(value)
        is_boolean = amount in (0, 1) and str(value).strip().isalpha()
        return value if amount is None or is_boolean else amount


def _are_plain(values: Iterable[object]) -> bool:
    return all(isinstance(value, str) and _PLAIN.fullmatch(value) for value in values)


def _shown_by(values: Iterable[object]) -> DecimalMark | None:
    """The mark of the cells that can be read in one way only."""
    shown: list[DecimalMark] = []
    for value in values:
        if (
            isinstance(value, str)
            and ("," in value or "." in value)
            and not _EITHER.fullmatch(value)
        ):
            text = cells.fold(value)
            fitting = [m for m in _MARKS.values() if cells.spelled_number(text, m) is not None]
            if len(fitting) == 1:
                shown += fitting
            if len(shown) == _EVIDENCE:
                break
    return _commonest(shown)


def _commonest(marks: Iterable[DecimalMark | None]) -> DecimalMark | None:
    votes = Counter(marks)
    if votes["."] == votes[","]:
        return None
    return "." if votes["."] > votes[","] else ","
