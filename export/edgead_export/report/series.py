"""A log that is read once, to be backtested at several rates and drawn device by device."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.results import Results
from edgead.data.rows import Floats, Indices, Mask, Rows
from edgead.detect.files import score_placed
from edgead.detect.stream import StreamDetector
from edgead.incidents.log import ScoredLog
from edgead.incidents.logged_limits import limit_events
from edgead.incidents.register import Event
from edgead.incidents.rules import Rules
from edgead.tables.alignment import Placed, series_of
from edgead.tables.scoring import place_rows


@dataclass(frozen=True, eq=False)
class Series:
    """One device's rows in the order in which they were scored."""

    device: str
    detector: StreamDetector
    rows: Rows
    results: Results
    """Their `rows` are the table's, from 0."""
    labels: Mask

    @cached_property
    def has_clock(self) -> bool:
        return not np.isnan(self.results.times).any()

    @cached_property
    def places(self) -> Floats:
        """Where each row is drawn: at its time, or without a clock at its number."""
        return self.results.times if self.has_clock else np.arange(len(self.rows), dtype=float)

    @cached_property
    def period(self) -> float:
        steps = np.diff(np.unique(self.places))
        return float(np.median(steps)) if len(steps) else 1.0

    def between(self, low: float, high: float) -> Indices:
        """The rows of that stretch, in order of their places."""
        rows = np.flatnonzero((low <= self.places) & (self.places <= high))
        return rows[self.places[rows].argsort(kind="stable")]


class HeldLog:
    def __init__(
        self,
        detectors: Sequence[StreamDetector],
        table: object,
        parsing: ReadOptions,
        labels: Mask | None,
        rules: Rules,
    ) -> None:
        self.detectors, self._rules = detectors, rules
        self.labels = labels
        """Of the table's lines."""
        self._source = table, parsing
        self._batches = list(place_rows(table, [each.group for each in detectors], parsing))

    def score(self, rate: str | None = None) -> ScoredLog:
        """As `edgead backtest` does. Without a `rate`, at the detectors' own."""
        detectors = self.detectors
        if rate is not None:
            detectors = [
                StreamDetector(each.group, replace(each.options, false_alarms=rate))
                for each in detectors
            ]
        for detector in detectors:
            detector.direction_of = self._rules.direction_of if self._rules.sensors else None
        log = ScoredLog.of(detectors, score_placed(detectors, self._batches))
        return replace(log, rules=self._rules)

    def limit_events(self, log: ScoredLog) -> list[Event]:
        """They are the same at any rate."""
        return limit_events(log, *self._source)

    def series(self, log: ScoredLog) -> dict[str, Series]:
        by_group: dict[int, list[Placed]] = defaultdict(list)
        for placed in self._batches:
            if placed.group is not None:
                by_group[placed.group].append(placed)
        found = {}
        for group, batches in by_group.items():
            for _, rows in series_of(batches, self.labels):
                results = log.results.take(log.series[name := str(rows.devices)])
                labels = np.asarray(rows.labels)
                found[name] = Series(name, self.detectors[group], rows, results, labels)
        return found
