"""From the encoder's outputs to a score of which 1.0 is the threshold.

The score is the largest of three: novelty, how unlike the normal rows a row is; the breach, how far
it lies beyond a limit that they kept; and with labels the vote, how like their anomalies it is.
"""

import math
from collections.abc import Sequence
from operator import mul
from typing import Any, NamedTuple, Self, TypeVar

import msgspec
import numpy as np

from edgead.data.errors import ConfigError
from edgead.data.rows import Floats
from edgead.detect.threshold import Rate, Tail

# Plain arithmetic serves one row's floats and a batch's arrays alike.
T = TypeVar("T", float, Floats)

SIGNALS = (
    "worst_cell",  # the largest logit of the encoder's critic
    "surprise",  # the mixture's negative log-likelihood, and then the length of its evidence
    "relief",  # only models of format 1 weigh this and the next two
    "deviation",
    "size",
    "mean_cell",
    "distance",  # this and the next are of the neighbours
    "isolation",
    "misfit",  # of the number furthest from its prediction; squared, or the rest would dilute it
)

_DEFAULT_RATE = 0.005
_NOVELTY_RATE_WITH_LABELS = 0.0005
"""The false alarms spent on faults of kinds that the labels did not show."""
_BREACH_SHARE_WITH_LABELS = 0.002
"""So far out, limits are broken more often than their tails promise, which would cost F1."""
_BREACH_SHARE = 0.2
"""Of the false alarms that do not go to the vote."""
_FOREST_SHARE = 0.75


class Signals(NamedTuple):
    """What the encoder says about each row of a batch."""

    novelty: Floats
    """(SIGNALS, rows)"""
    breach: Floats
    """The surprise of the limit that the row comes nearest to breaking."""
    floor: Floats
    """The least novelty, by the row's rarest token."""
    forest: Floats
    linear: Floats
    logit: Floats
    """Of [CLS]."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.hstack(each) for each in zip(*parts, strict=True)))


class Novelty(msgspec.Struct, frozen=True):
    """A weighted sum of the signals, bent to stay above 0 and still rank ordinary rows."""

    weights: tuple[float, ...]
    offset: float

    def __call__(self, signals: Sequence[T]) -> T:
        level: Any = sum(map(mul, self.weights, signals), self.offset)
        bent: T = (level + (level * level + 1) ** 0.5) / 2
        return bent


def breach_score(units: T) -> T:
    """From a breach in units of its level. It rises steeply to 1, and slowly beyond.

    A limit is sure that a row is wrong, but is a poor judge of how wrong.
    """
    score: T = (2 * units**30 / (1 + units**29)) ** 0.125
    return score


class Vote(msgspec.Struct, frozen=True):
    """Mostly the forest's. The rest is a sigmoid of the linear model."""

    confidence: float = 0.0
    """In [CLS] beside the linear model. Only a model of format 1 taught it the labels."""

    def __call__(self, forest: T, linear: T, logit: T) -> T:
        blended = self.confidence * logit + (1 - self.confidence) * linear
        tanh = math.tanh(blended / 2) if isinstance(blended, float) else np.tanh(blended / 2)
        sigmoid: T = (1 + tanh) / 2
        return _FOREST_SHARE * forest + (1 - _FOREST_SHARE) * sigmoid


class Votes(msgspec.Struct, frozen=True):
    vote: Vote
    tail: Tail
    best_level: float
    """The default, which suits F1."""
    recall: float
    """At that level."""


class Levels(NamedTuple):
    """The novelty, the breach and the vote that score 1.0."""

    novelty: float
    breach: float
    vote: float = 1.0


class Calibration(msgspec.Struct, frozen=True):
    """A record encoder's settings in the model file. The tails are of held-out normal rows."""

    novelty: Novelty
    tail: Tail
    breach_tail: Tail | None
    """None for a model without limits."""
    votes: Votes | None
    false_alarms: str | None
    normal_rows: int
    layers: int

    def levels(self, false_alarms: str | None) -> Levels:
        asked = false_alarms or self.false_alarms
        rate = share_of_rows(asked) if asked else _DEFAULT_RATE
        if self.votes is None:
            return self._levels(rate)
        if not asked:
            return self._levels(
                _NOVELTY_RATE_WITH_LABELS, self.votes.best_level, _BREACH_SHARE_WITH_LABELS
            )
        # Up to the rate that suits the labels best, half of the false alarms go to the vote.
        for_votes = min(rate / 2, self.votes.tail.rate(self.votes.best_level) + rate / 10)
        return self._levels(rate - for_votes, self.votes.tail.level(for_votes))

    def _levels(self, rate: float, vote: float = 1.0, share: float = _BREACH_SHARE) -> Levels:
        if self.breach_tail is None:
            return Levels(self.tail.level(rate), math.inf, vote)
        for_breaches = share * rate
        return Levels(
            self.tail.level(rate - for_breaches), self.breach_tail.level(for_breaches), vote
        )

    def scores(self, signals: Signals, levels: Levels) -> Floats:
        scores: Floats = np.maximum(self.novelty(list(signals.novelty)), signals.floor)
        scores = np.maximum(scores / levels.novelty, breach_score(signals.breach / levels.breach))
        if self.votes is not None:
            votes = self.votes.vote(signals.forest, signals.linear, signals.logit)
            np.maximum(scores, votes / levels.vote, out=scores)
        return scores

    def rate(self, levels: Levels) -> float:
        """The share of normal rows that reach any of the levels, at most."""
        by_votes = self.votes.tail.rate(levels.vote) if self.votes else 0.0
        by_breaches = self.breach_tail.rate(levels.breach) if self.breach_tail else 0.0
        return self.tail.rate(levels.novelty) + by_breaches + by_votes


def share_of_rows(false_alarms: str) -> float:
    rate = Rate.parse(false_alarms)
    if rate.timed:
        raise ConfigError(
            f"records have no clock, so {false_alarms} cannot be kept to; "
            "give a share of rows, such as 0.5%"
        )
    return rate.value
