"""Each channel's statistics, and the history that they are judged against."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.heads import bin_of
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import (
    DAY,
    EXCESS,
    INPUT_LIMIT,
    IS_NORMAL,
    POOLED,
    RELATION,
    RELATION_ERROR,
    SETTLING,
    TEMPORAL_ERROR,
    VALUES,
    Block,
    Setup,
    argmax,
    beyond,
    change_of_context,
    clip,
    context_novelty,
    outside,
    total,
    usual,
    verdict_on,
)
from edgead.explain.jit import seldom_step, step

_BASE_ALPHA = f4(0.004)
"""Of the average that a drift is measured from."""
_DRIFT_CAP = f4(0.8)
_LARGEST_INPUT = f4(2)
"""In thresholds. Unbounded, one wild value would take hundreds of rows to fade from an average."""
_RARE = f4(0.004)
"""The share of the samples in a bin at which its values count as half rare."""
_NOVELTY = 0.7
"""A shape is kept if it is this share of the usual distance from all that are kept."""
_SATURATION = f4(0.03)
"""In the pool, many wrong channels outweigh one wild one."""
_LOW, _HIGH = f4(0.35), f4(0.7)
"""Where a phase begins, as a share of the way from a channel's lowest value to its mean."""
_FEWEST_PHASES, _PHASES_KEPT = 12, 200
_REGULAR, _FORESEEABLE = 0.5, 0.8
"""How much the logarithms of a phase's times may vary, for a short or a long one to tell."""
_DEVIATIONS = 4
_PUNCTUAL = 0.3
"""The share of the usual margin that a phase gets if its times never vary."""
_SHORTEST_BLOCK, _LONGEST_BLOCK = 24, 240


@step
def is_gross(own: State, setup: Setup, block: Block, j: int, threshold: Any) -> bool:
    """Whether a value is, all by itself, far from what the others imply."""
    size = abs(block.work[RELATION_ERROR, j]) * setup.weights[names.RELATION, j]
    return bool(
        size >= own.baselines[at.SPAN, names.RELATION, j] * setup.parameters.gross * threshold
    )


@step
def _is_kept_out(own: State, block: Block, row: int, j: int) -> bool:
    return bool(own.channel[at.ISOLATED, j] + verdict_on(block, row, j))


@step
def measure_errors(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> None:
    p, channel, statistics, work = setup.parameters, own.channel, block.statistics, block.work
    half_width = _LARGEST_INPUT * (p.threshold if setup.is_training else threshold)
    z, is_settled = block.z[row], own.device[at.SINCE_GAP] > SETTLING
    # A isolated channel has stand-ins for a past, whose errors would keep its alarm up for ever.
    for j in range(len(z) if total(channel[at.ISOLATED]) else 0):
        peak = own.baselines[at.MEAN, names.RELATION, j] + own.baselines[at.SPAN, names.RELATION, j]
        if channel[at.ISOLATED, j]:
            work[TEMPORAL_ERROR, j] = clip(
                work[TEMPORAL_ERROR, j], abs(beyond(work[RELATION_ERROR, j], peak))
            )
    for kind, field in (
        (names.SHIFT, at.SHIFT_MEAN),
        (names.DRIFT, at.DRIFT_MEAN),
        (names.NOISE, at.NOISE_MEAN),
    ):
        alpha, is_size = setup.statistics[kind].alpha, kind == names.NOISE
        for j in range(len(z)):
            bound = own.baselines[at.MEAN, kind, j] + half_width * own.baselines[at.SPAN, kind, j]
            sample = abs(work[TEMPORAL_ERROR, j]) if is_size else work[RELATION_ERROR, j]
            sample -= channel[at.DRIFT_BASE, j] * f4(kind == names.DRIFT)
            known = f4(z[j] == z[j])
            channel[field, j] += known * alpha * (clip(sample, bound) - channel[field, j])
            statistics[kind, j] = known * abs(channel[field, j])
    is_familiar, change = not context_novelty(own, setup, z), change_of_context(own, setup, block)
    for j in range(len(z)):
        known = f4(z[j] == z[j])
        bias = z[j] - work[RELATION, j] if known else channel[at.BIAS, j]
        channel[at.BIAS, j] += setup.statistics[names.SHIFT].alpha * (bias - channel[at.BIAS, j])
        is_trusted = known * f4(not _is_kept_out(own, block, row, j))
        channel[at.DRIFT_BASE, j] += is_trusted * _BASE_ALPHA * channel[at.DRIFT_MEAN, j]
        # A slow average that the fast one no longer bears out is of a fault that is over.
        lately = _DRIFT_CAP * abs(channel[at.SHIFT_MEAN, j] - channel[at.DRIFT_BASE, j])
        statistics[names.DRIFT, j] = min(statistics[names.DRIFT, j], lately)
        statistics[names.SPIKE, j] = abs(work[TEMPORAL_ERROR, j])
        statistics[names.RELATION, j] = abs(work[RELATION_ERROR, j])
        error = z[j] - channel[at.FORECAST, j] if known and is_settled else f4(0)
        square = beyond(error, block.rounding[row, j]) ** 2
        least = p.least_spread * (1 + change) if block.rounding[row, j] < 1 else f4(1)
        square /= channel[at.ERROR_SIZE, j] + least**2
        square *= f4(setup.weights[names.POOL, j] > 0 and is_familiar)
        square *= f4(channel[at.ALARM_ROWS, j] <= p.lasting_rows)
        work[POOLED, j] = square / np.sqrt(f4(1) + _SATURATION * square)
    statistics[names.POOL, 0] = np.sqrt(total(work[POOLED]))


@step
def measure_values(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> None:
    channel, statistics, z, runs = own.channel, block.statistics, block.z[row], block.runs[row]
    excess, alpha = block.findings[row, EXCESS], setup.statistics[names.RARITY].alpha
    for j in range(len(z)):
        width = channel[at.HIGHEST, j] - channel[at.LOWEST, j]
        distance = max(outside(own, j, z[j]) - block.rounding[row, j], f4(0))
        excess[j] = distance / (width if width > 2 else f4(2))
    explained = context_novelty(own, setup, z)
    rare = _RARE * own.moments[-1, -1]
    for j in range(len(z)):
        known = f4(z[j] == z[j])
        statistics[names.RANGE, j] = max(excess[j] - explained, f4(0))
        statistics[names.SHAPE, j] = known * channel[at.DISTANCE, j] * f4(not explained)
        statistics[names.FLAT, j] = max(runs[j], f4(0))
        statistics[names.MISSING, j] = max(-runs[j], f4(0))
    for j in setup.shaped:
        value = block.work[VALUES, j]
        # A gross error is told at once, and must not stay in the shapes when it is over.
        if z[j] == z[j] and not (
            channel[at.ISOLATED, j] and is_gross(own, setup, block, j, threshold)
        ):
            value = clip(z[j], INPUT_LIMIT)
        channel[at.STRETCH, j] += value
        count, rounding = own.value_counts[j, bin_of(value)], block.rounding[row, j]
        if count < 10 * rare:
            for neighbour in (value - rounding, value + rounding):
                count = max(count, own.value_counts[j, bin_of(neighbour)])
        rarity = rare / (rare + count + f4(1e-9)) * f4(not explained and rounding < 1)
        channel[at.RARITY_MEAN, j] += alpha * (rarity - channel[at.RARITY_MEAN, j])
        statistics[names.RARITY, j] = channel[at.RARITY_MEAN, j]


@step
def measure_phases(own: State, setup: Setup, block: Block, row: int) -> None:
    """How long a channel has been low or high, beside the times that it has been so before."""
    channel, z, unbroken = own.channel, block.z[row], own.device[at.SINCE_GAP]
    for j in range(len(z)):
        lowest, is_high = channel[at.TROUGH, j], channel[at.PHASE, j] > 0
        edge = lowest + (_LOW if is_high else _HIGH) * (usual(own, j) - lowest)
        past, time = own.phases[j, int(is_high)], channel[at.DWELL_TIME, j]
        if z[j] < edge if is_high else z[j] > edge:
            if 0 < time < (unbroken - 1) * block.intervals[row]:  # else its beginning was not seen
                _end_phase(own, setup, j, past, time, verdict_on(block, row, j) > 0)
            channel[at.PHASE, j], time = not is_high, f4(0)
        elif unbroken == 1 and not channel[at.ALARM_ROWS, j]:
            time = f4(0)
        channel[at.DWELL_TIME, j] = time + block.intervals[row] * f4(z[j] == z[j])
        block.statistics[names.CYCLING, j] = channel[at.SHORTNESS, j]
        is_overdue = time > past[at.LONGEST] and _is_foreseeable(own.phases[j], int(is_high))
        block.statistics[names.DWELL, j] = _lateness(past, time) if is_overdue else 0
        if time > past[at.LONGEST]:
            channel[at.SHORTNESS, j] *= f4(0.9)


@step
def _end_phase(own: State, setup: Setup, j: int, past: Any, time: Any, is_kept_out: bool) -> None:
    deviation, spread = np.log(time) - past[at.LOG_MEAN], np.sqrt(past[at.LOG_VARIANCE])
    is_regular = past[at.COUNT] >= _FEWEST_PHASES and spread < _REGULAR
    shortness = max(-deviation / (spread + f4(0.15)), 0) if is_regular else 0
    sample = min(shortness, 8) - own.channel[at.SHORTNESS, j]
    own.channel[at.SHORTNESS, j] += setup.statistics[names.CYCLING].alpha * sample
    if is_kept_out:
        return
    if own.channel[at.ALARM_ROWS, j]:
        past[at.LONGEST] = max(past[at.LONGEST], min(time, 1.5 * past[at.LONGEST]))
    else:
        past[at.COUNT] = min(past[at.COUNT] + 1, _PHASES_KEPT)
        past[at.LOG_MEAN] += deviation / past[at.COUNT]
        square = deviation * (np.log(time) - past[at.LOG_MEAN])
        past[at.LOG_VARIANCE] += (square - past[at.LOG_VARIANCE]) / past[at.COUNT]
        fading = max(1 - time * setup.period / setup.parameters.memory, 0.9)
        past[at.LONGEST] = max(past[at.LONGEST] * fading, time)


@step
def _is_foreseeable(phases: Any, phase: int) -> bool:
    """The quiet between stray spikes is no rest, and may last for ever."""
    is_regular = phases[phase, at.LOG_VARIANCE] < _FORESEEABLE**2
    has_runs = phase == 1 or phases[1, at.LOG_MEAN] > np.log(1.8)
    return bool(phases[phase, at.COUNT] >= _FEWEST_PHASES and is_regular and has_runs)


@step
def _lateness(past: Any, time: Any) -> Any:
    """Where times differ widely, one longer than all before it is still no surprise."""
    spread = np.sqrt(max(past[at.LOG_VARIANCE], 0))
    longest = max(past[at.LONGEST], np.exp(past[at.LOG_MEAN] + _DEVIATIONS * spread)) + 1
    return max(time / longest - 1, 0) / min(_PUNCTUAL + 2 * spread, 1)


@seldom_step
def match_shapes(own: State, setup: Setup, block: Block, row: int) -> None:
    """How far each channel's latest window is from the nearest that it has shown before."""
    channel, distances, now = own.channel, block.distances, f4(own.device[at.ROWS] // at.STRIDE)
    for place, j in enumerate(setup.shaped):
        recent, shapes, matched = own.recent[place], own.shapes[place], own.last_matched[place]
        for k in range(at.SEGMENTS - 1):
            recent[k] = recent[k + 1]
        recent[-1] = clip(channel[at.STRETCH, j] * f4(at.SHAPE_STEPS / at.STRIDE), f4(127))
        if own.device[at.SINCE_GAP] < at.SEGMENTS * at.STRIDE:
            continue
        for m in range(len(distances)):
            squares = f4(0)
            for k in range(at.SEGMENTS):
                squares += (f4(shapes[k, m]) - recent[k]) ** 2
            distances[m] = squares
        nearest, least, any_least = -1, f4(np.inf), f4(np.inf)
        for m in range(len(distances)):
            if distances[m] < least and matched[m] > 0:
                any_least = min(any_least, distances[m])
                if matched[m] <= now:  # one that overlaps this window is not yet the past
                    nearest, least = m, distances[m]
        unit = f4(at.SHAPE_STEPS * np.sqrt(at.SEGMENTS))
        if nearest >= 0:
            channel[at.DISTANCE, j], matched[nearest] = np.sqrt(least) / unit, now
        alike = _NOVELTY * own.baselines[at.MEAN, names.SHAPE, j] * unit + at.SEGMENTS**0.5
        if np.sqrt(any_least) > alike and not _is_kept_out(own, block, row, j):
            oldest = argmax(matched, -1)
            for k in range(at.SEGMENTS):
                shapes[k, oldest] = round(recent[k])
            matched[oldest] = now + at.SEGMENTS
    channel[at.STRETCH, :] = 0


@step
def block_length(own: State, setup: Setup) -> Any:
    """A day, unless that has few rows; or a share of a young device's life."""
    longest = max(DAY / setup.period, _LONGEST_BLOCK)
    return max(min(own.device[at.ROWS] / setup.parameters.first_blocks, longest), _SHORTEST_BLOCK)


@step
def record(own: State, setup: Setup, block: Block, row: int) -> None:
    """Add the row's normal channels to the present block, which may end with it."""
    channel, baselines, z, is_normal = (
        own.channel,
        own.baselines,
        block.z[row],
        block.work[IS_NORMAL],
    )
    is_trusted = setup.is_training or block.statuses[row] == CALIBRATING
    for kind in range(names.POOL + 1):
        bound = f4(1e6) if is_trusted else setup.parameters.bound
        for j in range(len(z)):
            most = baselines[at.MEAN, kind, j] + bound * baselines[at.SPAN, kind, j]
            value = min(block.statistics[kind, j], most) * is_normal[j]
            baselines[at.SUM, kind, j] += value
            baselines[at.PEAK, kind, j] = max(baselines[at.PEAK, kind, j], value)
    for j in range(len(z)):
        if is_normal[j]:
            if not channel[at.COUNTED, j]:
                channel[at.BLOCK_LOWEST, j] = channel[at.BLOCK_HIGHEST, j] = np.nan
            channel[at.COUNTED, j] += 1
            if is_trusted or not channel[at.ALARM_ROWS, j]:
                channel[at.BLOCK_LOWEST, j] = np.fmin(channel[at.BLOCK_LOWEST, j], z[j])
                channel[at.BLOCK_HIGHEST, j] = np.fmax(channel[at.BLOCK_HIGHEST, j], z[j])
    own.device[at.BLOCK_ROWS] += 1
    if own.device[at.BLOCK_ROWS] >= block_length(own, setup):
        # A flat line counts once it has ended. Short blocks would learn it as fast as it grows.
        for j in range(0 if is_trusted else len(z)):
            flat = baselines[:, names.FLAT, j]
            if block.statistics[names.FLAT, j] >= flat[at.PEAK] > 0:
                flat[at.PEAK] = flat[at.MEAN] + flat[at.SPAN]
                flat[at.SUM] = flat[at.MEAN] * channel[at.COUNTED, j]
        _end_block(own, setup, not block.is_scaled[row])


@step
def widen_for_accepted(own: State, block: Block, row: int) -> None:
    """Whatever a channel does just after `accept` becomes its usual peak."""
    channel, baselines, z = own.channel, own.baselines, block.z[row]
    for j in range(len(z)):
        if channel[at.ACCEPTED_ROWS, j]:
            channel[at.ACCEPTED_ROWS, j] -= 1
            channel[at.LOWEST, j] = np.fmin(channel[at.LOWEST, j], z[j])
            channel[at.HIGHEST, j] = np.fmax(channel[at.HIGHEST, j], z[j])
            block.statistics[names.RANGE, j] = 0
            for kind in range(names.POOL):
                rise = block.statistics[kind, j] - baselines[at.MEAN, kind, j]
                baselines[at.SPAN, kind, j] = max(baselines[at.SPAN, kind, j], rise)


@seldom_step
def _end_block(own: State, setup: Setup, is_rescaling: bool) -> None:
    p, channel, baselines, rows = (
        setup.parameters,
        own.channel,
        own.baselines,
        own.device[at.BLOCK_ROWS],
    )
    own.device[at.BLOCKS] += 1
    own.device[at.BLOCK_ROWS] = 0
    alpha = max(1 / p.blocks, 2 / (own.device[at.BLOCKS] + 2))
    fading = alpha / 2 if is_rescaling else rows * setup.period / p.memory / 2
    for j in range(channel.shape[1]):
        counted, low, high = (
            channel[at.COUNTED, j],
            channel[at.BLOCK_LOWEST, j],
            channel[at.BLOCK_HIGHEST, j],
        )
        if counted == 0:
            continue
        share = alpha * counted / rows
        for kind in range(names.POOL + 1):
            mean, span = baselines[at.MEAN, kind, j], baselines[at.SPAN, kind, j]
            peak = mean + span + share * (baselines[at.PEAK, kind, j] - mean - span)
            if kind == names.FLAT:  # a long flat line may come only once a week
                peak = max(peak, baselines[at.PEAK, kind, j])
            baselines[at.MEAN, kind, j] += share * (baselines[at.SUM, kind, j] / counted - mean)
            least = setup.statistics[kind].least_span
            baselines[at.SPAN, kind, j] = max(peak - baselines[at.MEAN, kind, j], least)
        if not np.isnan(low):
            trough = channel[at.TROUGH, j] if channel[at.TROUGH, j] <= usual(own, j) else low
            channel[at.TROUGH, j] = trough + share * clip(low - trough, usual(own, j) - trough)
            lowest, highest = channel[at.LOWEST, j], channel[at.HIGHEST, j]
            channel[at.LOWEST, j] = np.fmin(lowest + min(fading, 1) * (low - lowest), low)
            channel[at.HIGHEST, j] = np.fmax(highest + min(fading, 1) * (high - highest), high)
    baselines[at.SUM :], channel[at.COUNTED, :] = 0, 0
