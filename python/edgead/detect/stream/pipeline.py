"""The one path from rows to scores, for live data, files and training's calibration alike."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec.structs import replace

from edgead import _core, explain
from edgead.data.rows import Floats
from edgead.detect.session import Session
from edgead.detect.stream.false_alarms import USUAL_PERIOD
from edgead.detect.stream.forecaster import Forecaster, LastValue, Slots
from edgead.detect.stream.model import StreamModel, channel_owners, normaliser_for
from edgead.detect.stream.scorer import kernels, lanes, work
from edgead.detect.stream.scorer import state as scorer_state
from edgead.detect.stream.scorer.parameters import Parameters

BATCH_ROWS = 512
UNREACHED = 1000.0
_FEW_ROWS = 32
"""A gateway may hold a model without an encoder for each of its devices."""


class Pipeline:
    """Holds every device's state, by slot, and the batch in which rows are worked on.

    A row's findings are kept only if it has an alarm, or a score of `least_kept` or more.
    In `training`, all rows are learned from and no level is near the threshold.
    """

    def __init__(
        self,
        model: StreamModel,
        session: Session | None,
        least_kept: float = 0.0,
        *,
        training: bool = False,
    ) -> None:
        schema, settings, owners = model.schema, model.settings, channel_owners(model.schema)
        self._model, self._owners = model, np.asarray(owners)
        rows = BATCH_ROWS if session or training else _FEW_ROWS
        self.batch = batch = _core.Batch(rows, len(schema.inputs), len(owners))
        self.normaliser = normaliser_for(schema, settings.reading, model.arrays)
        self.forecaster = Forecaster(model, session, batch) if session else LastValue(batch)
        self.state = model.states.of(slice(0))
        parameters, false_alarms = settings.parameters, settings.false_alarms
        threshold = UNREACHED if training else false_alarms.threshold(parameters)
        # A quiet training log starts a device low, but a rough season may take it as high as any.
        highest = parameters.highest * max(1, parameters.threshold / threshold)
        self._parameters = parameters = replace(parameters, highest=highest)
        self._setup = work.Setup(
            parameters=parameters.as_array(),
            statistics=parameters.statistics(),
            weights=model.weights(),
            least_spreads=model.least_spreads(),
            varies=model.by_channel("varies").astype(np.float32),
            shaped=model.shaped,
            kept_shapes=self.state.shapes.shape[-1],
            context=np.flatnonzero(model.by_channel("is_context")),
            period=float(schema.timing.period if schema.timing else USUAL_PERIOD),
            threshold=threshold,
            rate=false_alarms.per_row(),
            least_kept=least_kept,
            counts_rows=false_alarms.counts_rows,
            is_training=training,
        )
        self.scored = work.batch_for(batch, self.state)
        self._score: Callable[[int], None] | None = None

    def start(self, slot: int, trained: int, *, calibrate: bool = False) -> None:
        """Begin a device as the trained device of that number. An unseen one must `calibrate`."""
        self.start_series(slot, trained, calibrate)
        if slot >= len(self.state.device):
            self._grow(max(2 * slot, 1))
        self.scored.marks[slot] = 0
        known = min(trained, len(self._model.states.device) - 1)
        self.state.put(slot, self._model.states.of(known))
        if calibrate:
            scorer_state.weaken_to_prior(self.state.of(slot))

    def _grow(self, slots: int) -> None:
        """An array at a time, so that a fleet's state is never in memory twice."""
        self._score = None
        for name in self.state._fields:
            grown = scorer_state.with_slots(name, getattr(self.state, name), slots)
            self.state = self.state._replace(**{name: grown})
        marks = lanes.padded((slots, *self.scored.marks.shape[1:]))
        marks[: len(self.scored.marks)] = self.scored.marks
        self.scored = self.scored._replace(marks=marks)

    def start_series(self, slot: int, trained: int, calibrate: bool = False) -> None:
        """The next row follows no other, and has that trained device's centres and scales."""
        centre, scale = (self._model.arrays[n][trained].tolist() for n in ("centres", "scales"))
        self.normaliser.start(slot, centre, scale, trained, calibrate)

    def accept(self, slot: int, column: int | None = None) -> None:
        """Only a whole device calibrates, for meanwhile any fault would be learned."""
        if column is None:
            self.normaliser.accept(slot)
        else:
            self.normaliser.accept_column(slot, column)
        channels = np.flatnonzero((self._owners == column) | (column is None))
        scorer_state.end_alarms(self.state.of(slot), channels)
        self.scored.marks[slot, work.VERDICT, channels] = 0

    def mark(self, slot: int, mark: int, by_column: list[int]) -> None:
        self.scored.marks[slot, mark] = np.take(by_column, self._owners)

    def discount(self, slot: int, alarms: int) -> None:
        p, device = self._parameters, self.state.device[slot]
        step = p.row_step if self._setup.counts_rows else p.threshold_step
        lowered = device[scorer_state.THRESHOLD] - step * alarms
        device[scorer_state.THRESHOLD] = np.clip(lowered, np.log(p.lowest), np.log(p.highest))

    def run(self, rows: int) -> None:
        """Score the first `rows` of the batch, whose values, times and slots are filled in."""
        self.normaliser.run(self.batch, rows)
        self.forecaster.run(rows)
        if (label_logit := self._model.settings.label_logit) is not None:
            # Softplus is the sigmoid head's surprise at "normal".
            surprise = np.logaddexp(0, self.scored.forecasts[:rows, -1])
            self.scored.labelled[:rows] = surprise / np.logaddexp(0, label_logit)
        if self._score is None:
            self._score = kernels.bind(self.state, self._setup, self.scored)
        self._score(rows)

    def batches(self, values: Floats, slots: Slots, times: Floats) -> Iterator[slice]:
        """Score any number of rows. The batch holds each yielded span until the next is asked."""
        for span in fill(self.batch, values, slots, times):
            self.run(span.stop - span.start)
            yield span


def warm_up() -> None:
    """Compile every kernel now, or load it from numba's cache, so that no row waits for that."""
    explain.warm_up()
    parameters, indices = Parameters(), np.zeros(1, np.intp)
    state = scorer_state.initial_state(lanes.WIDTH, 1, parameters)
    setup = work.Setup(
        parameters=parameters.as_array(),
        statistics=parameters.statistics(),
        weights=state.channel[0],
        least_spreads=state.channel[0, 0],
        varies=state.channel[0, 0],
        shaped=indices,
        kept_shapes=1,
        context=indices,
        period=1.0,
        threshold=1.0,
        rate=1.0,
        least_kept=1.0,
        counts_rows=False,
        is_training=False,
    )
    batch = work.batch_for(_core.Batch(1, 1, lanes.WIDTH), state)
    kernels.bind(state, setup, batch)


def fill(batch: _core.Batch, values: Floats, slots: Slots, times: Floats) -> Iterator[slice]:
    """Copy rows into `batch`, as many at a time as it holds."""
    capacity = len(batch.slots)
    for first in range(0, len(values), capacity):
        span = slice(first, min(first + capacity, len(values)))
        rows = span.stop - first
        batch.values[:rows], batch.slots[:rows] = values[span], slots[span]
        batch.times[:rows] = times[span]
        yield span
