"""The stream detector through Python and the command line, against the usual deployment."""

import itertools
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd
import psutil
import pytest
from river.anomaly import HalfSpaceTrees
from scipy.signal import lfilter

import edgead
import edgead_export
from benchmarks.speed.baseline import baseline
from benchmarks.speed.conftest import call_times

SIZES = {"default": {}, "paper's size": {"width": 64, "layers": 4, "heads": 8}}
COLUMNS = (1, 8, 38, 200)


def sensors(rows, columns, seed=0):
    """Coupled, slowly moving sensors with noise. Every seed gives the same plant."""
    random = np.random.default_rng(seed)
    causes = lfilter([0.3], [1, -0.95], random.normal(size=(rows, 4)), axis=0)
    values = causes @ np.random.default_rng(0).normal(size=(4, columns))
    values += random.normal(20, 0.2, values.shape)
    return pd.DataFrame(values.round(3)).add_prefix("s")


@cache
def model(columns, size="default"):
    """Trained briefly, which changes nothing about the time that scoring takes."""
    return edgead_export.fit_stream(sensors(6_000, columns), steps=60, **SIZES[size])


def against_baseline(compare, label, columns, work, items=1):
    compare(label, ours=work, peer=baseline(columns), peer_name="baseline", ours_items=items)


def updating(columns, size):
    detector = edgead.load(model(columns, size))
    samples = itertools.cycle(sensors(20_000, columns, seed=1).to_dict("records"))
    return lambda: detector.update(next(samples), "pump3")


def ticking(columns, size, devices):
    """Each call scores the next sample of every device, all of which have warmed up."""
    detector, names = edgead.load(model(columns, size)), [f"pump{n}" for n in range(devices)]
    series = sensors(devices + 20_000, columns, seed=1).to_numpy().copy()
    moments = itertools.cycle(range(20_000))

    def tick():
        first = next(moments)
        return detector.update_many(series[first : first + devices], names)

    for _ in range(16):
        tick()
    return tick


@pytest.mark.parametrize(
    ("columns", "size"), [*((n, "default") for n in COLUMNS), (38, "paper's size")]
)
def test_update(compare, note, columns, size):
    update = updating(columns, size)
    against_baseline(compare, f"`update`, {columns} sensors, {size}", columns, update)
    median, p99 = np.percentile(call_times(update), [50, 99])
    note(f"| the same, p99 | {1e6 * p99:.2f} | its median | {1e6 * median:.2f} | |")


@pytest.mark.parametrize(
    ("columns", "size", "devices"),
    [
        *((38, "default", n) for n in (1, 10, 100, 1_000, 10_000)),
        *((n, "default", 1_000) for n in (1, 8, 200)),
        (38, "paper's size", 1_000),
    ],
)
def test_update_many(compare, columns, size, devices):
    label = f"`update_many`, {devices:,} devices, {columns} sensors, {size}"
    against_baseline(compare, label, columns, ticking(columns, size, devices), devices)


def test_update_many_against_half_space_trees(compare):
    table = sensors(2_000, 38)
    samples = itertools.cycle(((table - table.min()) / np.ptp(table, axis=0)).to_dict("records"))
    trees = HalfSpaceTrees(seed=0)

    def score_and_learn():
        for sample in itertools.islice(samples, 500):
            trees.score_one(sample)
            trees.learn_one(sample)

    compare(
        "`update_many`, 1,000 devices, 38 sensors",
        ours=ticking(38, "default", 1_000),
        ours_items=1_000,
        peer=score_and_learn,
        peer_items=500,
        peer_name="HalfSpaceTrees",
    )


@pytest.mark.parametrize(
    ("columns", "size", "rows", "form"),
    [
        *((38, "default", n, "csv") for n in (1_000, 10_000, 100_000)),
        *((38, "default", 100_000, form) for form in ("parquet", "frame")),
        *((n, "default", 20_000, "csv") for n in (1, 8, 200)),
        (38, "paper's size", 20_000, "csv"),
    ],
)
def test_score(compare, tmp_path, columns, size, rows, form):
    detector, table = edgead.load(model(columns, size)), sensors(rows, columns, seed=1)
    source = table if form == "frame" else tmp_path / f"log.{form}"
    if form != "frame":
        getattr(table, f"to_{form}")(source, index=False)
    label = f"`score`, {form}, {rows:,} rows, {columns} sensors, {size}"
    against_baseline(compare, label, columns, lambda: detector.score(source), rows)


def command(*args):
    return lambda: subprocess.run(
        [sys.executable, *map(str, args)], check=True, capture_output=True
    )


@pytest.mark.parametrize("rows", [None, 100, 300_000])
def test_command_line(compare, tmp_path, rows):
    if rows is None:
        label, arguments = "`edgead --help`", ["--help"]
    else:
        model(38).save(tmp_path / "m.edgead")
        sensors(rows, 38, seed=1).to_csv(tmp_path / "log.csv", index=False)
        label = f"`edgead score`, {rows:,} rows"
        arguments = [
            "score",
            tmp_path / "m.edgead",
            tmp_path / "log.csv",
            "-o",
            tmp_path / "o.jsonl",
        ]
    if rows == 300_000:
        against_baseline(compare, label, 38, command("-m", "edgead", *arguments), rows)
        return
    run = command("-m", "edgead", *arguments, *(["--explain", "none"] if rows else []))
    compare(label, ours=run, peer=command("-c", "import numpy"), peer_name="`import numpy`")


@pytest.mark.parametrize("columns", [8, 38, 200])
def test_memory_per_device(note, columns):
    detector, process = edgead.load(model(columns)), psutil.Process()
    values = sensors(1_000, columns).to_numpy()
    sizes = []
    for thousand in range(8):  # the later half, once freed memory has been used up
        detector.update_many(values, [f"pump{thousand}-{n}" for n in range(1_000)])
        sizes.append(process.memory_info().rss)
    note(f"| memory, {columns} sensors | {(sizes[-1] - sizes[3]) / 4e6:.1f} KB a device | | | |")


def test_training(note, tmp_path):
    sensors(24_000, 38).to_csv(tmp_path / "log.csv", index=False)
    before = time.perf_counter()
    command("-m", "edgead", "train", "stream", tmp_path / "log.csv", "-o", tmp_path / "m.edgead")()
    seconds = time.perf_counter() - before
    graph = edgead.load(tmp_path / "m.edgead").model.graph
    note(
        f"| `edgead train stream`, 24,000 x 38 | {seconds:.0f} s, {len(graph) / 1e3:.0f} KB | | | |"
    )
