"""One device's rows as one model reads them, and the incidents that it raises on them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from edgead.data.options import ReadOptions, ScoreOptions
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices, Mask, Rows, runs
from edgead.detect import detector_for
from edgead.detect.stream.model import Settings, Span
from edgead.incidents.alerts import successors_in
from edgead.incidents.log import ScoredLog
from edgead.model.bundle import Bundle, Group
from edgead.tables.alignment import Placed, series_of
from edgead.tables.scoring import place_rows
from edgead.tools.feedback import Period


class Raised(NamedTuple):
    time: float
    cleared: float
    named: set[str]
    alerts: int
    """More than one if it grew more severe."""


@dataclass(frozen=True)
class Series:
    group: Group
    rows: Rows
    """Their labels mark confirmed faults."""
    clock: Floats
    """Never runs back. In a log without times, it is each row's line."""

    @property
    def device(self) -> str:
        return str(self.rows.devices)

    @property
    def trained_on(self) -> Span | None:
        """If the model was trained on this device, at a time that these rows cover."""
        group = self.group
        span = group.stream.settings_as(Settings).span if group.stream else None
        if not (span and len(self.clock)) or (group.devices and self.device not in group.devices):
            return None
        return span if span.first <= self.clock[-1] and span.last >= self.clock[0] else None

    def within(self, periods: Iterable[Period]) -> Mask:
        return within(self.clock, periods)

    def labelled(self, also: Iterable[Period] = ()) -> list[Period]:
        """The periods of the rows that have a label, or are in `also`."""
        marked = self.within(also)
        if self.rows.labels is not None:
            marked |= self.rows.labels
        return [(self.clock.item(first), self.clock.item(stop - 1)) for first, stop in runs(marked)]

    def take(self, chosen: Mask | Indices | slice) -> Self:
        rows = self.rows
        times = None if rows.times is None else rows.times[chosen]
        return replace(
            self, rows=Rows(rows.values[chosen], rows.devices, times), clock=self.clock[chosen]
        )

    def incidents(self) -> list[Raised]:
        if not len(self.clock):
            return []
        detector = detector_for(replace(self.group, records=None), ScoreOptions())
        lines = np.arange(len(self.clock))
        log = ScoredLog(detector.score_rows(self.rows), lines, {self.device: self.group})
        clock, successors, found = np.append(self.clock, np.inf), successors_in(log.alerts), []
        for span in log.spans.get(self.device, ()):
            chain = [span.raised]
            while chain[-1].id in successors:
                chain.append(successors[chain[-1].id])
            named = {
                *(c for a in chain for c in a.columns),
                *(c.column for c in chain[0].causes[:2]),
            }
            found.append(Raised(clock.item(span.start), clock.item(span.stop), named, len(chain)))
        return found


def within(clock: Floats, periods: Iterable[Period]) -> Mask:
    found = np.zeros(len(clock), bool)
    for since, until in periods:
        found[clock.searchsorted(since) : clock.searchsorted(until, "right")] = True
    return found


def read_series(
    model: Bundle, table: object, options: ReadOptions, labels: Mask | None
) -> dict[str, Series]:
    """By device, for those that the model can score."""
    by_group: dict[int, list[Placed]] = defaultdict(list)
    for placed in place_rows(table, model.groups, options):
        if placed.group is not None:
            by_group[placed.group].append(placed)
    found = {}
    for group, batches in by_group.items():
        clocks = [each.first_inputs if each.times is None else each.times for each in batches]
        clock = np.concatenate(clocks, dtype=np.float64)
        for places, rows in series_of(batches, labels):
            own = np.fmax.accumulate(np.nan_to_num(clock[places]))
            found[str(rows.devices) or DEFAULT_DEVICE] = Series(model.groups[group], rows, own)
    return found
