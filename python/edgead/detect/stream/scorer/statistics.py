"""Each channel's statistics, and the history that they are judged against."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.lanes import tiles, where
from edgead.detect.stream.scorer.learning import bin_of
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import (
    DAY,
    EXCESS,
    INPUT_LIMIT,
    IS_NORMAL,
    POOLED,
    RELATION,
    RELATION_ERROR,
    ROUNDING,
    RUNS,
    SETTLING,
    TEMPORAL_ERROR,
    VALUES,
    Batch,
    Setup,
    Z,
    argmax,
    beyond,
    change_of_context,
    channels,
    clip,
    context_novelty,
    first_least,
    is_known,
    is_nan,
    outside,
    square,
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
def is_gross(own: State, setup: Setup, batch: Batch, j: Any, threshold: Any) -> Any:
    """Whether a value is, all by itself, far from what the others imply."""
    size = abs(batch.work[RELATION_ERROR, j]) * setup.weights[names.RELATION, j]
    return size > own.baselines[at.SPAN, names.RELATION, j] * (setup.parameters.gross * threshold)


@step
def usual_peak(own: State, kind: int, j: Any, spans: Any) -> Any:
    return own.baselines[at.MEAN, kind, j] + spans * own.baselines[at.SPAN, kind, j]


@step
def _is_kept_out(own: State, batch: Batch, row: int, j: Any) -> Any:
    return own.channel[at.ISOLATED, j] + verdict_on(batch, row, j) > 0


@step
def _smoothed(own: State, setup: Setup, kind: int, field: int, j: Any, sample: Any) -> Any:
    """Moves a statistic's average towards a sample that is not NaN, and returns it."""
    change = setup.statistics[kind].alpha * (sample - own.channel[field, j])
    own.channel[field, j] += where(is_nan(sample), 0, change)
    return own.channel[field, j]


@step
def measure_errors(own: State, setup: Setup, batch: Batch, row: int, threshold: Any) -> None:
    p, channel, statistics, work = setup.parameters, own.channel, batch.statistics, batch.work
    spans = _LARGEST_INPUT * (p.threshold if setup.is_training else threshold)
    is_pooled = own.device[at.SINCE_GAP] > SETTLING and not context_novelty(own, setup, batch)
    least_spread = p.least_spread * (1 + change_of_context(own, setup, batch))
    for j in tiles(channels(batch)):
        known, error, temporal = (
            is_known(batch, j),
            work[RELATION_ERROR, j],
            work[TEMPORAL_ERROR, j],
        )
        # An isolated channel has stand-ins for a past, whose errors would keep its alarm up.
        excess = abs(beyond(error, usual_peak(own, names.RELATION, j, 1)))
        temporal = abs(where(channel[at.ISOLATED, j] > 0, clip(temporal, excess), temporal))
        statistics[names.SPIKE, j], statistics[names.RELATION, j] = temporal, abs(error)
        for kind, field, sample in (
            (names.SHIFT, at.SHIFT_MEAN, error),
            (names.DRIFT, at.DRIFT_MEAN, error - channel[at.DRIFT_BASE, j]),
            (names.NOISE, at.NOISE_MEAN, temporal),
        ):
            bounded = where(known, clip(sample, usual_peak(own, kind, j, spans)), np.nan)
            statistics[kind, j] = known * abs(_smoothed(own, setup, kind, field, j, bounded))
        _smoothed(own, setup, names.SHIFT, at.BIAS, j, work[Z, j] - work[RELATION, j])
        follows = known & ~_is_kept_out(own, batch, row, j)
        channel[at.DRIFT_BASE, j] += follows * _BASE_ALPHA * channel[at.DRIFT_MEAN, j]
        # A slow average that the fast one no longer bears out is of a fault that is over.
        lately = _DRIFT_CAP * abs(channel[at.SHIFT_MEAN, j] - channel[at.DRIFT_BASE, j])
        statistics[names.DRIFT, j] = min(statistics[names.DRIFT, j], lately)

        part = square(beyond(work[Z, j] - channel[at.FORECAST, j], work[ROUNDING, j]))
        part /= channel[at.ERROR_SIZE, j] + square(where(work[ROUNDING, j] < 1, least_spread, 1))
        counts = (setup.weights[names.POOL, j] > 0) & (channel[at.ALARM_ROWS, j] <= p.lasting_rows)
        part /= lanes.sqrt(1 + _SATURATION * part)
        work[POOLED, j] = where(counts & known & is_pooled, part, 0)
    statistics[names.POOL, 0] = np.sqrt(total(work[POOLED]))


@step
def measure_values(own: State, setup: Setup, batch: Batch, row: int, threshold: Any) -> None:
    channel, statistics, work, n = own.channel, batch.statistics, batch.work, channels(batch)
    explained, rare = context_novelty(own, setup, batch), _RARE * own.sums[-1]
    for j in tiles(n):
        z, rounding, known = work[Z, j], work[ROUNDING, j], is_known(batch, j)
        width = max(2, channel[at.HIGHEST, j] - channel[at.LOWEST, j])
        batch.found[EXCESS, j] = excess = max(0, outside(own, j, z) - rounding) / width
        statistics[names.RANGE, j] = max(excess - explained, 0)
        statistics[names.SHAPE, j] = (known & (not explained)) * channel[at.DISTANCE, j]
        statistics[names.FLAT, j] = max(work[RUNS, j], 0)
        statistics[names.MISSING, j] = max(-work[RUNS, j], 0)

        # A gross error is told at once, and must not stay in the shapes when it is over.
        is_wild = (channel[at.ISOLATED, j] > 0) & is_gross(own, setup, batch, j, threshold)
        value = where(known & ~is_wild, clip(z, INPUT_LIMIT), work[VALUES, j])
        channel[at.STRETCH, j] += setup.varies[j] * value
        count, lower, higher = (
            _count_at(own, j, value),
            _count_at(own, j, value - rounding),
            _count_at(own, j, value + rounding),
        )
        count = where(count < 10 * rare, max(count, max(lower, higher)), count)
        rarity = rare / (rare + count + 1e-9) * ((rounding < 1) & (not explained))
        rarity *= setup.varies[j]
        statistics[names.RARITY, j] = _smoothed(own, setup, names.RARITY, at.RARITY_MEAN, j, rarity)


@step
def _count_at(own: State, j: Any, value: Any) -> Any:
    rows = min(lanes.indices(j), len(own.value_counts) - 1)
    return lanes.take(own.value_counts, at.BINS * rows + max(0, bin_of(value)))


@step
def measure_phases(own: State, setup: Setup, batch: Batch, row: int) -> None:
    """How long a channel has been low or high, beside the times that it has been so before."""
    channel, since_gap, interval = own.channel, own.device[at.SINCE_GAP], batch.intervals[row]
    for j in tiles(channels(batch)):
        z, lowest, is_high = batch.work[Z, j], channel[at.TROUGH, j], channel[at.PHASE, j] > 0
        edge = lowest + where(is_high, _LOW, _HIGH) * (usual(own, j) - lowest)
        switches, time = where(is_high, z < edge, z > edge), channel[at.DWELL_TIME, j]
        # A phase whose beginning was not seen says nothing.
        ends = switches & (time > 0) & (time < (since_gap - 1) * interval)
        if lanes.any_of(ends):
            _end_phases(own, setup, j, ends, verdict_on(batch, row, j) > 0)
        channel[at.PHASE, j] = where(switches, ~is_high, is_high)
        time = where(switches | ((since_gap == 1) & (channel[at.ALARM_ROWS, j] == 0)), 0, time)
        channel[at.DWELL_TIME, j] = time + interval * is_known(batch, j)
        batch.statistics[names.CYCLING, j] = channel[at.SHORTNESS, j]
        batch.statistics[names.DWELL, j] = 0
        is_long = time > _of_phase(own, is_high, at.LONGEST, j)
        if lanes.any_of(is_long):
            is_overdue = is_long & _is_foreseeable(own, is_high, j)
            batch.statistics[names.DWELL, j] = where(
                is_overdue, _lateness(own, is_high, j, time), 0
            )
            channel[at.SHORTNESS, j] *= where(is_long, 0.9, 1)


@step
def _of_phase(own: State, is_high: Any, field: int, j: Any) -> Any:
    return where(is_high, own.phases[1, field, j], own.phases[0, field, j])


@step
def _end_phases(own: State, setup: Setup, j: Any, ends: Any, is_kept_out: Any) -> None:
    is_high, time = own.channel[at.PHASE, j] > 0, own.channel[at.DWELL_TIME, j]
    count, mean = _of_phase(own, is_high, at.COUNT, j), _of_phase(own, is_high, at.LOG_MEAN, j)
    variance = _of_phase(own, is_high, at.LOG_VARIANCE, j)
    longest = _of_phase(own, is_high, at.LONGEST, j)
    deviation, spread = lanes.log(time) - mean, lanes.sqrt(variance)
    is_regular = (count >= _FEWEST_PHASES) & (spread < _REGULAR)
    shortness = where(is_regular, min(max(-deviation / (spread + 0.15), 0), 8), 0)
    _smoothed(own, setup, names.CYCLING, at.SHORTNESS, j, where(ends, shortness, np.nan))

    is_alarmed, count = own.channel[at.ALARM_ROWS, j] > 0, min(count + 1, _PHASES_KEPT)
    fading = max(1 - time * (setup.period / setup.parameters.memory), 0.9)
    longest = where(is_alarmed, max(longest, min(time, 1.5 * longest)), max(longest * fading, time))
    for field, value in (
        (at.COUNT, count),
        (at.LOG_MEAN, mean + deviation / count),
        (at.LOG_VARIANCE, variance + (square(deviation) * (1 - 1 / count) - variance) / count),
        (at.LONGEST, longest),
    ):
        learns = ends & ~is_kept_out & (~is_alarmed | (field == at.LONGEST))
        own.phases[0, field, j] = where(learns & ~is_high, value, own.phases[0, field, j])
        own.phases[1, field, j] = where(learns & is_high, value, own.phases[1, field, j])


@step
def _is_foreseeable(own: State, is_high: Any, j: Any) -> Any:
    """The quiet between stray spikes is no rest, and may last for ever."""
    is_regular = _of_phase(own, is_high, at.LOG_VARIANCE, j) < _FORESEEABLE**2
    has_runs = is_high | (own.phases[1, at.LOG_MEAN, j] > np.log(1.8))
    return (_of_phase(own, is_high, at.COUNT, j) >= _FEWEST_PHASES) & is_regular & has_runs


@step
def _lateness(own: State, is_high: Any, j: Any, time: Any) -> Any:
    """Where times differ widely, one longer than all before it is still no surprise."""
    spread = lanes.sqrt(max(_of_phase(own, is_high, at.LOG_VARIANCE, j), 0))
    plausible = lanes.exp(_of_phase(own, is_high, at.LOG_MEAN, j) + _DEVIATIONS * spread)
    longest = max(_of_phase(own, is_high, at.LONGEST, j), plausible) + 1
    return max(time / longest - 1, 0) / min(_PUNCTUAL + 2 * spread, 1)


@step
def match_shapes(own: State, setup: Setup, batch: Batch, row: int) -> None:
    """How far each channel's latest window is from the nearest that it has shown before."""
    channel, now = own.channel, f4(own.device[at.ROWS] // at.STRIDE)
    unit = f4(at.SHAPE_STEPS * np.sqrt(at.SEGMENTS))
    for place, c in enumerate(setup.shaped):
        recent, shapes, matched = own.recent[place], own.shapes[place], own.last_matched[place]
        for k in range(at.SEGMENTS - 1):
            recent[k] = recent[k + 1]
        recent[-1] = clip(channel[at.STRETCH, c] * f4(at.SHAPE_STEPS / at.STRIDE), f4(127))
        channel[at.STRETCH, c] = 0
        if own.device[at.SINCE_GAP] < at.SEGMENTS * at.STRIDE:
            continue
        any_least, least, places = lanes.full(np.inf), lanes.full(np.inf), lanes.full(0)
        for m in tiles(len(matched)):
            squares = lanes.full(0)
            for k in range(at.SEGMENTS):
                squares += square(shapes[k, m] - recent[k])
            squares = where(matched[m] > 0, squares, np.inf)
            any_least = min(any_least, squares)
            # One that overlaps this window is not yet the past.
            squares = where(matched[m] <= now, squares, np.inf)
            least, places = min(least, squares), where(squares < least, lanes.indices(m), places)
        distance, nearest = first_least(least, places)
        if distance < np.inf:
            channel[at.DISTANCE, c], matched[nearest] = np.sqrt(distance) / unit, now
        alike = _NOVELTY * own.baselines[at.MEAN, names.SHAPE, c] * unit + at.SEGMENTS**0.5
        if lanes.least_of(any_least) > square(alike) and not _is_kept_out(own, batch, row, c):
            oldest = argmax(matched, setup.kept_shapes, -1)
            for k in range(at.SEGMENTS):
                shapes[k, oldest] = np.rint(recent[k])
            matched[oldest] = now + at.SEGMENTS


@step
def block_length(own: State, setup: Setup) -> Any:
    """A day, unless that has few rows; or a share of a young device's life."""
    longest = max(DAY / setup.period, _LONGEST_BLOCK)
    return max(min(own.device[at.ROWS] / setup.parameters.first_blocks, longest), _SHORTEST_BLOCK)


@step
def record(own: State, setup: Setup, batch: Batch, row: int) -> None:
    """Add the row's normal channels to the present block, which may end with it."""
    channel, baselines = own.channel, own.baselines
    is_trusted = setup.is_training or batch.statuses[row] == CALIBRATING
    bound = f4(1e6) if is_trusted else setup.parameters.bound
    for j in tiles(channels(batch)):
        z, is_normal = batch.work[Z, j], batch.work[IS_NORMAL, j] > 0
        for kind in range(names.POOL + 1):
            value = is_normal * min(batch.statistics[kind, j], usual_peak(own, kind, j, bound))
            baselines[at.SUM, kind, j] += value
            baselines[at.PEAK, kind, j] = max(baselines[at.PEAK, kind, j], value)
        is_first = is_normal & (channel[at.COUNTED, j] == 0)
        channel[at.COUNTED, j] += is_normal
        shown = where(is_normal & (is_trusted | (channel[at.ALARM_ROWS, j] == 0)), z, np.nan)
        low, high = channel[at.BLOCK_LOWEST, j], channel[at.BLOCK_HIGHEST, j]
        channel[at.BLOCK_LOWEST, j] = where(is_first | is_nan(low), shown, min(low, shown))
        channel[at.BLOCK_HIGHEST, j] = where(is_first | is_nan(high), shown, max(high, shown))
    own.device[at.BLOCK_ROWS] += 1
    if own.device[at.BLOCK_ROWS] >= block_length(own, setup):
        # A flat line counts once it has ended. Short blocks would learn it as fast as it grows.
        for c in range(0 if is_trusted else channels(batch)):
            flat = baselines[:, names.FLAT, c]
            if batch.statistics[names.FLAT, c] >= flat[at.PEAK] > 0:
                flat[at.PEAK] = flat[at.MEAN] + flat[at.SPAN]
                flat[at.SUM] = flat[at.MEAN] * channel[at.COUNTED, c]
        _end_block(own, setup, not batch.is_scaled[row])


@step
def widen_for_accepted(own: State, batch: Batch) -> None:
    """Whatever a channel does just after `accept` becomes its usual peak."""
    channel, baselines, z = own.channel, own.baselines, batch.work[Z]
    for c in range(channels(batch) if total(channel[at.ACCEPTED_ROWS]) else 0):
        if channel[at.ACCEPTED_ROWS, c]:
            channel[at.ACCEPTED_ROWS, c] -= 1
            channel[at.LOWEST, c] = np.fmin(channel[at.LOWEST, c], z[c])
            channel[at.HIGHEST, c] = np.fmax(channel[at.HIGHEST, c], z[c])
            batch.statistics[names.RANGE, c] = 0
            for kind in range(names.POOL):
                rise = batch.statistics[kind, c] - baselines[at.MEAN, kind, c]
                baselines[at.SPAN, kind, c] = max(baselines[at.SPAN, kind, c], rise)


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
    for c in range(channel.shape[1]):
        counted, low, high = (
            channel[at.COUNTED, c],
            channel[at.BLOCK_LOWEST, c],
            channel[at.BLOCK_HIGHEST, c],
        )
        if counted == 0:
            continue
        share = alpha * counted / rows
        for kind in range(names.POOL + 1):
            mean, span = baselines[at.MEAN, kind, c], baselines[at.SPAN, kind, c]
            peak = mean + span + share * (baselines[at.PEAK, kind, c] - mean - span)
            if kind == names.FLAT:  # a long flat line may come only once a week
                peak = max(peak, baselines[at.PEAK, kind, c])
            baselines[at.MEAN, kind, c] += share * (baselines[at.SUM, kind, c] / counted - mean)
            least = setup.statistics[kind].least_span
            baselines[at.SPAN, kind, c] = max(peak - baselines[at.MEAN, kind, c], least)
        if not np.isnan(low):
            trough = channel[at.TROUGH, c] if channel[at.TROUGH, c] <= usual(own, c) else low
            channel[at.TROUGH, c] = trough + share * clip(low - trough, usual(own, c) - trough)
            lowest, highest = channel[at.LOWEST, c], channel[at.HIGHEST, c]
            channel[at.LOWEST, c] = np.fmin(lowest + min(fading, 1) * (low - lowest), low)
            channel[at.HIGHEST, c] = np.fmax(highest + min(fading, 1) * (high - highest), high)
    baselines[at.SUM :], channel[at.COUNTED, :] = 0, 0
