"""Which of a device's timestamps to believe.

A clock is believed while it runs on, even years behind the gateway's: that is a backlog or a
replay. One that was never set gives way to arrival time. One that jumps or stops is anchored to
arrival time, and keeps its own spacing from there until it is right again.
"""

import msgspec

from edgead.data.schema import Timing

EARLIEST = 1e9
"""September 2001. Clocks that were never set count from 1970 or from 2000."""

_MOST_SKEW = 300.0
_DAY = 86_400.0
_HOUR = 3600.0
_ZONE_STEP = 900.0
_FURTHEST_ZONE = 14 * _HOUR
_ZONE_SLACK = 60.0
_BACK_TO_BACK = 0.5
_MARKS_KEPT = 128 * 4


class DeviceClock(msgspec.Struct, array_like=True, gc=False):
    """One device's timeline. Its fields are all that a restart must keep."""

    tolerance: float = _MOST_SKEW
    """How far a time may be off before it counts as a jump."""
    gap: float = 2 * _HOUR
    offset: float = 0.0
    """What is added to the device's claims."""
    claim: float = 0.0
    """The newest claim."""
    arrival: float = 0.0
    """When it was first made."""
    marks: bytearray = msgspec.field(default_factory=bytearray)
    """Four bytes for each recent reading, by which to know it again."""

    @classmethod
    def of(cls, timing: Timing | None) -> "DeviceClock":
        if timing is None:
            return cls()
        return cls(timing.lateness + min(timing.gap, _MOST_SKEW), timing.gap)

    def is_repeat(self, claim: float, digest: int, now: float | None) -> bool:
        """Whether a recent reading had this time and content. If not, this one is remembered.

        History that starts again from its first reading is a second replay, and counts anew.
        """
        mark = ((digest ^ hash(claim)) % 0xFFFFFFFB).to_bytes(4)
        marks = self.marks
        if claim <= self.claim:
            is_known = mark in marks
            is_history = now is not None and claim < self.claim < now - _DAY
            leaps_back = claim < self.claim - self.tolerance
            if is_history and (marks.startswith(mark) if is_known else leaps_back):
                marks.clear()
            elif is_known:
                return True
        marks += mark
        if len(marks) > 2 * _MARKS_KEPT:
            del marks[:_MARKS_KEPT]
        return False

    def has_fallen_back(self, claim: float, now: float) -> bool:
        """Whether a local time is that of the hour which repeats when daylight saving ends."""
        return abs(claim + self.offset + _HOUR - now) <= _ZONE_SLACK

    def place(self, claim: float | None, now: float, local: bool = False) -> float:
        """The time, in UTC, of a reading that claims `claim` and arrived at `now`."""
        if claim is None or claim < EARLIEST:
            # Stay on the timeline of the device's dated messages, if it has a live one.
            skew = self.claim + self.offset - self.arrival
            return now + skew if abs(skew) <= self.tolerance else now
        if self.claim < claim <= now + self.tolerance and not (self.offset or local):
            self.claim, self.arrival = claim, now
            return claim
        offset = self._offset_for(claim, now, local)
        is_late = offset == self.offset and self.claim - self.tolerance <= claim < self.claim
        if claim != self.claim and not is_late:
            self.claim, self.arrival = claim, now
        self.offset = offset
        return claim + offset

    def _offset_for(self, claim: float, now: float, local: bool) -> float:
        last, elapsed = self.claim + self.offset, now - self.arrival
        is_first = not self.claim
        if claim == self.claim:
            has_stopped = elapsed > self.tolerance and abs(last - now) < _DAY
            return now - claim if has_stopped else self.offset
        if abs(claim - now) <= self.tolerance:
            return 0.0
        if not is_first and self._runs_on(claim + self.offset, now):
            return self.offset
        zone = round((now - claim) / _ZONE_STEP) * _ZONE_STEP
        if local and abs(zone) <= _FURTHEST_ZONE and abs(claim + zone - now) <= _ZONE_SLACK:
            return zone
        is_history = not is_first and last < self.arrival - _DAY
        if claim <= now and (is_first or is_history or claim > last):
            return 0.0
        return (last + elapsed if is_history else max(now, last)) - claim

    def _runs_on(self, time: float, now: float) -> bool:
        step, elapsed = time - self.claim - self.offset, now - self.arrival
        if step < -self.tolerance:
            return False
        is_sped_up = elapsed < _BACK_TO_BACK and step <= self.gap
        return time <= now + self.tolerance or step <= elapsed + self.tolerance or is_sped_up
