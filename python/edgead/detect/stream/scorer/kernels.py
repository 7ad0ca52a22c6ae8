"""The scorer, a row at a time. docs/streams.md tells it in words.

Two heads predict each channel. Their errors, and the values themselves, make the statistics. A
statistic's level is its height over its own usual peak, in thresholds. The channels' levels make
the score, the blame and the alarms. Some rows are then learned from.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from edgead.detect.stream.scorer import alarms, heads, lanes, learning, statistics, work
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import SETTLING, Batch, Setup, total
from edgead.explain.jit import List, lazy_kernel, seldom_step, specialised, step

_GOLDEN = 0.6180339887498949  # picks samples evenly, and never in step with a cycle


Arguments = list[tuple[State, Setup, Batch]]


def bind(state: State, setup: Setup, batch: Batch) -> Callable[[int], None]:
    """What scores so many of the batch's rows. The arguments are converted for numba only once."""
    arguments = _listed((at.whole(state), *work.whole(setup, batch)))
    return partial(specialised(_run_listed, arguments, 0), arguments)


@lazy_kernel
def _listed(arguments: tuple[State, Setup, Batch]) -> Arguments:
    return List([arguments])  # type: ignore[no-any-return]


@lazy_kernel
def _run_listed(arguments: Arguments, rows: int) -> None:
    state, setup, batch = arguments[0]
    _run(state, Setup(setup.parameters[0], *setup[1:]), batch, rows)


@seldom_step
def _run(state: State, setup: Setup, batch: Batch, rows: int) -> None:
    for row in range(rows):
        slot = batch.slots[row]
        own = State(
            state.device[slot],
            state.channel[slot],
            state.relation_weights[slot],
            state.small_weights[slot],
            state.baselines[slot],
            state.phases[slot],
            state.value_counts[slot],
            state.sums[slot],
            state.moments[slot],
            state.small_moments[slot],
            state.reference_weights[slot],
            state.recent[slot],
            state.shapes[slot],
            state.last_matched[slot],
        )
        if row and slot != batch.slots[row - 1]:
            _read_ahead(own)
        _begin(own, setup, batch, row)
        threshold = alarms.threshold_of(own, setup, batch.is_scaled[row])
        heads.read(own, batch, row)
        for attempt in range(2):
            heads.predict_from_others(own, batch)
            heads.predict_from_past(own, setup, batch, row)
            if attempt or not alarms.isolates_fault(own, setup, batch, threshold):
                break
        statistics.measure_errors(own, setup, batch, row, threshold)
        statistics.measure_values(own, setup, batch, row, threshold)
        statistics.measure_phases(own, setup, batch, row)
        if int(own.device[at.ROWS]) % at.STRIDE == 0:
            statistics.match_shapes(own, setup, batch, row)
        statistics.widen_for_accepted(own, batch)
        pool = alarms.judge(own, setup, batch, row, threshold)
        alarms.score(own, setup, batch, row, max(pool, batch.labelled[row]))
        if own.device[at.SINCE_GAP] > SETTLING:
            are_all_normal, is_held = alarms.mark_normal(own, setup, batch, row)
            statistics.record(own, setup, batch, row)
            if _is_sample(own, setup, batch.intervals[row]) and not is_held:
                # The inputs hold a stand-in for each missing or isolated value.
                stand_in = total(own.channel[at.ISOLATED]) > 0 or np.isnan(
                    total(batch.work[work.Z])
                )
                learning.add_sample(own, setup, batch, are_all_normal or stand_in)
                if own.device[at.DUE] <= 0:
                    learning.refit(own, setup, work.channels(batch))
        heads.remember(own, batch)
        if batch.flags[row] or not batch.scores[row] < setup.least_kept:
            _keep_findings(batch, row)


@step
def _read_ahead(own: State) -> None:
    """A fleet's state is larger than the cache, and memory is fastest when it is read in order."""
    lanes.touch(own.channel)
    lanes.touch(own.small_weights)
    lanes.touch(own.baselines)
    lanes.touch(own.phases)
    lanes.touch(own.value_counts)


@step
def _begin(own: State, setup: Setup, batch: Batch, row: int) -> None:
    """Counts the row, and converts it to the scales in which the device has learned."""
    device, time = own.device, batch.wall_clocks[row]
    # After a restart, TIME is negative: rows may have been lost since the checkpoint.
    is_next = abs(time + device[at.TIME]) < 1.5 * setup.period * batch.intervals[row]
    if batch.ages[row] == 0 or (device[at.TIME] < 0 and not is_next):
        device[at.SINCE_GAP] = 0
    device[at.TIME] = abs(time)
    device[at.ROWS] += 1
    device[at.SINCE_GAP] += 1
    n, cells, gains, offsets = (
        work.channels(batch),
        batch.work,
        own.channel[at.GAIN],
        own.channel[at.OFFSET],
    )
    is_converted = False
    for j in lanes.tiles(n):
        is_converted |= lanes.any_of(((gains[j] != 1) | (offsets[j] != 0)) & (lanes.indices(j) < n))
    for c in range(n if is_converted else 0):
        batch.z[row, c] = gains[c] * batch.z[row, c] + offsets[c]
        batch.forecasts[row, c] = gains[c] * batch.forecasts[row, c] + offsets[c]
        batch.rounding[row, c] *= gains[c]
        batch.units[row, c] /= gains[c]
        batch.origins[row, c] -= offsets[c] * batch.units[row, c]
    for c in range(n):
        cells[work.Z, c], cells[work.ROUNDING, c] = batch.z[row, c], batch.rounding[row, c]
        cells[work.RUNS, c], cells[work.NEXT_FORECAST, c] = (
            batch.runs[row, c],
            batch.forecasts[row, c],
        )
        cells[work.NEXT_LOG_SPREAD, c] = batch.forecasts[row, n + c]


@step
def _keep_findings(batch: Batch, row: int) -> None:
    for field in range(len(batch.found)):
        for c in range(work.channels(batch)):
            batch.findings[row, field, c] = batch.found[field, c]


@step
def _is_sample(own: State, setup: Setup, interval: float) -> bool:
    p, rows = setup.parameters, own.device[at.ROWS]
    share = p.samples / min(rows, p.memory / (setup.period * interval))
    return bool(own.device[at.RELEARNING] or rows * _GOLDEN % 1 < share)
