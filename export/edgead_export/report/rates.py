"""The false-alarm table, of which each line is a backtest, and which of its rates to use."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from edgead.detect.stream import StreamDetector
from edgead.detect.threshold import Rate
from edgead_export.report.episodes import Outcome

MISS_WEIGHT = 10
"""The false alerts that are as bad as one missed fault."""
MOST_A_WEEK = 7
"""The incidents that a site can look into."""

_TIMED_RATES = ("1/day", "1/week", "1/month", "1/year")
_ROW_RATES = ("1%", "0.1%", "0.01%")


@dataclass(frozen=True)
class Line:
    rate: str | None
    """None where the model's groups are each at their own."""
    is_present: bool
    incidents: int
    per_week: float
    """For all devices together, silences and limits aside. NaN without a clock."""
    false_alerts: int
    missed: int


def rate_table(
    detectors: Sequence[StreamDetector],
    present: Outcome,
    backtest: Callable[[str], Outcome],
    weeks: float,
) -> list[Line]:
    """From the most sensitive rate to the least."""

    def line(rate: str | None, found: Outcome) -> Line:
        per_week = sum(each.is_from_model for each in found.episodes) / weeks
        counts = (len(found.episodes), per_week, found.false_alerts, found.missed)
        return Line(rate, found is present, *counts)

    def per_row(each: Line) -> float:
        model = detectors[0].model.allowing(each.rate) if each.rate else detectors[0].model
        return model.settings.false_alarms.per_row()

    own = {each.model.settings.false_alarms.rate for each in detectors}
    rate = own.pop() if len(own) == 1 else None
    usual = _TIMED_RATES if all(each.schema.timing for each in detectors) else _ROW_RATES
    others = [each for each in usual if not rate or Rate.parse(each) != Rate.parse(rate)]
    lines = [line(rate, present), *(line(each, backtest(each)) for each in others)]
    return sorted(lines, key=per_row, reverse=True)


def advice(lines: list[Line], has_faults: bool) -> tuple[Line, str]:
    """The line to use, and why. The present one stays unless another is better."""
    present = next(each for each in lines if each.is_present)
    if has_faults:
        best = min([present, *lines], key=lambda e: e.false_alerts + MISS_WEIGHT * e.missed)
        return best, f"it does best here, if a missed fault weighs as {MISS_WEIGHT} false alerts"
    if math.isnan(present.per_week):
        return present, "without labels or times, this log gives no reason to change"
    stricter = lines[lines.index(present) :]
    for line in stricter:
        if line.incidents <= MOST_A_WEEK < line.per_week:
            return (
                line,
                f"its {line.incidents} incidents here are too few to call for a stricter one",
            )
        if line.per_week <= MOST_A_WEEK:
            most = "" if line is present else "is the most sensitive that "
            return line, f"it {most}raises no more than {MOST_A_WEEK} incidents in a week here"
    fewest = min(stricter, key=lambda each: each.per_week)
    return fewest, f"none raises fewer incidents here, though it has over {MOST_A_WEEK} a week"
