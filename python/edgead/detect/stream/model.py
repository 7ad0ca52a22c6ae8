"""What a model file holds for a stream, and the compiled stages that are built from it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data.schema import Role, Schema
from edgead.detect.stream.alarms import Alarms
from edgead.model.bundle import Encoder

VIEW_FIELDS = ("matrix", "centre", "scale", "extreme", "mean_limit", "size_limit")


class Shape(msgspec.Struct, frozen=True):
    window: int
    width: int
    layers: int
    heads: int

    @property
    def entry_width(self) -> int:
        """Of the vector that serves as one sample's key and value in one layer."""
        return 2 * self.width // self.heads


class Habits(msgspec.Struct, frozen=True):
    """How a column behaved in training. None stands for never, or for no limit."""

    resolution: float = 0.0
    step: float = 1.0
    rest: float | None = None
    flat_limit: int | None = None
    missing_limit: int | None = None
    signed: bool = True
    """Whether it ever went below zero. If not, neither does its expected range."""


class InputSettings(msgspec.Struct, frozen=True):
    """What the normaliser needs, besides each device's centres and scales."""

    habits: list[Habits]
    daily: bool
    weekly: bool
    calibration_rows: int


class ViewSettings(msgspec.Struct, frozen=True):
    """One residual per channel. Its arrays are named `<name>.<field>`; see cpp/tracker.hpp."""

    name: str
    forecast: bool = False
    smoothing: float = 1.0
    weight: float = 0.0
    haste: float = 1.0


class Tracking(msgspec.Struct, frozen=True):
    views: list[ViewSettings]
    habit_pace: float = 0.0
    drift_pace: float = 0.0
    lingering: float = 1.0


class Settings(msgspec.Struct, frozen=True):
    shape: Shape
    reading: InputSettings
    tracking: Tracking
    alarms: Alarms | None = None
    """None only while training calibrates."""
    label_logit: float | None = None
    """The threshold of the sigmoid head, in a model trained with labels."""


@dataclass(frozen=True)
class StreamModel:
    schema: Schema
    graph: bytes
    settings: Settings
    arrays: dict[str, NDArray[Any]]
    """`centres` and `scales` have a row per trained device. Also `positions`, `level_pace`."""

    @classmethod
    def of(cls, schema: Schema, encoder: Encoder) -> "StreamModel":
        return cls(schema, encoder.graph, encoder.settings_as(Settings), encoder.arrays)

    def encoder(self) -> Encoder:
        return Encoder(self.graph, msgspec.to_builtins(self.settings), self.arrays)

    def with_settings(self, **changes: Any) -> "StreamModel":
        return replace(self, settings=msgspec.structs.replace(self.settings, **changes))

    def allowing(self, false_alarms: str) -> "StreamModel":
        """The same model with its thresholds set for another false-alarm rate."""
        assert self.settings.alarms
        alarms = msgspec.structs.replace(self.settings.alarms, false_alarms=false_alarms)
        alarms.levels()  # refuses a rate that this model cannot use
        return self.with_settings(alarms=alarms)

    def tracker(self) -> _core.Tracker:
        tracking, alarms = self.settings.tracking, self.settings.alarms
        pooled, lone = alarms.levels() if alarms else (math.inf, [math.inf] * len(tracking.views))
        views = []
        for view, level in zip(tracking.views, lone, strict=True):
            fields = {name: self.arrays[f"{view.name}.{name}"].ravel() for name in VIEW_FIELDS}
            fields["extreme"] = level * fields["extreme"]
            views.append(
                _core.View(
                    forecast=view.forecast,
                    smoothing=view.smoothing,
                    weight=view.weight,
                    haste=view.haste,
                    **{name: array.tolist() for name, array in fields.items()},
                )
            )
        level_pace = self.arrays["level_pace"].tolist()
        pace = _core.Pace(level_pace, tracking.habit_pace, tracking.drift_pace)
        return _core.Tracker(views, pace, _core.Thresholds(pooled, tracking.lingering))


def channel_owners(schema: Schema) -> NDArray[np.intp]:
    """Each channel's column. A number has one channel, a state column one for each value."""
    counts = [len(column.states) or 1 for column in schema.inputs]
    return np.repeat(np.arange(len(counts)), counts)


def normaliser_for(schema: Schema, reading: InputSettings) -> _core.Normaliser:
    rules = [
        _core.ColumnRule(
            states=len(column.states),
            counter=column.role is Role.COUNTER,
            speaks_on_change=column.hold > 0 or column.role is Role.STATE,
            resolution=habits.resolution,
            step=habits.step,
            rest=math.nan if habits.rest is None else habits.rest,
            flat_limit=habits.flat_limit or math.inf,
            missing_limit=habits.missing_limit or math.inf,
        )
        for column, habits in zip(schema.inputs, reading.habits, strict=True)
    ]
    period, gap = (schema.timing.period, schema.timing.gap) if schema.timing else (1, math.inf)
    clock = _core.Clock(period, gap, reading.daily, reading.weekly)
    return _core.Normaliser(rules, clock, reading.calibration_rows)
