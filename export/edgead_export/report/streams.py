"""What the report of a stream holds. Its size has a bound, whatever the log's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from edgead.detect.stream import StreamDetector
from edgead.detect.stream.introspection import Insight, introspect
from edgead.gateway.page.templating import leading
from edgead.options import ReadOptions
from edgead.result import Result
from edgead_export.evaluation.measures import Mask
from edgead_export.report import charts, stream_charts
from edgead_export.report.episodes import Episode, anomalies_at, episodes_of, strongest_first
from edgead_export.report.series import Series, score_series

TIMELINES = 8
CLOSE_UPS = 15
ALERTS_LISTED = 500

_SENSORS_DRAWN = 3
_ROWS_BEFORE, _ROWS_AFTER = 100, 30
_LONGEST_DRAWN = 200
_MAP_NORMAL, _MAP_LABELLED, _MAP_LEAST = 400, 200, 10
_TIMED_RATES = ("1/day", "1/week", "1/month", "1/year")
_ROW_RATES = ("1%", "0.1%", "0.01%")


@dataclass(frozen=True)
class Timeline:
    series: Sequence[Series]
    incidents: int
    chart: str

    @property
    def peak(self) -> float:
        return float(np.fmax.reduce([series.peak for series in self.series]))


@dataclass(frozen=True)
class CloseUp:
    episode: Episode
    peak: Result | None
    """Where an anomaly went on to blame another sensor than its alert did."""
    attended: list[tuple[int, float]]
    """The strongest moments, as rows before the alert with their weights."""
    chart: str


def content(
    detectors: Sequence[StreamDetector], table: object, reading: ReadOptions, labels: Mask | None
) -> dict[str, Any]:
    series, unread = score_series(detectors, table, reading, labels)
    episodes = {each: episodes_of(each) for each in series}
    ranked = strongest_first(episode for own in episodes.values() for episode in own)
    detailed = _in_time_order(ranked[:CLOSE_UPS])
    for number, episode in enumerate(detailed, 1):
        episode.number = number
    mapped = {} if labels is None else _map_sample(series)
    insights = _insights(detailed, mapped)
    sweep = [_anomalies(series, [threshold] * len(series)) for threshold in charts.THRESHOLDS]
    counts, labelled = zip(*sweep, strict=True)
    return {
        "series": series,
        "rows": sum(len(each.rows) for each in series),
        "unread": unread,
        "unscored": sum(int(np.isnan(each.results.scores).sum()) for each in series),
        "kinds": Counter(episode.kind for episode in ranked),
        "incidents": len(ranked),
        "still_open": sum(not episode.cleared for episode in ranked),
        "timelines": _timelines(episodes, ranked),
        "close_ups": [_close_up(episode, insights[episode.series]) for episode in detailed],
        "alerts": _in_time_order(ranked[:ALERTS_LISTED]),
        "curve": charts.threshold_curve(
            "anomaly incidents", counts, None if labels is None else labelled
        ),
        "rates": _by_rate(series),
        "map": _state_map(mapped, insights),
    }


def _in_time_order(episodes: list[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: episode.began)


def _timelines(episodes: dict[Series, list[Episode]], ranked: list[Episode]) -> list[Timeline]:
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
            found.append(Timeline(shown, len(own), stream_charts.timeline(shown, own, extent)))
    return found


def _span(episode: Episode) -> range:
    stop = min(episode.end, episode.start + _LONGEST_DRAWN) + _ROWS_AFTER
    return range(max(0, episode.start - _ROWS_BEFORE), min(stop, len(episode.series.rows)))


def _insights(detailed: list[Episode], mapped: dict[Series, list[int]]) -> dict[Series, Insight]:
    insights = {}
    for series in dict.fromkeys([*(episode.series for episode in detailed), *mapped]):
        own = [episode for episode in detailed if episode.series is series]
        moments = [*(e.start - 1 for e in own if e.start), *mapped.get(series, ())]
        insights[series] = introspect(series.detector, series.rows, map(_span, own), moments)
    return insights


def _close_up(episode: Episode, insight: Insight) -> CloseUp:
    alert, peak = episode.alert, None
    columns = episode.columns or [cause.column for cause in leading(alert.causes)]
    if episode.kind == "anomaly":
        worst = episode.series.results[episode.peak_at]
        if worst.causes and [worst.causes[0].column] != columns[:1]:
            peak, columns = worst, [*columns[:1], worst.causes[0].column, *columns[1:]]
    attended = stream_charts.attended_rows(episode, insight)
    strongest = sorted(attended, key=attended.__getitem__, reverse=True)[:3]
    drawn = list(dict.fromkeys(columns))[:_SENSORS_DRAWN]
    chart = stream_charts.close_up(episode, drawn, _span(episode), insight)
    return CloseUp(episode, peak, [(episode.start - r, attended[r]) for r in strongest], chart)


def _anomalies(series: list[Series], thresholds: list[float]) -> tuple[int, int]:
    counts = list(map(anomalies_at, series, thresholds))
    return sum(count for count, _ in counts), sum(labelled for _, labelled in counts)


def _by_rate(series: list[Series]) -> dict[str, tuple[int, int]]:
    """The same counts for `--false-alarms`, which is how users move the threshold."""
    models = {each.detector: each.detector.model for each in series}
    found = {}
    for rate in _TIMED_RATES if all(m.schema.timing for m in models.values()) else _ROW_RATES:
        factors = {}
        for detector, model in models.items():
            now, then = model.settings.alarms, model.allowing(rate).settings.alarms
            assert now
            assert then
            factors[detector] = then.levels().pooled / now.levels().pooled
        found[rate] = _anomalies(series, [factors[each.detector] for each in series])
    return found


def _map_sample(series: list[Series]) -> dict[Series, list[int]]:
    """Rows of the group with most labels: two encoders' states have nothing in common."""
    labelled = Counter[StreamDetector]()
    for each in series:
        labelled[each.detector] += int(each.labels.sum())
    own = [each for each in series if each.detector is labelled.most_common(1)[0][0]]
    if not own:
        return {}
    labels = np.concatenate([each.labels for each in own])
    scored = ~np.isnan(np.concatenate([each.results.scores for each in own]))
    starts = np.cumsum([0, *(len(each.rows) for each in own)])
    chance, sample = np.random.default_rng(0), defaultdict(list)
    for rows, most in ((scored & ~labels, _MAP_NORMAL), (scored & labels, _MAP_LABELLED)):
        for row in chance.permutation(np.flatnonzero(rows))[:most]:
            index = starts.searchsorted(row, side="right") - 1
            sample[own[index]].append(int(row - starts[index]))
    return sample


def _state_map(
    mapped: dict[Series, list[int]], insights: dict[Series, Insight]
) -> dict[str, Any] | None:
    states = np.array([insights[s].states[row] for s, rows in mapped.items() for row in rows])
    if len(states) < _MAP_LEAST or not np.ptp(states, axis=0).any():
        return None
    labels = np.concatenate([series.labels[rows] for series, rows in mapped.items()])
    return {
        "chart": stream_charts.state_map(states, labels),
        "normal": int((~labels).sum()),
        "labelled": int(labels.sum()),
        "group": next(iter(mapped)).detector.group.name,
    }
