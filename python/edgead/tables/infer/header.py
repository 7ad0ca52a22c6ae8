"""Finds the header among the first rows of a sheet, and checks later rows against it."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.tables.table import check_width, column_names

Row = Sequence[object]

_MAX_PREAMBLE = 100
_DATE_OR_CLOCK = re.compile(r"\d+[-/. ]\w+[-/. ]\d|\d:\d\d|\w{3} \d+, \d{4}")
_DASHES = re.compile(r"[-\s]+")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Header:
    source: str
    row: Row
    """As it stands in the file."""
    columns: dict[str, int]
    """Each name's place in a row. Columns with neither a name nor values are left out."""
    width: int
    start: int
    """The index of the first row of data."""

    def holds_data(self, row: Row, line: int) -> bool:
        """False for an empty row or the header again. A row that does not fit is an error."""
        if row == self.row or _is_empty(row):
            # A table of one column has no other way to write a missing value.
            return self.width == 1 and row == [""]
        if len(row) != self.width and (len(row) < self.width or not _is_empty(row[self.width :])):
            raise DataError(
                f"line {line} of {self.source} has {len(row)} cells where the header has "
                f"{self.width}: {cells.listing(row, 4)}; mend or remove the line, and put quotes "
                "around any cell that holds the separator"
            )
        return True


def find_header(rows: Sequence[Row], source: str) -> Header:
    """The row that names the columns, below any title and above any row of units."""
    filled = [row for row in rows if not _is_empty(row)]
    if not filled:
        raise DataError(f"{source} is empty; check that it was saved in full")
    check_width(max(map(len, filled)), source)
    body = _Body(filled[-max(1, min(len(filled) // 3, 30)) :])
    is_numbered = _is_numbering(filled[0]) and body.is_named_by(filled[0])
    index = rows.index(filled[0]) if is_numbered else _best_row(rows[:_MAX_PREAMBLE], body)
    names = list(body.aligned(rows[index]))
    if not is_numbered and body.has_values(names) and not body.words_over_values(names):
        raise DataError(
            f"{source} has no header: it starts with {cells.listing(names, 4)}; "
            "add a first row that names the columns"
        )
    if rows[index] is not filled[0]:
        logger.info("%s: passed over what is above the header on line %d", source, index + 1)
    start = index + 1
    while start < len(rows) - 1 and (body.is_units(rows[start]) or not rows[start]):
        if rows[start]:
            logger.info("%s: passed over the units %s", source, cells.listing(rows[start], 4))
        start += 1
    kept = [i for i, name in enumerate(names) if i in body.used or not _is_blank(name)]
    spelled = column_names([_spelling(name) for name in names], source)
    return Header(source, rows[index], {spelled[i]: i for i in kept}, kept[-1] + 1, start)


class _Body:
    """What the rows well below the header say about each column."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._width = len(rows[len(rows) // 2])
        self.used, self._valued = set(), []
        for index in range(self._width):
            column = [row[index] for row in rows if index < len(row) and not _is_blank(row[index])]
            if column:
                self.used.add(index)
                if 2 * sum(map(is_value, column)) >= len(column):
                    self._valued.append(index)
        first = [str(row[0]).strip() for row in rows]
        self._has_row_names = len(set(first)) == len(first) and all(
            (name.isdigit() and len(name) < 9) or not is_value(name) for name in first
        )

    def aligned(self, row: Row) -> Row:
        """R writes row names without a header cell of their own."""
        short = 1 < len(row) == self._width - 1 and len(row) in self.used
        return ["", *row] if short and self._has_row_names else row

    def is_named_by(self, row: Row) -> bool:
        """A first column may go unnamed, as an index does."""
        return all(i < len(row) and not _is_blank(row[i]) for i in self.used - {0} or self.used)

    def has_values(self, row: Row) -> bool:
        return any(is_value(row[i]) for i in self._valued if i < len(row))

    def words_over_values(self, row: Row) -> int:
        over = [row[i] for i in self._valued if i < len(row)]
        return sum(not is_value(cell) and not cells.is_missing(cell) for cell in over)

    def is_units(self, row: Row) -> bool:
        if self._width > 1 and not _is_empty(row) and _DASHES.fullmatch("".join(map(str, row))):
            return True
        return (
            len(self._valued) > 1 and self.words_over_values(row) > 0 and not self.has_values(row)
        )


def _best_row(rows: Sequence[Row], body: _Body) -> int:
    """Of the last block of wordy rows before the data, the one most like a header."""
    ranks: dict[int, tuple[int, bool, bool]] = {}
    for index, written in enumerate(rows):
        row = body.aligned(written)
        words = body.words_over_values(row)
        if ranks and body.has_values(row) and (not words or len(written) > 2):
            break
        if words and body.is_named_by(row):
            if not body.is_named_by(rows[index - 1]) and not body.has_values(row):
                ranks.clear()
            ranks[index] = (words, row is written, len(set(row)) == len(row))
    if ranks:
        return max(ranks, key=ranks.__getitem__)
    filled = [index for index, row in enumerate(rows) if not _is_empty(row)] or [0]
    named = [index for index in filled if body.is_named_by(body.aligned(rows[index]))]
    wordy = [index for index in filled if body.words_over_values(rows[index])]
    return (wordy[-1:] or named or filled)[0]


def _is_numbering(row: Row) -> bool:
    """The names 0, 1, 2 and so on, which pandas gives to the columns of an array."""
    names = [str(_spelling(name)).strip() for name in row if not _is_blank(name)]
    numbers = [name for name in names if is_value(name)]
    return 2 * len(numbers) >= len(names) and numbers == list(map(str, range(len(numbers))))


def _spelling(name: object) -> object:
    return cells.state(name) if isinstance(name, float) else name  # a workbook has 1.0 for 1


def _is_blank(cell: object) -> bool:
    return isinstance(cell, str) and not cell.strip()


def _is_empty(row: Row) -> bool:
    return all(map(_is_blank, row))


def is_value(cell: object) -> bool:
    """Whether a cell is a number or a time, which a column's name seldom is."""
    if not isinstance(cell, str):
        return True
    if cell.isalpha():
        return cells.fold(cell) in ("true", "false")
    if cells.number(cell) is None:
        return _DATE_OR_CLOCK.search(cell) is not None
    return not cells.is_missing(cell)
