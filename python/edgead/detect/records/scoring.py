"""From the encoder's outputs to a score of which 1.0 is the threshold."""

from collections.abc import Sequence
from operator import mul
from typing import NamedTuple, TypeVar, cast

import msgspec
import numpy as np

from edgead.detect.threshold import Rate, Tail
from edgead.errors import ConfigError
from edgead.rows import Floats

# Plain arithmetic serves one row's floats and a batch's arrays alike.
T = TypeVar("T", float, Floats)

DEFAULT_FALSE_ALARMS = "0.5%"
FOREST_SHARE = 0.75


class Signals(NamedTuple):
    """What the graph says about each row of a batch."""

    novelty: Floats
    """(5, rows): the log-likelihood, the cell head's largest logit, and the evidence's three sizes."""
    forest: Floats
    logit: Floats
    """Of [CLS]."""


class Scoring(msgspec.Struct, frozen=True):
    weights: tuple[float, ...]
    """Of the novelty signals."""
    offset: float
    novelty_level: float = 1.0
    vote_level: float | None = None
    """The vote from which a row counts as one of the labelled kind. None without labels."""

    def raw(self, signals: Signals) -> Floats:
        """The score before it is divided by the threshold."""
        novelty = self.novelty(list(signals.novelty))
        if self.vote_level is None:
            return novelty
        return np.maximum(novelty, self.vote(signals.forest, signals.logit))

    def novelty(self, signals: Sequence[T]) -> T:
        """How unlike the normal rows a row is. Above 0, and in order however ordinary the row."""
        level: T = sum(map(mul, self.weights, signals), self.offset)
        positive: T = (level + (level * level + 1) ** 0.5) / 2
        return positive / self.novelty_level

    def vote(self, forest: T, logit: T) -> T:
        """How like the labelled anomalies a row is, by the forest and by [CLS]."""
        chance = (1 + cast(T, np.tanh(logit / 2))) / 2
        return (FOREST_SHARE * forest + (1 - FOREST_SHARE) * chance) / (self.vote_level or 1.0)


class Calibration(msgspec.Struct, frozen=True):
    """A record encoder's settings in the model file."""

    scoring: Scoring
    tail: Tail
    """Of the larger of novelty and vote, on normal rows that the models had not seen."""
    false_alarms: str | None
    """None where labels set the threshold."""
    normal_rows: int
    anomalous_rows: int
    layers: int

    def threshold(self, false_alarms: str | None = None) -> float:
        asked = false_alarms or self.false_alarms
        return 1.0 if asked is None else self.tail.level(share_of_rows(asked))


def share_of_rows(false_alarms: str) -> float:
    rate = Rate.parse(false_alarms)
    if rate.timed:
        raise ConfigError(
            f"records have no clock, so {false_alarms} cannot be kept to; "
            "give a share of rows, such as 0.5%"
        )
    return rate.value
