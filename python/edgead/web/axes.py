"""Where a chart's ticks go, and what they say."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import count, takewhile
from typing import NamedTuple

import numpy as np

from edgead.data.rows import Floats

_MOST_TICKS = 10
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_TIME_STEPS = (
    *(unit * n for unit in (1, _MINUTE) for n in (1, 2, 5, 10, 15, 30)),
    *(_HOUR * n for n in (1, 2, 3, 6, 12)),
    *(_DAY * n for n in (1, 2, 4, 7, 14)),
)
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 1200)
_LONGEST_NUMBER = 9


class Tick(NamedTuple):
    at: float
    """In percent of the width from the left, or of the height from the top."""
    text: str


@dataclass(frozen=True)
class TimeAxis:
    """Seconds since 1970, or row numbers if it has no `zone`."""

    low: float
    high: float
    zone: tzinfo | None

    @property
    def length(self) -> float:
        return self.high - self.low or 1.0

    def percent(self, place: float) -> float:
        return round(min(max(100 * (place - self.low) / self.length, 0), 100), 2)

    @property
    def caption(self) -> str:
        if self.zone is None:
            return "By the device's rows"
        first, last = (datetime.fromtimestamp(end, self.zone) for end in (self.low, self.high))
        until = f"{last:%H:%M}" if last.date() == first.date() else f"{last:%Y-%m-%d %H:%M}"
        return f"{first:%Y-%m-%d %H:%M} to {until} {last:%Z}"

    @property
    def ticks(self) -> list[Tick]:
        if self.zone is None:
            rows = round_numbers(self.low, self.high, _MOST_TICKS)
            return [Tick(self.percent(row), f"{row:,.0f}") for row in rows if row.is_integer()]
        midnight = datetime.fromtimestamp(self.low, self.zone).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        if step := next((s for s in _TIME_STEPS if self.length / s < _MOST_TICKS), None):
            # A change of daylight saving time may lie between midnight and the first tick.
            first = max(0, int((self.low - midnight.timestamp() - _HOUR) // step))
            moments = (midnight + timedelta(seconds=step * n) for n in count(first))
        else:
            months = next(s for s in _MONTH_STEPS if self.length / (30 * _DAY * s) < _MOST_TICKS)
            moments = (
                midnight.replace(year=midnight.year + n // 12, month=n % 12 + 1, day=1)
                for n in count(0, months)
            )
        return [
            Tick(self.percent(each.timestamp()), _time_text(each, step))
            for each in takewhile(lambda each: each.timestamp() <= self.high, moments)
            if each.timestamp() >= self.low
        ]


def _time_text(moment: datetime, step: int | None) -> str:
    if step is None:
        return f"{moment:%Y}" if moment.month == 1 else f"{moment:%b}"
    if step < _MINUTE:
        return f"{moment:%H:%M:%S}"
    return f"{moment:%H:%M}" if moment.hour or moment.minute else f"{moment.day} {moment:%b}"


def round_numbers(low: float, high: float, most: int) -> Floats:
    """At most `most`, evenly spaced."""
    least = (high - low or 1.0) / most
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * n for n in (1, 2, 5, 10, 20) if power * n > least)
    return np.arange(math.ceil(low / step), math.floor(high / step) + 1, dtype=float) * step


def number_text(number: float) -> str:
    text = f"{number:.12g}"
    return text if len(text) <= _LONGEST_NUMBER else f"{number:.3g}"
