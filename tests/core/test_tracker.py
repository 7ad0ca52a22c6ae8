import numpy as np
import pytest

from edgead import _core
from edgead.data.results import CHANGED, DRIFT, READY, WARMING

N, LEVEL, HABIT, POOLED, LINGERING = 3, 0.01, 0.01, 2.0, 0.5
MATRIX = np.array([[2, -0.5, 0.2], [-0.5, 1.5, 0.3], [0.2, 0.3, 1]])
VIEWS = [
    {"forecast": True, "matrix": [], "smoothing": 1, "weight": 0.1, "haste": 1},
    {"forecast": False, "matrix": MATRIX.ravel(), "smoothing": 1, "weight": 0.05, "haste": 2},
    {"forecast": False, "matrix": [], "smoothing": 0.2, "weight": 0, "haste": 1},
]
ARRAYS = {"centre": 0.1, "scale": 1.5, "extreme": 6, "mean_limit": 2, "size_limit": 3}


def run(z, forecasts=None, views=VIEWS):
    arrays = {name: [value] * N for name, value in ARRAYS.items()}
    tracker = _core.Tracker(
        [_core.View(**view, **arrays) for view in views],
        _core.Pace([LEVEL] * N, HABIT, 0.05),
        _core.Thresholds(POOLED, LINGERING),
    )
    batch = _core.Batch(len(z), N, N, len(views))
    batch.z[:], batch.statuses[:], batch.statuses[0] = z, READY, WARMING
    batch.forecasts[:, : 2 * N] = 0 if forecasts is None else forecasts
    tracker.run(batch, len(z))
    return batch


def raw_residuals(view, z, forecast):
    present = ~np.isnan(z)
    if view["forecast"]:
        return (z - forecast[:N]) / np.sqrt(np.exp(forecast[N:]) + 0.1)
    if not len(view["matrix"]):
        return z
    filled, gone = np.nan_to_num(z), np.ix_(~present, ~present)
    filled[~present] = -np.linalg.solve(MATRIX[gone], (MATRIX @ filled)[~present])
    return MATRIX @ filled


def twin(z, forecasts):
    level, habit = np.zeros((len(VIEWS), N)), np.ones((len(VIEWS), N))
    smooth, lingering, shaken, scores = np.zeros(N), 0.0, 0.0, [np.nan]
    for row, forecast in zip(z[1:], forecasts, strict=False):
        on, pooled, lasting, lone = ~np.isnan(row), 0, 0, 0
        for v, view in enumerate(VIEWS):
            raw = ((raw_residuals(view, row, forecast) - 0.1) / 1.5)[on]
            if view["forecast"] and scores[-1] < 1:
                raw /= 1 + 4 * shaken
            scale = np.sqrt(np.maximum(habit[v, on], 1))
            if view["smoothing"] < 1:
                reach = np.abs(level[v, on]) + 20 * scale
                smooth[on] += view["smoothing"] * (raw.clip(-reach, reach) - smooth[on])
                raw = smooth[on]
            moved = raw - level[v, on]
            size = np.abs(raw - raw.clip(np.minimum(level[v, on], 0), np.maximum(level[v, on], 0)))
            level[v, on] += LEVEL * moved.clip(-3 * scale, 3 * scale)
            habit[v, on] += (
                view["haste"] * HABIT * (np.minimum(size, 3 * scale) ** 2 - habit[v, on])
            )
            lone = max(lone, (size / scale).max(initial=0) / 6)
            pooled += view["weight"] * np.sum(
                (size / scale) ** 2 / np.sqrt(1 + 0.03 * (size / scale) ** 2)
            )
            lasting += view["weight"] * np.sum(size**2 / np.sqrt(1 + 0.03 * size**2))
        news = np.log(lasting + 0.1) - lingering
        lingering += (0.4 if news > 0 else 0.05) * news
        scores.append(max(pooled / POOLED, lone, 0.8 / (1 + LINGERING / np.exp(lingering))))
        shaken += 0.02 * ((scores[-1] >= 1) - shaken)
    return scores


@pytest.mark.parametrize("seed", range(4))
def test_tracker_agrees_with_its_twin(seed):
    random = np.random.default_rng(seed)
    z, forecasts = random.normal(size=(300, N)), random.normal(0, 0.5, (300, 2 * N))
    z[random.random(z.shape) < 0.1] = np.nan
    z[100, 0], z[150:155, 1], z[200:230, 2] = 1e6, 30, 0
    np.testing.assert_allclose(run(z, forecasts).scores, twin(z, forecasts), rtol=2e-3)


def shifted(first, stop, by=40):
    z = np.random.default_rng(0).normal(size=(1_500, N))
    z[first:stop, 1] += by
    return z


def test_a_lasting_shift_alarms_then_becomes_drift_until_it_returns():
    batch = run(shifted(100, 1_000))
    assert (batch.scores[100:120] >= 1).all()
    assert (batch.scores[400:] < 1).all(), "neither the new level nor the return alarms"
    began, ended = np.flatnonzero(batch.flags & CHANGED)
    assert began < np.flatnonzero(batch.scores >= 1)[-1] + 10, "nothing is absorbed in silence"
    assert 1_000 < ended < 1_100
    assert (batch.flags[began:ended] & DRIFT).all()
    assert np.flatnonzero(batch.drifting.any(axis=0)).tolist() == [1]


def test_a_short_fault_is_not_drift():
    assert not run(shifted(100, 108)).flags.any()


def test_a_view_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="square"):
        run(np.zeros((2, N)), views=[VIEWS[0] | {"matrix": [1.0]}])
