"""Runs the scorer over the training log as a gateway would, and keeps what it has learned."""

from dataclasses import replace

import msgspec
import numpy as np
from scipy import ndimage

from edgead.data.results import JOIN_WITHIN, WARMING
from edgead.data.rows import Floats, Mask
from edgead.data.schema import Timing
from edgead.detect.session import open_session
from edgead.detect.stream.model import StreamModel
from edgead.detect.stream.pipeline import UNREACHED, Pipeline
from edgead.detect.stream.scorer import parameters, state, work
from edgead.detect.threshold import SECONDS
from edgead_export.stream.history import History
from edgead_export.tails import fit_tail

_UNTAUGHT = 0.25
"""The first share of a device's rows, whose scores say more of the heads than of the device."""
_DOUBTED_PEAKS = 0.002
"""For each row of a log, the highest incidents that may be unlabelled faults."""


def default_rate(timing: Timing | None, rows: int) -> str:
    """1/week, unless that is over 1% of rows or far rarer than the log can speak to."""
    if timing is None:
        return "0.5%"
    reach = 7 * rows * timing.period
    unit = next((unit for unit in ("week", "day") if SECONDS[unit] <= reach), "hour")
    return f"1/{unit}" if timing.period / SECONDS[unit] < 0.01 else "0.5%"


def calibrate(model: StreamModel, history: History, left_out: Mask) -> StreamModel:
    """`model` with each device's heads, and its tails. Rows `left_out` are not taken as normal."""
    pipeline = Pipeline(model, open_session(model.graph), training=True)
    devices = len(model.arrays["centres"])
    for device in range(devices):
        pipeline.start(device, device)
    levels, logits, is_judged = _run(pipeline, history.without(left_out))
    normal = levels[is_judged & ~left_out]
    peaks = normal[normal == ndimage.maximum_filter1d(normal, 2 * JOIN_WITHIN + 1)]
    false_alarms = msgspec.structs.replace(
        model.settings.false_alarms,
        observed_rows=len(normal),
        incidents=fit_tail(peaks, len(normal), int(_DOUBTED_PEAKS * len(normal))),
    )
    learned = pipeline.state.of(slice(devices)).each(np.copy)
    state.finish_training(learned)
    arrays = {f"state.{name}": array for name, array in learned._asdict().items()}
    model = replace(model, arrays=model.arrays | arrays).with_settings(false_alarms=false_alarms)
    if not history.labels.any():
        return model
    label_logit = max(0.0, float(np.quantile(logits[is_judged & ~left_out], 0.999)))
    return model.with_settings(label_logit=label_logit)


def _run(pipeline: Pipeline, history: History) -> tuple[Floats, Floats, Mask]:
    """Each row's level and labelled logit, and whether they are worth counting."""
    levels, logits, is_judged = *np.zeros((2, len(history))), np.zeros(len(history), bool)
    block, slots = pipeline.block, history.owners[history.series].astype(np.int32)
    for series, device in zip(history.spans, history.owners.tolist(), strict=True):
        pipeline.start_series(device, device)
        for span in pipeline.blocks(history.values[series], slots[series], history.times[series]):
            size, rows = (
                span.stop - span.start,
                slice(series.start + span.start, series.start + span.stop),
            )
            found = block.findings[:size]
            blame = found[:, work.BLAME] * ~np.isin(found[:, work.KINDS], parameters.COUNTS_TIME)
            levels[rows] = UNREACHED * np.cbrt(blame.sum(axis=1))
            logits[rows], is_judged[rows] = (
                block.forecasts[:size, -1],
                block.statuses[:size] != WARMING,
            )
    for device in range(len(pipeline.state.device)):
        own = np.flatnonzero(is_judged & (slots == device))
        is_judged[own[: int(_UNTAUGHT * len(own))]] = False
    return levels, logits, is_judged
