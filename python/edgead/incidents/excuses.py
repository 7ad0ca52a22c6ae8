"""Alarms that raise no incident: a person has dismissed their pattern, or their direction.

The detector knows nothing of either, so both hold under any model. An excused alarm is watched row
by row, and is raised as soon as it goes further or lasts longer than its excuse. A sensor that is
far off makes others look wrong, so those that would have shared its incident are excused with it,
as long as they keep to what they have shown.
"""

import sys
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import msgspec

from edgead.data.results import JOIN_WITHIN
from edgead.incidents.alerts import Severity
from edgead.incidents.course import Course, Span, Track, departure, is_unexpected
from edgead.incidents.register import Incident, Watched
from edgead.incidents.rules import Direction
from edgead.incidents.severity import at_once, is_graver

FURTHER = 0.25
"""The share of its own range by which a dismissed pattern may go further next time."""
LONGER = 1.5
"""How many times as long it may last."""
GRACE = 3600.0
"""Seconds that an incident which is dismissed while open has to run its course."""
_LEAST_GRACE_ROWS = 60
_SETTLING_ROWS = 200
"""For which an alarm may go on, once its sensor is back from outside all that it has shown."""


class Pattern(msgspec.Struct):
    column: str
    is_stuck: bool
    span: Span

    def covers(self, track: Track) -> bool:
        if (track.cause.column, track.kind == "stuck") != (self.column, self.is_stuck):
            return False
        then, now = self.span, track.span
        if track.is_outside and now.rows_outside > LONGER * then.rows_outside + 1:
            return False
        settling = _SETTLING_ROWS * _is_settling(track)
        return now.rows <= LONGER * then.rows + settling and self.allows(track)

    def allows(self, track: Track) -> bool:
        """Whether its latest reading goes no further."""
        span, value = self.span, track.cause.observed
        if isinstance(value, float | int):
            slack = FURTHER * max(0.0, span.high - span.low)
            is_known = span.low - slack <= value <= span.high + slack
        else:
            is_known = value in span.states
        return is_known or not (is_unexpected(track.cause) or track.is_outside or self.is_stuck)


class Verdict(msgspec.Struct):
    """A person's word on a fault."""

    word: Literal["dismiss", "confirm"]
    device: str
    ids: list[str]
    """Its incident's, from the first to the one that superseded all others."""
    since: float | None
    until: float | None
    """None while it is open."""
    patterns: list[Pattern] = []


@dataclass(slots=True)
class _Episode:
    """One sensor's excused alarm."""

    since: float | None
    track: Track
    unfinished: tuple[Verdict, Pattern, Severity, int] | None = None
    """If it was dismissed while open: how grave it was, and the row at which its grace ends."""
    is_bystander: bool = False


class Excuses:
    def __init__(self, directions: Sequence[Direction] = ()) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """By the first id of their incident."""
        self.changed: set[str] = set()
        """Those that are yet to be saved, or deleted."""
        self.episodes: dict[str, dict[str, _Episode]] = {}
        """By device and column."""
        self._directions = directions
        self._patterns: dict[str, list[Pattern]] = {}

    def add(self, verdict: Verdict) -> None:
        self.remove(verdict.ids[0])
        self.verdicts[verdict.ids[0]] = verdict
        self._patterns.setdefault(verdict.device, []).extend(verdict.patterns)

    def remove(self, origin: str) -> None:
        self.changed.add(origin)
        if verdict := self.verdicts.pop(origin, None):
            own, device = set(map(id, verdict.patterns)), verdict.device
            self._patterns[device] = [p for p in self._patterns[device] if id(p) not in own]
            for episode in self.episodes.get(device, {}).values():
                if episode.unfinished and episode.unfinished[0] is verdict:
                    episode.unfinished = None

    def let_finish(self, verdict: Verdict, incident: Incident, device: Watched) -> None:
        """The rest of an incident that is dismissed while open is part of its pattern."""
        grace = max(_LEAST_GRACE_ROWS, int(GRACE / device.period))
        for pattern in (each for each in verdict.patterns if each.column in incident.columns):
            track = deepcopy(incident.course.tracks[pattern.column])
            unfinished = (verdict, pattern, incident.raised.severity, track.span.rows + grace)
            episode = _Episode(incident.course.since, track, unfinished)
            self.episodes.setdefault(device.name, {})[pattern.column] = episode

    def sift(self, device: Watched, alarms: Iterable[tuple[Track, float | None]]) -> list[Course]:
        """Takes each alarm that is in no incident, and when it began. Returns the unexcused."""
        before, episodes, fresh = self.episodes.pop(device.name, {}), {}, set()
        for track, since in alarms:
            column = track.cause.column
            if episode := before.pop(column, None):
                episode.track.see(track.kind, track.cause, track.excess)
            else:
                fresh.add(column)
            episodes[column] = episode or _Episode(since, track)
        excused = {name: each for name, each in episodes.items() if self._is_excused(device, each)}
        youngest = min((each.track.span.rows for each in excused.values()), default=None)
        raised = []
        for column, episode in episodes.items():
            track = episode.track
            episode.is_bystander |= column in fresh and (youngest or sys.maxsize) <= JOIN_WITHIN
            is_ordinary = track.kind != "stuck" and not track.is_outside
            if (
                episode.is_bystander
                and is_ordinary
                and (youngest or not is_unexpected(track.cause))
            ):
                excused[column] = episode
            elif column not in excused:
                raised.append(Course(episode.since, tracks={column: track}))
        for ended in before.values():
            if ended.unfinished:
                verdict, pattern, *_ = ended.unfinished
                pattern.span = ended.track.span
                self.changed.add(verdict.ids[0])
        if excused:
            self.episodes[device.name] = excused
        return raised

    def _is_excused(self, device: Watched, episode: _Episode) -> bool:
        track = episode.track
        if episode.unfinished:
            verdict, pattern, severity, last_row = episode.unfinished
            if not is_graver(at_once(track, device.counters), severity):
                if track.span.rows < last_row:
                    return True
                if _is_settling(track):
                    pattern.span = deepcopy(track.span)
                elif pattern.allows(track):  # it is no episode, but a level
                    pattern.span.rows = pattern.span.rows_outside = sys.maxsize
                self.changed.add(verdict.ids[0])
            episode.unfinished = None
        if any(pattern.covers(track) for pattern in self._patterns.get(device.name, ())):
            return True
        ways = {
            d.direction for d in self._directions if d.is_about(device.name, track.cause.column)
        }
        return len(ways) == 1 and not _has_moved(track, upward="rising" in ways)


def _is_settling(track: Track) -> bool:
    return bool(track.span.rows_outside) and not track.is_outside


def _has_moved(track: Track, upward: bool) -> bool:
    """A sensor that is back from a fall may be above a range that has sunk. That is no rise."""
    if track.kind == "stuck" or not isinstance(track.cause.observed, float | int):
        return True
    away = departure(track.cause)
    return bool(away) and (away > 0) == upward and (track.is_high == upward or track.is_outside)


def patterns_of(course: Course) -> list[Pattern]:
    return [
        Pattern(column, track.kind == "stuck", deepcopy(track.span))
        for column, track in course.tracks.items()
    ]
