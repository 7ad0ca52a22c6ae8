"""What a backtest raised and caught, within the part of the log that is shown."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgead.data.results import READY, STATUSES
from edgead.data.rows import Mask
from edgead.incidents.alerts import ROW_KINDS, SEVERITIES, Alert
from edgead.incidents.log import ScoredLog
from edgead.incidents.logged_limits import with_limits
from edgead.incidents.register import Event
from edgead.tools.backtest import LabelledEvent, labelled_events
from edgead.web.cards import Card
from edgead_export.report.choice import Choice
from edgead_export.report.series import Series


@dataclass(eq=False)
class Episode:
    """An incident from its first raising to its last clearing."""

    card: Card
    first: Alert
    """The alert that first raised it."""
    series: Series | None
    """None for a silence, and for a limit of a device that fits no model."""
    is_false: bool
    """Whether labels say that a normal row raised it."""
    number: int = 0
    """From 1 for the worst. A silence has none."""

    @property
    def is_from_model(self) -> bool:
        """Whether the model raised it, and so the rate bears on it and labels can judge it."""
        return self.first.kind in ROW_KINDS

    @property
    def row(self) -> int | None:
        """The table's row that raised it."""
        rows = self.series.results.rows if self.series else None
        return None if rows is None else int(rows.take(self.first.row, mode="clip"))

    @property
    def is_premature(self) -> bool:
        """Whether its device was still finding out what is normal for it."""
        return self.is_from_model and self.first.status != STATUSES[READY]

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Within a severity, the rows that it lasted count, and how far it went."""
        card, rows = self.card, self.card.end - self.card.start
        excess = max((track.worst_by[0] for track in card.tracks.values()), default=0.0)
        size = max(rows / self.series.period, 1) if self.series else 0.0
        severity = SEVERITIES.index(card.alert.severity)
        return not self.is_premature, severity, math.sqrt(size) * (1 + min(excess, 1e6))


@dataclass(frozen=True)
class Outcome:
    episodes: list[Episode]
    """In the order of raising."""
    events: list[LabelledEvent] | None
    """None without labels."""

    @classmethod
    def of(
        cls,
        log: ScoredLog,
        limits: list[Event],
        series: Mapping[str, Series],
        labels: Mask | None,
        choice: Choice,
    ) -> Self:
        """`labels` are of the table's lines."""
        chains: dict[str, list[Event]] = defaultdict(list)
        for event in with_limits(log.events, limits):
            chains[event.fault.origin].append(event)
        labels = None if labels is None else log.row_labels(labels)
        false = set() if labels is None else {alert.id for alert in log.false_alerts(labels)}
        latest = float(np.fmax.reduce(log.results.times))
        episodes = []
        for origin, chain in chains.items():
            first = chain[0].alert
            own = None if first.kind == "silent" else series.get(str(first.device))
            card = _card(chain, own, latest)
            if choice.names([card.device, *first.devices]) and choice.meets(card.start, card.last):
                episodes.append(Episode(card, first, own, origin in false))
        if labels is None:
            return cls(episodes, None)
        events = [
            event
            for event in labelled_events(log, labels)
            if choice.names([event.device]) and choice.meets(*_times_of(event))
        ]
        return cls(episodes, events)

    @property
    def faults(self) -> list[Episode]:
        """Those that have rows to show."""
        return [each for each in self.episodes if each.series]

    @property
    def false_alerts(self) -> int:
        return sum(each.is_false for each in self.episodes)

    @property
    def missed(self) -> int:
        """With those that an older incident hid."""
        return sum(each.outcome != "caught" for each in self.events or ())


def _card(chain: list[Event], series: Series | None, latest: float) -> Card:
    first, final = chain[0].alert, chain[-1]
    cleared, fault = final.alert if final.alert.event == "cleared" else None, final.fault
    if series is None:
        last = final.at if cleared else latest
        if cleared and first.kind == "limit":
            last = fault.time or 0.0
        return Card(final.raised, cleared, fault, fault.since or last, last)
    # A limit may come due after its device's last row.
    start, last = series.places.take(
        [first.row, cleared.row if cleared else len(series.rows)], mode="clip"
    ).tolist()
    if series.has_clock and fault.since is not None:
        start = fault.since
    return Card(final.raised, cleared, fault, start, last, series.has_clock)


def _times_of(event: LabelledEvent) -> Iterator[float]:
    return (time.timestamp() if time else math.nan for time in (event.time, event.last_time))
