"""How often normal data reaches a score, beyond what the held-back rows can show."""

import numpy as np
from numpy.typing import NDArray

from edgead.detect.threshold import Tail

_RATES = np.geomspace(1e-9, 0.5, 88)
_TAIL_SHARE = 0.05
_LEAST_IN_TAIL = 10
_LEAST_LEVEL = 1e-6


def fit_tail(scores: NDArray[np.floating], rows: int | None = None) -> Tail:
    """Observed quantiles of non-negative `scores`, continued by a Pareto tail.

    Each score stands for one row, unless `rows` says that they are the peaks of that many.
    """
    falling = np.sort(np.maximum(scores[np.isfinite(scores)], _LEAST_LEVEL))[::-1]
    counts = _RATES * ((rows or len(falling)) + 1)
    in_tail = min(max(_LEAST_IN_TAIL, int(_TAIL_SHARE * len(falling))), len(falling) - 1)
    observed = np.interp(counts, np.arange(1, len(falling) + 1), falling)
    # The median excess, unlike the mean, is not carried off by a few faults among the rows.
    excesses = np.log(falling[:in_tail] / falling[in_tail])
    index = float(np.median(excesses) / np.log(2)) if in_tail else 0.0
    last_seen = min(_LEAST_IN_TAIL, in_tail + 1)
    fitted = falling[last_seen - 1] * (last_seen / counts) ** min(index, 1.0)
    levels = np.where(counts < last_seen, fitted, observed)
    # Levels must fall strictly, and lie just above ties, so that a common score is never flagged.
    levels *= 1 + 1e-4 * np.arange(len(levels), 0, -1)
    return Tail(_RATES.tolist(), levels.tolist())
