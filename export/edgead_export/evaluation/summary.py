"""Every measure of a model on a labelled table, as `edgead evaluate` gives them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.results import THRESHOLD
from edgead.data.rows import Mask
from edgead.data.text import one_line
from edgead.detect.base import Detector
from edgead.detect.threshold import SECONDS
from edgead.incidents.alerts import ROW_KINDS
from edgead.incidents.log import ScoredLog
from edgead.tables.labels import read_labels
from edgead.tools.backtest import labelled_events
from edgead_export.evaluation.forecasts import forecast_rmse
from edgead_export.evaluation.measures import event_measures, point_measures, ratio

if TYPE_CHECKING:
    from edgead.detect.stream import StreamDetector

_TITLES = {
    "f1": "F1",
    "f1c": "F1c",
    "roc_auc": "ROC AUC",
    "forecast_rmse": "forecast RMSE, in standard deviations",
    "forecast_rmse_by_column": "forecast RMSE, in each column's unit",
    "delay_rows": "median detection delay, rows",
    "delay_seconds": "median detection delay, seconds",
}


def evaluate(
    detectors: Sequence[Detector], table: object, parsing: ReadOptions, labelling: LabelOptions
) -> dict[str, Any]:
    """Score the table with a detector for each device group, and measure the results."""
    labels = read_labels(table, labelling, parsing)
    log = ScoredLog.score(detectors, table, parsing)
    scores = np.append(log.results.scores, np.nan)[log.owners]
    figures = {
        "rows": len(scores),
        "labelled_rows": int(labels.sum()),
        "flagged_rows": int((scores >= THRESHOLD).sum()),
        "unscored_rows": int(np.isnan(scores).sum()),
        **asdict(point_measures(labels, scores)),
    }
    if detectors[0].group.stream:
        streams = cast("Sequence[StreamDetector]", detectors)
        overall, by_column = forecast_rmse(streams, table, parsing, labels)
        figures |= stream_figures(log, log.row_labels(labels))
        figures |= {"forecast_rmse": overall, "forecast_rmse_by_column": by_column}
    return figures


def stream_figures(log: ScoredLog, labels: Mask) -> dict[str, Any]:
    """The measures that depend on the order of rows."""
    results, normal = log.results, log.seconds[~labels]
    events = event_measures(labels, results.anomalies, results.times, list(log.series.values()))
    counts = false_incidents(log, labels)
    days = math.nan if np.isnan(log.seconds).all() else float(np.nansum(normal)) / SECONDS["day"]
    caught = [each for each in labelled_events(log, labels) if each.alert]
    delays = np.array([(each.delay_rows, each.delay_seconds) for each in caught], float)
    rows, seconds = np.median(delays, axis=0).tolist() if caught else (math.nan, math.nan)
    return {
        # An event counts as a backtest counts it, whose drift and stuck incidents flag no rows.
        **asdict(
            replace(events, events_caught=len(caught), delay_rows=rows, delay_seconds=seconds)
        ),
        "normal_days": days,
        "false_incidents": counts,
        "false_incidents_per_day": {kind: ratio(count, days) for kind, count in counts.items()},
    }


def false_incidents(log: ScoredLog, labels: Mask) -> dict[str, int]:
    kinds = [alert.kind for alert in log.false_alerts(labels)]
    return {kind: kinds.count(kind) for kind in ROW_KINDS}


def as_text(figures: Mapping[str, Any]) -> str:
    """Two aligned columns. A dash stands for a measure that the data does not define."""
    found = list(lines(figures, indent=""))
    width = max(len(title) for title, _ in found)
    return "\n".join(f"{title:<{width}}  {value}".rstrip() for title, value in found)


def lines(
    figures: Mapping[str, Any], indent: str, titled: bool = True
) -> Iterator[tuple[str, str]]:
    for key, value in figures.items():
        title = indent + (_TITLES.get(key, key.replace("_", " ")) if titled else one_line(key))
        if isinstance(value, Mapping):
            yield title, ""
            yield from lines(value, f"{indent}  ", titled=not key.endswith("by_column"))
        elif isinstance(value, float):
            yield title, "-" if math.isnan(value) else f"{value:.4g}"
        else:
            yield title, "-" if value is None else str(value)
