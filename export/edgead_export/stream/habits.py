"""How finely a column moves and where it rests, judged by what it did in training."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats
from edgead.data.schema import Column, Role
from edgead.detect.stream.model import Habits

_MARGIN = 3


def learn_habits(column: Column, values: Floats, series: NDArray[np.int32]) -> Habits:
    values = np.where(np.isfinite(values), values, np.inf)  # unlike NaN, this equals itself
    begins = np.ones(len(values), bool)
    begins[1:] = (values[1:] != values[:-1]) | (series[1:] != series[:-1])
    levels = values[begins]
    lengths = np.diff(np.flatnonzero(begins), append=len(values))
    missing = np.isinf(levels)
    levels, lengths = levels[~missing], lengths[~missing]
    if column.role is Role.STATE or not len(levels):
        return Habits()
    habits = partial(Habits, signed=bool(levels.min() < 0))
    if len(distinct := np.unique(levels)) == 1:
        return habits(resolution=_last_digit(distinct[0]))

    # A pump's zero: the one value on which the column rests far longer than on any other.
    longest = levels[lengths.argmax()]
    others = lengths[levels != longest]
    rests = lengths.max() > _MARGIN * others.max() or (longest == 0 and lengths.max() > 2)
    rests = rests and column.role is Role.MEASUREMENT  # a counter may idle on any total
    steps = np.abs(np.diff(levels))
    return habits(
        resolution=float(np.diff(distinct).min()),
        step=float(np.median(steps[steps > 0])),
        rest=float(longest) if rests else None,
        varies=True,
    )


def _last_digit(constant: float) -> float:
    """Rounding to this place or a finer one leaves the constant as it is."""
    return next((10.0**-k for k in range(-2, 12) if round(constant, k) == constant), 0.0)
