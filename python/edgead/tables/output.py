"""Writes results as JSON Lines, CSV or Parquet, a batch at a time."""

import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from datetime import datetime
from operator import attrgetter
from pathlib import Path
from typing import IO, Any

import msgspec

from edgead.data.cells import spreadsheet_text
from edgead.data.options import Format
from edgead.data.results import Result, Results
from edgead.tables.formats import database
from edgead.tables.kept import KeptCells

_JSON = msgspec.json.Encoder()
# A value may be a number or a state, and a Parquet column has one type, so values are JSON.
_PARQUET_COLUMNS = {
    "row": "BIGINT",
    "time": "TIMESTAMPTZ",
    "device": "VARCHAR",
    "score": "DOUBLE",
    "anomaly": "BOOLEAN",
    "status": "VARCHAR",
    "conditions": 'STRUCT(kind VARCHAR, "column" VARCHAR, observed JSON)[]',
    "summary": "VARCHAR",
    "causes": 'STRUCT("column" VARCHAR, observed JSON, expected JSON, share DOUBLE)[]',
    "violations": 'STRUCT("columns" VARCHAR[], "values" JSON, strength DOUBLE)[]',
}
_KEPT_TYPES = {
    frozenset({bool}): "BOOLEAN",
    frozenset({int}): "BIGINT",
    frozenset({float}): "DOUBLE",
    frozenset({int, float}): "DOUBLE",
}
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+(?:[eE][-+]?\d+)?")
"""No formula, though it starts like one."""

Batch = Sequence[Sequence[Any]]


def write_results(
    batches: Iterable[Results],
    file: IO[bytes],
    format: Format,
    kept: KeptCells | None = None,
    fields: Sequence[str] = Result.__struct_fields__,
) -> None:
    """Those `fields` of each result, and then the `kept` cells of its row."""
    if format == "jsonl" and kept is None and fields == Result.__struct_fields__:
        for batch in batches:  # several times faster, without a dict for each row
            file.write(_JSON.encode_lines(batch))
    else:
        header = _header(fields, kept.names if kept else [])
        rows = (_rows(batch, fields, kept, typed=format != "csv") for batch in batches)
        if format == "parquet":
            _write_parquet(header, rows, file, [_PARQUET_COLUMNS[name] for name in fields])
        else:
            (_write_csv if format == "csv" else _write_jsonl)(header, rows, file)
    file.flush()


def _header(fields: Sequence[str], kept: Sequence[str]) -> list[str]:
    """A kept column whose name is taken, in any case, gets `input_` before it."""
    names = {name.casefold(): name for name in fields}
    for name in kept:
        free = name
        while free.casefold() in names or (free != name and free in kept):
            free = f"input_{free}"
        names[free.casefold()] = free
    return list(names.values())


def _rows(batch: Results, fields: Sequence[str], kept: KeptCells | None, *, typed: bool) -> Batch:
    rows = list(map(attrgetter(*fields), batch))
    if kept is None:
        return rows
    return [(*row, *own) for row, own in zip(rows, kept.of(batch.rows, typed=typed), strict=True)]


def _write_jsonl(header: list[str], batches: Iterable[Batch], file: IO[bytes]) -> None:
    for rows in batches:
        file.write(_JSON.encode_lines(dict(zip(header, row, strict=True)) for row in rows))


def _write_csv(header: list[str], batches: Iterable[Batch], file: IO[bytes]) -> None:
    for index, rows in enumerate(batches):
        text = io.StringIO()
        lines = rows if index else [header, *rows]
        csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
        file.write(text.getvalue().encode())


def _csv_cell(cell: object) -> object:
    if isinstance(cell, str):
        return cell if not cell or _SIGNED_NUMBER.fullmatch(cell) else spreadsheet_text(cell)
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, list):
        return _JSON.encode(cell).decode() if cell else ""
    return msgspec.to_builtins(cell) if isinstance(cell, datetime) else cell


def _write_parquet(
    header: list[str], batches: Iterable[Batch], file: IO[bytes], field_types: list[str]
) -> None:
    """By way of JSON Lines, as DuckDB takes nested values in bulk from files only."""
    kinds: dict[int, set[type]] = {at: set() for at in range(len(field_types), len(header))}
    with tempfile.TemporaryDirectory(prefix="edgead-") as folder:
        lines, parquet = Path(folder, "results.jsonl"), Path(folder, "results.parquet")
        with lines.open("wb") as scratch:
            for rows in batches:
                _write_jsonl(header, [rows], scratch)
                for at, found in kinds.items():
                    found.update(type(row[at]) for row in rows if row[at] is not None)
        kept_types = [_KEPT_TYPES.get(frozenset(found), "VARCHAR") for found in kinds.values()]
        columns = dict(zip(header, field_types + kept_types, strict=True))
        database.lines_to_parquet(lines, columns, parquet)
        with parquet.open("rb") as written:
            shutil.copyfileobj(written, file)
