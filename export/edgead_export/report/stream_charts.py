"""The pictures of a stream's report."""

from collections.abc import Sequence

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from edgead.detect.stream.introspection import Insight
from edgead.rows import Floats
from edgead.schema import Role
from edgead_export.evaluation.measures import Mask, runs
from edgead_export.report import charts
from edgead_export.report.charts import ACCENT, GOOD, INK, KIND_COLOURS
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series
from edgead_export.report.thinning import bins_of, thin

_BINS = 1000
_MARK_BINS = 500
"""Wider than the line's, so that the briefest incident can be seen."""
_STATES_NAMED = 6


def timeline(series: Sequence[Series], episodes: Sequence[Episode], extent: Floats) -> str:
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


def close_up(episode: Episode, columns: Sequence[str], span: range, insight: Insight) -> str:
    """Around an incident's raising: its sensors, the score, and the encoder's attention."""
    series, rows = episode.series, slice(span.start, span.stop)
    x = charts.positions(series.axis[rows], series.has_clock)
    stack = charts.panels(charts.NARROW, [*[84] * len(columns), 52, 34])
    *sensors, scores, attention = stack
    ranges = np.array([insight.ranges[row] for row in span])
    for axes, column in zip(sensors, columns, strict=True):
        _sensor(axes, series, column, x, rows, ranges)
    charts.title(scores, "score")
    scores.plot(x, series.results.scores[rows], color=ACCENT)
    charts.score_axis(scores, np.fmax.reduce(series.results.scores[rows]))

    attended = attended_rows(episode, insight)
    shown = [row for row in attended if row in span]
    charts.title(attention, "moments attended to")
    weights = [attended[row] for row in shown]
    attention.vlines(x[[row - span.start for row in shown]], 0, weights, color=ACCENT, lw=2)
    attention.set_ylim(0, 1.05 * max(weights, default=1.0))
    attention.set_yticks([])

    start, end = x[episode.start - span.start], x[min(episode.end, span[-1]) - span.start]
    colour = KIND_COLOURS[episode.kind]
    for axes in stack:
        axes.axvspan(start, end, color=colour, alpha=0.07, linewidth=0)
        axes.axvline(start, color=colour, linewidth=0.8, zorder=1)
    extent = np.array([series.axis[rows].min(), series.axis[rows].max()])
    charts.time_axis(stack, extent, series.has_clock, ticks=7)
    return charts.image(attention)


def attended_rows(episode: Episode, insight: Insight) -> dict[int, float]:
    """The attention behind the forecast for the raising row, which the row before it made."""
    weights = insight.attention.get(episode.start - 1, np.empty(0)).tolist()
    return {row: w for row, w in enumerate(weights, episode.start - len(weights)) if row >= 0}


def _sensor(axes: Axes, series: Series, name: str, x: Floats, rows: slice, ranges: Floats) -> None:
    index = series.detector.columns.index(name)
    column, values = series.detector.schema.inputs[index], series.rows.values[rows, index]
    charts.title(axes, name)
    if column.role is Role.STATE:
        axes.step(x, values, where="post", color=INK)
        seen = np.unique(values[np.isfinite(values)]).astype(int)[:_STATES_NAMED].tolist()
        names = [charts.name(column.states[state], 7) if state >= 0 else "(new)" for state in seen]
        axes.set_yticks(seen, names)
        axes.margins(y=0.2)
        return
    low, high = ranges[:, :, index].T
    axes.fill_between(x, low, high, color=ACCENT, alpha=0.22, linewidth=0, step="mid")
    axes.plot(x, values, color=INK)
    outside = (values < low) | (values > high)
    axes.plot(x[outside], values[outside], "o", color=KIND_COLOURS["anomaly"], markersize=2.5)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(3))
    axes.yaxis.set_major_formatter("{x:.6g}")


def state_map(states: Floats, labels: Mask) -> str:
    from sklearn.manifold import TSNE  # a second's import, which only labelled logs need

    perplexity = min(30.0, (len(states) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(states)
    (axes,) = charts.panels(charts.NARROW, [300])
    for chosen, colour, text in ((~labels, "#9db4cf", "normal"), (labels, GOOD, "labelled")):
        axes.plot(*points[chosen].T, "o", color=colour, markersize=3.5, alpha=0.8, label=text)
    axes.set_axis_off()
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, markerscale=2)
    return charts.image(axes)
