"""Some rows of a source as typed cells, with their devices and times."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgead.align.clock import LATEST_ARRIVAL
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices
from edgead.tables import table as columnar
from edgead.tables.table import Cells, Chunk, positions_of

_USUAL_LATE_SHARE = 0.1


@dataclass(frozen=True)
class TypedChunk:
    rows: Indices
    """Each row's place in the source, from 0."""
    devices: Cells | None
    times: Floats | None
    """When each row arrived, as far as the source shows."""
    columns: Chunk
    claims: Floats | None = None
    """The times that the rows state, if the source is a log."""

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, index: Indices | slice) -> "TypedChunk":
        return TypedChunk(
            self.rows[index],
            None if self.devices is None else self.devices[index],
            None if self.times is None else self.times[index],
            {name: column[index] for name, column in self.columns.items()},
            None if self.claims is None else self.claims[index],
        )

    @cached_property
    def by_device(self) -> dict[str, Indices]:
        if self.devices is None:
            return {DEFAULT_DEVICE: np.arange(len(self))}
        return positions_of(self.devices)

    def in_time_order(self) -> Indices:
        assert self.times is not None
        return np.argsort(carried_forward(self.times), kind="stable")

    @staticmethod
    def concatenate(chunks: Sequence["TypedChunk"]) -> "TypedChunk":
        def joined(parts: list[Any]) -> Any:
            return None if parts[0] is None else np.concatenate(parts)

        return TypedChunk(
            np.concatenate([chunk.rows for chunk in chunks]),
            joined([chunk.devices for chunk in chunks]),
            joined([chunk.times for chunk in chunks]),
            columnar.concatenate([c.columns for c in chunks], [len(c) for c in chunks]),
            joined([chunk.claims for chunk in chunks]),
        )


def carried_forward(times: Floats) -> Floats:
    """Times in which a blank is that of the row before, or at the start that of the row after."""
    known = np.isfinite(times)
    if known.all() or not known.any():
        return times
    return times[np.maximum.accumulate(np.where(known, np.arange(len(times)), known.argmax()))]


def are_out_of_order(chunks: Iterable[TypedChunk], *, by_device: bool) -> bool:
    """Whether rows are further or more often out of order than their arrival would explain."""
    latest: dict[str, float] = {}
    rows = steps_back = 0
    for chunk in chunks:
        if chunk.times is None or not np.isfinite(chunk.times).any():
            continue
        times, rows = carried_forward(chunk.times), rows + len(chunk)
        if not by_device or chunk.devices is None:
            places = {DEFAULT_DEVICE: np.arange(len(chunk))}
        elif (np.diff(times, prepend=max(latest.values(), default=-np.inf)) >= 0).all():
            latest.update(zip(chunk.devices.tolist(), times.tolist(), strict=True))
            continue
        else:
            places = chunk.by_device
        for device, own in places.items():
            series = np.append(latest.get(device, times[own[0]]), times[own])
            if (np.maximum.accumulate(series) - series > LATEST_ARRIVAL).any():
                return True
            latest[device] = series.max()
            steps_back += int(np.count_nonzero(np.diff(series) < 0))
    return steps_back > _USUAL_LATE_SHARE * rows
