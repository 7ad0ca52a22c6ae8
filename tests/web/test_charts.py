from datetime import UTC, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.schema import Column, Role
from edgead.web.axes import TimeAxis
from edgead.web.cards import SENSORS_DRAWN
from edgead.web.charts import sensor_panel
from edgead.web.thinning import breaks, thin
from edgead_export.report.streams import CLOSE_UPS

FLOW = Column("flow", Role.MEASUREMENT)


def points(path):
    numbers = path.replace("M", " ").replace("h0", " ").replace("Z", " ").split()
    return np.array(numbers, float).reshape(-1, 2)


def test_thinning_a_million_rows_keeps_each_spike_and_dip():
    chance = np.random.default_rng(0)
    x, y = np.arange(1e6), chance.uniform(0.3, 0.6, 1_000_000)
    spikes = np.arange(0, 990_000, 3000) + chance.integers(0, 1000, 330)
    y[spikes], y[spikes + 1] = chance.uniform(1, 99, 330), 0
    kept = thin(x, y, 1000)
    assert len(kept) <= 2002
    assert {*spikes, *(spikes + 1)} <= {*kept}


@given(st.lists(st.tuples(st.integers(0, 500), st.floats(0, 1e9) | st.just(np.nan))))
def test_no_point_rises_above_the_thinned_ones_near_it(pairs):
    x, y = np.array(sorted(pairs, key=lambda pair: pair[0]), float).reshape(-1, 2).T
    kept = thin(x, y, 10)
    for at, height in zip(x[~np.isnan(y)], y[~np.isnan(y)], strict=True):
        assert (y[kept][np.abs(x[kept] - at) <= 50] >= height).any()


def test_a_gap_and_missing_readings_break_the_line_but_a_thinned_history_does_not():
    x = np.r_[0:1000:50, 1000:2000, 5000:6000].astype(float)
    y = np.where((x >= 5500) & (x < 5600), np.nan, 1.0)
    assert x[breaks(x, y, 10)].tolist() == [5000, 5600]


@given(
    st.floats(0, 4e9), st.floats(0, 1e9), st.sampled_from([None, UTC, ZoneInfo("Europe/Berlin")])
)
def test_ticks_are_few_and_in_order(low, length, zone):
    ticks = TimeAxis(low, low + length, zone).ticks
    assert (length > 60) <= len(ticks) <= 11
    assert all(0 <= first.at <= second.at <= 100 for first, second in pairwise(ticks))


def test_ticks_are_at_round_times_of_the_readers_zone():
    low = datetime(2026, 3, 14, 16, tzinfo=UTC).timestamp()
    ticks = TimeAxis(low, low + 5 * 3600, ZoneInfo("Asia/Kolkata")).ticks
    assert ticks[:3] == [(10, "22:00"), (30, "23:00"), (50, "15 Mar")]


@given(
    st.lists(st.floats(allow_infinity=False) | st.just(np.nan)), st.sampled_from(list(Role)[::2])
)
def test_any_readings_are_drawn_within_the_chart(values, role):
    x = np.arange(len(values), dtype=float)
    panel = sensor_panel(TimeAxis(0, len(x), None), Column("a", role), x, np.array(values))
    assert ((points(panel.line) >= 0) & (points(panel.line) <= (1000, 100))).all()
    assert len(panel.ticks) <= 6


def test_a_counter_is_drawn_as_its_increase_with_its_band():
    x, steps = np.arange(11.0), np.where(np.arange(11) == 5, 9.0, 1.0)
    totals = 1e6 + steps.cumsum()
    expected = (totals - steps)[:, None] + [0.5, 1.5]
    counter = Column("energy", Role.COUNTER)
    panel = sensor_panel(TimeAxis(0, 10, None), counter, x, totals, expected, (0, 10))
    assert (panel.title, panel.ticks[-1].text) == ("increase of energy", "8")
    assert points(panel.dots)[:, 0].tolist() == [500]
    assert len(set(points(panel.band)[:, 1])) == 2


def test_dots_are_the_readings_outside_their_band_during_the_fault():
    x, values = np.arange(5.0), np.array([9, 1, 9, 1, -9.0])
    panel = sensor_panel(TimeAxis(0, 4, None), FLOW, x, values, np.tile([0, 2.0], (5, 1)), (1, 4))
    assert points(panel.dots)[:, 0] == pytest.approx([500, 1000])


def test_the_most_tangled_charts_leave_a_report_room_under_10_mb():
    chance, x = np.random.default_rng(0), np.arange(1e5)
    values, middle = chance.normal(size=(2, len(x)))
    expected = middle[:, None] + [-0.1, 0.1]
    panel = sensor_panel(TimeAxis(0, len(x), None), FLOW, x, values, expected, (0, len(x)))
    assert CLOSE_UPS * (SENSORS_DRAWN + 1) * len(panel.line + panel.band + panel.dots) < 7e6
