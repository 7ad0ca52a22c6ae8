"""The scorer beside its slow twin, and what it must do as a site changes."""

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead import _core
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.results import WARMING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer import work
from edgead.learn.heads import fit_heads
from edgead.model.bundle import Bundle
from edgead.tables.training import read_streams
from edgead_export import fit_stream
from edgead_export.simulation import DAY, simulate, simulate_boiler
from tests.support.scorer import Twin


def eventful(seed):
    """Each kind of fault, a gap, a slower pace, and a slow change that ends as wear."""
    faults = ["spike", "zero", "frozen", "missing", "drift"]
    log = pd.DataFrame(simulate(2 * DAY, seed=seed, scenarios=faults, fault_rows=60).readings)
    log.loc[2_000:, "temperature"] += np.linspace(0, 12, len(log) - 2_000)
    log.loc[1_550:1_750, ["pump", "valve"]] = np.where(
        np.arange(201)[:, None] % 6 < 3, ["ON", "CLOSED"], ["OFF", "CLOSED"]
    )
    return log.drop([*range(300, 340), *(row for row in range(2_500, 2_650) if row % 4)])


@pytest.mark.parametrize(("device", "rate"), [("default", "1/day"), ("unseen", "1%")])
def test_each_step_agrees_with_the_twin(stream_model, device, rate):
    """Step by step, since a rounding that crosses a bin's edge would part them for good."""
    bundle = Bundle.read(stream_model)
    detector = edgead.load(bundle, false_alarms=rate, explain="none")
    brief = names.Parameters(lasting_rows=80, wear=0.05, samples=900, summed_channels=5)
    pipeline = type(detector._pipeline)(
        detector.model.with_settings(parameters=brief), detector._session
    )
    detector._pipeline, detector._slots[device] = pipeline, 0
    pipeline.start(0, 0, calibrate=device == "unseen")
    pipeline._setup = pipeline._setup._replace(context=np.array([3]))
    own, scored, differing, kinds = pipeline.state.of(0), pipeline.scored, [], set()
    rows = eventful(seed=len(device)).to_dict("records")
    for number, row in enumerate(rows):
        if number == 2_700:
            pipeline.state.channel[0, at.ACCEPTED_ROWS, 3] = 20
        if number % 300 > 100:
            scored.marks[0] = (
                np.arange(scored.marks[0].size).reshape(2, -1) // (1 + number // 900) % 3
            )
            scored.marks[0, work.DIRECTION] -= 1
        before, marks = own.each(np.copy), scored.marks[0].copy()
        detector._encoder.encode(row, pipeline.batch.values[0])
        pipeline.batch.times[0], scored.slots[0] = row["time"].timestamp(), 0
        pipeline.run(1)
        status = WARMING if scored.ages[0] < _core.WARM_UP_ROWS else scored.statuses[0]
        twin, found = (
            Twin(before, pipeline._setup, brief, scored, 0, status, marks),
            scored.findings[0],
        )
        pairs = {
            "score": (scored.scores[0], twin.score),
            "levels": (found[work.LEVELS], twin.levels),
            "blame": (found[work.BLAME], twin.blame),
            "alarms": (found[work.ALARMS], twin.alarms),
            "range": (found[[work.EXPECTED, work.HALF_WIDTH]], [twin.expected, twin.half_width]),
            "marks": (scored.marks[0], marks),
            "excess": (found[work.EXCESS], twin.excess),
            **dict(zip(own._fields, zip(own, before, strict=True), strict=True)),
        }
        differing += [k for k, pair in pairs.items() if not np.allclose(*pair, 2e-3, 2e-3, True)]
        kinds |= set(twin.alarms - 1)
    assert len(differing) < len(rows) / 300, differing
    assert {names.FLAT, names.MISSING} < kinds
    assert device == "unseen" or {names.CYCLING, names.DWELL} < kinds


def test_an_open_incident_does_not_hide_the_next_fault(stream_model):
    log = pd.DataFrame(simulate(DAY, seed=3).readings)
    log.loc[400:, "temperature"] += 15
    log.loc[900:, "pressure"] += 1.5
    found = edgead.backtest(stream_model, log)
    raised = [(each.row, each.columns) for each in found.raised]
    assert raised == [(400, ["temperature"]), (900, ["pressure"])]
    assert {each.reason for each in found.alerts} <= {None, "superseded"}


def weather(hours, seed):
    """Two rooms that follow the outside, which warms by six of its deviations in half a year."""
    random, hour = np.random.default_rng(seed), np.arange(hours)
    outside = 10 - 12 * np.cos(hour * np.pi / 4_400) + 2 * np.sin(hour * np.pi / 12)
    outside += pd.Series(random.normal(0, 3, hours)).ewm(alpha=0.1).mean().to_numpy()
    rooms = {
        name: share * outside + random.normal(15, 0.2, hours)
        for name, share in (("hall", 0.5), ("loft", 0.8))
    }
    times = pd.date_range("2026-01-01", periods=hours, freq="h")
    return pd.DataFrame({"time": times, "outside": outside, **rooms})


@pytest.fixture(scope="module")
def winter_model():
    return fit_stream(weather(4_400, seed=0)[:700], steps=60)


def test_a_season_is_learned_and_a_fault_in_it_is_still_caught(winter_model):
    log = weather(4_400, seed=0)[700:].reset_index(drop=True)
    found = edgead.backtest(winter_model, log)
    assert found.per_week < 1.2
    assert found.open_share < 0.1
    log.loc[3_000:3_040, "loft"] += 3
    raised = edgead.backtest(winter_model, log).raised
    assert [each.columns[0] for each in raised if 3_000 <= each.row < 3_005] == ["loft"]


def test_wear_that_is_slow_enough_to_be_learned_is_still_reported(winter_model):
    log = weather(4_400, seed=0)[700:].reset_index(drop=True)
    quiet = edgead.backtest(winter_model, log).raised
    log["hall"] += np.linspace(0, 6, len(log))
    worn = edgead.backtest(winter_model, log).raised
    drifts = [
        sum(a.kind == "drift" and "hall" in a.columns for a in each) for each in (quiet, worn)
    ]
    assert drifts[0] == 0 < drifts[1]


def test_what_a_device_has_learned_survives_a_change_of_model(winter_model):
    log = weather(4_400, seed=0)
    former, other = edgead.load(winter_model), edgead.load(fit_stream(log[:600], steps=30, seed=1))
    values, times = log[former.columns].to_numpy(), log.time.to_numpy()
    former.update_many(values[700:4_000], "a", times[700:4_000])
    other.restore("a", former.snapshot("a"))
    assert not other.update_many(values[4_000:4_100], "a", times[4_000:4_100]).anomalies.any()
    assert other.update_many(values[4_000:4_100], "b", times[4_000:4_100]).anomalies.any()


def test_a_device_s_state_does_not_grow(winter_model):
    detector, log = edgead.load(winter_model), weather(4_400, seed=1)
    for _ in range(3):
        detector.update_many(log[detector.columns], "a")
    own = detector._pipeline.state.of(0)
    assert own.device[at.ROWS] > 13_000
    assert own.sums[-1] < 1_500
    assert len(detector.snapshot("a")) < 40_000


def test_an_alarmed_sensor_is_described_for_as_long_as_its_alarm_lasts(winter_model):
    log = weather(1_600, seed=0)[700:].reset_index(drop=True)
    log.loc[100:, "loft"] += 40
    results = edgead.load(winter_model).score(log)
    assert (results.sensors(50), results.excesses(50)) == ([], {})
    cause = next(cause for cause in results.sensors(800) if cause.column == "loft")
    assert cause.observed == log.loft[800] > cause.expected[1] + 30
    assert results.excesses(800)["loft"] > 1


def test_an_alarm_on_a_lone_sensor_does_not_keep_itself_up():
    model = fit_stream(pd.DataFrame(simulate_boiler(3 * DAY).readings), steps=60)
    log = pd.DataFrame(simulate_boiler(600, seed=1).readings)
    log.loc[200:203, "temperature"] += 8
    raised, cleared = (each.row for each in edgead.backtest(model, log).alerts)
    assert 200 == raised < cleared < 320


def test_the_noise_of_a_thousand_sensors_is_no_fault_and_hides_none():
    random, minutes = np.random.default_rng(0), np.arange(1_000)[:, None]
    waves = np.sin(minutes / 20 + random.uniform(0, 6, 1_000))
    log = pd.DataFrame(random.normal(waves, 0.1)).add_prefix("s")
    log["time"] = pd.date_range("2026-01-01", periods=len(log), freq="min")
    (device,) = read_streams([log[:600]], ReadOptions(), LabelOptions(), RoleOptions())
    log.loc[950, "s7"] += 5
    results = edgead.load(Bundle((fit_heads(device, ())[0],))).score(log[600:])
    assert np.flatnonzero(results.anomalies)[0] == 350
    assert np.nanmedian(results.scores[:350]) < 0.5
    assert results[350].causes[0].column == "s7"
