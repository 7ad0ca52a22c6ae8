"""How the heads learn: sums of products, from which ridge regressions are solved now and then."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.heads import EXTRAPOLATION
from edgead.detect.stream.scorer.lanes import tiles, where
from edgead.detect.stream.scorer.parameters import DRIFT
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import (
    INPUT_LIMIT,
    IS_NORMAL,
    RANKS,
    Batch,
    Setup,
    Z,
    channels,
    clip,
    is_usable,
    square,
    usual,
)
from edgead.explain.jit import allocating_step, seldom_step, step

_LARGEST_ERROR = 5
"""In usual errors, the most that is learned from one."""
_FEWEST = 8
"""Samples before a regression is used."""
_EARLY_FADING = 0.8
"""How much of what a young device has learned gives way to each sample, as a share of its due."""
_CONSTANT = 1 + 1e-9
"""The mean square of the constant input, with a ridge that only keeps the system solvable."""


@step
def add_sample(own: State, setup: Setup, batch: Batch, has_usable_inputs: bool) -> None:
    """One more, of the channels whose values are taken as normal."""
    channel, work, u, n = own.channel, batch.work, batch.small_inputs, channels(batch)
    if has_usable_inputs:
        _add_inputs(own, batch.inputs)
    alpha = max(1 / _capacity(setup), 2 / (own.device[at.ROWS] + 1))
    for j in tiles(n):
        is_learned = (work[IS_NORMAL, j] > 0) & is_usable(own, batch, j)
        for head in range(at.RELATION_SPREAD, at.TEMPORAL_SPREAD + 1):
            u[at.TARGET, head, j] = lanes.log(u[at.TARGET, head, j])
        size, error = channel[at.ERROR_SIZE, j], work[Z, j] - channel[at.FORECAST, j]
        bounded = min(square(error), _LARGEST_ERROR**2 * (size + 4e-4))
        channel[at.ERROR_SIZE, j] += where(is_learned, alpha * (bounded - size), 0)
        work[RANKS, j] = where(is_learned, bin_of(work[Z, j]), -1)
    for c in range(n):
        if work[RANKS, c] >= 0:
            own.value_counts[c, int(work[RANKS, c])] += 1
    _add_small_inputs(own, batch)
    own.device[at.DUE] -= 1
    own.device[at.RELEARNING] = max(own.device[at.RELEARNING] - 1, 0)


@step
def _add_inputs(own: State, x: Singles) -> None:
    first = 0
    for i in range(len(own.sums) - 1):
        value = x[i]
        for k in tiles(i + 1):
            own.moments[lanes.moved(k, first)] += value * x[k]
        first += _row_length(i)
    for i in range(len(own.sums)):
        own.sums[i] += x[i]


@step
def _add_small_inputs(own: State, batch: Batch) -> None:
    sample, n = batch.sample, channels(batch)
    for head in range(3):  # a head's last tile runs into the next, which is written after it
        for j in tiles(n):
            is_learned, place = batch.work[RANKS, j] >= 0, lanes.moved(j, head * n)
            for a in range(at.TARGET + 1):
                sample[a, place] = where(is_learned, batch.small_inputs[a, head, j], 0)
    for a in range(at.TARGET + 1):
        for b in range(a + 1):
            for k in tiles(3 * n):
                own.small_moments[_pair(a, b), k] += sample[a, k] * sample[b, k]


@step
def bin_of(value: Any) -> Any:
    unwrapped = lanes.floor((clip(value, INPUT_LIMIT) + INPUT_LIMIT) * at.BINS_PER_UNIT + 0.5)
    return unwrapped - at.BINS * lanes.floor(unwrapped / at.BINS)


@seldom_step
def refit(own: State, setup: Setup, n: int) -> None:
    _fit_relations(own.sums, own.moments, own.relation_weights, n, setup.parameters)
    _fit_small_regressions(own.small_moments, own.small_weights, n, setup.parameters)
    _measure_wear(own, setup, n)
    _forget(own, setup)


@allocating_step
def _fit_relations(sums: Singles, moments: Singles, out: Singles, n: int, p: Any) -> None:
    """All channels' regressions follow from one inverse of the inputs' mean products."""
    size, width = len(sums), _row_length(len(sums) - 1)
    terms, per_sample = (size - at.CLOCK) // n, 1 / max(np.float64(sums[-1]), 1)
    means, block, line = np.zeros((size, width)), np.zeros((terms, lanes.WIDTH)), np.zeros(width)
    first = 0
    for i in range(size - 1):
        for k in tiles(i + 1):
            means[i, k] = moments[lanes.moved(k, first)]
            means[i, k] *= per_sample
        means[size - 1, i], first = sums[i] * per_sample, first + _row_length(i)
        means[i, i] = _with_ridge(means[i, i], means[size - 1, i], p.ridge, size * per_sample, p)
    means[size - 1, size - 1] = _CONSTANT
    _sweep(means, line)
    for c in range(n):
        # Marginalising a channel's own inputs leaves its regression on all the others.
        for a in range(terms):
            for b in range(a + 1):
                block[a, b] = means[a * n + c, b * n + c]
        _sweep(block, line)
        for k in tiles(size):
            line[k] = 0
            for term in range(terms):
                line[k] += block[0, term] * means[term * n + c, k]
        for term in range(terms):
            line[term * n + c] = 0
        for i in range(size):
            out[i, c] = line[i]


@seldom_step
def _sweep(matrix: Floats, column: Floats) -> None:
    """From the lower triangle of a definite matrix to the whole of its negated inverse."""
    size = len(matrix)
    for pivot in range(size):
        for i in range(size):
            column[i] = matrix[max(i, pivot), min(i, pivot)]
        per_pivot = 1 / column[pivot]
        for i in range(size):
            factor = column[i] * per_pivot
            for k in tiles(i + 1):
                matrix[i, k] -= factor * column[k]
        for i in range(size):
            matrix[max(i, pivot), min(i, pivot)] = column[i] * per_pivot
        matrix[pivot, pivot] = -per_pivot
    for i in range(size):
        for other in range(i):
            matrix[other, i] = matrix[i, other]


@allocating_step
def _fit_small_regressions(moments: Singles, out: Singles, n: int, p: Any) -> None:
    """In doubles, a tile of them at a time."""
    means = np.empty((len(moments), lanes.WIDTH))
    for j in tiles(3 * n):
        k = lanes.moved(j, -lanes.start(j))
        for pair in range(len(means)):
            means[pair, k] = moments[pair, j]
        per_sample = 1 / max(means[0, k], 1)
        ridge = where(
            lanes.floor((lanes.indices(j) + 0.5) / n) == at.TEMPORAL, p.ridge, p.spread_ridge
        )
        for pair in range(len(means)):
            means[pair, k] *= per_sample
        means[0, k], load = _CONSTANT, (at.TARGET + 1) * per_sample
        for a in range(1, at.TARGET):
            mean_square, mean = means[_pair(a, a), k], means[_pair(a, 0), k]
            means[_pair(a, a), k] = _with_ridge(mean_square, mean, ridge, load, p)
        _solve(means, k)
        first = lanes.start(j)
        for place in range(first, min(first + lanes.WIDTH, 3 * n)):
            for b in range(at.INPUTS if moments[0, place] >= _FEWEST else 0):
                out[place // n, b, place % n] = means[_pair(at.TARGET, b), place - first]


@step
def _solve(means: Floats, k: Any) -> None:
    """By Gaussian elimination of a lower triangle. The weights end up in its last row."""
    for pivot in range(at.TARGET):
        per_pivot = 1 / means[_pair(pivot, pivot), k]
        for a in range(at.TARGET, pivot, -1):  # upwards, so that each reads unscaled rows
            factor = means[_pair(a, pivot), k] * per_pivot
            for b in range(pivot + 1, a + 1):
                means[_pair(a, b), k] -= factor * means[_pair(b, pivot), k]
            means[_pair(a, pivot), k] = factor
    for b in range(at.TARGET - 1, -1, -1):
        weight = means[_pair(at.TARGET, b), k]
        for a in range(b + 1, at.TARGET):
            weight -= means[_pair(a, b), k] * means[_pair(at.TARGET, a), k]
        means[_pair(at.TARGET, b), k] = weight


@step
def _with_ridge(mean_square: Any, mean: Any, ridge: Any, inputs_a_sample: Any, p: Any) -> Any:
    variance = max(mean_square - square(mean), 0)
    return mean_square + variance * (ridge + p.shrinkage * inputs_a_sample) + 3e-5


@step
def _measure_wear(own: State, setup: Setup, n: int) -> None:
    """Wear is the mean error that a device's first relations make on what it has learned since."""
    reference, count = own.reference_weights, max(own.sums[-1], 1)
    if not own.device[at.HAS_REFERENCE]:
        own.device[at.HAS_REFERENCE] = count >= _capacity(setup) / 2 and not setup.is_training
        for i in range(len(reference) if own.device[at.HAS_REFERENCE] else 0):
            for c in range(n):
                reference[i, c] = own.relation_weights[i, c]
        return
    for c in range(n):
        implied = 0.0
        for i in range(len(reference)):
            implied += reference[i, c] * own.sums[i]
        wear = abs(usual(own, c) - implied / count) - EXTRAPOLATION * abs(implied / count)
        wear *= setup.weights[DRIFT, c] / max(setup.statistics[DRIFT].weight, 1e-9)
        if wear >= own.channel[at.WEAR_LIMIT, c]:
            own.channel[at.WEAR_LIMIT, c], own.channel[at.WORN, c] = 2 * wear, 1


@step
def _forget(own: State, setup: Setup) -> None:
    count = max(own.sums[-1], 1)
    own.device[at.DUE] = min(at.REFIT_EVERY, max(_FEWEST, count / 4))
    kept = min(_capacity(setup) / count, 1.0)
    _scale(own.sums, kept)
    _scale(own.moments, kept)
    _scale(own.value_counts, kept)
    # Until the memory is full, what was measured with the first, poor heads fades faster.
    fading = _EARLY_FADING * min(at.REFIT_EVERY / count, 0.25)
    _scale(own.small_moments, kept if kept < 1 else 1 - fading)


@step
def _capacity(setup: Setup) -> Any:
    """The samples that are remembered."""
    return min(setup.parameters.samples, setup.parameters.memory / setup.period)


@step
def _pair(a: int, b: int) -> int:
    """Its place in a lower triangle."""
    return (a * (a + 1) >> 1) + b


@step
def _row_length(row: int) -> int:
    """Of a row of `moments`."""
    return (row | (lanes.WIDTH - 1)) + 1


@step
def _scale(values: Singles, factor: float) -> None:
    for i in range(values.size):
        values.flat[i] *= f4(factor)
