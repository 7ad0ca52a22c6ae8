"""Plain alarms, handed their readings and their time."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.readings import Reading
from edgead.incidents.limits import CLEAR_WITHIN, Limits
from edgead.incidents.register import Register
from edgead.incidents.rules import Limit
from tests.support.gateways import ALERT_SCHEMA
from tests.support.payloads import T


def watching(most=100, **rule):
    register = Register("hall", {}, ())
    return Limits(register, [Limit(**{"column": "t"} | rule)], most), register


def alerts_for(values, until=0, minutes=None, **rule):
    """A reading a minute, or stamped with `minutes`, and then silence `until` a minute."""
    limits, register = watching(**rule)
    for step, value in enumerate(values):
        claim = T + 60 * (minutes[step] if minutes else step)
        limits.hear(Reading("freezer1", claim, {"T": value}), T + 60 * step, 60 * step)
    limits.sweep(60 * until)
    for event in register.events:
        ALERT_SCHEMA.validate(msgspec.json.decode(msgspec.json.encode(event.alert)))
    return [event.alert for event in register.events]


def story(*arguments, **rule):
    return [(a.event, (a.time.timestamp() - T) / 60) for a in alerts_for(*arguments, **rule)]


def test_it_is_raised_once_the_limit_has_been_passed_for_long_enough():
    values = [-20, -14, -14, -16, -14, -13, -9, -12, -20]
    raised, cleared = alerts_for(values, above=-15, period="3m", severity="critical")
    assert raised.summary == "T is -12, above its limit of -15 for 3 min"
    assert (raised.since.timestamp(), raised.severity, raised.worst) == (
        *(T + 240, "critical", {"T": -9}),
    )
    assert (raised.columns, list(raised.causes[0].expected)) == (["T"], [-20, -15])
    assert (cleared.id, cleared.reason, cleared.summary) == (
        *(raised.id, "recovered", "T is back at -20"),
    )


def test_a_reading_that_hovers_is_one_incident():
    values = [-14.9, -15.1] * 20 + [-15.1] * 20
    assert story(values, above=-15) == [("raised", 0), ("cleared", 48)]
    assert story([*values, -15.6], 999, above=-15, hysteresis=0.5) == [
        *(("raised", 0), ("cleared", 60)),
    ]


def test_a_reading_stands_until_the_next():
    assert story(["shut", "Open"], 10, equals="open", period="10m") == []
    assert story(["shut", "Open"], 99, equals="open", period="10m") == [("raised", 11)]
    assert story([3, 1.99], 999, above=2)[1] == ("cleared", 1 + CLEAR_WITHIN / 60)


@pytest.mark.parametrize(
    ("rule", "fine", "wrong"),
    [
        ({"below": 2, "above": 8}, [2, 8, "5", "5,5 °C"], [1.9, 9, "8.1", "12 °C"]),
        ({"equals": True}, [False, 0, "off"], [True, 1, "true"]),
        ({"equals": 3}, [2, "ok"], [3.0, "3"]),
        ({"above": 0}, [None, "n/a", "error", float("inf")], [True, 1e308]),
    ],
)
def test_values_are_read_as_elsewhere(rule, fine, wrong):
    assert [bool(alerts_for([value], **rule)) for value in fine + wrong] == [
        *([False] * len(fine) + [True] * len(wrong))
    ]


def test_a_late_reading_is_no_news_but_a_clock_that_was_set_back_is():
    assert story([1, 9, 1, 9], minutes=[0, 1, 0, 3], above=5) == [("raised", 1)]
    assert story([1, 1, 9, 9], minutes=[0, 1, -28, -27], above=5) == [("raised", 3)]


def test_a_field_that_is_stamped_behind_another_is_still_judged():
    register = Register("hall", {}, ())
    limits = Limits(register, [Limit(column=name, above=5, period=120) for name in "ab"])
    for now in range(0, 180, 60):
        limits.hear(Reading("d", T + now, {"a": 0}), T + now, now)
        limits.hear(Reading("d", T + now - 5, {"b": 9}), T + now, now)
    assert [event.alert.columns for event in register.events] == [["b"]]


def test_a_wait_goes_on_when_the_gateways_clock_is_set_back():
    limits, register = watching(above=5, period="3m")
    for minute in range(5):
        limits.hear(
            Reading("d", None, {"t": 9}), T + 60 * minute - 9000 * (minute > 1), 60 * minute
        )
    assert [event.alert.summary for event in register.events] == [
        "t is 9, above its limit of 5 for 3 min"
    ]


def test_an_alarm_that_meets_no_reading_is_named():
    limits, register = watching(device="fridge*", above=0)
    limits.hear(Reading("freezer", None, {"t": 5}), T, 0)
    assert not register.events
    assert "alarm[1] has met no reading of 't'" in limits.describe_unmatched()[0]
    limits.hear(Reading("fridge", None, {"t": -5}), T, 0)
    assert not limits.describe_unmatched()


def test_made_up_names_displace_no_incident_and_hide_no_device():
    limits, register = watching(most=10, above=0)
    for name, value in [("a", 1), *((str(n), -1) for n in range(1000)), ("b", 1), ("b", 1)]:
        limits.hear(Reading(name, None, {"t": value}), T, 0)
    limits.hear(Reading("a", None, {"t": 1}), T, 0)
    assert [event.alert.device for event in register.events] == ["a", "b"]
    assert len(limits._devices) == 10


@given(st.lists(st.integers(-3, 3), max_size=40), st.integers(0, 3), st.integers(0, 2))
def test_it_is_a_schmitt_trigger_with_a_delay(values, delay, hysteresis):
    expected, run, is_open = [], 0, False
    for minute, value in enumerate(values):
        run = (run + 1) * (value > 0)
        if value <= -hysteresis if is_open else run > delay:
            expected.append(("cleared" if is_open else "raised", minute))
            is_open = not is_open
    assert story(values, above=0, period=60 * delay, hysteresis=hysteresis) == expected
