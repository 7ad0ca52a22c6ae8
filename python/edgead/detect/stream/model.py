"""What a model file holds for a stream, and the compiled stages that are built from it."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data import zones
from edgead.data.cells import listing
from edgead.data.schema import Role, Schema
from edgead.detect.session import Session, open_session
from edgead.detect.stream.false_alarms import FalseAlarms
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer.parameters import Parameters
from edgead.detect.stream.scorer.state import State, initial_state, seed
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


NO_ENCODER = Shape(window=0, width=0, layers=0, heads=0)


class Span(msgspec.Struct, frozen=True):
    """The times of a training log. No gradient saw the rows after `held_back`."""

    first: float
    held_back: float
    last: float


class Transform(IntEnum):
    """What is scaled and scored in place of a column's value."""

    NONE = 0
    LOGARITHM = 1
    TREND = 2
    """Its distance from a steady line."""
    ANGLE = 3
    """Its turn from where it has lately pointed."""
    COUNTER = 4
    """Its rate."""


class ColumnProfile(msgspec.Struct, frozen=True):
    """How a column behaved in training. cpp/columns.hpp says what most of these mean."""

    resolution: float = 0.0
    step: float = 1.0
    rest: float | None = None
    varies: bool = False
    """Whether it is a number that took more than one value."""
    signed: bool = True
    """Whether it ever went below zero. If not, neither does its expected range."""
    switches: bool = False
    """Whether it rests or runs, so that the time which it spends at either means something."""
    is_context: bool = False
    transform: Transform = Transform.NONE
    low: float = 0.0
    turn: float = 0.0
    slope: float = 0.0
    alpha: float = 0.0


class Schedule(msgspec.Struct, frozen=True):
    """Which of a trained device's channels follow the clock. Its table is among the arrays."""

    channels: list[int] = []
    phase: float = 0.0


class InputSettings(msgspec.Struct, frozen=True):
    """What the normaliser needs, besides each device's centres and scales."""

    profiles: list[ColumnProfile]
    daily: bool
    weekly: bool
    calibration_rows: int
    schedules: list[Schedule] = []


class Settings(msgspec.Struct, frozen=True):
    shape: Shape
    reading: InputSettings
    false_alarms: FalseAlarms
    parameters: Parameters = Parameters()
    label_logit: float | None = None
    """The threshold of the sigmoid head, in a model trained with labels."""
    span: Span | None = None


@dataclass(frozen=True)
class StreamModel:
    schema: Schema
    graph: bytes
    """Empty in a model that a gateway has learned by itself."""
    settings: Settings
    arrays: dict[str, NDArray[Any]]
    """`centres` and `scales` have a row per trained device. Also `positions`, the scorer's
    `state.*`, and `schedule.N` for each trained device that has one."""

    @classmethod
    def of(cls, schema: Schema, encoder: Encoder) -> "StreamModel":
        return cls(schema, encoder.graph, encoder.settings_as(Settings), encoder.arrays)

    def encoder(self) -> Encoder:
        return Encoder(self.graph, msgspec.to_builtins(self.settings), self.arrays)

    def open_session(self) -> Session | None:
        return open_session(self.graph) if self.graph else None

    def with_settings(self, **changes: Any) -> "StreamModel":
        return replace(self, settings=msgspec.structs.replace(self.settings, **changes))

    def allowing(self, rate: str) -> "StreamModel":
        """The same model with its threshold set for another false-alarm rate."""
        false_alarms = msgspec.structs.replace(self.settings.false_alarms, rate=rate)
        false_alarms.per_row()  # refuses a rate that this model cannot use
        return self.with_settings(false_alarms=false_alarms)

    @cached_property
    def digests(self) -> tuple[int, int, int]:
        """Of the columns that it reads, of their transforms, and of its graph."""
        columns = [(each.name, each.role, each.states) for each in self.schema.inputs]
        transforms = [profile.transform for profile in self.settings.reading.profiles]
        parts = (msgspec.json.encode(columns), bytes(transforms), self.graph)
        return tuple(map(zlib.crc32, parts))  # type: ignore[return-value]

    def describe_columns(self) -> list[str]:
        """What is particular in how it reads the clock and the columns."""
        schema, reading, owners = self.schema, self.settings.reading, channel_owners(self.schema)
        cycles = [name for name, used in (("day", reading.daily), ("week", reading.weekly)) if used]
        lines = [f"It knows the time of {' and '.join(cycles)}, in {schema.timezone}."] * bool(
            cycles
        )
        if schema.timing and schema.timezone != "UTC":
            lines.append(f"Times without a zone are read in {schema.timezone}.")
        transforms = self.by_channel("transform")
        for words, channels in (
            ("On a schedule", self._ever_scheduled),
            ("On a steady trend", transforms == Transform.TREND),
            ("Read as angles", transforms == Transform.ANGLE),
            ("Judged by ratios", transforms == Transform.LOGARITHM),
            ("Context", self.by_channel("is_context")),
        ):
            if columns := [schema.names[index] for index in np.unique(owners[channels])]:
                lines.append(f"{words}: {listing(columns)}.")
        return lines

    def scheduled(self, trained: int) -> list[int]:
        """The channels of a trained device that follow a schedule."""
        schedules = self.settings.reading.schedules
        return schedules[trained].channels if 0 <= trained < len(schedules) else []

    def by_channel(self, field: str) -> NDArray[Any]:
        by_column = [getattr(profile, field) for profile in self.settings.reading.profiles]
        return np.array(by_column)[channel_owners(self.schema)]

    @cached_property
    def shaped(self) -> NDArray[np.intp]:
        """The channels that hold numbers which vary."""
        return np.flatnonzero(self.by_channel("varies"))

    def least_spreads(self) -> NDArray[np.float32]:
        """Each channel's, in standard deviations. No error is judged more finely."""
        steps = self.by_channel("step") / self.arrays["scales"].mean(axis=0)
        is_plain = self.by_channel("varies") & (self.by_channel("transform") != Transform.LOGARITHM)
        is_plain[self._ever_scheduled] = False
        least = np.minimum(np.where(is_plain, steps, np.inf), self.settings.parameters.least_spread)
        return np.asarray(least, np.float32)

    def weights(self) -> NDArray[np.float32]:
        """Of each statistic, and then of the pool, for each channel."""
        parameters, owners = self.settings.parameters, channel_owners(self.schema)
        is_state = np.array([bool(column.states) for column in self.schema.inputs])[owners]
        weights = np.outer(parameters.statistics()["weight"], np.ones(len(owners), np.float32))
        weights[: names.CYCLING, is_state] *= parameters.state_weight
        weights[names.DWELL] *= self.by_channel("switches")
        weights[names.CYCLING : names.FLAT, self._ever_scheduled] = 0
        is_trend = self.by_channel("transform") == Transform.TREND
        for kind in (names.SPIKE, names.RELATION, names.NOISE):
            weights[kind, is_trend] *= parameters.trend_weight
        weights[names.POOL, is_trend] = 0
        is_context = self.by_channel("is_context")
        weights[: names.FLAT, is_context] = weights[names.POOL, is_context] = 0
        return weights

    @property
    def _ever_scheduled(self) -> list[int]:
        return [channel for each in self.settings.reading.schedules for channel in each.channels]

    @cached_property
    def states(self) -> State:
        """What the scorer knew of each trained device when training ended."""
        if f"state.{State._fields[0]}" in self.arrays:
            return State(*(self.arrays[f"state.{name}"] for name in State._fields))
        channels, parameters = len(channel_owners(self.schema)), self.settings.parameters
        state = initial_state(channels, len(self.shaped), parameters)
        if (precision := self.arrays.get("precision")) is not None:
            seed(state.of(0), precision.astype(np.float64))
        return state


def channel_owners(schema: Schema) -> NDArray[np.intp]:
    """Each channel's column. A number has one channel, a state column one for each value."""
    counts = [len(column.states) or 1 for column in schema.inputs]
    return np.repeat(np.arange(len(counts)), counts)


def first_channels(schema: Schema) -> NDArray[np.intp]:
    return np.searchsorted(channel_owners(schema), np.arange(len(schema.inputs)))


def normaliser_for(
    schema: Schema, reading: InputSettings, arrays: Mapping[str, NDArray[Any]]
) -> _core.Normaliser:
    rules = [
        _core.ColumnRule(
            states=len(column.states),
            transform=Transform.COUNTER if column.role is Role.COUNTER else profile.transform,
            reports_on_change=column.hold > 0 or column.role is Role.STATE,
            resolution=profile.resolution,
            step=profile.step,
            rest=math.nan if profile.rest is None else profile.rest,
            varies=profile.varies,
            low=profile.low,
            turn=profile.turn,
            slope=profile.slope,
            alpha=profile.alpha,
        )
        for column, profile in zip(schema.inputs, reading.profiles, strict=True)
    ]
    period, gap = (schema.timing.period, schema.timing.gap) if schema.timing else (1, math.inf)
    zone = _core.Zone(*zones.changes(schema.timezone))
    schedules = [
        _core.Schedule(each.channels, arrays.get(f"schedule.{n}", np.empty(0, "f4")), each.phase)
        for n, each in enumerate(reading.schedules)
    ]
    clock = _core.Clock(period, gap, reading.daily, reading.weekly, zone)
    return _core.Normaliser(rules, clock, schedules, reading.calibration_rows)
