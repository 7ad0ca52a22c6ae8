"""Runs the scorer over the training log as a gateway would, and keeps what it has learned."""

from dataclasses import replace

import msgspec
import numpy as np

from edgead.data.results import JOIN_WITHIN, WARMING
from edgead.data.rows import Floats, Mask
from edgead.data.schema import Timing
from edgead.detect.stream.model import StreamModel
from edgead.detect.stream.pipeline import UNREACHED, Pipeline
from edgead.detect.stream.scorer import parameters, state, work
from edgead.detect.threshold import SECONDS
from edgead.learn.log import TrainingLog
from edgead.learn.tails import fit_tail
from edgead.learn.windows import moving_max

_FEWEST_FOR_A_TAIL = 30
_BURN_IN = 0.25
"""The first share of a device's rows, whose scores say more of the heads than of the device."""
_TRIMMED_PEAKS = 0.002
"""For each row of a log, the highest incidents that may be unlabelled faults."""


def default_rate(timing: Timing | None, rows: float) -> str:
    """1/week, unless that is over 1% of rows or far rarer than the log can speak to."""
    if timing is None:
        return "0.5%"
    reach = 7 * rows * timing.period
    unit = next((unit for unit in ("week", "day") if SECONDS[unit] <= reach), "hour")
    return f"1/{unit}" if timing.period / SECONDS[unit] < 0.01 else "0.5%"


def calibrate(model: StreamModel, log: TrainingLog, left_out: Mask) -> StreamModel:
    """`model` with each device's heads, and its tails. Rows `left_out` are not taken as normal."""
    return calibrate_with_pipeline(model, log, left_out)[0]


def calibrate_with_pipeline(
    model: StreamModel, log: TrainingLog, left_out: Mask
) -> tuple[StreamModel, Pipeline]:
    """As `calibrate`, and also the pipeline as the log's last rows have left it."""
    arrays = {name: a for name, a in model.arrays.items() if not name.startswith("state.")}
    model = replace(model, arrays=arrays)
    pipeline = Pipeline(model, model.open_session(), training=True)
    devices = len(model.arrays["centres"])
    for device in range(devices):
        pipeline.start(device, device)
    levels, logits, is_judged = _run(pipeline, log.without(left_out))
    if len(normal := levels[is_judged & ~left_out]) >= _FEWEST_FOR_A_TAIL:
        peaks = normal[normal == moving_max(normal, 2 * JOIN_WITHIN + 1)]
        false_alarms = msgspec.structs.replace(
            model.settings.false_alarms,
            observed_rows=len(normal),
            incidents=fit_tail(peaks, len(normal), int(_TRIMMED_PEAKS * len(normal))),
        )
        model = model.with_settings(false_alarms=false_alarms)
    if log.labels.any():
        label_logit = max(0.0, float(np.quantile(logits[is_judged & ~left_out], 0.999)))
        model = model.with_settings(label_logit=label_logit)
    learned = pipeline.state.of(slice(devices)).each(np.copy)
    state.finish_training(learned)
    arrays = {f"state.{name}": array for name, array in learned._asdict().items()}
    return replace(model, arrays=model.arrays | arrays), pipeline


def _run(pipeline: Pipeline, log: TrainingLog) -> tuple[Floats, Floats, Mask]:
    """Each row's level and labelled logit, and whether they are worth counting."""
    levels, logits, is_judged = *np.zeros((2, len(log))), np.zeros(len(log), bool)
    scored, slots = pipeline.scored, log.owners[log.series].astype(np.int32)
    for series, device in zip(log.series_rows, log.owners.tolist(), strict=True):
        pipeline.start_series(device, device)
        for span in pipeline.batches(log.values[series], slots[series], log.times[series]):
            size, rows = (
                span.stop - span.start,
                slice(series.start + span.start, series.start + span.stop),
            )
            found = scored.findings[:size]
            blame = found[:, work.BLAME] * ~np.isin(found[:, work.KINDS], parameters.COUNTS_TIME)
            levels[rows] = UNREACHED * np.cbrt(blame.sum(axis=1))
            logits[rows], is_judged[rows] = (
                scored.forecasts[:size, -1],
                scored.statuses[:size] != WARMING,
            )
    for device in range(len(pipeline.state.device)):
        own = np.flatnonzero(is_judged & (slots == device))
        is_judged[own[: int(_BURN_IN * len(own))]] = False
    return levels, logits, is_judged
