"""JSON Lines, Parquet and workbooks."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from edgead import cells
from edgead.errors import DataError
from edgead.options import ReadOptions
from edgead.tables import database
from edgead.tables.header import Row, find_header, is_value
from edgead.tables.table import (
    HEAD_ROWS,
    Chunk,
    Table,
    as_cells,
    chunk_rows,
    column_names,
    find_name,
    from_records,
)
from edgead.tables.text import blocks, lines, open_text

_OBJECTS = msgspec.json.Decoder(dict[str, Any])


class JsonLines(Table):
    """An object a line. Nested values get dotted names, as they do in live messages."""

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name)
        self._path = path
        self._encoding = options.encoding

    def sample(self) -> Chunk:
        with open_text(self._path, self.name, self._encoding) as file:
            return self._parse("".join(islice(lines(file, self.name), HEAD_ROWS)), 0)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        with open_text(self._path, self.name, self._encoding) as file:
            line = 0
            for block in blocks(file, self.name):
                if chunk := self._parse_like_head(block) or self._parse(block, line):
                    yield chunk
                line += block.count("\n")

    def _parse(self, block: str, lines_before: int) -> Chunk:
        try:
            records = _OBJECTS.decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            numbered = enumerate(block.split("\n"), lines_before + 1)
            records = [self._line(line, number) for number, line in numbered if line.strip()]
        return from_records(list(map(_flattened, records)), self.name)

    def _parse_like_head(self, block: str) -> Chunk | None:
        """Several times faster, for flat objects whose keys are all among the first rows'."""
        try:
            rows = map(msgspec.structs.astuple, self._flat_objects.decode_lines(block))
        except (ValueError, RecursionError):
            return None
        return dict(zip(self.head, map(as_cells, zip(*rows, strict=True)), strict=False))

    @cached_property
    def _flat_objects(self) -> msgspec.json.Decoder[Any]:
        keys = {f"c{index}": name for index, name in enumerate(self.head)}
        fields = [(field, float | int | bool | str | None, None) for field in keys]
        row = msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(row)

    def _line(self, line: str, number: int) -> dict[str, Any]:
        import json  # unlike msgspec, it reads the bare NaN that Python programs write

        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"line {number} of {self.name} is not a whole JSON object: {line[:60]!r}; "
                "JSON Lines has one object on each line"
            )
        return record


def _flattened(record: dict[str, object]) -> dict[str, object]:
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record
    flat, pending = {}, list(reversed(record.items()))
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += reversed([(f"{name}.{key}", item) for key, item in items])
        else:
            flat[name] = value
    return flat


class Parquet(Table):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = database.literal(path)
        self._connection = database.connect()

    def sample(self) -> Chunk:
        return self._read(0, HEAD_ROWS)

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        # A row group is decoded from its start for each chunk in it, so chunks are large.
        start, step = 0, 8 * chunk_rows(max(len(self.head), 32))
        while len(next(iter((chunk := self._read(start, step)).values()))):
            yield chunk
            start += step

    def _read(self, start: int, count: int) -> Chunk:
        import duckdb

        try:
            rows = self._connection.read_parquet(
                self._path, file_row_number=True, hive_partitioning=False
            )
            names = column_names(rows.columns[:-1], self.name)
            rows = rows.filter(f"file_row_number between {start} and {start + count - 1}")
            return dict(zip(names, database.fetch(rows), strict=False))
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise DataError(
                f"{self.name} is not readable Parquet ({cause}); copy it again"
            ) from None


def read_workbook(path: Path, name: str, options: ReadOptions) -> Chunk:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:  # by its contents, as standard input has no extension
            book = CalamineWorkbook.from_filelike(file)
        chosen = book.sheet_names
        if options.sheet is not None:
            chosen = [sheet for sheet in chosen if find_name(options.sheet, [sheet])]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen}
    except CalamineError as error:
        raise DataError(f"{name} is not a readable workbook ({error}); save it again") from None
    filled = [title for title, sheet in sheets.items() if sheet.height]
    # A sheet of notes has no more than a few numbers.
    filled = [title for title in filled if _has_values(sheets[title].to_python(nrows=50))] or filled
    if len(filled) > 1 or not chosen:
        raise DataError(
            f"{name} has the sheets {cells.listing(filled or book.sheet_names)}; "
            "pass --sheet with one of them"
        )
    rows = sheets[filled[0]].to_python(skip_empty_area=False) if filled else []
    header = find_header(rows[:HEAD_ROWS], name)
    numbered = enumerate(rows[header.start :], header.start + 1)
    body = [row for line, row in numbered if header.holds_data(row, line)]
    return {title: as_cells([row[i] for row in body]) for title, i in header.columns.items()}


def _has_values(rows: Sequence[Row]) -> bool:
    return 2 * sum(any(map(is_value, row)) for row in rows) > len(rows)
