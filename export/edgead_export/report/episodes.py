"""The incidents that a gateway would have raised for a series."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest

import numpy as np

from edgead.data.results import Results
from edgead.explain.words import summarise
from edgead.incidents.alerts import ROW_KINDS, Alert, Kind
from edgead.incidents.log import ScoredLog, Span
from edgead_export.report.series import Series


@dataclass(eq=False)
class Episode:
    """An incident from its raising to its clearing, by positions in its series."""

    series: Series
    alert: Alert
    start: int
    end: int
    """The row that cleared it, or else the last."""
    cleared: bool = False
    number: int = 0
    """From 1, in order of time, for those that the report shows in detail."""

    @property
    def kind(self) -> Kind:
        return self.alert.kind

    @property
    def row(self) -> int:
        """In the table."""
        return int(self.series.results.rows[self.start])

    @property
    def culprit(self) -> str:
        return ", ".join(self.alert.columns[:3] or [each.column for each in self.alert.causes[:1]])

    @property
    def headline(self) -> str:
        """The alert's summary, less what other incidents of the same row account for."""
        alert = self.alert
        return (
            alert.summary
            if alert.kind != "anomaly" or not alert.conditions
            else summarise(alert.causes, alert.violations)
        )

    @cached_property
    def peak_at(self) -> int:
        scores = self.series.results.scores[self.start : self.end + 1]
        return self.start + int(np.nan_to_num(scores).argmax())

    @property
    def peak(self) -> float:
        return float(self.series.results.scores[self.peak_at])

    @property
    def began(self) -> float:
        return float(self.series.axis[self.start])

    @property
    def seconds(self) -> float | None:
        series = self.series
        return abs(float(series.axis[self.end]) - self.began) if series.has_clock else None

    @property
    def is_labelled(self) -> bool:
        return bool(self.series.labels[self.start])

    @property
    def meets_label(self) -> bool:
        return bool(self.series.labels[self.start : self.end + 1].any())


def episodes_of(series: Series) -> list[Episode]:
    last = len(series.results) - 1
    return [
        Episode(series, span.raised, span.start, min(span.stop, last), span.stop <= last)
        for span in _spans(series, series.results)
    ]


def _spans(series: Series, results: Results) -> list[Span]:
    log = ScoredLog(results, results.rows, {series.device: series.detector.group})
    return log.spans.get(series.device, [])


def strongest_first(episodes: Iterable[Episode]) -> list[Episode]:
    """Anomalies by their peak and conditions by their length, with the kinds taking turns."""
    ranked = sorted(episodes, key=lambda e: -e.peak if e.kind == "anomaly" else e.start - e.end)
    by_kind = [[episode for episode in ranked if episode.kind == kind] for kind in ROW_KINDS]
    return [episode for episode in chain.from_iterable(zip_longest(*by_kind)) if episode]
