"""What every format is read into: named columns of cells, a bounded chunk at a time."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.rows import Indices, Mask

Cells = NDArray[Any]
"""One column: numbers (NaN is missing), booleans, datetime64, or objects (None is missing)."""
Chunk = dict[str, Cells]

MAX_COLUMNS = 2000
HEAD_ROWS = 500
CHUNK_CELLS = 1 << 19


class Table(ABC):
    """A source that can be read any number of times."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.zones: dict[str, str] = {}
        """Of the datetime64 columns that have one. Their cells are in UTC."""

    @abstractmethod
    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        """All rows, in chunks that are not empty. Columns in `text` keep their spelling."""

    def sample(self) -> Chunk:
        chunk = next(self.chunks(), {})
        return {name: column[:HEAD_ROWS] for name, column in chunk.items()}

    @cached_property
    def head(self) -> Chunk:
        """The first rows, from which the table's layout is judged."""
        head = self.sample()
        if not size(head):
            raise DataError(f"{self.name} has no rows of data; check that it was saved in full")
        return head

    def names(self) -> list[str]:
        """The names of all columns, even of one that a format without a header brings in late."""
        return list(self.head)

    def find(self, name: str) -> str | None:
        return find_name(name, self.head)

    def require(self, name: str, option: str) -> str:
        if (found := self.find(name) or find_name(name, self.names())) is None:
            raise DataError(
                f"{self.name} has no column {name!r}; give {option} one of "
                f"{cells.listing(self.head, 60)}"
            )
        return found


def find_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that is `name`, or is but for case and stray spaces."""
    if name in names:
        return name
    folded = cells.fold(name)
    return next((other for other in names if cells.fold(other) == folded), None)


def column_names(header: Sequence[object], source: str) -> list[str]:
    check_width(len(header), source)
    names = [cells.tidy(str(name)) or f"column {i}" for i, name in enumerate(header, 1)]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise DataError(f"{source} has two columns named {repeated!r}; rename or remove one")
    return names


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}; "
            "keep those of one machine, and check that samples are rows, not columns"
        )


def size(chunk: Chunk) -> int:
    return len(next(iter(chunk.values()), ()))


def chunk_rows(width: int) -> int:
    return max(HEAD_ROWS, CHUNK_CELLS // max(width, 8))


def as_cells(values: Sequence[object]) -> Cells:
    kinds = set(map(type, values))
    try:
        if kinds == {int}:  # as floats, long identifiers would lose digits
            return np.array(values, np.int64)
        if kinds <= {float, int, type(None)}:
            return np.fromiter(values, np.float64, len(values))
    except OverflowError:
        pass
    return np.fromiter(values, object, len(values))


def from_records(records: Sequence[Mapping[str, object]], source: str) -> Chunk:
    """Columns from rows of named values. An absent name is a missing value."""
    keys: dict[str, object] = {}
    for record in records:
        keys.update(record)
    return {
        name: as_cells([record.get(key) for record in records])
        for name, key in zip(column_names(list(keys), source), keys, strict=True)
    }


def is_numeric(column: Cells) -> bool:
    return column.dtype.kind in "fiub"


def distinct(column: Cells) -> tuple[list[Any], Indices]:
    """A column's different values and each cell's index among them, so that a rule runs once."""
    if column.dtype.kind != "O":
        values, codes = np.unique(column, return_inverse=True)
        return values.tolist(), codes
    items = column.tolist()
    try:
        index = dict(zip(dict.fromkeys(items), count()))
    except TypeError:  # lists or mappings as cells
        return distinct(np.array([item if item is None else str(item) for item in items], object))
    return list(index), np.fromiter(map(index.__getitem__, items), np.intp, len(items))


def positions_of(column: Cells) -> dict[Any, Indices]:
    """The rows that hold each of a column's values, in order."""
    values, codes = distinct(column)
    parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return dict(zip(values, parts, strict=True))


def present(column: Cells) -> Mask:
    """Which cells hold a value. The word None does, in a column without numbers."""
    if is_numeric(column):
        return np.asarray(np.isfinite(column))
    values, codes = distinct(column)
    marks = [not cells.is_missing(value) for value in values]
    filled = (value for value, mark in zip(values, marks, strict=True) if mark)
    if any(map(cells.is_none, values)) and all(cells.number(value) is None for value in filled):
        marks = [mark or cells.is_none(value) for value, mark in zip(values, marks, strict=True)]
    return np.array(marks, bool)[codes]


def concatenate(chunks: Sequence[Chunk], sizes: Sequence[int]) -> Chunk:
    """One chunk from several, whose columns may differ in name and in type."""
    joined = {}
    for name in dict.fromkeys(name for chunk in chunks for name in chunk):
        parts = [
            chunk[name] if name in chunk else np.full(count, np.nan)
            for chunk, count in zip(chunks, sizes, strict=True)
        ]
        alike = all(map(is_numeric, parts)) or len({part.dtype for part in parts}) == 1
        joined[name] = np.concatenate(parts if alike else [part.astype(object) for part in parts])
    return joined
