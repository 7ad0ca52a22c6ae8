"""The incidents that a gateway would raise for a stream's results, and which of them are false."""

import math
from collections import Counter

import numpy as np

from edgead.gateway.incidents import Change, Tracker
from edgead.result import Results
from edgead.schema import Timing
from edgead_export.evaluation.measures import Indices, Mask

KINDS = ("anomaly", "drift", "stuck")
"""A `silent` incident comes from the gateway's clock, not from rows, and so is not measured."""


def device_series(results: Results) -> list[Indices]:
    """Each device's positions in `results`, in the order in which its rows happened."""
    numbers: dict[str | None, int] = {}
    devices = np.array([numbers.setdefault(name, len(numbers)) for name in results.devices])
    order = np.lexsort((results.times, devices))
    return np.split(order, np.flatnonzero(np.diff(devices[order])) + 1)


def raised(results: Results) -> list[Change]:
    """For results that are in time order."""
    return [change for change in Tracker().update(results) if change.event == "raised"]


def false_incidents(results: Results, labels: Mask) -> dict[str, int]:
    """By kind, the incidents that were raised by a normal row."""
    order = np.concatenate(device_series(results))
    kinds = Counter(
        change.incident.kind
        for change in raised(results.take(order))
        if not labels[order[change.position]]
    )
    return {kind: kinds[kind] for kind in KINDS}


def normal_days(results: Results, labels: Mask, timing: Timing | None) -> float:
    """The days of normal running, added up over devices. Gaps do not count; NaN without a clock."""
    if timing is None or np.isnan(results.times).all():
        return math.nan
    seconds = 0.0
    for rows in device_series(results):
        steps = np.diff(results.times[rows], prepend=-np.inf)
        seconds += np.where(steps <= timing.gap, steps, timing.period)[~labels[rows]].sum()
    return seconds / 86_400
