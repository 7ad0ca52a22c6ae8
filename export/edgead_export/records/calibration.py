"""Setting a record model's scales and threshold from rows that its parts had not seen."""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edgead.detect.records.scoring import (
    DEFAULT_FALSE_ALARMS,
    Calibration,
    Ruler,
    Scoring,
    Signals,
)
from edgead.rows import Floats
from edgead_export.records.settings import RecordSettings
from edgead_export.tails import fit_tail

_NOVELTY_WITH_LABELS = 0.0005
"""The false alarms spent on faults of kinds that the labels did not show."""
_VOTE_LEVELS = np.linspace(0.2, 0.7, 51)
_USUAL_VOTE_LEVEL = 0.42


def calibrate(signals: Signals, labels: NDArray[np.bool_], settings: RecordSettings) -> Calibration:
    normal = Signals(*(signal[~labels] for signal in signals))
    scoring = Scoring(_ruler(-normal.likelihood), _ruler(normal.suspicion))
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


def _ruler(signal: Floats) -> Ruler:
    """Both signals are in nats, so a unit under one would magnify what means nothing."""
    median, high = np.quantile(signal, [0.5, 0.95]).tolist()
    return Ruler(median, max(high - median, 1.0))


def _best_level(votes: Floats, labels: NDArray[np.bool_]) -> float:
    """The level with the best F1, which few anomalies can move only a little from the usual."""
    flagged = [np.clip((votes - level) / 0.2 + 0.5, 0, 1) for level in _VOTE_LEVELS]
    f1 = [2 * each[labels].sum() / (each.sum() + labels.sum()) for each in flagged]
    trust = labels.sum() / (labels.sum() + 50)
    return float(trust * _VOTE_LEVELS[np.argmax(f1)] + (1 - trust) * _USUAL_VOTE_LEVEL)
