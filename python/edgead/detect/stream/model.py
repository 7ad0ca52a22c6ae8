"""What a model file holds for a stream, and the compiled stages that are built from it."""

import math
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data.schema import Role, Schema
from edgead.detect.stream.false_alarms import FalseAlarms
from edgead.detect.stream.scorer.parameters import Parameters
from edgead.detect.stream.scorer.state import State, seed, untaught
from edgead.model.bundle import Encoder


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
    """How a column behaved in training."""

    resolution: float = 0.0
    step: float = 1.0
    rest: float | None = None
    varies: bool = False
    """Whether it is a number that took more than one value."""
    signed: bool = True
    """Whether it ever went below zero. If not, neither does its expected range."""


class InputSettings(msgspec.Struct, frozen=True):
    """What the normaliser needs, besides each device's centres and scales."""

    habits: list[Habits]
    daily: bool
    weekly: bool
    calibration_rows: int


class Settings(msgspec.Struct, frozen=True):
    shape: Shape
    reading: InputSettings
    false_alarms: FalseAlarms
    parameters: Parameters = Parameters()
    label_logit: float | None = None
    """The threshold of the sigmoid head, in a model trained with labels."""


@dataclass(frozen=True)
class StreamModel:
    schema: Schema
    graph: bytes
    settings: Settings
    arrays: dict[str, NDArray[Any]]
    """`centres` and `scales` have a row per trained device. Also `positions`, and `states`."""

    @classmethod
    def of(cls, schema: Schema, encoder: Encoder) -> "StreamModel":
        return cls(schema, encoder.graph, encoder.settings_as(Settings), encoder.arrays)

    def encoder(self) -> Encoder:
        return Encoder(self.graph, msgspec.to_builtins(self.settings), self.arrays)

    def with_settings(self, **changes: Any) -> "StreamModel":
        return replace(self, settings=msgspec.structs.replace(self.settings, **changes))

    def allowing(self, rate: str) -> "StreamModel":
        """The same model with its threshold set for another false-alarm rate."""
        false_alarms = msgspec.structs.replace(self.settings.false_alarms, rate=rate)
        false_alarms.per_row()  # refuses a rate that this model cannot use
        return self.with_settings(false_alarms=false_alarms)

    @cached_property
    def digests(self) -> tuple[int, int]:
        """Of the columns that it reads, and of its graph."""
        columns = [(each.name, each.role, each.states) for each in self.schema.inputs]
        return zlib.crc32(msgspec.json.encode(columns)), zlib.crc32(self.graph)

    @cached_property
    def shaped(self) -> NDArray[np.intp]:
        """The channels that hold numbers which vary."""
        varies = np.array([habits.varies for habits in self.settings.reading.habits])
        return np.flatnonzero(varies[channel_owners(self.schema)])

    def least_spreads(self) -> NDArray[np.float32]:
        """Each channel's, in standard deviations. No error is judged more finely."""
        habits, parameters = self.settings.reading.habits, self.settings.parameters
        sizes = np.array([(h.step, h.resolution) if h.varies else (np.inf, 0) for h in habits])
        steps, digits = sizes[channel_owners(self.schema)].T / self.arrays["scales"].mean(axis=0)
        least = np.minimum(steps, parameters.least_spread)
        return np.asarray(np.maximum(least, parameters.rounding_share * digits), np.float32)

    @cached_property
    def states(self) -> State:
        """What the scorer knew of each trained device when training ended."""
        if f"state.{State._fields[0]}" in self.arrays:
            return State(*(self.arrays[f"state.{name}"] for name in State._fields))
        channels, parameters = len(channel_owners(self.schema)), self.settings.parameters
        state = untaught(channels, len(self.shaped), parameters)
        if (precision := self.arrays.get("precision")) is not None:
            seed(state.of(0), precision.astype(np.float64), parameters)
        return state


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
            varies=habits.varies,
        )
        for column, habits in zip(schema.inputs, reading.habits, strict=True)
    ]
    period, gap = (schema.timing.period, schema.timing.gap) if schema.timing else (1, math.inf)
    clock = _core.Clock(period, gap, reading.daily, reading.weekly)
    return _core.Normaliser(rules, clock, reading.calibration_rows)
