"""How often normal data reaches a score, beyond what the held-back rows can show."""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats
from edgead.detect.threshold import Tail

_RATES = np.geomspace(1e-9, 0.5, 88)
_LEAST_TRIMMED = 5
_FITTED_SPAN = 6
_STEEPEST = 0.35
_MARGIN = 1.2
_LEAST_LEVEL = 1e-6


def fit_tail(scores: NDArray[np.floating], rows: int | None = None, trimmed: int = 0) -> Tail:
    """Observed quantiles of non-negative `scores`, continued by an exponential tail.

    Each score stands for one row, unless `rows` says that they are the peaks of that many. The
    `trimmed` highest may be faults, so the tail is fitted below them and they can raise it only
    by a margin.
    """
    falling = np.sort(np.maximum(scores[np.isfinite(scores)], _LEAST_LEVEL))[::-1]
    ranks = np.arange(1, len(falling) + 1)
    counts = _RATES * ((rows or len(falling)) + 1)
    anchor = max(1, min(max(_LEAST_TRIMMED, trimmed), len(falling) // 3))
    base = min(_FITTED_SPAN * anchor, len(falling))
    growth = np.log(falling[anchor - 1] / falling[base - 1]) / np.log(max(base / anchor, 2))

    def continued_from(rank: int) -> Floats:
        seen = np.interp(np.maximum(counts, rank), ranks, falling)
        beyond = np.log(np.maximum(rank / counts, 1))
        return np.asarray(seen * (1 + min(growth, _STEEPEST) * beyond))

    fitted = continued_from(anchor)
    levels = np.clip(continued_from(2), fitted, _MARGIN * fitted)
    # Levels must fall strictly, and lie just above ties, so that a common score is never flagged.
    levels *= 1 + 1e-4 * np.arange(len(levels), 0, -1)
    return Tail(_RATES.tolist(), levels.tolist())
