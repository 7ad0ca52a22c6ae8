"""How severe a fault is: how far its sensors are from all that they have shown, and for how long.

The score will not do for that. It says how sure the detector is, and a steady sensor makes it
sure of the smallest change.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from edgead.incidents.alerts import SEVERITIES, Severity
from edgead.incidents.fault import Fault, Track, departure


class _Step(NamedTuple):
    severity: Severity
    excess: float
    """In widths of the range that the sensor has shown."""
    seconds: float


STEPS = (
    _Step("warning", 0.5, 0),
    _Step("warning", 0.25, 6 * 3600),
    _Step("critical", 3.0, 0),
    _Step("critical", 1.0, 3600),
)
BROKEN_RELATION = 3.0
"""Widths of the expected range. A reading that is so far off, and by half of the expected value,
is a warning although it is an ordinary one."""
UNSEEN_STATE = 1.0
"""The excess that a state counts as if training never saw it."""
SLIGHT = 0.02
"""A reading within this share of what was expected is never far, however steady its sensor was."""


def most_severe(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index, default="notice")


def is_more_severe(severity: Severity, other: Severity) -> bool:
    return SEVERITIES.index(severity) > SEVERITIES.index(other)


def at_once(track: Track, counters: Collection[str]) -> Severity:
    """That of a sensor's latest reading by itself."""
    found: list[Severity] = ["warning"] * (track.kind == "stuck")
    if not _is_slight(track, counters):
        found += [s.severity for s in STEPS if not s.seconds and track.excess >= s.excess]
        if away := abs(departure(track.cause)):
            low, high = map(float, track.cause.expected)
            is_broken = away >= max(BROKEN_RELATION * (high - low), abs(low + high) / 4)
            found += ["warning"] * is_broken
    return most_severe(found)


def weigh(
    fault: Fault, columns: Iterable[str], seconds: float, counters: Collection[str]
) -> Severity:
    """Count the latest row, which stands for `seconds`, and return the severity that is reached."""
    tracks = [fault.tracks[column] for column in columns]
    excess = max((each.excess for each in tracks if not _is_slight(each, counters)), default=0.0)
    before = fault.exposure if len(fault.exposure) == len(STEPS) else [0.0] * len(STEPS)
    fault.exposure = [
        t + seconds * (excess >= s.excess) for t, s in zip(before, STEPS, strict=True)
    ]
    lasting = (s.severity for t, s in zip(fault.exposure, STEPS, strict=True) if t >= s.seconds > 0)
    return most_severe([*lasting, *(at_once(each, counters) for each in tracks)])


def _is_slight(track: Track, counters: Collection[str]) -> bool:
    """A counter's total is no measure of its steps."""
    cause = track.cause
    if cause.column in counters or not isinstance(cause.observed, float | int):
        return False
    # The expected range may have followed the reading since.
    moved = 0.0 if track.start is None else abs(cause.observed - track.start)
    return max(moved, abs(departure(cause))) < SLIGHT * abs(cause.observed)
