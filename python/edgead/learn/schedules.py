"""Finds what a channel does by the clock: a shift, a nightly job, a weekly test run.

The scorer's heads follow smooth daily rhythms. A schedule is for what switches on and off at set
times. It gives the channel a centre and a scale for each time of the week.
"""

import warnings
from typing import NamedTuple

import numpy as np

from edgead.data.rows import Floats, Indices, Singles
from edgead.detect.stream.model import Schedule
from edgead.learn.windows import moving_max, moving_median

_DAY = 86_400
_SLOTS = (60, 120, 300, 600, 900, 1200, 1800, 3600)
"""Seconds, of which the first that is no shorter than the period serves."""
_KINDS_OF_DAY = ((0,) * 7, (0, 0, 1, 1, 0, 0, 0), tuple(range(7)))
"""All alike; workdays and the weekend; each by itself. 1970 began on a Thursday."""
_FEWEST_DAYS = 3
_EDGE_SECONDS, _SHARP = 600, 6
"""An edge is a change of that many spreads within that time."""
_MOST_EDGES = 16
"""In a day. More are a cycle that keeps its own time."""
_KEPT_TO, _FINER = 0.8, 0.9
_MOST_UNSURE = 0.05
"""The share of the times of day at which a channel may be either on or off."""
_SMOOTHED_SECONDS, _TOLERANCE = 7200, 0.05


class _Profile(NamedTuple):
    """Each array is (7, slots)."""

    centres: Floats
    spreads: Floats
    counts: Floats


def learn_schedule(z: Singles, wall_clocks: Floats, period: float) -> tuple[Schedule, Singles]:
    """One device's, and its table. `z` is NaN in rows that are not normal."""
    slot = next((each for each in _SLOTS if each >= 0.9 * period), None)
    tables, phase = {}, 0.0
    if slot and len(z) and np.ptp(wall_clocks) > (_FEWEST_DAYS - 0.1) * _DAY:
        phase = np.angle(np.exp(2j * np.pi * (wall_clocks % slot) / slot).sum()) * slot / 2 / np.pi
        positions = (wall_clocks - phase) / slot
        # Of a slot's rows, the one that is nearest to its time stands for it.
        nearest = np.argsort(-np.abs(positions - positions.round()))
        days, slots = np.divmod(positions.round().astype(np.intp)[nearest], _DAY // slot)
        seen, places = np.unique(days, return_inverse=True)
        for channel in range(z.shape[1]):
            by_day = np.full((len(seen), _DAY // slot), np.nan)
            by_day[places, slots] = z[nearest, channel]
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty slots
                if (table := _table(by_day, seen % 7, slot)) is not None:
                    tables[channel] = table
    joined = np.stack([*tables.values()], axis=1) if tables else np.empty(0)
    return Schedule(list(tables), float(phase)), joined.astype(np.float32)


def _table(by_day: Floats, weekdays: Indices, slot: int) -> Floats | None:
    """(times of the week, 2), by the fewest kinds of day that explain the log."""
    best, least = None, np.inf
    for kinds in map(np.array, _KINDS_OF_DAY):
        if np.bincount(kinds[weekdays], minlength=kinds.max() + 1).min() < _FEWEST_DAYS:
            continue
        # Chance lines up a few days now and then, so the latest must bear out the others.
        is_latest = np.isin(np.arange(len(weekdays)), _latest(kinds[weekdays]))
        earlier = _profile(by_day[~is_latest], weekdays[~is_latest], kinds)
        profile = _profile(by_day, weekdays, kinds)
        spared = (1 - 1 / profile.counts[weekdays].clip(2)) ** 2
        error = np.nanmean((by_day - profile.centres[weekdays]) ** 2 / spared)
        is_kept = _keeps_to(earlier, by_day[is_latest], weekdays[is_latest], slot)
        unsure = np.mean(
            profile.spreads > (np.nanmax(profile.centres) - np.nanmin(profile.centres)) / 4
        )
        if is_kept and unsure <= _MOST_UNSURE and error < _FINER * least:
            best, least = profile, error
    return None if best is None else _smoothed(best, by_day, weekdays, slot)


def _latest(kinds: Indices) -> list[int]:
    """The last third of the days of each kind."""
    days = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds))
    return [day for own in days for day in own[-max(len(own) // 3, 1) :]]


def _profile(by_day: Floats, weekdays: Indices, kinds: Indices) -> _Profile:
    found = []
    for kind in range(kinds.max() + 1):
        days = by_day[kinds[weekdays] == kind]
        counts = np.isfinite(days).sum(axis=0)
        centres = (_ranked(days, (counts - 1) // 2) + _ranked(days, counts // 2)) / 2
        # The largest deviation, but for the odd holiday.
        spreads = _ranked(np.abs(days - centres), counts - 1 - (counts + 3) // 8)
        found.append((centres, spreads, counts))
    return _Profile(*np.array(found)[kinds].transpose(1, 0, 2))


def _ranked(days: Floats, ranks: Indices) -> Floats:
    return np.take_along_axis(np.sort(days, axis=0), ranks[None].clip(0), 0).ravel()


def _keeps_to(profile: _Profile, by_day: Floats, weekdays: Indices, slot: int) -> bool:
    """Whether a profile has a few sharp edges, and these other days have them too."""
    lag = max(_EDGE_SECONDS // slot, 2 if slot < _EDGE_SECONDS else 1)
    change = profile.centres[:, lag:] - profile.centres[:, :-lag]
    spread = np.maximum(profile.spreads[:, lag:], profile.spreads[:, :-lag])
    least = max(np.nanmedian(profile.spreads), np.nanmax(np.abs(change)) / 50)
    edges = np.abs(change) > _SHARP * np.maximum(spread, least)
    begun = np.diff(edges.astype(int), prepend=0).clip(0).sum(axis=1)
    if not edges.any() or begun.max() > _MOST_EDGES or edges.mean() > 0.25:
        return False
    shown = ((by_day[:, lag:] - by_day[:, :-lag]) / change[weekdays])[edges[weekdays]]
    return bool(np.mean(np.abs(shown[np.isfinite(shown)] - 1) < 0.5) >= _KEPT_TO)


def _smoothed(profile: _Profile, by_day: Floats, weekdays: Indices, slot: int) -> Floats:
    """A few days' median is noisy, so it gives way to its neighbours' where it is near them."""
    centres, spreads, counts = (each.ravel() for each in profile)
    is_unseen, centres = counts < 2, np.nan_to_num(centres)
    errors = np.abs(by_day - profile.centres[weekdays])
    noise = max(np.nanquantile(errors, 0.9) / 1.5, np.ptp(centres) / 100)
    smooth = moving_median(centres, _SMOOTHED_SECONDS // slot | 1, "wrap")
    centres = np.where(np.abs(centres - smooth) > 5 * noise / np.sqrt(counts), centres, smooth)
    # Where a start is a little early or late, the slots on either side may be on or off.
    unsure = moving_max(np.where(spreads > 5 * noise, spreads, 0), 3, "wrap")
    scales = np.hypot(noise, _TOLERANCE * (centres - np.median(centres))) + unsure / 2
    return np.column_stack([centres, np.where(is_unseen, 1, scales)])
