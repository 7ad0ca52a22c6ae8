"""The stream detector that users hold."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from edgead.data.cells import listing
from edgead.data.errors import DataError, ModelError
from edgead.data.options import ScoreOptions
from edgead.data.results import Result, Results, Violation
from edgead.data.rows import DEFAULT_DEVICE, Floats, RowEncoder, Rows
from edgead.detect.base import Detector
from edgead.detect.session import Session
from edgead.detect.stream import arguments, snapshots
from edgead.detect.stream.explanation import LEAST_EXPLAINED, Details, Explainer
from edgead.detect.stream.forecaster import Slots
from edgead.detect.stream.model import StreamModel
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import work
from edgead.detect.stream.wear import Wear, wear_of
from edgead.detect.threshold import SECONDS
from edgead.model.bundle import Group

if TYPE_CHECKING:
    from edgead.detect.records import RecordDetector


class StreamDetector(Detector):
    """Scores each device's samples against its own past. Higher is more anomalous.

    A device has no score for its first 8 samples, nor for 8 after a gap in its times, unless a
    value is grossly wrong.
    """

    def __init__(self, group: Group, options: ScoreOptions, session: Session | None = None) -> None:
        super().__init__(group, options)
        self.model = _model_of(group, options)
        self._session = session or self.model.open_session()
        self._pipeline = Pipeline(self.model, self._session, LEAST_EXPLAINED[options.explain])
        self._explainer = Explainer(self.model, self._pipeline, options)
        self._encoder = RowEncoder(self.schema)
        self._trained = {name: number for number, name in enumerate(group.devices)}
        self._slots: dict[str, int] = {}
        self._free_slots: list[int] = []
        self._rows_seen = 0
        scored = self._pipeline.scored
        self._first_row = (self._pipeline.batch.values[0], self._pipeline.batch.times, scored.slots)

    def update(
        self,
        values: Mapping[str, object],
        device: str = DEFAULT_DEVICE,
        time: float | str | datetime | None = None,
    ) -> Result:
        """Score a device's next sample. Absent columns are missing; extra ones are passed over.

        `time` is seconds since 1970, a datetime or ISO text; else the sample's time column serves.
        """
        if not isinstance(values, dict):
            values = arguments.mapping(values)
        if not isinstance(device, str):
            device = arguments.device_name(device)
        if time is None and self.schema.time:
            seconds = arguments.time_within(values, self.schema)
        else:
            seconds = math.nan if time is None else arguments.seconds(time, self.schema.timezone)
        cells, times, slots = self._first_row
        unseen = self._encoder.encode(values, cells)
        times[0] = seconds if self.schema.timing else math.nan
        slots[0] = self._slot(device)

        self._pipeline.run(1)
        scored = self._pipeline.scored
        score, status, flags = scored.scores.item(0), scored.statuses.item(0), scored.flags.item(0)
        result = Result.unexplained(self._rows_seen, seconds, device, score, status)
        self._rows_seen += 1
        if self._explainer.has_details(score, flags):
            details = self._details(1, {(0, column): text for column, text in unseen.items()})
            self._explainer.record(slice(0, 1), details)
            details.explain(0, result)
        return result

    def update_many(
        self,
        values: ArrayLike,
        devices: Sequence[str] | str = DEFAULT_DEVICE,
        times: ArrayLike | None = None,
    ) -> Results:
        """Score a sample for each row of `values`, whose columns are in the order of `columns`.

        A state is its index in `states[column]` and NaN is missing. A device that repeats is
        applied in order.
        """
        return self.score_rows(arguments.rows(self.schema, values, devices, times))

    def score_rows(self, rows: Rows) -> Results:
        count = len(rows)
        devices = [rows.devices] * count if isinstance(rows.devices, str) else list(rows.devices)
        times = np.full(count, np.nan) if rows.times is None else rows.times.copy()
        scores, statuses, detailed = (
            np.empty(count),
            np.empty(count, np.uint8),
            np.empty(count, bool),
        )
        details, scored = self._details(count, rows.unseen), self._pipeline.scored
        for span in self._batches(rows):
            size = span.stop - span.start
            scores[span], statuses[span] = scored.scores[:size], scored.statuses[:size]
            detailed[span] = scored.flags[:size]
            self._explainer.record(span, details)
        detailed[list(details.evidence)] = True
        numbers = np.arange(self._rows_seen, self._rows_seen + count)
        self._rows_seen += count
        return Results(
            scores,
            statuses,
            details.alarms,
            numbers,
            times,
            devices,
            detailed,
            details.explain,
            details.sensors,
        )

    def forecast(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The expected value and its range for each cell of one series, from the rows before it.

        NaN while warming up, and for states and missing cells. Changes no state.
        """
        twin = StreamDetector(self.group, replace(self.options, explain="all"), self._session)
        bands = np.full((3, *rows.values.shape), np.nan)
        for span in twin._batches(rows):
            evidence = twin._explainer.evidence(np.arange(span.stop - span.start))
            ready = ~np.isnan(twin._pipeline.scored.scores[: span.stop - span.start, None])
            bands[:, span] = np.where(ready, evidence.forecast_band(self.schema), np.nan)
        return bands[0], bands[1], bands[2]

    def fresh(self) -> Self:
        twin = type(self)(self.group, self.options, self._session)
        twin.direction_of = self.direction_of
        return twin

    @property
    def devices(self) -> list[str]:
        """The devices whose state is held."""
        return list(self._slots)

    @property
    def false_alarms_per_row(self) -> float:
        return self.model.settings.false_alarms.per_row()

    @property
    def false_alarms_per_day(self) -> float | None:
        """The false incidents to expect of one device, if the model has a clock."""
        timing = self.schema.timing
        return self.false_alarms_per_row * SECONDS["day"] / timing.period if timing else None

    def wear(self, device: str) -> dict[str, Wear]:
        """How far each sensor has moved since training. It only reads, so any thread may ask."""
        slot = self._slots.get(device)
        return {} if slot is None else wear_of(self.model, self._pipeline, slot)

    def accept(self, device: str, column: str | None = None) -> None:
        """Take what `device` does from now on as normal. It calibrates, and says so.

        With a `column`, only that is accepted, and the others keep their alarms.
        """
        index = None if column is None else self.schema.position(column)
        if column is not None and index is None:
            raise DataError(f"the model has no column {column!r}; it has {listing(self.columns)}")
        if (slot := self._slots.get(device)) is not None:
            self._pipeline.accept(slot, index)
            ended = self.columns if index is None else [self.columns[index]]
            alarms = self._explainer.alarms.get(slot, ())
            self._explainer.alarms[slot] = tuple(
                each for each in alarms if each.column not in ended
            )

    def keep_out(self, device: str, faulty: Collection[str], harmless: Collection[str]) -> None:
        if (slot := self._slots.get(device)) is not None:
            verdicts = dict.fromkeys(map(self.schema.position, harmless), work.HARMLESS)
            verdicts |= dict.fromkeys(map(self.schema.position, faulty), work.FAULTY)
            marks = [verdicts.get(index, 0) for index in range(len(self.columns))]
            self._pipeline.mark(slot, work.VERDICT, marks)

    def unlearn(self, device: str, snapshot: bytes) -> None:
        if (slot := self._slots.get(device)) is not None:
            snapshots.unlearn(self.model, self._pipeline, slot, snapshot)

    def discount(self, device: str, incidents: int) -> None:
        if (slot := self._slots.get(device)) is not None:
            self._pipeline.discount(slot, incidents)

    def forget(self, device: str) -> None:
        """Drop a device's state. If it reports again, it warms up again."""
        if (slot := self._slots.pop(device, None)) is not None:
            self._explainer.alarms.pop(slot, None)
            self._free_slots.append(slot)

    def snapshot(self, device: str) -> bytes:
        """All that a device has learned, for `restore` under a model of the same columns."""
        slot = self._slot(device)
        return snapshots.save(
            self.model, self._pipeline, slot, self._explainer.alarms.get(slot, ())
        )

    def restore(self, device: str, snapshot: bytes) -> None:
        slot = self._slot(device)
        try:
            self._explainer.alarms[slot] = snapshots.restore(
                self.model, self._pipeline, slot, snapshot
            )
        except DataError:
            self.forget(device)
            raise

    def describe(self) -> list[str]:
        settings = self.model.settings
        shape = settings.shape
        sizes = ", ".join(f"{name} {size}" for name, size in msgspec.structs.asdict(shape).items())
        lines = [f"Stream encoder: {sizes}; {len(self.model.graph) / 1000:.0f} KB of int8 ONNX."]
        lines += self.model.describe_columns()
        if settings.label_logit is not None:
            lines.append("It has learned labelled anomalies too.")
        return [*lines, *self.expectation()]

    def expectation(self) -> list[str]:
        return self.model.settings.false_alarms.describe()

    def _batches(self, rows: Rows) -> Iterator[slice]:
        times = rows.times
        if times is None or not self.schema.timing:
            times = np.full(len(rows), np.nan)
        return self._pipeline.batches(rows.values, self._slots_of(rows), times)

    def _slots_of(self, rows: Rows) -> Slots:
        if isinstance(rows.devices, str):
            return np.full(len(rows), self._slot(rows.devices), np.int32)
        try:
            return np.fromiter(map(self._slots.__getitem__, rows.devices), np.int32, len(rows))
        except KeyError:
            return np.fromiter(map(self._slot, rows.devices), np.int32, len(rows))

    def _slot(self, device: str) -> int:
        if (slot := self._slots.get(device)) is not None:
            return slot
        slot = self._free_slots.pop() if self._free_slots else len(self._slots)
        # A model of one nameless machine takes every device for that machine.
        presumed = not self._trained or (device == DEFAULT_DEVICE and len(self._trained) == 1)
        unseen = device not in self._trained and not presumed
        self._pipeline.start(slot, self._trained.get(device, 0), calibrate=unseen)
        if self.direction_of:
            self._pipeline.mark(
                slot, work.DIRECTION, [self.direction_of(device, c) for c in self.columns]
            )
        self._slots[device] = slot
        return slot

    def _details(self, rows: int, unseen: dict[tuple[int, int], str]) -> Details:
        (alarms := np.empty(rows, object)).fill(())
        return Details(self.schema, self.options, self._violations, alarms, unseen)

    def _violations(self, rows: Rows, shares: Floats) -> list[list[Violation]]:
        return self._interpreter.violations(rows, shares) if self.group.records else [[]]

    @cached_property
    def _interpreter(self) -> "RecordDetector":
        from edgead.detect.records import RecordDetector

        return RecordDetector(self.group, self.options)


def _model_of(group: Group, options: ScoreOptions) -> StreamModel:
    if group.stream is None:
        raise ModelError("this model scores records, not streams")
    model = StreamModel.of(group.schema, group.stream)
    return model.allowing(options.false_alarms) if options.false_alarms else model
