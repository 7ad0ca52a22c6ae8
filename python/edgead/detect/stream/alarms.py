"""The thresholds that keep a stream's false alarms to the rate that the user allows."""

from typing import NamedTuple

import msgspec

from edgead.data.errors import ConfigError
from edgead.detect.threshold import SECONDS, Rate, Tail

# How the allowance is shared out. The rest is left for drift and stuck sensors.
_POOLED_SHARE = 0.7
_LONE_SHARE = 0.07  # for each view in which one channel can alarm


class EvidenceLevels(NamedTuple):
    pooled: float
    lone: list[float]


class Alarms(msgspec.Struct, frozen=True):
    """How often normal data reaches each level of evidence."""

    rows: Tail
    """Of pooled evidence, by the rows that reach it."""
    incidents: Tail
    """Of pooled evidence, by the incidents that reach it."""
    lone: list[Tail]
    """Of the worst single channel in each view, by incidents."""
    period: float | None
    observed_rows: int
    false_alarms: str

    def per_row(self) -> float:
        rate = Rate.parse(self.false_alarms)
        if not rate.timed:
            return rate.value
        if self.period is None:
            raise ConfigError(
                f"this model has no clock, so {self.false_alarms} has no meaning for it; "
                "give a share of rows, such as 0.5%, or train with a time column"
            )
        return rate.value * self.period

    def levels(self) -> EvidenceLevels:
        tail = self.incidents if Rate.parse(self.false_alarms).timed else self.rows
        allowed = self.per_row()
        lone = [max(1.0, each.level(_LONE_SHARE * allowed)) for each in self.lone]
        return EvidenceLevels(tail.level(_POOLED_SHARE * allowed), lone)

    def incidents_per_row(self) -> float:
        return self._expected(self.incidents)

    def describe(self) -> list[str]:
        flagged = f"{100 * self._expected(self.rows):.2g}% of normal rows flagged"
        if self.period:
            per_week = self.incidents_per_row() * SECONDS["week"] / self.period
            count = f"{per_week:.{2 if per_week < 10 else 0}f}"
            flagged += f", and {count} false incidents a week for each device"
        lines = [f"False alarms allowed: {self.false_alarms}. Expect at most {flagged}."]
        needed = round(3 / self.per_row())
        if self.observed_rows < needed:
            lines.append(
                f"The log is too short to confirm that rate: it has {self.observed_rows:,} normal "
                f"rows where about {needed:,} would, so the threshold rests on a fitted tail."
            )
        return lines

    def _expected(self, tail: Tail) -> float:
        levels = self.levels()
        return tail.rate(levels.pooled) + sum(map(Tail.rate, self.lone, levels.lone))
