"""One device's state as bytes, so that a restarted gateway needs no new warm-up."""

import msgspec
import numpy as np

from edgead.data.errors import DataError
from edgead.data.results import Condition
from edgead.detect.stream.pipeline import Pipeline

_VERSION = 1
_RUNNING = np.ones(1, np.int32)  # an age at which the ring is read and not cleared


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    normaliser: bytes
    tracker: bytes
    entries: bytes
    conditions: list[Condition]


def save(pipeline: Pipeline, slot: int, conditions: list[Condition]) -> bytes:
    ring = pipeline.forecaster.ring
    entries = np.empty((1, ring.length, ring.width), np.float32)
    ring.read(np.array([slot], np.int32), _RUNNING, entries)
    snapshot = _Snapshot(
        _VERSION,
        pipeline.normaliser.state(slot).astype("<f8").tobytes(),
        pipeline.tracker.state(slot).astype("<f4").tobytes(),
        entries.astype("<f2").tobytes(),
        conditions,
    )
    return msgspec.msgpack.encode(snapshot)


def restore(pipeline: Pipeline, slot: int, data: bytes) -> list[Condition]:
    ring = pipeline.forecaster.ring
    try:
        snapshot = msgspec.msgpack.decode(data, type=_Snapshot)
        if snapshot.version != _VERSION:
            raise ValueError(f"it has version {snapshot.version}")
        entries = np.frombuffer(snapshot.entries, "<f2").reshape(1, ring.length, ring.width)
        pipeline.normaliser.resume(slot, np.frombuffer(snapshot.normaliser, "<f8"))
        pipeline.tracker.resume(slot, np.frombuffer(snapshot.tracker, "<f4"))
    except (msgspec.DecodeError, ValueError) as error:
        raise DataError(f"a device's saved state does not fit this model: {error}") from None
    ring.append(np.array([slot], np.int32), entries.astype(np.float32))
    return snapshot.conditions
