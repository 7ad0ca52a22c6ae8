"""The scorer's logic, a row at a time. docs/streams.md tells it in words.

Two heads predict each channel: the relation head from the other channels, and the own-past head
from that, its own past and the encoder's forecast. Their errors, each over its predicted spread,
make the statistics. A statistic's level is its place in its own history, in thresholds. The
channels' levels make the score, the blame and the alarms. Some rows are then learned from.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, WARMING
from edgead.data.rows import Floats, Singles
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.state import State
from edgead.explain.jit import allocating_step, lazy_kernel, step

_DAY = 86_400
_GOLDEN = 0.6180339887498949  # picks samples evenly, and never in step with a cycle
_INPUT_LIMIT, _GUESS_LIMIT, _LONGEST_RUN = f4(30), f4(6), f4(1500)
_LARGEST_ERROR = 5
"""In usual errors, the most that is learned from one."""
_SETTLING = 8
"""Rows after a gap or a restart in which a channel's own past is not to be trusted."""
_FEWEST = 8
"""Samples before a regression or a history is used."""

LEVELS, KINDS, BLAME, EXPECTED, REACH, FORECAST, FORECAST_REACH, ALARMS = range(FINDINGS := 8)
"""What is found for each channel of a row. ALARMS is 1 + the statistic that raised it, or 0."""
ALARMED, CHANGED = 1, 2
"""A row's flags: any channel has an alarm; one has begun, ended or changed its kind."""
VALUES, RELATION, RELATION_ERROR, OWN_ERROR, PRESENT, POOLED = range(WORK := 6)


class Setup(NamedTuple):
    """What is the same for all devices of a model."""

    parameters: Any
    """A record, which `run` takes from an array of one."""
    statistics: Any
    weights: Singles
    """Each channel's: 1, or a state's."""
    least_spreads: Singles
    shaped: Any
    """The channels that vary, and so have shapes."""
    baselines: Singles
    """Each trained device's relation weights."""
    period: float
    threshold: float
    rate: float
    """Allowed for each row."""
    counts_rows: bool
    """Whether that rate is of flagged rows, and not of incidents."""
    trusts_all: bool
    """In training, which has left out the faults already."""


class Block(NamedTuple):
    """Rows that are being scored, and room for the work."""

    slots: Any
    times: Floats
    ages: Any
    statuses: Any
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


def block_for(batch: Any, state: State) -> Block:
    """The arrays of the normaliser's batch, and the scorer's own beside them."""
    rows, channels = batch.z.shape
    return Block(
        batch.slots,
        batch.times,
        batch.ages,
        batch.statuses,
        batch.origins,
        batch.units,
        batch.z,
        batch.runs,
        batch.rounding,
        batch.forecasts,
        labelled=np.zeros(rows, f4),
        scores=np.zeros(rows),
        flags=np.zeros(rows, np.uint8),
        findings=np.zeros((rows, FINDINGS, channels), f4),
        inputs=np.zeros(state.moments.shape[-1], f4),
        small_inputs=np.zeros((3, at.INPUTS + 1, channels), f4),
        statistics=np.zeros((at.POOL + 1, channels), f4),
        work=np.zeros((WORK, channels), f4),
        distances=np.zeros(state.shapes.shape[-1], f4),
    )


@lazy_kernel
def run(arguments: list[tuple[State, Setup, Block]], rows: int) -> None:
    state, setup, block = arguments[0]
    _run(state, Setup(setup.parameters[0], *setup[1:]), block, rows)


@step
def _run(state: State, setup: Setup, block: Block, rows: int) -> None:
    for row in range(rows):
        slot = block.slots[row]
        own = State(
            state.device[slot],
            state.channel[slot],
            state.relation_weights[slot],
            state.small_weights[slot],
            state.scales[slot],
            state.moments[slot],
            state.small_moments[slot],
            state.histories[slot],
            state.recent[slot],
            state.shapes[slot],
            state.last_matched[slot],
        )
        _convert(own, block, row)
        threshold = _begin(own, setup, block, row)
        for attempt in range(2):
            _predict_from_others(own, block, row)
            _predict_from_own_past(own, setup, block, row)
            if attempt or not _finds_culprit(own, setup, block, row, threshold):
                break
        _measure(own, setup, block, row, threshold)
        if own.device[at.ROWS] % at.STRIDE == 0:
            _match_shapes(own, setup, block)
        pool = _judge(own, setup, block, row, threshold)
        _score(own, setup, block, row, max(pool, block.labelled[row]))
        if _is_sample(own, setup, block.statuses[row]):
            _learn(own, setup, block, row, pool)
        _remember(own, setup, block, row)


@step
def _convert(own: State, block: Block, row: int) -> None:
    """From this model's scales to those in which the device has learned."""
    for j in range(block.z.shape[1]):
        gain, offset = own.channel[at.GAIN, j], own.channel[at.OFFSET, j]
        if gain != 1 or offset != 0:
            block.z[row, j] = gain * block.z[row, j] + offset
            block.forecasts[row, j] = gain * block.forecasts[row, j] + offset
            block.rounding[row, j] *= gain
            block.units[row, j] /= gain
            block.origins[row, j] -= offset * block.units[row, j]


@step
def _begin(own: State, setup: Setup, block: Block, row: int) -> Any:
    """Fill in the clock and the values that the heads read. Returns the row's threshold."""
    device, channel, time = own.device, own.channel, block.times[row]
    clock = block.inputs[-at.CLOCK :]
    # After a restart, TIME is negative: rows may have been lost since the checkpoint.
    is_lost = device[at.TIME] < 0 and not abs(time + device[at.TIME]) < 1.5 * setup.period
    if block.ages[row] == 0 or is_lost:
        device[at.UNBROKEN] = 0
    device[at.TIME] = abs(time)
    device[at.ROWS] += 1
    device[at.UNBROKEN] += 1
    clock[:], clock[-1] = 0, 1
    if np.isfinite(time):
        angle = f4(2 * np.pi * (time % _DAY) / _DAY)
        for harmonic in range(3):
            clock[2 * harmonic] = np.sin(f4(harmonic + 1) * angle)
            clock[2 * harmonic + 1] = np.cos(f4(harmonic + 1) * angle)
        clock[-2] = (time // _DAY + 3) % 7 >= 5  # the weekend
    z, values = block.z[row], block.work[VALUES]
    for j in range(len(z)):
        is_usable = z[j] == z[j] and not channel[at.DISTRUSTED, j]
        values[j] = _clip(z[j], _INPUT_LIMIT) if is_usable else channel[at.LAST, j]
        if device[at.UNBROKEN] == 1:
            channel[at.LAST : at.RESIDUAL, j], channel[at.RESIDUAL, j] = values[j], 0
    doubt = 1 + setup.parameters.doubt_rows / device[at.ROWS]
    return f4(setup.threshold * np.exp(device[at.THRESHOLD]) * doubt)


@step
def _predict_from_others(own: State, block: Block, row: int) -> None:
    """A missing or distrusted value is replaced by its prediction, so that it blames no other."""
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
            if z[j] != z[j] or channel[at.DISTRUSTED, j]:
                usual = own.moments[-1, j] / max(own.moments[-1, -1], f4(1))
                values[j], is_whole = usual + _clip(predicted[j] - usual, _GUESS_LIMIT), False
        if is_whole:
            return


@step
def _predict_from_own_past(own: State, setup: Setup, block: Block, row: int) -> None:
    """Leaves both heads' errors over their spreads, and the small regressions' targets."""
    p, channel, u, work = setup.parameters, own.channel, block.small_inputs, block.work
    z, found, clock = block.z[row], block.findings[row], block.inputs[-at.CLOCK :]
    n, past = len(z), u[at.OWN_PAST]
    for j in range(n):
        past[0, j], past[1, j], past[2, j] = 1, work[RELATION, j], channel[at.RESIDUAL, j]
        past[3, j], past[4, j] = channel[at.LAST, j], channel[at.BEFORE, j]
        past[5, j], past[6, j] = channel[at.FAST, j], channel[at.SLOW, j]
        past[7, j] = channel[at.FORECAST, j]
    _regress(own.small_weights[at.OWN_PAST], past, found[FORECAST])
    # After a break the moving averages are guesses, and so is all that rests on them.
    lost_past = f4(np.exp(-p.slow_pace * min(own.device[at.UNBROKEN], 1000)))
    for head in (at.RELATION_SPREAD, at.OWN_SPREAD):
        is_own, inputs = head == at.OWN_SPREAD, u[head]
        centres = found[FORECAST] if is_own else work[RELATION]
        spreads = found[FORECAST_REACH if is_own else REACH]
        for j in range(n):
            inputs[0, j], inputs[1, j] = 1, _clip(centres[j], f4(4))
            inputs[2, j] = abs(inputs[1, j])
            inputs[7, j] = channel[at.LOG_SPREAD, j] if is_own else clock[-2]
        for k in range(4):
            inputs[3 + k, :] = clock[k]
        _regress(own.small_weights[head], inputs, spreads)
        doubt = lost_past**2 if is_own else p.lost_past * lost_past
        errors = work[OWN_ERROR if is_own else RELATION_ERROR]
        for j in range(n):
            least = max(setup.least_spreads[j], block.rounding[row, j])
            spreads[j] = np.exp(min(spreads[j], f4(3))) + least / f4(2)
            spreads[j] += doubt * (channel[at.ALARM_ROWS, j] == 0)  # a break must end no alarm
            error = z[j] - centres[j] if z[j] == z[j] else f4(0)
            errors[j], inputs[-1, j] = error / spreads[j], abs(error) + least
    for j in range(n):
        error = _clip(work[OWN_ERROR, j], f4(16)) * found[FORECAST_REACH, j]
        past[-1, j] = found[FORECAST, j] + error
    if own.device[at.UNBROKEN] <= _SETTLING:
        work[OWN_ERROR, :] = 0


@step
def _finds_culprit(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> bool:
    """Distrusts a value that is grossly wrong at once, before it makes the others look wrong."""
    channel, errors, culprit, most = own.channel, block.work[RELATION_ERROR], -1, f4(0)
    for j in range(len(errors)):
        if _is_gross(own, setup, block, j, threshold) and not channel[at.DISTRUSTED, j]:
            # Of two that disagree, it is the one that the encoder did not foresee.
            surprise = abs(block.z[row, j] - channel[at.FORECAST, j]) * abs(errors[j])
            surprise /= np.sqrt(channel[at.ERROR_SIZE, j] + setup.parameters.least_spread**2)
            if surprise > most:
                culprit, most = j, surprise
    if culprit < 0 or not _can_distrust(own):
        return False
    channel[at.DISTRUSTED, culprit], block.work[VALUES, culprit] = 1, channel[at.LAST, culprit]
    return True


@step
def _is_gross(own: State, setup: Setup, block: Block, j: int, threshold: Any) -> bool:
    span = own.scales[1, names.RELATION, j] * setup.parameters.gross * threshold
    return bool(abs(block.work[RELATION_ERROR, j]) * setup.weights[j] >= span)


@step
def _can_distrust(own: State) -> bool:
    """With most channels distrusted, the guesses would rest on guesses and never recover."""
    distrusted = own.channel[at.DISTRUSTED]
    return bool(_sum(distrusted) < max(len(distrusted) // 2, 1))


@step
def _measure(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> None:
    """Each channel's statistics, and its part of the pool."""
    p, channel, statistics, work = setup.parameters, own.channel, block.statistics, block.work
    z, runs, moments, unbroken = block.z[row], block.runs[row], own.moments, own.device[at.UNBROKEN]
    for kind, field in (
        (names.SHIFT, at.SHIFT_MEAN),
        (names.DRIFT, at.DRIFT_MEAN),
        (names.NOISE, at.NOISE_MEAN),
    ):
        pace, is_size = setup.statistics[kind].pace, kind == names.NOISE
        for j in range(len(z)):
            # Bounded, or one wild value would take hundreds of rows to fade.
            bound = own.scales[0, kind, j] + p.bound * threshold * own.scales[1, kind, j]
            news = abs(work[OWN_ERROR, j]) if is_size else work[RELATION_ERROR, j]
            known = f4(z[j] == z[j])
            channel[field, j] += known * pace * (_clip(news, bound) - channel[field, j])
            statistics[kind, j] = known * abs(channel[field, j])
    pace = max(setup.statistics[names.LEVEL].pace, f4(1 / unbroken))
    count = max(moments[-1, -1], f4(1))
    for j in range(len(z)):
        is_known = z[j] == z[j]
        # A gross error is told at once, and must not linger in the shapes when it is over.
        is_wild = channel[at.DISTRUSTED, j] > 0 and _is_gross(own, setup, block, j, threshold)
        value = _clip(z[j], _INPUT_LIMIT) if is_known and not is_wild else work[VALUES, j]
        channel[at.LEVEL_MEAN, j] += pace * (value - channel[at.LEVEL_MEAN, j])
        bias = z[j] - work[RELATION, j] if is_known else f4(0)
        channel[at.BIAS, j] += pace * (bias - channel[at.BIAS, j])
        channel[at.STRETCH, j] += value
        statistics[names.SPIKE, j] = abs(work[OWN_ERROR, j])
        statistics[names.RELATION, j] = abs(work[RELATION_ERROR, j])
        usual = moments[-1, j] / count
        statistics[names.LEVEL, j] = is_known * abs(channel[at.LEVEL_MEAN, j] - usual)
        statistics[names.SHAPE, j] = is_known * channel[at.DISTANCE, j]
        statistics[names.FLAT, j] = is_known * min(runs[j], _LONGEST_RUN)
        statistics[names.MISSING, j] = (not is_known) * min(runs[j], _LONGEST_RUN)
        error = z[j] - channel[at.FORECAST, j] if is_known and unbroken > _SETTLING else f4(0)
        statistics[at.POOL, j] = error * error
        square = error * error / (channel[at.ERROR_SIZE, j] + p.least_spread**2)
        work[POOLED, j] = square / np.sqrt(f4(1) + p.saturation * square)


@step
def _match_shapes(own: State, setup: Setup, block: Block) -> None:
    """How far each channel's latest window is from the nearest that it has shown before."""
    channel, distances, now = own.channel, block.distances, f4(own.device[at.ROWS] // at.STRIDE)
    for place, j in enumerate(setup.shaped):
        recent, shapes, matched = own.recent[place], own.shapes[place], own.last_matched[place]
        for k in range(at.SEGMENTS - 1):
            recent[k] = recent[k + 1]
        recent[-1] = _clip(channel[at.STRETCH, j] * f4(at.SHAPE_STEPS / at.STRIDE), f4(127))
        if own.device[at.UNBROKEN] < at.SEGMENTS * at.STRIDE:
            continue
        distances[:] = 0
        for k in range(at.SEGMENTS):
            mean = recent[k]
            for m in range(len(distances)):
                distances[m] += (f4(shapes[k, m]) - mean) ** 2
        nearest, least, any_least = -1, f4(np.inf), f4(np.inf)
        for m in range(len(distances)):
            if distances[m] < least and matched[m] > 0:
                any_least = min(any_least, distances[m])
                if matched[m] <= now:  # one that overlaps this window is not yet the past
                    nearest, least = m, distances[m]
        unit = f4(at.SHAPE_STEPS * np.sqrt(at.SEGMENTS))
        if nearest >= 0:
            channel[at.DISTANCE, j], matched[nearest] = np.sqrt(least) / unit, now
        usual = setup.parameters.novelty * own.scales[0, names.SHAPE, j]
        if np.sqrt(any_least) > usual * unit + at.SEGMENTS**0.5 and not channel[at.DISTRUSTED, j]:
            oldest = _argmax(matched, -1)
            for k in range(at.SEGMENTS):
                shapes[k, oldest] = round(recent[k])
            matched[oldest] = now + at.SEGMENTS
    channel[at.STRETCH, :] = 0


@step
def _judge(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> Any:
    """Each channel's level, by its worst statistic, and its range. Returns the pool's level."""
    found, work, scales, p = block.findings[row], block.work, own.scales, setup.parameters
    levels, present, n = found[LEVELS], work[PRESENT], len(setup.weights)
    levels[:], found[KINDS, :] = 0, 0
    trust = f4(1 / (1 + own.device[at.HURRY] / p.refit_every))  # in forecasts, while relearning
    for kind in range(at.POOL):
        weight, growth = setup.statistics[kind].weight / threshold, setup.statistics[kind].growth
        if kind in (names.SPIKE, names.NOISE):
            weight *= trust * (p.misled_weight if _sum(own.channel[at.DISTRUSTED]) else f4(1))
        for j in range(n):
            level = weight * (block.statistics[kind, j] - scales[0, kind, j]) / scales[1, kind, j]
            if level > levels[j]:
                level *= setup.weights[j] if kind != names.MISSING else f4(1)
                level = level**growth if level > 1 else level
                if level > levels[j]:
                    levels[j], found[KINDS, j] = level, kind
        if kind == names.LEVEL:
            for j in range(n):
                present[j] = levels[j]
    pooled = f4(0)
    for j in range(n):
        if own.channel[at.WORN, j] and levels[j] < 1:
            levels[j], found[KINDS, j] = 1, names.DRIFT
        work[POOLED, j] *= own.channel[at.ALARM_ROWS, j] <= p.lasting_rows
        pooled += work[POOLED, j]
        found[REACH, j] *= scales[0, names.RELATION, j] + scales[1, names.RELATION, j]
        found[FORECAST_REACH, j] *= scales[0, names.SPIKE, j] + scales[1, names.SPIKE, j]
        # The range is that of the head which the value fits worse.
        by_own = abs(block.z[row, j] - found[FORECAST, j]) * found[REACH, j]
        if not by_own <= abs(block.z[row, j] - work[RELATION, j]) * found[FORECAST_REACH, j]:
            found[EXPECTED, j], found[REACH, j] = found[FORECAST, j], found[FORECAST_REACH, j]
        else:
            found[EXPECTED, j] = work[RELATION, j]
    excess = (np.sqrt(pooled) - scales[0, at.POOL, 0]) / scales[1, at.POOL, 0]
    return max(trust * setup.statistics[at.POOL].weight * excess / threshold, f4(0))


@step
def _score(own: State, setup: Setup, block: Block, row: int, pool: Any) -> None:
    p, channel, device, found = setup.parameters, own.channel, own.device, block.findings[row]
    levels, blame, parts = found[LEVELS], found[BLAME], block.work[POOLED]
    share = pool**3 / (_sum(parts) + f4(1e-9))
    every = news = pool**3
    unalarmed, worst = f4(0), -1
    for j in range(len(levels)):
        blame[j], rows = levels[j] ** 3 + share * parts[j], channel[at.ALARM_ROWS, j]
        every += levels[j] ** 3
        if rows <= p.news_rows and found[KINDS, j] != names.MISSING:
            news += levels[j] ** 3
        elif rows <= p.lasting_rows:
            news += block.work[PRESENT, j] ** 3
        if rows == 0:
            unalarmed += levels[j] ** 3
            worst = j if worst < 0 or blame[j] > blame[worst] else worst
    # Evidence that is no longer new ranks a row, but stays under the threshold.
    evidence, lingering = np.cbrt(every), device[at.LINGERING]
    pace = p.linger_rise if evidence > lingering else p.linger_fall
    device[at.LINGERING] += pace * (min(evidence, p.gross) - lingering)
    evidence = max(evidence, device[at.LINGERING])
    score = max(np.cbrt(news), 0.99 * evidence / np.cbrt(1 + evidence**3))
    is_warming = block.statuses[row] == WARMING
    block.scores[row] = np.nan if is_warming else score
    is_due = unalarmed >= 1 or (pool >= 1 and not _sum(channel[at.ALARM_ROWS]))
    is_incident = _follow_alarms(own, setup, block, row, worst if is_due else -1, is_warming)
    if not (setup.trusts_all or is_warming):
        if setup.counts_rows:
            device[at.THRESHOLD] += p.row_step * ((1 <= score < p.gross) - setup.rate)
        else:
            device[at.THRESHOLD] += p.threshold_step * (is_incident - setup.rate)
        device[at.THRESHOLD] = min(max(device[at.THRESHOLD], np.log(p.lowest)), np.log(p.highest))


@step
def _follow_alarms(
    own: State, setup: Setup, block: Block, row: int, blamed: int, is_warming: bool
) -> bool:
    """Returns whether an incident begins. `blamed` alarms for the row, whatever its own level."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    levels, kinds = found[LEVELS], found[KINDS]
    worst = _argmax(levels, 1) if _can_distrust(own) else -1
    flags, begins = 0, False
    for j in range(len(levels)):
        before = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else f4(0)
        if is_warming:
            pass
        elif before:
            _go_on(own, setup, block, row, j)
        elif levels[j] >= 1 or j == blamed:
            channel[at.ALARM_ROWS, j], channel[at.CALM_ROWS, j] = 1, 0
            channel[at.ALARM_KIND, j], begins = 1 + kinds[j], True
        found[ALARMS, j] = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else 0
        flags |= ALARMED * (found[ALARMS, j] > 0) | CHANGED * (found[ALARMS, j] != before)
        is_young = channel[at.ALARM_ROWS, j] * setup.period < p.distrust_seconds
        is_wrong = found[ALARMS, j] > 0 and levels[j] > (1 if is_young else p.gross)
        is_culprit = j == worst or channel[at.DISTRUSTED, j] > 0
        channel[at.DISTRUSTED, j] = is_wrong and is_culprit and kinds[j] != names.MISSING
        channel[at.WORN, j] = 0
    block.flags[row] = flags
    own.device[at.SINCE_ALARM] += 1
    if begins and own.device[at.SINCE_ALARM] > JOIN_WITHIN:
        own.device[at.SINCE_ALARM] = 0
        return True
    return False


@step
def _go_on(own: State, setup: Setup, block: Block, row: int, j: int) -> None:
    """One more row of a channel's alarm, which may end it or change its kind."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    level, was_stuck = found[LEVELS, j], channel[at.ALARM_KIND, j] - 1 >= names.FLAT
    calm_rows = channel[at.CALM_ROWS, j] + (own.device[at.UNBROKEN] > _SETTLING)
    calm_rows = channel[at.CALM_ROWS, j] = calm_rows * (level < p.release)
    rows = channel[at.ALARM_ROWS, j] = channel[at.ALARM_ROWS, j] + 1
    patience = min(p.patience * (rows - calm_rows), p.most_patience / max(setup.period, 60))
    if calm_rows >= max(CLEAR_AFTER, patience):
        channel[at.ALARM_ROWS, j] = 0
    elif level >= 1 and found[KINDS, j] >= names.FLAT:
        channel[at.ALARM_KIND, j] = 1 + found[KINDS, j]
    elif was_stuck and block.runs[row, j] <= 1:  # it moves again, and its shape will follow
        channel[at.ALARM_KIND, j], channel[at.ALARM_ROWS, j] = 1 + names.SHAPE, 1
    elif not was_stuck and rows > p.lasting_rows:
        channel[at.ALARM_KIND, j] = 1 + names.DRIFT


@step
def _is_sample(own: State, setup: Setup, status: int) -> bool:
    p, rows = setup.parameters, own.device[at.ROWS]
    share = 1 if own.device[at.HURRY] else p.samples / min(rows, p.memory / setup.period)
    if own.device[at.UNBROKEN] <= _SETTLING or rows * _GOLDEN % 1 >= share:
        return False
    if not (setup.trusts_all or status == CALIBRATING):
        hold = max(p.hold_rows, p.hold_seconds / setup.period)
        for alarm_rows in own.channel[at.ALARM_ROWS]:
            if 0 < alarm_rows < hold:
                return False
    return True


@step
def _learn(own: State, setup: Setup, block: Block, row: int, pool: Any) -> None:
    p, channel, z, u = setup.parameters, own.channel, block.z[row], block.small_inputs
    levels, statistics = block.findings[row, LEVELS], block.statistics
    gross = np.inf if setup.trusts_all or block.statuses[row] == CALIBRATING else p.gross
    # The inputs hold a stand-in for each missing or distrusted value.
    if levels[_argmax(levels, 1)] < gross or _sum(channel[at.DISTRUSTED]) or np.isnan(_sum(z)):
        _add_products(own.moments, block.inputs)
    pace = max(1 / _capacity(setup), 2 / (own.device[at.ROWS] + 1))
    for j in range(len(z)):
        if z[j] == z[j] and levels[j] < gross and not channel[at.DISTRUSTED, j]:
            for head in range(3):
                if head != at.OWN_PAST:
                    u[head, -1, j] = np.log(u[head, -1, j])
                _add_products(own.small_moments[j, head], u[head, :, j])
            size = channel[at.ERROR_SIZE, j]
            square = min(statistics[at.POOL, j], _LARGEST_ERROR**2 * (size + 4e-4))
            channel[at.ERROR_SIZE, j] += pace * (square - size)
        is_stuck = channel[at.ALARM_ROWS, j] > 0 and channel[at.ALARM_KIND, j] - 1 >= names.FLAT
        if levels[j] < gross and not is_stuck:
            for kind in range(at.POOL):
                own.histories[kind, j, _bin(statistics[kind, j])] += 1
    if pool < gross:
        own.histories[at.POOL, 0, _bin(np.sqrt(_sum(block.work[POOLED])))] += 1
    own.device[at.DUE] -= 1
    own.device[at.HURRY] = max(own.device[at.HURRY] - 1, 0)
    if own.device[at.DUE] <= 0:
        _refit(own, setup)


@step
def _refit(own: State, setup: Setup) -> None:
    """Both heads in closed form, each statistic's scale, and then some forgetting."""
    p, count = setup.parameters, max(own.moments[-1, -1], 1)
    _fit_heads(own, p)
    for j in range(len(setup.weights)):
        for kind in range(at.POOL + 1):
            history, statistic = own.histories[kind, j], setup.statistics[kind]
            if _sum(history) >= _FEWEST:
                median = own.scales[0, kind, j] = _quantile(history, 0.5)
                span = _quantile(history, statistic.quantile) - median
                own.scales[1, kind, j] = max(span, statistic.least_span)
        if own.device[at.BASELINE] >= 0 and not setup.trusts_all:
            # Wear is the mean error that training's relations make on what has been learned since.
            baseline, error = setup.baselines[int(own.device[at.BASELINE])], own.moments[-1, j]
            for i in range(len(baseline)):
                error -= baseline[i, j] * own.moments[-1, i]
            beyond = p.extrapolation * abs(own.moments[-1, j] - error)
            wear = (abs(error) - beyond) / count * setup.weights[j]
            if wear >= own.channel[at.WEAR_LIMIT, j]:
                own.channel[at.WEAR_LIMIT, j], own.channel[at.WORN, j] = 2 * wear, 1
    own.device[at.DUE] = min(p.refit_every, max(_FEWEST, count / 4))
    kept = min(_capacity(setup) / count, 1.0)
    _scale(own.moments, kept)
    # Until the memory is full, what was measured with the first, poor heads fades faster.
    kept = kept if kept < 1 else 1 - p.early_fading * min(p.refit_every / count, 0.25)
    _scale(own.small_moments, kept)
    _scale(own.histories, kept)


@allocating_step
def _fit_heads(own: State, p: Any) -> None:
    size, n = own.relation_weights.shape
    kinds = (size - at.CLOCK) // n
    precision, inverse = _precision(own.moments, size - 1, p.ridge, p), np.empty((kinds, kinds))
    for j in range(n):
        # Marginalising a channel's own inputs leaves its regression on all the others.
        for a in range(kinds):
            for b in range(kinds):
                inverse[a, b] = precision[a * n + j, b * n + j]
        _invert(inverse)
        for i in range(size):
            weight = 0.0
            for kind in range(kinds):
                weight -= inverse[0, kind] * precision[kind * n + j, i]
            own.relation_weights[i, j] = 0 if i < kinds * n and i % n == j else weight
        for head in range(3):
            if own.small_moments[j, head, 0, 0] >= _FEWEST:
                ridge = p.ridge if head == at.OWN_PAST else p.spread_ridge
                small = _precision(own.small_moments[j, head], np.intp(0), ridge, p)
                for k in range(at.INPUTS):
                    own.small_weights[head, k, j] = -small[-1, k] / small[-1, -1]


@step
def _remember(own: State, setup: Setup, block: Block, row: int) -> None:
    p, channel, values, n = setup.parameters, own.channel, block.work[VALUES], len(setup.weights)
    first = f4(1 / own.device[at.UNBROKEN])
    fast, slow = max(p.fast_pace, first), max(p.slow_pace, first)
    for j in range(n):
        channel[at.BEFORE, j], channel[at.LAST, j] = channel[at.LAST, j], values[j]
        channel[at.FAST, j] += fast * (values[j] - channel[at.FAST, j])
        channel[at.SLOW, j] += slow * (values[j] - channel[at.SLOW, j])
        channel[at.RESIDUAL, j] = values[j] - block.work[RELATION, j]
        channel[at.FORECAST, j] = (
            values[j] if channel[at.DISTRUSTED, j] else block.forecasts[row, j]
        )
        channel[at.LOG_SPREAD, j] = min(max(block.forecasts[row, n + j], f4(-5)), f4(2))


@allocating_step
def _precision(moments: Singles, constant: Any, ridge: Any, p: Any) -> Floats:
    """The inverse of the mean products, with a ridge in proportion to each input's variance."""
    count = max(moments[constant, constant], 1)
    means, per_sample = np.empty(moments.shape), len(moments) / count
    for i in range(len(means)):
        for k in range(len(means)):
            means[i, k] = moments[i, k] / np.float64(count)
        variance = max(means[i, i] - means[i, constant] ** 2, 0)
        if i != constant:
            means[i, i] += variance * (ridge + p.shrinkage * per_sample) + 3e-5
    means[constant, constant] = 1 + 1e-9
    _invert(means)
    return means


@step
def _invert(matrix: Floats) -> None:
    """In place, of a positive definite matrix. numba's own inverse needs SciPy."""
    for k in range(len(matrix)):
        pivot, matrix[k, k] = matrix[k, k], 1
        for j in range(len(matrix)):
            matrix[k, j] /= pivot
        for i in range(len(matrix)):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[k, j]


@step
def _quantile(history: Singles, share: float) -> float:
    left = share * _sum(history)
    for place, count in enumerate(history):
        if count >= left:
            return 2.0 ** ((place + left / count) / at.PER_OCTAVE + at.LOWEST) if place else 0.0
        left -= count
    return float(2.0 ** (at.BINS / at.PER_OCTAVE + at.LOWEST))


@step
def _bin(statistic: Any) -> int:
    return min(max(int((np.log2(statistic + 1e-9) - at.LOWEST) * at.PER_OCTAVE), 0), at.BINS - 1)


@step
def _capacity(setup: Setup) -> Any:
    """The samples that are remembered."""
    return min(setup.parameters.samples, setup.parameters.memory / setup.period)


@step
def _regress(weights: Singles, inputs: Singles, out: Singles) -> None:
    out[:] = 0
    for k in range(at.INPUTS):
        for j in range(len(out)):
            out[j] += weights[k, j] * inputs[k, j]


@step
def _add_products(moments: Singles, x: Singles) -> None:
    for i in range(len(x)):
        value = x[i]
        for k in range(len(x)):
            moments[i, k] += value * x[k]


@step
def _scale(values: Singles, factor: float) -> None:
    for i in range(values.size):
        values.flat[i] *= f4(factor)


@step
def _clip(value: Any, limit: Any) -> Any:
    return min(max(value, -limit), limit)


@step
def _sum(values: Singles) -> Any:
    """numba's own reductions need the reference counts that a step does without."""
    total = f4(0)
    for i in range(len(values)):
        total += values[i]
    return total


@step
def _argmax(values: Singles, sign: int) -> int:
    best = 0
    for i in range(len(values)):
        best = i if sign * values[i] > sign * values[best] else best
    return best
