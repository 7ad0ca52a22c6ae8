"""The scorer's parameters. Training stores them in the model file."""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

STATISTICS = ("spike", "relation", "shift", "level", "drift", "noise", "shape", "flat", "missing")
SPIKE, RELATION, SHIFT, LEVEL, DRIFT, NOISE, SHAPE, FLAT, MISSING = range(len(STATISTICS))
"""Up to LEVEL they tell of the present row. The rest tell of many rows, and outlast a fault."""


class Statistic(msgspec.Struct, frozen=True):
    """Its level is 0 at the median of its own history, and `weight` at that `quantile`."""

    weight: float
    quantile: float
    least_span: float
    """Between the two, so that a history of one value makes no infinite level."""
    first_span: float
    """Stands in until there is a history."""
    growth: float = 1.0
    """The power with which its level grows beyond the threshold."""
    pace: float = 1.0
    """Of its moving average, if it is one."""


class Parameters(msgspec.Struct, frozen=True):
    spike: Statistic = Statistic(1.0, 0.995, 1.0, 2.1)
    relation: Statistic = Statistic(1.0, 0.995, 1.0, 2.1)
    shift: Statistic = Statistic(1.3, 0.97, 0.3, 3.0, growth=0.6, pace=0.2)
    level: Statistic = Statistic(0.7, 0.99, 0.5, 2.0, growth=0.6, pace=0.2)
    drift: Statistic = Statistic(1.0, 0.97, 0.3, 2.0, growth=0.6, pace=0.04)
    noise: Statistic = Statistic(1.0, 0.97, 0.2, 2.0, growth=0.6, pace=0.1)
    shape: Statistic = Statistic(1.5, 0.97, 0.5, 2.0)
    flat: Statistic = Statistic(1.0, 0.97, 3.0, 25.0, growth=0.6)
    missing: Statistic = Statistic(1.0, 0.999, 1.0, 2.5, growth=0.3)
    pool: Statistic = Statistic(1.5, 0.99, 0.5, 5.0)
    """Of all channels' forecast errors together."""
    state_weight: float = 0.3
    """Of a state's levels. When a switch will flip is seldom foreseeable."""

    fast_pace: float = 0.2
    slow_pace: float = 0.03
    """The two moving averages that the heads read."""
    ridge: float = 3e-4
    spread_ridge: float = 0.03
    shrinkage: float = 0.9
    """More ridge, for each input that a sample has to pay for."""
    least_spread: float = 0.1
    """In standard deviations. A channel that usually moves by less has that step instead."""
    rounding_share: float = 0.2
    """Of a coarse sensor's step, that its spread is at least."""
    lost_past: float = 3
    """Added to the relation head's spread after a break, fading as the slow average fills."""
    saturation: float = 0.03
    """In the pool, many wrong channels outweigh one wild one."""

    memory: float = 56 * 86_400
    """Seconds. A younger device remembers as long as it has lived."""
    samples: float = 3000
    """The rows of that time that are learned from."""
    refit_every: float = 64
    """Samples."""
    early_fading: float = 0.8
    """How much of a young device's history gives way to each sample, as a share of its due."""
    hold_rows: float = 50
    hold_seconds: float = 3600
    """Nothing is learned from the beginning of an alarm, for the longer of the two."""
    gross: float = 2.0
    """The level, in thresholds, from which a channel is kept out of learning."""
    distrust_seconds: float = 86_400
    """For this long the others do without an alarmed channel, and after it only if it is gross."""
    misled_weight: float = 0.4
    """Of the own-past head meanwhile, because the encoder still reads that channel."""
    bound: float = 3.0
    """In thresholds, the most that one row adds to a moving average."""
    novelty: float = 0.7
    """A shape is kept if it is this share of the usual distance from all that are kept."""
    wear: float = 1.0
    """The standard deviations that a learned change must reach to be reported."""
    extrapolation: float = 0.25
    """The share of a move with the others by which training's relations may honestly be off."""

    release: float = 0.7
    """An alarm ends after CLEAR_AFTER rows under this level, or more if it has lasted."""
    patience: float = 1
    most_patience: float = 3600
    """The calm rows that it waits for each loud one, for a fault may show only while a machine
    runs; and the most seconds of them, with a row counted as at least a minute."""
    news_rows: float = 10
    lasting_rows: float = 400
    """An alarm flags rows for the first by any statistic, and for the second by the present row."""
    linger_rise: float = 0.4
    linger_fall: float = 0.01
    """Below the threshold, the score follows the evidence at these paces."""

    threshold: float = 4.75
    """The level at which a device raises about one false incident a week."""
    rarity: float = 0.05
    """The power with which that level rises as the rate falls."""
    prior_alarms: float = 50
    """A training log outweighs `threshold` if it should hold more false alarms than this."""
    threshold_step: float = 0.15
    row_step: float = 0.04
    """The logarithm of the threshold rises by one with each alarm, or by the other with each
    flagged row, and sinks at the rate that is allowed."""
    lowest: float = 0.62
    highest: float = 3.0
    doubt_rows: float = 100
    """After n rows, the threshold is higher by this over n."""
    stranger_rows: float = 20
    """What a trained device's heads are worth to one that training did not see."""
    relearning_rows: float = 600
    """After a change of encoder, or `accept`."""
    seed_rows: float = 1000
    """What the relations in a model of format 1 are worth."""

    def as_array(self) -> NDArray[np.void]:
        """In the form that the kernels read."""
        return _as_array([self])

    def statistics(self) -> NDArray[np.void]:
        return _as_array([*(getattr(self, name) for name in STATISTICS), self.pool])


def _as_array(structs: list[Any]) -> NDArray[np.void]:
    names = [n for n, v in msgspec.structs.asdict(structs[0]).items() if isinstance(v, float | int)]
    rows = [tuple(getattr(each, name) for name in names) for each in structs]
    return np.array(rows, [(name, np.float32) for name in names])
