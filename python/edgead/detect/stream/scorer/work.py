"""What the kernels are handed besides a device's state, and the arithmetic that they share."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.parameters import POOL
from edgead.explain.jit import step

DAY = 86_400
INPUT_LIMIT = f4(30)
SETTLING = 8
"""Rows after a gap or a restart in which a channel's own past is not to be trusted."""

(
    LEVELS,
    KINDS,
    BLAME,
    ALARMS,
    EXPECTED,
    HALF_WIDTH,
    FORECAST,
    FORECAST_HALF_WIDTH,
    EXCESS,
    ROWS_BEFORE,
) = range(_FINDINGS := 10)
"""What is found for each channel of a row. ALARMS is 1 + the statistic that raised it, or 0."""
ALARMED, CHANGED = 1, 2
"""A row's flags: any channel has an alarm; one has begun, ended or changed its kind."""
VALUES, RELATION, RELATION_ERROR, TEMPORAL_ERROR, PRESENT, POOLED, IS_NORMAL = range(_WORK := 7)
"""What is worked out for each channel on the way."""
DIRECTION, VERDICT = range(_MARKS := 2)
"""What a person has said of a channel: 1 or -1 if only its rise or its fall matters; and of its
present alarm, that it is FAULTY or HARMLESS. Neither of those is learned from or counted."""
FAULTY, HARMLESS = 1, 2


class Setup(NamedTuple):
    """What is the same for all devices of a model."""

    parameters: Any
    """A record, which `run` takes from an array of one."""
    statistics: Any
    weights: Singles
    """(statistics and the pool, channels)"""
    least_spreads: Singles
    shaped: Any
    """The channels that vary, and so have shapes."""
    context: Any
    """The channels that explain others."""
    period: float
    threshold: float
    rate: float
    """Allowed for each row."""
    counts_rows: bool
    """Whether that rate is of flagged rows, and not of incidents."""
    is_training: bool
    """In training, which has left out the faults already."""


class Block(NamedTuple):
    """Rows that are being scored, and room for the work."""

    slots: Any
    wall_clocks: Floats
    intervals: Singles
    ages: Any
    statuses: Any
    is_scaled: Any
    origins: Floats
    units: Floats
    z: Singles
    runs: Singles
    rounding: Singles
    forecasts: Singles
    labelled: Singles
    """The level of the encoder's head for labelled faults."""
    scores: Floats
    flags: Any
    findings: Singles
    inputs: Singles
    small_inputs: Singles
    statistics: Singles
    work: Singles
    distances: Singles
    marks: NDArray[np.int8]
    """(slots, 2, channels). They are given anew at each start, and so are no part of a state."""


def block_for(batch: Any, state: at.State) -> Block:
    """The arrays of the normaliser's batch, and the scorer's own beside them."""
    rows, channels = batch.z.shape
    return Block(
        **{name: getattr(batch, name) for name in Block._fields[: Block._fields.index("labelled")]},
        labelled=np.zeros(rows, f4),
        scores=np.zeros(rows),
        flags=np.zeros(rows, np.uint8),
        findings=np.zeros((rows, _FINDINGS, channels), f4),
        inputs=np.zeros(state.moments.shape[-1], f4),
        small_inputs=np.zeros((at.INPUTS + 1, 3, channels), f4),
        statistics=np.zeros((POOL + 1, channels), f4),
        work=np.zeros((_WORK, channels), f4),
        distances=np.zeros(state.shapes.shape[-1], f4),
        marks=np.zeros((len(state.device), _MARKS, channels), np.int8),
    )


@step
def verdict_on(block: Block, row: int, j: int) -> Any:
    return block.marks[block.slots[row], VERDICT, j]


@step
def usual(own: at.State, j: int) -> Any:
    """A channel's mean over the samples that are remembered."""
    return own.moments[-1, j] / max(own.moments[-1, -1], f4(1))


@step
def outside(own: at.State, j: int, value: Any) -> Any:
    """How far a value is from all that the channel has shown. 0 if that is not known."""
    distance = max(own.channel[at.LOWEST, j] - value, value - own.channel[at.HIGHEST, j])
    return distance if distance > 0 else f4(0)


@step
def context_novelty(own: at.State, setup: Setup, z: Singles) -> Any:
    """How far the context is from all that it has been. Unheard-of weather explains much."""
    found = f4(0)
    for j in setup.context:
        found = max(found, outside(own, j, z[j]))
    return found


@step
def change_of_context(own: at.State, setup: Setup, block: Block) -> Any:
    """How far the context is from where it has lately been."""
    found = f4(0)
    for j in setup.context:
        found += abs(block.work[VALUES, j] - own.channel[at.SLOW, j])
    return found


@step
def beyond(value: Any, limit: Any) -> Any:
    """What is left of a value beyond ±limit."""
    return value - clip(value, limit)


@step
def clip(value: Any, limit: Any) -> Any:
    return min(max(value, -limit), limit)


@step
def total(values: Singles) -> Any:
    """numba's own reductions need the reference counts that a step does without."""
    found = f4(0)
    for i in range(len(values)):
        found += values[i]
    return found


@step
def argmax(values: Singles, sign: int) -> int:
    best = 0
    for i in range(len(values)):
        best = i if sign * values[i] > sign * values[best] else best
    return best
