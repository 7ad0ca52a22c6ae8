"""A group's training rows, end to end, and how the gateway's normaliser reads them."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices, Mask, Rows, Singles
from edgead.data.schema import Role, Schema
from edgead.detect.stream.model import (
    InputSettings,
    Span,
    Transform,
    channel_owners,
    normaliser_for,
)
from edgead.detect.stream.pipeline import BATCH_ROWS, fill
from edgead.detect.threshold import SECONDS
from edgead.learn.profiles import profile_column
from edgead.learn.schedules import learn_schedule

HELD_BACK = 0.2
MAX_CHANNELS = 1_024
MAX_CELLS = 8_000_000
"""Rows times channels. Of a longer log, training reads the latest rows."""

_SLAB_CELLS = 1_000_000
_CYCLES_NEEDED = 3
_STEPS_IN_A_SCALE = 2
_CALIBRATION_ROWS = (200, 6_000)
"""A new device calibrates on a quarter of the rows that a trained one had, within these bounds."""
_LEAST_BORROWED, _FLEET_ROWS = 0.01, 50
"""A device takes this share of its variance from its fleet, which also counts as so many rows."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingLog:
    schema: Schema
    values: Floats
    times: Floats
    series: NDArray[np.int32]
    """Each row's series: one device in one file."""
    owners: NDArray[np.intp]
    """Each series' device, as an index into `devices`."""
    devices: tuple[str, ...]
    labels: Mask
    held_back: Mask
    """The last rows of each series, which no gradient sees."""
    angles: Collection[str] = ()
    context: Collection[str] = ()
    """The columns that the user named so."""

    @classmethod
    def of(cls, schema: Schema, series: list[Rows]) -> "TrainingLog":
        """Of a long log, the earlier rows are dropped from `series` too, to free their memory."""
        share = MAX_CELLS / (len(channel_owners(schema)) * sum(map(len, series)))
        if share < 1:
            logger.info("the log is long, so training reads its latest %.0f%%", 100 * share)
            series[:] = [_latest(rows, max(1, int(share * len(rows)))) for rows in series]
        sizes = list(map(len, series))

        def joined(field: str, absent: object, kind: type) -> NDArray[Any]:
            given = zip((getattr(rows, field) for rows in series), sizes, strict=True)
            parts = [np.full(size, absent) if part is None else part for part, size in given]
            # One series is not copied: a wide log's values are most of training's memory.
            return np.asarray(np.concatenate(parts) if parts[1:] else parts[0], kind)

        names = [str(rows.devices) for rows in series]
        devices = {name: number for number, name in enumerate(dict.fromkeys(names))}
        return cls(
            schema,
            joined("values", None, np.float64),
            joined("times", np.nan, np.float64),
            np.repeat(np.arange(len(series), dtype=np.int32), sizes),
            np.array([devices[name] for name in names]),
            () if list(devices) == [DEFAULT_DEVICE] else tuple(devices),
            joined("labels", False, bool),
            np.concatenate([np.arange(size) >= (1 - HELD_BACK) * size for size in sizes]),
        )

    def __len__(self) -> int:
        return len(self.values)

    def without(self, rows: Mask) -> "TrainingLog":
        """The same log with those rows missing."""
        return replace(self, values=np.where(rows[:, None], np.nan, self.values))

    @property
    def state_channels(self) -> Mask:
        columns = np.array([column.role is Role.STATE for column in self.schema.inputs])
        return np.asarray(columns[channel_owners(self.schema)])

    @property
    def span(self) -> Span | None:
        if not np.isfinite(self.times).all():
            return None
        first, last = float(self.times.min()), float(self.times.max())
        return Span(first, float(self.times[~self.held_back].max()), last)

    @cached_property
    def series_rows(self) -> list[slice]:
        bounds = np.searchsorted(self.series, np.arange(len(self.owners) + 1)).tolist()
        return list(map(slice, bounds, bounds[1:]))


def _latest(rows: Rows, count: int) -> Rows:
    times = None if rows.times is None else rows.times[-count:]
    labels = None if rows.labels is None else rows.labels[-count:]
    return Rows(rows.values[-count:].copy(), rows.devices, times, labels=labels)


@dataclass(frozen=True)
class Normalised:
    """A log as the encoder sees it, and the settings that make it so."""

    reading: InputSettings
    arrays: dict[str, NDArray[Any]]
    features: Singles
    z: Singles
    ages: NDArray[np.int32]
    wall_clocks: Floats


def normalise(log: TrainingLog, normal: Mask) -> Normalised:
    """Fit each device's centres and scales to the `normal` rows, and apply them to all."""
    reading = _reading(log, normal)
    centres, scales = _first_guess(log, reading)
    z = _run(log, reading, {"centres": centres, "scales": scales}).z
    devices = log.owners[log.series]
    order = np.flatnonzero(normal)[np.argsort(devices[normal], kind="stable")]
    counts = np.bincount(devices[normal], minlength=len(centres))
    by_device = np.split(order, counts.cumsum()[:-1])
    own = [_centre_and_spread(z[rows]) for rows in by_device]
    centres, spreads = centres + scales * [c for c, _ in own], scales * [s for _, s in own]

    # A sensor that sat still on one device, or was seen only briefly, may move as on the others.
    fleet = np.average(np.square(spreads), axis=0, weights=counts)
    borrowed = (_LEAST_BORROWED + _FLEET_ROWS / (_FLEET_ROWS + counts[:, None])).clip(max=1)
    spreads = np.sqrt((1 - borrowed) * np.square(spreads) + borrowed * fleet)
    # One that never moved at all is kept, at a scale that makes its first real move count.
    constant = spreads <= 1e-9 * np.abs(centres)
    still = np.where(centres == 0, 0.01, 0.01 * np.abs(centres))
    # One step of a coarse sensor is never far.
    owners = channel_owners(log.schema)
    steps = np.array(
        [each.resolution * (each.transform != Transform.LOGARITHM) for each in reading.profiles]
    )
    scales = np.maximum(np.where(constant, still, spreads), _STEPS_IN_A_SCALE * steps[owners])
    return _scheduled(log, _run(log, reading, {"centres": centres, "scales": scales}), by_device)


def _scheduled(log: TrainingLog, seen: Normalised, by_device: list[Indices]) -> Normalised:
    """With the schedule that each device's normal rows show."""
    if not (seen.reading.daily and log.schema.timing):
        return seen
    period = log.schema.timing.period
    found = [learn_schedule(seen.z[rows], seen.wall_clocks[rows], period) for rows in by_device]
    tables = {f"schedule.{n}": table for n, (_, table) in enumerate(found) if table.size}
    if not tables:
        return seen
    reading = msgspec.structs.replace(seen.reading, schedules=[each for each, _ in found])
    return _run(log, reading, seen.arrays | tables)


def spread(deviations: NDArray[np.floating]) -> Floats:
    """Each column's root mean square, passing over NaN. A wild value counts only so far."""
    return np.concatenate([_spread(deviations[:, part]) for part in slabs(deviations)])


def slabs(table: NDArray[Any]) -> list[slice]:
    """A table's columns, so few at a time that working on them takes little memory."""
    width = max(1, _SLAB_CELLS // max(1, len(table)))
    return [slice(first, first + width) for first in range(0, table.shape[1], width)]


def _spread(deviations: NDArray[np.floating]) -> Floats:
    sizes = np.abs(deviations.astype(np.float64))
    counts = np.maximum(np.isfinite(sizes).sum(axis=0), 1)
    sizes = np.nan_to_num(sizes)
    if len(sizes):
        usual = np.quantile(sizes, 0.98, axis=0)
        sizes = np.minimum(sizes, np.where(usual > 0, 100 * usual, np.inf))
    return np.asarray(np.sqrt(np.square(sizes).sum(axis=0) / counts))


def median(values: NDArray[np.floating]) -> Floats:
    """Each column's median, passing over NaN; 0 where there is nothing else."""
    known = (column[np.isfinite(column)] for column in values.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in known], np.float64)


def _centre_and_spread(z: Singles) -> tuple[Floats, Floats]:
    centre = median(z)
    return centre, spread(z - centre)


def _first_guess(log: TrainingLog, reading: InputSettings) -> tuple[Floats, Floats]:
    """Near enough that z-scores lose no digits, whatever the units."""
    owners = channel_owners(log.schema)
    measured = np.array([c.role is Role.MEASUREMENT for c in log.schema.inputs])
    transforms = np.array([profile.transform for profile in reading.profiles])
    centre = np.where(measured, median(log.values), 0)
    scale = np.where(transforms == Transform.LOGARITHM, 1, spread(log.values - centre))
    centre *= transforms == Transform.NONE
    shape = (log.owners.max() + 1, 1)
    return np.tile(centre[owners], shape), np.tile(np.where(scale > 0, scale, 1)[owners], shape)


def _reading(log: TrainingLog, normal: Mask) -> InputSettings:
    timing = log.schema.timing
    covered = len(np.unique(log.times // timing.period)) * timing.period if timing else 0
    daily, weekly = (
        bool(timing and 4 * timing.period <= cycle and covered >= 0.95 * _CYCLES_NEEDED * cycle)
        for cycle in (SECONDS["day"], SECONDS["week"])
    )
    periods = log.times / timing.period if timing else np.arange(len(log), dtype=float)
    profiles = []
    for column, values in zip(log.schema.inputs, log.values.T, strict=True):
        rows = (values[normal], log.series[normal], periods[normal])
        own = profile_column(column, *rows, is_angle=column.name in log.angles)
        profiles.append(msgspec.structs.replace(own, is_context=column.name in log.context))
    calibration = np.clip(len(log) // (4 * len(log.owners)), *_CALIBRATION_ROWS)
    return InputSettings(profiles, daily, weekly, int(calibration))


def _run(log: TrainingLog, reading: InputSettings, arrays: dict[str, NDArray[Any]]) -> Normalised:
    normaliser = normaliser_for(log.schema, reading, arrays)
    centres, scales = arrays["centres"], arrays["scales"]
    for slot, device in enumerate(log.owners):
        normaliser.start(slot, centres[device], scales[device], device, calibrate=False)
    batch = _core.Batch(BATCH_ROWS, log.values.shape[1], centres.shape[1])
    parts: tuple[NDArray[Any], ...] = (batch.features, batch.z, batch.ages, batch.wall_clocks)
    wholes: list[Any] = [np.empty((len(log), *part.shape[1:]), part.dtype) for part in parts]
    for span in fill(batch, log.values, log.series, log.times):
        normaliser.run(batch, span.stop - span.start)
        for whole, part in zip(wholes, parts, strict=True):
            whole[span] = part[: span.stop - span.start]
    return Normalised(reading, arrays, *wholes)
