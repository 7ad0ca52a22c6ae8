from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

import edgead
from edgead.data.options import ReadOptions
from edgead_export.report import charts
from edgead_export.report.close_ups import close_ups
from edgead_export.report.episodes import Episode, episodes_of
from edgead_export.report.series import score_series
from edgead_export.report.streams import CLOSE_UPS
from edgead_export.report.thinning import thin
from edgead_export.simulation import SCENARIOS, simulate


@pytest.fixture(scope="module")
def log():
    return pd.DataFrame(simulate(9000, seed=2, scenarios=SCENARIOS, devices=2).readings)


@pytest.fixture(scope="module")
def series(stream_model, log):
    return score_series([edgead.load(stream_model)], log, ReadOptions(device="device"), None)[0]


def test_thinning_a_million_rows_keeps_each_spike_and_dip():
    chance = np.random.default_rng(0)
    x, y = np.arange(1e6), chance.uniform(0.3, 0.6, 1_000_000)
    spikes = np.arange(0, 990_000, 3000) + chance.integers(0, 1000, 330)
    y[spikes], y[spikes + 1] = chance.uniform(1, 99, 330), 0
    kept_x, kept_y = thin(x, y, 1000)
    assert len(kept_x) <= 2002
    assert {*spikes, *(spikes + 1)} <= {*kept_x}
    assert (kept_y == y[kept_x.astype(int)]).all()


@given(st.lists(st.tuples(st.integers(0, 500), st.floats(0, 1e9) | st.just(np.nan))))
def test_no_point_rises_above_the_thinned_ones_near_it(points):
    x, y = np.array(points, float).reshape(-1, 2).T
    kept_x, kept_y = thin(x, y, 10)
    for at, height in zip(x[~np.isnan(y)], y[~np.isnan(y)], strict=True):
        assert (kept_y[np.abs(kept_x - at) <= 50] >= height).any()


def test_a_gap_breaks_the_line():
    x = np.r_[0:1000, 5000:6000].astype(float)
    kept_x, kept_y = thin(x, np.sin(x), 100)
    (at,) = np.flatnonzero(np.isnan(kept_y))
    assert kept_x[[at - 1, at + 1]].tolist() == [999, 5000]


def test_the_largest_close_ups_leave_room_under_10_mb(series):
    noisy = replace(series[0], rows=replace(series[0].rows, values=series[0].rows.values.copy()))
    noisy.rows.values[:, :6] += np.random.default_rng(0).normal(0, 1e3, (len(noisy.rows), 6))
    alert = episodes_of(noisy)[0].alert
    drift = structs.replace(alert, kind="drift", columns=["flow", "pressure", "level"])
    episode = Episode(noisy, drift, 2000, 8000)
    with charts.style():
        (close_up,) = close_ups([episode])
    assert CLOSE_UPS * len(close_up.chart) < 7e6


def test_series_have_the_scores_of_the_score_command(stream_model, log, series):
    scores = edgead.load(stream_model).score(log, device="device").scores
    for each in series:
        assert (log.device[each.results.rows] == each.device).all()
        np.testing.assert_array_equal(each.results.scores, scores[each.results.rows])
    assert sum(len(each.rows) for each in series) == len(log)


def test_a_condition_names_its_sensors_even_after_it_has_cleared(series):
    conditions = [e for each in series for e in episodes_of(each) if e.kind != "anomaly"]
    assert any(episode.cleared for episode in conditions)
    assert all(episode.alert.columns[0] in episode.headline for episode in conditions)
