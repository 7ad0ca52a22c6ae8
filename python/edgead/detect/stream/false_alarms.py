"""The threshold at which a device starts, for the false alarms that the user allows."""

import msgspec

from edgead.data.errors import ConfigError
from edgead.detect.stream.scorer.parameters import Parameters
from edgead.detect.threshold import SECONDS, Rate, Tail

USUAL_SHARE = 0.005
"""Of rows, where there is no clock. It stands for one incident a week."""

_LEVELS = (0.3, 12.0)
"""A tail beyond these is of a log with faults in it, or with nothing."""


class FalseAlarms(msgspec.Struct, frozen=True):
    rate: str
    period: float | None
    observed_rows: int = 0
    rows: Tail | None = None
    """How often training's normal rows reached each level."""
    incidents: Tail | None = None
    """The same, by the incidents that they would have raised."""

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
        rate, tail = self.per_row(), self.rows if self.counts_rows else self.incidents
        usual = USUAL_SHARE if self.counts_rows else (self.period or 0) / SECONDS["week"]
        prior = float(parameters.threshold * (usual / rate) ** parameters.rarity)
        if tail is None:
            return prior
        shown = rate * self.observed_rows
        trust = shown / (shown + parameters.prior_alarms)
        level = min(max(tail.level(rate), _LEVELS[0]), _LEVELS[1])
        return float(prior ** (1 - trust) * level**trust)

    def describe(self) -> list[str]:
        what = "rows that it flags" if self.counts_rows else "incidents that it raises"
        held = f"Each device's threshold follows the {what}, to keep to that rate."
        return [f"False alarms allowed: {self.rate}. {held}"]
