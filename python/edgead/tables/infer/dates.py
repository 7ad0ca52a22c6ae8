"""Reads a table's time column, however its dates are spelled."""

import logging
import math
import operator
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise, repeat
from typing import Any, Literal

import numpy as np

from edgead.data import cells, date_parts, times, zones
from edgead.data.errors import DataError
from edgead.data.rows import Floats
from edgead.data.times import ORDERS, DateParts, Order
from edgead.tables.table import Cells, Chunk, Table, is_numeric, size

_DAY = 86400
_SERIAL_1970 = 25569
_SERIALS = (32874, 73051)  # a spreadsheet's days from 1990 to 2100
_EPOCHS_FROM = 3e8
_EARLIEST = -2e9

logger = logging.getLogger(__name__)


def holds_dates(column: Cells) -> bool:
    """Whether most of a column's values are dates, with or without a time of day."""
    if column.dtype.kind != "O":
        return column.dtype.kind == "M"
    return _mostly(_is_date(value) for value in _some(column))


def holds_clock_times(column: Cells) -> bool:
    """Whether most of a column's values are times of day, such as 18:00 or 18.00.00."""
    texts = (cells.fold(str(value)) for value in _some(column) if cells.number(value) is None)
    return not is_numeric(column) and _mostly(
        (times.time_of_day(_zoneless(text))[0] is not None for text in texts),
        len(_some(column)) // 2,
    )


def holds_whole_days(column: Cells) -> bool:
    if column.dtype.kind == "M":
        return bool((column == column.astype("datetime64[D]")).all())
    dates = filter(None, (times.split(str(value)) for value in _some(column)))
    return all(times.time_of_day(clock)[0] == 0 for _, clock in dates)


def counts_dates(name: str, column: Cells) -> bool:
    """Whether a column's numbers are plausible as dates, rather than as time elapsed."""
    return _numeric_scale(name, column) not in (None, "elapsed")


def date_order(name: str, column: Cells, given: Order | None) -> Order | None:
    """Of the day, month and year in a column of dates. Raises DataError if that is unclear."""
    return TimeColumn(_OneColumn(name, column), (name,), given, None).order


class _OneColumn(Table):
    def __init__(self, name: str, column: Cells) -> None:
        super().__init__(name)
        self._column = column

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        yield {self.name: self._column}


class TimeColumn:
    """Seconds since 1970 from a time column, or from those that hold its parts."""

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
        self.timezone = "UTC"
        """In which times without a zone are read."""
        self._warn_of_zone()

    def _warn_of_zone(self) -> None:
        for cell in _some(self._cells(self._table.head))[:1]:
            named = zones.split(cell.strip()) if isinstance(cell, str) else None
            if named and times.read(cell, self.order)[1]:
                logger.warning(
                    "%s: the name %r does not settle a time zone, so times are read as if they had "
                    "none; to place them, write an offset such as -06:00",
                    *(self._table.name, named[1]),
                )

    @property
    def is_wall_clock(self) -> bool:
        """Whether its times have no zone."""
        column = self._cells(self._table.head)
        if column.dtype.kind == "M" or self._scale:
            return self._scale in (None, "serial", "compact") and not self._typed_zone
        return all(times.read(cell, self.order)[1] for cell in _some(column)[:1])

    @property
    def _typed_zone(self) -> str | None:
        return self._table.zones.get(self._columns[0])

    def zone_hint(self) -> zones.Hint:
        """What the first time says of the site's zone."""
        column = self._cells(self._table.head)
        if self.is_wall_clock or self._scale or not (first := _some(column)):
            return None
        if column.dtype.kind == "M":
            seconds = float(np.nanmin(times.since_1970(column)))
            return zones.hint(
                f"{datetime.fromtimestamp(seconds, UTC):%F %R} {self._typed_zone}", seconds
            )
        return zones.hint(str(first[0]), times.read(first[0], self.order)[0])

    def contradicts(self, zone: str) -> bool:
        """Whether it has times without a zone that the clocks there never showed."""
        if not self.is_wall_clock or not zones.changes(zone)[0]:
            return False
        parts = [self.read(each, 0, strict=False) for each in self._table.chunks(self.text_columns)]
        return zones.runs_through_a_change(np.concatenate(parts), zone)

    def read(self, chunk: Chunk, first_row: int, strict: bool = True) -> Floats:
        """NaN for a blank cell and, unless `strict`, for one that is not a time."""
        column = self._cells(chunk)
        if column.dtype.kind == "M":
            zone = "UTC" if self._typed_zone else self.timezone
            return zones.from_wall_clock(times.since_1970(column), zone)
        if self._scale in (None, "compact"):
            seconds = self._parse_all(column.tolist())
        else:
            seconds = self._scaled(_numbers(column))
        wrong = (seconds < _EARLIEST) | (seconds > times.LATEST_SECONDS)
        if strict and wrong.any():
            row = int(wrong.argmax())
            cell = str(column[row]).strip()[:60]
            raise DataError(
                f"row {first_row + row + 1} of {self._table.name} has {cell!r} "
                f"in column {self._columns[0]!r}, which is not a time; write it like "
                "2026-03-14 10:00:00, remove the row, or check --time and --dates"
            )
        seconds[wrong] = np.nan
        return seconds

    def _cells(self, chunk: Chunk) -> Cells:
        blank = np.full(size(chunk), None)
        first, *rest = (chunk.get(name, blank) for name in self._columns)
        if not rest:
            return first
        days = first.astype("datetime64[D]") if first.dtype.kind == "M" else first
        rows = zip(days.tolist(), *(part.tolist() for part in rest), strict=True)
        return np.array([date_parts.joined(self._columns, row) for row in rows], object)

    def _scaled(self, counts: Floats) -> Floats:
        if self._scale == "serial":
            return zones.from_wall_clock(np.round((counts - _SERIAL_1970) * _DAY, 3), self.timezone)
        if self._scale == "epoch" and np.isfinite(counts).any():
            return counts / times.epoch_unit(float(np.median(counts[np.isfinite(counts)])))
        return counts

    def _parse_all(self, values: list[Any]) -> Floats:
        if self._scale is None:
            with suppress(TypeError, ValueError):  # ISO 8601 throughout needs no Python per cell
                moments = list(map(datetime.fromisoformat, values))
                origin = datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)
                spans = map(operator.sub, moments, repeat(origin))
                seconds = np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(values))
                return seconds if origin.tzinfo else zones.from_wall_clock(seconds, self.timezone)
        return np.array(list(map(self._parse, values)), np.float64)

    def _parse(self, value: object) -> float:
        """NaN for a blank and infinity for what is not a time."""
        seconds, local = times.read(cells.state(value) if self._scale else value, self.order)
        # A bare number among dates is a fault, such as a total; not seconds since 1970.
        if seconds is not None and (local or seconds > _EPOCHS_FROM or cells.number(value) is None):
            return zones.from_wall_clock(seconds, self.timezone) if local else seconds
        return math.nan if cells.is_missing(value) else math.inf

    def _settle_order(self, usual: Order | None) -> Order | None:
        """The one order in which the dates make sense, read as far as it takes to tell."""
        if self._scale is not None or not any(self._open_dates(self._table.head)):
            return None
        orders, dates = list(ORDERS), dict[DateParts, None]()
        for chunk in self._table.chunks(self._columns):
            for parts in self._open_dates(chunk):
                dates[parts] = None
                orders = [order for order in orders if order in times.days(parts)] or orders
            if len(orders := _steadiest_years(orders, list(dates))) == 1:
                return orders[0]
        if usual in orders:
            return usual
        for parts in dates:
            if len(set(map(times.days(parts).get, orders))) > 1:
                raise DataError(
                    f"dates such as {'/'.join(parts)} in column {self._columns[0]!r} of "
                    f"{self._table.name} could be {' or '.join(ORDERS[o] for o in orders)}; "
                    f"pass {' or '.join(f'--dates {order}' for order in orders)}"
                )
        return orders[0]

    def _open_dates(self, chunk: Chunk) -> Iterator[DateParts]:
        """The different dates whose spelling does not show their order."""
        column = chunk.get(self._columns[0], np.empty(0))
        if column.dtype.kind == "O":
            # Cells that agree up to their first colon have the same date.
            hours = {cell.partition(":")[0]: cell for cell in column if isinstance(cell, str)}
            found = dict(filter(None, map(times.split, hours.values())))
            yield from (parts for parts in found if times.own_order(parts) is None)


def _steadiest_years(orders: list[Order], dates: list[DateParts]) -> list[Order]:
    """With years of two digits, the part of a date that changes most often is not the year."""
    if "ymd" not in orders or len(orders) == 1:
        return orders
    first, middle, last = (sum(a[i] != b[i] for a, b in pairwise(dates)) for i in range(3))
    if last < max(first, middle):
        return [order for order in orders if order != "ymd"]
    return ["ymd"] if last > max(first, middle) else orders


def _zoneless(text: str) -> str:
    return (zones.split(text) or (text,))[0]


def _is_date(value: object) -> bool:
    if not isinstance(value, str) or cells.number(value) is not None:
        return isinstance(value, date)
    parts, clock = times.split(value) or ((), "")
    if parts and not clock and len(parts[2]) < 4 and "." in value and min(map(len, parts)) == 1:
        return False  # a version, such as 1.2.30
    return any(times.read(value, order)[0] is not None for order in ORDERS)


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
    if all(times.COMPACT.fullmatch(f"{count:.15g}") for count in counts):
        return "compact"
    middle = float(np.median(counts))
    if middle / times.epoch_unit(middle) > _EPOCHS_FROM:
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


def _some(column: Cells) -> list[object]:
    return [value for value in column[:20].tolist() if not cells.is_missing(value)]


def _mostly(verdicts: Iterable[bool], at_least: int = 1) -> bool:
    votes = list(verdicts)
    return sum(votes) >= max(at_least, len(votes) // 2 + 1)
