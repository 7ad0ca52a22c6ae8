"""Setting a record model's scales and threshold from rows that its parts had not seen."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edgead.detect.records.scoring import (
    DEFAULT_FALSE_ALARMS,
    Calibration,
    Scoring,
    Signals,
)
from edgead.detect.threshold import Tail
from edgead.rows import Floats
from edgead.tokenizer import Tokenizer, Tokens
from edgead_export.records.settings import RecordSettings
from edgead_export.tails import fit_tail

_SHARES = np.array([-1.0, 0.5, 0.3, 0.3, 0.15])
"""Of the novelty signals. A high likelihood counts against novelty."""
_LEAST_UNIT = 0.5
"""A signal that hardly varied in training must not be magnified."""
_NOVELTY_WITH_LABELS = 0.0005
"""The false alarms spent on faults of kinds that the labels did not show."""
_VOTE_LEVELS = np.linspace(0.2, 0.7, 51)
_USUAL_VOTE_LEVEL = 0.42


def calibrate(signals: Signals, labels: NDArray[np.bool_], settings: RecordSettings) -> Calibration:
    normal = Signals(*(signal[..., ~labels] for signal in signals))
    scoring = _novelty_scoring(normal.novelty)
    if labels.any():
        scoring = replace(
            scoring,
            novelty_level=fit_tail(scoring.raw(normal)).level(_NOVELTY_WITH_LABELS),
            vote_level=_best_level(scoring.vote(signals.forest, signals.logit), labels),
        )
    return Calibration(
        scoring,
        fit_tail(scoring.raw(normal)),
        settings.false_alarms or (None if labels.any() else DEFAULT_FALSE_ALARMS),
        normal_rows=int((~labels).sum()),
        anomalous_rows=int(labels.sum()),
        layers=settings.layers,
    )


def _novelty_scoring(signals: Floats) -> Scoring:
    """Each signal counts from its median on normal rows, in units of the way to its 95th centile."""
    medians, highs = np.quantile(np.sign(_SHARES)[:, None] * signals, [0.5, 0.95], axis=1)
    weights = _SHARES / np.abs(_SHARES).sum() / np.maximum(highs - medians, _LEAST_UNIT)
    return Scoring(tuple(weights.tolist()), -float(np.abs(weights) @ medians))


def rarity_floors(tokenizer: Tokenizer, tokens: Tokens, tail: Tail) -> Floats:
    """The least raw score of a row with each token, given the `tokens` of the normal rows.

    A blank or a state that they never showed is as anomalous as it is rare, even in a table so wide
    that one cell hardly moves the likelihood. States seen once tell how often new ones come.
    """
    sizes, counts = (
        np.diff(tokenizer.offsets),
        np.bincount(tokens.ravel(), minlength=len(tokenizer.known)),
    )
    is_kind = np.repeat(tokenizer.gains == 0, sizes)
    is_kind[tokenizer.offsets[1:] - 1] = True
    seen_once = np.add.reduceat(is_kind & (counts == 1), tokenizer.offsets[:-1])
    levels = [tail.level((count + 0.1) / len(tokens)) for count in seen_once]
    return np.where(is_kind & (counts == 0), np.repeat(levels, sizes), 0.0)


def _best_level(votes: Floats, labels: NDArray[np.bool_]) -> float:
    """The level with the best F1, which few anomalies can move only a little from the usual."""
    flagged = [np.clip((votes - level) / 0.2 + 0.5, 0, 1) for level in _VOTE_LEVELS]
    f1 = [2 * each[labels].sum() / (each.sum() + labels.sum()) for each in flagged]
    trust = labels.sum() / (labels.sum() + 50)
    return float(trust * _VOTE_LEVELS[np.argmax(f1)] + (1 - trust) * _USUAL_VOTE_LEVEL)
