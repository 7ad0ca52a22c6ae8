"""When the rows of a log arrived, as far as their neighbours show.

A gateway checks a device's clock against its own. A log has only its order, so a row's time is
taken as its arrival, unless the rows around it show it to be wrong. Then the arrival is estimated
here, and `DeviceClock` judges the row as it would have live.
"""

from collections.abc import Callable, Mapping

import numpy as np

from edgead.align.clock import EARLIEST, MOST_SKEW
from edgead.data.rows import Floats, Indices, Mask, runs

_YEAR = 365 * 86_400
_LONGEST_STRAY = 120
"""Rows. A longer stretch that is out of place is more likely a file joined in the wrong order."""
_FIT = 2.5
"""Steps by which a stretch may be longer or shorter than the hole that it left."""


class Arrivals:
    """For one pass over a log. In a `long` one, lines that share a time are one moment."""

    def __init__(self, long: bool) -> None:
        self._long = long
        self._earliest_set = self._last = np.inf

    def of(self, claims: Floats, by_device: Callable[[], Mapping[str, Indices]]) -> Floats:
        """For the next rows, none without a time. Returns `claims` itself if all are believed."""
        unset = claims < EARLIEST
        self._earliest_set = claims.min(initial=self._earliest_set, where=~unset)
        # A log that runs through the year 2001 is simply old.
        unset &= EARLIEST + _YEAR < self._earliest_set < np.inf
        times = claims
        if unset.any() or (np.diff(claims) < -MOST_SKEW).any():
            times = claims.copy()
            for rows in by_device().values():
                if not unset[rows].all():
                    times[rows] = self._of_device(claims[rows], unset[rows])
                elif unset.all():
                    times[rows] = self._last + _step(claims[rows]) * np.arange(1, len(rows) + 1)
                else:  # other devices' rows tell the time
                    times[rows] = np.interp(rows, np.flatnonzero(~unset), claims[~unset])
        self._last = times[-1]
        return times

    def _of_device(self, claims: Floats, unset: Mask) -> Floats:
        if np.sign(np.diff(claims[~unset])).sum() < 0:  # newest first
            return self._of_device(claims[::-1], unset[::-1])[::-1]
        is_new = np.diff(claims, prepend=-np.inf) != 0 if self._long else np.ones(len(claims), bool)
        times, wrong = claims[is_new], unset[is_new]
        step = _step(times[~wrong])
        _fill(times, wrong, step)
        _fill(times, _strays(times, step), step)
        return np.asarray(times[is_new.cumsum() - 1])


def _step(times: Floats) -> float:
    steps = np.diff(times)
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else 1.0


def _strays(times: Floats, step: float) -> Mask:
    """Stretches that leap ahead or lag behind, after which the clock goes on as if they had not."""
    strays = np.zeros(len(times), bool)
    falls = np.flatnonzero(np.diff(times) < -MOST_SKEW) + 1
    for fall in falls.tolist() if len(falls) <= 1 + len(times) / 10 else ():
        if strays[fall - 1 : fall + 1].any():
            continue
        lagging = _leading(times[fall : fall + _LONGEST_STRAY + 1] < times[fall - 1])
        ahead = _leading(times[:fall][::-1][: _LONGEST_STRAY + 1] > times[fall])
        for start, stop in sorted([(fall, fall + lagging), (fall - ahead, fall)], key=np.ptp):
            if start > 0 and stop < len(times) and stop - start <= _LONGEST_STRAY:
                hole = (times[stop] - times[start - 1]) / step - 1
                if abs(hole - (stop - start)) <= _FIT:
                    strays[start:stop] = True
                    break
    return strays


def _leading(marks: Mask) -> int:
    return int(np.append(marks, False).argmin())


def _fill(times: Floats, wrong: Mask, step: float) -> None:
    """Up to the next right time, since a clock is lost in an outage and found soon after it."""
    for start, stop in runs(wrong):
        count = stop - start
        if stop == len(times):
            times[start:] = times[start - 1] + step * np.arange(1, count + 1)
        else:
            room = abs(times[stop] - times[start - 1]) / (count + 1) if start else step
            times[start:stop] = times[stop] - min(step, room) * np.arange(count, 0, -1)
