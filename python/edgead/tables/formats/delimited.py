"""CSV and TSV.

The csv module defines what a file means. DuckDB is several times faster but slow to load, so it is
tried on each block of a large file, with nothing left for it to guess; a block it refuses goes to
csv. numpy.loadtxt could serve for both, but it holds the GIL and reads no blank or decimal comma.
"""

import csv
import io
import logging
import re
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse, islice
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.formats import database
from edgead.tables.formats.text import BLOCK_CHARS, blocks, lines, open_text
from edgead.tables.infer.header import find_header, is_value
from edgead.tables.infer.numerals import Numerals
from edgead.tables.table import HEAD_ROWS, Chunk, Table, present, size

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEPARATORS = "\t;|,"
"""In order of preference: a comma may be a decimal mark, or part of a text."""
_HEAD_CHARS = 1 << 15
_MIN_HEAD_LINES = 120
_WORTH_DUCKDB = 1 << 18
_USUAL_BLANKS = ["", "?", "NA", "N/A", "null", "NULL", "unavailable", "unknown"]

logger = logging.getLogger(__name__)


class Delimited(Table):
    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name)
        self._path = path
        self._options = options
        with open_text(path, name, options.encoding) as file:
            first = _first_lines(lines(file, name))
        try:
            self._separator = _separator(first)
            reader = csv.reader(first, delimiter=self._separator, skipinitialspace=True)
            ends, rows = [], []
            for row in reader:
                ends.append(reader.line_num)
                rows.append(row)
        except csv.Error as error:
            raise DataError(f"{name} is not a table ({error}); check its quotes") from None
        self._header = find_header(rows, name)
        self._skipped = ends[self._header.start - 1]
        self._sample = "".join(first[self._skipped :])

    def sample(self) -> Chunk:
        return self._split(self._sample, self._skipped, quiet=True)

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        with open_text(self._path, self.name, self._options.encoding) as file:
            line = sum(1 for _ in islice(file, self._skipped))
            for block in _whole_records(file, self.name):
                chunk = self._split_quickly(block, text) if len(block) > _WORTH_DUCKDB else None
                if size(chunk := chunk or self._split(block, line)):
                    yield chunk
                line += block.count("\n")

    def _split(self, block: str, lines_before: int, quiet: bool = False) -> Chunk:
        reader = csv.reader(
            io.StringIO(block), delimiter=self._separator, skipinitialspace=True, strict=True
        )
        header, rows, line = self._header, [], lines_before
        unended = None if block.endswith("\n") else lines_before + block.count("\n") + 1
        try:
            for row in reader:
                line = lines_before + reader.line_num
                if line == unended and len(row) < header.width and "".join(row).strip():
                    row[-1:] = [""] * (header.width - len(row) + 1)
                    if not quiet:
                        logger.warning("%s: the last line is cut short", self.name)
                    rows.append(row)
                elif header.holds_data(row, line):
                    rows.append(row)
        except csv.Error as error:
            raise DataError(
                f"line {line + 1} of {self.name} has a stray or unclosed quote ({error}); mend it"
            ) from None
        columns = list(zip(*rows, strict=False)) or [()] * header.width
        return {name: np.array(columns[index], object) for name, index in header.columns.items()}

    def _split_quickly(self, block: str, text: Collection[str]) -> Chunk | None:
        import duckdb

        places = self._header.columns
        numeric = {places[name] for name in self._numeric if name not in text}
        if not numeric:  # nothing would tell a repeated header from data
            return None
        kinds = {
            f"c{i}": "DOUBLE" if i in numeric else "VARCHAR" for i in range(self._header.width)
        }
        with tempfile.NamedTemporaryFile(suffix=".csv") as scratch:
            scratch.write(block.encode())
            scratch.flush()
            try:
                columns = database.fetch(
                    self._connection.read_csv(
                        database.literal(Path(scratch.name)),
                        auto_detect=False,
                        columns=kinds,
                        decimal=self._mark,
                        escapechar='"',
                        header=False,
                        hive_partitioning=False,
                        na_values=self._blanks,
                        quotechar='"',
                        sep=self._separator,
                    )
                )
            except duckdb.Error:
                return None
        chunk = {name: columns[index] for name, index in places.items()}
        return None if _has_blank_row(chunk) else chunk

    @cached_property
    def _connection(self) -> "DuckDBPyConnection":
        return database.connect()

    @cached_property
    def _mark(self) -> str:
        return Numerals(self.head, self.name, self._options).mark or "."

    @cached_property
    def _blanks(self) -> list[str]:
        """DuckDB has one list for all columns, and among words None is a state."""
        having = {name for name, column in self.head.items() if "None" in column}
        return _USUAL_BLANKS + ["None"] * bool(having and having <= set(self._numeric))

    @cached_property
    def _numeric(self) -> list[str]:
        """The columns that begin with plain numbers."""
        plain = re.compile(rf"[-+]?\d*[{self._mark}]?\d+([eE][-+]?\d+)? *")
        return [
            name
            for name, column in self.head.items()
            if any(map(plain.fullmatch, column))
            and all(map(cells.is_missing, filterfalse(plain.fullmatch, column)))
        ]


def _first_lines(source: Iterable[str]) -> list[str]:
    first, length, quotes = [], 0, 0
    for line in islice(source, 4 * HEAD_ROWS):
        first.append(line)
        length += len(line)
        quotes += line.count('"')
        enough = len(first) > HEAD_ROWS or (len(first) > _MIN_HEAD_LINES and length > _HEAD_CHARS)
        if (enough and quotes % 2 == 0) or length > BLOCK_CHARS:
            break
    return first


def _separator(first: Sequence[str]) -> str:
    """The one that splits the most lines into the same number of cells."""
    if first and "," not in first[0] and all(re.fullmatch(r"-?\d*,?\d*\s*", x) for x in first[1:]):
        return ";"  # one column, with decimal commas

    def agreement(separator: str) -> int:
        widths = Counter(map(len, csv.reader(first, delimiter=separator, skipinitialspace=True)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    found = [separator for separator in _SEPARATORS if any(separator in line for line in first)]
    if not found and first and all(map(is_value, first[-1].split()[-2:])):
        return " " if agreement(" ") == sum(not line.isspace() for line in first) else ","
    return max(found, key=agreement, default=",")


def _whole_records(file: TextIO, name: str) -> Iterator[str]:
    """Blocks that do not end inside a quoted cell. A stray quote only makes one longer."""
    for block in blocks(file, name):
        rest = []
        if '"' in block and block.count('"') % 2:
            for line in islice(lines(file, name), HEAD_ROWS):
                rest.append(line)
                if line.count('"') % 2:
                    break
        yield block + "".join(rest)


def _has_blank_row(chunk: Chunk) -> bool:
    blank = np.arange(size(chunk))
    for column in sorted(chunk.values(), key=lambda column: column.dtype.kind == "O"):
        blank = blank[~present(column[blank])]
        if not len(blank):
            return False
    return True
