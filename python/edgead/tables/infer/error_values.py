"""Finds the values that a sensor sends in place of a reading, such as 85, -127 and 65535."""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, runs

_USUAL = (
    *(85, 185, -127, -196.6),  # a DS18B20 that has just been reset or is cut off, in °C and °F
    *(-1, -99, -200, -999, -9999, -99999, -99.9, -99.99, -999.9, -999.25, -999.99),
    *(999, 9999, 99999, 999.9, 9999.9),
    *(127, -128, 255, 32767, -32767, -32768, 65534, 65535, 2**31 - 1, -(2**31), 2**32 - 1),
    *(3276.7, -3276.8, 6553.5, 327.67, -327.68, 655.35),  # those of 16 bits, scaled
)
_OUTERMOST = 4
_FEWEST_OTHERS, _VARIED = 3, 10
_LARGEST_SHARE, _LARGEST_SHARE_OF_VARIED, _LARGEST_UNUSUAL_SHARE = 0.25, 0.6, 0.15
_FAR, _LEAP, _SHORT_RUN = 5, 20, 3


def error_values(series: Floats, ordered: bool) -> dict[float, int]:
    """How often each comes. It recurs exactly, and lies far from every other value.

    Honest values can do so too: 0 when a pump is off, or a setpoint. So a value that is not a
    usual code counts only in a stream, in brief runs, and further out.
    """
    values, counts = np.unique(series, return_counts=True)
    with np.errstate(over="ignore"):
        is_usual = np.isin(values.astype(np.float32), np.array(_USUAL, np.float32))
    others = values[~is_usual]
    if len(others) < _FEWEST_OTHERS:
        return {}
    trim = min(_OUTERMOST, len(others) // 4)
    low, high = others[trim], others[-1 - trim]
    is_varied = len(others) >= _VARIED
    is_outside = (values < low) | (values > high)
    found = {}
    for index in np.flatnonzero(is_outside & (counts > 1) & (values != 0)).tolist():
        value, share = values.item(index), counts[index] / len(series)
        distance = np.abs(others[others != value] - value).min()
        if is_usual[index]:
            most = _LARGEST_SHARE_OF_VARIED if is_varied and ordered else _LARGEST_SHARE
            leaps = ordered and is_varied and _is_leapt_to(series, series == value, distance)
            is_error = share <= most and (distance > high - low or leaps)
        else:
            is_far = is_varied and distance > _FAR * (high - low) and counts[index] > 2
            is_error = ordered and is_far and share <= _LARGEST_UNUSUAL_SHARE
            is_error = is_error and _is_brief(series == value)
        if is_error:
            found[value] = int(counts[index])
    return found


def _is_leapt_to(series: Floats, marks: NDArray[np.bool_], distance: float) -> bool:
    """Whether a signal that ranges widely, but in small steps, never passes near the value."""
    steps = np.abs(np.diff(series[~marks]))
    return bool(distance > _LEAP * np.median(steps[steps > 0]))


def _is_brief(marks: NDArray[np.bool_]) -> bool:
    return bool(np.median([stop - start for start, stop in runs(marks)]) <= _SHORT_RUN)
