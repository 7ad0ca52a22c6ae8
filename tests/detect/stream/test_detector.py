"""The stream detector's promises, through the exported int8 graph."""

import itertools

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgead
from edgead.data.results import Result
from edgead.detect.stream.forecaster import plan_calls
from edgead_export.simulation import DAY, SENSORS, simulate


@pytest.fixture
def detector(stream_model):
    return edgead.load(stream_model)


@pytest.fixture(scope="module")
def faulty():
    return simulate(2 * DAY, seed=1, scenarios=["spike", "zero", "missing"])


def as_arrays(detector, log):
    frame = pd.DataFrame(log.readings)
    for column, states in detector.states.items():
        frame[column] = frame[column].map(states.index)
    return frame[detector.columns].to_numpy(float), log.table["time"]


def assert_close(found, expected):
    """The documented tolerance, on every row."""
    found, expected = np.array(found, float), np.array(expected, float)
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))
    assert np.nanmax(np.abs(found - expected) / np.maximum(1, expected)) <= 0.02


def test_update_reads_a_spelled_date_in_the_time_column(detector, faulty):
    sample = next(iter(faulty.messages()))
    result = detector.update(sample | {"time": "14/03/2026 10:00"})
    assert result.time.isoformat() == "2026-03-14T10:00:00+00:00"
    assert detector.update(sample | {"time": "04/03/2026 10:00"}).time is None


def test_score_update_and_update_many_agree(detector, faulty):
    filed = detector.score(faulty.readings)
    assert filed.anomalies.any()
    assert not detector.devices, "score changes no state"
    stepped = [detector.update(message, "a") for message in faulty.messages()]
    assert_close([result.score for result in stepped], filed.scores)
    assert [r.conditions for r in stepped] == [r.conditions for r in filed]
    assert [r.summary[:12] for r in stepped] == [r.summary[:12] for r in filed]
    values, times = as_arrays(detector, faulty)
    assert_close(detector.update_many(values, ["b"] * len(values), times).scores, filed.scores)


@settings(max_examples=15)
@given(st.lists(st.integers(1, 700), min_size=1, max_size=6), st.integers(0, 9))
def test_any_mix_of_devices_and_batches_gives_the_same_scores(stream_model, cuts, seed):
    detector = edgead.load(stream_model, explain="none")
    values, times = as_arrays(detector, simulate(sum(cuts) + 20, seed=2))
    times = times + np.cumsum(np.arange(len(times)) % 150 == 99) * np.timedelta64(1, "h")  # gaps
    alone = detector.update_many(values, "alone", times).scores
    devices = np.random.default_rng(seed).choice(["a", "b", "c"], sum(cuts), p=[0.7, 0.2, 0.1])
    turns = pd.Series(devices).groupby(devices).cumcount().to_numpy()
    scores = [
        detector.update_many(values[turns[a:b]], devices[a:b], times[turns[a:b]]).scores
        for a, b in itertools.pairwise([0, *np.cumsum(cuts)])
    ]
    np.testing.assert_allclose(np.concatenate(scores), alone[turns], atol=0.02)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 8)), min_size=1, max_size=300))
def test_calls_cover_each_row_once_and_keep_each_devices_order(rows):
    slots, ages = np.int32(rows).T
    calls = list(plan_calls(slots, ages))
    order = np.concatenate([call.ravel() for call in calls])
    for slot in set(slots):
        assert order[slots[order] == slot].tolist() == np.flatnonzero(slots == slot).tolist()
    for call in calls:
        assert len(set(slots[call[:, 0]])) == len(call)
        assert (slots[call] == slots[call[:, :1]]).all()
        assert ages[call[:, 1:]].all(), "a restart begins a piece"


@pytest.mark.parametrize("wild", [1e9, 1e300, np.nan, np.inf, -np.inf])
def test_a_wild_neighbour_moves_no_score(detector, wild):
    values, _ = as_arrays(detector, simulate(60, seed=3))
    quiet = detector.fresh()
    for row in values:
        expected = quiet.update_many([row, row], ["a", "b"]).scores[0]
        results = detector.update_many([row, np.full_like(row, wild)], ["a", "b"])
        np.testing.assert_array_equal(results.scores[0], expected)
    assert np.isfinite(results.scores).all()
    assert msgspec.json.decode(msgspec.json.encode(results[1]), type=Result).device == "b"


def test_no_score_depends_on_a_later_sample(detector):
    frame = pd.DataFrame(simulate(400, seed=4).readings)
    altered = frame.copy()
    altered.loc[230:, ["flow", "level"]] = 1e4
    before, after = detector.score(frame).scores, detector.score(altered).scores
    np.testing.assert_array_equal(before[:230], after[:230])
    assert after[230] > 1 > before[230]


def test_a_device_warms_up_at_its_start_and_after_a_gap(detector):
    frame = pd.DataFrame(simulate(700, seed=5).readings).drop(range(100, 600))
    results = list(detector.score(frame))
    unscored = [result.row for result in results if result.score is None]
    assert unscored == [*range(8), *range(100, 108)]
    assert {results[row].status for row in unscored} == {"warming"}
    assert not any(result.anomaly for result in results)


@pytest.mark.parametrize("column", SENSORS)
def test_a_spike_is_blamed_on_its_sensor_with_the_true_value_expected(detector, column):
    clean = simulate(600, seed=6).table
    row = 300 + int(np.argmax(np.convolve(clean["flow"] > 0, np.ones(15), "same")[300:] == 15))
    frame = pd.DataFrame(clean)
    frame.loc[row, column] += 2 * SENSORS[column].span
    result = detector.score(frame)[row]
    cause = result.causes[0]
    assert result.anomaly
    assert (cause.column, cause.observed) == (column, frame.loc[row, column])
    assert cause.expected[0] <= clean[column][row] <= cause.expected[1] < cause.observed
    assert result.summary.startswith(f"{column} is {cause.observed:g}, expected ")
    assert [c.share for c in result.causes] == sorted(
        (c.share for c in result.causes), reverse=True
    )


def test_flow_through_a_closed_valve_names_the_pair(detector):
    frame = pd.DataFrame(simulate(600, seed=6).table)
    row = 300 + int(np.argmax(frame.pump[300:].eq("OFF").rolling(10).sum() == 10))
    frame.loc[row, "flow"] = 30
    assert "flow" in detector.score(frame)[row].violations[0].columns


def test_a_state_never_seen_is_named(detector):
    *quiet, last = simulate(50, seed=7).messages()
    for message in quiet:
        detector.update(message)
    result = detector.update(last | {"valve": "JAMMED"})
    assert result.anomaly
    assert (result.causes[0].column, result.causes[0].observed) == ("valve", "JAMMED")


@pytest.mark.parametrize(
    ("scenario", "words"), [("frozen", "is stuck at"), ("missing", "has stopped reporting")]
)
def test_a_failed_sensor_is_stuck_until_it_recovers(detector, scenario, words):
    log = simulate(DAY, seed=8, scenarios=[scenario], column="temperature")
    rows, results = log.faults[0].rows, detector.score(log.readings)
    stuck = [r.row for r in results if any(c.kind == "stuck" for c in r.conditions)]
    assert stuck == list(range(stuck[0], rows.stop))
    assert rows.start < stuck[0] < rows.start + 40
    assert f"temperature {words}" in results[stuck[0]].summary


def test_a_lasting_offset_is_drift_until_it_is_accepted(detector):
    values, times = as_arrays(detector, simulate(5 * DAY, seed=9))
    values[200:, detector.columns.index("pressure")] += 0.6
    shifted = detector.update_many(values[: 2 * DAY], "a", times[: 2 * DAY])
    assert shifted.anomalies[200]
    assert shifted.anomalies[DAY:].mean() < 0.01
    assert [(c.kind, c.column) for c in shifted[-1].conditions] == [("drift", "pressure")]
    detector.accept("a")
    accepted = detector.update_many(values[2 * DAY :], "a", times[2 * DAY :])
    assert [accepted[0].status, accepted[-1].status] == ["calibrating", "ready"]
    assert not any(result.conditions for result in accepted)
    assert accepted.anomalies.mean() < 0.002


def test_a_restored_device_goes_on_without_warming_up(detector):
    values, times = as_arrays(detector, simulate(900, seed=10))
    values[100:, detector.columns.index("level")] = np.nan
    detector.update_many(values[:500], "a", times[:500])
    restored = detector.fresh()
    restored.restore("a", detector.snapshot("a"))
    expected = detector.update_many(values[500:], "a", times[500:])
    found = restored.update_many(values[500:], "a", times[500:])
    assert found[0].status == "ready"
    assert found[0].conditions == expected[0].conditions != []
    assert_close(found.scores[300:], expected.scores[300:])


def test_a_stale_snapshot_raises_no_false_alarm(detector):
    values, times = as_arrays(detector, simulate(900, seed=10))
    detector.update_many(values[:300], "a", times[:300])
    snapshot = detector.snapshot("a")
    for resumed in range(310, 400, 10):
        detector.restore("a", snapshot)
        assert not detector.update_many(values[resumed:], "a", times[resumed:]).anomalies.any()


def test_a_damaged_snapshot_is_refused(detector):
    snapshot = detector.snapshot("a")
    with pytest.raises(edgead.DataError, match="saved state"):
        detector.restore("b", snapshot[:-20])
    assert detector.devices == ["a"]


def test_a_forgotten_device_leaves_nothing_to_the_next(detector):
    values, _ = as_arrays(detector, simulate(200, seed=11))
    detector.update_many(values * 50, "old")
    detector.forget("old")
    expected = detector.fresh().update_many(values, "new").scores
    np.testing.assert_array_equal(detector.update_many(values, "new").scores, expected)


def test_the_false_alarm_rate_changes_without_training(stream_model):
    table = simulate(7 * DAY, seed=12).readings
    shares = [
        edgead.load(stream_model, false_alarms=rate, explain="none").score(table).anomalies.mean()
        for rate in ("1/week", "1%", "10%")
    ]
    assert shares[0] < 0.0005
    assert 0.002 < shares[1] < 0.015
    assert 0.03 < shares[2] < 0.15


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.update({"speed": 1}), "none of the model's columns"),
        (lambda d: d.update([1, 2]), "mapping"),
        (lambda d: d.update({"flow": 1}, time="noon"), "as a time"),
        (lambda d: d.update_many(np.zeros((2, 3)), "a"), "shape"),
        (lambda d: d.update_many(np.zeros((2, 8)), ["a"]), "2 rows but 1 devices"),
        (lambda d: d.update_many(np.zeros((2, 8)), "a", [1, 2, 3]), "times has shape"),
        (lambda d: d.update_many([["OPEN"] * 8], "a"), "each state as its index"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(detector, call, message):
    with pytest.raises(edgead.DataError, match=message):
        call(detector)
    assert not detector.devices


def test_update_takes_pandas_rows_numpy_times_and_numbered_devices(detector):
    row = pd.DataFrame(simulate(1).readings).iloc[0]
    result = detector.update(row, device=3, time=np.datetime64("2026-01-01"))
    assert (result.device, result.time.isoformat()) == ("3", "2026-01-01T00:00:00+00:00")
    assert detector.update(row).time == row.time.tz_localize("UTC")


def test_a_log_that_begins_in_a_failure_is_not_taken_for_normal(detector):
    frame = pd.DataFrame(simulate(100, seed=13).readings)
    frame[list(SENSORS)] += 200
    assert detector.score(frame).anomalies[8:].all()


def test_rows_far_sparser_than_in_training_are_scored(detector):
    scores = detector.score(pd.DataFrame(simulate(4 * DAY).readings)[::60]).scores
    assert np.isfinite(scores[30:]).all()
