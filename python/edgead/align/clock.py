"""Which of a device's timestamps to believe.

A clock is believed while it runs on, even years behind the gateway's: that is a backlog or a
replay. One that was never set gives way to arrival time. One that jumps or stops is anchored to
arrival time, and keeps its own spacing from there until it is right again.
"""

from collections.abc import Iterable
from zlib import crc32

import msgspec

from edgead.data.readings import Reading
from edgead.data.schema import Timing

EARLIEST = 1e9
"""September 2001. Clocks that were never set count from 1970 or from 2000."""

REMEMBERED = 128
"""The readings of a device that are known again if they are repeated."""
LATEST_ARRIVAL = 3600.0
"""Seconds by which a reading may lag those before it: it is late, or summer time has ended."""
MOST_SKEW = 300.0

_DAY = 86_400.0
_HOUR = 3600.0
_ZONE_STEP = 900.0
_FURTHEST_ZONE = 14 * _HOUR
_ZONE_SLACK = 60.0
_BACK_TO_BACK = 0.5
_BYTES_KEPT = REMEMBERED * 4


def _fingerprint(claim: float, digest: int) -> bytes:
    return ((digest ^ hash(claim)) % 0xFFFFFFFB).to_bytes(4)


class DeviceClock(msgspec.Struct, array_like=True, gc=False):
    """One device's timeline. Its fields are all that a restart must keep."""

    tolerance: float = MOST_SKEW
    """How far a time may be off before it counts as a jump."""
    gap: float = 2 * _HOUR
    offset: float = 0.0
    """What is added to the device's claims."""
    claim: float = 0.0
    """The newest claim."""
    arrival: float = 0.0
    """When it was first made."""
    recent: bytearray = msgspec.field(default_factory=bytearray)
    """Four bytes for each recent reading, by which to know it again."""

    @classmethod
    def of(cls, timing: Timing | None) -> "DeviceClock":
        if timing is None:
            return cls()
        return cls(timing.lateness + min(timing.gap, MOST_SKEW), timing.gap)

    def is_repeat(self, claim: float, digest: int, now: float | None) -> bool:
        """Whether a recent reading had this time and content. If not, this one is remembered.

        History that starts again from its first reading is a second replay, and counts anew.
        """
        fingerprint = _fingerprint(claim, digest)
        recent = self.recent
        if claim <= self.claim:
            is_known = fingerprint in recent
            is_history = now is not None and claim < self.claim < now - _DAY
            leaps_back = claim < self.claim - self.tolerance
            if is_history and (recent.startswith(fingerprint) if is_known else leaps_back):
                recent.clear()
            elif is_known:
                return True
        recent += fingerprint
        if len(recent) > 2 * _BYTES_KEPT:
            del recent[:_BYTES_KEPT]
        return False

    def remember(self, claims: Iterable[float], digests: Iterable[int]) -> None:
        """Readings that are known to be no repeats."""
        self.recent += b"".join(map(_fingerprint, claims, digests))
        del self.recent[:-_BYTES_KEPT]

    def is_late(self, claim: float | None) -> bool:
        """Whether a reading, yet to be placed, is more likely overtaken than of a wrong clock."""
        return claim is not None and 0 < self.claim - claim <= LATEST_ARRIVAL

    def trust(self, claim: float | None) -> float:
        """The time of a row in a log, which nothing contradicts."""
        if claim is None:
            return self.claim
        if claim > self.claim or self.offset or not self.claim:
            self.claim, self.arrival, self.offset = claim, claim, 0.0
        return claim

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

    def time_to_record(self, reading: Reading, now: float) -> float:
        """A late or repeated reading keeps its own time, by which the aligner will know it."""
        claim, offset = reading.time, self.offset
        if not claim or claim < EARLIEST or reading.local:
            return self.place(claim, now, reading.local)
        if self.is_repeat(claim, crc32(msgspec.json.encode(reading.values)), now):
            return claim + offset
        is_late, placed = self.is_late(claim), self.place(claim, now)
        return claim + offset if is_late else placed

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
