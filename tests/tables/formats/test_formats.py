import io
import json
import sys
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.tables.formats import parquet, text
from edgead.tables.labels import read_labels
from tests.support.tables import (
    HEADER,
    START,
    contents,
    csv_text,
    expected,
    pump_rows,
    seconds,
    streams,
)

ROWS = pump_rows()
ROWS[3][1] = ROWS[4][2] = ROWS[5][3] = None
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
FRAME = pd.DataFrame(RECORDS)
JSON_LINES = "".join(json.dumps(record, default=str) + "\n" for record in RECORDS)


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("time"),
        FRAME.set_index(np.arange(30) * 3),
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.astype({"valve": "category"}),
        FRAME.assign(time=FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        pl.DataFrame(RECORDS),
        pl.DataFrame(RECORDS).cast({"valve": pl.Categorical}),
        pa.Table.from_pylist(RECORDS),
        pa.table(FRAME.astype({"valve": "category"})),
        pa.RecordBatch.from_pylist(RECORDS),
        RECORDS,
        {name: [record[name] for record in RECORDS] for name in HEADER},
    ],
    ids=lambda frame: type(frame).__name__,
)
def test_frames(frame):
    assert contents(frame) == expected(ROWS)


def test_an_array_has_numbered_columns():
    (group,) = streams(np.array([[2.5, 3], [np.nan, 4]]))
    assert group.schema.names == ("x0", "x1")
    np.testing.assert_array_equal(group.series[0].values, [[2.5, 3], [np.nan, 4]])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (FRAME[:0], "no rows"),
        (np.zeros((2, 2, 2)), "rows and columns"),
        ({"a": [1, 2], "b": [1]}, "same length"),
        (7, "cannot read"),
        ("no such file.csv", "does not exist"),
        (".", "is a folder"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(DataError, match=message):
        streams(source)


def test_parquet_in_several_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "chunk_rows", lambda width: 1)
    (path := tmp_path / "site=1" / "log[1].parquet").parent.mkdir()
    FRAME.assign(time=FRAME.time.dt.tz_localize("UTC")).to_parquet(path, row_group_size=7)
    assert contents(path) == expected(ROWS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match="not readable Parquet"):
        streams(path)


def test_json_lines(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 300)
    lines = JSON_LINES.replace('"flow": null', '"flow": NaN').replace(', "rpm": null', "")
    assert contents(saved(lines + "\n", "log.txt")) == expected(ROWS)
    with pytest.raises(DataError, match=r"line 31 .* not a whole JSON object"):
        streams(saved(lines + '{"flow": 3\n'))


def test_nested_and_late_json_keys_are_kept(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 300)
    path = saved('{"a": 2}\n' * 600 + '{"a": 3, "b": {"c": [4, 5]}}\n', "log.jsonl")
    assert streams(path)[0].schema.names == ("a", "b.c.0", "b.c.1")
    assert contents(path)[-2:] == [[2, None, None], [3, 4, 5]]


@pytest.mark.parametrize("content", [csv_text(ROWS), JSON_LINES], ids=["csv", "jsonl"])
def test_standard_input_can_be_read_twice(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert contents("-") == contents("-") == expected(ROWS)


def test_a_workbook_s_table_is_found_among_notes(tmp_path):
    table = [["Pump 3"], [], HEADER, *ROWS[:9], [], *ROWS[9:]]
    path = workbook(tmp_path / "log.xlsx", notes=[["Read me"], ["Exported weekly"]], log=table)
    assert contents(path) == expected(ROWS)


def test_two_tables_in_a_workbook_need_a_choice(tmp_path):
    path = workbook(tmp_path / "log.xlsx", March=[HEADER, *ROWS[:9]], April=[HEADER, *ROWS[9:]])
    with pytest.raises(DataError, match="'March', 'April'; pass --sheet"):
        streams(path)
    assert contents(path, sheet="april") == expected(ROWS[9:])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_the_layout_of_swat(tmp_path, saved, suffix):
    start = START.replace(year=2015, month=12, day=28, hour=11, minute=59, second=50)
    times = [start + timedelta(seconds=i) for i in range(40)]
    marks = ["Normal"] * 30 + ["Attack"] * 5 + ["A ttack"] * 5
    header = [" Timestamp", *(f" FIT{i}" for i in range(51)), "Normal/Attack"]
    banner = ["", *("P1" if i % 9 == 0 else "" for i in range(51)), ""]
    rows = [
        [f" {time:%d/%m/%Y %I:%M:%S %p}", *((row * 7 + i) % 11 / 4 for i in range(51)), mark]
        for row, (time, mark) in enumerate(zip(times, marks, strict=True))
    ]
    if suffix == "csv":
        path = saved(csv_text([header, *rows], banner))
    else:
        path = workbook(tmp_path / "swat.xlsx", data=[banner, header, *rows])
    (group,) = streams(path, label="Normal/Attack")
    assert group.schema.names == tuple(f"FIT{i}" for i in range(51))
    assert group.series[0].times.tolist() == list(map(seconds, times))
    labels = read_labels(path, LabelOptions(label="normal/attack"), ReadOptions())
    assert labels.tolist() == group.series[0].labels.tolist() == [False] * 30 + [True] * 10
