"""What the scorer keeps for each device. Its size depends on the channels alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer.parameters import NOISE, SPIKE, STATISTICS, Parameters

# The inputs of the relation head: up to KINDS for each channel, then the clock and a constant.
KINDS, CLOCK = 6, 8
_MOST_INPUTS = 80
# The small regressions of each channel, with INPUTS each and then their target.
OWN_PAST, RELATION_SPREAD, OWN_SPREAD = range(3)
INPUTS = 8
# A shape is the means of SEGMENTS stretches of STRIDE rows, kept in steps of 1 / SHAPE_STEPS.
SEGMENTS, STRIDE, SHAPE_STEPS = 12, 4, 16
_SHAPES, _SHAPES_FOR_ONE = 1024, (32, 512)
# A statistic's history is a histogram, whose first bin ends at 2 ** (LOWEST + 1 / PER_OCTAVE).
BINS, PER_OCTAVE, LOWEST = 48, 3, -5
POOL = len(STATISTICS)

(ROWS, UNBROKEN, TIME, DUE, THRESHOLD, SINCE_ALARM, LINGERING, BASELINE, HURRY) = range(
    _DEVICE := 9
)
"""A device's rows; those since a gap or a restart; the last one's time; the samples until the next
refit; the logarithm of its threshold's factor; the rows since it raised an incident; its fading
evidence; the trained device that its wear is measured from; and the rows that are all samples."""
(LAST, BEFORE, FAST, SLOW, FORECAST, RESIDUAL, LOG_SPREAD, ERROR_SIZE) = range(8)
"""A channel's inputs to the heads, and the mean square of the encoder's error."""
(SHIFT_MEAN, LEVEL_MEAN, DRIFT_MEAN, NOISE_MEAN, BIAS, STRETCH, DISTANCE) = range(8, 15)
"""Its moving averages, the sum over the present stretch of rows, and its shape's distance."""
(ALARM_ROWS, CALM_ROWS, ALARM_KIND, DISTRUSTED, WEAR_LIMIT, WORN) = range(15, 21)
"""How long its alarm has lasted, if it has one, and why; whether others do without its value; and
the wear at which it is next reported."""
GAIN, OFFSET = range(21, _CHANNEL := 23)
"""From its z-score under the present model to that in which the device has learned."""

_UNJUDGED = 1e9
"""A span that keeps a statistic silent until it has a new history."""


class State(NamedTuple):
    """The first axis of each array is the device's slot."""

    device: Floats
    channel: Singles
    relation_weights: Singles
    """(inputs, channels): a channel's own inputs have none."""
    small_weights: Singles
    scales: Singles
    """(2, statistics and the pool, channels): each one's median, then its span."""
    moments: Singles
    """The sums of the products of the relation head's inputs."""
    small_moments: Singles
    histories: Singles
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

    def with_slots(self, slots: int) -> "State":
        grown = self.each(lambda array: np.zeros((slots, *array.shape[1:]), array.dtype))
        grown.put(slice(len(self.device)), self)
        return grown


def untaught(channels: int, varying: int, parameters: Parameters) -> State:
    """One device that has seen no row, and so goes by the encoder's forecast alone."""

    def zeros(*shape: int, kind: Any = np.float32) -> Any:
        return np.zeros((1, *shape), kind)

    inputs = int(np.clip(_MOST_INPUTS // channels, 1, KINDS)) * channels + CLOCK
    shapes = int(np.clip(_SHAPES // max(varying, 1), *_SHAPES_FOR_ONE))
    state = State(
        zeros(_DEVICE, kind=np.float64),
        zeros(_CHANNEL, channels),
        zeros(inputs, channels),
        zeros(3, INPUTS, channels),
        zeros(2, POOL + 1, channels),
        zeros(inputs, inputs),
        zeros(channels, 3, INPUTS + 1, INPUTS + 1),
        zeros(POOL + 1, channels, BINS),
        zeros(varying, SEGMENTS),
        zeros(varying, SEGMENTS, shapes, kind=np.int8),
        zeros(varying, shapes),
    )
    own = state.of(0)
    own.device[DUE], own.channel[WEAR_LIMIT] = parameters.refit_every / 4, parameters.wear
    own.small_weights[[OWN_PAST, OWN_SPREAD], -1] = own.channel[[ERROR_SIZE, GAIN]] = 1
    own.scales[1] = parameters.statistics()["first_span"][:, None]
    return state


def seed(own: State, precision: Floats, parameters: Parameters) -> None:
    """Teach an untaught device the relations in a precision matrix."""
    channels, moments = len(precision), np.eye(len(own.moments))
    moments[:channels, :channels] = np.linalg.inv(precision)
    own.moments[:] = parameters.seed_rows * moments
    own.device[[ROWS, DUE]] = parameters.seed_rows
    own.relation_weights[:channels] = np.eye(channels) - precision / precision.diagonal()
    own.small_weights[RELATION_SPREAD, 0] = -np.log(precision.diagonal()) / 2


def make_stranger(own: State, rows: float) -> None:
    """Keep what another device has learned as a first guess, worth only that many rows."""
    count = max(own.moments[-1, -1], rows)
    for sums in (own.moments, own.small_moments, own.histories):
        sums *= rows / count
    own.device[[ROWS, DUE, BASELINE]] = rows, rows, -1


def relearn_forecasts(own: State, parameters: Parameters) -> None:
    """What rests on the encoder's forecasts is learned anew. The rest goes on."""
    kept = min(parameters.stranger_rows / max(own.histories[POOL, 0].sum(), 1), 1)
    own.histories[[SPIKE, NOISE, POOL]] *= kept
    own.small_moments[:, [OWN_PAST, OWN_SPREAD]] *= kept
    own.device[[DUE, HURRY]] = parameters.refit_every, parameters.relearning_rows


def end_alarms(own: State, parameters: Parameters) -> None:
    """Each alarmed channel's present offset is taken away, and it is judged anew."""
    alarmed = own.channel[ALARM_ROWS] > 0
    own.channel[OFFSET] -= own.channel[BIAS] * alarmed
    own.histories[:POOL, alarmed] = own.small_moments[alarmed] = 0
    own.scales[1, :POOL, alarmed] = _UNJUDGED
    own.channel[[SHIFT_MEAN, DRIFT_MEAN, NOISE_MEAN, BIAS, DISTANCE]] = 0
    own.channel[[ALARM_ROWS, CALM_ROWS, DISTRUSTED, WORN]] = 0
    own.device[[LINGERING, UNBROKEN]] = 0
    relearn_forecasts(own, parameters)  # the encoder may be reading what it has never seen
