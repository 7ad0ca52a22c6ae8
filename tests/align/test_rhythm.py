import numpy as np
import pytest

from edgead.align.aligner import Aligner
from edgead.align.rhythm import UNTIL_CHANGED, Reports, learn_rhythm, learn_timing
from edgead.data.readings import Reading
from edgead.data.schema import Column, Role, Schema
from tests.support.payloads import T

DAY = 86_400
SCHEMA = Schema(
    (
        Column("a", Role.MEASUREMENT),
        Column("b", Role.MEASUREMENT),
        Column("door", Role.STATE, states=("0", "1")),
        Column("total", Role.COUNTER),
    )
)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def reports(times, present):
    return [Reports(np.array(times), *np.nonzero(present))]


def learned(**times):
    """The schema for columns that report at these times, a message each, and the rows it makes."""
    events = sorted((T + time, name) for name, series in times.items() for time in series)
    present = np.array([[name == column for column in SCHEMA.names] for _, name in events])
    schema = learn_rhythm(SCHEMA, reports([time for time, _ in events], present))
    aligner = Aligner(schema)
    for number, (time, name) in enumerate(events):
        aligner.push(Reading("d", time, {name: number % 2 if name == "door" else number}), None)
    return schema, aligner.flush()


def test_outages_are_gaps_and_do_not_stretch_the_rhythm():
    shifts = np.concatenate([day * DAY + 3600.0 * np.arange(9) for day in range(30)])
    timing = learn_timing([shifts])
    assert timing.period == 3600
    assert 2 * 3600 < timing.gap < 15 * 3600


def test_a_slower_rhythm_at_night_is_no_gap():
    day = np.concatenate([np.arange(0, 16 * 3600, 60.0), np.arange(16 * 3600, DAY, 1800.0)])
    timing = learn_timing([np.concatenate([day + DAY * number for number in range(7)])])
    assert (timing.period, timing.gap > 1800) == (60, True)


def test_reports_on_change_seldom_exceed_the_gap(random):
    timing = learn_timing([random.exponential(600, 1000).cumsum()])
    assert np.mean(random.exponential(600, 100_000) > timing.gap) < 1e-4


def test_volleys_are_not_the_period():
    assert learn_timing(
        [np.add.outer(60.0 * np.arange(99), [0, 0.02, 0.05]).ravel()]
    ).period == pytest.approx(60, abs=0.1)


def test_a_device_faster_than_its_timestamps():
    assert learn_timing([np.arange(1000.0) // 10]).period == pytest.approx(0.1, rel=0.02)


@pytest.mark.parametrize("times", [[], [T], [T] * 9])
def test_no_timing_where_time_stands_still(times):
    assert learn_timing([np.array(times)]) is None
    assert learn_rhythm(SCHEMA, reports(times, np.ones((len(times), 4)))).timing is None


def test_whole_messages_are_neither_merged_nor_held(random):
    times = T + 60 * np.arange(500) + random.uniform(0, 2, 500)
    schema = learn_rhythm(SCHEMA, reports(times, np.ones((500, 4))))
    assert (schema.timing.merged, schema.timing.lateness) == (False, 0)
    assert schema.columns == SCHEMA.columns


def test_columns_at_different_rates(random):
    minutes = 60.0 * np.arange(1440)
    schema, rows = learned(
        a=minutes + random.uniform(0, 0.2, 1440),
        b=minutes[::5] + 3,
        total=minutes + 4,
        door=random.uniform(0, DAY, 40),
    )
    a, b, door, total = (column.hold for column in schema.inputs)
    assert schema.timing.period == pytest.approx(60, abs=1)
    assert (120 < a < 200, 600 < b < 1000, door, total) == (True, True, UNTIL_CHANGED, 0)
    assert 1440 <= len(rows) <= 1440 + 50
    assert not np.isnan(rows.values[:, :2]).any()


def test_evenly_staggered_columns_are_always_held():
    minutes = 60.0 * np.arange(300)
    _, rows = learned(a=minutes, b=minutes + 20, door=minutes + 40)
    assert not np.isnan(rows.values[3:, :3]).any()


def test_a_long_tables_equal_times_are_one_row():
    hours = 3600.0 * np.arange(200)
    schema, rows = learned(a=hours, b=hours, door=hours, total=hours)
    assert (schema.timing.period, schema.timing.window <= 1, len(rows)) == (3600, True, 200)


def test_lateness_covers_the_stragglers_seen(random):
    times = T + 10.0 * np.arange(2000)
    arrived = times[np.argsort(times + random.uniform(0, 25, 2000))]
    timing = learn_rhythm(SCHEMA, reports(arrived, np.ones((2000, 4)))).timing
    assert (timing.period, 20 <= timing.lateness <= 40) == (10, True)


@pytest.mark.parametrize("span", [0.05, 0.24, 0.26, 5, 3600])
def test_a_log_of_pieces_has_a_rhythm_however_quickly_it_came(random, span):
    """A backlog without times of its own can arrive within the shortest window of one row."""
    times = np.linspace(0, span, 200)
    door = np.sort(random.uniform(0, span, 20))
    schema, rows = learned(a=times, b=times + span / 2000, door=door)
    assert schema.timing.merged
    assert schema.timing.period == pytest.approx(span / 199, rel=0.01)
    assert schema.inputs[2].hold == UNTIL_CHANGED
    assert 200 <= len(rows) <= 220
    assert not np.isnan(rows.values[rows.times > T + door[0], :3]).any()
