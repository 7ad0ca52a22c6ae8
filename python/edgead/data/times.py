"""The rule for reading one cell as a time, shared by files and live messages."""

import math
import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgead.data import cells, zones

Order = Literal["dmy", "mdy", "ymd"]
DateParts = tuple[str, str, str]

ORDERS: dict[Order, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
LATEST_SECONDS = 1e11  # the year 5138; as milliseconds, 1973
COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:(\d\d)(\d\d)(\d\d)?)?")

_EPOCH = datetime(1970, 1, 1)
_LONGEST = 80
_UNREAD = (None, False)
# These only cut a cell into parts. Parsers that take it whole swap day and month in silence.
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}[-/. ]+{_PART}[-/., ]+(\d{{1,4}})"
    r"(?:(?:[t_]|,? )(.+))?"
)
_YEAR_LAST = re.compile(r"^((?:\w{3} +){1,2}\d\d?) (\d\d?:.+) (\d{4})$")
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.]([0-5]\d)(?:[:.]((?:[0-5]\d|60)(?:[.,]\d+)?))?)? ?([ap]m)?"
    r" ?(z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?"
)


def read(value: object, order: Order | None = None) -> tuple[float | None, bool]:
    """Seconds since 1970 or None, and whether the time lacked a zone and so was taken as UTC.

    Without an `order`, a date that could be either of two days is not read.
    """
    if isinstance(value, str):
        text = value.strip()
        if text.isdigit():  # some counts would pass for ISO 8601
            match = COMPACT.fullmatch(text)
            text = "{}-{}-{} {}:{}:{}".format(*match.groups("00")) if match else ""
        try:
            value = datetime.fromisoformat(text)
        except ValueError:
            if len(text) <= _LONGEST and (plain := _rewritten(text)) != text:
                return read(plain, order)
            if (
                len(text) <= _LONGEST
                and text[-1:] not in "0123456789"
                and (named := zones.split(text))
            ):
                return _in_zone(*named, order)
            if spelled := split(text):
                return _spelled(*spelled, order)
    if isinstance(value, datetime):
        if value.tzinfo:
            return value.timestamp(), False
        return (value - _EPOCH).total_seconds(), True
    if isinstance(value, date):
        return read(value.isoformat())
    count = None if isinstance(value, bool) else cells.number(value)
    if count is None or not 0 <= count < LATEST_SECONDS * 1e9:
        return _UNREAD
    # Digits that spell a date would, as milliseconds, be in 1976 or after 2570.
    if (19e10 < count < 21e10 or 19e12 < count < 21e12) and COMPACT.fullmatch(f"{count:.15g}"):
        return read(f"{count:.15g}")
    return count / epoch_unit(count), False


def read_in(zone: str, value: object, order: Order | None = None) -> float | None:
    """As `read`, with a time that lacks a zone read in that one."""
    seconds, local = read(value, order)
    return zones.from_wall_clock(seconds, zone) if local and seconds is not None else seconds


def since_1970(moments: np.datetime64 | NDArray[np.datetime64]) -> NDArray[np.float64]:
    return np.asarray((moments - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.float64)


def seconds_or_nan(value: object, order: Order) -> float:
    """For a record's date, where what is no date is a blank."""
    if isinstance(value, np.datetime64):
        return float(since_1970(value))
    seconds, _ = read(value, order)
    return math.nan if seconds is None else seconds


def written(seconds: float) -> str:
    """As ISO 8601 in UTC, to the second. Midnight is the day alone."""
    earliest, latest = ((end - _EPOCH).total_seconds() for end in (datetime.min, datetime.max))
    moment = _EPOCH + timedelta(seconds=round(min(max(seconds, earliest), latest - 1)))
    return moment.isoformat(" ").removesuffix(" 00:00:00")


def epoch_unit(count: float) -> float:
    """Ticks a second of the clock that would read `count` at a plausible date."""
    return next((unit for unit in (1.0, 1e3, 1e6) if count < LATEST_SECONDS * unit), 1e9)


def join(day: object, clock: object) -> str | None:
    """One cell from two; None if either is missing, unless the date is a word such as Total."""
    text = str(day)[:10] if isinstance(day, date) else str(day)
    is_blank = cells.is_missing(text) or (cells.is_missing(clock) and split(text))
    return None if is_blank else f"{text} {clock}"


def split(text: str) -> tuple[DateParts, str] | None:
    """The three parts of a date as they are written, and whatever follows them."""
    match = len(text) <= _LONGEST and _DATE.fullmatch(" ".join(text.lower().split()))
    return ((match[1], match[2], match[3]), match[4] or "") if match else None


def own_order(parts: DateParts) -> Order | None:
    """The order that a long year or the name of a month shows."""
    if len(parts[0]) == 4 and parts[0].isdigit():
        return "ymd"
    return "mdy" if parts[0].isalpha() else "dmy" if parts[1].isalpha() else None


@lru_cache(maxsize=1024)
def days(parts: DateParts) -> dict[Order, float]:
    """The start of a date, in each order under which there is such a day."""
    found = {}
    for order in ORDERS:
        year, month, day = (parts[(own_order(parts) or order).index(letter)] for letter in "ymd")
        form = f"{'%Y' if len(year) > 2 else '%y'} {'%b' if month.isalpha() else '%m'} %d"
        with suppress(ValueError):
            start = datetime.strptime(f"{year} {month[:3]} {day}", form)
            found[order] = (start - _EPOCH).total_seconds()
    return found


@lru_cache(maxsize=4096)
def time_of_day(text: str) -> tuple[float | None, bool]:
    """Seconds from midnight UTC, and whether the zone is absent. Loggers also write 24:00."""
    if not (match := _CLOCK.fullmatch(text or "0")) or int(match[1]) > (12 if match[4] else 24):
        return _UNREAD
    hour, minute, second, half, utc, sign, zone_hour, zone_minute = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half == "pm")
    minutes = hours * 60 + int(minute) - int(sign + zone_hour) * 60 - int(sign + zone_minute)
    return minutes * 60 + float(second.replace(",", ".")), utc == sign == "0"


def _rewritten(text: str) -> str:
    """With the year before the time of day, where `date` and Java write it last."""
    return _YEAR_LAST.sub(r"\1 \3 \2", text) if text[:1].isalpha() else text


def _in_zone(text: str, zone: str, order: Order | None) -> tuple[float | None, bool]:
    """A time in a zone whose name does not settle its offset is as one without a zone."""
    seconds, local = read(text, order)
    ahead = zones.offset(zone, seconds) if local and seconds is not None else None
    return (seconds, local) if seconds is None or ahead is None else (seconds - ahead, False)


def _spelled(parts: DateParts, clock: str, order: Order | None) -> tuple[float | None, bool]:
    starts, (seconds, local) = days(parts), time_of_day(clock)
    if order is None and len(set(starts.values())) == 1:
        order = next(iter(starts))
    return (starts[order] + seconds, local) if order in starts and seconds is not None else _UNREAD
