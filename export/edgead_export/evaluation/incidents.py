"""The incidents that a gateway would raise for a stream's results, and which of them are false."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np

from edgead.align.rhythm import learn_timing
from edgead.data.results import Results
from edgead.detect.threshold import SECONDS
from edgead.incidents.book import Change, Tracker
from edgead_export.evaluation.measures import Mask

KINDS = ("anomaly", "drift", "stuck")
"""A `silent` incident comes from the gateway's clock, not from rows, and so is not measured."""


class Timeline:
    """A table's results and labels as a gateway would meet them: by device, then in time order.

    The lines of a long table that were aligned into one row count once, and as anomalous if any
    of them is.
    """

    def __init__(self, results: Results, labels: Mask) -> None:
        numbers: dict[str | None, int] = {}
        devices = np.array([numbers.setdefault(name, len(numbers)) for name in results.devices])
        order = np.lexsort((results.times, devices))
        scores = np.nan_to_num(results.scores, nan=-1.0)
        alike = [key[order[1:]] == key[order[:-1]] for key in (devices, results.times, scores)]
        firsts = np.flatnonzero(np.append(True, ~np.all(alike, axis=0)))
        self.results = results.take(order[firsts])
        self.labels: Mask = np.logical_or.reduceat(labels[order], firsts)
        bounds = devices[order[firsts]].searchsorted(np.arange(len(numbers) + 1))
        self.series = [np.arange(start, stop) for start, stop in pairwise(bounds)]
        """Each device's positions in `results` and `labels`."""

    def false_incidents(self) -> dict[str, int]:
        """By kind, the incidents that were raised by a normal row."""
        false = (change for change in raised(self.results) if not self.labels[change.position])
        kinds = Counter[str](change.incident.kind for change in false)
        return {kind: kinds[kind] for kind in KINDS}

    def normal_days(self) -> float:
        """Days of normal running, added up over devices, without gaps. NaN without a clock."""
        seconds = []
        for rows in self.series:
            times = self.results.times[rows]
            if timing := learn_timing([times]):
                steps = np.diff(times, prepend=-np.inf)
                spans = np.where(steps <= timing.gap, steps, timing.period)
                seconds.append(float(spans[~self.labels[rows]].sum()))
        return sum(seconds) / SECONDS["day"] if seconds else math.nan


def raised(results: Results) -> list[Change]:
    """For results that are in time order."""
    return [change for change in Tracker().update(results) if change.event == "raised"]
