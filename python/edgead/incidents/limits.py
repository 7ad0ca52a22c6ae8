"""Fixed limits. They judge readings as they come, so they need no model and watch any field.

A reading stands until the next. So a door that says once that it is open raises its alarm when
the time is up, although nothing more is heard.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from edgead.align.clock import DeviceClock
from edgead.data import cells, units
from edgead.data.readings import FieldValue, Reading
from edgead.data.results import CLEAR_AFTER, Cause
from edgead.data.schema import Schema
from edgead.explain.words import value_text
from edgead.incidents.fault import Fault
from edgead.incidents.register import Incident, Register
from edgead.incidents.rules import Limit
from edgead.incidents.wording import describe

CLEAR_BY = 0.1
"""Without a hysteresis: the share of a limit by which a reading must be back to clear at once."""
CLEAR_WITHIN = 3600.0
"""Or else the seconds for which it must stay back, if CLEAR_AFTER readings take longer."""
_OVERDUE = 2.0
"""Seconds left for a reading that is due just as the time runs out."""

_BACKLOG_WITHIN = 15.0
"""Seconds left after a restart for the readings that the broker has kept meanwhile."""

_folded = lru_cache(4096)(cells.fold)


class Pending(msgspec.Struct, frozen=True):
    """A reading that is past a limit, and has yet to stay there for long enough."""

    device: str
    limit: str
    column: str
    value: float | str
    since: float


@dataclass(slots=True)
class _Watch:
    """One limit on one device."""

    limit: Limit
    clock: DeviceClock = field(default_factory=DeviceClock)
    """Its own, because a device may stamp each field differently."""
    late: float = math.inf
    """The stamp of its last reading, if that was behind the others."""
    value: float | str = math.nan
    column: str = ""
    """As the device spells it."""
    time: float = -math.inf
    heard: float = 0.0
    usual: list[float | str] = field(default_factory=list)
    """The lowest and highest of its readings within the limit, or its last other state."""
    fault: Fault | None = None
    """While it is past the limit, or its incident is open."""
    incident: Incident | None = None
    calm: int = 0
    due: float = math.inf
    """The time at which it is raised or cleared if no other reading comes."""


class Limits:
    """At most `most` devices are followed. `catch_up` is called before each alert about one."""

    def __init__(self, register: Register, limits: Sequence[Limit], most: float = math.inf) -> None:
        self._unmatched = dict(enumerate(limits, 1))
        """By their number, those that no reading has met yet."""
        self.catch_up: Callable[[str], None] = lambda _device: None
        self._register = register
        self._most = most
        self._limits = limits
        self._limits_of = lru_cache(16_384)(self._find_limits)
        self._devices: dict[str, list[_Watch]] = {}
        self._timed: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._limits)

    def resume(self) -> None:
        """Take over the incidents from before a restart, and end those whose alarm is gone."""
        for name in list(self._register.open):
            for incident in self._register.find(name, "limit"):
                watches = self._devices.get(name) or self._admit(name)
                own = (w for w in watches if w.limit.key == incident.fault.limit)
                if watch := next(own, None):
                    watch.incident, watch.fault = incident, incident.fault
                else:
                    self._register.clear(incident, "retired", "its alarm is no longer configured")

    def pending(self) -> list[Pending]:
        return [
            Pending(name, watch.limit.key, watch.column, watch.value, watch.fault.since)
            for name in self._timed
            for watch in self._devices[name]
            if watch.fault and watch.fault.since is not None and watch.incident is None
        ]

    def resume_wait(self, pending: Pending, waited: float) -> None:
        """Call it after `resume`. Its device may not speak again, as an open door does not."""
        name = pending.device
        for watch in self._devices.get(name) or self._admit(name):
            if watch.limit.key == pending.limit and watch.incident is None:
                watch.column, watch.value, watch.time = pending.column, pending.value, pending.since
                watch.heard = -max(0.0, min(waited, watch.limit.seconds - _BACKLOG_WITHIN))
                self._judge(name, watch)

    def describe_unmatched(self) -> list[str]:
        """For any thread."""
        return [
            f"alarm[{number}] has met no reading of {each.column!r} from a device {each.device!r}"
            for number, each in self._unmatched.items()
        ]

    def columns_of(self, name: str) -> list[str]:
        return [watch.limit.column for watch in self._devices.get(name, ())]

    def forget(self, name: str) -> None:
        """Its incidents are the caller's to clear."""
        self._devices.pop(name, None)
        self._timed.discard(name)

    def forget_sensor(self, name: str, sensor: str) -> None:
        if watches := self._devices.get(name):
            watches[:] = [_Watch(w.limit) if w.limit.is_about(name, sensor) else w for w in watches]

    def hear(
        self, reading: Reading, now: float | None, heard: float, schema: Schema | None = None
    ) -> bool:
        """Returns whether an alarm is about it. `now` is as for `Aligner.push`, and `heard` is the
        time on the clock that `sweep` is given. `schema` may know how its numbers are written.
        """
        name = reading.device
        if reading.retained:
            return False
        if (watches := self._devices.get(name)) is None:
            if not (self._limits_of(name) and self._has_room()):
                return False
            watches = self._admit(name)
        if name in self._timed:
            self._expire(name, heard)
        is_watched = False
        for watch in watches:
            column = _column(reading, watch.limit)
            value = _value(reading.values[column], column, watch.limit, schema) if column else None
            if column and value is not None and _place(watch, reading, now):
                if not watch.column:
                    self._note_match(watch.limit)
                watch.value, watch.column, watch.heard, is_watched = value, column, heard, True
                self._judge(name, watch)
        return is_watched

    def sweep(self, heard: float) -> None:
        """Raise and clear what has come due without a reading."""
        for name in sorted(self._timed):
            self._expire(name, heard)

    def _find_limits(self, name: str) -> list[Limit]:
        return list({limit.key: limit for limit in self._limits if limit.names(name)}.values())

    def _admit(self, name: str) -> list[_Watch]:
        watches = self._devices[name] = list(map(_Watch, self._limits_of(name)))
        return watches

    def _has_room(self) -> bool:
        """Anyone who can publish can make up names. Devices within their limits lose nothing."""
        if len(self._devices) >= self._most:
            oldest = next(iter(self._devices))
            watches = self._devices.pop(oldest)
            if any(watch.fault for watch in watches):
                self._devices[oldest] = watches
                return False
            self._timed.discard(oldest)
        return True

    def _note_match(self, limit: Limit) -> None:
        self._unmatched = {n: each for n, each in self._unmatched.items() if each.key != limit.key}

    def _judge(self, name: str, watch: _Watch) -> None:
        limit, value = watch.limit, watch.value
        is_past = _is_past(limit, value)
        if not is_past:
            _note_usual(watch)
            if watch.incident is None:
                watch.fault, watch.due = None, math.inf
                return
        time = None if math.isnan(watch.time) else watch.time
        fault = watch.fault = watch.fault or Fault(time, limit=limit.key)
        fault.time, watch.calm = time, 0 if is_past else watch.calm + 1
        fault.see("limit", Cause(watch.column, value, _expected(watch), 1.0))
        self._register.moved.add(name)
        if watch.incident is None:
            watch.due = (fault.since or 0.0) + limit.seconds
            if fault.seconds >= limit.seconds:
                self._raise(name, watch, fault)
        elif is_past:
            watch.due = math.inf
        elif _is_clear(limit, value, watch.calm):
            self._clear(name, watch, watch.incident)
        elif watch.calm == 1 and limit.hysteresis is None and time is not None:
            watch.due = time + CLEAR_WITHIN
        if watch.due < math.inf:
            self._timed.add(name)

    def _expire(self, name: str, heard: float) -> None:
        for watch in (watches := self._devices[name]):
            if watch.fault and watch.time + heard - watch.heard >= watch.due + _OVERDUE:
                watch.fault.time = watch.due
                if watch.incident:
                    self._clear(name, watch, watch.incident)
                else:
                    self._raise(name, watch, watch.fault)
        if all(watch.due == math.inf for watch in watches):
            self._timed.discard(name)

    def _raise(self, name: str, watch: _Watch, fault: Fault) -> None:
        self.catch_up(name)
        columns, register = [watch.column], self._register
        result = register.without_row(name, describe(fault, columns), fault)
        watch.incident = register.add("limit", watch.limit.severity, result, fault, columns)
        watch.due = math.inf

    def _clear(self, name: str, watch: _Watch, incident: Incident) -> None:
        self.catch_up(name)
        words = f"{watch.column} is back at {value_text(watch.value)}"
        result = self._register.without_row(name, words, incident.fault)
        self._register.clear(incident, "recovered", words, result)
        watch.incident, watch.fault, watch.due = None, None, math.inf


def _column(reading: Reading, limit: Limit) -> str | None:
    if limit.column in reading.values:
        return limit.column
    return next((name for name in reading.values if _folded(name) == limit.folded), None)


def _place(watch: _Watch, reading: Reading, now: float | None) -> bool:
    """False for a reading that newer ones have overtaken. Two in a row are a clock set back."""
    clock, claim, before = watch.clock, reading.time, watch.late
    watch.late = claim if claim is not None and clock.is_late(claim) else math.inf
    if before >= watch.late < math.inf:
        return False
    if now is None:
        time = math.nan if claim is None else clock.trust(claim)
    else:
        time = clock.place(claim, now, reading.local)
    if (back := watch.time - time) > 0 and watch.fault and watch.fault.since is not None:
        watch.fault.since -= back  # or the wait would begin again in the future
        watch.due -= back
    watch.time = time
    return True


def _value(cell: FieldValue, name: str, limit: Limit, schema: Schema | None) -> float | str | None:
    """None where the reading says nothing of the limit."""
    if limit.equals is not None:
        return cells.state(cell)
    if isinstance(cell, str):
        index = schema.position(name) if schema else None
        thousands = schema.inputs[index].thousands if schema and index is not None else None
        amount = units.amount((units.split(cell) or [cell])[0], thousands)
    else:
        amount = cells.number(cell)
    return None if amount is None or math.isnan(amount) else amount


def _is_past(limit: Limit, value: float | str) -> bool:
    if isinstance(value, str):
        return cells.state_key(value) == cells.state_key(limit.equals)
    return not limit.low <= value <= limit.high


def _is_clear(limit: Limit, value: float | str, calm: int) -> bool:
    """For a value within the limit, and the last of `calm` such in a row."""
    if isinstance(value, str):
        return True
    gaps = [(abs(value - each), each) for each in (limit.above, limit.below) if each is not None]
    if limit.hysteresis is not None:
        return all(gap >= limit.hysteresis for gap, _ in gaps)
    return calm >= CLEAR_AFTER or all(gap >= CLEAR_BY * abs(bound) > 0 for gap, bound in gaps)


def _note_usual(watch: _Watch) -> None:
    value, usual = watch.value, watch.usual
    if isinstance(value, str):
        watch.usual = [value]
    elif not usual or not float(usual[0]) <= value <= float(usual[1]):
        watch.usual = [min([value, *map(float, usual)]), max([value, *map(float, usual)])]


def _expected(watch: _Watch) -> list[float | str]:
    """Where a limit has one side only, the sensor's own readings give the other."""
    limit = watch.limit
    if limit.equals is not None:
        return watch.usual
    low, high = watch.usual or (limit.high, limit.low)
    return [low if limit.below is None else limit.low, high if limit.above is None else limit.high]
