"""InfluxDB's annotated CSV: blocks of rows, each under annotations and a header of its own."""

import csv
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.formats.text import lines, open_text
from edgead.tables.infer.header import Header
from edgead.tables.table import Chunk, Table, chunk_rows, column_names

_ANNOTATIONS = frozenset({"#group", "#datatype", "#default"})
_IN_EVERY_HEADER = frozenset({"result", "table"})


def separator_of(start: str) -> str | None:
    """None unless the text begins as such a file does."""
    for line in (line for line in start.split("\n") if "_time" in line):
        for separator in ",;\t|":
            if _IN_EVERY_HEADER.issubset(cell.strip(' "') for cell in line.split(separator)):
                return separator
    return None


class InfluxCsv(Table):
    def __init__(self, path: Path, name: str, options: ReadOptions, separator: str) -> None:
        super().__init__(name)
        self._path = path
        self._encoding = options.encoding
        self._separator = separator
        self._names: list[str] = []

    def names(self) -> list[str]:
        if not self._names:
            self._names = list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))
        return self._names

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        header, rows = None, list[list[str]]()
        for line, row in self._rows():
            words = set(map(str.strip, row))
            is_header = words >= _IN_EVERY_HEADER
            if header and rows and (is_header or len(rows) >= chunk_rows(header.width)):
                yield _columns(header, rows)
                rows = []
            if is_header:
                names = column_names(row, self.name)
                places = {names[i]: i for i, cell in enumerate(row) if cell.strip()}
                header = Header(self.name, row, places, max(places.values()) + 1, line)
            elif header and words.isdisjoint(_ANNOTATIONS) and header.holds_data(row, line):
                rows.append(row)
        if header and rows:
            yield _columns(header, rows)

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        with open_text(self._path, self.name, self._encoding) as file:
            source = lines(file, self.name)
            reader = csv.reader(
                source, delimiter=self._separator, skipinitialspace=True, strict=True
            )
            try:
                yield from ((reader.line_num, row) for row in reader)
            except csv.Error as error:
                raise DataError(
                    f"line {reader.line_num} of {self.name} has a stray or unclosed quote "
                    f"({error}); mend it"
                ) from None


def _columns(header: Header, rows: list[list[str]]) -> Chunk:
    columns = list(zip(*rows, strict=False))
    return {name: np.array(columns[index], object) for name, index in header.columns.items()}
