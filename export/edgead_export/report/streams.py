"""What the report of a stream holds. Its size has a bound, whatever the log's."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions, ScoreOptions
from edgead.data.rows import Mask
from edgead.detect.stream import StreamDetector
from edgead_export.report.close_ups import close_ups
from edgead_export.report.episodes import Episode, episodes_of, strongest_first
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
        "rates": _by_rate(series),
        "map": None if labels is None else state_map(series),
    }


def _in_time_order(episodes: list[Episode]) -> list[Episode]:
    return sorted(episodes, key=lambda episode: episode.began)


def _by_rate(series: list[Series]) -> dict[str, tuple[int, int]]:
    """The incidents of a run at each rate: all, and those that a labelled row raises."""
    found = {}
    for rate in _TIMED_RATES if all(s.detector.schema.timing for s in series) else _ROW_RATES:
        options = ScoreOptions(explain="none", false_alarms=rate)
        detectors = {s.detector: StreamDetector(s.detector.group, options) for s in series}
        runs = (replace(s, results=detectors[s.detector].score_rows(s.rows)) for s in series)
        episodes = [episode for each in runs for episode in episodes_of(each)]
        found[rate] = len(episodes), sum(episode.is_labelled for episode in episodes)
    return found
