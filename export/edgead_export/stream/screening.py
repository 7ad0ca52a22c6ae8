"""Finds the few unlabelled faults in a training log, so that they are not learned as normal.

Rare rows may also be honest: a spiky metric, a motor's inrush, a kettle. Learning a fault costs
sensitivity, but leaving out honest behaviour costs an alarm each time it recurs. So a row is
suspect only when it is far out on a channel that is otherwise well behaved, away from any switch,
and not in a kind of episode that keeps coming back.
"""

import numpy as np
from scipy import ndimage

from edgead_export.stream.history import Flags, Singles
from edgead_export.stream.views import covariance_of, precision_matrix

MAX_SHARE = 0.02

_FAR_OUT = 2.5
"""Times the 98th percentile, which for Gaussian noise is 5.8 standard deviations."""
_WELL_BEHAVED = 4.5
"""The most that the 98th percentile may be of the median. Gaussian noise has 3.4."""
_RECURRING, _EPISODE_ROWS = 5, 4
_SWITCH_ROWS = 3


def suspects(z: Singles, measured: Flags, normal: Flags) -> Flags:
    """The rows of `z` to leave out. Only `measured` channels are judged."""
    normal = normal & (np.isnan(z).sum(axis=1) <= np.median(np.isnan(z).sum(axis=1)))
    z = np.nan_to_num(z)
    steady = ndimage.median_filter(z, size=(5, 1), mode="nearest")
    broken = _excess(z @ precision_matrix(covariance_of(z[normal]), normal.sum()), normal)
    for channel in range(z.shape[1]):
        episodes = np.bincount(ndimage.label(broken[:, channel] > 1)[0])[1:]
        if np.count_nonzero(episodes >= _EPISODE_ROWS) >= _RECURRING:
            broken[:, channel] = 0

    # A median filter keeps steps and drops spikes, so what it drops is a spike or noise.
    jumps = np.abs(np.diff(z, axis=0, prepend=z[:1]))
    spiky = _excess(jumps, normal) * (np.abs(z - steady) > 0.5 * jumps)
    steps = np.abs(np.diff(steady, axis=0, prepend=steady[:1])).max(axis=1) > 1
    switching = ndimage.binary_dilation(steps, iterations=_SWITCH_ROWS)

    worst = np.maximum(broken, spiky)[:, measured].max(axis=1, initial=0) * (normal & ~switching)
    return np.asarray(worst > max(1, np.quantile(worst, 1 - MAX_SHARE)))


def _excess(residuals: Singles, normal: Flags) -> Singles:
    """Above 1 where a residual is far out; 0 throughout a channel with heavy tails of its own."""
    sizes = np.abs(residuals - np.median(residuals[normal], axis=0))
    middle, high = np.quantile(sizes[normal], [0.5, 0.98], axis=0)
    limits = np.where(high < _WELL_BEHAVED * middle, _FAR_OUT * high, np.inf)
    return np.asarray(sizes / limits, np.float32)
