"""Every measure of a model on a labelled table, as `edgead evaluate` gives them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from edgead.data.errors import ConfigError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.results import Results
from edgead.detect.base import Detector
from edgead.detect.files import score_table
from edgead.tables.labels import read_labels
from edgead_export.evaluation.forecasts import forecast_rmse
from edgead_export.evaluation.incidents import Timeline
from edgead_export.evaluation.measures import Mask, event_measures, point_measures, ratio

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
    detectors: Sequence[Detector], table: object, reading: ReadOptions, labelling: LabelOptions
) -> dict[str, Any]:
    """Score the table with a detector for each device group, and measure the results."""
    labels = read_labels(table, labelling, reading)
    if any(detector.schema.position(str(labelling.label)) is not None for detector in detectors):
        raise ConfigError(
            f"the model reads {labelling.label!r} as an input, so it would see the answers; "
            "train again with that column as --label or --ignore"
        )
    results = Results.concatenate(list(score_table(detectors, table, reading)))
    figures = {
        "rows": len(results),
        "labelled_rows": int(labels.sum()),
        "flagged_rows": int(results.anomalies.sum()),
        "unscored_rows": int(np.isnan(results.scores).sum()),
        **asdict(point_measures(labels, results.scores)),
    }
    if detectors[0].group.stream:
        streams = cast("Sequence[StreamDetector]", detectors)
        overall, by_column = forecast_rmse(streams, table, reading, labels)
        figures |= stream_figures(results, labels)
        figures |= {"forecast_rmse": overall, "forecast_rmse_by_column": by_column}
    return figures


def stream_figures(results: Results, labels: Mask) -> dict[str, Any]:
    """The measures that depend on the order of rows."""
    line = Timeline(results, labels)
    events = event_measures(line.labels, line.results.anomalies, line.results.times, line.series)
    counts, days = line.false_incidents(), line.normal_days()
    return {
        **asdict(events),
        "normal_days": days,
        "false_incidents": counts,
        "false_incidents_per_day": {kind: ratio(count, days) for kind, count in counts.items()},
    }


def as_text(figures: Mapping[str, Any]) -> str:
    """Two aligned columns. A dash stands for a measure that the data does not define."""
    lines = list(_lines(figures, indent=""))
    width = max(len(title) for title, _ in lines)
    return "\n".join(f"{title:<{width}}  {value}".rstrip() for title, value in lines)


def _lines(
    figures: Mapping[str, Any], indent: str, titled: bool = True
) -> Iterator[tuple[str, str]]:
    for key, value in figures.items():
        title = indent + (_TITLES.get(key, key.replace("_", " ")) if titled else key)
        if isinstance(value, Mapping):
            yield title, ""
            yield from _lines(value, f"{indent}  ", titled=not key.endswith("by_column"))
        elif isinstance(value, float):
            yield title, "-" if math.isnan(value) else f"{value:.4g}"
        else:
            yield title, "-" if value is None else str(value)
