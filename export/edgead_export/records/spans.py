"""Learning which of a table's dates follow which."""

from itertools import permutations

import numpy as np

from edgead.data.rows import Floats
from edgead.data.schema import Schema
from edgead.data.times import LATEST_SECONDS
from edgead.explain.spans import DAY, NO_SPANS, Spans
from edgead.tables.infer.names import is_time

_LEAST_LEEWAY = 10 * 365.25 * DAY
"""A model is used for years, and on older rows too."""
_SHARE_FOR_ANCHOR = 0.9
"""A span must vary less than this share of what its dates do, or it would drift as they do."""


def fit_spans(schema: Schema, normal: Floats) -> Spans:
    columns = [index for index, column in enumerate(schema.inputs) if column.dates]
    if not columns:
        return NO_SPANS
    dates = normal[:, columns].T
    ranges = np.array([_usual_range(each) for each in dates])
    widths = np.ptp(ranges, axis=1)
    windows = ranges[:, [0, -1]] + np.maximum(2 * widths, _LEAST_LEEWAY)[:, None] * [-1, 1]
    windows = np.where(np.isnan(windows), [-LATEST_SECONDS, LATEST_SECONDS], windows)
    # An anchor is filled in more often than its follower, or else comes earlier.
    ranks = list(zip(np.isnan(dates).mean(axis=1).round(1), ranges[:, 1], columns, strict=True))
    anchors, tightest = np.full(len(columns), -1), np.full(len(columns), np.inf)
    # The gateway takes a field that is named like a time for its message's own, so it may be blank.
    fills = np.array([[0 if is_time(schema.names[each]) else np.nan, 0] for each in columns], float)
    for later, anchor in permutations(range(len(columns)), 2):
        low, usual, high = _usual_range(dates[later] - dates[anchor])
        most = min(tightest[later], _SHARE_FOR_ANCHOR * widths[[later, anchor]].max())
        if ranks[anchor] < ranks[later] and high - low < most:
            anchors[later], tightest[later] = anchor, high - low
            fills[later] = np.where(np.isnan(fills[later]), np.nan, usual / DAY)
    return Spans(np.array(columns, np.int64), anchors.astype(np.int64), windows, fills)


def _usual_range(values: Floats) -> Floats:
    """The median, between ends that a twentieth of wrong values cannot move. NaN without values."""
    known = values[np.isfinite(values)]
    return np.quantile(known, [0.1, 0.5, 0.9]) if len(known) else np.full(3, np.nan)
