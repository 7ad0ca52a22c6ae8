"""Runs the int8 encoder over each device's cached keys and values."""

from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data.rows import Singles
from edgead.detect.session import Session, open_session
from edgead.detect.stream.model import StreamModel

Slots = NDArray[np.int32]

MASKED = -1e4
_RUNNING = np.ones(1, np.int32)  # an age at which the ring is read and not cleared
_CHUNK = 64
"""Samples of one device per call. More would spend the time on masked pairs."""
_CALL_ROWS = 128
"""Rows per call, so that their cached entries stay within the processor's cache."""


def sample_ages(window: int, samples: int) -> NDArray[np.intp]:
    """How long before each new sample each cached or new one came; `window` if out of view."""
    ages = np.arange(samples)[:, None] + (window - 1) - np.arange(window - 1 + samples)
    return np.where((ages >= 0) & (ages < window), ages, window)


class Forecaster:
    """Fills a batch's `forecasts` from its `features`."""

    def __init__(self, model: StreamModel, session: Session, batch: _core.Batch) -> None:
        shape = model.settings.shape
        width = shape.layers * shape.entry_width
        self.ring = _core.Ring(shape.window - 1, width)
        self._session = session
        self._features, self._forecasts = batch.features, batch.forecasts
        self._slots, self._ages = batch.slots, batch.ages
        self._past = np.zeros((_CALL_ROWS, shape.window - 1, width), np.float32)
        self._bias = cache(partial(attention_bias, model.arrays["positions"]))

        self._graph = model.graph
        self._first = (self._slots[:1], self._ages[:1], self._past[:1])
        self._entry = np.zeros((1, 1, width), np.float32)

    @cached_property
    def _run_first_row(self) -> Callable[[], None]:
        """A single row is the common live case, so its shapes and arrays are bound once."""
        inputs = {
            "features": self._features[None, :1],
            "past": self._past[:1],
            "bias": self._bias(1),
        }
        axes = {
            axis: length
            for each in self._session.get_inputs()
            for axis, length in zip(each.shape, inputs[each.name].shape, strict=True)
            if isinstance(axis, str)
        }
        session = open_session(self._graph, axes)
        binding = session.io_binding()
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in (("forecasts", self._forecasts[None, :1]), ("entries", self._entry)):
            binding.bind_output(name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        return partial(session.run_with_iobinding, binding)

    def run(self, rows: int) -> None:
        if rows == 1:
            self.ring.read(*self._first)
            self._run_first_row()
            self.ring.append(self._first[0], self._entry)
            return
        for call in plan_calls(self._slots[:rows], self._ages[:rows]):
            slots, past = self._slots[call[:, 0]], self._past[: len(call)]
            self.ring.read(slots, self._ages[call[:, 0]], past)
            feeds = {
                "features": self._features[call],
                "past": past,
                "bias": self._bias(call.shape[1]),
            }
            self._forecasts[call], entries = self._session.run(("forecasts", "entries"), feeds)
            self.ring.append(slots, entries)

    def saved(self, slot: int) -> bytes:
        """A device's cached keys and values."""
        entries = np.empty((1, self.ring.length, self.ring.width), np.float32)
        self.ring.read(np.array([slot], np.int32), _RUNNING, entries)
        return entries.astype("<f2").tobytes()

    def restore(self, slot: int, saved: bytes) -> None:
        entries = np.frombuffer(saved, "<f2").reshape(1, self.ring.length, self.ring.width)
        self.ring.append(np.array([slot], np.int32), entries.astype(np.float32))


class LastValue:
    """Stands in where there is no encoder."""

    def __init__(self, batch: _core.Batch) -> None:
        channels = batch.z.shape[1]
        self._values, self._centres = batch.features[:, :channels], batch.forecasts[:, :channels]

    def run(self, rows: int) -> None:
        self._centres[:rows] = self._values[:rows]

    def saved(self, slot: int) -> bytes:
        return b""

    def restore(self, slot: int, saved: bytes) -> None:
        pass


def attention_bias(positions: Singles, samples: int) -> Singles:
    """From (window, heads) relative positions to the graph's (samples x heads, keys)."""
    table = np.pad(positions, ((0, 1), (0, 0)), constant_values=MASKED)
    bias = table[sample_ages(len(positions), samples)].transpose(0, 2, 1)
    return np.ascontiguousarray(bias.reshape(-1, bias.shape[2]))


def plan_calls(slots: Slots, ages: Slots) -> Iterator[NDArray[np.intp]]:
    """Row numbers as (devices, samples) matrices, in an order that keeps each device's own.

    A device's rows are cut into pieces where its series restarts. Pieces of equal length that are
    equally far down their devices' queues share a call.
    """
    order = np.argsort(slots, kind="stable")
    new_device = np.ones(len(slots), bool)
    new_device[1:] = slots[order[1:]] != slots[order[:-1]]
    if new_device.all():
        for first in range(0, len(slots), _CALL_ROWS):
            yield order[first : first + _CALL_ROWS, None]
        return
    starts = np.flatnonzero(_counted_from(new_device | (ages[order] == 0)) % _CHUNK == 0)
    lengths = np.diff(starts, append=len(slots))
    turns = _counted_from(new_device[starts]) * (_CHUNK + 1) + lengths
    by_turn = np.argsort(turns, kind="stable")
    bounds = np.flatnonzero(np.diff(turns[by_turn], prepend=-1, append=-1))
    for first, stop in pairwise(bounds.tolist()):
        length = int(lengths[by_turn[first]])
        rows = order[starts[by_turn[first:stop], None] + np.arange(length)]
        for part in range(0, len(rows), _CALL_ROWS // length):
            yield rows[part : part + _CALL_ROWS // length]


def _counted_from(marks: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Each position's distance from the latest mark."""
    positions = np.arange(len(marks))
    return positions - np.maximum.accumulate(np.where(marks, positions, 0))
