"""How severe a fault is, how it ends, and what suppresses it, on made-up results."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.results import Alarm, Cause
from edgead.data.schema import Timing
from edgead.incidents.alerts import SEVERITIES
from edgead.incidents.register import Watched
from edgead.incidents.rules import Direction, Rules
from edgead.incidents.suppression import Verdict, patterns_of
from edgead.incidents.tracker import Tracker
from tests.incidents.test_tracker import results


class Sensor:
    """It has shown `shown`, reports each minute, and has an alarm whenever it is given a value."""

    def __init__(self, shown=(-20, -16), expected=(-19, -17), kind="anomaly", **tracker):
        self.device = Watched("a", timing=Timing(60, 300))
        self.tracker = Tracker("hall", {"a": self.device}, **tracker)
        self.shown, self.expected, self.kind = shown, list(expected), kind

    def play(self, values, **others):
        (low, high), batch = self.shown, results([0.5] * len(values))
        columns = {"t": values} | others
        rows = [
            {name: float(own[row]) for name, own in columns.items() if own[row] is not None}
            for row in range(len(values))
        ]
        for row, cells in enumerate(rows):
            batch.alarms[row] = tuple(Alarm(self.kind, *cell, 2) for cell in cells.items())

        def alarmed(row):
            return [
                (Cause(name, x, self.expected, 1.0), max(0, low - x, x - high) / (high - low))
                for name, x in rows[row].items()
            ]

        times = 60.0 * (self.device.rows + np.arange(len(values)))
        self.tracker.take(replace(batch, times=times, alarmed=alarmed))
        self.events = self.tracker.drain()
        return [event.alert for event in self.events]

    def raised(self, values):
        return [(a.row, a.severity) for a in self.play(values) if a.event == "raised"]

    def dismiss(self):
        fault, incident = self.events[-1].fault, next(iter(self.tracker.open.get("a", ())), None)
        verdict = Verdict("dismiss", "a", [fault.origin], 0, None, patterns_of(fault))
        self.tracker.dismiss(verdict, incident)
        self.tracker.drain()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-16.5] * 1000, [(0, "notice")]),
        ([-15] * 1000, [(0, "notice"), (360, "warning")]),
        ([-11] * 100, [(0, "warning"), (60, "critical")]),
        ([-16.5, 10, -16.5, 10], [(0, "notice"), (1, "critical")]),
        ([-50], [(0, "critical")]),
    ],
)
def test_severity_is_how_far_and_how_long(values, expected):
    assert Sensor().raised(values) == expected


def test_a_steady_battery_that_loses_a_percent_is_a_notice():
    battery = Sensor((99.9, 100), (99.9, 100.1))
    assert battery.raised([99] * 100) == [(0, "notice")]
    battery.expected = [98.9, 99.1]
    assert battery.raised([99] * 100) == []


def test_an_ordinary_value_at_quite_the_wrong_time_is_a_warning():
    assert Sensor((0, 35), (30, 32)).raised([0] * 1000) == [(0, "warning")]


@pytest.mark.parametrize(
    ("kind", "summary"),
    [
        ("anomaly", "t is -21, expected -19 to -17: too low for 2 min"),
        ("drift", "t is -21, expected -19 to -17: it has drifted down for 2 min"),
        ("stuck", "t is stuck at -21 for 2 min, expected -19 to -17"),
    ],
)
def test_every_kind_gives_the_reading_the_range_and_how_long(kind, summary):
    (alert,) = Sensor(kind=kind).play([-21])
    assert (alert.summary, alert.causes[0].observed) == (summary, -21)
    assert (alert.time - alert.since).total_seconds() == 120


@pytest.mark.parametrize(("last", "reason"), [(-18, "recovered"), (-16.4, "learned")])
def test_recovered_means_that_the_sensor_is_back(last, reason):
    assert Sensor().play([-16.3] * 200 + [last] * 12 + [None])[-1].reason == reason


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ([-16.5] + [-17.2] * 10, "learned"),  # the alarm was brief, and the fault goes on
        ([-16.5] + [-12] * 100 + [-17.2] * 10, "learned"),  # it misled the forecast for a while
        ([-16.5] + [-17.9] * 10, "recovered"),
        ([30] + [-17.2] * 10, "recovered"),
        ([-16.5] * 100 + [-18.8] * 10, "recovered"),
    ],
)
def test_a_sensor_that_is_still_mildly_off_has_not_recovered(values, reason):
    assert Sensor().play([*values, None])[-1].reason == reason


@pytest.mark.parametrize(
    ("value", "expected", "reason"),
    [(-16.3, [-17, -16], "recovered"), (-18, [-20, -17], "learned")],
)
def test_a_sensor_with_a_cycle_is_back_if_it_is_where_the_cycle_has_it(value, expected, reason):
    (sensor := Sensor()).play([-16.7] * 200)
    sensor.expected = expected
    assert sensor.play([value] * 30 + [None])[-1].reason == reason


def test_one_sensors_recovery_does_not_call_the_device_normal():
    (sensor := Sensor()).play([10] * 50)
    *_, cleared = sensor.play([10] * 3, u=[-15, -15, None])
    assert cleared.summary == "u: back to normal; still at fault: t"
    assert sensor.play([-18] * 10 + [None])[-1].summary == "back to normal"


def test_a_drift_has_a_direction_though_each_reading_is_in_range():
    (alert,) = Sensor(kind="drift").play([-17.2])
    assert alert.summary == "t is -17.2, expected -19 to -17: it has drifted up for 2 min"


def test_a_sensor_that_proves_to_be_stuck_is_raised_anew_as_that():
    (sensor := Sensor()).play([-16.5])
    sensor.kind = "stuck"
    assert [(a.event, a.kind) for a in sensor.play([-16.5])] == [
        ("cleared", "anomaly"),
        ("raised", "stuck"),
    ]


DEFROST = [-14, -9, -6, -9, -14, -18, -18, None]


@pytest.mark.parametrize(
    ("values", "first"),
    [
        (DEFROST * 3, None),
        ([-14, -5, 0], 2),
        ([-9] * 30, 8),
        ([-9] + [-16.5] * 300, 210),
        ([-30], 0),
        ([-4, -18, None], None),
    ],
)
def test_a_dismissed_pattern_covers_only_what_is_like_it(values, first):
    (sensor := Sensor()).play(DEFROST)
    sensor.dismiss()
    assert [row - len(DEFROST) for row, _ in sensor.raised(values)[:1]] == [first] * (
        first is not None
    )


def test_a_pattern_that_comes_so_often_that_its_alarm_never_ends_stays_dismissed():
    again = [*DEFROST[:-1], *[-18] * 40]
    (sensor := Sensor()).play(again * 3 + again[:3])
    sensor.events = [sensor.tracker.open["a"][0]]
    sensor.dismiss()
    assert sensor.play(again[3:] + again * 20) == []
    (thaw, *_) = sensor.play([-9] * 30)
    assert (thaw.time - thaw.since).total_seconds() == 8 * 60


def test_a_counters_pattern_is_its_step():
    sensor, raised = Sensor(shown=(0, 1e9)), []
    sensor.device.counters = ("t",)
    for total, step in [(100, 50), (900, 55), (2000, 200)]:
        sensor.expected = [total + 1, total + 3]
        raised.append(bool(sensor.raised([total + step, None])))
        if total == 100:
            sensor.dismiss()
    assert raised == [True, False, True]


def test_an_incident_that_is_dismissed_while_open_may_finish_but_not_worsen():
    (sensor := Sensor()).play(DEFROST[:1])
    sensor.dismiss()
    assert sensor.raised(DEFROST[1:] + DEFROST) == []
    (sensor := Sensor()).play(DEFROST[:1])
    sensor.dismiss()
    assert sensor.raised([-9, 10]) == [(2, "critical")]


@pytest.mark.parametrize(("level", "expected"), [(-14, []), (-9, [(60, "warning")])])
def test_one_that_never_finishes_is_normal_only_at_the_level_that_was_dismissed(level, expected):
    (sensor := Sensor()).play([-14])
    sensor.dismiss()
    assert sensor.raised([level] * 100) == expected


@pytest.mark.parametrize(("other", "rows"), [(-16.5, []), (-10, [1])])
def test_a_second_sensor_is_suppressed_with_a_dismissed_one_only_within_its_range(other, rows):
    (sensor := Sensor()).play(DEFROST)
    sensor.dismiss()
    told = sensor.play(DEFROST, u=[None, other, other, -18, -18, -18, -18, -18])
    assert [(a.row - len(DEFROST), a.columns) for a in told] == [(row, ["u"]) for row in rows]


def test_where_only_rising_matters_a_fall_and_its_rebound_are_quiet():
    sensor = Sensor(rules=Rules(sensors=[Direction(column="T", direction="rising")]))
    assert sensor.raised([-30, -40, -16.5, None, -16.5]) == [(4, "notice")]


@given(st.lists(st.none() | st.integers(-40, 10), min_size=1, max_size=150))
def test_each_incident_is_one_chain_that_only_grows_graver(values):
    current = superseded = None
    for alert in Sensor().play([*values, None]):
        if alert.event == "cleared":
            assert (alert.id, alert.severity) == (current.id, current.severity)
            current, superseded = None, current if alert.reason == "superseded" else None
            continue
        assert (current, alert.replaces) == (None, superseded and superseded.id)
        if superseded:
            assert SEVERITIES.index(alert.severity) > SEVERITIES.index(superseded.severity)
            assert alert.since == superseded.since
        current = alert
    assert (current, superseded) == (None, None)
