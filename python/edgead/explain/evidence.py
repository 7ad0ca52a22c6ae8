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
    reach: Floats
    strained: Mask
    """Whether the channel is out of that range."""
    statistics: Indices
    """The worst of each channel."""
    forecast: Floats
    """From the channel's own past too. For a state's channel, its probability."""
    forecast_reach: Floats
    first_channels: Indices
    excesses: Floats
    """By column, how far it is beyond three standard deviations, in sixes of them."""
    floors: Floats
    """The least that each column can be expected to be."""

    def forecast_band(self, schema: Schema) -> Floats:
        """(centre, low, high) by sample and column; NaN for states."""
        centre = self.forecast[:, self.first_channels]
        centre[:, [column.role is Role.STATE for column in schema.inputs]] = np.nan
        reach = self.forecast_reach[:, self.first_channels]
        return np.stack([centre, centre - reach, centre + reach])


def rank_causes(
    schema: Schema, cells: Rows, evidence: Evidence, row: int, options: ScoreOptions
) -> list[Cause]:
    """The columns most to blame for sample `row` of the evidence, whose values are `cells`."""
    shares = evidence.shares[row]
    causes = []
    for index in np.argsort(-shares, kind="stable")[: options.top].tolist():
        column, channel = schema.inputs[index], evidence.first_channels[index]
        if not shares[index] > 0:
            break
        channels = slice(channel, channel + (len(column.states) or 1))
        bystander = shares[index] < _BYSTANDER and not evidence.strained[row, channels].any()
        if bystander and options.explain != "all":
            continue
        causes.append(cause_of(schema, cells, evidence, row, index))
    return causes


def cause_of(schema: Schema, cells: Rows, evidence: Evidence, row: int, index: int) -> Cause:
    column, channel = schema.inputs[index], evidence.first_channels[index]
    observed = cells.cell(schema, 0, index)
    expected: list[float] | list[str]
    if column.role is Role.STATE:
        channels = slice(channel, channel + len(column.states))
        expected = _likely_states(column.states, observed, evidence, row, channels)
    else:
        centre, reach = evidence.expected.item(row, channel), evidence.reach.item(row, channel)
        floor = float(evidence.floors[index])
        expected = rounded_range(max(centre - reach, floor), max(centre, floor) + reach)
    return Cause(column.name, observed, expected, round(evidence.shares.item(row, index), 4))


def _likely_states(
    states: tuple[str, ...], observed: object, evidence: Evidence, row: int, channels: slice
) -> list[str]:
    chances = dict(zip(states, evidence.forecast[row, channels].tolist(), strict=True))
    if len(states) > 1 and evidence.strained[row, channels].any():
        chances.pop(str(observed), None)
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    return [ranked[0], *(state for state in ranked[1:3] if chances[state] >= _LIKELY)]
