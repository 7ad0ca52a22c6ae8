"""Faults to write into a device's rows. They are placed by time, so two models get the same."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edgead.data.rows import Floats, Mask, Rows
from edgead.data.schema import Schema

KINDS = ("offset", "ramp", "noise", "frozen", "spike")
SIZES = (1.0, -2.0, 2.0, -1.0)
"""In the sensor's standard deviations."""
LENGTH = 40
"""Rows."""
_SETTLING = 3 * LENGTH
_USUAL_SPACING, _LEAST_IN_A_RUN = 1000, 3
"""Faults that come thick and fast would raise the threshold."""


class InjectedFault(NamedTuple):
    kind: str
    column: str
    since: float
    until: float
    size: float


def plan(
    clock: Floats, is_free: Mask, spreads: dict[str, float], random: np.random.Generator
) -> list[InjectedFault]:
    """One run's faults, in rows that are free of real ones. `spreads` has the sensors to use."""
    free = np.flatnonzero(is_free)[_SETTLING:-LENGTH]
    count = min(max(len(free) // _USUAL_SPACING, _LEAST_IN_A_RUN), len(free) // (2 * _SETTLING) + 1)
    faults = []
    for part in np.array_split(free, count) if len(free) and spreads else ():
        first = int(random.choice(part[: max(len(part) - _SETTLING, len(part) // 2, 1)]))
        column, kind = str(random.choice(list(spreads))), str(random.choice(KINDS))
        size = spreads[column] * float(random.choice(SIZES))
        faults.append(
            InjectedFault(kind, column, clock.item(first), clock.item(first + LENGTH), size)
        )
    return faults


def written_into(rows: Rows, clock: Floats, schema: Schema, faults: list[InjectedFault]) -> Rows:
    values, random = rows.values.copy(), np.random.default_rng(0)
    for fault in faults:
        column = schema.position(fault.column)
        span = slice(*clock.searchsorted([fault.since, fault.until]))
        if column is None or schema.inputs[column].states or not len(real := values[span, column]):
            continue
        values[span, column] = {
            "offset": real + fault.size,
            "ramp": real + np.linspace(0, 2 * fault.size, len(real)),
            "noise": real + random.normal(0, abs(fault.size) / 2, len(real)),
            "frozen": real[0],
            "spike": real + 3 * fault.size * (np.arange(len(real)) < 2),
        }[fault.kind]
    return replace(rows, values=values)
