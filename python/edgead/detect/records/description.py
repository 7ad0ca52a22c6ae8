"""A record model in words, for `edgead inspect` and for the end of training."""

import math
from itertools import islice

from edgead.data.rows import decode_cell
from edgead.data.schema import Schema
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import Calibration

_LISTED_ASSOCIATIONS = 10


def describe(
    schema: Schema, model: RecordModel, false_alarms: str | None, *, scores: bool
) -> list[str]:
    """`scores` is false for the encoder that only names a stream's broken pairs."""
    calibration, associations = model.calibration, model.associations
    modes = len(model.reference.mixture.means)
    size = (
        f"record encoder: width {model.expectations.state_head.shape[1] - 1}, "
        f"{calibration.layers} layer{'s' * (calibration.layers > 1)}, "
        f"{len(model.graph) / 1000:,.0f} KB of int8 ONNX; {len(model.tokenizer.known):,} tokens "
        f"and {modes} modes from {calibration.normal_rows:,} normal rows"
    )
    lines = [size]
    if scores:
        lines.append(expected_alarms(calibration, false_alarms))
    strongest = list(islice(associations.strongest(model.tokenizer.offsets), _LISTED_ASSOCIATIONS))
    lines.append("strongest associations:" if strongest else "no column depends on another")
    for i, j, first, second in strongest:
        lines.append(
            f"  {schema.names[i]} and {schema.names[j]} ({associations.dependence[i, j]:.2f}): "
            f"{_token_text(schema, model, i, first)} goes with "
            f"{_token_text(schema, model, j, second)} in {associations.support[first, second]:,} "
            f"rows, attention {associations.matrix[first, second]:.2f}"
        )
    return lines


def expected_alarms(calibration: Calibration, false_alarms: str | None = None) -> str:
    levels, votes = calibration.levels(false_alarms), calibration.votes
    rate = calibration.rate(levels)
    text = f"expect about {float(f'{100 * rate:.2g}'):g}% of normal rows to be flagged"
    if votes and levels.vote == votes.best_level:
        text += f", and {votes.recall:.0%} of anomalies like the labelled ones"
    if rate * calibration.normal_rows < 1:
        text += f" (extrapolated: {calibration.normal_rows:,} rows are too few to show that rate)"
    return text


def _token_text(schema: Schema, model: RecordModel, column: int, token: int) -> str:
    name, value = schema.names[column], model.tokenizer.known.item(token)
    if math.isnan(value):
        is_blank = token == model.tokenizer.offsets[column + 1] - 1
        return f"{name} {'missing' if is_blank else 'at a rare value'}"
    cell = decode_cell(schema.inputs[column], value)
    return f"{name}={cell}" if isinstance(cell, str) else f"{name} near {value:.4g}"
