"""Finds the few unlabelled faults in a training log, so that they are not learned as normal.

Rare rows may also be honest: a spiky metric, a motor's inrush, a kettle. Learning a fault costs
sensitivity, but leaving out honest behaviour costs an alarm each time it recurs. So a row is
suspect only when it is far out on a channel that is otherwise well behaved, and neither part of
how that channel takes a switch nor in a kind of episode that keeps coming back.
"""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Indices, Mask, Singles
from edgead.learn.log import Normalised, TrainingLog, normalise, slabs
from edgead.learn.windows import moving_max, moving_median, numbered_runs

MAX_SHARE = 0.02

_FAR_OUT = 2.5
"""Times the 98th percentile, which for Gaussian noise is 5.8 standard deviations."""
_SHOULDER = 0.6
_WELL_BEHAVED = 4.5
"""The most that the 98th percentile may be of the median. Gaussian noise has 3.4."""
_LEAST_VARIANCE = 3e-4
_RECURRING, _EPISODE_ROWS = 5, 4
_SWITCH_ROWS, _SHARE_OF_SWITCHES = 3, 0.2


def screened(log: TrainingLog) -> tuple[TrainingLog, Normalised, Mask]:
    """The log without its likely faults, as the encoder sees it, and the rows left out."""
    seen = normalise(log, ~log.labels)
    faults = suspects(seen.z, ~log.state_channels, ~log.labels)
    left_out = faults | log.labels
    if faults.any():
        log = log.without(faults)
        seen = normalise(log, ~left_out)
    return log, seen, left_out


def suspects(z: Singles, measured: Mask, normal: Mask) -> Mask:
    """The rows of `z` to leave out. Only `measured` channels are judged."""
    gaps = np.isnan(z).sum(axis=1)
    normal, z = normal & (gaps <= np.median(gaps[normal])), np.nan_to_num(z)

    spiky, steps = np.empty_like(z), np.zeros(len(z), bool)
    for part in slabs(z):
        spiky[:, part], stepping = _spikes_and_steps(z[:, part], normal)
        steps |= stepping
    switches = numbered_runs(moving_max(steps, 2 * _SWITCH_ROWS + 1))

    found = np.zeros(len(z), bool)
    for _ in range(2):  # gross faults loosen the relations, and hide lesser ones at first
        precision, worst = _precision(z[normal & ~found]), np.zeros(len(z), np.float32)
        for part in slabs(z):
            excess = np.maximum(_excess(z @ precision[:, part], normal), spiky[:, part])
            for channel in excess.T[measured[part]]:
                worst = np.maximum(worst, _less_recurring(channel, switches) * normal)
        found = worst > max(1.0, float(np.quantile(worst, 1 - MAX_SHARE)))
    return found


def _spikes_and_steps(z: Singles, normal: Mask) -> tuple[Singles, Mask]:
    """Each cell's excess as a spike, and the rows at which some channel takes a step."""
    # A median filter keeps steps and drops spikes, so what it drops is a spike or noise.
    steady = moving_median(z, 5)
    jumps = np.abs(np.diff(z, axis=0, prepend=z[:1]))
    spiky = _excess(jumps, normal) * (np.abs(z - steady) > 0.5 * jumps)
    return spiky, np.abs(np.diff(steady, axis=0, prepend=steady[:1])).max(axis=1) > 1


def _precision(z: Singles) -> Floats:
    covariance = np.atleast_2d(np.cov(z, rowvar=False, bias=True))
    # Few rows of many channels make some directions look quieter than they are.
    floor = _LEAST_VARIANCE + (len(covariance) / len(z)) ** 2
    return np.asarray(np.linalg.inv(covariance + floor * np.eye(len(covariance))))


def _excess(residuals: NDArray[np.floating], normal: Mask) -> Singles:
    """Above 1 where a residual is far out; 0 throughout a channel with heavy tails of its own."""
    sizes = np.abs(residuals - np.median(residuals[normal], axis=0))
    middle, high = np.quantile(sizes[normal], [0.5, 0.98], axis=0)
    limits = np.where(high < _WELL_BEHAVED * middle, _FAR_OUT * high, np.inf)
    return np.asarray(sizes / limits, np.float32)


def _less_recurring(excess: Singles, switches: Indices) -> Singles:
    """One channel's excess, but for what it does again and again. `switches` numbers them."""
    far_out = excess > 1
    # A heavy tail thins out gradually. Faults stand apart, with little between them and the noise.
    if np.count_nonzero(far_out) <= np.count_nonzero((excess > _SHOULDER) & ~far_out):
        return np.zeros_like(excess)
    episodes = np.bincount(numbered_runs(far_out))[1:]
    if np.count_nonzero(episodes >= _EPISODE_ROWS) >= _RECURRING:
        return np.zeros_like(excess)
    intervals = np.diff(np.flatnonzero(far_out[1:] & ~far_out[:-1]))
    if (
        len(intervals) >= _RECURRING
        and np.median(np.abs(intervals / np.median(intervals) - 1)) < 0.05
    ):
        return np.zeros_like(excess)  # on a schedule, like a purge or an hourly job
    accompanied = np.count_nonzero(np.unique(switches[far_out]))
    if accompanied >= max(_RECURRING, _SHARE_OF_SWITCHES * switches.max()):
        return np.where(switches > 0, 0, excess)
    return excess
