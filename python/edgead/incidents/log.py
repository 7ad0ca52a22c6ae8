"""A whole log, scored, and the alerts that a gateway would have published for it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from edgead.align.rhythm import learn_timing
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.results import Results
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices, Mask
from edgead.detect.base import Detector
from edgead.detect.files import scored_batches
from edgead.incidents.alerts import Alert, last_of, successors_in
from edgead.incidents.register import Event, Watched
from edgead.incidents.rules import Rules
from edgead.incidents.tracker import Tracker
from edgead.model.bundle import Group
from edgead.tables.alignment import Placed
from edgead.tables.reader import BATCH_ROWS
from edgead.tables.table import positions_of

GATEWAY = "backtest"
"""The name under which a log's alerts are given."""


@dataclass(frozen=True)
class Span:
    """An incident that rows raised, by their positions among those of its device."""

    raised: Alert
    start: int
    stop: int
    """The row that cleared it, or else the number of rows."""


@dataclass(frozen=True, eq=False)
class ScoredLog:
    results: Results
    """One for each row that a detector scored. Each device's are in the order of scoring."""
    owners: Indices
    """For each line of the source, the row that it went into, or -1."""
    groups: Mapping[str, Group]
    """By device."""
    model: str = ""
    rules: Rules = field(default_factory=Rules)
    """Its limits do not count here: they judge readings, not rows."""

    @classmethod
    def score(
        cls, detectors: Sequence[Detector], table: object, options: ReadOptions, model: str = ""
    ) -> "ScoredLog":
        return cls.of(detectors, scored_batches(detectors, table, options), model)

    @classmethod
    def of(
        cls,
        detectors: Sequence[Detector],
        batches: Iterable[tuple[Placed, Results]],
        model: str = "",
    ) -> "ScoredLog":
        parts, lines, places, groups, done = [], [], [], {}, 0
        for placed, results in batches:
            lines.append(placed.inputs)
            if placed.group is None:
                places.append(np.full(len(placed.inputs), -1))
                continue
            own = np.arange(len(results)) if placed.owners is None else placed.owners
            places.append(done + own)
            done += len(results)
            parts.append(replace(results, rows=placed.first_inputs))
            group = detectors[placed.group].group
            groups.update({name or DEFAULT_DEVICE: group for name in set(results.devices)})
        if not parts:
            raise DataError("the model can use none of the rows; check them with edgead inspect")
        owners = np.concatenate(places)[np.concatenate(lines).argsort()]
        return cls(Results.concatenate(parts), owners, groups, model)

    @cached_property
    def series(self) -> dict[str, Indices]:
        """Each device's positions in `results`."""
        found = positions_of(np.array(self.results.devices, object))
        return {name or DEFAULT_DEVICE: rows for name, rows in found.items()}

    def watched(self) -> dict[str, Watched]:
        """The devices, as they are before their first row."""
        devices = {}
        for name, group in self.groups.items():
            devices[name] = Watched(name, self.model, established=name in group.devices)
            devices[name].use(group.schema)
        return devices

    @cached_property
    def alerts(self) -> list[Alert]:
        return [event.alert for event in self.events]

    @cached_property
    def events(self) -> list[Event]:
        """In the order of publishing. Silence is timed by the rows' own times."""
        tracker, arrivals = (
            Tracker(GATEWAY, self.watched(), rules=self.rules),
            self.results.times.copy(),
        )
        for rows in self.series.values():
            arrivals[rows] = np.fmax.accumulate(arrivals[rows])
        has_clock = not np.isnan(arrivals).any()
        order = arrivals.argsort(kind="stable") if has_clock else np.arange(len(arrivals))
        for rows in np.split(order, range(BATCH_ROWS, len(order), BATCH_ROWS)):
            if has_clock:
                tracker.replay(self.results.take(rows), arrivals[rows].tolist())
            else:
                tracker.take(self.results.take(rows))
        return tracker.drain()

    @cached_property
    def spans(self) -> dict[str, list[Span]]:
        """By device, its incidents but for the silent ones. One that is superseded goes on."""
        ends = {alert.id: alert.row for alert in self.alerts if alert.event == "cleared"}
        spans, successors = defaultdict(list), successors_in(self.alerts)
        for alert in self.alerts:
            if alert.event == "raised" and alert.kind != "silent" and not alert.replaces:
                last = last_of(alert, successors)
                stop = ends.get(last.id, len(self.series[str(alert.device)]))
                spans[str(alert.device)].append(Span(alert, alert.row, stop))
        return spans

    @cached_property
    def seconds(self) -> Floats:
        """The time that each row stands for, which leaves out gaps. NaN without a clock."""
        seconds = np.full(len(self.results), np.nan)
        for rows in self.series.values():
            times = self.results.times[rows]
            if timing := learn_timing([times]):
                steps = np.diff(times, prepend=-np.inf).clip(0)
                seconds[rows] = np.where(steps <= timing.gap, steps, timing.period)
        return seconds

    def row_labels(self, line_labels: Mask) -> Mask:
        """A row is anomalous if any line that went into it is."""
        marked = self.owners[line_labels]
        return np.bincount(marked[marked >= 0], minlength=len(self.results)) > 0

    def false_alerts(self, labels: Mask) -> list[Alert]:
        """Those that a normal row raised. `labels` are of rows."""
        return [
            span.raised
            for name, spans in self.spans.items()
            for span in spans
            if not labels[self.series[name][span.start]]
        ]
