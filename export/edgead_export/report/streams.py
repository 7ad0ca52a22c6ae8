"""What the report of a stream holds. Its size has a bound, whatever the log's."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from edgead.data.cells import listing
from edgead.data.errors import ConfigError, DataError
from edgead.data.rows import DEFAULT_DEVICE
from edgead.data.text import natural_order
from edgead.detect.threshold import SECONDS
from edgead_export.report.choice import Choice
from edgead_export.report.close_ups import close_ups
from edgead_export.report.coverage import Coverage, blind_spots
from edgead_export.report.episodes import Episode, Outcome
from edgead_export.report.rates import advice, rate_table
from edgead_export.report.series import HeldLog, Series
from edgead_export.report.timelines import timelines

CLOSE_UPS = 20
LISTED = 500
"""Of incidents, of labelled events and of devices."""


def content(held: HeldLog, choice: Choice) -> dict[str, Any]:
    log = held.score()
    everyone = held.series(log)
    series, limits = _chosen(everyone, choice), held.limit_events(log)
    outcome = Outcome.of(log, limits, everyone, held.labels, choice)
    ranked = sorted(outcome.faults, key=lambda episode: episode.rank, reverse=True)
    for number, episode in enumerate(ranked, 1):
        episode.number = number
    shared = {"is_named": list(everyone) != [DEFAULT_DEVICE], "ranked": ranked, "map": None}
    if choice.incident is not None:
        if not 1 <= choice.incident <= len(ranked):
            raise ConfigError(f"there is no incident {choice.incident}; the log has {len(ranked)}")
        return shared | {"close_ups": close_ups([ranked[choice.incident - 1]])}

    series.sort(key=_first_of(ranked))
    times = log.results.times
    low = max(float(np.fmin.reduce(times)), choice.since)
    high = min(float(np.fmax.reduce(times)), choice.until)
    devices = [Coverage.of(each, low, high) for each in series]
    trained = [name for each in held.detectors for name in each.group.devices]
    is_comparable = not choice.devices and not everyone.keys().isdisjoint(trained)
    absent = [name for name in trained if name not in everyone] if is_comparable else []
    rates = rate_table(
        held.detectors,
        outcome,
        lambda rate: Outcome.of(held.score(rate), limits, everyone, held.labels, choice),
        (high - low) / SECONDS["week"] or math.nan,
    )
    severities: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in ranked:
        severities[episode.card.device][episode.card.alert.severity] += 1
    listed = {*[*ranked, *(each for each in outcome.episodes if not each.series)][:LISTED]}
    if held.labels is not None:
        from edgead_export.report.state_map import state_map  # matplotlib is slow to import

        shared["map"] = state_map(series)
    return shared | {
        "outcome": outcome,
        "span": None if math.isnan(low) else (low, high),
        "devices": devices,
        "severities": severities,
        "blind_spots": list(blind_spots(devices, int((log.owners < 0).sum()), absent)),
        "timelines": list(timelines(series, ranked, CLOSE_UPS, choice)),
        "close_ups": close_ups(ranked[:CLOSE_UPS]),
        "alerts": [each for each in outcome.episodes if each in listed],
        "by_id": {each.first.id: each for each in ranked},
        "most_listed": LISTED,
        "rates": rates,
        "advice": advice(rates, bool(outcome.events)),
    }


def _chosen(everyone: Mapping[str, Series], choice: Choice) -> list[Series]:
    if unknown := [name for name in choice.devices if name not in everyone]:
        raise DataError(f"the log has no device {listing(unknown)}; it has {listing(everyone)}")
    series = [each for name, each in everyone.items() if choice.names([name])]
    if choice.is_timed:
        if not all(each.has_clock for each in series):
            raise ConfigError("the log has no times, so --since and --until mean nothing for it")
        if not any(len(each.between(choice.since, choice.until)) for each in series):
            raise DataError("the log has no rows of that time; check --since and --until")
    return sorted(series, key=lambda each: natural_order(each.device))


def _first_of(ranked: Sequence[Episode]) -> Callable[[Series], int]:
    """A key by which the device with the worst incident comes first."""
    worst = {episode.series: episode.number for episode in reversed(ranked)}
    return lambda series: worst.get(series, len(ranked) + 1)
