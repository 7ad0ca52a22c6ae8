"""The score over time, with incidents and labels marked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from edgead.data.rows import Floats, Mask, runs
from edgead_export.report import charts
from edgead_export.report.charts import ACCENT, GOOD, KIND_COLOURS
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series
from edgead_export.report.thinning import bins_of, thin

TIMELINES = 8

_PIXELS_PER_MARK, _PIXELS_PER_NUMBER, _PIXELS_PER_TICK = 2, 22, 90


@dataclass(frozen=True)
class Timeline:
    series: Sequence[Series]
    incidents: int
    chart: str
    phone_chart: str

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
            wide, narrow = (_chart(shown, own, extent, w) for w in (charts.WIDE, charts.PHONE))
            found.append(Timeline(shown, len(own), wide, narrow))
    return found


def _chart(
    series: Sequence[Series], episodes: Sequence[Episode], extent: Floats, width: int
) -> str:
    """The scores of one device, or the range of several, over strips for incidents and labels."""
    has_clock = series[0].has_clock
    (axes,) = charts.panels(width, [120])
    x = np.concatenate([each.axis for each in series])
    scores = charts.drawable(np.concatenate([each.results.scores for each in series]))
    along, heights = thin(x, scores, width)
    axes.plot(charts.positions(along, has_clock), heights, color=ACCENT, linewidth=0.8)
    limits, marks = (float(extent[0]), float(extent[1])), width // _PIXELS_PER_MARK
    edges = charts.positions(np.linspace(*limits, marks + 1), has_clock)

    def mark(bins: Mask, colour: str, bottom: float, height: float, alpha: float) -> None:
        spans = [(edges[start], edges[stop] - edges[start]) for start, stop in runs(bins)]
        place = axes.get_xaxis_transform()
        axes.broken_barh(
            spans, (bottom, height), color=colour, alpha=alpha, lw=0, transform=place, clip_on=False
        )

    for level, (kind, colour) in enumerate(KIND_COLOURS.items()):
        covered = np.zeros(marks, bool)
        ends = [e.series.axis[[e.start, e.end]] for e in episodes if e.kind == kind]
        for first, last in np.sort(bins_of(np.reshape(ends, (-1, 2)), limits, marks)):
            covered[first : last + 1] = True
        mark(covered, colour, 1 - 0.045 * level, 0.04, 1.0)
        if kind == "anomaly":
            mark(covered, colour, 0, 1, 0.15)
    labelled = x[np.concatenate([each.labels for each in series])]
    mark(np.bincount(bins_of(labelled, limits, marks), minlength=1) > 0, GOOD, -0.05, 0.05, 1)
    _number(axes, episodes, extent, width)
    charts.score_axis(axes, 2 * np.fmax.reduce(scores))
    charts.time_axis([axes], extent, has_clock, ticks=max(6, width // _PIXELS_PER_TICK))
    return charts.image(axes)


def _number(axes: Axes, episodes: Sequence[Episode], extent: Floats, width: int) -> None:
    """Numbers that would overlap move apart, and stay within the chart."""
    numbered = sorted((e for e in episodes if e.number), key=lambda episode: episode.number)
    room, place = _PIXELS_PER_NUMBER / width, -np.inf
    for index, episode in enumerate(numbered):
        wanted = (episode.began - extent[0]) / (np.ptp(extent) or 1.0)
        place = min(max(wanted, place + room), 1 - room * (len(numbered) - 1 - index))
        colour = KIND_COLOURS[episode.kind]
        text = str(episode.number)
        axes.text(place, 1.06, text, color=colour, ha="center", transform=axes.transAxes)
