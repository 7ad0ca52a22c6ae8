"""Learning how often a group's devices report, and how long each column's value stays good."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgead.data.rows import Floats, Indices, Mask
from edgead.data.schema import Column, Role, Schema, Timing

UNTIL_CHANGED = 1e10
"""The hold of a column that reports only when it changes. Finite, so that JSON can store it."""
LARGEST_PIECE = 0.75
"""A message with a larger share of the columns is a whole row with blanks."""

_GAP_PERIODS = 5
_HOLD_PERIODS = 2.5  # outlasts one lost message, with its jitter
_SHORTEST_GAP = 10.0  # a network stalls for seconds, however fast the device
_SHORTEST_WINDOW = 0.25
_USUAL_WINDOW = 10.0
_LONGEST_WAIT = 60.0
_BURST = 1.0
_REGULAR_SHARE = 0.8
_FEWEST_INTERVALS = 5
_SLOWEST_HEARTBEAT = 4000.0
"""A state that comes regularly, but less often, is switched by a timer."""


class Reports(NamedTuple):
    """One device's readings as they arrived, and a pair of indices for each value in them.

    A table of readings by inputs would be nearly all blank where each sensor speaks for itself.
    """

    times: Floats
    readings: Indices
    inputs: Indices

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.readings, minlength=len(self.times))

    def usable(self) -> Indices:
        return np.flatnonzero((self.sizes > 0) & np.isfinite(self.times))

    def take(self, chosen: Indices) -> "Reports":
        places = np.full(len(self.times), -1)
        places[chosen] = np.arange(len(chosen))
        readings = places[self.readings]
        return Reports(self.times[chosen], readings[readings >= 0], self.inputs[readings >= 0])

    def times_by_input(self, width: int) -> list[Floats]:
        times = self.times[self.readings[np.lexsort((self.readings, self.inputs))]]
        return np.split(times, np.bincount(self.inputs, minlength=width).cumsum()[:-1])

    def add_inputs(self) -> Mask:
        """For each reading but the first, whether it has an input that the one before lacks."""
        order = np.lexsort((self.readings, self.inputs))
        readings, inputs = self.readings[order], self.inputs[order]
        repeats = readings[1:][(np.diff(inputs) == 0) & (np.diff(readings) == 1)]
        return (np.bincount(repeats, minlength=len(self.times)) < self.sizes)[1:]


def learn_timing(series: Sequence[Floats]) -> Timing | None:
    """The timing of devices whose every message is a whole row. None if time stands still."""
    steps = [np.diff(np.sort(times[np.isfinite(times)])) for times in series]
    every = np.concatenate([np.empty(0), *steps])
    intervals = _without_bursts(every)
    if not len(intervals):
        return None
    tick = float(np.median(intervals))
    gap = max(_GAP_PERIODS * tick, _longest_normal(intervals), _SHORTEST_GAP)
    # Several rows to each timestamp: the device is faster than its clock can show.
    shared = np.mean(every == 0) >= 0.5 and tick <= _BURST
    return Timing(period=tick * len(intervals) / len(every) if shared else tick, gap=gap)


def learn_rhythm(schema: Schema, series: Sequence[Reports]) -> Schema:
    """The schema with its timing and holds, for readings that may be partial or out of order."""
    series = [each.take(each.usable()) for each in series]
    ordered = [each.take(np.argsort(each.times, kind="stable")) for each in series]
    width = len(schema.inputs)
    by_input = list(zip(*(each.times_by_input(width) for each in ordered), strict=True))
    intervals = [_without_bursts(np.concatenate(list(map(np.diff, own)))) for own in by_input]
    busiest = max(intervals, key=len, default=np.empty(0))
    if not len(busiest):
        return replace(schema, timing=None)

    usual = float(np.median(busiest))
    window = _window(ordered, usual)
    # A whole backlog can fit in one window. Its rows still end where a column reports again.
    openings = [_row_times(each.times, window) for each in ordered]
    timing = learn_timing(openings) or Timing(usual, _SHORTEST_GAP)
    if window is not None:
        timing = replace(timing, period=min(timing.period, usual), merged=True, window=window)
    timing = replace(timing, lateness=_lateness([each.times for each in series], timing))
    count = sum(len(each.times) for each in series)
    holds = {
        column.name: _hold(column, intervals[index])
        for index, column in enumerate(schema.inputs)
        if sum(map(len, by_input[index])) < count
    }
    columns = tuple(replace(column, hold=holds.get(column.name, 0.0)) for column in schema.columns)
    return replace(schema, columns=columns, timing=timing)


def assume_piecemeal(schema: Schema, timing: Timing) -> Schema:
    """A rhythm for a device that sends in pieces what its model learned as whole rows."""
    holds = {Role.MEASUREMENT: timing.gap, Role.STATE: UNTIL_CHANGED}
    window = max(min(timing.period / 2, _USUAL_WINDOW), _SHORTEST_WINDOW)
    return replace(
        schema,
        columns=tuple(replace(c, hold=holds.get(c.role, 0.0)) for c in schema.columns),
        timing=replace(timing, merged=True, window=window),
    )


def _without_bursts(steps: Floats) -> Floats:
    """Intervals between reports, but for those inside a slow device's quick volleys."""
    steps = steps[steps > 0]
    pauses = steps[steps > _BURST]
    is_slow = len(pauses) > len(steps) / 10 and np.median(pauses) > 4 * _BURST
    return pauses if is_slow else steps


def _is_regular(intervals: Floats) -> bool:
    usual = np.median(intervals)
    return bool(np.mean(np.abs(intervals - usual) <= usual / 2) >= _REGULAR_SHARE)


def _longest_normal(intervals: Floats) -> float:
    """The longest silence that is part of the rhythm, with a margin."""
    if not _is_regular(intervals):
        return 3 * float(np.quantile(intervals, 0.995))
    # One long interval is an outage. Two in a row are a slower rhythm, such as a night's.
    sustained = np.minimum(intervals[1:], intervals[:-1])
    return 2 * float(np.quantile(sustained, 0.995)) if len(sustained) else 0.0


def _hold(column: Column, intervals: Floats) -> float:
    if column.role is Role.COUNTER:
        return 0.0  # a held total would read as a standstill followed by a surge
    if len(intervals) < _FEWEST_INTERVALS:
        return UNTIL_CHANGED
    usual = float(np.median(intervals))
    if column.role is Role.STATE and (usual > _SLOWEST_HEARTBEAT or not _is_regular(intervals)):
        return UNTIL_CHANGED
    return max(_HOLD_PERIODS * usual, _longest_normal(intervals), 2 * _BURST)


def _window(series: Sequence[Reports], period: float) -> float | None:
    """How long the messages of one row take to come. None if each is a row by itself."""
    reach = min(period / 2, _LONGEST_WAIT)
    joins, spreads = 0, []
    for reports in series:
        times = reports.times
        is_close = np.diff(times) <= max(reach, _SHORTEST_WINDOW)
        adds_columns = reports.add_inputs()
        is_piece = reports.sizes <= len(np.unique(reports.inputs)) * LARGEST_PIECE
        joins += int(np.sum(is_close & adds_columns & (is_piece[1:] | is_piece[:-1])))
        starts = np.flatnonzero(np.diff(times, prepend=-np.inf) > reach)
        spreads.append(np.maximum.reduceat(times, starts) - times[starts])
    if joins <= sum(len(each.times) for each in series) / 20:
        return None
    spread = float(np.quantile(np.concatenate(spreads), 0.9))
    return max(min(max(2 * spread, _BURST), reach), _SHORTEST_WINDOW)


def _row_times(times: Floats, window: float | None) -> Floats:
    """When each row opens."""
    if window is None:
        return times
    starts, end = [], -np.inf
    for time in np.unique(times).tolist():
        if time > end:
            starts.append(time)
            end = time + window
    return np.array(starts)


def _lateness(series: Sequence[Floats], timing: Timing) -> float:
    """How long to wait for stragglers. Waiting delays every alert, so rare ones are not awaited."""
    behind = np.concatenate([np.maximum.accumulate(times) - times for times in series])
    late = behind[(behind > 0) & (behind <= timing.gap)]
    if len(late) <= len(behind) / 1000:
        return 0.0
    return min(1.5 * float(np.quantile(late, 0.99)), max(_LONGEST_WAIT, 2 * timing.period))
