"""Incidents in detail: blamed sensors with their expected range, and the moments attended to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from edgead.data.results import Result
from edgead.data.rows import Floats
from edgead.data.schema import Role
from edgead.detect.stream.introspection import encode, expected_ranges
from edgead.web.templating import leading
from edgead_export.report import charts
from edgead_export.report.charts import ACCENT, INK, KIND_COLOURS
from edgead_export.report.episodes import Episode
from edgead_export.report.series import Series

_SENSORS_DRAWN = 3
_MOMENTS_NAMED = 3
_STATES_NAMED = 6
_MOST_STEPS = 400
_ROWS_BEFORE = {"anomaly": 100, "stuck": 150, "drift": 500}
_LONGEST_DRAWN, _ROWS_AFTER = 200, 30


@dataclass(frozen=True)
class CloseUp:
    episode: Episode
    peak: Result | None
    """Where an anomaly went on to blame another sensor than its alert did."""
    attended: list[tuple[int, float]]
    """The strongest moments, as rows before the alert with their weights."""
    chart: str


def close_ups(episodes: list[Episode]) -> list[CloseUp]:
    found = {}
    for series in {episode.series for episode in episodes}:
        own = [episode for episode in episodes if episode.series is series]
        ranges = expected_ranges(series.detector, series.rows, map(_span, own), series.snapshots)
        # A row is judged against the forecast that the row before it made.
        moments = encode(series.detector, series.rows, [e.start - 1 for e in own if e.start])
        for episode in own:
            weights = moments[episode.start - 1].attention.tolist() if episode.start else []
            attended = dict(enumerate(weights, episode.start - len(weights)))
            found[episode] = _close_up(
                episode,
                np.array([ranges[row] for row in _span(episode)]),
                {row: weight for row, weight in attended.items() if row >= 0},
            )
    return [found[episode] for episode in episodes]


def _span(episode: Episode) -> range:
    stop = min(episode.end, episode.start + _LONGEST_DRAWN) + _ROWS_AFTER
    start = episode.start - _ROWS_BEFORE[episode.kind]
    return range(max(0, start), min(stop, len(episode.series.rows)))


def _close_up(episode: Episode, ranges: Floats, attended: dict[int, float]) -> CloseUp:
    columns = episode.alert.columns or [each.column for each in leading(episode.alert.causes)]
    peak = None
    if episode.kind == "anomaly":
        worst = episode.series.results[episode.peak_at]
        if worst.causes and [worst.causes[0].column] != columns[:1]:
            peak, columns = worst, [*columns[:1], worst.causes[0].column, *columns[1:]]
    strongest = sorted(attended, key=attended.__getitem__, reverse=True)[:_MOMENTS_NAMED]
    chart = _chart(episode, list(dict.fromkeys(columns))[:_SENSORS_DRAWN], ranges, attended)
    return CloseUp(
        episode, peak, [(episode.start - row, attended[row]) for row in strongest], chart
    )


def _chart(
    episode: Episode, columns: Sequence[str], ranges: Floats, attended: dict[int, float]
) -> str:
    """Around an incident's raising: its sensors, the score, and the encoder's attention."""
    series, span = episode.series, _span(episode)
    rows = slice(span.start, span.stop)
    x = charts.positions(series.axis[rows], series.has_clock)
    stack = charts.panels(
        charts.NARROW, [*[130 if len(columns) == 1 else 90] * len(columns), 52, 34]
    )
    *sensors, scores, attention = stack
    for axes, column in zip(sensors, columns, strict=True):
        _sensor(axes, series, column, x, rows, ranges)
    charts.title(scores, "score")
    scores.plot(x, charts.drawable(series.results.scores[rows]), color=ACCENT)
    charts.score_axis(scores, np.fmax.reduce(series.results.scores[rows]))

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


def _sensor(axes: Axes, series: Series, name: str, x: Floats, rows: slice, ranges: Floats) -> None:
    index = series.detector.columns.index(name)
    column, values = series.detector.schema.inputs[index], series.rows.values[rows, index]
    charts.title(axes, f"increase of {name}" if column.role is Role.COUNTER else name)
    if column.role is Role.STATE:
        axes.step(x, values, where="post", color=INK)
        seen = np.unique(values[np.isfinite(values)]).astype(int)[:_STATES_NAMED].tolist()
        names = [charts.name(column.states[state], 7) if state >= 0 else "(new)" for state in seen]
        axes.set_yticks(seen, names)
        axes.margins(y=0.2)
        return
    values, (low, high) = charts.drawable(values), charts.drawable(ranges[:, :, index].T)
    if column.role is Role.COUNTER:  # against the running total, the range would be a hairline
        before = np.append(np.nan, values[:-1])
        values, low, high = values - before, low - before, high - before
    step: Literal["mid"] | None = "mid" if len(x) < _MOST_STEPS else None
    axes.fill_between(x, low, high, color=ACCENT, alpha=0.22, linewidth=2, step=step)
    axes.plot(x, values, color=INK)
    outside = (values < low) | (values > high)
    # Lines of no length make dots at a quarter of the bytes that markers take.
    dots = np.array([x[outside], values[outside]])[:, :, None] * [1, 1, np.nan]
    axes.plot(*dots.reshape(2, -1), color=KIND_COLOURS["anomaly"], lw=3.5, solid_capstyle="round")
    axes.yaxis.set_major_locator(ticker.MaxNLocator(3))
    axes.yaxis.get_offset_text().set(x=1, ha="right")  # the name has the left corner
