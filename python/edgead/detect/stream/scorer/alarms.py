"""From the statistics to each channel's level, the row's score, the blame and the alarms."""

from typing import Any

import numpy as np
from numpy import float32 as f4

from edgead.data.results import CALIBRATING, CLEAR_AFTER, JOIN_WITHIN, READY, WARMING
from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.heads import gap_weight
from edgead.detect.stream.scorer.lanes import tiles, where
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.statistics import block_length, is_gross, usual_peak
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
    RANKS,
    RELATION,
    RELATION_ERROR,
    ROUNDING,
    ROWS_BEFORE,
    SETTLING,
    VALUES,
    VERDICT,
    Batch,
    Setup,
    Z,
    argmax,
    channels,
    cube,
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
def isolates_fault(own: State, setup: Setup, batch: Batch, threshold: Any) -> bool:
    """Isolates a value that is grossly wrong at once, before it makes the others look wrong."""
    channel, work, has_suspect = own.channel, batch.work, False
    for j in tiles(channels(batch)):
        is_suspect = channel[at.ISOLATED, j] + channel[at.ACCEPTED_ROWS, j] == 0
        work[RANKS, j] = 0
        is_suspect = is_suspect & is_gross(own, setup, batch, j, threshold)
        if lanes.any_of(is_suspect):
            # Of two that disagree, it is the one that the encoder did not foresee.
            surprise = abs(work[Z, j] - channel[at.FORECAST, j]) * abs(work[RELATION_ERROR, j])
            surprise /= lanes.sqrt(channel[at.ERROR_SIZE, j] + setup.parameters.least_spread**2)
            work[RANKS, j] = where(is_suspect, surprise, 0)
            has_suspect |= lanes.any_of(work[RANKS, j] > 0)
    if not (has_suspect and _can_isolate(own, batch)):
        return False
    faulty = argmax(work[RANKS], channels(batch), 1)
    channel[at.ISOLATED, faulty], work[VALUES, faulty] = 1, channel[at.LAST, faulty]
    return True


@step
def _can_isolate(own: State, batch: Batch) -> bool:
    """With most channels isolated, the guesses would rest on guesses and never recover."""
    return bool(total(own.channel[at.ISOLATED]) < max(channels(batch) // 2, 1))


@step
def _counts_time(kind: Any) -> Any:
    cycling, dwell, missing = names.COUNTS_TIME
    return (kind == cycling) | (kind == dwell) | (kind == missing)


@step
def _rise(own: State, batch: Batch, kind: int, j: Any) -> Any:
    """0 at a statistic's usual mean, and 1 at its usual peak."""
    height = batch.statistics[kind, j] - own.baselines[at.MEAN, kind, j]
    return height / own.baselines[at.SPAN, kind, j]


@step
def judge(own: State, setup: Setup, batch: Batch, row: int, threshold: Any) -> Any:
    """Each channel's level, by its worst statistic. Returns the pool's level."""
    found, channel, p = batch.found, own.channel, setup.parameters
    trust = f4(1 / (1 + own.device[at.RELEARNING] / at.REFIT_EVERY))  # in forecasts
    usual_factor = f4(1) / threshold
    temporal_factor = trust * usual_factor
    temporal_factor *= p.contaminated_weight if total(channel[at.ISOLATED]) else f4(1)
    time_factor = usual_factor if setup.is_training else f4(1) / _FIXED_THRESHOLD
    is_warming, is_recovering = batch.statuses[row] == WARMING, False
    for j in tiles(channels(batch)):
        levels, kinds = lanes.full(0), lanes.full(0)
        for kind in range(names.RANGE + 1 if is_warming else names.POOL):
            is_temporal = (kind == names.SPIKE) | (kind == names.NOISE)
            factor = time_factor if _counts_time(kind) else usual_factor
            factor = temporal_factor if is_temporal else factor
            level = factor * setup.weights[kind, j] * _rise(own, batch, kind, j)
            exceeds = level >= 1
            if lanes.any_of(exceeds):
                if kind not in (names.SPIKE, names.RELATION, names.RANGE):
                    level = where(exceeds, max(lanes.exp(p.growth * lanes.log(level)), 1), level)
                kinds = where(exceeds & (kind >= names.CYCLING), kind, kinds)
            levels, kinds = max(levels, level), where(level > levels, kind, kinds)
            if kind == names.SHIFT:
                batch.work[PRESENT, j] = levels
        is_worn = (channel[at.WORN, j] > 0) & (levels < 1)
        found[LEVELS, j] = where(is_worn, 1, levels)
        found[KINDS, j] = where(is_worn, names.DRIFT, kinds)
        _find_range(own, batch, j)
        quiet_rows = channel[at.QUIET_ROWS, j]
        is_recovering |= lanes.any_of((quiet_rows > 0) & (quiet_rows <= _RECOVERY_ROWS))
    trust = min(trust, p.contaminated_weight) if is_recovering else trust
    pool = setup.statistics[names.POOL].weight * _rise(own, batch, names.POOL, 0)
    return max(trust * pool / threshold / (f4(1) + p.gap_spread * gap_weight(own)), f4(0))


@step
def _find_range(own: State, batch: Batch, j: Any) -> None:
    """A channel's expected range is that of the head which its value fits worse."""
    found, z, rounding = batch.found, batch.work[Z, j], batch.work[ROUNDING, j]
    kinds, relation, forecast = found[KINDS, j], batch.work[RELATION, j], found[FORECAST, j]
    # A value that stays off has less room than one that is off once.
    stays = (kinds == names.SHIFT) | (kinds == names.DRIFT)
    peak = where(stays, usual_peak(own, names.SHIFT, j, 1), usual_peak(own, names.RELATION, j, 1))
    by_relation = peak * found[HALF_WIDTH, j] + rounding
    by_past = usual_peak(own, names.SPIKE, j, 1) * found[FORECAST_HALF_WIDTH, j] + rounding
    lowest, highest = own.channel[at.LOWEST, j], own.channel[at.HIGHEST, j]
    middle, half = (lowest + highest) / 2, (highest - lowest) / 2
    has_followed = abs(forecast - middle) > 2 * half + 1  # a fault, and so tells nothing
    fits = has_followed | (abs(z - forecast) * by_relation <= abs(z - relation) * by_past)
    centre, half_width = where(fits, relation, forecast), where(fits, by_relation, by_past)
    is_shown = (kinds == names.RANGE) & (abs(z - centre) <= half_width)
    centre, half_width = where(is_shown, middle, centre), where(is_shown, half, half_width)
    found[EXPECTED, j], found[FORECAST_HALF_WIDTH, j] = centre, by_past
    found[HALF_WIDTH, j] = min(half_width, abs(centre - middle) + half + 1)


@step
def score(own: State, setup: Setup, batch: Batch, row: int, pool: Any) -> None:
    p, channel, device, found = setup.parameters, own.channel, own.device, batch.found
    share = cube(pool) / (total(batch.work[POOLED]) + f4(1e-9))
    ordinary = p.summed_channels / channels(batch)
    in_thresholds = cube(setup.threshold / p.threshold) if setup.is_training else 1.0
    every, new, unalarmed = lanes.full(0), lanes.full(0), lanes.full(0)
    for j in tiles(channels(batch)):
        rows, kinds, present = channel[at.ALARM_ROWS, j], found[KINDS, j], batch.work[PRESENT, j]
        cubes = cube(found[LEVELS, j])
        cubes *= min(max(in_thresholds * cubes, ordinary), 1)
        found[BLAME, j] = cubes + share * batch.work[POOLED, j]
        batch.work[RANKS, j] = where(rows == 0, found[BLAME, j], -1)
        every += where((kinds == names.DWELL) & (rows > p.onset_rows), cube(present), cubes)
        is_new = ((rows <= p.onset_rows) & (kinds != names.MISSING)) | (kinds == names.CYCLING)
        lasts = (rows <= p.lasting_rows) & (present >= p.lasting_level)
        new += where(is_new, cubes, where(lasts, cube(present), 0))
        unalarmed += where(rows == 0, cubes, 0)
    # Evidence that is no longer new ranks a row, but stays under 1. Its scale does not move with
    # the threshold, so that quiet weeks and busy ones rank alike.
    factor = np.exp(device[at.THRESHOLD])
    evidence, smoothed = (
        np.cbrt(cube(pool) + lanes.sum_of(every)) * factor,
        device[at.SMOOTHED_SCORE],
    )
    alpha = p.smoothing_rise if evidence > smoothed else p.smoothing_fall
    device[at.SMOOTHED_SCORE] += alpha * (min(evidence, p.gross) - smoothed)
    evidence, onset = (
        max(evidence, device[at.SMOOTHED_SCORE]),
        np.cbrt(cube(pool) + lanes.sum_of(new)),
    )
    found_score = max(
        onset if onset >= 1 else onset**_STEEPNESS, 0.99 * evidence / np.cbrt(1 + evidence**3)
    )
    # Without a past there is no score, unless a value is so wrong that it needs none.
    if batch.statuses[row] == WARMING and batch.is_scaled[row] and onset >= p.gross:
        batch.statuses[row] = READY
    is_warming = batch.statuses[row] == WARMING
    batch.scores[row] = np.nan if is_warming else found_score
    is_due = lanes.sum_of(unalarmed) >= 1 or (pool >= 1 and not total(channel[at.ALARM_ROWS]))
    worst = argmax(batch.work[RANKS], channels(batch), 1) if is_due else -1
    is_incident = _follow_alarms(own, setup, batch, row, worst, is_warming)
    if not (setup.is_training or is_warming):
        if setup.counts_rows:
            is_false = 1 <= onset < p.gross and _counts(
                batch, row, argmax(found[BLAME], channels(batch), 1)
            )
            device[at.THRESHOLD] += p.row_step * (is_false - setup.rate)
        else:
            allowed = _AIM * setup.rate * batch.intervals[row]
            is_false = is_incident and _counts(batch, row, worst)
            device[at.THRESHOLD] += p.threshold_step * (is_false - allowed)
        device[at.THRESHOLD] = min(max(device[at.THRESHOLD], np.log(p.lowest)), np.log(p.highest))


@step
def _counts(batch: Batch, row: int, c: int) -> bool:
    """Whether a channel's alarm may be a false one, as far as a person has said."""
    away = batch.z[row, c] - batch.found[EXPECTED, c]
    return not (verdict_on(batch, row, c) or batch.marks[batch.slots[row], DIRECTION, c] * away < 0)


@step
def _follow_alarms(
    own: State, setup: Setup, batch: Batch, row: int, blamed: int, is_warming: bool
) -> bool:
    """Returns whether an incident begins. `blamed` alarms for the row, whatever its own level."""
    p, channel, found = setup.parameters, own.channel, batch.found
    marks, n = batch.marks[batch.slots[row]], channels(batch)
    flags, begins, was_quiet = 0, False, not total(channel[at.ALARM_ROWS])
    for j in tiles(n):
        is_alarmed = channel[at.ALARM_ROWS, j] > 0
        before = is_alarmed * channel[at.ALARM_KIND, j]
        is_busy = is_alarmed | (found[LEVELS, j] >= 1) | (lanes.indices(j) == blamed)
        if not is_warming:
            channel[at.QUIET_ROWS, j] += ~is_busy & (channel[at.QUIET_ROWS, j] > 0)
            first = lanes.start(j)
            for c in range(first, min(first + lanes.WIDTH, n) if lanes.any_of(is_busy) else 0):
                was = channel[at.ALARM_KIND, c] * (channel[at.ALARM_ROWS, c] > 0)
                if was:
                    _continue_alarm(own, setup, batch, row, c)
                elif found[LEVELS, c] >= 1 or c == blamed:
                    _begin_alarm(own, setup, batch, row, c)
                    begins = True
                if channel[at.ALARM_KIND, c] * (channel[at.ALARM_ROWS, c] > 0) != was:
                    found[ROWS_BEFORE, c] = _rows_before(own, batch, row, c)
        is_alarmed = channel[at.ALARM_ROWS, j] > 0
        found[ALARMS, j] = alarms = is_alarmed * channel[at.ALARM_KIND, j]
        flags |= ALARMED * lanes.any_of(is_alarmed) | CHANGED * lanes.any_of(alarms != before)
        marks[VERDICT, j] *= is_alarmed
        channel[at.RISING_ROWS, j] = (channel[at.RISING_ROWS, j] + 1) * (
            found[LEVELS, j] >= _RISING
        )
        channel[at.WORN, j] = 0
        # Of two that disagree, it is rather the one that has left all that it has shown.
        suspicion = found[LEVELS, j] * (1 + found[EXCESS, j])
        batch.work[RANKS, j] = where(_counts_time(found[KINDS, j]), -1, suspicion)
    worst = (
        argmax(batch.work[RANKS], channels(batch), 1) if flags and _can_isolate(own, batch) else -1
    )
    for j in tiles(n):
        is_young = channel[at.ALARM_ROWS, j] * setup.period < p.isolation_seconds
        enough = where(is_young | (marks[VERDICT, j] > 0), 1, p.gross)
        is_wrong = (found[ALARMS, j] > 0) & (found[LEVELS, j] > enough)
        is_blamed = (lanes.indices(j) == worst) | (channel[at.ISOLATED, j] > 0)
        channel[at.ISOLATED, j] = is_wrong & is_blamed & ~_counts_time(found[KINDS, j])
    batch.flags[row] = flags
    own.device[at.SINCE_ALARM] += 1
    if begins and (was_quiet or own.device[at.SINCE_ALARM] > JOIN_WITHIN):
        own.device[at.SINCE_ALARM] = 0
        return True
    return False


@step
def _rows_before(own: State, batch: Batch, row: int, c: int) -> Any:
    """How long before its alarm a fault seems to have begun."""
    kind = batch.found[KINDS, c]
    if kind == names.DWELL:
        return own.channel[at.DWELL_TIME, c] / batch.intervals[row] - f4(1)
    if kind >= names.FLAT:
        return abs(batch.runs[row, c]) - f4(kind == names.MISSING)
    return own.channel[at.RISING_ROWS, c]


@step
def _begin_alarm(own: State, setup: Setup, batch: Batch, row: int, c: int) -> None:
    channel, pause = own.channel, own.channel[at.QUIET_ROWS, c]
    channel[at.OFF_DELAY, c] = 2 * pause * (pause * max(setup.period, 60) < _RECURRING)
    channel[at.ALARM_ROWS, c], channel[at.QUIET_ROWS, c] = 1, 0
    channel[at.ALARM_KIND, c] = 1 + batch.found[KINDS, c]


@step
def _continue_alarm(own: State, setup: Setup, batch: Batch, row: int, c: int) -> None:
    """One more row of a channel's alarm, which may end it or change its kind."""
    p, channel, found = setup.parameters, own.channel, batch.found
    level, was_stuck = found[LEVELS, c], channel[at.ALARM_KIND, c] - 1 >= names.FLAT
    quiet_rows = channel[at.QUIET_ROWS, c] + (own.device[at.SINCE_GAP] > SETTLING)
    quiet_rows = channel[at.QUIET_ROWS, c] = quiet_rows * (level < p.release)
    rows = channel[at.ALARM_ROWS, c] = channel[at.ALARM_ROWS, c] + 1
    # The off-delay grows with the alarm, for a fault may show only while a machine runs.
    off_delay = min(rows - quiet_rows, _LONGEST_OFF_DELAY / max(setup.period, 60))
    channel[at.OFF_DELAY, c] *= verdict_on(batch, row, c) != HARMLESS
    if quiet_rows >= max(CLEAR_AFTER, off_delay, channel[at.OFF_DELAY, c]):
        channel[at.ALARM_ROWS, c] = 0
        # It was kept out while the other channels got used to a new encoder.
        if own.small_moments[0, at.TEMPORAL * channels(batch) + c] < _UNDERTRAINED * own.sums[-1]:
            own.device[at.RELEARNING] = at.RELEARNING_ROWS
    elif level >= 1 and found[KINDS, c] >= names.CYCLING:
        channel[at.ALARM_KIND, c] = 1 + found[KINDS, c]
    elif was_stuck and abs(batch.runs[row, c]) <= 1:  # it moves again, and its shape will follow
        if channel[at.ALARM_KIND, c] - 1 == names.MISSING:  # one that often drops out gets longer
            own.baselines[at.SPAN, names.MISSING, c] *= f4(1.5)
        channel[at.ALARM_KIND, c], channel[at.ALARM_ROWS, c] = 1 + names.SHAPE, 1
    elif channel[at.ALARM_KIND, c] - 1 < names.CYCLING and rows > p.lasting_rows:
        channel[at.ALARM_KIND, c] = 1 + names.DRIFT


@step
def mark_normal(own: State, setup: Setup, batch: Batch, row: int) -> tuple[bool, bool]:
    """Which channels are learned from. Returns whether all are, and whether an alarm is young."""
    p, channel, n = setup.parameters, own.channel, channels(batch)
    is_trusted = setup.is_training or batch.statuses[row] == CALIBRATING
    hold = max(p.hold_rows, p.hold_seconds / setup.period)
    are_all_normal, is_held = True, False
    for j in tiles(n):
        rows, is_kept_out = channel[at.ALARM_ROWS, j], verdict_on(batch, row, j) > 0
        has_stopped = (rows > 0) & (channel[at.ALARM_KIND, j] - 1 >= names.DWELL)
        is_mild = (batch.found[LEVELS, j] < p.gross) & ~has_stopped
        is_normal, is_young = ~is_kept_out & (is_trusted | is_mild), (rows > 0) & (rows < hold)
        are_all_normal &= not lanes.any_of(~is_normal)
        batch.work[IS_NORMAL, j] = is_normal & (is_trusted | ~is_young) & (lanes.indices(j) < n)
        if lanes.any_of(rows == 1) and not is_trusted:  # the rise to an alarm is no usual peak
            channel[at.COUNTED, j] *= rows != 1
            for field in range(at.SUM, at.PEAK + 1):
                for kind in range(names.POOL + 1):
                    own.baselines[field, kind, j] *= rows != 1
        is_held |= lanes.any_of(is_young | (is_kept_out & (channel[at.ISOLATED, j] == 0)))
    return are_all_normal, is_held and not is_trusted
