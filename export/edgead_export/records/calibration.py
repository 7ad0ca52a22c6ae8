"""Setting a record model's scales and threshold from rows that its parts had not seen."""

from collections.abc import Mapping

import numpy as np

from edgead.data.rows import Floats, Mask
from edgead.detect.records.scoring import SIGNALS, Calibration, Novelty, Signals, Vote, Votes
from edgead.detect.threshold import Tail
from edgead.explain.tokenizer import Tokenizer, Tokens
from edgead.learn.tails import fit_tail
from edgead_export.records.settings import RecordSettings

Shares = Mapping[str, float]
"""Of the novelty signals."""

ANY_NOVELTY: Shares = {
    "distance": 2,
    "isolation": 2,
    "surprise": 1,
    "misfit": 1,
    "mean_cell": 1,
    "worst_cell": 1,
}
WRONG_CELLS: Shares = {"surprise": 2, "worst_cell": 2, "isolation": 1, "misfit": 1}
"""For where labels or a stream's detector see to the rows that are strange as a whole."""
OWN_FAULTS: Shares = {"distance": 8, "misfit": 1}
"""For an audit. Faults that resemble each other are not isolated, but they are remote."""

_LEAST_UNIT = 0.1
"""A signal that hardly varied in training must not be magnified."""
_VOTE_LEVEL = 0.4
"""It gives as good an F1 as a level that is fitted to each table."""


def calibrate(
    signals: Signals,
    labels: Mask,
    settings: RecordSettings,
    shares: Shares,
    *,
    rules: int,
    trimmed: float,
) -> Calibration:
    """`rules` counts the limits. The share `trimmed` of the normal rows may yet be faults."""
    normal = signals.novelty[:, ~labels]
    novelty, outermost = _fit_novelty(normal, shares), int(trimmed * normal.shape[1])
    return Calibration(
        novelty,
        fit_tail(novelty(list(normal)), trimmed=outermost),
        _fit_breach_tail(signals.breach[~labels], rules, outermost) if rules else None,
        _fit_votes(signals, labels) if labels.any() else None,
        settings.false_alarms,
        normal_rows=normal.shape[1],
        layers=settings.layers,
    )


def _fit_novelty(signals: Floats, shares: Shares) -> Novelty:
    """Each signal counts from its median on normal rows, in units of its 95th centile."""
    medians, highs = np.quantile(signals, [0.5, 0.95], axis=1)
    weights = np.array([shares.get(name, 0) for name in SIGNALS]) / sum(shares.values())
    weights /= np.maximum(highs - medians, _LEAST_UNIT)
    return Novelty(tuple(weights.tolist()), -float(weights @ medians))


def _fit_breach_tail(breaches: Floats, rules: int, trimmed: int) -> Tail:
    """A breach is -log of a chance, which settles its level at rates that the rows cannot show."""
    tail = fit_tail(breaches, trimmed=trimmed)
    rates = np.array(tail.rates)
    by_chance = np.log(2 * rules) / (1 + rates * len(breaches)) - np.log(rates)
    return Tail(tail.rates, np.maximum(tail.levels, by_chance).tolist())


def rarity_floors(tokenizer: Tokenizer, tokens: Tokens, tail: Tail) -> Floats:
    """The least novelty of a row with each token, given the `tokens` of the normal rows.

    A blank or a state that they never showed is as anomalous as it is rare, even in a table so wide
    that one cell hardly moves the likelihood. States seen once tell how often new ones come.
    """
    sizes = np.diff(tokenizer.offsets)
    counts = np.bincount(tokens.ravel(), minlength=len(tokenizer.known))
    is_kind = ~tokenizer.is_number
    seen_once = np.add.reduceat(is_kind & (counts == 1), tokenizer.offsets[:-1])
    levels = [tail.level((count + 0.1) / len(tokens)) for count in seen_once]
    return np.where(is_kind & (counts == 0), np.repeat(levels, sizes), 0.0)


def _fit_votes(signals: Signals, labels: Mask) -> Votes:
    vote = Vote()
    votes = vote(signals.forest, signals.linear, signals.logit)
    recall = float((votes[labels] >= _VOTE_LEVEL).mean())
    return Votes(vote, fit_tail(votes[~labels]), _VOTE_LEVEL, recall)
