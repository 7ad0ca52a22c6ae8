from datetime import date, datetime, time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data import times

NOON = 1773489600.0


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-03-14T12:00:00Z", "2026-03-14 13:00+01:00", "14/03/2026 15:00 GMT+3"),
        *("14 Mar 2026 12:00 UTC", "14.03.2026 08.30 -03:30"),
        *(NOON, str(NOON), NOON * 1e3, NOON * 1e6, int(NOON) * 10**9),
    ],
)
def test_times_with_a_zone(cell):
    assert times.read(cell) == (NOON, False)


@pytest.mark.parametrize(
    "cell",
    [
        *(" 2026-03-14 12:00:00", datetime(2026, 3, 14, 12), "March 14th, 2026 12 PM"),
        *("14/03/2026 12:00", "3/14/2026 11:59:60", "20260314120000", 202603141200),
    ],
)
def test_times_without_a_zone(cell):
    assert times.read(cell) == (NOON, True)


@pytest.mark.parametrize("cell", [date(2026, 3, 14), "13/03/2026 24:00", "3/14/2026 12:00 AM"])
def test_midnight(cell):
    assert times.read(cell)[0] == NOON - 12 * 3600


@pytest.mark.parametrize(
    "cell",
    [
        *("noon", "may", True, None, -1, 1e30, "30/02/2026", "20260230120000"),
        *("14/03/2026 25:00", "14/03/2026 13:00 PM", "14/03/2026 10:60", "14/03/2026 10:00 soon"),
    ],
)
def test_not_times(cell):
    assert times.read(cell) == (None, False)


def test_an_order_settles_a_date_unless_it_shows_its_own():
    assert times.read("04/03/2026")[0] is None
    assert times.read("04/03/2026", "dmy") == times.read("2026/03/04", "dmy")
    assert times.read("04/03/2026", "mdy") == times.read("3 Apr 2026", "mdy")
    assert times.read("14/03/2026", "mdy")[0] is None


def test_milliseconds_that_resemble_iso_8601_are_a_count():
    assert times.read("1710112300000") == (1710112300, False)


def test_a_date_and_a_time_of_day_need_each_other():
    assert times.read(times.join(datetime(2026, 3, 14), time(12)))[0] == NOON
    assert times.join("2026-03-14", "") is times.join(None, "12:00") is None


@given(st.lists(st.sampled_from([*"0123-/.:, T+²\0", "14", "2026", "mar", "pm", "z"])))
def test_any_text_is_a_time_or_not(pieces):
    assert isinstance(times.read("".join(pieces))[0], float | None)
