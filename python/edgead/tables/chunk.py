"""Some rows of a source as typed cells, with their devices and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgead.align.clock import LATEST_ARRIVAL
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices
from edgead.tables import table as columnar
from edgead.tables.table import Cells, Chunk, positions_of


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

    def is_shuffled(self) -> bool:
        """Whether a device's rows are out of order by more than their arrival would explain."""
        if self.times is None or not (np.diff(self.times) < 0).any():
            return False
        return any(are_shuffled(self.times[rows]) for rows in self.by_device.values())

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


def are_shuffled(times: Floats) -> bool:
    times = times[np.isfinite(times)]
    lag = np.maximum.accumulate(times) - times
    return bool((lag > LATEST_ARRIVAL).any() or (np.diff(times) < 0).sum() > len(times) / 10)
