"""A table's own cells, to be written beside its results."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.rows import Indices
from edgead.data.schema import Role, Schema
from edgead.tables.formats.recording import is_recording
from edgead.tables.formats.sources import locate, open_table
from edgead.tables.table import Cells, Chunk, size

ALL = "*"

_PLAIN_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


class KeptCells:
    """Reads the table a second time, so that cells keep their spelling: 007 stays 007."""

    def __init__(
        self, source: object, options: ReadOptions, names: Sequence[str], schemas: Sequence[Schema]
    ) -> None:
        """`names` may hold ALL, which in a recording is none. `schemas` say which are numbers."""
        self.names: list[str] = []
        self._chunks: Iterator[Chunk] = iter(())
        self._chunk: Chunk = {}
        self._start = 0
        if (place := locate(source)) and is_recording(place[0]):
            if set(names) - {ALL}:
                raise DataError(f"{place[1]} is a recording, without columns; leave out --keep")
        elif names:
            table = open_table(source, options)
            found = (table.names() if n == ALL else [table.require(n, "--keep")] for n in names)
            self.names = list(dict.fromkeys(name for each in found for name in each))
            self._chunks = table.chunks(self.names)
        self._numeric = {
            name
            for name in self.names
            for schema in schemas
            if (index := schema.position(name)) is not None
            and schema.inputs[index].role is not Role.STATE
            and schema.inputs[index].thousands != "."
        }

    def of(self, rows: Indices, *, typed: bool) -> list[list[Any]]:
        """Each row's cells. A call may ask for no row before those of the calls before it.

        If `typed`, empty text is None, and what the model reads as a number is one.
        """
        found: list[list[Any]] = [[] for _ in rows]
        waiting = np.argsort(rows) if self.names else np.empty(0, np.intp)
        while len(waiting):
            count = np.searchsorted(rows[waiting], self._start + size(self._chunk))
            ready, waiting = waiting[:count], waiting[count:]
            for name in self.names if count else ():
                column = self._chunk.get(name, np.full(size(self._chunk), None))
                cells = _plain(column[rows[ready] - self._start])
                for place, cell in zip(ready.tolist(), cells, strict=True):
                    found[place].append(self._typed(name, cell) if typed else cell)
            if len(waiting):
                self._start += size(self._chunk)
                self._chunk = next(self._chunks, {})
                if not self._chunk:
                    raise DataError("the table became shorter while it was read; try again")
        return found

    def _typed(self, name: str, cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        if name in self._numeric and (match := _PLAIN_NUMBER.fullmatch(cell.strip())):
            return float(cell) if match[1] else int(cell)
        return cell or None


def _plain(column: Cells) -> list[Any]:
    """As None, numbers, booleans and text, which every format can hold."""
    if column.dtype.kind == "M":
        return [None if np.isnat(c) else str(np.datetime_as_string(c, "auto")) for c in column]
    return [
        None
        if cell is None or (isinstance(cell, float) and not math.isfinite(cell))
        else (cell if isinstance(cell, str | int | float) else str(cell))
        for cell in column.tolist()
    ]
