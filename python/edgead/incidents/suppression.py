"""Alarms that raise no incident: a person has dismissed their pattern, or their direction.

Both are judged outside the detector, so they hold under any model. A suppressed alarm is watched
row by row, and is raised as soon as it goes further or lasts longer than what was dismissed. A
sensor that is far off makes others look wrong, so those that would have shared its incident are
suppressed with it, as long as they keep to what they have shown.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal

import msgspec

from edgead.data.results import JOIN_WITHIN
from edgead.incidents.alerts import Alert, Severity
from edgead.incidents.fault import Fault, Span, Track, departure, is_unexpected, offset
from edgead.incidents.register import Watched
from edgead.incidents.rules import Rules
from edgead.incidents.severity import at_once, is_more_severe

FURTHER = 0.25
"""The share of its own range by which a dismissed pattern may go further next time."""
LONGER = 1.5
"""How many times as long it may last."""
GRACE = 3600.0
"""Seconds that an incident which is dismissed while open has to end."""
_LEAST_GRACE_ROWS = 60
_SETTLING_ROWS = 200
"""For which an alarm may go on, once its sensor is back from far off."""


class Pattern(msgspec.Struct):
    column: str
    is_stuck: bool
    span: Span
    unfinished: tuple[Track, Severity] | None = None
    """Of an alarm that was dismissed while open and still goes on: how it then stood."""

    def covers(self, track: Track, counters: Collection[str]) -> bool:
        if (track.cause.column, track.kind == "stuck") != (self.column, self.is_stuck):
            return False
        then, now = self.span, track.span
        if track.is_far and now.far_rows > LONGER * then.most_far_rows + 1:
            return False
        settling = _SETTLING_ROWS * (bool(now.far_rows) and not track.is_far)
        return now.rows <= LONGER * then.most_rows + settling and self.allows(track, counters)

    def allows(self, track: Track, counters: Collection[str]) -> bool:
        """Whether its latest reading goes no further."""
        span, value = self.span, track.cause.observed
        low, high = span.low, span.high
        if self.column in counters:  # a total never comes again, but its step does
            value, low, high = offset(track.cause), span.least_offset, span.most_offset
            low, high = min(low, 0), max(high, 0)
        if isinstance(value, float | int):
            slack = FURTHER * max(0.0, high - low)
            is_known = low - slack <= value <= high + slack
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
    is_discounted: bool = False
    """Whether the incident has been taken out of the device's threshold."""
    reopens: tuple[int, list[str]] | None = None
    """Of a fault that was learned before it was confirmed: up to which of the device's rows an
    incident on these sensors is that fault again."""


@dataclass(slots=True)
class _Episode:
    """One sensor's suppressed alarm."""

    since: float | None
    track: Track
    unfinished: tuple[Verdict, Pattern] | None = None
    """The pattern that it is yet to complete."""
    is_bystander: bool = False
    is_passing: bool = False
    """Whether it fits a dismissed pattern that comes and goes, and is no new level."""


class Suppression:
    def __init__(self, rules: Rules) -> None:
        self.verdicts: dict[str, Verdict] = {}
        """By the first id of their incident."""
        self.changed: set[str] = set()
        """Those that are yet to be saved, or deleted."""
        self.episodes: dict[str, dict[str, _Episode]] = {}
        """By device and column."""
        self.spared: Counter[str] = Counter()
        """By device, the incidents that dismissals have spared. For the caller to empty."""
        self._rules = rules
        self._patterns: dict[str, list[Pattern]] = {}

    def add(self, verdict: Verdict) -> None:
        self.remove(verdict.ids[0])
        self.verdicts[verdict.ids[0]] = verdict
        self._patterns.setdefault(verdict.device, []).extend(verdict.patterns)
        for pattern in verdict.patterns:
            if pattern.unfinished:
                episode = _Episode(
                    verdict.since, deepcopy(pattern.unfinished[0]), (verdict, pattern)
                )
                self.episodes.setdefault(verdict.device, {})[pattern.column] = episode

    def remove(self, origin: str) -> None:
        self.changed.add(origin)
        if verdict := self.verdicts.pop(origin, None):
            own, device = set(map(id, verdict.patterns)), verdict.device
            self._patterns[device] = [p for p in self._patterns[device] if id(p) not in own]
            for episode in self.episodes.get(device, {}).values():
                if episode.unfinished and episode.unfinished[0] is verdict:
                    episode.unfinished = None

    def reopen(self, raised: Alert, fault: Fault) -> bool:
        """Whether an incident is a confirmed fault that goes on. It then comes under that."""
        for origin, verdict in self.verdicts.items():
            last_row, columns = verdict.reopens or (-1, [])
            is_same = verdict.device == raised.device and {*columns} & {*raised.columns}
            if is_same and raised.row <= last_row and fault.origin not in self.verdicts:
                fault.origin, verdict.until, verdict.reopens = origin, None, None
                self.changed.add(origin)
                return True
        return False

    def end_episodes(self, name: str) -> None:
        for episode in self.episodes.pop(name, {}).values():
            self._finish(episode)

    def passing_sensors(self) -> dict[str, list[str]]:
        """By device, those that now go through a dismissed pattern."""
        return {
            name: columns
            for name, episodes in self.episodes.items()
            if (columns := [column for column, each in episodes.items() if each.is_passing])
        }

    def sift(
        self,
        device: Watched,
        alarms: Iterable[tuple[Track, float | None]],
        time: float | None,
    ) -> list[Fault]:
        """Takes each alarm that is in no incident, and when it began. Returns the others."""
        before, episodes, fresh = self.episodes.pop(device.name, {}), {}, set()
        for track, since in alarms:
            column = track.cause.column
            if episode := before.pop(column, None):
                episode.track.see(track.kind, track.cause, track.excess)
                if episode.track.span.rows == 1:
                    episode.since = time
            else:
                fresh.add(column)
            episodes[column] = episode or _Episode(since, track)
        dismissed = {name for name, each in episodes.items() if self._is_dismissed(device, each)}
        suppressed = {
            name: each
            for name, each in episodes.items()
            if name in dismissed or self._is_harmless(device, each.track)
        }
        youngest = min((each.track.span.rows for each in suppressed.values()), default=None)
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
                suppressed[column] = episode
            elif column not in suppressed:
                raised.append(Fault(episode.since, tracks={column: track}))
        suppressed |= {name: before.pop(name) for name in device.elsewhere & before.keys()}
        for ended in before.values():
            if ended.unfinished:
                ended.unfinished[1].span = ended.track.span
                self._finish(ended)
        if suppressed:
            self.episodes[device.name] = suppressed
        # The detector has counted these as false alarms, but not those that it knows for harmless.
        counted = {
            name for name in dismissed if not self._is_harmless(device, episodes[name].track)
        }
        if counted & fresh and not any(1 < e.track.rows <= JOIN_WITHIN for e in episodes.values()):
            self.spared[device.name] += 1
        return raised

    def _is_dismissed(self, device: Watched, episode: _Episode) -> bool:
        track = episode.track
        if episode.unfinished and (pattern := episode.unfinished[1]).unfinished:
            then, severity = pattern.unfinished
            span, grace = track.span, max(_LEAST_GRACE_ROWS, int(GRACE / device.period))
            if not is_more_severe(at_once(track, device.counters), severity):
                if track.rows < then.rows + grace:
                    return True
                if span.has_rested or span.rows < grace:
                    pattern.span = deepcopy(span)
                elif pattern.allows(track, device.counters):  # it is no episode, but a level
                    pattern.span.most_rows = pattern.span.most_far_rows = sys.maxsize
            self._finish(episode)
        fits = [p for p in self._patterns.get(device.name, ()) if p.covers(track, device.counters)]
        episode.is_passing = bool(fits) and all(p.span.most_rows < sys.maxsize for p in fits)
        return bool(fits)

    def _finish(self, episode: _Episode) -> None:
        if episode.unfinished:
            verdict, pattern = episode.unfinished
            episode.unfinished = pattern.unfinished = None
            self.changed.add(verdict.ids[0])

    def _is_harmless(self, device: Watched, track: Track) -> bool:
        way = self._rules.direction_of(device.name, track.cause.column)
        return bool(way) and not _has_moved(track, upward=way > 0)


def _has_moved(track: Track, upward: bool) -> bool:
    """A sensor that is back from a fall may be above a range that has sunk. That is no rise."""
    if track.kind == "stuck" or not isinstance(track.cause.observed, float | int):
        return True
    away = departure(track.cause)
    return bool(away) and (away > 0) == upward and (track.is_high == upward or track.is_outside)


def patterns_of(fault: Fault) -> list[Pattern]:
    return [
        Pattern(column, track.kind == "stuck", deepcopy(track.span))
        for column, track in fault.tracks.items()
    ]
