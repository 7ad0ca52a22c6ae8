"""From a stream sample's evidence to its causes: which columns, and what was expected of them."""

from dataclasses import dataclass

import numpy as np

from edgead.data.options import ScoreOptions
from edgead.data.results import Cause
from edgead.data.rows import Floats, Indices, Mask, Rows
from edgead.data.schema import Role, Schema
from edgead.explain.words import rounded_range

_BYSTANDER = 0.01
"""A column that is within its range and has less of the blame is not worth listing."""
_LIKELY = 0.1


@dataclass(frozen=True, slots=True)
class Evidence:
    """Arrays with a row per sample. Ranges are by channel, in the user's units."""

    values: Floats
    shares: Floats
    """By column."""
    expected: Floats
    """(samples, 2, channels): the low and the high end."""
    strained: Mask
    """Whether the channel is out of that range."""
    statistics: Indices
    """The worst of each channel."""
    excesses: Floats
    """By column, how far it is outside all that it has shown, in widths of that range."""
    forecast: Floats
    """(samples, 3, channels): centre, low and high. A state's centre is its probability."""
    first_channels: Indices

    def forecast_band(self, schema: Schema) -> Floats:
        """(centre, low, high) by sample and column; NaN for states."""
        band = self.forecast[..., self.first_channels].transpose(1, 0, 2)
        band[..., [column.role is Role.STATE for column in schema.inputs]] = np.nan
        return band

    def channels_of(self, schema: Schema, column: int) -> slice:
        first = self.first_channels[column]
        return slice(first, first + (len(schema.inputs[column].states) or 1))


def rank_causes(
    schema: Schema, cells: Rows, evidence: Evidence, row: int, options: ScoreOptions
) -> list[Cause]:
    """The columns most to blame for sample `row` of the evidence, whose values are `cells`."""
    shares = evidence.shares[row]
    causes = []
    for index in np.argsort(-shares, kind="stable")[: options.top].tolist():
        if not shares[index] > 0:
            break
        is_strained = evidence.strained[row, evidence.channels_of(schema, index)].any()
        if shares[index] >= _BYSTANDER or is_strained or options.explain == "all":
            causes.append(cause_of(schema, cells, evidence, row, index))
    return causes


def cause_of(schema: Schema, cells: Rows, evidence: Evidence, row: int, index: int) -> Cause:
    column, channels = schema.inputs[index], evidence.channels_of(schema, index)
    observed = cells.cell(schema, 0, index)
    expected: list[float] | list[str]
    if column.role is Role.STATE:
        expected = _likely_states(column.states, observed, evidence, row, channels)
    else:
        expected = rounded_range(*evidence.expected[row, :, channels.start].tolist())
    return Cause(column.name, observed, expected, round(evidence.shares.item(row, index), 4))


def _likely_states(
    states: tuple[str, ...], observed: object, evidence: Evidence, row: int, channels: slice
) -> list[str]:
    chances = dict(zip(states, evidence.forecast[row, 0, channels].tolist(), strict=True))
    if len(states) > 1 and evidence.strained[row, channels].any():
        chances.pop(str(observed), None)
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    return [ranked[0], *(state for state in ranked[1:3] if chances[state] >= _LIKELY)]
