"""Fewer points for the same picture."""

import numpy as np

from edgead.data.rows import Floats, Indices

_GAP_STEPS = 5


def bins_of(x: Floats, extent: tuple[float, float], bins: int) -> Indices:
    low, high = extent
    return np.clip((x - low) * (bins / (high - low or 1.0)), 0, bins - 1).astype(np.intp)


def thin(x: Floats, y: Floats, bins: int) -> tuple[Floats, Floats]:
    """Keep the lowest and the highest point in each of `bins` equal stretches of x, in order.

    No spike or dip is lost, however brief. NaN breaks the line where points are missing.
    """
    known = np.flatnonzero(np.isfinite(y))
    if len(known) < 2:
        return x[known], y[known]
    known = known[x[known].argsort(kind="stable")]
    usual_step = np.median(np.diff(np.unique(x))) if np.ptp(x) else 0.0
    x, y = x[known], y[known]
    gaps = np.flatnonzero(np.diff(x) > max(_GAP_STEPS * usual_step, 2 * np.ptp(x) / bins))
    starts = np.flatnonzero(np.diff(bins_of(x, (x[0], x[-1]), bins), prepend=-1))
    sizes = np.diff(starts, append=len(x))
    kept = [np.array([0, len(x) - 1]), gaps, gaps + 1]
    for extreme in (np.minimum, np.maximum):
        hits = np.flatnonzero(y == np.repeat(extreme.reduceat(y, starts), sizes))
        kept.append(hits[hits.searchsorted(starts)])
    points = np.unique(np.concatenate(kept))
    breaks = points.searchsorted(gaps + 1)
    return np.insert(x[points], breaks, x[gaps]), np.insert(y[points], breaks, np.nan)
