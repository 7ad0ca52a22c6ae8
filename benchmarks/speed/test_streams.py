"""The stream detector through Python and the command line, against the usual deployment."""

import itertools
import statistics
import subprocess
import sys
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
from river.anomaly import HalfSpaceTrees
from scipy.signal import lfilter

import edgead
import edgead_export
from benchmarks.speed.baseline import baseline
from benchmarks.speed.conftest import call_times

SIZES = {"default": {}, "paper's size": {"width": 64, "layers": 4, "heads": 8}}
COLUMNS = (1, 8, 38, 200)
TICKS = 256
"""A new device solves its heads anew about twice in so many rows."""
EIGHT_WEEKS, YEAR = 56 * 1_440, 365 * 1_440
"""In minutes. From eight weeks on, a device learns from a constant share of its rows."""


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


def against_baseline(compare, label, columns, work, items=1, calls=None):
    peer = baseline(columns)
    compare(label, ours=work, peer=peer, peer_name="baseline", ours_items=items, calls=calls)


def updating(columns, size):
    detector = edgead.load(model(columns, size))
    samples = itertools.cycle(sensors(20_000, columns, seed=1).to_dict("records"))
    return lambda: detector.update(next(samples), "pump3")


def ticking(columns, size, devices, age="new"):
    """Each call scores the next sample of every device, all of which have warmed up."""
    detector, names = edgead.load(model(columns, size)), [f"pump{n}" for n in range(devices)]
    series = sensors(devices + 20_000, columns, seed=1).to_numpy().copy()
    if age == "settled":
        settle(detector, names, sensors(EIGHT_WEEKS + 2 * devices, columns, seed=2).to_numpy())
    moments = itertools.cycle(range(20_000))

    def tick():
        first = next(moments)
        return detector.update_many(series[first : first + devices], names)

    for _ in range(50):  # until every statistic is at work
        tick()
    return tick


def settle(detector, names, past):
    """Each takes over from one old device, two rows after the last, so that refits are spread."""
    detector.update_many(past[:EIGHT_WEEKS], "old")
    for name, rows in zip(names, np.split(past[EIGHT_WEEKS:], len(names)), strict=True):
        detector.update_many(rows, "old")
        detector.restore(name, detector.snapshot("old"))
    detector.forget("old")


@pytest.mark.parametrize(
    ("columns", "size"), [*((n, "default") for n in COLUMNS), (38, "paper's size")]
)
def test_update(compare, note, columns, size):
    update = updating(columns, size)

    def thousand():
        for _ in range(1_000):
            update()

    against_baseline(compare, f"`update`, {columns} sensors, {size}", columns, thousand, 1_000, 20)
    median, p99 = np.percentile(call_times(update), [50, 99])
    note(f"| the same, p99 | {1e6 * p99:.2f} | its median | {1e6 * median:.2f} | |")


@pytest.mark.parametrize(
    ("columns", "size", "devices", "age"),
    [
        *((38, "default", n, "new") for n in (1, 10, 100, 1_000, 10_000)),
        *((n, "default", 1_000, "new") for n in (1, 8, 200)),
        *((n, "default", 1_000, "settled") for n in (38, 200)),
        (38, "paper's size", 1_000, "new"),
    ],
)
def test_update_many(compare, columns, size, devices, age):
    label = f"`update_many`, {devices:,} {age} devices, {columns} sensors, {size}"
    tick, calls = ticking(columns, size, devices, age), TICKS * max(1, 32 // devices)
    against_baseline(compare, label, columns, tick, devices, calls)


def test_update_many_against_half_space_trees(compare):
    table = sensors(2_000, 38)
    samples = itertools.cycle(((table - table.min()) / np.ptp(table, axis=0)).to_dict("records"))
    trees = HalfSpaceTrees(seed=0)

    def score_and_learn():
        for sample in itertools.islice(samples, 500):
            trees.score_one(sample)
            trees.learn_one(sample)

    compare(
        "`update_many`, 1,000 new devices, 38 sensors",
        ours=ticking(38, "default", 1_000),
        ours_items=1_000,
        calls=TICKS,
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


def minutes(rows, columns, seed=0):
    times = pd.date_range("2026-01-01", periods=rows, freq="min", tz="UTC")
    return sensors(rows, columns, seed).assign(time=times)


@cache
def clocked_model():
    return edgead_export.fit_stream(minutes(6_000, 8), steps=60)


def test_backtest(compare, tmp_path):
    minutes(YEAR, 8, seed=1).to_parquet(log := tmp_path / "log.parquet")
    compare(
        "`backtest`, a year of minutes, 8 sensors",
        ours=lambda: edgead.backtest(clocked_model(), log),
        peer=lambda: edgead.load(clocked_model()).score(log),
        peer_name="`score`",
        ours_items=YEAR,
        peer_items=YEAR,
        calls=3,
    )


PEAK_MEMORY = """
import runpy, sys
try:
    runpy.run_module("edgead", run_name="__main__")
finally:  # getrusage would count the memory of the process that started this one
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0], file=sys.stderr)
"""


def seconds_and_megabytes(*arguments):
    before = time.perf_counter()
    said = command("-c", PEAK_MEMORY, *arguments)().stderr
    return time.perf_counter() - before, int(said.split()[-1]) / 1e3


@pytest.mark.parametrize("verb", ["score", "backtest"])
def test_ten_times_the_rows(note, tmp_path, verb):
    clocked_model().save(saved := tmp_path / "m.edgead")
    edgead.warm_up()
    figures, output = [], ["-o", tmp_path / "out.parquet"] * (verb == "score")
    for rows in (300_000, 3_000_000):
        minutes(rows, 8, seed=1).to_parquet(log := tmp_path / "log.parquet", row_group_size=100_000)
        figures.append(seconds_and_megabytes(verb, saved, log, *output))
    (short, least), (long, most) = figures
    found = f"{long / short:.1f} times the time; {least:.0f} MB, then {most:.0f} MB"
    note(f"| `edgead {verb}`, 8 sensors, from 300,000 rows to 3 million | {found} | | | |")


def test_ten_times_the_devices(note):
    def seconds(devices):
        tick, before = ticking(8, "default", devices), time.perf_counter()
        for _ in range(TICKS):
            tick()
        return time.perf_counter() - before

    ratio = seconds(10_000) / seconds(1_000)
    label = "`update_many`, 8 sensors, from 1,000 devices to 10,000"
    note(f"| {label} | {ratio:.1f} times the time | | | |")


MEMORY_PER_DEVICE = """
import sys, edgead, numpy, psutil
detector, sizes = edgead.load(sys.argv[1]), []
for thousand in range(4):
    names = [f"pump{thousand}-{n}" for n in range(1_000)]
    detector.update_many(numpy.ones((1_000, len(detector.columns))), names)
    sizes.append(psutil.Process().memory_info().rss)
print((sizes[3] - sizes[1]) / 2e6)
"""


@pytest.mark.parametrize("columns", [8, 38, 200])
def test_memory_per_device(note, tmp_path, columns):
    """In a process of its own, which has no freed memory to use again."""
    model(columns).save(tmp_path / "m.edgead")
    size = float(command("-c", MEMORY_PER_DEVICE, tmp_path / "m.edgead")().stdout)
    note(f"| memory, {columns} sensors | {size:.1f} KB a device | | | |")


def test_training(note, tmp_path):
    sensors(24_000, 38).to_csv(log := tmp_path / "log.csv", index=False)
    edgead.warm_up()
    seconds, _ = seconds_and_megabytes("train", "stream", log, "-o", tmp_path / "m.edgead")
    calls = seconds / statistics.median(call_times(baseline(38)))
    size = len(edgead.load(tmp_path / "m.edgead").model.graph) / 1e3
    found = f"{seconds:.1f} s, or {calls:,.0f} baseline calls; an encoder of {size:.0f} KB"
    note(f"| `edgead train stream`, 24,000 x 38 | {found} | | | |")
