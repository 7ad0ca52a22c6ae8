"""The history keeps what it can within its bounds, and never stops its caller."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgead.data.rows import UNSEEN, Rows
from edgead.data.schema import Column, Role, Schema
from edgead.storage.history import MARGIN, RESERVE, History, HistoryConfig
from edgead.storage.history_reader import Selection, latest_rows, read_history, sampled_devices
from tests.support.disks import full_disk
from tests.support.plant import NOON

DAY = 86_400
FLOW = Schema((Column("flow", Role.MEASUREMENT),))
VALVE = Schema((Column("valve", Role.STATE, states=("OPEN", "SHUT")), *FLOW.columns))


def run(history, start, seconds, devices=("a",), step=1, every=30):
    """Each device reports noise every `step` seconds."""
    noise = np.random.default_rng(0)
    for first in range(start, start + seconds, every):
        times = NOON + np.arange(first, first + every, step, dtype=float).repeat(len(devices))
        names = [*devices] * (len(times) // len(devices))
        history.add(FLOW, Rows(noise.random((len(times), 1)), names, times))
        history.write(NOON + first + every)


def times_of(folder, device="a"):
    return np.array([time - NOON for _, time, _ in read_history(folder, Selection([device]))])


def size_of(folder):
    return sum(path.stat().st_size for path in (folder / "history").iterdir())


cells = st.tuples(
    st.sampled_from(["a", "b", "=é\n"]),
    st.floats(0, 1e4),
    st.sampled_from(["OPEN", "SHUT", "AJAR", None]),
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
)


@settings(max_examples=30)
@given(st.lists(st.lists(cells, min_size=1, max_size=20), min_size=1, max_size=6))
def test_rows_come_back_whole_and_in_order_across_restarts(tmp_path_factory, batches):
    folder, codes = tmp_path_factory.mktemp("h"), {"OPEN": 0, "SHUT": 1, "AJAR": UNSEEN, None: None}
    for number, batch in enumerate(batches):
        if number % 4 == 0:
            history = History(folder, HistoryConfig())
        names, times, valves, flows = zip(*batch, strict=True)
        values = np.array([[*map(codes.get, valves)], flows], float).T
        unseen = {(row, 0): "AJAR" for row, valve in enumerate(valves) if valve == "AJAR"}
        history.add(VALVE, Rows(values, names, NOON + np.array(times), unseen))
        history.keep_detail("a", NOON)
        if number % 2 or number == len(batches) - 1:
            history.write(NOON + number)
    assert list(read_history(folder)) == [
        (name, NOON + time, {"valve": valve, "flow": flow})
        for batch in batches
        for name, time, valve, flow in batch
    ]


def test_old_rows_are_thinned_evenly_and_a_slow_device_last(tmp_path):
    history = History(tmp_path, HistoryConfig(megabytes=1))
    for day in range(70):
        history.add(FLOW, Rows(np.ones((1, 1)), ["slow"], np.array([NOON + day * DAY])))
        run(history, day * DAY, DAY, "ab", step=60, every=DAY // 4)
        assert size_of(tmp_path) <= 1e6
    fast, slow = times_of(tmp_path), times_of(tmp_path, "slow")
    assert (slow / DAY).tolist() == list(range(70 - len(slow), 70))
    assert 56 <= len(slow) <= 57
    assert np.diff(fast).max() <= 4096 + 60
    assert np.median(np.diff(fast[fast < 30 * DAY])) > 1000
    assert set(np.diff(fast[fast > 69 * DAY])) == {60}


def test_a_fast_site_is_thinned_as_it_comes_but_not_round_an_alert(tmp_path):
    history = History(tmp_path, HistoryConfig(megabytes=20))
    devices = ["a", *map(str, range(19))]
    run(history, 0, 6 * 3600, devices, every=60)
    history.keep_detail("a", NOON + 6 * 3600)
    run(history, 6 * 3600, 3600, devices, every=60)
    assert history.written < 20e6 * (1 / 16 + 7 / 24 / 4)
    near = {name: abs(times_of(tmp_path, name) - 6 * 3600) < MARGIN for name in "a0"}
    assert near["a"].sum() == 2 * MARGIN - 1
    assert MARGIN / 64 < near["0"].sum() < MARGIN


def test_a_fast_site_keeps_long_stretches_of_a_few_devices_whole(tmp_path):
    history, devices = History(tmp_path, HistoryConfig(megabytes=100)), list(map(str, range(300)))
    run(history, 0, 4 * 3600, devices, every=60)
    assert history.written < 100e6 * (1 / 16 + 4 / 24 / 4)
    sampled = sampled_devices(tmp_path)
    assert len(sampled) == 8
    lasts = {name: rows[-1][1] - NOON for name, rows in latest_rows(tmp_path, devices, 1).items()}
    assert min(lasts[name] for name in sampled) > 1800 + max(lasts[n] for n in {*devices} - sampled)
    for rows in latest_rows(tmp_path, sampled, 2000).values():
        assert np.diff([time for _, time, _ in rows]).tolist() == [1] * 1999


def test_rows_are_not_taken_for_thinned_because_of_restarts_or_pauses(tmp_path):
    for start in range(0, 10 * DAY, DAY):
        run(
            History(tmp_path, HistoryConfig()), start, 3600 * (1 + start % 7), step=3600, every=3600
        )
    assert list(read_history(tmp_path, Selection(thinned=False))) == list(read_history(tmp_path))


def test_the_stored_sample_opens_whole(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "samples" / "history-1", tmp_path / "history")
    assert list(read_history(tmp_path)) == [
        ("a", NOON, {"valve": "OPEN", "flow": 1.5}),
        ("b", NOON, {"valve": "AJAR", "flow": None}),
        ("a", NOON + 1, {"valve": "SHUT", "flow": 0.0}),
    ]


def test_a_clock_that_leaps_ahead_deletes_nothing(tmp_path):
    history = History(tmp_path, HistoryConfig())
    run(history, 0, 60)
    run(history, 400 * DAY, 60)
    assert len(times_of(tmp_path)) == 120


def test_a_full_disk_costs_only_the_rows_of_that_time(tmp_path):
    history = History(tmp_path, HistoryConfig())
    run(history, 0, 60)
    with full_disk():
        run(history, 60, 60)
    assert "cannot write the history" in history.problem
    run(history, 120, 60)
    assert history.problem is None
    assert times_of(tmp_path).tolist() == [*range(60), *range(120, 180)]


def test_the_last_of_a_disk_is_left_to_the_state(tmp_path, monkeypatch):
    def usage(_):
        return SimpleNamespace(free=RESERVE + 200_000 - size_of(tmp_path))

    monkeypatch.setattr(shutil, "disk_usage", usage)
    history = History(tmp_path, HistoryConfig(megabytes=10))
    run(history, 0, 12 * 3600, every=600)
    assert "nearly full" in history.problem
    assert 100_000 < size_of(tmp_path) < 250_000
    assert times_of(tmp_path)[-1] == 12 * 3600 - 1


@pytest.mark.parametrize("cut", [False, True])
def test_damage_costs_one_block(tmp_path, cut):
    run(History(tmp_path, HistoryConfig()), 0, 300)
    path = max((tmp_path / "history").iterdir(), key=lambda each: each.stat().st_size)
    data = path.read_bytes()
    path.write_bytes(data[:-9] if cut else data[:90] + bytes(9) + data[99:])
    assert 270 < len(times_of(tmp_path)) < 300


def test_the_files_are_for_the_gateways_user_alone(tmp_path):
    run(History(tmp_path, HistoryConfig()), 0, 30)
    assert {path.stat().st_mode & 0o77 for path in tmp_path.rglob("*")} == {0}
