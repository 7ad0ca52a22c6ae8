"""The scorer, a row at a time. docs/streams.md tells it in words.

Two heads predict each channel. Their errors, and the values themselves, make the statistics. A
statistic's level is its height over its own usual peak, in thresholds. The channels' levels make
the score, the blame and the alarms. Some rows are then learned from.
"""

import numpy as np

from edgead.detect.stream.scorer import alarms, heads, statistics
from edgead.detect.stream.scorer import state as at
from edgead.detect.stream.scorer.state import State
from edgead.detect.stream.scorer.work import SETTLING, Block, Setup, total
from edgead.explain.jit import lazy_kernel, seldom_step, source_digest, step

_GOLDEN = 0.6180339887498949  # picks samples evenly, and never in step with a cycle


def _compiled(sources: int):  # type: ignore[no-untyped-def]
    @lazy_kernel
    def run(arguments: list[tuple[State, Setup, Block]], rows: int) -> int:
        state, setup, block = arguments[0]
        _run(state, Setup(setup.parameters[0], *setup[1:]), block, rows)
        return sources  # numba's cache watches this file and the closure, but not the imports

    return run


run = _compiled(source_digest(__file__))


@seldom_step
def _run(state: State, setup: Setup, block: Block, rows: int) -> None:
    for row in range(rows):
        slot = block.slots[row]
        own = State(
            state.device[slot],
            state.channel[slot],
            state.relation_weights[slot],
            state.small_weights[slot],
            state.baselines[slot],
            state.phases[slot],
            state.value_counts[slot],
            state.moments[slot],
            state.small_moments[slot],
            state.reference_weights[slot],
            state.recent[slot],
            state.shapes[slot],
            state.last_matched[slot],
        )
        _begin(own, setup, block, row)
        threshold = alarms.threshold_of(own, setup, block.is_scaled[row])
        heads.read(own, block, row)
        for attempt in range(2):
            heads.predict_from_others(own, block, row)
            heads.predict_from_past(own, setup, block, row)
            if attempt or not alarms.isolates_fault(own, setup, block, row, threshold):
                break
        statistics.measure_errors(own, setup, block, row, threshold)
        statistics.measure_values(own, setup, block, row, threshold)
        statistics.measure_phases(own, setup, block, row)
        if own.device[at.ROWS] % at.STRIDE == 0:
            statistics.match_shapes(own, setup, block, row)
        statistics.widen_for_accepted(own, block, row)
        pool = alarms.judge(own, setup, block, row, threshold)
        alarms.score(own, setup, block, row, max(pool, block.labelled[row]))
        if own.device[at.SINCE_GAP] > SETTLING:
            are_all_normal, is_held = alarms.mark_normal(own, setup, block, row)
            statistics.record(own, setup, block, row)
            if _is_sample(own, setup, block.intervals[row]) and not is_held:
                # The inputs hold a stand-in for each missing or isolated value.
                stand_in = total(own.channel[at.ISOLATED]) > 0 or np.isnan(total(block.z[row]))
                heads.learn(own, setup, block, row, are_all_normal or stand_in)
                if own.device[at.DUE] <= 0:
                    heads.fit_relations(own, setup.parameters)
                    heads.fit_small_regressions(own, setup.parameters)
                    heads.measure_wear(own, setup)
                    heads.forget(own, setup)
        heads.remember(own, block, row)


@step
def _begin(own: State, setup: Setup, block: Block, row: int) -> None:
    """Counts the row, and converts it to the scales in which the device has learned."""
    device, time = own.device, block.wall_clocks[row]
    # After a restart, TIME is negative: rows may have been lost since the checkpoint.
    is_next = abs(time + device[at.TIME]) < 1.5 * setup.period * block.intervals[row]
    if block.ages[row] == 0 or (device[at.TIME] < 0 and not is_next):
        device[at.SINCE_GAP] = 0
    device[at.TIME] = abs(time)
    device[at.ROWS] += 1
    device[at.SINCE_GAP] += 1
    for j in range(block.z.shape[1]):
        gain, offset = own.channel[at.GAIN, j], own.channel[at.OFFSET, j]
        if gain != 1 or offset != 0:
            block.z[row, j] = gain * block.z[row, j] + offset
            block.forecasts[row, j] = gain * block.forecasts[row, j] + offset
            block.rounding[row, j] *= gain
            block.units[row, j] /= gain
            block.origins[row, j] -= offset * block.units[row, j]


@step
def _is_sample(own: State, setup: Setup, interval: float) -> bool:
    p, rows = setup.parameters, own.device[at.ROWS]
    share = p.samples / min(rows, p.memory / (setup.period * interval))
    return bool(own.device[at.RELEARNING] or rows * _GOLDEN % 1 < share)
