"""An incident as both the live page and the report show it, for `templates/card.html`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import NamedTuple

import numpy as np

from edgead.data.results import Cause
from edgead.data.rows import Floats, Rows
from edgead.data.schema import Column, Role
from edgead.data.text import counted, duration
from edgead.explain.words import expected_text, value_text
from edgead.incidents.alerts import ROW_KINDS, Alert
from edgead.incidents.fault import Fault, Track, departure
from edgead.incidents.severity import STEPS
from edgead.incidents.wording import describe
from edgead.web.axes import TimeAxis
from edgead.web.charts import Chart, Mark, sensor_panel

SENSORS_DRAWN = 3
_MENTIONED = 2
_ROWS_BEFORE, _ROWS_AFTER = 120, 20
_PARTNERS_AGREE = 0.6
"""The least correlation, before the fault, of two sensors that are said to move together."""
_FEWEST_TO_COMPARE = 10


class Sensor(NamedTuple):
    name: str
    now: Cause | None
    """None once it is no longer part of the incident."""
    worst: Cause


@dataclass(frozen=True, eq=False)
class Card:
    """Its places are times or, without a clock, the numbers of its device's rows."""

    alert: Alert
    """The last that raised it. On the live page, with the present facts."""
    cleared: Alert | None
    fault: Fault
    start: float
    last: float
    """The place of its clearing, or else the latest."""
    has_clock: bool = True
    is_present: bool = False
    """Whether it is open now, and so is told in the present tense."""

    @property
    def id(self) -> str:
        """It stays the same when the incident grows more severe."""
        return self.fault.origin or self.alert.id

    @property
    def device(self) -> str:
        return str(self.alert.device)

    @property
    def end(self) -> float:
        """Of the fault. An incident waits for some calm rows before it clears."""
        ended = self.fault.ended
        return min(ended, self.last) if ended is not None and self.cleared else self.last

    @property
    def length(self) -> str:
        length = max(self.end - self.start, 1)
        return duration(length) if self.has_clock else counted(round(length), "row")

    @cached_property
    def tracks(self) -> dict[str, Track]:
        """Those that are wrong at present come first."""
        tracks = self.fault.tracks.copy()
        own = [name for name in self.alert.columns if name in tracks]
        own.sort(key=lambda name: self.is_present and not tracks[name].is_wrong)
        return {name: tracks[name] for name in [*own, *tracks]}

    @property
    def sensors(self) -> list[Sensor]:
        return [
            Sensor(name, track.cause if self._is_at_fault(name) else None, _worst(track))
            for name, track in self.tracks.items()
        ]

    @property
    def headline(self) -> str:
        alert, tracks = self.alert, self.tracks
        if self.is_present:
            own = list(filter(self._is_at_fault, tracks))
            is_told = not own or own[0] == alert.columns[0]
            return alert.summary if is_told else describe(self.fault, own)
        told = [_in_the_past(track, alert) for track in tracks.values()]
        if alert.kind not in ROW_KINDS or not told or not told[0]:
            return alert.summary
        parts = [words for words in told if words][:_MENTIONED]
        if more := len(tracks) - len(parts):
            parts.append(f"{counted(more, 'more sensor')} at fault")
        return "; ".join(parts)

    def axis(self, period: float, latest: float, zone: tzinfo | None) -> TimeAxis:
        """What to draw of it, given the place of the device's `latest` row."""
        length = self.last - self.start
        high = min(self.last + max(_ROWS_AFTER * period, length / 4), max(latest, self.last))
        return TimeAxis(self.start - max(_ROWS_BEFORE * period, length), high, zone)

    def chart(
        self,
        axis: TimeAxis,
        columns: Sequence[Column],
        rows: Rows,
        expected: Mapping[str, Floats] | None = None,
    ) -> Chart:
        """`rows` are in order of their `times`, which are places.

        `expected` has each sensor's low and high for all of them. Otherwise the incident's own
        record of its ranges serves.
        """
        assert rows.times is not None
        index = {column.name: at for at, column in enumerate(columns)}
        named = self.tracks or [cause.column for cause in self.alert.causes]
        blamed = [name for name in named if name in index][:SENSORS_DRAWN]
        # The place at which a fault has ended is that of a calm row.
        dotted = self.start, math.nextafter(self.end, -math.inf if self.cleared else math.inf)
        panels = []
        for name in blamed:
            x, values = rows.times, rows.values[:, index[name]]
            points = (x, values, expected[name]) if expected else self._with_band(name, x, values)
            panels.append(sensor_panel(axis, columns[index[name]], *points, dotted))
        if blamed and (partner := self._partner(blamed, columns, rows)):
            at, note = index[partner[0]], partner[1]
            panel = sensor_panel(axis, columns[at], rows.times, rows.values[:, at])
            panels.append(replace(panel, note=note))
        return Chart(axis, panels, [self.mark(axis)])

    def mark(self, axis: TimeAxis) -> Mark:
        return Mark.of(axis, self.start, self.end, self.alert.severity)

    def _is_at_fault(self, name: str) -> bool:
        return self.is_present and name in self.alert.columns

    def _with_band(self, name: str, x: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """The band takes the place of the rows of its time, so that each has its own range."""
        points = np.column_stack([x, values, np.full((len(x), 2), np.nan)])
        if (band := self.fault.bands.get(name)) and len(own := band.read()):
            is_apart = (x < own[0, 0]) | (x > own[-1, 0]) | np.isnan(values)
            points = np.concatenate([points[is_apart], own])
            points = points[points[:, 0].argsort(kind="stable")]
        elif (track := self.tracks.get(name)) and departure(limit := _worst(track)):
            points[(x >= self.start) | (self.alert.kind == "limit"), 2:] = limit.expected
        return points[:, 0], points[:, 1], points[:, 2:]

    def _partner(
        self, blamed: list[str], columns: Sequence[Column], rows: Rows
    ) -> tuple[str, str] | None:
        """The sensor that the first of `blamed` disagrees with, and how that is known."""
        names, lead = [column.name for column in columns], blamed[0]
        for violation in self.alert.violations:
            others = [name for name in violation.columns if name in names and name not in blamed]
            if lead in violation.columns and others:
                return others[0], f"which {lead} disagrees with"
        assert rows.times is not None
        before = rows.values[rows.times < self.start]
        if len(before) < _FEWEST_TO_COMPARE:
            return None
        with np.errstate(all="ignore"):
            known = np.isfinite(before)
            centred = np.where(known, before - np.nansum(before, 0) / known.sum(0), 0)
            units = centred / np.linalg.norm(centred, axis=0)
            likeness = np.nan_to_num(abs(units[:, names.index(lead)] @ units))
        likeness *= [each.name not in blamed and each.role is not Role.COUNTER for each in columns]
        if likeness.max() < _PARTNERS_AGREE:
            return None
        return names[likeness.argmax()], f"which {lead} moved with before"


def _worst(track: Track) -> Cause:
    """What a stuck sensor read once it moved again is no part of its fault, unless it was wild."""
    stuck, worst = track.stuck, track.worst_unexpected
    is_wild = track.worst_unexpected_by[0] >= STEPS[0].excess
    if stuck and not (worst and (worst.observed == stuck.observed or is_wild)):
        return stuck
    return worst or Cause(track.cause.column, track.worst, [], track.cause.share)


def _in_the_past(track: Track, alert: Alert) -> str | None:
    """None if no single reading shows what was wrong."""
    name, worst = track.cause.column, _worst(track)
    if track.stuck and track.stuck.observed == (value := worst.observed):
        how = "stopped reporting" if value is None else f"was stuck at {value_text(value)}"
        return f"{name} {how}"
    reading = f"{value_text(worst.observed)}{expected_text(worst)}"
    if away := departure(worst):
        if alert.kind == "drift":
            return f"{name} drifted {'up' if away > 0 else 'down'}: at worst {reading}"
        return f"{name} was too {'high' if away > 0 else 'low'}: at worst {reading}"
    return f"{name} was {reading}" if track.worst_unexpected else None
