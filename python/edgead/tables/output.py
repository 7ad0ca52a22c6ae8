"""Writes results as JSON Lines, CSV or Parquet, a batch at a time."""

import csv
import io
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import msgspec

from edgead.data.cells import spreadsheet_text
from edgead.data.options import Format
from edgead.data.results import Result, Results
from edgead.tables.formats import database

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


def write_results(batches: Iterable[Results], file: IO[bytes], format: Format) -> None:
    {"jsonl": _write_jsonl, "csv": _write_csv, "parquet": _write_parquet}[format](batches, file)
    file.flush()


def _write_jsonl(batches: Iterable[Results], file: IO[bytes]) -> None:
    for batch in batches:
        file.write(_JSON.encode_lines(batch))


def _write_csv(batches: Iterable[Results], file: IO[bytes]) -> None:
    for index, batch in enumerate(batches):
        text = io.StringIO()
        writer = csv.writer(text)
        if index == 0:
            writer.writerow(Result.__struct_fields__)
        writer.writerows(map(_csv_row, batch))
        file.write(text.getvalue().encode())


def _csv_row(result: Result) -> tuple[object, ...]:
    return (
        result.row,
        result.time and msgspec.to_builtins(result.time),
        result.device and spreadsheet_text(result.device),
        result.score,
        "true" if result.anomaly else "false",
        result.status,
        _JSON.encode(result.conditions).decode() if result.conditions else "",
        result.summary and spreadsheet_text(result.summary),
        _JSON.encode(result.causes).decode() if result.causes else "",
        _JSON.encode(result.violations).decode() if result.violations else "",
    )


def _write_parquet(batches: Iterable[Results], file: IO[bytes]) -> None:
    """By way of JSON Lines, as DuckDB takes nested values in bulk from files only."""
    with tempfile.TemporaryDirectory(prefix="edgead-") as folder:
        lines, parquet = Path(folder, "results.jsonl"), Path(folder, "results.parquet")
        with lines.open("wb") as scratch:
            _write_jsonl(batches, scratch)
        database.lines_to_parquet(lines, _PARQUET_COLUMNS, parquet)
        with parquet.open("rb") as written:
            shutil.copyfileobj(written, file)
