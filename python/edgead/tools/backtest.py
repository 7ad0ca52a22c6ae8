"""`edgead backtest`: what a gateway would have published for a log, summed up for a person."""

import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np

from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions, split_options
from edgead.data.rows import Mask, runs
from edgead.data.text import counted, duration, moment, one_line
from edgead.detect import detectors_for
from edgead.detect.threshold import SECONDS
from edgead.incidents.alerts import ROW_KINDS, Alert, last_of, successors_in
from edgead.incidents.log import ScoredLog
from edgead.incidents.logged_limits import limit_events, with_limits
from edgead.incidents.rules import Rules
from edgead.model.bundle import Bundle
from edgead.tables.labels import read_labels

LISTED = 20


@dataclass(frozen=True)
class LabelledEvent:
    """An unbroken run of one device's labelled rows, and what became of it."""

    device: str
    first_row: int
    last_row: int
    """Of the table, from 0."""
    time: datetime | None
    last_time: datetime | None
    outcome: Literal["caught", "already open", "missed"]
    alert: Alert | None = None
    """The first that was raised during the event."""
    delay_rows: int | None = None
    delay_seconds: float | None = None

    @property
    def delay(self) -> str:
        """In words, if it was caught."""
        seconds, rows = self.delay_seconds, self.delay_rows
        if not rows:
            return "" if rows is None else "at once"
        return f"after {duration(seconds) if seconds else counted(rows, 'row')}"


@dataclass(frozen=True)
class Backtest:
    """`str` of it is the summary that the command prints."""

    alerts: list[Alert]
    rows: int
    devices: int
    weeks: float
    """That the rows cover, without gaps and added up over devices. NaN without a clock."""
    open_share: float
    """Of that time, or else of the rows, with an incident open. Silence and limits aside."""
    table_rows: dict[str, int]
    """By id, the row of the table that raised an incident. An alert's `row` is its device's."""
    events: list[LabelledEvent] | None = None
    false_alerts: list[Alert] | None = None

    @property
    def raised(self) -> list[Alert]:
        """The first alert of each incident. `alerts` also has those that supersede them."""
        return [alert for alert in self.alerts if alert.event == "raised" and not alert.replaces]

    @property
    def per_week(self) -> float:
        """Incidents raised for each device. Silence and limits do not count."""
        return sum(alert.kind in ROW_KINDS for alert in self.raised) / self.weeks

    def __str__(self) -> str:
        return "\n".join(map(one_line, self._lines()))

    def _lines(self) -> Iterator[str]:
        raised, has_clock = self.raised, not math.isnan(self.weeks)
        each = f", {duration(self.weeks * SECONDS['week'] / self.devices)}" if has_clock else ""
        each += " each" * (has_clock and self.devices > 1)
        yield f"{counted(self.rows, 'row')} of {counted(self.devices, 'device')}{each}"
        kinds = ", ".join(f"{n:,} {kind}" for kind, n in Counter(a.kind for a in raised).items())
        yield f"{counted(len(raised), 'incident')} raised" + f": {kinds}" * bool(kinds)
        if successors := successors_in(self.alerts):
            yield f"{counted(len(successors), 'more alert')} where one grew more severe"
        if has_clock:
            aside = "silence" + " and limits" * any(alert.kind == "limit" for alert in raised)
            yield f"{self.per_week:,.2f} alerts a week for each device, {aside} aside"
        yield f"an incident open for {self.open_share:.1%} of the {'time' if has_clock else 'rows'}"
        if self.events is not None and self.false_alerts is not None:
            caught = sum(event.outcome == "caught" for event in self.events)
            yield f"{caught:,} of {counted(len(self.events), 'labelled event')} caught"
            yield f"{counted(len(self.false_alerts), 'alert')} raised outside them"
            yield from ["", "Labelled events:", *map(_event_line, self.events)] * bool(self.events)
        if raised:
            yield from ["", "Incidents:" if len(raised) <= LISTED else f"The first {LISTED}:"]
        for alert in raised[:LISTED]:
            when = _when(alert.time, self.table_rows.get(alert.id, alert.row))
            severity = last_of(alert, successors).severity
            yield f"  {when}  {alert.device}  {alert.kind}  {severity}  {alert.summary}"


def backtest(
    model: str | os.PathLike[str] | Bundle,
    table: object,
    group: str | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Backtest:
    """`options` are those of `ReadOptions`, `LabelOptions` and `ScoreOptions`.

    `config` is an `edgead.toml`, of which only `[[alarm]]` and `[[sensor]]` are read.
    """
    rules = Rules()
    if config is not None:
        from edgead.gateway.config import read_rules

        rules = read_rules(Path(config))
    parsing, labelling, scoring = split_options(options, ReadOptions, LabelOptions, ScoreOptions)
    bundle = model if isinstance(model, Bundle) else Bundle.read(model)
    detectors = detectors_for(bundle, group, scoring, labelling.label)
    for detector in detectors:
        detector.direction_of = rules.direction_of if rules.sensors else None
    labels = None if labelling.label is None else read_labels(table, labelling, parsing)
    log = replace(ScoredLog.score(detectors, table, parsing, bundle.id), rules=rules)
    alerts = [each.alert for each in with_limits(log.events, limit_events(log, table, parsing))]
    is_open, table_rows = np.zeros(len(log.results), bool), {}
    for name, spans in log.spans.items():
        for span in spans:
            is_open[log.series[name][span.start : span.stop]] = True
            table_rows[span.raised.id] = log.results.rows.item(log.series[name][span.start])
    seconds = np.nan_to_num(log.seconds)
    labels = None if labels is None else log.row_labels(labels)
    return Backtest(
        alerts,
        len(log.results),
        len(log.series),
        float(seconds.sum()) / SECONDS["week"] or math.nan,
        float(np.average(is_open, weights=seconds if seconds.any() else None)),
        table_rows,
        None if labels is None else labelled_events(log, labels),
        None if labels is None else log.false_alerts(labels),
    )


def labelled_events(log: ScoredLog, labels: Mask) -> list[LabelledEvent]:
    """In the table's order. `labels` are of rows."""
    return sorted(_events(log, labels), key=lambda event: event.first_row)


def _events(log: ScoredLog, labels: Mask) -> Iterator[LabelledEvent]:
    for name, rows in log.series.items():
        spans = log.spans.get(name, [])
        for start, stop in runs(labels[rows]):
            first, last = log.results[rows.item(start)], log.results[rows.item(stop - 1)]
            place = (name, first.row, last.row, first.time, last.time)
            if span := next((each for each in spans if start <= each.start < stop), None):
                times = log.results.times[rows[[start, span.start]]]
                seconds = None if np.isnan(times).any() else float(times[1] - times[0])
                yield LabelledEvent(*place, "caught", span.raised, span.start - start, seconds)
            else:
                was_open = any(each.start < start < each.stop for each in spans)
                yield LabelledEvent(*place, "already open" if was_open else "missed")


def _event_line(event: LabelledEvent) -> str:
    outcome = event.outcome + (f" {event.delay}, as {event.alert.kind}" if event.alert else "")
    rows_text = f"rows {event.first_row:,} to {event.last_row:,}"
    when = f"{_when(event.time, event.first_row)}  " * bool(event.time)
    return f"  {when}{event.device}  {rows_text}  {outcome}"


def _when(time: datetime | None, row: int) -> str:
    return moment(time) if time else f"row {row:,}"
