"""The scorer's parameters. Training stores them in the model file."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

STATISTICS = (
    *("spike", "relation", "shift"),  # of the present row
    *("range", "drift", "noise", "rarity", "shape"),  # these may outlast a fault
    *("cycling", "dwell", "flat", "missing"),  # of one kind of fault, which they then name
)
(SPIKE, RELATION, SHIFT, RANGE, DRIFT, NOISE, RARITY, SHAPE) = range(CYCLING := 8)
DWELL, FLAT, MISSING, POOL = range(CYCLING + 1, len(STATISTICS) + 1)
COUNTS_TIME = (CYCLING, DWELL, MISSING)
"""Their limits do not move with the threshold."""


class Statistic(msgspec.Struct, frozen=True):
    """Its level is 0 at its own recent mean, and `weight` at its usual peak in a block of rows."""

    weight: float
    least_span: float
    """Between the two, so that a history of one value makes no infinite level."""
    alpha: float = 1.0
    """Of its moving average, if it is one."""


class Parameters(msgspec.Struct, frozen=True):
    spike: Statistic = Statistic(1.0, 1.0)
    relation: Statistic = Statistic(1.1, 1.0)
    shift: Statistic = Statistic(1.2, 0.3, alpha=0.2)
    range: Statistic = Statistic(0.6, 0.08)
    drift: Statistic = Statistic(1.2, 0.3, alpha=0.05)
    noise: Statistic = Statistic(1.3, 0.15, alpha=0.07)
    rarity: Statistic = Statistic(1.0, 0.1, alpha=0.1)
    shape: Statistic = Statistic(1.0, 0.5)
    cycling: Statistic = Statistic(1.0, 0.7, alpha=0.2)
    dwell: Statistic = Statistic(1.0, 0.13)
    flat: Statistic = Statistic(1.6, 6.0)
    missing: Statistic = Statistic(1.0, 0.8)
    pool: Statistic = Statistic(2.0, 1.0)
    """Of all channels' forecast errors together."""
    state_weight: float = 0.3
    """Of a state's errors. When a switch will flip is seldom foreseeable."""
    trend_weight: float = 0.6
    """Of a trend's single errors. It is its slope, or a collapse, that tells."""
    growth: float = 0.6
    """The power with which a statistic of many rows grows beyond the threshold."""
    summed_channels: float = 64
    """Ordinary levels add up to a score as those of so many channels would, however many more
    there are. Else the noise of a thousand would reach the threshold by itself."""

    ridge: float = 3e-4
    spread_ridge: float = 0.03
    shrinkage: float = 0.9
    """More ridge, for each input that a sample has to pay for."""
    least_spread: float = 0.1
    """In standard deviations. A channel that usually moves by less has that step instead."""
    gap_spread: float = 3
    """Added to the relation head's spread after a break, fading as the slow average fills."""

    memory: float = 56 * 86_400
    """Seconds. A younger device remembers as long as it has lived."""
    samples: float = 3000
    """The rows of that time that are learned from."""
    blocks: float = 16
    """That a statistic's mean and usual peak are averaged over."""
    first_blocks: float = 24
    """A block is a day, or for a young device the share of its life that gives so many."""
    bound: float = 2.0
    """In usual peaks, the most that is learned from one row."""
    hold_rows: float = 15
    hold_seconds: float = 3600
    """Nothing is learned from the beginning of an alarm, for the longer of the two."""
    gross: float = 2.0
    """The level, in thresholds, from which a channel is kept out of learning."""
    isolation_seconds: float = 86_400
    """For this long the others do without an alarmed channel, and after it only if it is gross."""
    contaminated_weight: float = 0.4
    """Of the temporal head meanwhile, because the encoder still reads that channel."""
    wear: float = 1.0
    """The standard deviations that a learned change must reach to be reported."""

    release: float = 0.9
    """An alarm ends after CLEAR_AFTER rows under this level, or more if it has lasted."""
    onset_rows: float = 3
    lasting_rows: float = 400
    """An alarm flags rows for the first by any statistic, and for the second by the present row."""
    lasting_level: float = 1.25
    """That the present row must then reach."""
    smoothing_rise: float = 0.4
    smoothing_fall: float = 0.01
    """Below the threshold, the score follows the evidence at these intervals."""

    threshold: float = 6.0
    """The level at which a device raises about one false incident a week."""
    rate_power: float = 0.1
    """The power with which that level rises as the rate falls."""
    threshold_step: float = 0.05
    row_step: float = 0.02
    """The logarithm of the threshold rises by one with each alarm, or by the other with each
    flagged row, and sinks at the rate that is allowed."""
    lowest: float = 0.7
    highest: float = 1.75
    margin_rows: float = 100
    """After n rows, the threshold is higher by this over n."""
    calibration_margin: float = 1.7
    """It is so many times as high while a device learns its scales, which each new mode moves."""

    def as_array(self) -> NDArray[np.void]:
        """In the form that the kernels read."""
        return _as_array([self])

    def statistics(self) -> NDArray[np.void]:
        return _as_array([*(getattr(self, name) for name in STATISTICS), self.pool])


def _as_array(structs: list[Any]) -> NDArray[np.void]:
    names = [n for n, v in msgspec.structs.asdict(structs[0]).items() if isinstance(v, float | int)]
    rows = [tuple(getattr(each, name) for name in names) for each in structs]
    return np.array(rows, [(name, np.float32) for name in names])
