"""The score over time, with incidents and labels marked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from edgead.rows import Floats
from edgead_export.evaluation.measures import Mask, runs
from edgead_export.report import charts
from edgead_export.report.charts import ACCENT, GOOD, KIND_COLOURS
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series
from edgead_export.report.thinning import bins_of, thin

TIMELINES = 8

_BINS = 1000
_MARK_BINS = 500
"""Wider than the line's, so that the briefest incident can be seen."""


@dataclass(frozen=True)
class Timeline:
    series: Sequence[Series]
    incidents: int
    chart: str

    @property
    def peak(self) -> float:
        return float(np.fmax.reduce([series.peak for series in self.series]))


def timelines(episodes: dict[Series, list[Episode]], ranked: list[Episode]) -> list[Timeline]:
    """The devices with the strongest incidents have their own. All others share the last."""
    by_peak = sorted(episodes, key=lambda series: -np.nan_to_num(series.peak))
    order = list(dict.fromkeys([*(episode.series for episode in ranked), *by_peak]))
    found = []
    for has_clock in (True, False):
        alike = [series for series in order if series.has_clock is has_clock]
        if not alike:
            continue
        extent = np.array([min(s.axis.min() for s in alike), max(s.axis.max() for s in alike)])
        alone = sorted(alike[:TIMELINES], key=lambda series: series.device)
        for shown in filter(None, [*([series] for series in alone), alike[TIMELINES:]]):
            own = [episode for series in shown for episode in episodes[series]]
            found.append(Timeline(shown, len(own), _chart(shown, own, extent)))
    return found


def _chart(series: Sequence[Series], episodes: Sequence[Episode], extent: Floats) -> str:
    """The scores of one device, or the range of several, over strips for incidents and labels."""
    has_clock = series[0].has_clock
    (axes,) = charts.panels(charts.WIDE, [120])
    x = np.concatenate([each.axis for each in series])
    scores = np.concatenate([each.results.scores for each in series])
    along, heights = thin(x, scores, _BINS)
    axes.plot(charts.positions(along, has_clock), heights, color=ACCENT, linewidth=0.8)
    edges = charts.positions(np.linspace(*extent, _MARK_BINS + 1), has_clock)
    limits = (float(extent[0]), float(extent[1]))

    def mark(bins: Mask, colour: str, bottom: float, height: float, alpha: float) -> None:
        spans = [(edges[start], edges[stop] - edges[start]) for start, stop in runs(bins)]
        place = axes.get_xaxis_transform()
        axes.broken_barh(
            spans, (bottom, height), color=colour, alpha=alpha, lw=0, transform=place, clip_on=False
        )

    for level, (kind, colour) in enumerate(KIND_COLOURS.items()):
        covered = np.zeros(_MARK_BINS, bool)
        ends = [e.series.axis[[e.start, e.end]] for e in episodes if e.kind == kind]
        for first, last in np.sort(bins_of(np.reshape(ends, (-1, 2)), limits, _MARK_BINS)):
            covered[first : last + 1] = True
        mark(covered, colour, 1 - 0.045 * level, 0.04, 1.0)
        if kind == "anomaly":
            mark(covered, colour, 0, 1, 0.15)
    labelled = x[np.concatenate([each.labels for each in series])]
    mark(np.bincount(bins_of(labelled, limits, _MARK_BINS), minlength=1) > 0, GOOD, -0.05, 0.05, 1)
    _number(axes, episodes, extent, has_clock)
    charts.score_axis(axes, 2 * np.fmax.reduce(scores))
    charts.time_axis([axes], extent, has_clock, ticks=12)
    return charts.image(axes)


def _number(axes: Axes, episodes: Sequence[Episode], extent: Floats, has_clock: bool) -> None:
    """Numbers that would overlap move to the right."""
    free, room = -np.inf, np.ptp(extent) / 55
    for episode in sorted((e for e in episodes if e.number), key=lambda e: e.number):
        at = max(episode.began, free)
        free = at + room
        axes.text(
            float(charts.positions(np.array(at), has_clock)),
            1.06,
            str(episode.number),
            color=KIND_COLOURS[episode.kind],
            ha="center",
            transform=axes.get_xaxis_transform(),
        )
