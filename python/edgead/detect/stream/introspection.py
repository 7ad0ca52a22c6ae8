"""What a stream detector had in mind at chosen rows. Scoring itself keeps none of this."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgead.detect.stream.detector import StreamDetector
from edgead.detect.stream.forecaster import Singles, _attention_bias
from edgead.rows import Floats, Rows


@dataclass
class Insight:
    """Each field is keyed by a row's position in its series."""

    ranges: dict[int, Floats] = field(default_factory=dict)
    """(2, columns): the low and high that a cause would state. NaN while warming up."""
    attention: dict[int, Singles] = field(default_factory=dict)
    """(window,): the last layer's mean over heads, oldest first and ending with the row itself."""
    states: dict[int, Singles] = field(default_factory=dict)
    """(width,): the encoder's output."""


def introspect(
    detector: StreamDetector, series: Rows, spans: Iterable[range], moments: Collection[int]
) -> Insight:
    """Score one device's series afresh, for the ranges in `spans` and the encoder at `moments`."""
    return _Probe(detector.group, detector.options).follow(series, spans, set(moments))


class _Probe(StreamDetector):
    def follow(self, series: Rows, spans: Iterable[range], moments: set[int]) -> Insight:
        insight = Insight()
        ranged = np.zeros(len(series), bool)
        cuts = {0, *moments, *(moment + 1 for moment in moments)}
        for span in spans:
            ranged[span.start : span.stop] = True
            cuts.add(span.stop)
        slot = self._slots_of(series)[:1]
        ring = self._pipeline.forecaster.ring
        past = np.zeros((1, ring.length, ring.width), np.float32)
        for start, stop in pairwise(sorted(cuts)):
            if start in moments:
                ring.read(slot, np.array([start], np.int32), past)
            times = None if series.times is None else series.times[start:stop]
            for block in self._blocks(Rows(series.values[start:stop], series.devices, times)):
                first = start + block.start
                self._note_ranges(first, ranged[first : start + block.stop], insight)
            if start in moments:
                insight.attention[start], insight.states[start] = self._encode(past)
        return insight

    def _note_ranges(self, first: int, wanted: NDArray[np.bool_], insight: Insight) -> None:
        if (rows := np.flatnonzero(wanted)).size:
            evidence = self._witness.evidence(rows)
            centre, reach = evidence.expected, evidence.reach
            ranges = np.stack([centre - reach, centre + reach], axis=1)[
                ..., evidence.first_channels
            ]
            ranges[np.isnan(self._pipeline.batch.scores[rows])] = np.nan
            insight.ranges.update(zip((first + rows).tolist(), ranges, strict=True))

    def _encode(self, past: Singles) -> tuple[Singles, Singles]:
        """Run the row that was just scored again, for the outputs that scoring does not ask for."""
        batch = self._pipeline.batch
        feeds = {
            "features": batch.features[None, :1],
            "past": past if batch.ages[0] else np.zeros_like(past),  # a gap empties the cache
            "bias": _attention_bias(self.model.arrays["positions"], 1),
        }
        attention, states = self._session.run(("attention", "states"), feeds)
        return attention[0].mean(axis=0), states[0, 0]
