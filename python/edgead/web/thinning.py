"""Fewer points for the same picture."""

import numpy as np

from edgead.data.rows import Floats, Indices, Mask

_GAP_STEPS = 5


def thin(x: Floats, y: Floats, bins: int) -> Indices:
    """The lowest and the highest point in each of `bins` equal stretches of x, which is in order.

    No spike or dip is lost, however brief, nor either end of a gap.
    """
    known = np.flatnonzero(np.isfinite(y))
    if len(known) <= bins:
        return known
    x, y = x[known], y[known]
    width = np.ptp(x) / bins or 1.0
    starts = np.flatnonzero(np.diff(np.minimum((x - x[0]) // width, bins - 1), prepend=-1))
    sizes, gaps = np.diff(starts, append=len(x)), np.flatnonzero(np.diff(x) > width)
    kept = [np.array([0, len(x) - 1]), gaps, gaps + 1]
    for extreme in (np.minimum, np.maximum):
        hits = np.flatnonzero(y == np.repeat(extreme.reduceat(y, starts), sizes))
        kept.append(hits[hits.searchsorted(starts)])
    return known.take(np.unique(np.concatenate(kept)))


def breaks(x: Floats, y: Floats, least: float) -> Mask:
    """The points that follow missing readings or a pause, if that is longer than `least`.

    A pause is judged by the steps round it, for a history keeps more rows of some times.
    """
    known = np.flatnonzero(np.isfinite(y))
    steps, found = np.diff(x[known]), np.zeros(len(x), bool)
    for at in np.flatnonzero(steps > least).tolist():
        sides = steps[max(0, at - _GAP_STEPS) : at], steps[at + 1 : at + 1 + _GAP_STEPS]
        usual = max((sorted(side)[len(side) // 2] for side in sides if len(side)), default=np.inf)
        found[known[at + 1]] = known[at + 1] > known[at] + 1 or steps[at] > _GAP_STEPS * usual
    return found
