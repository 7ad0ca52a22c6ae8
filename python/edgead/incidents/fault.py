"""How a fault has gone so far: each sensor's present and worst reading, and since when."""

import math
from collections.abc import Iterable
from statistics import median

import msgspec

from edgead.data.results import CLEAR_AFTER, Cause, Value
from edgead.incidents.band import Band

_MOST_STATES = 20
_MOST_BANDS = 6
_CALM_ROWS = CLEAR_AFTER - 1
"""The fewest that an alarm has at its end."""
_OUTSIDE = 0.1
"""An excess that noise alone does not give."""
_OFFSET_PACE = 0.1
_SHARE_OF_FIRST, _SHARE_OF_PEAK = 0.2, 0.3
"""A sensor that keeps more of its first offset, or of its peak offset, has not come back."""
_PEAK_KNOWN_AFTER = 60
"""Rows, in which the moving average forgets a spike."""
_ECHO = 0.1
"""Of the worst departure."""


def departure(cause: Cause) -> float:
    """How far a number is above its expected range, or below it if negative. Otherwise 0."""
    match cause.observed, cause.expected:
        case float() | int() as value, [float() | int() as low, float() | int() as high]:
            return value - min(max(value, low), high)
    return 0.0


def offset(cause: Cause) -> float | None:
    """A number less the middle of its expected range."""
    match cause.observed, cause.expected:
        case float() | int() as value, [float() | int() as low, float() | int() as high]:
            return found if math.isfinite(found := value - (low + high) / 2) else None
    return None


def is_unexpected(cause: Cause) -> bool:
    if isinstance(cause.observed, float | int):
        return bool(departure(cause))
    return cause.observed not in cause.expected


def _is_well_off(cause: Cause) -> bool:
    """By twice as much as its range allows, which noise seldom is."""
    away = offset(cause)
    return is_unexpected(cause) if away is None else abs(departure(cause)) > abs(away) / 2


class Span(msgspec.Struct):
    """The values that a sensor has taken, and for how many rows at a time.

    One alarm may cover a fault that comes and goes. Each time that it comes is a burst.
    """

    low: float = math.inf
    high: float = -math.inf
    least_offset: float = math.inf
    most_offset: float = -math.inf
    states: list[str | None] = []
    """None is a missing reading."""
    rows: int = 0
    far_rows: int = 0
    """Both of the latest burst."""
    most_rows: int = 0
    most_far_rows: int = 0
    """Both of any burst."""
    calm: int = 0
    """The latest readings in a row that were near their range, until they have ended a burst."""

    @property
    def has_rested(self) -> bool:
        return bool(self.far_rows) and self.calm == CLEAR_AFTER

    def add(self, cause: Cause, is_far: bool) -> None:
        if is_far and self.has_rested:
            self.rows = self.far_rows = self.calm = 0
        if not self.has_rested:
            self.calm = 0 if is_far or _is_well_off(cause) else min(self.calm + 1, CLEAR_AFTER)
        self.rows += 1
        self.far_rows += is_far
        self.most_rows = max(self.most_rows, self.rows)
        self.most_far_rows = max(self.most_far_rows, self.far_rows)
        if isinstance(value := cause.observed, float | int):
            self.low, self.high = min(self.low, value), max(self.high, value)
        elif value not in self.states and len(self.states) < _MOST_STATES:
            self.states.append(value)
        if (away := offset(cause)) is not None:
            self.least_offset = min(self.least_offset, away)
            self.most_offset = max(self.most_offset, away)


class Track(msgspec.Struct):
    """One sensor of an incident."""

    kind: str
    cause: Cause
    """With its latest reading."""
    excess: float = 0.0
    """How far that lies outside all that the sensor has shown, in widths of that range."""
    worst: Value = None
    worst_by: tuple[float, float, bool] = (-1.0, 0.0, False)
    is_high: bool | None = None
    """Whether the worst reading was above its range or below it. None if it was neither."""
    span: Span = msgspec.field(default_factory=Span)
    start: float | None = None
    """The middle of the range that was expected at first."""
    worst_unexpected: Cause | None = None
    worst_unexpected_by: tuple[float, float] = (-1.0, 0.0)
    """The worst of its readings that were not as expected."""
    stuck: Cause | None = None
    """The reading at which it first stuck, if it ever did."""
    rows: int = 0
    outside_at: int | None = None
    """The last of those at which it was outside all that it had shown."""
    first_offset: float = 0.0
    last_offsets: list[float] = []
    mean_offset: float = 0.0
    peak_offset: float = 0.0
    """The moving average of its offsets, and the furthest that this has gone."""

    @property
    def is_outside(self) -> bool:
        return self.excess > _OUTSIDE

    @property
    def is_wrong(self) -> bool:
        """Whether its latest reading shows the fault, and not just a forecast that it misled."""
        value = self.cause.observed
        if self.stuck:
            has_switched = isinstance(value, str) and value != self.stuck.observed
            return (self.kind == "stuck" and not has_switched) or self.is_outside
        if (
            self.worst_unexpected
            and (away := departure(self.cause))
            and (most := departure(self.worst_unexpected))
        ):
            return away / most >= _ECHO or self.is_outside
        return is_unexpected(self.cause)

    @property
    def is_far(self) -> bool:
        """A wild reading leaves its expected range wrong for a while. So a sensor that has been
        outside counts as far off only while it is outside.
        """
        if self.outside_at is not None and offset(self.cause) is not None:
            return self.is_outside
        return _is_well_off(self.cause)

    @property
    def is_back(self) -> bool:
        """Once its alarm has ended: whether it has returned, or the detector got used to it."""
        if self.kind == "stuck" or self.rows <= _CALM_ROWS:
            return True
        if self.outside_at is not None and self.rows - self.outside_at < _CALM_ROWS:
            return False
        if self.stuck or not self.peak_offset or offset(self.cause) is None:
            return True
        left = median(self.last_offsets)
        if self.rows > _PEAK_KNOWN_AFTER and left / self.peak_offset >= _SHARE_OF_PEAK:
            return False
        low, high = map(float, self.cause.expected)
        # Noise alone seldom keeps a sensor over half-way to the edge of its range.
        return left / self.first_offset < _SHARE_OF_FIRST or abs(left) <= (high - low) / 4

    def see(self, kind: str, cause: Cause, excess: float = 0.0) -> None:
        self.kind, self.cause, self.excess = kind, cause, excess
        self.stuck = self.stuck or (cause if kind == "stuck" else None)
        if (
            is_unexpected(cause)
            and (size := (excess, abs(departure(cause)))) > self.worst_unexpected_by
        ):
            self.worst_unexpected, self.worst_unexpected_by = cause, size
        self.rows += 1
        if self.is_outside:
            self.outside_at = self.rows
        self.span.add(cause, self.is_far)
        if (middle := offset(cause)) is not None:
            self.first_offset = self.first_offset or middle
            self.last_offsets = [*self.last_offsets, middle][-_CALM_ROWS:]
            self.mean_offset += _OFFSET_PACE * (middle - self.mean_offset)
            self.peak_offset = max(self.peak_offset, self.mean_offset, key=abs)
        if (away := departure(cause)) and self.start is None:
            self.start = sum(map(float, cause.expected)) / 2
        if (rank := (excess, abs(away), is_unexpected(cause))) > self.worst_by:
            self.worst, self.worst_by = cause.observed, rank
            self.is_high = away > 0 if away else None


class Fault(msgspec.Struct):
    """It goes on when an incident is superseded. Times are those of the readings."""

    since: float | None = None
    time: float | None = None
    """That of the latest reading."""
    tracks: dict[str, Track] = {}
    """Of every sensor that has been part of it."""
    exposure: list[float] = []
    """The seconds that it has spent beyond each of the steps of severity."""
    origin: str = ""
    """The id under which it was first raised."""
    limit: str = ""
    """Which `[[alarm]]` raised it."""
    bands: dict[str, Band] = {}
    """Of its first sensors."""
    ended: float | None = None
    """The place of the row that followed the last wrong one. An alarm outlasts its fault."""

    @property
    def seconds(self) -> float:
        return 0.0 if self.since is None or self.time is None else max(0.0, self.time - self.since)

    def see(self, kind: str, cause: Cause, excess: float = 0.0) -> None:
        if (track := self.tracks.get(cause.column)) is None:
            track = self.tracks[cause.column] = Track(kind, cause)
        track.see(kind, cause, excess)

    def note(self, place: float, columns: Iterable[str], is_flagged: bool) -> None:
        """Keep the latest row, whose place is its time or, without a clock, its number."""
        tracks = {column: self.tracks[column] for column in columns}
        for column, track in tracks.items():
            if column not in self.bands and len(self.bands) < _MOST_BANDS:
                self.bands[column] = Band()
            if band := self.bands.get(column):
                band.add(place, track.cause)
        # Some faults show in no single reading, and then only the score tells.
        has_shown = any(track.worst_unexpected for track in self.tracks.values())
        if any(track.is_wrong for track in tracks.values()) or (is_flagged and not has_shown):
            self.ended = None
        elif self.ended is None:
            self.ended = place
