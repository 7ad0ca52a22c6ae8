"""The part of a log that a report shows. All of the log is scored, so that it changes no alert."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Choice:
    devices: Sequence[str] = ()
    """Without any, all."""
    since: float = -math.inf
    until: float = math.inf
    incident: int | None = None
    """Its number in the report that is otherwise the same."""

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.since) or math.isfinite(self.until)

    @property
    def is_whole(self) -> bool:
        return not (self.devices or self.is_timed or self.incident)

    def names(self, devices: Collection[str]) -> bool:
        return not self.devices or any(name in self.devices for name in devices)

    def meets(self, start: float, end: float) -> bool:
        return not self.is_timed or (start <= self.until and end >= self.since)
