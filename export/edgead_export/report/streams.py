"""What the report of a stream holds. Its size has a bound, whatever the log's."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.results import THRESHOLD
from edgead.data.rows import Mask
from edgead.detect.stream import StreamDetector
from edgead.incidents.book import CLEAR_BELOW
from edgead_export.report import charts
from edgead_export.report.close_ups import close_ups
from edgead_export.report.episodes import Episode, anomalies_at, episodes_of, strongest_first
from edgead_export.report.series import Series, score_series
from edgead_export.report.state_map import state_map
from edgead_export.report.timelines import timelines

CLOSE_UPS = 20
ALERTS_LISTED = 500

_TIMED_RATES = ("1/day", "1/week", "1/month", "1/year")
_ROW_RATES = ("1%", "0.1%", "0.01%")


def content(
    detectors: Sequence[StreamDetector], table: object, parsing: ReadOptions, labels: Mask | None
) -> dict[str, Any]:
    series, unread = score_series(detectors, table, parsing, labels)
    if not series:
        raise DataError("the model can use none of the rows; check them with edgead inspect")
    episodes = {each: episodes_of(each) for each in series}
    ranked = strongest_first(episode for own in episodes.values() for episode in own)
    detailed = _in_time_order(ranked[:CLOSE_UPS])
    for number, episode in enumerate(detailed, 1):
        episode.number = number
    return {
        "series": series,
        "rows": sum(len(each.rows) for each in series),
        "unread": unread,
        "unscored": sum(int(np.isnan(each.results.scores).sum()) for each in series),
        "kinds": Counter(episode.kind for episode in ranked),
        "incidents": len(ranked),
        "still_open": sum(not episode.cleared for episode in ranked),
        "timelines": timelines(episodes, ranked),
        "close_ups": close_ups(detailed),
        "alerts": _in_time_order(ranked[:ALERTS_LISTED]),
        "curve": charts.threshold_curve(
            "anomaly incidents", _by_threshold(series), labels is not None
        ),
        "rates": _by_rate(series),
        "map": None if labels is None else state_map(series),
    }


def _in_time_order(episodes: list[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: episode.began)


def _anomalies(series: list[Series], thresholds: list[float]) -> tuple[int, int]:
    counts = list(map(anomalies_at, series, thresholds))
    return sum(count for count, _ in counts), sum(labelled for _, labelled in counts)


def _by_threshold(series: list[Series]) -> dict[float, tuple[int, int]]:
    """Not at thresholds so low that an incident never clears, where a low count would mislead."""
    usual = np.median(np.nan_to_num(np.concatenate([each.results.scores for each in series])))
    usable = charts.THRESHOLDS[min(THRESHOLD, usual / CLEAR_BELOW) <= charts.THRESHOLDS]
    return {threshold: _anomalies(series, [threshold] * len(series)) for threshold in usable}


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
