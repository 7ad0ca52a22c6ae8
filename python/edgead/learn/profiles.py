"""How a column is to be read, judged by what it did in training."""

import math
from itertools import pairwise

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edgead.data.rows import Floats
from edgead.data.schema import Column, Role
from edgead.detect.stream.model import ColumnProfile, Transform
from edgead.tables.infer import names

_REST_MARGIN = 3
_FEWEST = 50
_TWO_LEVELS, _AT_REST = 0.85, 0.3
"""A switching column has that much of its variance between two levels, or of its rows at rest."""
_LOPSIDED, _DECADE, _ONE_HEAP = 3, 10, 0.78
_STRAIGHT, _PARTS = 0.85, 6
"""A trend has that much of its variance along a line, and moves one way through all its parts."""
_TREND_MEMORY = 1 / 8
"""Of the training log, that a trend's level is averaged over."""
_ANGLE_ALPHA = 1 / 30
_LEAST_STEP = 0.002
"""Of a constant, such as 3,000 mV, whose last digits say nothing of its steps."""
_RARE_ZEROS = 0.05


def profile_column(
    column: Column, values: Floats, series: NDArray[np.int32], periods: Floats, is_angle: bool
) -> ColumnProfile:
    """`periods` is each row's time, in periods."""
    if column.role is Role.STATE:
        return ColumnProfile(switches=True)
    profile = _plain_profile(column, values, series)
    known = np.isfinite(values)
    values, series, periods = values[known], series[known], periods[known]
    if is_angle or (profile.varies and _is_angle(column, values)):
        turn = 2 * math.pi if 1 < np.abs(values).max(initial=0) < 6.3 else 360.0
        low = -turn / 2 * profile.signed
        return replace(profile, transform=Transform.ANGLE, low=low, turn=turn, alpha=_ANGLE_ALPHA)
    if column.role is Role.COUNTER or not profile.varies or len(values) < _FEWEST:
        return profile
    bounds = [0, *np.flatnonzero(np.diff(series)) + 1, len(values)]
    parts = [slice(*pair) for pair in pairwise(bounds) if pair[1] - pair[0] >= _FEWEST]
    slopes = [_slope(values[part], periods[part]) for part in parts]
    if 2 * np.count_nonzero(slopes) > len(slopes):
        alpha = 1 / (_TREND_MEMORY * np.median([part.stop - part.start for part in parts]))
        return replace(
            profile, transform=Transform.TREND, slope=float(np.median(slopes)), alpha=float(alpha)
        )
    if _switches(values):
        return replace(profile, switches=True)
    zeros = np.mean(values == 0)
    if zeros <= _RARE_ZEROS and _is_heavy_tailed(others := values[values != 0]):
        # Where zeros are usual, one counts as the least of the other values.
        return replace(
            profile, transform=Transform.LOGARITHM, low=float(others.min()) / (1 if zeros else 1000)
        )
    return profile


def _plain_profile(column: Column, values: Floats, series: NDArray[np.int32]) -> ColumnProfile:
    """How finely a column moves and where it rests."""
    values = np.where(np.isfinite(values), values, np.inf)  # unlike NaN, this equals itself
    begins = np.ones(len(values), bool)
    begins[1:] = (values[1:] != values[:-1]) | (series[1:] != series[:-1])
    levels = values[begins]
    lengths = np.diff(np.flatnonzero(begins), append=len(values))
    missing = np.isinf(levels)
    levels, lengths = levels[~missing], lengths[~missing]
    if not len(levels):
        return ColumnProfile()
    distinct, signed = np.unique(levels), bool(levels.min() < 0)
    if len(distinct) == 1:
        return ColumnProfile(resolution=_unit_of(column, distinct.item(0)), signed=signed)

    # A pump's zero: the one value on which the column rests far longer than on any other.
    longest = levels[lengths.argmax()]
    others = lengths[levels != longest]
    rests = lengths.max() > _REST_MARGIN * others.max() or (longest == 0 and lengths.max() > 2)
    rests = rests and column.role is Role.MEASUREMENT  # a counter may idle on any total
    steps, finest = np.abs(np.diff(levels)), float(np.diff(distinct).min())
    # A few values far apart are levels, such as off and on, and not the steps of a scale.
    is_scale = len(distinct) > 4 or finest <= np.abs(distinct).max() / 20
    return ColumnProfile(
        resolution=finest if is_scale else min(finest / 10, 1),
        step=float(np.median(steps[steps > 0])),
        rest=float(longest) if rests else None,
        varies=True,
        signed=signed,
    )


def _unit_of(column: Column, constant: float) -> float:
    """The first step that is no fault: one in the last digit, but not the first of a count."""
    if names.is_fault_count(column.name):
        return 0.0
    places = next((k for k in range(12) if round(constant, k) == constant), 12)
    return max(10.0**-places, _LEAST_STEP * abs(constant)) if constant else 0.1


def _is_angle(column: Column, values: Floats) -> bool:
    """By its name, or because it leaps between the ends of a turn and hardly otherwise."""
    low = -180 if values.min() < 0 else 0
    if column.role is Role.COUNTER or values.min() < low or values.max() > low + 360:
        return False
    leaps = np.abs(np.diff(values))
    wraps = np.count_nonzero(leaps > 300)
    is_evident = wraps >= 3 and wraps > 2 * np.count_nonzero(np.abs(leaps - 180) < 60)
    is_spread = len(np.unique(values)) > 7 and np.ptp(values) > 7
    is_round = values.min() < low + 5 and values.max() > low + 335
    return bool(is_spread and (names.is_direction(column.name) or (is_evident and is_round)))


def _slope(values: Floats, periods: Floats) -> float:
    """For each period, or 0 if the values follow no line."""
    if not (np.ptp(values) and np.ptp(periods)):
        return 0.0
    covariance = np.cov(periods, values)
    slope = covariance[0, 1] / covariance[0, 0]
    moves = np.diff([part.mean() for part in np.array_split(values, _PARTS)])
    is_straight = slope * covariance[0, 1] > _STRAIGHT * covariance[1, 1]
    return float(slope) if is_straight and (moves * slope > 0).all() else 0.0


def _switches(values: Floats) -> bool:
    values = values.clip(max=np.quantile(values, 0.998))  # a surge is not a level
    at_rest = np.mean(values - values.min() <= np.ptp(values) / 100)
    return bool(at_rest >= _AT_REST or _split_share(values) >= _TWO_LEVELS)


def _split_share(values: Floats) -> float:
    """The share of the variance that the best split in two explains. A Gaussian's is 0.64."""
    sums, below = np.cumsum(np.sort(values) - values.mean())[:-1], np.arange(1, len(values))
    return float((sums**2 / (below * (len(values) - below))).max() / values.var())


def _is_heavy_tailed(values: Floats) -> bool:
    """Whether it spans orders of magnitude, and its logarithm is the more symmetric."""
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99])
    if values.min() <= 0 or high < _DECADE * low or low == middle or middle == high:
        return False
    lopsided = (high - middle) / (middle - low)
    logged = math.log(high / middle) / math.log(middle / low)
    is_one_heap = _split_share(np.log(values)) < _ONE_HEAP
    return bool(lopsided > _LOPSIDED and 1 / 2 < logged < 2 and is_one_heap)
