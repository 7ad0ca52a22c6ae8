"""One device's state as bytes, so that neither a restart nor a new model makes it begin again."""

import zlib
from typing import Any

import msgspec
import numpy as np

from edgead.data.errors import DataError
from edgead.data.results import Alarm
from edgead.data.rows import Floats
from edgead.detect.stream.model import StreamModel, channel_owners
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at

_VERSION = 2
_RUNNING = np.ones(1, np.int32)  # an age at which the ring is read and not cleared
_AGE, _LEARNS_SCALE = 2, 4
"""Cells of the normaliser, whose last are each channel's centre and then its scale."""


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    normaliser: bytes
    scorer: bytes
    entries: bytes
    alarms: list[Alarm]
    columns: int = 0
    encoder: int = 0
    """Digests of what the model reads, and of its graph."""
    shaped: list[int] = []


def save(model: StreamModel, pipeline: Pipeline, slot: int, alarms: tuple[Alarm, ...]) -> bytes:
    ring = pipeline.forecaster.ring
    entries = np.empty((1, ring.length, ring.width), np.float32)
    ring.read(np.array([slot], np.int32), _RUNNING, entries)
    snapshot = _Snapshot(
        _VERSION,
        pipeline.normaliser.state(slot).tobytes(),
        zlib.compress(b"".join(array.tobytes() for array in pipeline.state.of(slot)), level=1),
        entries.astype("<f2").tobytes(),
        list(alarms),
        *model.digests,
        model.shaped.tolist(),
    )
    return msgspec.msgpack.encode(snapshot)


def restore(model: StreamModel, pipeline: Pipeline, slot: int, data: bytes) -> tuple[Alarm, ...]:
    """Under another model of the same columns, the heads go on and the encoder warms up."""
    ring, own = pipeline.forecaster.ring, pipeline.state.of(slot)
    try:
        snapshot = msgspec.msgpack.decode(data, type=_Snapshot)
        normaliser = np.frombuffer(snapshot.normaliser).copy()
        if snapshot.version == 1:
            normaliser, is_same = _from_version_1(model, own, normaliser, snapshot.alarms), True
        elif snapshot.version == _VERSION and snapshot.columns == model.digests[0]:
            is_same = snapshot.encoder == model.digests[1]
            _read_scorer(own, zlib.decompress(snapshot.scorer), snapshot.shaped, model)
            if not is_same:
                _change_model(own, normaliser, pipeline.normaliser.state(slot))
                at.relearn_forecasts(own, model.settings.parameters)
        else:
            raise ValueError("it is of other columns or of a later version")
        pipeline.normaliser.resume(slot, normaliser)
        if is_same:
            entries = np.frombuffer(snapshot.entries, "<f2").reshape(1, ring.length, ring.width)
            ring.append(np.array([slot], np.int32), entries.astype(np.float32))
    except (msgspec.DecodeError, ValueError, IndexError, zlib.error) as error:
        raise DataError(f"a device's saved state does not fit this model: {error}") from None
    own.device[at.TIME] = -max(np.nan_to_num(abs(own.device[at.TIME])), 1)
    return tuple(snapshot.alarms)


def _change_model(own: at.State, cells: Floats, fresh: Floats) -> None:
    """The new encoder reads the device in its own scales, if its training saw that device."""
    cells[_AGE], own.device[at.BASELINE], size = 0, -1, 2 * own.channel.shape[1]
    if not fresh[_LEARNS_SCALE]:
        (centres, scales), (new_centres, new_scales) = (
            np.split(each[-size:], 2) for each in (cells, fresh)
        )
        own.channel[at.OFFSET] += own.channel[at.GAIN] * (new_centres - centres) / scales
        own.channel[at.GAIN] *= new_scales / scales
        cells[-size:], cells[_LEARNS_SCALE] = fresh[-size:], 0


def _read_scorer(own: at.State, data: bytes, shaped: list[int], model: StreamModel) -> None:
    """Where other channels vary than did, the new model's own shapes serve."""
    arrays = own if shaped == model.shaped.tolist() else own[: own._fields.index("recent")]
    offset = 0
    for array in arrays:
        array[:] = np.frombuffer(data, array.dtype, array.size, offset).reshape(array.shape)
        offset += array.nbytes


def _from_version_1(model: StreamModel, own: at.State, cells: Any, alarms: list[Alarm]) -> Any:
    """The normaliser had a cell more for each column and one fewer in all. Conditions go on."""
    firsts = np.searchsorted(channel_owners(model.schema), np.arange(len(model.schema.inputs)))
    for alarm in alarms:
        channel = firsts[model.schema.names.index(alarm.column)]
        kind = names.DRIFT if alarm.kind == "drift" else names.FLAT
        own.channel[[at.ALARM_ROWS, at.ALARM_KIND], channel] = 1, 1 + kind
    return np.insert(np.delete(cells, 5 + 3 + 7 * np.arange(len(firsts))), 5, 0)
