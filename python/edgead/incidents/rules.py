"""What a person says of a sensor in `edgead.toml`: its limits, and which way it matters."""

import math
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from edgead.data.cells import fold, state_key
from edgead.data.errors import ConfigError
from edgead.data.text import seconds_in
from edgead.incidents.alerts import Severity

Text = Annotated[str, Meta(min_length=1)]


class _Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, dict=True):
    device: Text = "*"
    column: Text

    @cached_property
    def folded(self) -> str:
        return fold(self.column)

    def names(self, device: str) -> bool:
        return device == self.device or fnmatchcase(device, self.device)

    def is_about(self, device: str, column: str) -> bool:
        return self.names(device) and fold(column) == self.folded


class Direction(_Rule, frozen=True, kw_only=True):
    """A `[[sensor]]` table."""

    direction: Literal["rising", "falling"]


class Limit(_Rule, frozen=True, kw_only=True):
    """An `[[alarm]]` table."""

    above: float | None = None
    below: float | None = None
    equals: str | bool | float | None = None
    period: str | Annotated[float, Meta(ge=0)] = msgspec.field(default=0.0, name="for")
    hysteresis: Annotated[float, Meta(ge=0)] | None = None
    severity: Severity = "warning"

    def __post_init__(self) -> None:
        bounds = [each for each in (self.above, self.below) if each is not None]
        if bool(bounds) == (self.equals is not None):
            raise ConfigError("give above, below or both, or else equals")
        if not all(map(math.isfinite, [*bounds, self.seconds, self.hysteresis or 0])):
            raise ConfigError("give finite numbers")
        if not bounds and (self.hysteresis is not None or state_key(self.equals) is None):
            raise ConfigError("equals needs a value that is not blank, and takes no hysteresis")
        if self.low + 2 * (self.hysteresis or 0) >= self.high:
            raise ConfigError("no reading is under above and over below, clear of the hysteresis")

    @cached_property
    def seconds(self) -> float:
        seconds = seconds_in(self.period) if isinstance(self.period, str) else self.period
        if seconds is None:
            raise ConfigError(f'cannot read for = {self.period!r}; give "30s", "10m" or "2h"')
        return seconds

    @cached_property
    def low(self) -> float:
        return -math.inf if self.below is None else self.below

    @cached_property
    def high(self) -> float:
        return math.inf if self.above is None else self.above

    @cached_property
    def key(self) -> str:
        """By which its incidents are known after a restart."""
        return repr((self.folded, self.above, self.below, self.equals, self.seconds, self.severity))


class Rules(msgspec.Struct, frozen=True, kw_only=True):
    """The tables of `edgead.toml` that bear on a backtest as they do on a gateway."""

    alarms: list[Limit] = msgspec.field(default=[], name="alarm")
    sensors: list[Direction] = msgspec.field(default=[], name="sensor")

    def direction_of(self, device: str, column: str) -> int:
        """1 where only a rise matters, -1 where only a fall does, and otherwise 0."""
        ways = {each.direction for each in self.sensors if each.is_about(device, column)}
        return ("rising" in ways) - ("falling" in ways)
