from math import inf, nan
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from edgead.align.aligner import Aligner
from edgead.align.rhythm import UNTIL_CHANGED
from edgead.data.errors import DataError
from edgead.data.readings import Reading
from edgead.data.schema import Column, Role, Schema, Timing
from tests.support.payloads import T

STORED = Path(__file__).parents[1] / "samples" / "aligner-v1.msgpack"


def schema(timing, holds=(0, 0, 0)):
    roles = {"flow": Role.MEASUREMENT, "valve": Role.STATE, "total": Role.COUNTER}
    columns = [
        Column(name, role, states=("OPEN", "SHUT") if role is Role.STATE else (), hold=hold)
        for (name, role), hold in zip(roles.items(), holds, strict=True)
    ]
    return Schema(tuple(columns), timing)


WHOLE = schema(Timing(60, 300))
MERGED = schema(Timing(60, 300, merged=True, window=5), (150, UNTIL_CHANGED, 0))
WAITING = schema(Timing(60, 300, lateness=30, merged=True, window=5), (150, UNTIL_CHANGED, 0))


def table(rows):
    """Each row as its seconds after T, then its values."""
    return np.column_stack([rows.times - T, rows.values])


def aligned(model, *readings, dated=False):
    """Push (seconds after T, values) as they happen."""
    aligner = Aligner(model)
    for offset, values in readings:
        aligner.push(Reading("d", T + offset if dated else None, values), T + offset)
    return table(aligner.flush())


@pytest.mark.parametrize("timing", [None, WHOLE.timing])
@pytest.mark.parametrize("start", [None, T - 3e8])
def test_whole_messages_are_rows_at_once_however_fast(timing, start):
    aligner = Aligner(schema(timing))
    for step in range(300):
        aligner.push(Reading("d", start and start + 60 * step, {"flow": 1, "valve": " shut"}), T)
    rows = aligner.drain(T)
    assert_array_equal(rows.values, [[1, 1, nan]] * 300)
    assert_array_equal(rows.times, start + 60 * np.arange(300) if start else [T] * 300)
    assert not len(aligner.drain(T))


def test_parts_merge_and_are_held_then_masked():
    rows = aligned(
        MERGED,
        *[(0, {"flow": 1}), (1, {"valve": "SHUT"}), (2, {"total": 10})],
        *[(60, {"total": 11}), (120, {"total": 12}), (180, {"total": 13})],
        *[(9000, {"flow": 2}), (9060, {"flow": None}), (9120, {"valve": "OPEN"})],
    )
    held = [[2, 1, 1, 10], [60, 1, 1, 11], [120, 1, 1, 12], [180, nan, 1, 13]]
    after_gap = [[9000, 2, 1, nan], [9060, nan, 1, nan], [9120, nan, 0, nan]]
    assert_array_equal(rows, held + after_gap)


def test_a_row_comes_once_complete_or_once_its_window_has_passed():
    aligner = Aligner(MERGED)
    aligner.push(Reading("a", None, {"flow": 1}), T)
    aligner.push(Reading("b", None, {"flow": 1, "valve": "OPEN", "total": 1}), T)
    assert [aligner.drain(T + wait).devices for wait in (0, 4.9, 5, 6)] == [["b"], [], ["a"], []]


def test_rounds_of_parts_stay_whole_however_fast():
    rounds = [(0, {name: step}) for step in range(50) for name in ("flow", "total")]
    assert_array_equal(aligned(MERGED, *rounds), [[0, step, nan, step] for step in range(50)])


def test_a_model_of_whole_rows_merges_a_device_that_sends_pieces():
    pieces = [(0, {"valve": "SHUT"}), (1, {"flow": 1}), (2, {"total": 5}), (60, {"flow": 2})]
    assert_array_equal(aligned(WHOLE, *pieces), [[2, 1, 1, 5], [60, 2, 1, nan]])


def test_a_part_sent_twice_or_told_again_more_fully_is_one_row():
    parts = [(0, {"flow": 1}), (0.1, {"flow": 1}), (0.2, {"flow": 1, "total": 2})]
    assert_array_equal(aligned(MERGED, *parts), [[0.2 + T - T, 1, nan, 2]])


@pytest.mark.parametrize("model", [WHOLE, MERGED, WAITING])
def test_a_redelivered_message_is_not_scored_twice_even_after_a_restart(model):
    readings = [Reading("d", T + 60 * step, {"flow": step, "total": 1}) for step in range(100)]
    before, after = Aligner(model), Aligner(model)
    assert all(before.push(reading, reading.time) for reading in readings)
    assert len(before.flush()) == 100
    after.restore("d", before.snapshot("d"))
    for aligner in before, after:
        assert not any(aligner.push(reading, T + 7000) for reading in readings)
        assert aligner.dropped == {"duplicate": 100}
        assert aligner.push(Reading("d", T + 6000, {"flow": 5}), T + 7000)


def test_a_stored_snapshot_brings_back_held_values():
    aligner = Aligner(MERGED)
    aligner.restore("d", STORED.read_bytes())
    assert not aligner.push(Reading("d", T, {"flow": 1, "valve": "AJAR"}), T + 50)
    aligner.push(Reading("d", T + 60, {"total": 3}), T + 60)
    rows = aligner.flush()
    assert [rows.cell(MERGED, 0, column) for column in range(3)] == [1, "AJAR", 3]


def test_an_unusable_snapshot_is_refused():
    narrow = Aligner(Schema(MERGED.columns[:2], MERGED.timing))
    for snapshot in STORED.read_bytes(), STORED.read_bytes()[:20], b"":
        with pytest.raises(DataError, match="saved readings"):
            narrow.restore("d", snapshot)


def test_a_late_row_is_scored_without_turning_time_or_counters_back():
    aligner = Aligner(WHOLE)
    for offset in 0, 120, 60:
        aligner.push(Reading("d", T + offset, {"flow": offset, "total": offset}), T + 120)
    assert_array_equal(table(aligner.flush())[1:], [[120, 120, nan, 120], [120, 60, nan, nan]])


def test_a_part_that_newer_ones_have_overtaken_is_counted():
    aligner = Aligner(MERGED)
    aligner.push(Reading("d", T + 60, {"flow": 2}), T + 60)
    assert not aligner.push(Reading("d", T, {"flow": 1}), T + 61)
    assert not aligner.push(Reading("d", None, {"other": 1}), T + 61)
    assert aligner.dropped == {"late": 1, "unknown_columns": 1}


@pytest.mark.parametrize("model", [WHOLE, MERGED, WAITING])
def test_the_hour_that_repeats_in_autumn_loses_nothing(model):
    aligner = Aligner(model)
    for step in range(180):
        now = T + 60 * step
        aligner.push(
            Reading("d", now + (7200 if step < 90 else 3600), {"flow": 1, "total": 1}, True), now
        )
    assert_array_equal(aligner.flush().times, T + 60 * np.arange(180))


def test_a_fast_device_that_stamps_whole_seconds_keeps_equal_rows():
    readings = [(step // 10, {"flow": 1, "total": 1}) for step in range(50)]
    assert len(aligned(schema(Timing(0.1, 10)), *readings, dated=True)) == 50


@pytest.mark.parametrize("model", [WHOLE, MERGED])
def test_a_retained_value_makes_no_row_and_seeds_only_what_reports_on_change(model):
    aligner = Aligner(model)
    assert not aligner.push(Reading("d", None, {"flow": 9, "valve": "SHUT"}, retained=True), T)
    aligner.push(Reading("d", None, {"total": 1}), T + 1)
    assert_array_equal(aligner.flush().values, [[nan, 1 if model is MERGED else nan, 1]])


def test_a_forgotten_device_starts_afresh():
    aligner = Aligner(MERGED)
    aligner.push(Reading("d", None, {"valve": "SHUT"}), T)
    aligner.forget("d")
    aligner.push(Reading("d", None, {"flow": 1}), T + 60)
    assert_array_equal(aligner.flush().values, [[1, nan, nan]])


cells = {"flow": st.none() | st.integers(0, 3), "valve": st.sampled_from(["OPEN", "SHUT", "AJAR"])}
parts = st.lists(
    st.tuples(
        st.integers(0, 400),
        st.sampled_from(["flow", "valve", "total"]).flatmap(
            lambda name: st.tuples(st.just(name), cells.get(name, st.integers(0, 9)))
        ),
        st.floats(0, 29.9),
    ),
    min_size=1,
    max_size=40,
    unique_by=lambda part: (part[0], part[1][0]),
)


def played(model, arrivals):
    aligner, rows, unseen = Aligner(model), [], []
    for now, reading in [*sorted(arrivals, key=lambda arrival: arrival[0]), (inf, None)]:
        batch = aligner.drain(now)
        unseen += [(len(rows) + row, text) for (row, _), text in batch.unseen.items()]
        rows += table(batch).tolist()
        if reading:
            aligner.push(reading, now)
    return repr((rows, unseen))


@given(parts, st.booleans())
def test_any_arrival_order_within_the_lateness_bound_gives_the_same_rows(parts, twice):
    readings = [(Reading("d", T + offset, dict([cell])), delay) for offset, cell, delay in parts]
    prompt = [(reading.time, reading) for reading, _ in readings]
    delayed = [(reading.time + delay, reading) for reading, delay in readings]
    assert played(WAITING, delayed + prompt * twice) == played(WAITING, prompt)


@pytest.mark.parametrize("model", [WHOLE, MERGED, WAITING])
@given(parts=parts)
def test_a_file_gives_the_rows_of_the_live_feed_and_says_where_each_reading_went(model, parts):
    readings = [
        Reading("d", T + time, dict([cell])) for time, cell, _ in sorted(parts, key=lambda p: p[0])
    ]
    live, from_file = Aligner(model), Aligner(model)
    for reading in readings:
        live.push(reading, reading.time + 0.25)
    taken = [row for row, reading in enumerate(readings) if from_file.push(reading, None, [row])]
    rows = from_file.flush()
    assert_array_equal(table(rows), table(live.flush()))
    assert sorted(row for tickets in from_file.tickets for row in tickets) == taken
    for time, tickets in zip(rows.times, from_file.tickets, strict=True):
        assert all(0 <= time - readings[row].time <= (model.timing.window or 10) for row in tickets)


def test_a_model_of_whole_rows_holds_the_values_of_a_device_that_reports_changes():
    changes = [(60 * step, {"total": step}) for step in range(1, 30)]
    aligner, restarted = Aligner(WHOLE), Aligner(WHOLE)
    for offset, values in (0, {"flow": 0, "valve": "SHUT", "total": 0}), *changes:
        aligner.push(Reading("d", None, values), T + offset)
    assert_array_equal(aligner.flush().values[3:], [[0, 1, step] for step in range(3, 30)])
    restarted.restore("d", aligner.snapshot("d"))
    restarted.push(Reading("d", None, {"valve": "OPEN"}), T + 9000)
    assert_array_equal(restarted.flush().values, [[0, 0, nan]])


def test_a_device_that_repeats_values_has_lost_the_sensor_that_it_leaves_out():
    rest = [(60 * step, {"valve": "SHUT", "total": step}) for step in range(1, 30)]
    rows = aligned(WHOLE, (0, {"flow": 5, "valve": "SHUT", "total": 0}), *rest)
    assert np.isnan(rows[1:, 1]).all()


@pytest.mark.parametrize("model", [WHOLE, MERGED])
def test_history_that_is_replayed_again_is_scored_again(model):
    aligner = Aligner(model)
    for length in 300, 20, 20, 20:
        for step in np.arange(length).repeat(2).tolist():
            values = {"flow": step, "valve": "OPEN", "total": 1}
            aligner.push(Reading("d", T - 1e7 + 60 * step, values), T)
        assert aligner.flush().values[:, 0].tolist() == list(range(length))


def test_changes_are_held_though_the_first_message_was_only_a_piece():
    wide = Schema(tuple(Column(name, Role.MEASUREMENT) for name in "abcd"), WHOLE.timing)
    changes = [(60 * step, {"b": step}) for step in range(1, 30)]
    assert_array_equal(aligned(wide, (0, {"a": 0, "b": 0}), *changes)[:, 1], [0] * 30)
