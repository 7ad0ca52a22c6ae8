"""The two heads that predict each channel.

The relation head reads the other channels. The temporal head reads that prediction, the channel's
own past and the encoder's forecast. Each also predicts the spread of its error.
"""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.rows import Singles
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.lanes import tiles, where
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import (
    DAY,
    FORECAST,
    FORECAST_HALF_WIDTH,
    HALF_WIDTH,
    INPUT_LIMIT,
    NEXT_FORECAST,
    NEXT_LOG_SPREAD,
    RELATION,
    RELATION_ERROR,
    ROUNDING,
    SETTLING,
    TEMPORAL_ERROR,
    VALUES,
    Batch,
    Setup,
    Z,
    beyond,
    change_of_context,
    channels,
    clip,
    context_novelty,
    is_known,
    is_usable,
    usual,
)
from edgead.explain.jit import step

_FAST, _SLOW = f4(0.2), f4(0.03)
"""The intervals of the two moving averages that the heads read."""
_GUESS_LIMIT = f4(6)
_LAG = f4(0.05)
"""The share of a sudden change of context by which the others may lead or lag it."""
EXTRAPOLATION = 0.25
"""The share of a move with the others by which a learned relation may honestly be off."""


@step
def read(own: State, batch: Batch, row: int) -> None:
    """Fill in the clock and the values that the heads read."""
    channel, time, clock = own.channel, batch.wall_clocks[row], batch.clock
    clock[:], clock[-1] = 0, 1
    if np.isfinite(time):
        days = np.floor(time / DAY)
        angle = f4(2 * np.pi * (time - days * DAY) / DAY)
        clock[0], clock[1] = np.sin(angle), np.cos(angle)
        for k in (2, 4):  # the next harmonic
            clock[k] = clock[k - 2] * clock[1] + clock[k - 1] * clock[0]
            clock[k + 1] = clock[k - 1] * clock[1] - clock[k - 2] * clock[0]
        clock[-2] = (int(days) + 3) % 7 >= 5  # the weekend
    for j in tiles(channels(batch)):
        value = clip(batch.work[Z, j], INPUT_LIMIT)
        batch.work[VALUES, j] = value = where(is_usable(own, batch, j), value, channel[at.LAST, j])
        if own.device[at.SINCE_GAP] == 1:
            for field in range(at.LAST, at.RESIDUAL):
                channel[field, j] = value
            channel[at.RESIDUAL, j] = 0


@step
def predict_from_others(own: State, batch: Batch) -> None:
    """A missing or isolated value is replaced by its prediction, so that it blames no other."""
    x, weights, work, n = batch.inputs, own.relation_weights, batch.work, channels(batch)
    size = len(weights)
    for sweep in range(2):
        # A term's last tile runs into the next term, which is written after it.
        for term in range((size - at.CLOCK) // n):
            for j in tiles(n):
                x[lanes.moved(j, term * n)] = _term(own, term, j, work[VALUES, j])
        for k in tiles(at.CLOCK):
            x[lanes.moved(k, size - at.CLOCK)] = batch.clock[k]
        for first in range(0, size, lanes.WIDTH):
            for j in tiles(n):
                part = lanes.full(0)
                for i in range(lanes.WIDTH):  # `x` ends in zeros
                    part += x[first + i] * weights[min(first + i, size - 1), j]
                work[RELATION, j] = work[RELATION, j] + part if first else part
        is_whole = True
        for j in tiles(n if sweep == 0 else 0):
            is_replaced = ~is_usable(own, batch, j)
            if lanes.any_of(is_replaced):
                guess = usual(own, j) + clip(work[RELATION, j] - usual(own, j), _GUESS_LIMIT)
                work[VALUES, j], is_whole = where(is_replaced, guess, work[VALUES, j]), False
        if is_whole:
            return


@step
def _term(own: State, term: int, j: Any, value: Any) -> Any:
    """One of the TERMS that the relation head reads of a channel."""
    if term == 0:
        return value
    if term <= 3:
        return own.channel[at.FAST if term == 1 else at.LAST if term == 2 else at.SLOW, j]
    return value / lanes.sqrt(0.25 + value * value) if term == 4 else abs(value)


@step
def predict_from_past(own: State, setup: Setup, batch: Batch, row: int) -> None:
    """Leaves both heads' errors over their spreads, and the small regressions' targets."""
    channel, u, work, clock = own.channel, batch.small_inputs, batch.work, batch.clock
    found, past, gap = batch.found, at.TEMPORAL, gap_weight(own)
    extrapolation = f4(2 * EXTRAPOLATION) * context_novelty(own, setup, batch)
    extrapolation += _LAG * change_of_context(own, setup, batch)
    slowness = np.sqrt(max(batch.intervals[row], f4(1)))
    for j in tiles(channels(batch)):
        relation, last, residual = work[RELATION, j], channel[at.LAST, j], channel[at.RESIDUAL, j]
        u[0, past, j], u[1, past, j], u[2, past, j] = 1, relation, residual
        u[3, past, j], u[4, past, j] = last, channel[at.BEFORE, j]
        u[5, past, j], u[6, past, j] = channel[at.FAST, j], channel[at.SLOW, j]
        u[7, past, j], u[8, past, j] = abs(last), channel[at.FORECAST, j]
        found[FORECAST, j] = forecast = _regress(own, batch, past, j)
        change = lanes.sqrt(min(abs(relation - last + residual), 1))
        # What is known only to within its scale, as on a schedule, is judged no finer.
        least = where(work[ROUNDING, j] < 1, setup.least_spreads[j], 1)
        # A break must end no alarm.
        gap_spread = where(channel[at.ALARM_ROWS, j] == 0, setup.parameters.gap_spread * gap, 0)
        for head in range(at.RELATION_SPREAD, at.TEMPORAL_SPREAD + 1):
            is_temporal = head == at.TEMPORAL_SPREAD
            centre, widening = (forecast, slowness) if is_temporal else (relation, f4(1))
            place = clip(centre, 4)
            u[0, head, j], u[1, head, j], u[2, head, j], u[7, head, j] = (
                1,
                place,
                abs(place),
                change,
            )
            for k in range(4):
                u[3 + k, head, j] = clock[k]
            u[8, head, j] = channel[at.LOG_SPREAD, j] if is_temporal else lanes.full(clock[-2])
            spread = widening * lanes.exp(min(_regress(own, batch, head, j), 3))
            spread += least / 2 + extrapolation
            if is_temporal:
                spread += gap_spread * (abs(own.small_weights[past, 6, j]) + gap / 3)
            elif gap > 1e-4:
                spread += gap_spread * _reliance_on_past(own.relation_weights, channels(batch), j)
            error = where(is_known(batch, j), work[Z, j] - centre, 0)
            u[at.TARGET, head, j] = abs(error) / widening + least
            scaled = beyond(error, work[ROUNDING, j]) / spread
            if is_temporal:
                u[at.TARGET, past, j] = forecast + clip(error, 16 * spread)
                found[FORECAST_HALF_WIDTH, j] = spread
                work[TEMPORAL_ERROR, j] = scaled * (own.device[at.SINCE_GAP] > SETTLING)
            else:
                found[HALF_WIDTH, j], work[RELATION_ERROR, j] = spread, scaled


@step
def _reliance_on_past(weights: Singles, n: int, j: Any) -> Any:
    found = lanes.full(0)
    for i in range(n, len(weights) - at.CLOCK):
        found += abs(weights[i, j])
    return min(found, 1)


@step
def _regress(own: State, batch: Batch, head: int, j: Any) -> Any:
    found = lanes.full(0)
    for k in range(at.INPUTS):
        found += own.small_weights[head, k, j] * batch.small_inputs[k, head, j]
    return found


@step
def remember(own: State, batch: Batch) -> None:
    channel, work = own.channel, batch.work
    first = f4(1 / own.device[at.SINCE_GAP])
    fast, slow = max(_FAST, first), max(_SLOW, first)
    for j in tiles(channels(batch)):
        value = work[VALUES, j]
        channel[at.BEFORE, j], channel[at.LAST, j] = channel[at.LAST, j], value
        channel[at.FAST, j] += fast * (value - channel[at.FAST, j])
        channel[at.SLOW, j] += slow * (value - channel[at.SLOW, j])
        channel[at.RESIDUAL, j] = value - work[RELATION, j]
        channel[at.FORECAST, j] = where(channel[at.ISOLATED, j] > 0, value, work[NEXT_FORECAST, j])
        channel[at.LOG_SPREAD, j] = min(max(work[NEXT_LOG_SPREAD, j], -5), 2)


@step
def gap_weight(own: State) -> Any:
    """From 1 to 0. After a break the moving averages are guesses, like all that rests on them."""
    return np.exp(-_SLOW * f4(min(own.device[at.SINCE_GAP], 1000)))
