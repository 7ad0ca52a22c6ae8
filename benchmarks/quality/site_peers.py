"""Two simple detectors that are fitted anew each week, with an incident for each sensor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import ndimage

from edgead.data.results import CLEAR_AFTER, JOIN_WITHIN
from edgead.data.rows import Floats

PACE = 0.2
THRESHOLD_WEEKS = 8


class Raised(NamedTuple):
    row: int
    cleared: int
    named: set[str]


class Peer(NamedTuple):
    weeks: int
    """The past that it is fitted on."""
    errors: Callable[[Floats, Floats], Floats]
    """From that past and new rows, as z-scores, to each cell's error in standard deviations."""


def _given_the_others(past: Floats, new: Floats) -> Floats:
    precision = np.linalg.inv(past.T @ past / len(past) + 0.01 * np.eye(past.shape[1]))
    return new @ precision / np.sqrt(precision.diagonal())


PEERS = {
    "z-score against the last week": Peer(1, lambda _, new: new),
    "Precision matrix, refitted weekly": Peer(8, _given_the_others),
}


def incidents(peer: Peer, week: int, train: pd.DataFrame, log: pd.DataFrame) -> list[Raised]:
    """The threshold is the level that one peak a week has reached lately."""
    table = pd.concat([train, log]).select_dtypes("number").ffill().bfill()
    values, errors = table.to_numpy(float), np.zeros(table.shape)
    least_spread = 0.1 * values[: len(train)].std(axis=0) + 1e-9
    for first in range(week, len(values), week):
        past, new = values[max(first - peer.weeks * week, 0) : first], values[first : first + week]
        centre, spread = past.mean(axis=0), np.maximum(past.std(axis=0), least_spread)
        errors[first : first + week] = peer.errors(
            (past - centre) / spread, (new - centre) / spread
        )
    levels = pd.DataFrame(errors).ewm(alpha=PACE).mean().abs().to_numpy(copy=True)
    worst = levels.max(axis=1)
    for first in range(len(train), len(values), week):
        past = worst[max(first - THRESHOLD_WEEKS * week, week) : first]
        peaks = np.unique(past[past == ndimage.maximum_filter1d(past, 2 * JOIN_WITHIN + 1)])
        levels[first : first + week] /= peaks[-min(round(len(past) / week), len(peaks))]
    return _raised(levels[len(train) :], list(table.columns))


def _raised(levels: Floats, columns: list[str]) -> list[Raised]:
    alarms = []
    for column, over in zip(columns, (levels > 1).T, strict=True):
        rows = np.flatnonzero(over)
        for run in np.split(rows, np.flatnonzero(np.diff(rows) > CLEAR_AFTER) + 1):
            if len(run):
                alarms.append((int(run[0]), int(run[-1]) + CLEAR_AFTER, column))
    raised: list[Raised] = []
    for first, end, _ in sorted(alarms):
        if raised and first - raised[-1].row <= JOIN_WITHIN:
            raised[-1] = raised[-1]._replace(cleared=max(end, raised[-1].cleared))
        else:
            named = {column for row, _, column in alarms if row == first}
            raised.append(
                Raised(first, end, named | {columns[c] for c in levels[first].argsort()[-2:]})
            )
    return raised
