"""What a stream detector had in mind at chosen rows of one device's series.

Scoring keeps none of this, so the rows are run again, and as few of them as possible.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data.errors import ModelError
from edgead.data.rows import Floats, Rows, Singles
from edgead.detect.stream.detector import StreamDetector
from edgead.detect.stream.forecaster import Forecaster, attention_bias
from edgead.detect.stream.pipeline import fill


class Moment(NamedTuple):
    attention: Singles
    """(window,): the last layer's mean over heads, oldest first and ending with the row itself."""
    state: Singles
    """(width,): the encoder's output."""


def expected_ranges(
    detector: StreamDetector, series: Rows, spans: Iterable[range]
) -> dict[int, Floats]:
    """For each row in `spans`, the low and high of each column: (2, columns), NaN in warm-up.

    For a reading out of range it is the one that a cause would state, and else the narrowest.
    """
    return _Probe(detector.group, replace(detector.options, explain="all")).ranges(series, spans)


def encode(detector: StreamDetector, series: Rows, rows: Collection[int]) -> dict[int, Moment]:
    return _Probe(detector.group, detector.options).moments(series, set(rows))


class _Probe(StreamDetector):
    def ranges(self, series: Rows, spans: Iterable[range]) -> dict[int, Floats]:
        found: dict[int, Floats] = {}
        done = 0
        for span in sorted(spans, key=lambda span: span.start):
            rows = slice(done, span.stop)
            times = None if series.times is None else series.times[rows]
            for part in self._batches(Rows(series.values[rows], series.devices, times)):
                first = done + part.start
                if wanted := range(max(first, span.start), done + part.stop):
                    found.update(zip(wanted, self._ranges(np.array(wanted) - first), strict=True))
            done = max(done, span.stop)
        return found

    def moments(self, series: Rows, moments: set[int]) -> dict[int, Moment]:
        """Every row is normalised, which is cheap. Only those in a moment's view are encoded."""
        pipeline, batch, forecaster = (
            self._pipeline,
            self._pipeline.batch,
            self._pipeline.forecaster,
        )
        if not (self._session and isinstance(forecaster, Forecaster)):
            raise ModelError("this model has no encoder to look into")
        ring = forecaster.ring
        reach = self.model.settings.shape.layers * ring.length
        in_view, cuts = np.zeros(len(series), bool), {0}
        for moment in moments:
            in_view[max(0, moment - reach) : moment + 1] = True
            cuts |= {max(0, moment - reach), moment, moment + 1}
        slots, times = self._slots_of(series), np.full(len(series), np.nan)
        if series.times is not None and self.schema.timing:
            times = series.times
        past = np.zeros((1, ring.length, ring.width), np.float32)
        bias = attention_bias(self.model.arrays["positions"], 1)
        found = {}
        for start, stop in pairwise(sorted(cuts)):
            for part in fill(batch, series.values[start:stop], slots, times[start:stop]):
                pipeline.normaliser.run(batch, part.stop - part.start)
                if start in moments:
                    ring.read(batch.slots[:1], batch.ages[:1], past)
                    feeds = {"features": batch.features[None, :1], "past": past, "bias": bias}
                    attention, states = self._session.run(("attention", "states"), feeds)
                    found[start] = Moment(attention[0].mean(axis=0), states[0, 0])
                if in_view[start]:
                    pipeline.forecaster.run(part.stop - part.start)
        return found

    def _ranges(self, rows: NDArray[np.intp]) -> Floats:
        evidence = self._explainer.evidence(rows)
        warming = np.isnan(self._pipeline.scored.scores[rows, None, None])
        return np.where(warming, np.nan, evidence.expected)[..., evidence.first_channels]
