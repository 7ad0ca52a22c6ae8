"""Whether `1,200` or `1.200` has a decimal mark or a thousands separator.

Files and messages settle it alike: by what the source has shown in that column, else in its other
columns, else by what training saw, which the schema holds.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from edgead.data import cells
from edgead.data.cells import DecimalMark
from edgead.data.schema import Thousands

_MARKS: tuple[DecimalMark, ...] = (".", ",")
_EVIDENCE = 25
"""Cells of one column that are enough to show its mark."""

is_ambiguous = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*").fullmatch


def shown_by(values: Iterable[object]) -> DecimalMark | None:
    """The mark of the cells that can be read in one way only."""
    shown: list[DecimalMark] = []
    for value in values:
        if isinstance(value, str) and ("," in value or "." in value) and not is_ambiguous(value):
            text = cells.fold(value)
            fitting = [mark for mark in _MARKS if cells.spelled_number(text, mark) is not None]
            if len(fitting) == 1:
                shown += fitting
            if len(shown) == _EVIDENCE:
                break
    return commonest(shown) if shown else None


def commonest(marks: Iterable[DecimalMark | None]) -> DecimalMark | None:
    votes = Counter(marks)
    if votes["."] == votes[","]:
        return None
    return "." if votes["."] > votes[","] else ","


def thousands_of(mark: DecimalMark | None, largest: float) -> Thousands:
    """For a column that training read with `mark`. Only one that reached 1,000 has shown any."""
    if largest >= 1000:
        return "." if mark == "," else ","
    return "" if mark == "," else None


def read_ambiguous(text: str, mark: DecimalMark | None, thousands: Thousands) -> float | None:
    """Where neither `mark` nor `thousands` says otherwise, the separator marks decimals."""
    if mark is None:
        mark = "," if thousands == "." or ("," in text and thousands != ",") else "."
    return cells.spelled_number(text.strip(), mark)


def settled(
    message: Mapping[int, object], shown: dict[int, DecimalMark], thousands: Sequence[Thousands]
) -> dict[int, float | None]:
    """A message's ambiguous cells as numbers. `shown` keeps what its sender has shown so far."""
    texts = {i: v for i, v in message.items() if isinstance(v, str) and ("," in v or "." in v)}
    for column in texts.keys() - shown.keys():
        if mark := shown_by([texts[column]]):
            shown[column] = mark
    numbers = {}
    for column, text in texts.items():
        if is_ambiguous(text):
            mark = shown.get(column) or commonest(shown.values())
            mark = mark or _likely(message, thousands, column)
            numbers[column] = read_ambiguous(text, mark, thousands[column])
    return numbers


def _likely(
    message: Mapping[int, object], thousands: Sequence[Thousands], column: int
) -> DecimalMark | None:
    """A file's later rows would show the mark. A sender's first message has only these hints."""
    if any(type(value) is float and value % 1 > 0 for value in message.values()):
        return "." if thousands[column] is None else None
    small = (value for index, value in message.items() if thousands[index] != ",")
    return "," if any(isinstance(value, str) and "," in value for value in small) else None
