"""What the scorer keeps for each device. Its size depends on the channels alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data.results import JOIN_WITHIN
from edgead.data.rows import Floats, Indices, Singles
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer.parameters import POOL, Parameters

# The inputs of the relation head: up to TERMS for each channel, then the clock and a constant.
TERMS, CLOCK = 6, 8
_MOST_INPUTS = 80
# The small regressions of each channel, with INPUTS each and then their target.
TEMPORAL, RELATION_SPREAD, TEMPORAL_SPREAD = range(3)
INPUTS = TARGET = 9
REFIT_EVERY = 64
# A shape is the means of SEGMENTS stretches of STRIDE rows, kept in steps of 1 / SHAPE_STEPS.
SEGMENTS, STRIDE, SHAPE_STEPS = 12, 4, 16
_SHAPES, _SHAPES_FOR_ONE = 1024, (32, 512)
# Values are counted in BINS that wrap round, with BINS_PER_UNIT to a standard deviation.
BINS, BINS_PER_UNIT = 64, 6

(ROWS, SINCE_GAP, TIME, DUE, THRESHOLD, SINCE_ALARM, SMOOTHED_SCORE, HAS_REFERENCE, RELEARNING) = (
    range(9)
)
"""A device's rows; those since a gap or a restart; the last one's time; the samples until the next
refit; the logarithm of its threshold's factor; the rows since it raised an incident; its smoothed
score; whether it has its `reference_weights`; and the rows that are all samples."""
BLOCK_ROWS, BLOCKS = range(9, _DEVICE := 11)
"""The rows of the present block, which for an older device is a day, and the blocks before it."""

(LAST, BEFORE, FAST, SLOW, FORECAST, RESIDUAL, LOG_SPREAD, ERROR_SIZE) = range(8)
"""A channel's inputs to the heads, and the mean square of the encoder's error."""
(SHIFT_MEAN, DRIFT_MEAN, DRIFT_BASE, NOISE_MEAN, RARITY_MEAN, SHORTNESS, BIAS) = range(8, 15)
"""Its moving averages."""
STRETCH, DISTANCE = range(15, 17)
"""The sum over the present stretch of rows, and its shape's distance."""
PHASE, DWELL_TIME, TROUGH = range(17, 20)
"""0 while it is low and 1 while it is high; for how many periods; and a block's usual lowest."""
LOWEST, HIGHEST, BLOCK_LOWEST, BLOCK_HIGHEST, COUNTED = range(20, 25)
"""The values that it has shown, and the rows of the present block that were taken as normal."""
ALARM_ROWS, ALARM_KIND, QUIET_ROWS, OFF_DELAY, RISING_ROWS = range(25, 30)
"""How long its alarm has lasted, if it has one, and why; the quiet rows so far, and those that a
recurring alarm waits for; and the rows for which its level has been raised."""
ISOLATED, ACCEPTED_ROWS, WEAR_LIMIT, WORN = range(30, 34)
"""Whether others do without its value; the rows that a person has vouched for; the wear at which it
is next reported, and whether that is now."""
GAIN, OFFSET = range(34, _CHANNEL := 36)
"""From its z-score under the present model to that in which the device has learned."""

MEAN, SPAN, SUM, PEAK = range(4)
"""A statistic's usual mean, and its usual peak less that; its sum and peak in the present block."""
COUNT, LOG_MEAN, LOG_VARIANCE, LONGEST = range(4)
"""Of the times that a channel has spent low, or high."""

_FIRST_SPANS = 4
"""In least spans, until a device has shown its own."""
_FIRST_RANGE = 3
_PRIOR_ROWS = 20
"""What a trained device's heads are worth to one that training did not see."""
_SEED_ROWS = 1000
"""What the relations in a model of format 1 are worth."""
RELEARNING_ROWS, _ACCEPTED_ROWS = 600, 100


class State(NamedTuple):
    """The first axis of each array is the device's slot."""

    device: Floats
    channel: Singles
    relation_weights: Singles
    """(inputs, channels): a channel's own inputs have none."""
    small_weights: Singles
    baselines: Singles
    """(4, statistics and the pool, channels)"""
    phases: Singles
    """(2, 4, channels)"""
    value_counts: Singles
    sums: Singles
    """Of the relation head's inputs. The last is the constant's, and so counts the samples."""
    moments: Singles
    """The sums of the products of the others, at `moment_indices`."""
    small_moments: Singles
    """The same of each small regression, as (pairs of inputs, regressions, channels)."""
    reference_weights: Singles
    """The relation weights that wear is measured from."""
    recent: Singles
    """The latest shape of each channel that varies."""
    shapes: NDArray[np.int8]
    last_matched: Singles
    """For each kept shape, in stretches; 0 for an empty place."""

    def each(self, change: Callable[[Any], Any]) -> "State":
        return State._make(map(change, self))

    def of(self, slots: int | slice) -> "State":
        return self.each(lambda array: array[slots])

    def put(self, slots: int | slice, devices: "State") -> None:
        for name in self._fields:
            getattr(self, name)[slots] = getattr(devices, name)


_PADDED = (
    "channel",
    "relation_weights",
    "small_weights",
    "baselines",
    "phases",
    "shapes",
    "last_matched",
)
"""The arrays whose last axis the kernels take by tiles."""


def with_slots(name: str, array: NDArray[Any], slots: int) -> NDArray[Any]:
    """A copy of the state's array of that name, laid out for the kernels."""
    shape = (slots, *array.shape[1:])
    if name == "small_moments":  # its three regressions lie end to end, and share tiles
        grown = lanes.padded((*shape[:-2], shape[-2] * shape[-1])).reshape(shape)
    else:
        grown = (lanes.padded if name in _PADDED else lanes.aligned)(shape, array.dtype)
    grown[: len(array)] = array
    return grown


def whole(state: State) -> State:
    """As the kernels take it. There, `small_moments` has one axis less."""
    state = state._replace(
        small_moments=state.small_moments.reshape(*state.small_moments.shape[:2], -1)
    )
    padded = (*_PADDED, "small_moments")
    return state._replace(**{name: lanes.whole(getattr(state, name)) for name in padded})


def moment_indices(inputs: int) -> tuple[Indices, Indices]:
    """The rows and columns of a lower triangle, with each row filled up to a whole tile."""
    lengths = [lanes.rounded_up(row + 1) for row in range(inputs - 1)]
    return np.repeat(range(inputs - 1), lengths), np.concatenate(list(map(np.arange, lengths)))


def initial_state(channels: int, varying: int, parameters: Parameters) -> State:
    """One device that has seen no row, and so goes by the encoder's forecast alone."""

    def zeros(*shape: int, kind: Any = np.float32) -> Any:
        return np.zeros((1, *shape), kind)

    inputs = int(np.clip(_MOST_INPUTS // channels, 1, TERMS)) * channels + CLOCK
    shapes = int(np.clip(_SHAPES // max(varying, 1), *_SHAPES_FOR_ONE))
    state = State(
        zeros(_DEVICE, kind=np.float64),
        zeros(_CHANNEL, channels),
        zeros(inputs, channels),
        zeros(3, INPUTS, channels),
        zeros(4, POOL + 1, channels),
        zeros(2, 4, channels),
        zeros(channels, BINS),
        zeros(inputs),
        zeros(len(moment_indices(inputs)[0])),
        zeros((INPUTS + 1) * (INPUTS + 2) // 2, 3, channels),
        zeros(inputs, channels),
        zeros(varying, SEGMENTS),
        zeros(varying, SEGMENTS, shapes, kind=np.int8),
        zeros(varying, shapes),
    )
    own = state.of(0)
    own.device[DUE], own.channel[WEAR_LIMIT] = REFIT_EVERY / 4, parameters.wear
    own.small_weights[[TEMPORAL, TEMPORAL_SPREAD], -1] = own.channel[[ERROR_SIZE, GAIN]] = 1
    own.baselines[SPAN] = _FIRST_SPANS * parameters.statistics()["least_span"][:, None]
    own.channel[[LOWEST, HIGHEST, TROUGH]] = np.nan
    return state


def seed(own: State, precision: Floats) -> None:
    """Teach a new device the relations in a precision matrix."""
    channels, inputs = len(precision), len(own.sums)
    moments = np.eye(inputs + lanes.WIDTH)
    moments[:channels, :channels] = np.linalg.inv(precision)
    own.sums[-1], own.moments[:] = _SEED_ROWS, _SEED_ROWS * moments[moment_indices(inputs)]
    own.device[[ROWS, DUE]] = _SEED_ROWS
    own.relation_weights[:channels] = np.eye(channels) - precision / precision.diagonal()
    own.small_weights[RELATION_SPREAD, 0] = -np.log(precision.diagonal()) / 2
    own.channel[LOWEST], own.channel[HIGHEST] = -_FIRST_RANGE, _FIRST_RANGE


def weaken_to_prior(own: State) -> None:
    """Keep what another device has learned as a first guess, worth only a few rows."""
    count = max(own.sums[-1], _PRIOR_ROWS)
    for sums in (own.sums, own.moments, own.small_moments, own.value_counts):
        sums *= _PRIOR_ROWS / count
    own.phases[:] = 0
    own.device[[ROWS, DUE, BLOCKS, HAS_REFERENCE]] = _PRIOR_ROWS, _PRIOR_ROWS, 1, 0


def finish_training(devices: State) -> None:
    reset_evidence(devices)
    devices.reference_weights[:] = devices.relation_weights
    devices.device[:, [SINCE_ALARM, HAS_REFERENCE]] = JOIN_WITHIN, 1


def reset_evidence(own: State, channels: Indices | slice = slice(None)) -> None:
    """Forget all evidence of a fault. `own` may be of one device or of many."""
    averages = [SHIFT_MEAN, DRIFT_MEAN, DRIFT_BASE, RARITY_MEAN, SHORTNESS, BIAS]
    alarm = [ALARM_ROWS, QUIET_ROWS, OFF_DELAY, ISOLATED, WORN]
    for field in (*averages, DISTANCE, DWELL_TIME, *alarm):
        own.channel[..., field, channels] = 0
    own.device[..., [SMOOTHED_SCORE, SINCE_GAP]] = 0


def relearn_forecasts(own: State) -> None:
    """What rests on the encoder's forecasts is learned anew. The rest goes on."""
    own.small_moments[:, [TEMPORAL, TEMPORAL_SPREAD]] *= _PRIOR_ROWS / max(
        own.sums[-1], _PRIOR_ROWS
    )
    own.device[[DUE, RELEARNING]] = REFIT_EVERY, RELEARNING_ROWS


def end_alarms(own: State, channels: Indices) -> None:
    """Each alarmed one's present offset is taken away, and what it does next is normal."""
    alarmed = channels[own.channel[ALARM_ROWS, channels] > 0]
    own.channel[OFFSET, alarmed] -= own.channel[BIAS, alarmed]
    own.channel[ACCEPTED_ROWS, alarmed] = _ACCEPTED_ROWS
    own.small_moments[..., alarmed] = own.phases[..., alarmed] = 0
    reset_evidence(own, channels)
    relearn_forecasts(own)  # the encoder may be reading what it has never seen


def roll_back(own: State, then: State) -> None:
    """To what it had learned then. All that follows the latest rows stays as it is."""
    for name in set(own._fields) - {"device", "channel", "recent"}:
        getattr(own, name)[:] = getattr(then, name)
    learned = [ERROR_SIZE, DRIFT_BASE, TROUGH, *range(LOWEST, COUNTED + 1), WEAR_LIMIT]
    own.channel[learned] = then.channel[learned]
    own.device[[HAS_REFERENCE, BLOCK_ROWS, BLOCKS]] = then.device[
        [HAS_REFERENCE, BLOCK_ROWS, BLOCKS]
    ]
    own.device[THRESHOLD] = min(own.device[THRESHOLD], then.device[THRESHOLD])
