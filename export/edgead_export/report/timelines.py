"""The score over time, with incidents and labels marked."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC
from typing import NamedTuple

import numpy as np

from edgead.data.rows import runs
from edgead.incidents.alerts import SEVERITIES
from edgead.web.axes import TimeAxis
from edgead.web.charts import Chart, Mark, score_panel
from edgead_export.report.choice import Choice
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series

TIMELINES = 8

_BINS = 500
_NUMBER_WIDTH = 8.0
"""In percent of a chart on a phone."""


class Number(NamedTuple):
    """It stands over the start of its incident, in the lowest lane that has room."""

    episode: Episode
    at: float
    lane: int


@dataclass(frozen=True)
class Timeline:
    series: Sequence[Series]
    incidents: int
    chart: Chart
    labelled: list[Mark]
    numbers: list[Number]


def timelines(
    series: Sequence[Series], ranked: Sequence[Episode], numbered: int, choice: Choice
) -> Iterator[Timeline]:
    """The first of `series` have their own, and all others share the last."""
    for has_clock in (True, False):
        if not (alike := [each for each in series if each.has_clock is has_clock]):
            continue
        low = max(choice.since, min(each.places.min() for each in alike))
        high = min(choice.until, max(each.places.max() for each in alike))
        axis = TimeAxis(float(low), float(high), UTC if has_clock else None)
        for shown in filter(None, [*([each] for each in alike[:TIMELINES]), alike[TIMELINES:]]):
            members = set(shown)
            yield _timeline(axis, shown, [e for e in ranked if e.series in members], numbered)


def _timeline(
    axis: TimeAxis, series: Sequence[Series], episodes: Sequence[Episode], numbered: int
) -> Timeline:
    x = np.concatenate([each.places for each in series])
    order = x.argsort(kind="stable")
    order = order[(axis.low <= x[order]) & (x[order] <= axis.high)]
    scores = np.concatenate([each.results.scores for each in series])[order]
    labelled = x[order][np.concatenate([each.labels for each in series])[order]].tolist()
    marks = []
    for severity in SEVERITIES:
        own = (each.card for each in episodes if each.card.alert.severity == severity)
        marks += _marks(axis, [(card.start, card.end) for card in own], severity)
    return Timeline(
        series,
        len(episodes),
        Chart(axis, [score_panel(axis, x[order], scores)], marks),
        _marks(axis, zip(labelled, labelled, strict=True), "normal"),
        _numbers(axis, [each for each in episodes if each.number <= numbered]),
    )


def _marks(axis: TimeAxis, spans: Iterable[tuple[float, float]], tone: str) -> list[Mark]:
    """Those that touch are joined, so that their number has a bound."""
    covered, width = np.zeros(_BINS + 1, bool), axis.length / _BINS
    for ends in spans:
        first, last = (int(axis.percent(end) * _BINS / 100) for end in ends)
        covered[first : last + 1] = True
    return [
        Mark.of(axis, axis.low + a * width, axis.low + b * width, tone) for a, b in runs(covered)
    ]


def _numbers(axis: TimeAxis, episodes: Sequence[Episode]) -> list[Number]:
    found: list[Number] = []
    for episode in episodes:
        at = axis.percent(episode.card.start)
        taken = {other.lane for other in found if abs(other.at - at) < _NUMBER_WIDTH}
        found.append(Number(episode, at, min(set(range(len(taken) + 1)) - taken)))
    return found
