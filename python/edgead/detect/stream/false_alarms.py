"""The threshold at which a device starts, for the false alarms that the user allows."""

import msgspec

from edgead.data.errors import ConfigError
from edgead.detect.stream.scorer.parameters import Parameters
from edgead.detect.threshold import SECONDS, Rate, Tail

USUAL_PERIOD = 60
"""Seconds that a row stands for where there is no clock."""

_ROWS_AN_INCIDENT = 10
"""That are flagged, about."""
_PRIOR_ALARMS = 1
"""A training log outweighs the fixed threshold if it should hold more false alarms than this."""
_MOST_RAISED = 1.5
"""A tail that is further over the fixed threshold is of faults."""
_NOISE_LEVEL, _NOISE_POWER = 2.3, 0.35
"""The rate is a limit and no quota. At one a week or fewer, plain noise stays under this level.
Where more are allowed, the level falls with that power."""


class FalseAlarms(msgspec.Struct, frozen=True):
    rate: str
    period: float | None
    observed_rows: int = 0
    incidents: Tail | None = None
    """How often training's normal rows would have raised an incident at each level."""

    @property
    def counts_rows(self) -> bool:
        return not Rate.parse(self.rate).timed

    def per_row(self) -> float:
        rate = Rate.parse(self.rate)
        if not rate.timed:
            return rate.value
        if self.period is None:
            raise ConfigError(
                f"this model has no clock, so {self.rate} has no meaning for it; "
                "give a share of rows, such as 0.5%, or train with a time column"
            )
        return rate.value * self.period

    def threshold(self, parameters: Parameters) -> float:
        """Training's tail counts as far as its log was long enough to show such alarms."""
        rate, tail = self.per_row() / (_ROWS_AN_INCIDENT if self.counts_rows else 1), self.incidents
        weekly = (self.period or USUAL_PERIOD) / SECONDS["week"]
        prior = float(parameters.threshold * (weekly / rate) ** parameters.rate_power)
        if tail is None:
            return prior
        shown = rate * self.observed_rows
        trust = shown / (shown + _PRIOR_ALARMS)
        lowest = _NOISE_LEVEL * min(weekly / rate, 1) ** _NOISE_POWER
        level = min(max(tail.level(rate), lowest), _MOST_RAISED * prior)
        return float(prior ** (1 - trust) * level**trust)

    def describe(self) -> list[str]:
        what = "rows that it flags" if self.counts_rows else "incidents that it raises"
        held = f"Each device's threshold follows the {what}, to keep to that rate."
        return [f"False alarms allowed: {self.rate}. {held}"]
