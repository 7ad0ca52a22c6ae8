"""Reading each format for a trained model, beside pandas, which only parses it."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.rows import RowEncoder
from edgead.tables.scoring import read_rows
from edgead.tables.training import read_streams

SENSORS = [f"sensor{i}" for i in range(38)]
SIZES = {"small": 100, "large": 100_000}
GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}

_write_csv = partial(pd.DataFrame.to_csv, index=False)
_read_csv = partial(pd.read_csv, parse_dates=["time"])
FILES = {
    "plain.csv": (_write_csv, _read_csv),
    "packed.csv.gz": (_write_csv, _read_csv),
    "german.csv": (partial(_write_csv, **GERMAN), partial(_read_csv, **GERMAN)),
    "lines.jsonl": (
        partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
        partial(pd.read_json, lines=True),
    ),
    "columns.parquet": (pd.DataFrame.to_parquet, partial(pd.read_parquet, use_threads=False)),
    "book.xlsx": (
        partial(pd.DataFrame.to_excel, index=False),
        partial(pd.read_excel, engine="calamine"),
    ),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "numpy": lambda frame: np.ascontiguousarray(frame[SENSORS]),
}


def log(rows):
    values = np.random.default_rng(0).random((rows, len(SENSORS))).round(5)
    times = pd.date_range("2026-03-14", periods=rows, freq="min")
    return pd.DataFrame(values, columns=SENSORS).assign(time=times)


def schema_of(source):
    return read_streams([source], ReadOptions(), LabelOptions(), RoleOptions())[0].schema


def reading(source, schema):
    return lambda: sum(map(len, read_rows(source, schema, ReadOptions())))


@pytest.fixture(scope="module")
def schema():
    return schema_of(log(100))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("name", FILES)
def test_file(compare, tmp_path, schema, name, size):
    rows = min(SIZES[size], 5000) if name.endswith("xlsx") else SIZES[size]
    write, parse = FILES[name]
    write(log(rows), path := tmp_path / name)
    compare(
        f"read {name}, {rows:,} rows",
        ours=reading(path, schema),
        peer=partial(parse, path),
        peer_name="pandas",
        ours_items=rows,
        peer_items=rows,
    )


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("kind", FRAMES)
def test_frame(compare, schema, kind, size):
    frame = log(rows := SIZES[size])
    compare(
        f"read {kind}, {rows:,} rows",
        ours=reading(FRAMES[kind](frame), schema),
        peer=lambda: np.ascontiguousarray(frame[SENSORS]),
        peer_name="a bare copy out of pandas",
        ours_items=rows,
        peer_items=rows,
    )


@pytest.mark.parametrize("size", SIZES)
def test_long_file(compare, tmp_path, size):
    long = log(SIZES[size] // len(SENSORS) + 1).melt("time", var_name="sensor")
    _write_csv(long.sort_values("time", kind="stable"), path := tmp_path / "long.csv")
    compare(
        f"read and align long.csv, {len(long):,} readings",
        ours=reading(path, schema_of(path)),
        peer=lambda: _read_csv(path).pivot(index="time", columns="sensor", values="value").ffill(),
        peer_name="pandas pivot",
        ours_items=len(long),
        peer_items=len(long),
    )


def test_one_row(compare, schema):
    values, row = log(1).iloc[0][SENSORS].astype(float).to_dict(), np.empty(len(SENSORS))
    compare(
        "encode a mapping of 38 numbers",
        ours=partial(RowEncoder(schema).encode, values, row),
        peer=lambda: np.array([values[name] for name in SENSORS]),
        peer_name="numpy.array",
    )
