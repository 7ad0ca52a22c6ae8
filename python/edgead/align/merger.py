"""One device's partial readings, put in order and merged into rows.

A reading opens a row. The row takes further readings until it is complete, its window has passed,
or a column reports a second time. Columns that did not report are held for as long as the schema
allows, then masked. Which readings share a row depends on their times alone, so any order of
arrival within the lateness bound gives the same rows.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec

from edgead.data.rows import Reported
from edgead.data.schema import Timing

MAX_QUEUED = 4096


class Part(NamedTuple):
    """An encoded reading. Parts sort by their first three fields."""

    time: float
    rank: int
    serial: int
    due: float
    """When, by the gateway's clock, a row that it opens has waited long enough."""
    cells: Reported
    unseen: dict[int, str]
    tickets: Sequence[int]


class Held(msgspec.Struct, array_like=True):
    """Each column's last value, when it came, and its text if it is an unseen state."""

    values: list[float]
    times: list[float]
    unseen: dict[int, str] = {}


Emit = Callable[[float, list[float], dict[int, str], list[int]], None]
"""Takes a finished row's time, values, unseen states and tickets."""


class Merger:
    def __init__(self, timing: Timing, holds: Sequence[float], emit: Emit) -> None:
        self._timing = timing
        self.holds = holds
        self._emit = emit
        self.wait = timing.window + timing.lateness
        """How long a row stays open at most."""
        self.held = Held([math.nan] * len(holds), [-math.inf] * len(holds))
        self.time = -math.inf
        """That of the last reading that went into a row."""
        self._queue: list[Part] = []
        self._newest = -math.inf
        self._parts: list[Part] = []
        self._reported: Reported = {}
        self._previous: Reported = {}

    @property
    def due(self) -> float:
        """When `expire` next has something to do."""
        waiting = self._parts or self._queue
        return waiting[0].due if waiting else math.inf

    def is_echo(self, time: float, cells: Reported) -> bool:
        """Whether a partial reading only repeats the one just before it."""
        return (
            not self._timing.lateness
            and 0 <= time - self.time <= min(self._timing.window, self._timing.period / 2)
            and len(cells) < len(self.holds)
            and cells.items() <= self._previous.items()
        )

    def still_news(self, time: float, cells: Reported) -> Reported:
        """The cells of a late reading that nothing newer has overtaken."""
        return {index: value for index, value in cells.items() if self.held.times[index] <= time}

    def add(self, part: Part) -> None:
        lateness, queue = self._timing.lateness, self._queue
        if not lateness:
            self._merge(part)
            return
        heapq.heappush(queue, part)
        self._newest = max(self._newest, part.time)
        while queue and (queue[0].time < self._newest - lateness or len(queue) > MAX_QUEUED):
            self._merge(heapq.heappop(queue))

    def expire(self, now: float) -> None:
        """Finish the rows that have waited long enough."""
        while (self._parts or self._queue) and self.due <= now:
            end = self._parts[0].time + self._timing.window if self._parts else math.inf
            if self._queue and self._queue[0].time <= end:
                self._merge(heapq.heappop(self._queue))
            else:
                self._finish()

    def rewind(self) -> None:
        """Begin again, for a timeline that has gone back to an earlier start."""
        self.expire(math.inf)
        self.held = Held([math.nan] * len(self.holds), [-math.inf] * len(self.holds))
        self.time = self._newest = -math.inf

    def seed(self, cells: Reported, unseen: dict[int, str], time: float) -> None:
        """Hold values of unknown age, in columns that have none."""
        for index, value in cells.items():
            if self.held.times[index] == -math.inf:
                self.held.values[index], self.held.times[index] = value, time
                if index in unseen:
                    self.held.unseen[index] = unseen[index]

    def _merge(self, part: Part) -> None:
        if self._parts and not self._belongs(part):
            self._finish()
        held = self.held
        for index, value in part.cells.items():
            held.values[index], held.times[index] = value, part.time
        if held.unseen or part.unseen:
            kept = {index: text for index, text in held.unseen.items() if index not in part.cells}
            held.unseen = kept | {i: text for i, text in part.unseen.items() if i in part.cells}
        self.time = max(self.time, part.time)
        self._previous = part.cells
        self._parts.append(part)
        self._reported.update(part.cells)
        if not self._timing.merged or len(self._reported) == len(self.holds):
            self._finish()

    def _belongs(self, part: Part) -> bool:
        if part.time > self._parts[0].time + self._timing.window:
            return False
        repeated = part.cells.keys() & self._reported.keys()
        # A fuller report of the same values, as a status that follows its event, is no new row.
        return len(repeated) < len(part.cells) and all(
            part.cells[index] == self._reported[index] for index in repeated
        )

    def _finish(self) -> None:
        held, time = self.held, self.time
        values = [
            value if hold and time - then <= hold else math.nan
            for value, then, hold in zip(held.values, held.times, self.holds, strict=True)
        ]
        for index, value in self._reported.items():
            values[index] = value
        unseen = {i: text for i, text in held.unseen.items() if not math.isnan(values[i])}
        self._emit(time, values, unseen, [t for part in self._parts for t in part.tickets])
        self._parts, self._reported = [], {}
