"""Causes, violations and conditions as one line that an operator can read."""

import math
from collections.abc import Mapping, Sequence

from edgead.data.results import Cause, Condition, Value, Violation
from edgead.data.times import written
from edgead.explain.spans import DAY

# A second cause is worth a reader's time only when it carries this much of the score.
_MENTIONED_SHARE = 0.2
LIKE_LABELLED = "like the labelled anomalies"
_MANY_DAYS = 30


def summarise(
    causes: Sequence[Cause],
    violations: Sequence[Violation],
    conditions: Sequence[Condition] = (),
    manners: Mapping[str, str] | None = None,
) -> str:
    """`manners` say what is wrong with the columns whose present value does not show it."""
    mentioned = [*causes[:1], *(cause for cause in causes[1:2] if cause.share >= _MENTIONED_SHARE)]
    parts = [
        *(_cause_text(cause, (manners or {}).get(cause.column)) for cause in mentioned),
        *map(_violation_text, violations[:1]),
        *map(_condition_text, conditions[:2]),
    ]
    if len(conditions) > 2:
        parts.append(f"{len(conditions) - 2} more drift or are stuck")
    return " ".join("; ".join(parts).split())


def rounded_range(low: float, high: float) -> list[float]:
    """A range with only as many digits as its width gives meaning to."""
    width = high - low or abs(high) or 1.0
    digits = 2 - math.floor(math.log10(width))
    return [round(low, digits) + 0.0, round(high, digits) + 0.0]  # + 0.0 turns -0.0 into 0.0


def date_range(ends: Sequence[float], like: float) -> str:
    """From seconds since 1970. In whole days if they are many, or if the date `like` is one."""
    earliest, latest = ends
    if latest - earliest > (_MANY_DAYS if like % DAY > 0 else 0.5) * DAY:
        earliest, latest = (round(end / DAY) * DAY for end in (earliest, latest))
    return " to ".join(dict.fromkeys(map(written, (earliest, latest))))


def value_text(value: Value) -> str:
    if value is None:
        return "missing"
    if isinstance(value, str):
        return value
    # A meter's total differs from what was expected only in its last digits.
    return f"{round(value, 1):.15g}" if abs(value) >= 1e5 else f"{value:.6g}"


def _cause_text(cause: Cause, manner: str | None) -> str:
    if manner:
        return f"{cause.column} {manner}, now {value_text(cause.observed)}"
    return f"{cause.column} is {value_text(cause.observed)}{expected_text(cause)}"


def expected_text(cause: Cause) -> str:
    if not cause.expected:
        return ""
    joint = " or " if isinstance(cause.expected[0], str) else " to "
    return f", expected {joint.join(dict.fromkeys(map(value_text, cause.expected)))}"


def _violation_text(violation: Violation) -> str:
    pairs = zip(violation.columns, violation.values, strict=True)
    return " does not go with ".join(f"{column}={value_text(value)}" for column, value in pairs)


def _condition_text(condition: Condition) -> str:
    if condition.kind == "drift":
        return f"{condition.column} has drifted from how it used to behave"
    if condition.observed is None:
        return f"{condition.column} has stopped reporting"
    return f"{condition.column} is stuck at {value_text(condition.observed)}"
