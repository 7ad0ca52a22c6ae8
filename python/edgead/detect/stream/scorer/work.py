"""What the kernels are handed besides a device's state, and the arithmetic that they share."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f4

from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.lanes import tiles, where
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
Z, ROUNDING, RUNS, NEXT_FORECAST, NEXT_LOG_SPREAD = range(5)
"""The present row's inputs, in the scales in which the device has learned."""
(VALUES, RELATION, RELATION_ERROR, TEMPORAL_ERROR, PRESENT, POOLED, IS_NORMAL, RANKS) = range(
    5, _WORK := 13
)
"""What is worked out for each channel on the way."""
DIRECTION, VERDICT = range(_MARKS := 2)
"""What a person has said of a channel: 1 or -1 if only its rise or its fall matters; and of its
present alarm, that it is FAULTY or HARMLESS. Neither of those is learned from or counted."""
FAULTY, HARMLESS = 1, 2


class Setup(NamedTuple):
    """What is the same for all devices of a model."""

    parameters: Any
    """A record, which the kernel takes from an array of one."""
    statistics: Any
    weights: Singles
    """(statistics and the pool, channels)"""
    least_spreads: Singles
    varies: Singles
    """1 for each channel that is `shaped`."""
    shaped: Any
    """The channels that vary, and so have shapes."""
    kept_shapes: int
    """For each of those."""
    context: Any
    """The channels that explain others."""
    period: float
    threshold: float
    rate: float
    """Allowed for each row."""
    least_kept: float
    counts_rows: bool
    """Whether that rate is of flagged rows, and not of incidents."""
    is_training: bool
    """In training, which has left out the faults already."""


class Batch(NamedTuple):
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
    """What was `found` in each row that has flags, or a score from `least_kept` up or none."""
    found: Singles
    clock: Singles
    inputs: Singles
    small_inputs: Singles
    sample: Singles
    """The `small_inputs` that are learned, with the three regressions end to end."""
    statistics: Singles
    work: Singles
    marks: Singles
    """(slots, 2, channels). They are given anew at each start, and so are no part of a state."""


def batch_for(normalised: Any, state: at.State) -> Batch:
    """The arrays of the normaliser's batch, and the scorer's own beside them."""
    rows, channels = normalised.z.shape
    shared = Batch._fields[: Batch._fields.index("labelled")]
    return Batch(
        **{name: getattr(normalised, name) for name in shared},
        labelled=np.zeros(rows, f4),
        scores=np.zeros(rows),
        flags=np.zeros(rows, np.uint8),
        findings=np.zeros((rows, _FINDINGS, channels), f4),
        found=lanes.padded((_FINDINGS, channels)),
        clock=lanes.aligned((at.CLOCK,)),
        inputs=lanes.aligned((lanes.rounded_up(state.sums.shape[-1]),)),
        small_inputs=lanes.padded((at.INPUTS + 1, 3, channels)),
        sample=lanes.aligned((at.INPUTS + 1, lanes.rounded_up(3 * channels) + lanes.WIDTH)),
        statistics=lanes.padded((POOL + 1, channels)),
        work=lanes.padded((_WORK, channels)),
        marks=lanes.padded((len(state.device), _MARKS, channels)),
    )


def whole(setup: Setup, batch: Batch) -> tuple[Setup, Batch]:
    """Both as the kernels take them, with channels up to the end of the last tile."""
    spare = lanes.rounded_up(len(setup.varies)) - len(setup.varies)
    constants: dict[str, Any] = {
        "weights": np.pad(setup.weights, ((0, 0), (0, spare))),
        **{name: np.pad(getattr(setup, name), (0, spare)) for name in ("least_spreads", "varies")},
    }
    padded = ("found", "small_inputs", "statistics", "work", "marks")
    views = {name: lanes.whole(getattr(batch, name)) for name in padded}
    return setup._replace(**constants), batch._replace(**views)


# Below, `j` is a tile of channels. Where nothing needs `where`, it may be one channel too.


@step
def channels(batch: Batch) -> int:
    return int(batch.z.shape[1])


@step
def verdict_on(batch: Batch, row: int, j: Any) -> Any:
    return batch.marks[batch.slots[row], VERDICT, j]


@step
def is_nan(value: Any) -> Any:
    return value != value  # noqa: PLR0124


@step
def is_known(batch: Batch, j: Any) -> Any:
    return ~is_nan(batch.work[Z, j])


@step
def is_usable(own: at.State, batch: Batch, j: Any) -> Any:
    return is_known(batch, j) & (own.channel[at.ISOLATED, j] == 0)


@step
def usual(own: at.State, j: Any) -> Any:
    """A channel's mean over the samples that are remembered."""
    return own.sums[j] * (f4(1) / max(own.sums[-1], f4(1)))


@step
def outside(own: at.State, j: Any, value: Any) -> Any:
    """How far a value is from all that the channel has shown. NaN if that is not known."""
    return max(own.channel[at.LOWEST, j] - value, value - own.channel[at.HIGHEST, j])


@step
def context_novelty(own: at.State, setup: Setup, batch: Batch) -> Any:
    """How far the context is from all that it has been. Unheard-of weather explains much."""
    found = f4(0)
    for c in setup.context:
        distance = outside(own, c, batch.work[Z, c])
        found = max(found, distance)
    return found


@step
def change_of_context(own: at.State, setup: Setup, batch: Batch) -> Any:
    """How far the context is from where it has lately been."""
    found = f4(0)
    for c in setup.context:
        found += abs(batch.work[VALUES, c] - own.channel[at.SLOW, c])
    return found


@step
def beyond(value: Any, limit: Any) -> Any:
    """What is left of a value beyond ±limit."""
    return value - clip(value, limit)


@step
def clip(value: Any, limit: Any) -> Any:
    return min(max(value, -limit), limit)


@step
def square(value: Any) -> Any:
    return value * value


@step
def cube(value: Any) -> Any:
    return value * value * value


@step
def total(values: Singles) -> Any:
    found = lanes.full(0)
    for j in tiles(len(values)):
        found += values[j]
    return lanes.sum_of(found)


@step
def first_least(values: Any, places: Any) -> tuple[Any, int]:
    """The least of some lanes, and the first of its places."""
    least = lanes.least_of(values)
    return least, int(lanes.least_of(where(values == least, places, 2**24)))


@step
def argmax(values: Singles, count: int, sign: int) -> int:
    """Of the first `count`, or with a `sign` of -1 the least."""
    least, places = lanes.full(np.inf), lanes.full(0)
    for j in tiles(count):
        value = where(lanes.indices(j) < count, -sign * values[j], np.inf)
        least, places = min(least, value), where(value < least, lanes.indices(j), places)
    return first_least(least, places)[1]
