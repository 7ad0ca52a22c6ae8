"""Incidents in detail: their sensors with the expected range, and the moments attended to."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC

import numpy as np

from edgead.data.rows import Indices, Rows
from edgead.detect.stream.introspection import encode, expected_ranges
from edgead.web.axes import TimeAxis
from edgead.web.charts import Chart
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series

_MOMENTS_NAMED = 3
_MOST_RANGES = 10_000
"""A longer incident's own record of its ranges is as good at that scale."""


@dataclass(frozen=True)
class CloseUp:
    episode: Episode
    chart: Chart
    attention: list[float]
    """In the forecast of the row that raised it, for each row before that. The nearest is last."""

    @property
    def attended(self) -> list[tuple[int, float]]:
        """The strongest moments, as rows before the alert with their weights."""
        moments = enumerate(reversed(self.attention), 1)
        return sorted(moments, key=lambda moment: -moment[1])[:_MOMENTS_NAMED]


def close_ups(episodes: Sequence[Episode]) -> list[CloseUp]:
    found: dict[Episode, CloseUp] = {}
    for series in {episode.series for episode in episodes if episode.series}:
        own = [episode for episode in episodes if episode.series is series]
        found.update(zip(own, _of_series(series, own), strict=True))
    return [found[episode] for episode in episodes]


def _of_series(series: Series, episodes: list[Episode]) -> list[CloseUp]:
    zone = UTC if series.has_clock else None
    first, latest = float(series.places.min()), float(series.places.max())
    axes = [each.card.axis(series.period, latest, zone) for each in episodes]
    axes = [TimeAxis(max(axis.low, first), axis.high, zone) for axis in axes]
    shown = [series.between(axis.low, axis.high) for axis in axes]
    spans = [_span(rows) for rows in shown]
    ranges = expected_ranges(series.detector, series.rows, filter(None, spans))
    # A row is judged against the forecast that the row before it made.
    raised_by = {each: each.first.row * each.is_from_model for each in episodes}
    moments = encode(series.detector, series.rows, [row - 1 for row in raised_by.values() if row])
    columns, found = series.detector.schema.inputs, []
    for episode, axis, rows, span in zip(episodes, axes, shown, spans, strict=True):
        expected = None
        if span and episode.is_from_model:
            by_column = np.array([ranges[row] for row in rows.tolist()]).transpose(2, 0, 1)
            expected = dict(zip(series.detector.columns, by_column, strict=True))
        readings = Rows(series.rows.values[rows], times=series.places[rows])
        chart, row = episode.card.chart(axis, columns, readings, expected), raised_by[episode]
        attention = moments[row - 1].attention[-row:].tolist() if row else []
        found.append(CloseUp(episode, chart, attention))
    return found


def _span(rows: Indices) -> range:
    span = range(rows.min(), rows.max() + 1) if len(rows) else range(0)
    return span if len(span) <= _MOST_RANGES else range(0)
