"""The two heads that predict each channel, and how they learn.

The relation head reads the other channels. The temporal head reads that prediction, the channel's
own past and the encoder's forecast. Each also predicts the spread of its error.
"""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.parameters import DRIFT
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import (
    DAY,
    FORECAST,
    FORECAST_HALF_WIDTH,
    HALF_WIDTH,
    INPUT_LIMIT,
    IS_NORMAL,
    RELATION,
    RELATION_ERROR,
    SETTLING,
    TEMPORAL_ERROR,
    VALUES,
    Block,
    Setup,
    beyond,
    change_of_context,
    clip,
    context_novelty,
    usual,
)
from edgead.explain.jit import allocating_step, seldom_step, step

_FAST, _SLOW = f4(0.2), f4(0.03)
"""The intervals of the two moving averages that the heads read."""
_GUESS_LIMIT = f4(6)
_LARGEST_ERROR = f4(5)
"""In usual errors, the most that is learned from one."""
_FEWEST = 8
"""Samples before a regression is used."""
_EARLY_FADING = 0.8
"""How much of what a young device has learned gives way to each sample, as a share of its due."""
_LAG = f4(0.05)
"""The share of a sudden change of context by which the others may lead or lag it."""
_EXTRAPOLATION = 0.25
"""The share of a move with the others by which a learned relation may honestly be off."""


@step
def read(own: State, block: Block, row: int) -> None:
    """Fill in the clock and the values that the heads read."""
    channel, time, clock = own.channel, block.wall_clocks[row], block.inputs[-at.CLOCK :]
    clock[:], clock[-1] = 0, 1
    if np.isfinite(time):
        angle = f4(2 * np.pi * (time % DAY) / DAY)
        clock[0], clock[1] = np.sin(angle), np.cos(angle)
        for k in (2, 4):  # the next harmonic
            clock[k] = clock[k - 2] * clock[1] + clock[k - 1] * clock[0]
            clock[k + 1] = clock[k - 1] * clock[1] - clock[k - 2] * clock[0]
        clock[-2] = (time // DAY + 3) % 7 >= 5  # the weekend
    z, values = block.z[row], block.work[VALUES]
    for j in range(len(z)):
        is_usable = z[j] == z[j] and not channel[at.ISOLATED, j]
        values[j] = clip(z[j], INPUT_LIMIT) if is_usable else channel[at.LAST, j]
    for j in range(len(z) if own.device[at.SINCE_GAP] == 1 else 0):
        channel[at.LAST : at.RESIDUAL, j], channel[at.RESIDUAL, j] = values[j], 0


@step
def predict_from_others(own: State, block: Block, row: int) -> None:
    """A missing or isolated value is replaced by its prediction, so that it blames no other."""
    channel, x, weights, z = own.channel, block.inputs, own.relation_weights, block.z[row]
    values, predicted, n = block.work[VALUES], block.work[RELATION], len(z)
    kinds = (len(x) - at.CLOCK) // n
    for sweep in range(2):
        for j in range(n):
            value = values[j]
            bent = value / np.sqrt(f4(0.25) + value * value)
            past = (channel[at.FAST, j], channel[at.LAST, j], channel[at.SLOW, j])
            inputs = (value, *past, bent, abs(value))
            for kind in range(kinds):
                x[kind * n + j] = inputs[kind]
        predicted[:] = 0
        for i in range(len(x)):
            value = x[i]
            for j in range(n):
                predicted[j] += value * weights[i, j]
        is_whole = True
        for j in range(n if sweep == 0 else 0):
            if z[j] != z[j] or channel[at.ISOLATED, j]:
                centre = usual(own, j)
                values[j], is_whole = centre + clip(predicted[j] - centre, _GUESS_LIMIT), False
        if is_whole:
            return


@step
def predict_from_past(own: State, setup: Setup, block: Block, row: int) -> None:
    """Leaves both heads' errors over their spreads, and the small regressions' targets."""
    p, channel, u, work = setup.parameters, own.channel, block.small_inputs, block.work
    z, found, clock = block.z[row], block.findings[row], block.inputs[-at.CLOCK :]
    n, past = len(z), at.TEMPORAL
    for j in range(n):
        u[0, past, j], u[1, past, j], u[2, past, j] = 1, work[RELATION, j], channel[at.RESIDUAL, j]
        u[3, past, j], u[4, past, j] = channel[at.LAST, j], channel[at.BEFORE, j]
        u[5, past, j], u[6, past, j] = channel[at.FAST, j], channel[at.SLOW, j]
        u[7, past, j], u[8, past, j] = abs(channel[at.LAST, j]), channel[at.FORECAST, j]
    _regress(own, block, past, found[FORECAST])
    gap = gap_weight(own)
    extrapolation = f4(2 * _EXTRAPOLATION) * context_novelty(own, setup, z)
    extrapolation += _LAG * change_of_context(own, setup, block)
    for head in (at.RELATION_SPREAD, at.TEMPORAL_SPREAD):
        is_temporal = head == at.TEMPORAL_SPREAD
        centres = found[FORECAST] if is_temporal else work[RELATION]
        spreads = found[FORECAST_HALF_WIDTH if is_temporal else HALF_WIDTH]
        for j in range(n):
            place = clip(centres[j], f4(4))
            u[0, head, j], u[1, head, j], u[2, head, j] = 1, place, abs(place)
            u[3, head, j], u[4, head, j], u[5, head, j], u[6, head, j] = (
                clock[0],
                clock[1],
                clock[2],
                clock[3],
            )
            change = abs(work[RELATION, j] - channel[at.LAST, j] + channel[at.RESIDUAL, j])
            u[7, head, j] = np.sqrt(min(change, f4(1)))
            u[8, head, j] = channel[at.LOG_SPREAD, j] if is_temporal else clock[-2]
        _regress(own, block, head, spreads)
        gap_spread = p.gap_spread * gap
        widening = np.sqrt(max(block.intervals[row], f4(1))) if is_temporal else f4(1)
        errors = work[TEMPORAL_ERROR if is_temporal else RELATION_ERROR]
        for j in range(n):
            # What is known only to within its scale, as on a schedule, is judged no finer.
            least = setup.least_spreads[j] if block.rounding[row, j] < 1 else f4(1)
            spreads[j] = widening * np.exp(min(spreads[j], f4(3))) + least / f4(2) + extrapolation
            reliance = abs(own.small_weights[past, 6, j]) + gap / 3 if is_temporal else f4(0)
            for i in range(
                n, len(block.inputs) - at.CLOCK if gap > 1e-4 and not is_temporal else 0
            ):
                reliance = min(reliance + abs(own.relation_weights[i, j]), f4(1))
            # A break must end no alarm.
            spreads[j] += gap_spread * reliance * (channel[at.ALARM_ROWS, j] == 0)
            error = z[j] - centres[j] if z[j] == z[j] else f4(0)
            errors[j] = beyond(error, block.rounding[row, j]) / spreads[j]
            u[-1, head, j] = abs(error) / widening + least
    for j in range(n):
        error = z[j] - found[FORECAST, j] if z[j] == z[j] else f4(0)
        u[-1, past, j] = found[FORECAST, j] + clip(error, f4(16) * found[FORECAST_HALF_WIDTH, j])
    if own.device[at.SINCE_GAP] <= SETTLING:
        work[TEMPORAL_ERROR, :] = 0


@seldom_step
def learn(own: State, setup: Setup, block: Block, row: int, has_usable_inputs: bool) -> None:
    """One more sample, of the channels whose values are taken as normal."""
    channel, z, u, is_normal = own.channel, block.z[row], block.small_inputs, block.work[IS_NORMAL]
    if has_usable_inputs:
        x = block.inputs
        for i in range(len(x)):
            value = x[i]
            for k in range(min(i | 7, len(x) - 1) + 1):  # whole vectors are the faster
                own.moments[i, k] += value * x[k]
    alpha = f4(max(1 / capacity(setup), 2 / (own.device[at.ROWS] + 1)))
    for j in range(len(z)):
        if is_normal[j] and z[j] == z[j] and not channel[at.ISOLATED, j]:
            for head in (at.RELATION_SPREAD, at.TEMPORAL_SPREAD):
                u[-1, head, j] = np.log(u[-1, head, j])
            size, error = channel[at.ERROR_SIZE, j], z[j] - channel[at.FORECAST, j]
            square = min(error * error, _LARGEST_ERROR**2 * (size + f4(4e-4)))
            channel[at.ERROR_SIZE, j] += alpha * (square - size)
            own.value_counts[j, bin_of(z[j])] += 1
        else:
            u[:, :, j] = 0
    pair = 0
    for a in range(at.INPUTS + 1):
        for b in range(a + 1):
            sums, first, second = own.small_moments[pair], u[a], u[b]
            for i in range(sums.size):
                sums.flat[i] += first.flat[i] * second.flat[i]
            pair += 1
    own.device[at.DUE] -= 1
    own.device[at.RELEARNING] = max(own.device[at.RELEARNING] - 1, 0)


@step
def remember(own: State, block: Block, row: int) -> None:
    channel, values, n = own.channel, block.work[VALUES], block.z.shape[1]
    first = f4(1 / own.device[at.SINCE_GAP])
    fast, slow = max(_FAST, first), max(_SLOW, first)
    for j in range(n):
        channel[at.BEFORE, j], channel[at.LAST, j] = channel[at.LAST, j], values[j]
        channel[at.FAST, j] += fast * (values[j] - channel[at.FAST, j])
        channel[at.SLOW, j] += slow * (values[j] - channel[at.SLOW, j])
        channel[at.RESIDUAL, j] = values[j] - block.work[RELATION, j]
        forecast = block.forecasts[row, j]
        channel[at.FORECAST, j] = values[j] if channel[at.ISOLATED, j] else forecast
        channel[at.LOG_SPREAD, j] = min(max(block.forecasts[row, n + j], f4(-5)), f4(2))


@step
def gap_weight(own: State) -> Any:
    """From 1 to 0. After a break the moving averages are guesses, like all that rests on them."""
    return f4(np.exp(-_SLOW * min(own.device[at.SINCE_GAP], 1000)))


@step
def capacity(setup: Setup) -> Any:
    """The samples that are remembered."""
    return min(setup.parameters.samples, setup.parameters.memory / setup.period)


@step
def bin_of(value: Any) -> int:
    return int((clip(value, INPUT_LIMIT) + INPUT_LIMIT) * at.BINS_PER_UNIT + f4(0.5)) % at.BINS


@allocating_step
def fit_relations(own: State, p: Any) -> None:
    size, n = own.relation_weights.shape
    kinds = (size - at.CLOCK) // n
    precision, inverse = np.empty((size, size)), np.empty((kinds, kinds))
    weights = np.empty(size)
    for i in range(size):
        for k in range(i + 1):
            precision[i, k] = own.moments[i, k]
    _make_precision(precision, size - 1, p.ridge, p)
    for j in range(n):
        # Marginalising a channel's own inputs leaves its regression on all the others.
        for a in range(kinds):
            for b in range(kinds):
                inverse[a, b] = precision[a * n + j, b * n + j]
        _invert(inverse)
        weights[:] = 0
        for kind in range(kinds):
            factor = inverse[0, kind]
            for i in range(size):
                weights[i] -= factor * precision[kind * n + j, i]
        weights[j : kinds * n : n] = 0
        for i in range(size):
            own.relation_weights[i, j] = weights[i]


@allocating_step
def fit_small_regressions(own: State, p: Any) -> None:
    small = np.empty((at.INPUTS + 1, at.INPUTS + 1))
    for j in range(own.channel.shape[1]):
        for head in range(3):
            if own.small_moments[0, head, j] >= _FEWEST:
                ridge = p.ridge if head == at.TEMPORAL else p.spread_ridge
                for a in range(at.INPUTS + 1):
                    for b in range(a + 1):
                        small[a, b] = own.small_moments[a * (a + 1) // 2 + b, head, j]
                _make_precision(small, np.intp(0), ridge, p)
                for k in range(at.INPUTS):
                    own.small_weights[head, k, j] = -small[-1, k] / small[-1, -1]


@seldom_step
def measure_wear(own: State, setup: Setup) -> None:
    """Wear is the mean error that a device's first relations make on what it has learned since."""
    baseline, count = own.reference_weights, max(own.moments[-1, -1], 1)
    if not own.device[at.HAS_REFERENCE]:
        own.device[at.HAS_REFERENCE] = count >= capacity(setup) / 2 and not setup.is_training
        for i in range(baseline.size * int(own.device[at.HAS_REFERENCE])):
            baseline.flat[i] = own.relation_weights.flat[i]
        return
    for j in range(baseline.shape[1]):
        implied = 0.0
        for i in range(len(baseline)):
            implied += baseline[i, j] * own.moments[-1, i] / count
        wear = abs(usual(own, j) - implied) - _EXTRAPOLATION * abs(implied)
        wear *= setup.weights[DRIFT, j] / max(setup.statistics[DRIFT].weight, 1e-9)
        if wear >= own.channel[at.WEAR_LIMIT, j]:
            own.channel[at.WEAR_LIMIT, j], own.channel[at.WORN, j] = 2 * wear, 1


@seldom_step
def forget(own: State, setup: Setup) -> None:
    count = max(own.moments[-1, -1], 1)
    own.device[at.DUE] = min(at.REFIT_EVERY, max(_FEWEST, count / 4))
    kept = min(capacity(setup) / count, 1.0)
    _scale(own.moments, kept)
    _scale(own.value_counts, kept)
    # Until the memory is full, what was measured with the first, poor heads fades faster.
    fading = _EARLY_FADING * min(at.REFIT_EVERY / count, 0.25)
    _scale(own.small_moments, kept if kept < 1 else 1 - fading)


@seldom_step
def _make_precision(means: Floats, constant: Any, ridge: Any, p: Any) -> None:
    """From sums of products to the inverse of their means, with a ridge on each variance."""
    per_sample = 1 / max(means[constant, constant], 1)
    for i in range(len(means)):
        for k in range(i + 1):
            means[i, k] = means[k, i] = means[i, k] * per_sample
    for i in range(len(means)):
        variance = max(means[i, i] - means[i, constant] ** 2, 0)
        means[i, i] += variance * (ridge + p.shrinkage * len(means) * per_sample) + 3e-5
    means[constant, constant] = 1 + 1e-9
    _invert(means)


@seldom_step
def _invert(matrix: Floats) -> None:
    """In place, of a positive definite matrix. numba's own inverse needs SciPy."""
    for k in range(len(matrix)):
        per_pivot, matrix[k, k] = 1 / matrix[k, k], 1
        pivots = matrix[k]
        for j in range(len(matrix)):
            pivots[j] *= per_pivot
        for i in range(len(matrix)):
            if i != k:
                line = matrix[i]
                factor, line[k] = line[k], 0
                for j in range(len(matrix)):
                    line[j] -= factor * pivots[j]


@step
def _regress(own: State, block: Block, head: int, out: Singles) -> None:
    for j in range(len(out)):
        found = f4(0)
        for k in range(at.INPUTS):
            found += own.small_weights[head, k, j] * block.small_inputs[k, head, j]
        out[j] = found


@step
def _scale(values: Singles, factor: float) -> None:
    for i in range(values.size):
        values.flat[i] *= f4(factor)
