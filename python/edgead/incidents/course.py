"""How a fault has gone so far: each sensor's present and worst reading, and since when."""

import math
from collections.abc import Iterable

import msgspec

from edgead.data.results import Cause, Value
from edgead.incidents.trail import Trail

_MOST_STATES = 20
_MOST_TRAILS = 6
_LEAST_LEARNING_ROWS = 60
_OUTSIDE = 0.1
"""An excess that noise alone does not give."""


def departure(cause: Cause) -> float:
    """How far a number is above its expected range, or below it if negative. Otherwise 0."""
    match cause.observed, cause.expected:
        case float() | int() as value, [float() | int() as low, float() | int() as high]:
            return value - min(max(value, low), high)
    return 0.0


def is_unexpected(cause: Cause) -> bool:
    if isinstance(cause.observed, float | int):
        return bool(departure(cause))
    return cause.observed not in cause.expected


class Span(msgspec.Struct):
    """The values that a sensor has taken, and for how many rows."""

    low: float = math.inf
    high: float = -math.inf
    states: list[str | None] = []
    """None is a missing reading."""
    rows: int = 0
    rows_outside: int = 0
    """Of all that the sensor had shown."""

    def add(self, value: Value, is_outside: bool) -> None:
        self.rows += 1
        self.rows_outside += is_outside
        if isinstance(value, float | int):
            self.low, self.high = min(self.low, value), max(self.high, value)
        elif value not in self.states and len(self.states) < _MOST_STATES:
            self.states.append(value)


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
    worst_expected: list[float | str] = []
    """What was expected in place of the worst reading."""
    stuck: Cause | None = None
    """Its latest reading while it was stuck, if it ever was."""

    @property
    def is_outside(self) -> bool:
        return self.excess > _OUTSIDE

    @property
    def is_wrong(self) -> bool:
        """Whether its latest reading shows the fault."""
        return self.kind == "stuck" or is_unexpected(self.cause)

    @property
    def is_back(self) -> bool:
        """Once its alarm has ended: whether it has returned, or the detector got used to it."""
        match self.start, self.worst, self.cause.observed:
            case float() as start, float() as worst, float() as value if self.is_high is not None:
                has_stayed = (value - start) * (worst - start) > (worst - start) * (
                    worst - start
                ) / 2
                could_be_learned = self.span.rows > _LEAST_LEARNING_ROWS and self.kind != "stuck"
                return not (could_be_learned and (has_stayed or self.is_outside))
        return True

    def see(self, kind: str, cause: Cause, excess: float = 0.0) -> None:
        self.kind, self.cause, self.excess = kind, cause, excess
        self.stuck = cause if kind == "stuck" else self.stuck
        self.span.add(cause.observed, self.is_outside)
        if (away := departure(cause)) and self.start is None:
            self.start = sum(map(float, cause.expected)) / 2
        if (rank := (excess, abs(away), is_unexpected(cause))) > self.worst_by:
            self.worst, self.worst_by = cause.observed, rank
            self.worst_expected = list(cause.expected)
            self.is_high = away > 0 if away else None


class Course(msgspec.Struct):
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
    trails: dict[str, Trail] = {}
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
            if column not in self.trails and len(self.trails) < _MOST_TRAILS:
                self.trails[column] = Trail()
            if trail := self.trails.get(column):
                trail.add(place, track.cause)
        # Some faults show in no single reading, and then only the score tells.
        has_shown = any(track.worst_by[2] for track in self.tracks.values())
        if any(track.is_wrong for track in tracks.values()) or (is_flagged and not has_shown):
            self.ended = None
        elif self.ended is None:
            self.ended = place
