import numpy as np
import pytest

from edgead import _core
from edgead.data.results import CALIBRATING, READY, WARMING
from edgead.detect.stream.model import Transform

PERIOD, GAP, DAY = 60.0, 300.0, 86_400
UTC = _core.Zone([], [0])
CENTRE, SCALE = np.array([10, 0.5, 0.5, 3.0]), np.array([2, 0.5, 0.5, 1.0])


def rule(**given):
    plain = {
        "states": 0,
        "transform": Transform.NONE,
        "reports_on_change": False,
        "resolution": 0.01,
    }
    limits = {
        "step": 1,
        "rest": np.nan,
        "varies": True,
        "low": 0,
        "turn": 0,
        "slope": 0,
        "alpha": 0,
    }
    return _core.ColumnRule(**plain | limits | given)


def run(
    rules, values, times=None, calibrate=False, centre=None, scale=None, schedules=(), zone=UTC
):
    values = np.array(values, float).reshape(len(values), -1)
    centre = np.zeros(len(rules)) if centre is None else centre
    normaliser = _core.Normaliser(rules, _core.Clock(PERIOD, GAP, True, False, zone), schedules, 50)
    normaliser.start(0, centre, np.ones(len(rules)) if scale is None else scale, 0, calibrate)
    batch = _core.Batch(len(values), len(rules), len(centre))
    batch.values[:] = values
    batch.times[:] = PERIOD * np.arange(len(values)) if times is None else times
    normaliser.run(batch, len(values))
    return batch


def twin(values, times):
    """A measurement, a two-valued state and a counter, one row at a time."""
    z, ages, age, total, usual = [], [], 0, None, 1
    intervals = np.diff(times, prepend=times[0]) / PERIOD
    at_once = intervals <= 0.05
    follows = np.append([False, False], at_once[1:-1]) & (intervals < 1)
    elapsed = np.cumsum(np.where(at_once | follows, 1, intervals))
    for row, (measured, state, count) in enumerate(np.where(np.isfinite(values), values, np.nan)):
        if row and abs(times[row] - times[row - 1]) > GAP * max(usual / 2, 1):
            age, total = 0, None
        if not at_once[row] and abs(change := np.log(intervals[row] / usual)) > np.log(1.1):
            usual *= np.exp(0.3 * np.clip(change, -1, 1))
        rate = np.nan
        if total is not None and count >= total[0]:
            rate = (count - total[0]) / max(elapsed[row] - total[1], 0.5)
        if not np.isnan(count):
            total = count, elapsed[row]
        states = (
            [np.nan] * 2 if np.isnan(state) else [-100 if state < 0 else state == 0, state == 1]
        )
        z.append(np.clip((np.array([measured, *states, rate]) - CENTRE) / SCALE, -1e6, 1e6))
        ages.append(min(age, _core.WARM_UP_ROWS))
        age += 1
    z, angles = np.array(z), 2 * np.pi * times / DAY
    clock = [np.sin(angles), np.cos(angles), 0 * times, 0 * times]
    return z, np.column_stack([np.nan_to_num(z).clip(-6, 6), np.isnan(z), *clock]), ages


@pytest.mark.parametrize("seed", range(5))
def test_normaliser_agrees_with_its_twin(seed):
    random = np.random.default_rng(seed)
    counts = np.cumsum(random.integers(1, 4, 300)) % 200  # with resets
    values = np.column_stack([random.normal(10, 2, 300), random.integers(-1, 2, 300), counts])
    values[random.random(values.shape) < 0.1] = np.nan
    values[random.integers(300, size=9), 0] = [np.inf, -np.inf, 1e300] * 3
    times = 1.7e9 + np.cumsum(random.choice([60, 20, 0.01, 900], 300, p=[0.6, 0.3, 0.07, 0.03]))
    rules = [rule(), rule(states=2), rule(transform=Transform.COUNTER)]
    batch = run(rules, values, times, centre=CENTRE, scale=SCALE)
    z, features, ages = twin(values, times)
    np.testing.assert_allclose(batch.z, z, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(batch.features, features, atol=1e-5)
    np.testing.assert_array_equal(batch.ages, ages)
    restored = batch.origins + batch.units * batch.z
    known = np.abs(batch.z[:, [0, 3]]) < 1e6
    np.testing.assert_allclose(restored[:, [0, 3]][known], values[:, [0, 2]][known], atol=1e-4)


def test_a_flat_line_is_a_run_but_a_known_rest_is_not():
    values = [1.01, *[0] * 20, *[2.01] * 4, 3.01]
    assert run([rule(rest=0)], values).runs.ravel().tolist() == [0] * 22 + [1, 2, 3, 0]


def test_a_sensor_that_speaks_on_change_is_not_missing_before_its_first_word():
    values = [np.nan, np.nan, 1.01, np.nan, np.nan]
    assert run([rule(reports_on_change=True)], values).runs.ravel().tolist() == [0, 0, 0, -1, -2]
    assert run([rule()], values).runs.ravel().tolist() == [-1, -2, 0, -1, -2]


def test_rounding_counts_only_where_it_is_coarser_than_in_training():
    batch = run([rule(), rule()], [[0, 0], [2.3, 2.31], [2.4, 2.4]])
    np.testing.assert_allclose(batch.rounding, [[0.01, 0.01], [0.1, 0.01], [0.1, 0.01]])


def test_an_unknown_device_learns_its_own_centre_and_scale():
    values = np.random.default_rng(0).normal(500, 10, 200)
    batch = run([rule()], values, calibrate=True)
    assert batch.statuses[[0, 8, 49, 50]].tolist() == [WARMING, CALIBRATING, CALIBRATING, READY]
    assert abs(batch.z[50:].mean()) < 0.5
    assert 0.8 < batch.z[50:].std() < 2


@pytest.mark.parametrize(("shape", "rows"), [((4, 2, 1), 4), ((4, 1, 2), 4), ((4, 1, 1), 5)])
def test_a_batch_of_another_shape_is_refused(shape, rows):
    normaliser = _core.Normaliser([rule()], _core.Clock(1, np.inf, False, False, UTC), [], 50)
    with pytest.raises(ValueError, match="shape"):
        normaliser.run(_core.Batch(*shape), rows)


@pytest.mark.parametrize(
    ("totals", "rates"),
    [
        ([900, 901, 0, 1, 2], [1, np.nan, 1, 1]),  # a reset
        ([65_534, 65_535, 0, 1], [1, np.nan, 1]),  # a rollover
        ([900, 901, 0, 903, 904], [1, np.nan, np.nan, 1]),  # a false zero
        ([900, 899, 898], [-1, -1]),
        ([900, 400, 401], [-500, 1]),
    ],
)
def test_a_counter_s_fall_is_a_reset_only_if_it_starts_again(totals, rates):
    np.testing.assert_array_equal(run([rule(transform=Transform.COUNTER)], totals).z[1:, 0], rates)


def test_a_trend_is_followed_through_a_gap_but_a_collapse_is_not():
    times = PERIOD * np.r_[:200, 700:900]
    values = 100 - 0.1 * times / PERIOD - 50 * (np.arange(400) >= 300)
    z = run([rule(transform=Transform.TREND, slope=-0.1, alpha=0.001)], values, times).z[:, 0]
    assert np.abs(z[:300]).max() < 1e-6
    assert (z[300:] < -45).all()


def test_an_angle_is_its_turn_from_where_it_pointed():
    batch = run([rule(transform=Transform.ANGLE, turn=360, alpha=0.1)], [350, 10, 0, 180.5])
    np.testing.assert_allclose(batch.z[:, 0], [0, 20, 0, -179.5])
    np.testing.assert_allclose(batch.origins[2:, 0], 0)


def test_a_logarithm_takes_zero_as_far_down():
    z = run([rule(transform=Transform.LOGARITHM, low=1e-3)], [10, 0, -5]).z[:, 0]
    np.testing.assert_allclose(z, np.log([10, 1e-3, 1e-3]), 1e-6)


def test_a_schedule_follows_the_wall_clock_and_is_lenient_between_its_times():
    table = np.tile(np.float32([0, 1]), (7 * 24, 1))
    table[8, 0] = 100
    hours, zone = np.array([7, 8, 8.5, 168 + 7]), _core.Zone([DAY], [0, 3600])
    schedules = [_core.Schedule([0], table, 0)]
    batch = run([rule()], [100] * 4, 3600 * hours, schedules=schedules, zone=zone)
    np.testing.assert_allclose(batch.z[:, 0], [100, 0, 50 / 101, 0], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_every_form_gives_finite_features_whatever_the_values(seed):
    random = np.random.default_rng(seed)
    rules = [
        rule(transform=transform, turn=360, low=1e-3, slope=1, alpha=0.1) for transform in Transform
    ]
    values = random.choice([0, -1, 5.5, 1e300, -1e300, np.inf, np.nan], (200, len(rules)))
    times = random.choice([0, 60, 1e11, -1e9, np.nan], 200)
    batch = run(rules, values, times)
    assert np.isfinite(batch.features).all()
    assert np.isfinite(batch.rounding).all()


def test_a_slot_that_was_never_started_is_refused():
    normaliser = _core.Normaliser([rule()], _core.Clock(1, np.inf, False, False, UTC), [], 50)
    normaliser.start(1, [0], [1], 0, False)
    with pytest.raises(ValueError, match="started"):
        normaliser.run(_core.Batch(1, 1, 1), 1)


def test_a_constant_follows_single_steps_but_no_jump_and_not_for_ever():
    values = [*np.repeat(np.arange(100, 85, -1), 40), 100, 103]
    z = run([rule(varies=False, resolution=1)], values, centre=[100]).z.ravel()
    assert z[39:440:40].tolist() == [0] * 11
    assert (z[-3], z[-2], z[-1]) == (-4, 0, 3)
