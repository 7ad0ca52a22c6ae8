"""An incident in one line: the reading, what was expected, which way it is off, and how long."""

from collections.abc import Collection, Sequence

from edgead.data.results import Condition, Result, Violation
from edgead.data.text import counted, duration
from edgead.explain.words import expected_text, summarise, value_text
from edgead.incidents.fault import Fault, Track, departure, is_unexpected

_MENTIONED = 2


def tell(fault: Fault, columns: Sequence[str], result: Result, is_alone: bool) -> str:
    """For an alert. The detector's own words serve where they say what one reading cannot."""
    lead = fault.tracks[columns[0]]
    leads = [cause.column for cause in result.causes[:1]] == [columns[0]]
    is_plain = result.summary.startswith(summarise([lead.cause], ()))
    if is_alone and leads and lead.kind == "anomaly" and not is_plain:
        return result.summary + f" (for {duration(fault.seconds)})" * (fault.seconds >= 1)
    return describe(fault, columns, result.violations[:1])


def describe(fault: Fault, columns: Sequence[str], violations: Sequence[Violation] = ()) -> str:
    """The first of `columns` leads."""
    lasted = f" for {duration(fault.seconds)}" if fault.seconds >= 1 else ""
    parts = [
        _sensor(fault.tracks[column], "" if number else lasted)
        for number, column in enumerate(columns[:_MENTIONED])
    ]
    parts += [summarise((), violations)] * bool(violations)
    if more := len(columns[_MENTIONED:]):
        parts.append(f"{counted(more, 'more sensor')} at fault")
    return " ".join("; ".join(parts).split())


def of_some(words: str, columns: Sequence[str], still_at_fault: Collection[str]) -> str:
    """Good news must not pass for that of the whole device."""
    if not (columns and still_at_fault):
        return words
    own, others = (", ".join(sorted(each)[:_MENTIONED]) for each in (columns, still_at_fault))
    return f"{own}: {words}; still at fault: {others}"


def _sensor(track: Track, lasted: str) -> str:
    cause, away = track.cause, departure(track.cause)
    reading = f"{cause.column} is {value_text(cause.observed)}"
    if track.kind == "limit":
        if not away:
            has_eased = not isinstance(cause.observed, str) and track.is_high is not None
            return f"{reading}, not yet clear of its limit" if has_eased else f"{reading}{lasted}"
        limit = value_text(cause.expected[away > 0])
        return f"{reading}, {'above' if away > 0 else 'below'} its limit of {limit}{lasted}"
    if track.kind == "stuck":
        stuck = summarise((), (), [Condition("stuck", cause.column, cause.observed)])
        is_usual_state = isinstance(cause.observed, str) and not is_unexpected(cause)
        return f"{stuck}{lasted}{', expected a switch' if is_usual_state else expected_text(cause)}"
    if track.kind == "drift":
        way = " up" if track.peak_offset > 0 else " down" if track.peak_offset < 0 else ""
        return f"{reading}{expected_text(cause)}: it has drifted{way}{lasted}"
    if away:
        return f"{reading}{expected_text(cause)}: too {'high' if away > 0 else 'low'}{lasted}"
    if is_unexpected(cause):
        return f"{reading}{expected_text(cause)}" + f": wrong{lasted}" * bool(lasted)
    return f"{reading}{expected_text(cause)}: in range now, but unusual{lasted}"
