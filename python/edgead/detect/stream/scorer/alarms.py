"""From the statistics to each channel's level, the row's score, the blame and the alarms."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, READY, WARMING
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.heads import lost_past
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.statistics import block_length, is_gross
from edgead.detect.stream.scorer.work import (
    ALARMED,
    ALARMS,
    BLAME,
    CHANGED,
    DAY,
    EXCESS,
    EXPECTED,
    FORECAST,
    FORECAST_REACH,
    HARMLESS,
    IS_NORMAL,
    KINDS,
    LEVELS,
    POOLED,
    PRESENT,
    REACH,
    RELATION,
    RELATION_ERROR,
    ROWS_BEFORE,
    SETTLING,
    VALUES,
    VERDICT,
    WAY,
    Block,
    Setup,
    argmax,
    total,
    verdict_on,
)
from edgead.explain.jit import step

_MOST_PATIENCE = 3600
"""Seconds of calm that an alarm waits for, with a row counted as at least a minute."""
_RECURRING = 6 * 3600
"""An alarm that comes back within this time waits twice that pause before it ends again."""
_FIXED_THRESHOLD = f4(4.5)
"""For the statistics that count time, whose limits should not depend on how noisy a device is."""
_AIM = 0.8
"""Of the allowed rate. The rest is for the alerts of incidents that grow more severe."""
_AFTERMATH = 50
"""Calm rows after an alarm, in which the encoder still reads the fault."""
_STEEPNESS = 8
_UNTAUGHT = 0.1
"""The share of a device's samples under which a channel's own-past head must learn anew."""
_RISING = f4(0.5)
"""The level from which a fault is taken to have begun, if it goes on to raise an alarm."""


@step
def threshold_of(own: State, setup: Setup, is_scaled: bool) -> Any:
    """A young device's peaks are those of short blocks, which more rows will pass."""
    p, device = setup.parameters, own.device
    youth = (DAY / setup.period / block_length(own, setup)) ** p.rate_power
    doubt = youth * (1 + p.doubt_rows / device[at.ROWS]) * (1 if is_scaled else p.stranger)
    return f4(setup.threshold * np.exp(device[at.THRESHOLD]) * doubt)


@step
def finds_culprit(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> bool:
    """Distrusts a value that is grossly wrong at once, before it makes the others look wrong."""
    channel, errors, culprit, most = own.channel, block.work[RELATION_ERROR], -1, f4(0)
    for j in range(len(errors)):
        is_suspect = not (channel[at.DISTRUSTED, j] or channel[at.EXCUSED, j])
        if is_gross(own, setup, block, j, threshold) and is_suspect:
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
def _can_distrust(own: State) -> bool:
    """With most channels distrusted, the guesses would rest on guesses and never recover."""
    distrusted = own.channel[at.DISTRUSTED]
    return bool(total(distrusted) < max(len(distrusted) // 2, 1))


@step
def judge(own: State, setup: Setup, block: Block, row: int, threshold: Any) -> Any:
    """Each channel's level, by its worst statistic. Returns the pool's level."""
    found, scales, p = block.findings[row], own.scales, setup.parameters
    levels, kinds, n = found[LEVELS], found[KINDS], block.z.shape[1]
    levels[:], kinds[:] = 0, 0
    trust = f4(1 / (1 + own.device[at.HURRY] / at.REFIT_EVERY))  # in forecasts, while relearning
    own_trust = trust * (p.misled_weight if total(own.channel[at.DISTRUSTED]) else f4(1))
    is_warming = block.statuses[row] == WARMING
    for kind in range(names.RANGE + 1 if is_warming else names.POOL):
        rests_on_forecast = kind in (names.SPIKE, names.NOISE)
        factor = (own_trust if rests_on_forecast else f4(1)) / threshold
        if kind in names.COUNTS_TIME and not setup.trusts_all:
            factor = 1 / _FIXED_THRESHOLD
        is_loud = False
        for j in range(n):
            rise = block.statistics[kind, j] - scales[at.MEAN, kind, j]
            level = factor * setup.weights[kind, j] * rise / scales[at.SPAN, kind, j]
            is_loud |= level >= 1
            is_worse = (level > levels[j]) & (level < 1)
            levels[j] = level if is_worse else levels[j]
            kinds[j] = f4(kind) if is_worse else kinds[j]
        for j in range(n if is_loud else 0):
            rise = block.statistics[kind, j] - scales[at.MEAN, kind, j]
            level = factor * setup.weights[kind, j] * rise / scales[at.SPAN, kind, j]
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
    rise = block.statistics[names.POOL, 0] - scales[at.MEAN, names.POOL, 0]
    level = setup.statistics[names.POOL].weight * rise / scales[at.SPAN, names.POOL, 0]
    for j in range(n):
        if 0 < own.channel[at.CALM_ROWS, j] <= _AFTERMATH:
            trust = min(trust, p.misled_weight)
    return max(trust * level / threshold / (1 + p.lost_past * lost_past(own)), f4(0))


@step
def _find_ranges(own: State, block: Block, row: int) -> None:
    """Each channel's expected range is that of the head which its value fits worse."""
    found, scales, relation = block.findings[row], own.scales, block.work[RELATION]
    for j in range(len(relation)):
        z, rounding = block.z[row, j], block.rounding[row, j]
        # A value that stays off has less room than one that is off once.
        kind = names.SHIFT if found[KINDS, j] in (names.SHIFT, names.DRIFT) else names.RELATION
        reach = scales[at.MEAN, kind, j] + scales[at.SPAN, kind, j]
        reach = reach * found[REACH, j] + rounding
        own_reach = scales[at.MEAN, names.SPIKE, j] + scales[at.SPAN, names.SPIKE, j]
        found[FORECAST_REACH, j] = own_reach = own_reach * found[FORECAST_REACH, j] + rounding
        lowest, highest = own.channel[at.LOWEST, j], own.channel[at.HIGHEST, j]
        middle, half, centre = (lowest + highest) / 2, (highest - lowest) / 2, found[FORECAST, j]
        has_followed = abs(centre - middle) > 2 * half + 1  # a fault, and so tells nothing
        if has_followed or abs(z - centre) * reach <= abs(z - relation[j]) * own_reach:
            centre = relation[j]
        else:
            reach = own_reach
        if found[KINDS, j] == names.RANGE and abs(z - centre) <= reach:
            centre, reach = middle, half
        widest = abs(centre - middle) + half + 1
        found[EXPECTED, j], found[REACH, j] = centre, min(reach, widest)


@step
def score(own: State, setup: Setup, block: Block, row: int, pool: Any) -> None:
    p, channel, device, found = setup.parameters, own.channel, own.device, block.findings[row]
    levels, blame, parts = found[LEVELS], found[BLAME], block.work[POOLED]
    share = pool**3 / (total(parts) + f4(1e-9))
    every = news = pool**3
    unalarmed, worst = f4(0), -1
    for j in range(len(levels)):
        blame[j], rows = levels[j] ** 3 + share * parts[j], channel[at.ALARM_ROWS, j]
        kind = found[KINDS, j]
        present = block.work[PRESENT, j]
        every += (present if kind == names.DWELL and rows > p.news_rows else levels[j]) ** 3
        if (rows <= p.news_rows and kind != names.MISSING) or kind == names.CYCLING:
            news += levels[j] ** 3
        elif rows <= p.lasting_rows:
            news += present**3 * (present >= p.lasting_level)
        if rows == 0:
            unalarmed += levels[j] ** 3
            worst = j if worst < 0 or blame[j] > blame[worst] else worst
    # Evidence that is no longer new ranks a row, but stays under 1. Its scale does not move with
    # the threshold, so that quiet weeks and busy ones rank alike.
    factor = np.exp(device[at.THRESHOLD])
    evidence, lingering = np.cbrt(every) * factor, device[at.LINGERING]
    pace = p.linger_rise if evidence > lingering else p.linger_fall
    device[at.LINGERING] += pace * (min(evidence, p.gross) - lingering)
    evidence, news = max(evidence, device[at.LINGERING]), np.cbrt(news)
    found_score = max(
        news if news >= 1 else news**_STEEPNESS, 0.99 * evidence / np.cbrt(1 + evidence**3)
    )
    # Without a past there is no score, unless a value is so wrong that it needs none.
    if block.statuses[row] == WARMING and block.is_scaled[row] and news >= p.gross:
        block.statuses[row] = READY
    is_warming = block.statuses[row] == WARMING
    block.scores[row] = np.nan if is_warming else found_score
    is_due = unalarmed >= 1 or (pool >= 1 and not total(channel[at.ALARM_ROWS]))
    is_incident = _follow_alarms(own, setup, block, row, worst if is_due else -1, is_warming)
    if not (setup.trusts_all or is_warming):
        if setup.counts_rows:
            is_false = 1 <= news < p.gross and _counts(block, row, argmax(blame, 1))
            device[at.THRESHOLD] += p.row_step * (is_false - setup.rate)
        else:
            allowed = _AIM * setup.rate * block.paces[row]
            is_false = is_incident and _counts(block, row, worst)
            device[at.THRESHOLD] += p.threshold_step * (is_false - allowed)
        device[at.THRESHOLD] = min(max(device[at.THRESHOLD], np.log(p.lowest)), np.log(p.highest))


@step
def _counts(block: Block, row: int, j: int) -> bool:
    """Whether a channel's alarm may be a false one, as far as a person has said."""
    away = block.z[row, j] - block.findings[row, EXPECTED, j]
    return not (verdict_on(block, row, j) or block.marks[block.slots[row], WAY, j] * away < 0)


@step
def _follow_alarms(
    own: State, setup: Setup, block: Block, row: int, blamed: int, is_warming: bool
) -> bool:
    """Returns whether an incident begins. `blamed` alarms for the row, whatever its own level."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    levels, kinds = found[LEVELS], found[KINDS]
    worst, most = -1, f4(-1)
    for j in range(len(levels) if _can_distrust(own) else 0):
        # Of two that disagree, it is rather the one that has left all that it has shown.
        guilt = levels[j] * (1 + found[EXCESS, j])
        if kinds[j] not in names.COUNTS_TIME and guilt > most:
            worst, most = j, guilt
    flags, begins, was_calm = 0, False, not total(channel[at.ALARM_ROWS])
    for j in range(len(levels)):
        before = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else f4(0)
        if is_warming:
            pass
        elif before:
            _go_on(own, setup, block, row, j)
        elif levels[j] >= 1 or j == blamed:
            pause = channel[at.CALM_ROWS, j]
            channel[at.PATIENCE, j] = 2 * pause * (pause * max(setup.period, 60) < _RECURRING)
            channel[at.ALARM_ROWS, j], channel[at.CALM_ROWS, j] = 1, 0
            channel[at.ALARM_KIND, j], begins = 1 + kinds[j], True
        else:
            channel[at.CALM_ROWS, j] += channel[at.CALM_ROWS, j] > 0
        found[ALARMS, j] = channel[at.ALARM_KIND, j] if channel[at.ALARM_ROWS, j] else 0
        flags |= ALARMED * (found[ALARMS, j] > 0) | CHANGED * (found[ALARMS, j] != before)
        if found[ALARMS, j] != before:
            found[ROWS_BEFORE, j] = _rows_before(own, block, row, j)
        block.marks[block.slots[row], VERDICT, j] *= found[ALARMS, j] > 0
        is_young = channel[at.ALARM_ROWS, j] * setup.period < p.distrust_seconds
        is_young |= verdict_on(block, row, j) > 0
        is_wrong = found[ALARMS, j] > 0 and levels[j] > (1 if is_young else p.gross)
        is_culprit = j == worst or channel[at.DISTRUSTED, j] > 0
        is_believable = kinds[j] in names.COUNTS_TIME
        channel[at.DISTRUSTED, j] = is_wrong and is_culprit and not is_believable
        channel[at.RISING_ROWS, j] = (channel[at.RISING_ROWS, j] + 1) * (levels[j] >= _RISING)
        channel[at.WORN, j] = 0
    block.flags[row] = flags
    own.device[at.SINCE_ALARM] += 1
    if begins and (was_calm or own.device[at.SINCE_ALARM] > JOIN_WITHIN):
        own.device[at.SINCE_ALARM] = 0
        return True
    return False


@step
def _rows_before(own: State, block: Block, row: int, j: int) -> Any:
    """How long before its alarm a fault seems to have begun."""
    kind = block.findings[row, KINDS, j]
    if kind == names.DWELL:
        return own.channel[at.DWELL_TIME, j] / block.paces[row] - f4(1)
    if kind >= names.FLAT:
        return abs(block.runs[row, j]) - f4(kind == names.MISSING)
    return own.channel[at.RISING_ROWS, j]


@step
def _go_on(own: State, setup: Setup, block: Block, row: int, j: int) -> None:
    """One more row of a channel's alarm, which may end it or change its kind."""
    p, channel, found = setup.parameters, own.channel, block.findings[row]
    level, was_stuck = found[LEVELS, j], channel[at.ALARM_KIND, j] - 1 >= names.FLAT
    calm_rows = channel[at.CALM_ROWS, j] + (own.device[at.UNBROKEN] > SETTLING)
    calm_rows = channel[at.CALM_ROWS, j] = calm_rows * (level < p.release)
    rows = channel[at.ALARM_ROWS, j] = channel[at.ALARM_ROWS, j] + 1
    # It waits a calm row for each loud one, for a fault may show only while a machine runs.
    patience = min(rows - calm_rows, _MOST_PATIENCE / max(setup.period, 60))
    channel[at.PATIENCE, j] *= verdict_on(block, row, j) != HARMLESS
    if calm_rows >= max(CLEAR_AFTER, patience, channel[at.PATIENCE, j]):
        channel[at.ALARM_ROWS, j] = 0
        # It was kept out while the other channels got used to a new encoder.
        if own.small_moments[0, at.OWN_PAST, j] < _UNTAUGHT * own.moments[-1, -1]:
            own.device[at.HURRY] = at.RELEARNING_ROWS
    elif level >= 1 and found[KINDS, j] >= names.CYCLING:
        channel[at.ALARM_KIND, j] = 1 + found[KINDS, j]
    elif was_stuck and abs(block.runs[row, j]) <= 1:  # it moves again, and its shape will follow
        if channel[at.ALARM_KIND, j] - 1 == names.MISSING:  # one that often drops out gets longer
            own.scales[at.SPAN, names.MISSING, j] *= f4(1.5)
        channel[at.ALARM_KIND, j], channel[at.ALARM_ROWS, j] = 1 + names.SHAPE, 1
    elif channel[at.ALARM_KIND, j] - 1 < names.CYCLING and rows > p.lasting_rows:
        channel[at.ALARM_KIND, j] = 1 + names.DRIFT


@step
def mark_normal(own: State, setup: Setup, block: Block, row: int) -> tuple[bool, bool]:
    """Which channels are learned from. Returns whether all are, and whether an alarm is young."""
    p, channel, levels = setup.parameters, own.channel, block.findings[row, LEVELS]
    is_trusted = setup.trusts_all or block.statuses[row] == CALIBRATING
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
            own.scales[at.SUM :, :, j], channel[at.COUNTED, j] = 0, 0
        is_held |= 0 < rows < hold or (is_kept_out and not channel[at.DISTRUSTED, j])
    return are_all_normal, is_held and not is_trusted
