"""Runs two models over the same devices, and counts what a person would have been told."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgead.align.rhythm import learn_timing
from edgead.data.errors import DataError, ModelError
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions, split_options
from edgead.data.rows import Mask
from edgead.data.schema import Role
from edgead.detect import detector_for
from edgead.detect.threshold import SECONDS
from edgead.learn.heads import relearned
from edgead.learn.log import HELD_BACK, spread
from edgead.model.bundle import Bundle
from edgead.tables.labels import CONFIRMED, OPEN, read_labels
from edgead.tables.reader import Reader
from edgead.tools.compare import faults
from edgead.tools.compare.series import Raised, Series, read_series, within
from edgead.tools.compare.verdict import Comparison, Figures, judge
from edgead.tools.feedback import Feedback, Period

MOST_DEVICES = 24
MOST_ROWS = 20_000
"""Of a device, that are judged. As many before them are scored to lead up to them."""
FAULTS, _MOST_RUNS = 100, 20
_LEAD = 500
"""Rows before a person's word on an incident, in which a model finds its feet."""
_FEWEST_TO_LEARN_FROM = 50


def compare(
    old: str | os.PathLike[str] | Bundle,
    new: str | os.PathLike[str] | Bundle,
    table: object,
    *,
    feedback: Feedback = Feedback(),  # noqa: B008  (frozen)
    unseen_only: bool = False,
    **options: Any,
) -> Comparison:
    """`options` are those of `ReadOptions` and `LabelOptions`. Labels mark confirmed faults.

    With `unseen_only`, neither model gains from rows that it was trained on.
    """
    parsing, labelling = split_options(options, ReadOptions, LabelOptions)
    models = [each if isinstance(each, Bundle) else Bundle.read(each) for each in (old, new)]
    if any(model.kind != "stream" for model in models):
        raise ModelError("only stream models can be compared; use edgead evaluate for records")
    labels = _labels(table, labelling, parsing, CONFIRMED)
    if (is_open := _labels(table, LabelOptions(), parsing, OPEN)) is not None:
        marked = read_series(models[0], table, parsing, is_open)
        feedback = replace(feedback, open={name: each.labelled() for name, each in marked.items()})
    views = [read_series(model, table, parsing, labels) for model in models]
    if not (names := [name for name in views[0] if name in views[1]]):
        raise DataError("the log has no device that both models can score")
    names = chosen_devices(names, feedback)
    totals, random = [Figures(model.id) for model in models], np.random.default_rng(0)
    for name in names:
        trial = _Trial([view[name] for view in views], feedback, unseen_only)
        trial.write_faults(math.ceil(FAULTS / len(names)), random)
        totals = [total + trial.figures(side) for side, total in enumerate(totals)]
    return judge(totals[0], totals[1], len(names), sorted(views[0].keys() - views[1].keys()))


def _labels(table: object, named: LabelOptions, parsing: ReadOptions, usual: str) -> Mask | None:
    """Those of the `named` column, or else of the `usual` one if the table has it."""
    if named.label is None:
        opened = Reader(table, parsing, clock=False).table
        if not (opened and opened.find(usual)):
            return None
    return read_labels(table, replace(named, label=named.label or usual), parsing)


def chosen_devices(names: Sequence[str], feedback: Feedback) -> list[str]:
    """Those that a person has spoken of first, and then an even choice of the rest."""
    named = [n for n in names if n in feedback.confirmed or n in feedback.dismissed]
    others = sorted(set(names) - set(named))
    return [*named, *others[:: math.ceil(len(others) / MOST_DEVICES) or 1]][:MOST_DEVICES]


class _Trial:
    """One device under both models."""

    def __init__(self, sides: list[Series], feedback: Feedback, unseen_only: bool) -> None:
        first, name = sides[0], sides[0].device
        self._sides, self._unseen_only = sides, unseen_only
        self._confirmed = first.labelled(feedback.confirmed.get(name, ()))
        self._dismissed = [p for p in feedback.dismissed.get(name, ()) if first.within([p]).any()]
        self._real_faults = [*self._confirmed, *feedback.open.get(name, ())]
        self._start = self._first_judged()
        self._runs: list[list[faults.InjectedFault]] = []

    def write_faults(self, wanted: int, random: np.random.Generator) -> None:
        series = self._sides[0].take(self._sides[0].clock >= self._start)
        is_free = ~series.within(self._real_faults)
        values = series.rows.values[is_free]
        spreads = spread(values - np.nansum(values, 0) / np.isfinite(values).sum(0).clip(1))
        columns = zip(series.group.schema.inputs, spreads.tolist(), strict=True)
        sensors = {c.name: s for c, s in columns if c.role is Role.MEASUREMENT and s > 1e-9}
        while sum(map(len, self._runs)) < wanted and len(self._runs) < _MOST_RUNS:
            if not (run := faults.plan(series.clock, is_free, sensors, random)):
                return
            self._runs.append(run)

    def figures(self, side: int) -> Figures:
        """Where a model has seen the rows, it is tried in two ways, and the worse one counts."""
        series = self._sides[side]
        found = [self._on_judged_rows(each) for each in self._variants(series)]
        confirmed = [self._around(series, period) for period in self._confirmed]
        return replace(
            found[0],
            alerts=max(each.alerts for each in found),
            open_rows=max(each.open_rows for each in found),
            caught=min((each.caught for each in found), key=sum),
            confirmed=[is_raised for is_raised, _ in confirmed],
            confirmed_open=[share for _, share in confirmed],
            dismissed=[self._around(series, period)[0] for period in self._dismissed],
        )

    def _first_judged(self) -> float:
        """After both trainings, but early enough to leave the rows that they held back."""
        spans = [span for side in self._sides if self._unseen_only and (span := side.trained_on)]
        clock, is_normal = self._sides[0].clock, ~self._sides[0].within(self._real_faults)
        clock = clock[is_normal] if is_normal.any() else clock
        latest = clock.item(int((1 - HELD_BACK) * len(clock)))
        starts = (min(span.last, max(span.held_back, latest)) for span in spans)
        unseen = math.nextafter(max(starts, default=-math.inf), math.inf)
        return max(clock[-MOST_ROWS:].item(0), unseen)

    def _variants(self, series: Series) -> Iterator[Series]:
        span = series.trained_on if self._unseen_only else None
        start = int(series.clock.searchsorted(self._start))
        lead = series.clock.searchsorted(span.last, "right") if span else 0
        yield series.take(slice(max(min(lead, start), start - MOST_ROWS), None))
        if span and span.last >= self._start:
            is_before = series.within([(span.first, self._start)])
            before = series.take(is_before & ~series.within(self._real_faults)).rows
            if len(before) >= _FEWEST_TO_LEARN_FROM:
                yield replace(series, group=relearned(series.group, before)).take(
                    slice(start, None)
                )

    def _on_judged_rows(self, series: Series) -> Figures:
        real, clock = series.incidents(), series.clock
        is_judged = (clock >= self._start) & ~series.within(self._real_faults)
        caught = []
        for run in self._runs:
            rows = faults.written_into(series.rows, clock, series.group.schema, run)
            faulty = replace(series, rows=rows).incidents()
            caught += [_names(faulty, fault) and not _names(real, fault) for fault in run]
        count, span = int(is_judged.sum()), series.trained_on
        timing = None if series.rows.times is None else learn_timing([clock])
        per_row = detector_for(series.group, ScoreOptions()).false_alarms_per_row
        return Figures(
            rows=count,
            seen_rows=int(
                within(clock[is_judged], [(span.first, span.last)] if span else []).sum()
            ),
            weeks=count * timing.period / SECONDS["week"] if timing else 0.0,
            allowed=count * per_row,
            alerts=sum(each.alerts for each in real if is_judged[clock.searchsorted(each.time)]),
            open_rows=int((_is_open(series, real) & is_judged).sum()),
            caught=caught,
        )

    def _around(self, series: Series, period: Period) -> tuple[bool, float]:
        """Whether an incident is raised in that time, and the share of it with one open."""
        inside = np.flatnonzero(series.within([period]))[:MOST_ROWS]
        if not len(inside):
            return False, 0.0
        part = series.take(slice(max(inside[0] - _LEAD, 0), inside[-1] + 1))
        found = part.incidents()
        is_raised = any(period[0] <= each.time or period[0] < each.cleared for each in found)
        return is_raised, float(_is_open(part, found)[-len(inside) :].mean())


def _is_open(series: Series, incidents: list[Raised]) -> Mask:
    return series.within((each.time, math.nextafter(each.cleared, 0)) for each in incidents)


def _names(incidents: list[Raised], fault: faults.InjectedFault) -> bool:
    return any(fault.since <= i.time < fault.until and fault.column in i.named for i in incidents)
