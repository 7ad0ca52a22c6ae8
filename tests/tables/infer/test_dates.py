import json
from datetime import datetime, timedelta

import pytest

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.detect.stream.arguments import time_within
from edgead.payloads.decoder import Decoder
from edgead.tables.formats import text
from edgead.tables.scoring import read_rows
from tests.support.tables import HEADER, contents, csv_text, expected, pump_rows, seconds, streams

ROWS = pump_rows()
EARLY = ROWS[:9]
"""The 11th and 12th of March, which could be November and December."""


def spelled(pattern, rows=ROWS):
    spell = pattern if callable(pattern) else lambda time: time.strftime(pattern)
    return [[spell(time), *values] for time, *values in rows]


SPELLINGS = [
    "%Y-%m-%dT%H:%M:%S.000Z",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y/%m/%d %H:%M",
    "%d/%m/%Y %H:%M:%S",
    "%m/%d/%Y %I:%M %p",
    "%d.%m.%Y, %H.%M.%S",
    "%d/%m/%y %H",
    "%m-%d-%y %H:%M",
    "%y-%m-%d %H:%M",
    "%d-%b-%y %H:%M",
    "%a, %d %B %Y %H:%M:%S GMT",
    "%b %d, %Y %I:%M:%S %p",
    "%Y%m%d%H%M%S",
    "%Y%m%dT%H%M%S",
    lambda time: f"{time - timedelta(hours=3, minutes=30):%d/%m/%Y %H:%M} -03:30",
    lambda time: seconds(time),
    lambda time: int(seconds(time)) * 1000,
    lambda time: int(seconds(time)) * 10**9,
]
SPREADSHEET_DAYS = [lambda time: (time - datetime(1899, 12, 30)) / timedelta(days=1)]


@pytest.mark.parametrize("pattern", SPELLINGS + SPREADSHEET_DAYS)
def test_spellings(saved, pattern):
    assert contents(saved(csv_text(spelled(pattern)))) == expected(ROWS)


@pytest.mark.parametrize("options", [{}, {"time": "Date"}, {"time": "time"}])
def test_date_and_time_in_two_columns(saved, options):
    rows = [[f"{time:%d/%m/%Y}", f"{time:%H.%M.%S}", *values] for time, *values in ROWS]
    assert contents(saved(csv_text(rows, ["Date", *HEADER])), **options) == expected(ROWS)


def test_a_totals_row_below_date_and_time_is_refused(saved):
    rows = [[f"{time:%d/%m/%Y}", f"{time:%H:%M}", *values] for time, *values in ROWS]
    with pytest.raises(DataError, match=r"row 31 .* 'Total' .* not a time"):
        streams(saved(csv_text([*rows, ["Total", "", 900, "", 80]], ["Date", *HEADER])))


def assert_read_live_as_in_a_file(saved, rows, header):
    (group,) = streams(saved(csv_text(rows, header)))
    decoder = Decoder("a", schemas=[group.schema])
    for row, time in zip(rows, group.series[0].times, strict=True):
        message = dict(zip(header, row, strict=True))
        (reading,) = decoder.decode("a", json.dumps(message).encode(), False, 0)
        assert reading.time == time_within(message, group.schema) == time
        assert list(reading.values) == HEADER[1:]


@pytest.mark.parametrize("pattern", [*SPELLINGS, lambda time: int(f"{time:%Y%m%d%H%M}")])
def test_a_message_has_the_time_of_its_row(saved, pattern):
    assert_read_live_as_in_a_file(saved, spelled(pattern), HEADER)


@pytest.mark.parametrize(("day", "clock"), [("%d/%m/%Y", "%H.%M.%S"), ("%Y-%m-%d", "%I:%M %p")])
def test_a_message_with_date_and_time_has_the_time_of_its_row(saved, day, clock):
    rows = [[time.strftime(day), time.strftime(clock), *values] for time, *values in ROWS]
    assert_read_live_as_in_a_file(saved, rows, ["Date", *HEADER])


def test_day_and_month_are_never_guessed(saved):
    path = saved(csv_text(spelled("%d/%m/%Y %H:%M", EARLY)))
    with pytest.raises(DataError, match=r"11/03/2026 .* pass --dates dmy or --dates mdy"):
        streams(path)
    assert contents(path, dates="dmy") == expected(EARLY)
    assert contents(path, dates="mdy")[0][0] == seconds(datetime(2026, 11, 3, 22))


def test_a_late_date_settles_the_order(saved, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 2000)
    rows = pump_rows(1600, timedelta(minutes=1))
    assert contents(saved(csv_text(spelled("%m/%d/%Y %H:%M", rows)))) == expected(rows)


def test_a_model_remembers_the_order(saved):
    (group,) = streams(saved(csv_text(spelled("%d/%m/%Y %H:%M"))))
    short = saved(csv_text(spelled("%d/%m/%Y %H:%M", EARLY)))
    (rows,) = read_rows(short, group.schema, ReadOptions())
    assert rows.times.tolist() == [seconds(row[0]) for row in EARLY]


def test_elapsed_numbers_are_a_clock_only_when_named(saved):
    path = saved(csv_text([[i / 2, i % 7] for i in range(30)], ["time", "level"]))
    assert contents(path)[3] == [3]
    assert contents(path, time="time")[3] == [1.5, 3]


def test_the_hour_that_summer_time_repeats_keeps_its_order():
    minutes = [*range(0, 180, 5), *range(120, 240, 5)]
    times = [datetime(2026, 10, 25) + timedelta(minutes=minute) for minute in minutes]
    rows = [[time, index * 3 % 61] for index, time in enumerate(times)]
    assert contents([{"time": time, "level": level} for time, level in rows]) == expected(rows)


def test_a_row_without_a_time_is_kept(saved):
    rows = [*ROWS[:5], ["", *ROWS[5][1:]], *ROWS[6:]]
    assert contents(saved(csv_text(rows)))[5] == [seconds(ROWS[4][0]), *ROWS[5][1:]]
