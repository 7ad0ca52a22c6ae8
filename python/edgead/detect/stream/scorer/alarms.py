"""From the statistics to each channel's level, the row's score, the blame and the alarms."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, READY, WARMING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.heads import gap_weight
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.statistics import block_length, is_gross
from edgead.detect.stream.scorer.work import (
    ALARMED,
    ALARMS,
    BLAME,
    CHANGED,
    DAY,
    DIRECTION,
    EXCESS,
    EXPECTED,
    FORECAST,
    FORECAST_HALF_WIDTH,
    HALF_WIDTH,
    HARMLESS,
    IS_NORMAL,
    KINDS,
    LEVELS,
    POOLED,
    PRESENT,
    RELATION,
    RELATION_ERROR,
    ROWS_BEFORE,
    SETTLING,
    VALUES,
    VERDICT,
    Block,
    Setup,
    argmax,
    total,
    verdict_on,
)
from edgead.explain.jit import step

_LONGEST_OFF_DELAY = 3600
"""Seconds that an alarm waits to end, with a row counted as at least a minute."""
_RECURRING = 6 * 3600
"""An alarm that comes back within this time waits twice that pause before it ends again."""
_FIXED_THRESHOLD = f4(4.5)
"""For the statistics that count time, whose limits should not depend on how noisy a device is."""
_AIM = 0.8
"""Of the allowed rate. The rest is for the alerts of incidents that grow more severe."""
_RECOVERY_ROWS = 50
"""Quiet rows after an alarm, in which the encoder still reads the fault."""
_STEEPNESS = 8
_UNDERTRAINED = 0.1
"""The share of a device's samples under which a channel's temporal head must learn anew."""
_RISING = f4(0.5)
"""The level from which a fault is taken to have begun, if it goes on to raise an alarm."""


@step
def threshold_of(own: State, setup: Setup, is_scaled: bool) -> Any:
    """A young device's peaks are those of short blocks, which more rows will pass."""
    p, device = setup.parameters, own.device
    youth = (DAY / setup.period / block_length(own, setup)) ** p.rate_power
    margin = (
        youth * (1 + p.margin_rows / device[at.ROWS]) * (1 if is_scaled else p.calibration_margin)
    )
    return f4(setup.threshold * np.exp(device[at.THRESHOLD]) * margin)


@step
def isolates_fault(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> bool:
    """Isolates a value that is grossly wrong at once, before it makes the others look wrong."""
    channel, errors, faulty, most = own.channel, block.work[RELATION_ERROR], -1, f4(0)
    for j in range(len(errors)):
        is_suspect = not (channel[at.ISOLATED, j] or channel[at.ACCEPTED_ROWS, j])
        if is_gross(own, setup, block, j, threshold) and is_suspect:
            # Of two that disagree, it is the one that the encoder did not foresee.
            surprise = abs(block.z[row, j] - channel[at.FORECAST, j]) * abs(errors[j])
            surprise /= np.sqrt(channel[at.ERROR_SIZE, j] + setup.parameters.least_spread**2)
            if surprise > most:
                faulty, most = j, surprise
    if faulty < 0 or not _can_isolate(own):
        return False
    channel[at.ISOLATED, faulty], block.work[VALUES, faulty] = 1, channel[at.LAST, faulty]
    return True


@step
def _can_isolate(own: State) -> bool:
    """With most channels isolated, the guesses would rest on guesses and never recover."""
    isolated = own.channel[at.ISOLATED]
    return bool(total(isolated) < max(len(isolated) // 2, 1))


@step
def judge(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> Any:
    """Each channel's level, by its worst statistic. Returns the pool's level."""
    found, baselines, p = block.findings[row], own.baselines, setup.parameters
    levels, kinds, n = found[LEVELS], found[KINDS], block.z.shape[1]
    levels[:], kinds[:] = 0, 0
    trust = f4(
        1 / (1 + own.device[at.RELEARNING] / at.REFIT_EVERY)
    )  # in forecasts, while relearning
    temporal_weight = trust * (p.contaminated_weight if total(own.channel[at.ISOLATED]) else f4(1))
    is_warming = block.statuses[row] == WARMING
    for kind in range(names.RANGE + 1 if is_warming else names.POOL):
        rests_on_forecast = kind in (names.SPIKE, names.NOISE)
        factor = (temporal_weight if rests_on_forecast else f4(1)) / threshold
        if kind in names.COUNTS_TIME and not setup.is_training:
            factor = 1 / _FIXED_THRESHOLD
        exceeds = False
        for j in range(n):
            rise = block.statistics[kind, j] - baselines[at.MEAN, kind, j]
            level = factor * setup.weights[kind, j] * rise / baselines[at.SPAN, kind, j]
            exceeds |= level >= 1
            is_worse = (level > levels[j]) & (level < 1)
            levels[j] = level if is_worse else levels[j]
            kinds[j] = f4(kind) if is_worse else kinds[j]
        for j in range(n if exceeds else 0):
            rise = block.statistics[kind, j] - baselines[at.MEAN, kind, j]
            level = factor * setup.weights[kind, j] * rise / baselines[at.SPAN, kind, j]
            if level >= 1:
                level **= f4(1) if kind in (names.SPIKE, names.RELATION, names.RANGE) else p.growth
                kinds[j] = kind if level > levels[j] or kind >= names.CYCLING else kinds[j]
                levels[j] = max(level, levels[j])
        if kind == names.SHIFT:
            for j in range(n):
                block.work[PRESENT, j] = levels[j]
    for j in range(n):
        if own.channel[at.WORN, j] and levels[j] < 1:
            levels[j], kinds[j] = 1, names.DRIFT
    _find_ranges(own, block, row)
    rise = block.statistics[names.POOL, 0] - baselines[at.MEAN, names.POOL, 0]
    level = setup.statistics[names.POOL].weight * rise / baselines[at.SPAN, names.POOL, 0]
    for j in range(n):
        if 0 < own.channel[at.QUIET_ROWS, j] <= _RECOVERY_ROWS:
            trust = min(trust, p.contaminated_weight)
    return max(trust * level / threshold / (1 + p.gap_spread * gap_weight(own)), f4(0))


@step
def _find_ranges(own: State, block: Block, row: int) -> None:
    """Each channel's expected range is that of the head which its value fits worse."""
    found, baselines, relation = block.findings[row], own.baselines, block.work[RELATION]
    for j in range(len(relation)):
        z, rounding = block.z[row, j], block.rounding[row, j]
        # A value that stays off has less room than one that is off once.
        kind = names.SHIFT if found[KINDS, j] in (names.SHIFT, names.DRIFT) else names.RELATION
        half_width = baselines[at.MEAN, kind, j] + baselines[at.SPAN, kind, j]
        half_width = half_width * found[HALF_WIDTH, j] + rounding
        temporal_half_width = (
            baselines[at.MEAN, names.SPIKE, j] + baselines[at.SPAN, names.SPIKE, j]
        )
        found[FORECAST_HALF_WIDTH, j] = temporal_half_width = (
            temporal_half_width * found[FORECAST_HALF_WIDTH, j] + rounding
        )
        lowest, highest = own.channel[at.LOWEST, j], own.channel[at.HIGHEST, j]
        middle, half, centre = (lowest + highest) / 2, (highest - lowest) / 2, found[FORECAST, j]
        has_followed = abs(centre - middle) > 2 * half + 1  # a fault, and so tells nothing
        if (
            has_followed
            or abs(z - centre) * half_width <= abs(z - relation[j]) * temporal_half_width
        ):
            centre = relation[j]
        else:
            half_width = temporal_half_width
        if found[KINDS, j] == names.RANGE and abs(z - centre) <= half_width:
            centre, half_width = middle, half
        widest = abs(centre - middle) + half + 1
        found[EXPECTED, j], found[HALF_WIDTH, j] = centre, min(half_width, widest)


@step
def score(own: State, setup: Setup, block: Block, row: int, pool: Any) -> None:
    p, channel, device, found = setup.parameters, own.channel, own.device, block.findings[row]
    levels, blame, parts = found[LEVELS], found[BLAME], block.work[POOLED]
    share = pool**3 / (total(parts) + f4(1e-9))
    every = onset = pool**3
    unalarmed, worst = f4(0), -1
    for j in range(len(levels)):
        blame[j], rows = levels[j] ** 3 + share * parts[j], channel[at.ALARM_ROWS, j]
        kind = found[KINDS, j]
        present = block.work[PRESENT, j]
        every += (present if kind == names.DWELL and rows > p.onset_rows else levels[j]) ** 3
        if (rows <= p.onset_rows and kind != names.MISSING) or kind == names.CYCLING:
            onset += levels[j] ** 3
        elif rows <= p.lasting_rows:
            onset += present**3 * (present >= p.lasting_level)
        if rows == 0:
            unalarmed += levels[j] ** 3
            worst = j if worst < 0 or blame[j] > blame[worst] else worst
    # Evidence that is no longer new ranks a row, but stays under 1. Its scale does not move with
    # the threshold, so that quiet weeks and busy ones rank alike.
    factor = np.exp(device[at.THRESHOLD])
    evidence, smoothed = np.cbrt(every) * factor, device[at.SMOOTHED_SCORE]
    alpha = p.smoothing_rise if evidence > smoothed else p.smoothing_fall
    device[at.SMOOTHED_SCORE] += alpha * (min(evidence, p.gross) - smoothed)
    evidence, onset = max(evidence, device[at.SMOOTHED_SCORE]), np.cbrt(onset)
    found_score = max(
        onset if onset >= 1 else onset**_STEEPNESS, 0.99 * evidence / np.cbrt(1 + evidence**3)
    )
    # Without a past there is no score, unless a value is so wrong that it needs none.
    if block.statuses[row] == WARMING and block.is_scaled[row] and onset >= p.gross:
        block.statuses[row] = READY
    is_warming = block.statuses[row] == WARMING
    block.scores[row] = np.nan if is_warming else found_score
    is_due = unalarmed >= 1 or (pool >= 1 and not total(channel[at.ALARM_ROWS]))
    is_incident = _follow_alarms(own, setup, block, row, worst if is_due else -1, is_warming)
    if not (setup.is_training or is_warming):
        if setup.counts_rows:
            is_false = 1 <= onset < p.gross and _counts(block, row, argmax(blame, 1))
            device[at.THRESHOLD] += p.row_step * (is_false - setup.rate)
        else:
            allowed = _AIM * setup.rate * block.intervals[row]
            is_false = is_incident and _counts(block, row, worst)
            device[at.THRESHOLD] += p.threshold_step * (is_false - allowed)
        device[at.THRESHOLD] = min(max(device[at.THRESHOLD], np.log(p.lowest)), np.log(p.highest))


@step
def _counts(block: Block, row: int, j: int) -> bool:
    """Whether a channel's alarm may be a false one, as far as a person has said."""
    away = block.z[row, j] - block.findings[row, EXPECTED, j]
    return not (verdict_on(block, row, j) or block.marks[block.slots[row], DIRECTION, j] * away < 0)


@step
def _follow_alarms(
    own: State, setup: Setup, block: Block, row: int, blamed: int, is_warming: bool
) -> bool:
    """Returns whether an incident begins. `blamed` alarms for the row, whatever its own level."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    levels, kinds = found[LEVELS], found[KINDS]
    worst, most = -1, f4(-1)
    for j in range(len(levels) if _can_isolate(own) else 0):
        # Of two that disagree, it is rather the one that has left all that it has shown.
        suspicion = levels[j] * (1 + found[EXCESS, j])
        if kinds[j] not in names.COUNTS_TIME and suspicion > most:
            worst, most = j, suspicion
    flags, begins, was_quiet = 0, False, not total(channel[at.ALARM_ROWS])
    for j in range(len(levels)):
        before = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else f4(0)
        if is_warming:
            pass
        elif before:
            _continue_alarm(own, setup, block, row, j)
        elif levels[j] >= 1 or j == blamed:
            pause = channel[at.QUIET_ROWS, j]
            channel[at.OFF_DELAY, j] = 2 * pause * (pause * max(setup.period, 60) < _RECURRING)
            channel[at.ALARM_ROWS, j], channel[at.QUIET_ROWS, j] = 1, 0
            channel[at.ALARM_KIND, j], begins = 1 + kinds[j], True
        else:
            channel[at.QUIET_ROWS, j] += channel[at.QUIET_ROWS, j] > 0
        found[ALARMS, j] = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else 0
        flags |= ALARMED * (found[ALARMS, j] > 0) | CHANGED * (found[ALARMS, j] != before)
        if found[ALARMS, j] != before:
            found[ROWS_BEFORE, j] = _rows_before(own, block, row, j)
        block.marks[block.slots[row], VERDICT, j] *= found[ALARMS, j] > 0
        is_young = channel[at.ALARM_ROWS, j] * setup.period < p.isolation_seconds
        is_young |= verdict_on(block, row, j) > 0
        is_wrong = found[ALARMS, j] > 0 and levels[j] > (1 if is_young else p.gross)
        is_isolated = j == worst or channel[at.ISOLATED, j] > 0
        is_plausible = kinds[j] in names.COUNTS_TIME
        channel[at.ISOLATED, j] = is_wrong and is_isolated and not is_plausible
        channel[at.RISING_ROWS, j] = (channel[at.RISING_ROWS, j] + 1) * (levels[j] >= _RISING)
        channel[at.WORN, j] = 0
    block.flags[row] = flags
    own.device[at.SINCE_ALARM] += 1
    if begins and (was_quiet or own.device[at.SINCE_ALARM] > JOIN_WITHIN):
        own.device[at.SINCE_ALARM] = 0
        return True
    return False


@step
def _rows_before(own: State, block: Block, row: int, j: int) -> Any:
    """How long before its alarm a fault seems to have begun."""
    kind = block.findings[row, KINDS, j]
    if kind == names.DWELL:
        return own.channel[at.DWELL_TIME, j] / block.intervals[row] - f4(1)
    if kind >= names.FLAT:
        return abs(block.runs[row, j]) - f4(kind == names.MISSING)
    return own.channel[at.RISING_ROWS, j]


@step
def _continue_alarm(own: State, setup: Setup, block: Block, row: int, j: int) -> None:
    """One more row of a channel's alarm, which may end it or change its kind."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    level, was_stuck = found[LEVELS, j], channel[at.ALARM_KIND, j] - 1 >= names.FLAT
    quiet_rows = channel[at.QUIET_ROWS, j] + (own.device[at.SINCE_GAP] > SETTLING)
    quiet_rows = channel[at.QUIET_ROWS, j] = quiet_rows * (level < p.release)
    rows = channel[at.ALARM_ROWS, j] = channel[at.ALARM_ROWS, j] + 1
    # The off-delay grows with the alarm, for a fault may show only while a machine runs.
    off_delay = min(rows - quiet_rows, _LONGEST_OFF_DELAY / max(setup.period, 60))
    channel[at.OFF_DELAY, j] *= verdict_on(block, row, j) != HARMLESS
    if quiet_rows >= max(CLEAR_AFTER, off_delay, channel[at.OFF_DELAY, j]):
        channel[at.ALARM_ROWS, j] = 0
        # It was kept out while the other channels got used to a new encoder.
        if own.small_moments[0, at.TEMPORAL, j] < _UNDERTRAINED * own.moments[-1, -1]:
            own.device[at.RELEARNING] = at.RELEARNING_ROWS
    elif level >= 1 and found[KINDS, j] >= names.CYCLING:
        channel[at.ALARM_KIND, j] = 1 + found[KINDS, j]
    elif was_stuck and abs(block.runs[row, j]) <= 1:  # it moves again, and its shape will follow
        if channel[at.ALARM_KIND, j] - 1 == names.MISSING:  # one that often drops out gets longer
            own.baselines[at.SPAN, names.MISSING, j] *= f4(1.5)
        channel[at.ALARM_KIND, j], channel[at.ALARM_ROWS, j] = 1 + names.SHAPE, 1
    elif channel[at.ALARM_KIND, j] - 1 < names.CYCLING and rows > p.lasting_rows:
        channel[at.ALARM_KIND, j] = 1 + names.DRIFT


@step
def mark_normal(own: State, setup: Setup, block: Block, row: int) -> tuple[bool, bool]:
    """Which channels are learned from. Returns whether all are, and whether an alarm is young."""
    p, channel, levels = setup.parameters, own.channel, block.findings[row, LEVELS]
    is_trusted = setup.is_training or block.statuses[row] == CALIBRATING
    hold = max(p.hold_rows, p.hold_seconds / setup.period)
    are_all_normal, is_held = True, False
    for j in range(len(levels)):
        rows = channel[at.ALARM_ROWS, j]
        has_stopped = rows > 0 and channel[at.ALARM_KIND, j] - 1 >= names.DWELL
        is_kept_out = verdict_on(block, row, j) > 0
        is_normal = not is_kept_out and (is_trusted or (levels[j] < p.gross and not has_stopped))
        are_all_normal &= is_normal
        block.work[IS_NORMAL, j] = is_normal and (is_trusted or not 0 < rows < hold)
        if rows == 1 and not is_trusted:  # the rise that led to the alarm is no usual peak
            own.baselines[at.SUM :, :, j], channel[at.COUNTED, j] = 0, 0
        is_held |= 0 < rows < hold or (is_kept_out and not channel[at.ISOLATED, j])
    return are_all_normal, is_held and not is_trusted
