"""The one path from rows to scores, for live data, files and training's calibration alike."""

from collections.abc import Iterator

import numpy as np

from edgead import _core
from edgead.data.rows import Floats
from edgead.detect.session import Session
from edgead.detect.stream.forecaster import Forecaster, Slots
from edgead.detect.stream.model import StreamModel, channel_owners, normaliser_for

BLOCK_ROWS = 512


class Pipeline:
    """Holds every device's state, by slot, and the batch in which rows are worked on."""

    def __init__(self, model: StreamModel, session: Session) -> None:
        schema, settings = model.schema, model.settings
        self._arrays = model.arrays
        self._label_logit = settings.label_logit
        channels, views = len(channel_owners(schema)), len(settings.tracking.views)
        self.batch = _core.Batch(BLOCK_ROWS, len(schema.inputs), channels, views)
        self.normaliser = normaliser_for(schema, settings.reading)
        self.forecaster = Forecaster(model, session, self.batch)
        self.tracker = model.tracker()

    def start(self, slot: int, trained: int, *, calibrate: bool = False) -> None:
        """Begin a device with the centres and scales of the trained device of that number."""
        centre, scale = (self._arrays[name][trained].tolist() for name in ("centres", "scales"))
        self.normaliser.start(slot, centre, scale, calibrate)
        self.tracker.start(slot)

    def run(self, rows: int) -> None:
        """Score the first `rows` of the batch, whose values, times and slots are filled in."""
        self.normaliser.run(self.batch, rows)
        self.forecaster.run(rows)
        self.tracker.run(self.batch, rows)
        if self._label_logit is not None:
            scores, logits = self.batch.scores[:rows], self.batch.forecasts[:rows, -1]
            # Softplus is the sigmoid head's surprise at "normal".
            surprise = np.logaddexp(0, logits) / np.logaddexp(0, self._label_logit)
            np.maximum(scores, surprise, out=scores)

    def blocks(self, values: Floats, slots: Slots, times: Floats) -> Iterator[slice]:
        """Score any number of rows. The batch holds each yielded span until the next is asked."""
        for span in fill(self.batch, values, slots, times):
            self.run(span.stop - span.start)
            yield span


def fill(batch: _core.Batch, values: Floats, slots: Slots, times: Floats) -> Iterator[slice]:
    """Copy rows into `batch`, as many at a time as it holds."""
    capacity = len(batch.slots)
    for first in range(0, len(values), capacity):
        span = slice(first, min(first + capacity, len(values)))
        rows = span.stop - first
        batch.values[:rows], batch.slots[:rows] = values[span], slots[span]
        batch.times[:rows] = times[span]
        yield span
