"""The measures themselves, on arrays. NaN stands for a measure that the data does not define.

None is point-adjusted: catching one row of an event never counts as catching its other rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgead.data.results import THRESHOLD
from edgead.data.rows import Floats, Indices, Mask, runs


@dataclass(frozen=True)
class PointMeasures:
    """Each row counts once."""

    precision: float
    recall: float
    f1: float
    accuracy: float
    roc_auc: float
    average_precision: float
    false_alarm_rate: float
    """The share of normal rows that are flagged."""


@dataclass(frozen=True)
class EventMeasures:
    """An event is an unbroken run of one device's labelled rows. One flag inside catches it."""

    events: int
    events_caught: int
    f1c: float
    """The harmonic mean of the precision over rows and the share of events caught."""
    delay_rows: float
    """The median, over caught events, from an event's first row to its first flag."""
    delay_seconds: float


def point_measures(labels: Mask, scores: Floats, flagged: Mask | None = None) -> PointMeasures:
    """A NaN score is unflagged and ranks lowest. By default a score of 1 or more is flagged."""
    labels = np.asarray(labels, dtype=bool)
    flagged = scores >= THRESHOLD if flagged is None else flagged
    hits, alarms, anomalies = (labels & flagged).sum(), flagged.sum(), labels.sum()
    roc_auc, average_precision = _ranking(labels, scores)
    return PointMeasures(
        precision=ratio(hits, alarms),
        recall=ratio(hits, anomalies),
        f1=ratio(2 * hits, alarms + anomalies),
        accuracy=ratio((labels == flagged).sum(), len(labels)),
        roc_auc=roc_auc,
        average_precision=average_precision,
        false_alarm_rate=ratio(alarms - hits, len(labels) - anomalies),
    )


def event_measures(
    labels: Mask,
    flagged: Mask,
    times: Floats | None = None,
    series: Sequence[Indices] | None = None,
) -> EventMeasures:
    """`series` holds each device's row numbers in time order. By default all rows are one."""
    events = 0
    delays, seconds = [], []
    for rows in [np.arange(len(labels))] if series is None else series:
        for start, stop in runs(labels[rows]):
            events += 1
            event = rows[start:stop]
            delay = int(flagged[event].argmax())
            if flagged[event[delay]]:
                delays.append(delay)
                seconds.append(math.nan if times is None else times[event[delay]] - times[event[0]])
    recall = ratio(len(delays), events)
    precision = ratio((labels & flagged).sum(), flagged.sum())
    return EventMeasures(
        events=events,
        events_caught=len(delays),
        f1c=ratio(2 * precision * recall, precision + recall) if delays else recall,
        delay_rows=float(np.median(delays)) if delays else math.nan,
        delay_seconds=float(np.median(seconds)) if delays else math.nan,
    )


def forecast_errors(observed: Floats, forecast: Floats) -> tuple[Floats, Floats]:
    """Each column's RMSE in its own unit, and in its standard deviations.

    Cells that lack either value are passed over. A constant column has no second figure.
    """
    if not len(observed):
        return np.full(observed.shape[1], np.nan), np.full(observed.shape[1], np.nan)
    errors = np.ma.masked_invalid(observed - forecast)
    rmse = np.ma.sqrt((errors**2).mean(axis=0))
    compared = np.ma.masked_array(observed, errors.mask)
    spread = np.ma.masked_where(compared.ptp(axis=0) == 0, compared.std(axis=0))
    return rmse.filled(np.nan), (rmse / spread).filled(np.nan)


def root_mean_square(values: Floats) -> float:
    """Of the values that are not NaN."""
    return math.sqrt(ratio(np.nansum(values**2), (~np.isnan(values)).sum()))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


def _ranking(labels: Mask, scores: Floats) -> tuple[float, float]:
    """ROC AUC and average precision, with one threshold for each distinct score."""
    _, rank = np.unique(np.where(np.isnan(scores), np.inf, -scores), return_inverse=True)
    anomalous, normal = np.bincount(rank, labels), np.bincount(rank, ~labels)
    hits, false_alarms = anomalous.cumsum(), normal.cumsum()
    return (
        ratio(normal @ (hits - anomalous / 2), anomalous.sum() * normal.sum()),
        ratio(anomalous @ (hits / (hits + false_alarms)), anomalous.sum()),
    )
