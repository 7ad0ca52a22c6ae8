"""Rows as arrays: the one form in which data reaches a detector."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edgead.schema import Column, Role, Schema

Floats = NDArray[np.float64]

UNSEEN = -1.0
"""In a state column, a value that training never saw."""

DEFAULT_DEVICE = "default"


@dataclass(slots=True)
class Rows:
    """A batch of rows. Those of one device are in the order in which they happened."""

    values: Floats
    """(rows, schema.inputs), C order. A state is its index, a counter its total; NaN is missing."""
    devices: Sequence[str] | str = DEFAULT_DEVICE
    """Each row's device, or the one device of all rows."""
    times: Floats | None = None
    """Seconds since 1970, UTC."""
    unseen: dict[tuple[int, int], str] = field(default_factory=dict)
    """The text of each UNSEEN cell, by row and column."""
    labels: NDArray[np.bool_] | None = None
    """Which rows are known to be anomalous. Only training and evaluation read it."""

    def __len__(self) -> int:
        return len(self.values)

    def cell(self, schema: Schema, row: int, column: int) -> float | str | None:
        """One value as the user knows it."""
        value = float(self.values[row, column])
        return self.unseen.get((row, column)) or decode_cell(schema.inputs[column], value)


def decode_cell(column: Column, value: float) -> float | str | None:
    if not math.isfinite(value):
        return None
    if column.role is not Role.STATE:
        return value
    known = value.is_integer() and 0 <= value < len(column.states)
    return column.states[int(value)] if known else f"unknown state {value:g}"


class RowEncoder:
    """Turns a mapping of column names to values into one row of an array."""

    def __init__(self, schema: Schema) -> None:
        self._inputs = schema.inputs

    def encode(self, values: Mapping[str, object], out: Floats) -> dict[int, str]:
        """Fill `out`, and return the text of its UNSEEN cells by column.

        Extra names are passed over and absent ones are missing. Raises DataError when no name is
        one of the schema's.
        """
        unseen = {}
        for index, column in enumerate(self._inputs):
            value = values.get(column.name)
            if value is None:
                out[index] = math.nan
            elif column.role is not Role.STATE:
                out[index] = value
            elif str(value) in column.states:
                out[index] = column.states.index(str(value))
            else:
                out[index] = UNSEEN
                unseen[index] = str(value)
        return unseen
