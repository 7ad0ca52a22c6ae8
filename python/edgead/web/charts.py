"""The charts of the live page and the report, as shapes for `templates/chart.html`.

All places are shares of the width and the height, so one drawing fits a phone, a desk and paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from edgead.data.results import THRESHOLD
from edgead.data.rows import Floats, Indices
from edgead.data.schema import Column, Role
from edgead.web.axes import Tick, TimeAxis, number_text, round_numbers
from edgead.web.thinning import breaks, thin

_WIDTH, _HEIGHT = 1000, 100
_BINS = 400
_MARGIN = 0.06
_LARGEST = 1e100
"""A broken sensor can send numbers whose difference overflows."""
_STATES_NAMED, _LONGEST_STATE = 6, 8
_LEAST_MARK = 0.4
_SCORE_CEILING = 100.0


class Mark(NamedTuple):
    """A stretch of the time axis, in percent."""

    start: float
    width: float
    tone: str

    @classmethod
    def of(cls, axis: TimeAxis, start: float, end: float, tone: str) -> "Mark":
        left = min(axis.percent(start), 100 - _LEAST_MARK)
        return cls(left, round(max(axis.percent(end) - left, _LEAST_MARK), 2), tone)


@dataclass(frozen=True)
class Panel:
    """One quantity. Its shapes are SVG paths."""

    title: str
    line: str = ""
    ticks: Sequence[Tick] = ()
    band: str = ""
    dots: str = ""
    note: str = ""


@dataclass(frozen=True)
class Chart:
    axis: TimeAxis
    panels: Sequence[Panel]
    marks: Sequence[Mark] = ()


def sensor_panel(
    axis: TimeAxis,
    column: Column,
    x: Floats,
    values: Floats,
    expected: Floats | None = None,
    dotted: tuple[float, float] = (0.0, 0.0),
) -> Panel:
    """`expected` is (rows, 2), with NaN where it is not known.

    Readings outside it get a dot between the places `dotted`.
    """
    if column.role is Role.STATE:
        return _state_panel(axis, column, x, values)
    title, values = column.name, values.clip(-_LARGEST, _LARGEST)
    expected = np.full((len(x), 2), np.nan) if expected is None else expected
    low, high = np.where(np.isnan(values), np.nan, expected.clip(-_LARGEST, _LARGEST).T)
    off = np.fmax(np.fmax(low - values, values - high), 0) * ((dotted[0] <= x) & (x <= dotted[1]))
    if column.role is Role.COUNTER and len(x) > 1:  # beside the total, a range is a hairline
        steps = np.diff(x, prepend=np.nan)
        pace = np.diff(values, prepend=np.nan) / np.where(steps > 0, steps, np.nan)
        shift = pace * np.nanmin(steps, initial=np.inf, where=steps > 0) - values
        title, values, low, high = f"increase of {title}", values + shift, low + shift, high + shift
    if not np.isfinite(values).any():
        return Panel(title)
    shown = np.concatenate([values, low, high])
    bottom, top = _with_margin(float(np.nanmin(shown)), float(np.nanmax(shown)))
    y, lows, highs = (_HEIGHT * (top - each) / (top - bottom) for each in (values, low, high))
    worst = thin(x, np.where(off > 0, off, np.nan), _BINS)
    kept = np.union1d(thin(x, y, _BINS), worst[np.isfinite(y[worst])])
    across = _across(axis, x)
    return Panel(
        title,
        _line(across, y, _pieces(axis, x, y, kept)),
        [
            Tick(round(100 * (top - each) / (top - bottom), 1), number_text(each))
            for each in round_numbers(bottom, top, 5).tolist()
        ],
        "".join(
            f"M{_points(across[own], highs[own])} {_points(across[own[::-1]], lows[own[::-1]])}Z"
            for own in _pieces(axis, x, lows, kept[np.isfinite(lows[kept])])
        ),
        _line(across, y, list(kept[off[kept] > 0, None])),
    )


def score_panel(axis: TimeAxis, x: Floats, scores: Floats) -> Panel:
    """Linear up to the threshold, halfway up, and then logarithmic."""

    def height(score: Floats) -> Floats:
        times = score / THRESHOLD
        above = np.log(times.clip(1, _SCORE_CEILING)) / np.log(_SCORE_CEILING)
        return np.asarray(_HEIGHT * (1 - (np.minimum(times, 1) + above) / 2))

    y, levels = height(scores), THRESHOLD * np.array([0, 1, 10, _SCORE_CEILING])
    ticks = [Tick(at, f"{level:g}") for at, level in zip(height(levels), levels, strict=True)]
    kept = thin(x, y, 2 * _BINS)
    return Panel("score", _line(_across(axis, x), y, _pieces(axis, x, y, kept)), ticks)


def _state_panel(axis: TimeAxis, column: Column, x: Floats, values: Floats) -> Panel:
    seen = np.unique(values[np.isfinite(values)])
    places = _HEIGHT * (1 - (np.arange(len(seen)) + 0.5) / max(len(seen), 1))
    y = np.where(np.isfinite(values), np.append(places, np.nan)[seen.searchsorted(values)], np.nan)
    names = [column.states[int(each)] if each >= 0 else "(new)" for each in seen.tolist()]
    ticks = [
        Tick(round(at, 1), name if len(name) <= _LONGEST_STATE else f"{name[:7]}…")
        for at, name in zip(places.tolist(), names, strict=True)
    ]
    across, pieces = _across(axis, x), _pieces(axis, x, y, thin(x, y, _BINS))
    steps = ((across[own].repeat(2)[1:], y[own].repeat(2)[:-1]) for own in pieces)
    line = "".join(f"M{_points(*each)}h0" for each in steps)
    return Panel(column.name, line, ticks[:: -(-len(ticks) // _STATES_NAMED) or 1])


def _with_margin(low: float, high: float) -> tuple[float, float]:
    is_flat = high - low <= max(1e-12 * abs(high), 1 / _LARGEST)
    margin = max(abs(high) / 100, 1e-3) if is_flat else _MARGIN * (high - low)
    return low - margin, high + margin


def _across(axis: TimeAxis, x: Floats) -> Floats:
    return _WIDTH * (x - axis.low) / axis.length


def _pieces(axis: TimeAxis, x: Floats, y: Floats, kept: Indices) -> list[Indices]:
    """The unbroken runs of the points that are kept."""
    numbers = breaks(x, y, axis.length / _BINS).cumsum()[kept]
    return np.split(kept, np.flatnonzero(np.diff(numbers)) + 1) if len(kept) else []


def _line(x: Floats, y: Floats, pieces: list[Indices]) -> str:
    """A piece of one point shows as a dot."""
    return "".join(f"M{_points(x[own], y[own])}h0" for own in pieces)


def _points(x: Floats, y: Floats) -> str:
    return " ".join(map("{:.1f} {:.1f}".format, x.tolist(), y.tolist()))
