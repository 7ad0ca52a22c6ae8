"""One time from several cells: a date and a time of day, or a year, a month, a day and so on."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache

from edgead.data import cells, times

_NAMES = {
    "year": ("year", "yr", "yyyy", "yy", "jahr"),
    "month": ("month", "mon", "mo", "mnth", "monat"),
    "day": ("day", "dd", "dy", "dayofmonth", "tag"),
    "yearday": ("doy", "dayofyear", "yday", "julianday", "jday"),
    "hour": ("hour", "hr", "hh", "hourofday", "hourending", "stunde"),
    "minute": ("minute", "min", "mn", "mi"),
    "second": ("second", "sec", "ss", "sekunde"),
}
_PARTS = {name: part for part, names in _NAMES.items() for name in names}


@lru_cache(maxsize=4096)
def part_of(name: str) -> str | None:
    """The part of a time that a column is named for. MM is a month, and mm a minute."""
    letters = re.sub(r"(?i)[\W_]+|utc$", "", name.strip(" )]"))
    return {"MM": "month", "mm": "minute"}.get(letters) or _PARTS.get(letters.lower())


def joined(names: Sequence[str], values: Sequence[object]) -> object:
    """The cell that these time columns would be as one. None if a part is missing."""
    if len(names) == 1:
        return values[0]
    parts = {part_of(name): value for name, value in zip(names, values, strict=True)}
    if "year" not in parts:
        day = values[0]
    elif any(cells.is_missing(parts.get(part, 1)) for part in ("year", "month", "day", "yearday")):
        return None
    else:
        day = _date(parts)
    # The time of day is in whole numbers, or else is written out in the last column.
    if "hour" in parts and cells.number(parts["hour"]) is not None:
        clock = [cells.state(parts.get(part, 0)) for part in ("hour", "minute", "second")]
        return times.join(day, None if None in clock else ":".join(map(_padded, clock)))
    has_clock = "year" not in parts or part_of(names[-1]) in (None, "hour")
    return times.join(day, values[-1]) if has_clock else day


def _padded(number: str | None) -> str:
    whole, point, decimals = str(number).partition(".")
    return whole.zfill(2) + point + decimals


def _date(parts: dict[str | None, object]) -> str:
    year = str(cells.state(parts["year"]))
    if year.isdigit() and len(year) <= 2:
        year = str(int(year) + (1900 if int(year) >= 69 else 2000))
    if "month" in parts:
        return "-".join([year, *(_padded(cells.state(parts[part])) for part in ("month", "day"))])
    count = str(cells.state(parts.get("yearday", parts.get("day"))))
    try:
        return (date(int(year), 1, 1) + timedelta(int(count) - 1)).isoformat()
    except (ValueError, OverflowError):
        return f"{year} day {count}"  # which is refused as a time, and shown as it is
