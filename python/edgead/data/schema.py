"""Columns, their roles, and the timing of the rows that they form."""

from enum import StrEnum
from functools import cached_property
from typing import Literal

import msgspec

from edgead.data.cells import fold

Thousands = Literal[",", ".", ""] | None


class Role(StrEnum):
    MEASUREMENT = "measurement"
    STATE = "state"
    COUNTER = "counter"
    IGNORED = "ignored"


class Column(msgspec.Struct, frozen=True):
    name: str
    role: Role
    reason: str = ""
    """Why the column has its role, for `inspect`."""
    states: tuple[str, ...] = ()
    """A state column's values. An array holds an index into them."""
    hold: float = 0.0
    """Seconds for which a value stands in for later ones that did not come."""
    thousands: Thousands = None
    """What grouped its thousands in training: "" for nothing, and None if that did not show."""
    unit: str | None = None
    """That of its numbers, if training's cells had it written after them."""
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    """In a record's column of dates, their order. An array holds seconds since 1970."""


class QualityMark(msgspec.Struct, frozen=True):
    """A column that says whether another's readings are to be believed."""

    column: str
    judges: str
    good: str
    """The mark that most good readings bore in training."""


class Timing(msgspec.Struct, frozen=True):
    """The rhythm in which a group's devices report. All in seconds."""

    period: float
    """The usual time between two rows of one device."""
    gap: float
    """A longer silence breaks the series: nothing is forecast across it."""
    lateness: float = 0.0
    """How long a row waits for readings that arrive out of order."""
    merged: bool = False
    """Whether several messages make one row. Otherwise each message is a row."""
    window: float = 0.0
    """How long after its first reading a merged row takes further ones."""

    @property
    def is_subsecond(self) -> bool:
        """Whether rows that are stamped in whole seconds can rightly share a time."""
        return self.period < 1


class Schema(msgspec.Struct, frozen=True, dict=True):
    columns: tuple[Column, ...]
    """Every column seen in training but those of time, device and label."""
    timing: Timing | None = None
    """None where there is no clock: records, and streams taken as evenly spaced."""
    time: tuple[str, ...] = ()
    """The time column, or those that hold its parts."""
    device: str | None = None
    missing: tuple[str, ...] = ()
    """Sentinels that mean missing, beyond the usual words."""
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    """The order of the training file's dates, for a later file too short to show its own."""
    entity: str | None = None
    value: str | None = None
    """With `entity`, the columns of the long table that the model was trained on."""
    tags: tuple[str, ...] = ()
    """The columns that named the device together with `device`."""
    quality: tuple[QualityMark, ...] = ()
    timezone: str = "UTC"
    """The site's. Schedules follow it, and a time without a zone is read in it."""

    @cached_property
    def inputs(self) -> tuple[Column, ...]:
        """The columns that the model reads, in array order."""
        return tuple(column for column in self.columns if column.role is not Role.IGNORED)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.inputs)

    @property
    def holds_or_merges(self) -> bool:
        """Whether a row may take values from other messages than one."""
        timing, holds = self.timing, (column.hold for column in self.inputs)
        return bool(timing and (timing.merged or timing.lateness or any(holds)))

    def position(self, name: object) -> int | None:
        """Where the input of that name is in an array. Case and stray spaces do not count."""
        positions = self._positions
        return positions[name] if name in positions else positions.get(fold(str(name)))

    @cached_property
    def _positions(self) -> dict[object, int | None]:
        exact: dict[object, int | None] = dict.fromkeys(column.name for column in self.columns)
        exact.update((name, index) for index, name in enumerate(self.names))
        return {**{fold(name): index for index, name in enumerate(self.names)}, **exact}
