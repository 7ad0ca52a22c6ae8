"""Reads a table's time column, however its dates are spelled."""

import math
import operator
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from itertools import pairwise, repeat
from typing import Any, Literal

import numpy as np

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.rows import Floats
from edgead.tables.table import Cells, Chunk, Table, distinct, is_numeric

Order = Literal["dmy", "mdy", "ymd"]
DateParts = tuple[str, str, str]

_DAY = 86400
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_PART = r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{_PART}[-/. ]+{_PART}[-/., ]+(\d{{1,4}})"
    r"(?:(?:[t_]|,? )(.+))?"
)
_CLOCK = re.compile(
    r"(\d\d?)(?:[:.](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?)? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?"
)
_COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:(\d\d)(\d\d)(\d\d)?)?")
_ORDERS: dict[Order, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_SERIAL_1970 = 25569
_SERIALS = (32874, 73051)  # a spreadsheet's days from 1990 to 2100
_EPOCHS_FROM = 3e8
_SECONDS = (-2e9, 1e11)


def holds_dates(column: Cells) -> bool:
    """Whether most of a column's values are dates, with or without a time of day."""
    if column.dtype.kind != "O":
        return column.dtype.kind == "M"
    return _mostly(_is_date(value) for value in _some(column))


def holds_clock_times(column: Cells) -> bool:
    """Whether most of a column's values are times of day, such as 18:00 or 18.00.00."""
    texts = (cells.fold(str(value)) for value in _some(column) if cells.number(value) is None)
    return not is_numeric(column) and _mostly(
        (_time_of_day(text) is not None for text in texts), at_least=len(_some(column)) // 2
    )


def holds_whole_days(column: Cells) -> bool:
    if column.dtype.kind == "M":
        return bool((column == column.astype("datetime64[D]")).all())
    matches = (_DATE.fullmatch(cells.fold(str(value))) for value in _some(column))
    return all(not match or not _time_of_day(match[4] or "") for match in matches)


def counts_dates(name: str, column: Cells) -> bool:
    """Whether a column's numbers are plausible as dates, rather than as time elapsed."""
    return _numeric_scale(name, column) not in (None, "elapsed")


class TimeColumn:
    """Seconds since 1970 from a time column, or from a date and a time column."""

    def __init__(
        self, table: Table, columns: tuple[str, ...], order: Order | None, usual: Order | None
    ) -> None:
        """`order` is the user's word on the dates; `usual` settles those that could be either."""
        self._table = table
        self._columns = columns
        first = table.head.get(columns[0], np.empty(0))
        self._scale = _numeric_scale(columns[0], first) if len(columns) == 1 else None
        self.order = order or self._settle_order(usual)
        self.text_columns = columns if self._scale in (None, "compact") else ()

    def read(self, chunk: Chunk, first_row: int, strict: bool = True) -> Floats:
        """NaN for a blank cell and, unless `strict`, for one that is not a time."""
        column = self._cells(chunk)
        if column.dtype.kind == "M":
            return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "s"), np.float64)
        if self._scale in (None, "compact"):
            times = self._parse_all(column.tolist())
        else:
            times = self._scaled(_numbers(column))
        wrong = (times < _SECONDS[0]) | (times > _SECONDS[1])
        if strict and wrong.any():
            row = int(wrong.argmax())
            cell = str(column[row]).strip()[:60]
            raise DataError(
                f"row {first_row + row + 1} of {self._table.name} has {cell!r} "
                f"in column {self._columns[0]!r}, which is not a time; write it like "
                "2026-03-14 10:00:00, remove the row, or check --time and --dates"
            )
        times[wrong] = np.nan
        return times

    def _cells(self, chunk: Chunk) -> Cells:
        blank = np.full(len(next(iter(chunk.values()))), None)
        first, *rest = (chunk.get(name, blank) for name in self._columns)
        if not rest:
            return first
        pairs = zip(_texts(first), _texts(rest[0]), strict=True)
        return np.array([day and clock and f"{day} {clock}" for day, clock in pairs], object)

    def _scaled(self, counts: Floats) -> Floats:
        if self._scale == "serial":
            return np.round((counts - _SERIAL_1970) * _DAY, 3)
        if self._scale == "epoch" and np.isfinite(counts).any():
            return counts / cells.epoch_unit(float(np.median(counts[np.isfinite(counts)])))
        return counts

    def _parse_all(self, values: list[Any]) -> Floats:
        if self._scale is None:
            with suppress(TypeError, ValueError):  # ISO 8601 throughout needs no Python per cell
                moments = list(map(datetime.fromisoformat, values))
                origin = datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)
                spans = map(operator.sub, moments, repeat(origin))
                return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(values))
        return np.array(list(map(self._parse, values)), np.float64)

    def _parse(self, value: object) -> float:
        """NaN for a blank and infinity for what is not a time."""
        if self._scale == "compact":
            match = _COMPACT.fullmatch(cells.state(value) or "")
            value = "{}-{}-{} {}:{}:{}".format(*match.groups("00")) if match else value
        if self.order is None or not isinstance(value, str):
            # A bare number among dates is a fault, such as a total; not seconds since 1970.
            seconds = cells.time(value)
            if seconds is not None and (seconds > _EPOCHS_FROM or cells.number(value) is None):
                return seconds
        if match := _DATE.fullmatch(" ".join(str(value).lower().split())):
            day = _day(match.group(1, 2, 3), self.order)
            clock = _time_of_day(match[4] or "")
            if day is not None and clock is not None:
                return day + clock
        if cells.is_missing(value):
            return math.nan
        return (cells.time(value) if cells.number(value) is None else None) or math.inf

    def _settle_order(self, usual: Order | None) -> Order | None:
        """The one order in which the dates make sense, read as far as it takes to tell."""
        if self._scale is not None or not any(self._open_dates(self._table.head)):
            return None
        orders, dates = list(_ORDERS), dict[DateParts, None]()
        for chunk in self._table.chunks(self._columns):
            for parts in self._open_dates(chunk):
                dates[parts] = None
                orders = [order for order in orders if _day(parts, order) is not None] or orders
            if len(orders := _steadiest_years(orders, list(dates))) == 1:
                return orders[0]
        if usual in orders:
            return usual
        for parts in dates:
            if len({_day(parts, order) for order in orders}) > 1:
                raise DataError(
                    f"dates such as {'/'.join(parts)} in column {self._columns[0]!r} of "
                    f"{self._table.name} could be {' or '.join(_ORDERS[o] for o in orders)}; "
                    f"pass {' or '.join(f'--dates {order}' for order in orders)}"
                )
        return orders[0]

    def _open_dates(self, chunk: Chunk) -> Iterator[DateParts]:
        """The different dates whose spelling does not show their order."""
        column = chunk.get(self._columns[0], np.empty(0))
        if column.dtype.kind == "O":
            # Cells that agree up to their first colon have the same date.
            hours = {cell.partition(":")[0]: cell for cell in column if isinstance(cell, str)}
            texts = map(cells.fold, hours.values())
            found = (match.group(1, 2, 3) for match in map(_DATE.fullmatch, texts) if match)
            for first, second, third in dict.fromkeys(found):
                if _own_order((first, second, third)) is None:
                    yield first, second, third


def _steadiest_years(orders: list[Order], dates: list[DateParts]) -> list[Order]:
    """With years of two digits, the part of a date that changes most often is not the year."""
    if "ymd" not in orders or len(orders) == 1:
        return orders
    first, middle, last = (sum(a[i] != b[i] for a, b in pairwise(dates)) for i in range(3))
    if last < max(first, middle):
        return [order for order in orders if order != "ymd"]
    return ["ymd"] if last > max(first, middle) else orders


def _own_order(parts: DateParts) -> Order | None:
    if len(parts[0]) == 4 and parts[0].isdigit():
        return "ymd"
    return "mdy" if parts[0].isalpha() else "dmy" if parts[1].isalpha() else None


@lru_cache(maxsize=1024)
def _day(parts: DateParts, order: Order | None) -> float | None:
    """The start of a date, or None if there is no such date."""
    if (order := _own_order(parts) or order) is None:
        return None
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    try:
        century = {4: 0, 2: 1900 if year >= "70" else 2000}[len(year)]
        number = _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month)
        return cells.time(date(century + int(year), number, int(day)))
    except (KeyError, ValueError):
        return None


@lru_cache(maxsize=4096)
def _time_of_day(text: str) -> float | None:
    """Seconds from midnight UTC, or None if the text is not a time of day."""
    if not (match := _CLOCK.fullmatch(text or "0")):
        return None
    hour, minute, second, half, sign, zone_hour, zone_minute = match.groups("0")
    hours, seconds = int(hour), float(second.replace(",", "."))
    if hours > (24 if half == "0" else 12) or int(minute) > 59 or seconds >= 61:
        return None
    if half != "0":
        hours = hours % 12 + 12 * (half == "pm")
    zone = (int(zone_hour) * 60 + int(zone_minute)) * (-1 if sign == "-" else 1)
    return (hours * 60 + int(minute) - zone) * 60 + seconds


def _is_date(value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, date)
    if cells.number(value) is not None:
        return False
    if match := _DATE.fullmatch(cells.fold(value)):
        parts = (match[1], match[2], match[3])
        if not match[4] and len(parts[2]) < 4 and "." in value and min(map(len, parts)) == 1:
            return False  # a version, such as 1.2.30
        if any(_day(parts, order) is not None for order in _ORDERS):
            return _time_of_day(match[4] or "") is not None or cells.time(value) is not None
    return cells.time(value) is not None


def _numeric_scale(
    name: str, column: Cells
) -> Literal["epoch", "serial", "compact", "elapsed"] | None:
    """What the numbers of a time column count, or None if it does not hold numbers."""
    if column.dtype.kind in "Mb":
        return None
    numbers = _numbers(column)
    counts = numbers[np.isfinite(numbers)]
    if len(counts) <= np.isinf(numbers).sum():
        return None
    if all(_COMPACT.fullmatch(f"{count:.15g}") for count in counts):
        return "compact"
    middle = float(np.median(counts))
    if middle / cells.epoch_unit(middle) > _EPOCHS_FROM:
        return "epoch"
    # Seconds elapsed can be as large as a spreadsheet's days, but have few decimals.
    has_clock = np.abs(counts - counts.round(3)).max() > 1e-6
    is_serial = _SERIALS[0] < middle < _SERIALS[1] and (has_clock or "date" in cells.fold(name))
    return "serial" if is_serial else "elapsed"


def _numbers(column: Cells) -> Floats:
    """NaN for a blank and infinity for what is not a number."""
    if is_numeric(column):
        return column.astype(np.float64)
    numbers = (cells.number(value) for value in column.tolist())
    return np.array([math.inf if number is None else number for number in numbers], np.float64)


def _texts(column: Cells) -> list[str | None]:
    values, codes = distinct(column.astype("datetime64[D]") if column.dtype.kind == "M" else column)
    days = (value.date() if isinstance(value, datetime) else value for value in values)
    texts = [None if cells.is_missing(value) else str(value).strip() for value in days]
    return [texts[code] for code in codes.tolist()]


def _some(column: Cells) -> list[object]:
    return [value for value in column[:20].tolist() if not cells.is_missing(value)]


def _mostly(verdicts: Iterable[bool], at_least: int = 1) -> bool:
    votes = list(verdicts)
    return sum(votes) >= max(at_least, len(votes) // 2 + 1)
