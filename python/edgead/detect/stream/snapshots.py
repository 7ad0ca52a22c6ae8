"""One device's state as bytes, so that neither a restart nor a new model makes it begin again."""

import zlib
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from edgead import _core
from edgead.data.errors import DataError
from edgead.data.results import Alarm
from edgead.data.rows import Floats
from edgead.detect.stream.model import StreamModel, first_channels
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at

_VERSION = 2
_NUMBERS = ("elapsed", "age", "calibrated", "learns_scale", "came_at_once", "interval")
_NUMBERS_1 = ("time", "elapsed", "age", "calibrated", "learns_scale")
_COLUMN_FIELDS_1 = ("last", "run", "exempt", "unused", "grid", "level", "level_at")
"""What version 1 kept of the normaliser: of a device, and of each column."""
_UNREADABLE = (msgspec.DecodeError, ValueError, IndexError, zlib.error)
_STATISTICS = {"anomaly": names.SHIFT, "drift": names.DRIFT, "stuck": names.FLAT}


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    normaliser: bytes
    scorer: bytes
    entries: bytes
    alarms: list[Alarm]
    digests: tuple[int, int, int] = (0, 0, 0)
    shaped: list[int] = []
    scheduled: list[int] = []


def save(model: StreamModel, pipeline: Pipeline, slot: int, alarms: tuple[Alarm, ...]) -> bytes:
    device = pipeline.normaliser.device(slot)
    numbers = [getattr(device, name) for name in _NUMBERS]
    snapshot = _Snapshot(
        _VERSION,
        np.concatenate([numbers, device.columns.ravel(), device.centres, device.scales]).tobytes(),
        zlib.compress(b"".join(array.tobytes() for array in pipeline.state.of(slot)), level=1),
        pipeline.forecaster.saved(slot),
        list(alarms),
        model.digests,
        model.shaped.tolist(),
        model.scheduled(device.schedule),
    )
    return msgspec.msgpack.encode(snapshot)


def restore(model: StreamModel, pipeline: Pipeline, slot: int, data: bytes) -> tuple[Alarm, ...]:
    """Into a slot that has been started. Under another model, the encoder warms up anew."""
    try:
        snapshot = msgspec.msgpack.decode(data, type=_Snapshot)
        _restore(model, pipeline, slot, snapshot)
    except _UNREADABLE as error:
        raise DataError(f"a device's saved state does not fit this model: {error}") from None
    own = pipeline.state.of(slot)
    own.device[at.TIME] = -max(np.nan_to_num(abs(own.device[at.TIME])), 1)
    return tuple(snapshot.alarms)


def unlearn(model: StreamModel, pipeline: Pipeline, slot: int, data: bytes) -> None:
    """Nothing changes if the snapshot is of other numbers than this model scores."""
    own, schedule = pipeline.state.of(slot), pipeline.normaliser.device(slot).schedule
    then = own.each(np.copy)
    with suppress(*_UNREADABLE):
        snapshot = msgspec.msgpack.decode(data, type=_Snapshot)
        if (snapshot.digests[:2], snapshot.scheduled) == (
            model.digests[:2],
            model.scheduled(schedule),
        ):
            _read_scorer(then, zlib.decompress(snapshot.scorer), snapshot.shaped, model)
            at.roll_back(own, then)
            if snapshot.digests != model.digests:
                at.relearn_forecasts(own)


def _restore(model: StreamModel, pipeline: Pipeline, slot: int, snapshot: _Snapshot) -> None:
    own = pipeline.state.of(slot)
    fresh, saved = (pipeline.normaliser.device(slot) for _ in range(2))
    cells = np.frombuffer(snapshot.normaliser)
    same_columns, same_transforms, same_encoder = np.equal(snapshot.digests, model.digests)
    if snapshot.version == 1:
        _read_normaliser(saved, cells, _NUMBERS_1, _COLUMN_FIELDS_1)
        _carry_alarms(model, own, snapshot.alarms)
    elif snapshot.version != _VERSION or not same_columns:
        raise ValueError("it is of other columns or of a later version")
    elif not same_transforms or snapshot.scheduled != model.scheduled(fresh.schedule):
        # What it has learned is of other numbers than this model scores.
        _carry_alarms(model, own, snapshot.alarms)
        return
    else:
        _read_normaliser(saved, cells, _NUMBERS, _core.COLUMN_FIELDS)
        _read_scorer(own, zlib.decompress(snapshot.scorer), snapshot.shaped, model)
    if snapshot.version == 1 or same_encoder:
        pipeline.forecaster.restore(slot, snapshot.entries)
    else:
        _change_model(own, saved, fresh, snapshot.scheduled)
    pipeline.normaliser.resume(slot, saved)


def _change_model(
    own: at.State, saved: _core.Device, fresh: _core.Device, scheduled: list[int]
) -> None:
    """The new encoder reads the device in its own scales, if its training saw that device."""
    saved.age = 0
    at.relearn_forecasts(own)
    if not fresh.learns_scale:
        shifts = np.subtract(fresh.centres, saved.centres) / saved.scales
        gains = np.divide(fresh.scales, saved.scales)
        shifts[scheduled], gains[scheduled] = 0, 1  # each model's schedule scales these anew
        own.channel[at.OFFSET] += own.channel[at.GAIN] * shifts
        own.channel[at.GAIN] *= gains
        saved.centres, saved.scales, saved.learns_scale = fresh.centres, fresh.scales, 0


def _read_normaliser(
    device: _core.Device, cells: Floats, numbers: Sequence[str], fields: Sequence[str]
) -> None:
    """`cells` has those `numbers`, each column's `fields`, the centres and the scales."""
    columns = device.columns
    own, stored, scaling = np.split(cells, np.cumsum([len(numbers), len(columns) * len(fields)]))
    for name, number in zip(numbers, own, strict=True):
        if name in _NUMBERS:
            setattr(device, name, number)
    for name, values in zip(fields, stored.reshape(len(columns), len(fields)).T, strict=True):
        if name in _core.COLUMN_FIELDS:
            columns[:, _core.COLUMN_FIELDS.index(name)] = values
    device.columns = columns
    device.centres, device.scales = scaling.reshape(2, -1).tolist()


def _read_scorer(own: at.State, data: bytes, shaped: list[int], model: StreamModel) -> None:
    """Where other channels vary than did, the new model's own shapes serve."""
    arrays = own if shaped == model.shaped.tolist() else own[: own._fields.index("recent")]
    offset = 0
    for array in arrays:
        array[:] = np.frombuffer(data, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes


def _carry_alarms(model: StreamModel, own: at.State, alarms: list[Alarm]) -> None:
    for alarm in alarms:
        channel = first_channels(model.schema)[model.schema.names.index(alarm.column)]
        own.channel[[at.ALARM_ROWS, at.ALARM_KIND], channel] = 1, 1 + _STATISTICS[alarm.kind]
