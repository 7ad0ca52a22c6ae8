"""From a stream sample's residuals to its causes: which columns, and what was expected of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgead.data.options import ScoreOptions
from edgead.data.results import Cause
from edgead.data.rows import Floats, Rows
from edgead.data.schema import Role, Schema
from edgead.explain.words import rounded_range

Singles = NDArray[np.float32]

_DEVIATIONS = 3.0
"""Half the width of an expected range, in standard deviations."""
_FORECAST, _JOINT, _IMPLIED, _SUSTAINED = range(4)
"""The tracker's views, in their order."""
_BLAME = np.array([1, 0, 1.3, 1.2], np.float32)
"""Each view's say in the blame. Whitening smears a fault over channels, so that view has none."""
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
    strained: NDArray[np.bool_]
    """Whether the channel is out of that range."""
    forecast: Floats
    """By the forecast alone. For a state's channel, its probability."""
    forecast_reach: Floats
    first_channels: NDArray[np.intp]
    floors: Floats

    def forecast_band(self, schema: Schema) -> Floats:
        """(centre, low, high) by sample and column; NaN for states."""
        centre = self.forecast[:, self.first_channels]
        centre[:, [column.role is Role.STATE for column in schema.inputs]] = np.nan
        reach = self.forecast_reach[:, self.first_channels]
        return np.stack([centre, centre - reach, centre + reach])


def weigh(
    *,
    values: Floats,
    z: Singles,
    means: Singles,
    residuals: Singles,
    scales: Singles,
    origins: Floats,
    units: Floats,
    owners: NDArray[np.intp],
    floors: Floats,
) -> Evidence:
    """`residuals` and `scales` are (samples, views, channels).

    `owners` is each channel's column, and `floors` the least that a column can be expected to be.
    """
    sizes = _own_parts(residuals)
    first_channels = np.searchsorted(owners, np.arange(values.shape[1]))
    blame = np.maximum.reduceat(np.square(sizes).sum(axis=1), first_channels, axis=1).astype(
        np.float64
    )
    shares = blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-12)

    # The value that would have left a view no residual, had the other columns stayed as they are.
    judged = np.stack([means if view == _SUSTAINED else z for view in range(len(_BLAME))], axis=1)
    centres = origins[:, None] + units[:, None] * (judged - residuals * scales)
    reaches = _DEVIATIONS * units[:, None] * scales
    samples, channels = np.arange(len(z))[:, None], np.arange(len(owners))
    worst = samples, sizes.argmax(axis=1), channels
    strained = np.abs(residuals[worst]) > _DEVIATIONS
    # Which view a healthy reading strains most is chance, so it gets the narrowest sample's range.
    chosen = samples, np.where(strained, worst[1], scales[:, :_SUSTAINED].argmin(axis=1)), channels
    forecast = (centres[:, _FORECAST].copy(), reaches[:, _FORECAST].copy())
    ranges = (centres[chosen], reaches[chosen], strained)
    return Evidence(values, shares, *ranges, *forecast, first_channels, floors)


def _own_parts(residuals: Singles) -> Singles:
    """The residuals' sizes, less what a broken sensor spills onto healthy ones related to it."""
    sizes = np.abs(residuals)
    # If one channel is at fault, it is the one furthest from what the others imply. Two that only
    # have each other tie, and the forecast then decides.
    suspicion = sizes[:, _IMPLIED] + 0.03 * sizes[:, _FORECAST]
    sizes[:, _IMPLIED] *= suspicion >= suspicion.max(axis=1, keepdims=True)
    return sizes * _BLAME[:, None]


def rank_causes(
    schema: Schema, cells: Rows, evidence: Evidence, row: int, options: ScoreOptions
) -> list[Cause]:
    """The columns most to blame for sample `row` of the evidence, whose values are `cells`."""
    shares = evidence.shares[row]
    causes = []
    for index in np.argsort(-shares, kind="stable")[: options.top].tolist():
        column, channel = schema.inputs[index], evidence.first_channels[index]
        observed = cells.cell(schema, 0, index)
        if not shares[index] > 0:
            break
        channels = slice(channel, channel + (len(column.states) or 1))
        bystander = shares[index] < _BYSTANDER and not evidence.strained[row, channels].any()
        if bystander and options.explain != "all":
            continue
        expected: list[float] | list[str]
        if column.role is Role.STATE:
            expected = _likely_states(column.states, observed, evidence, row, channels)
        else:
            centre, reach = (
                float(evidence.expected[row, channel]),
                float(evidence.reach[row, channel]),
            )
            floor = float(evidence.floors[index])
            expected = rounded_range(max(centre - reach, floor), max(centre, floor) + reach)
        causes.append(Cause(column.name, observed, expected, round(float(shares[index]), 4)))
    return causes


def _likely_states(
    states: tuple[str, ...], observed: object, evidence: Evidence, row: int, channels: slice
) -> list[str]:
    chances = dict(zip(states, evidence.forecast[row, channels].tolist(), strict=True))
    if len(states) > 1 and evidence.strained[row, channels].any():
        chances.pop(str(observed), None)
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)
    return [ranked[0], *(state for state in ranked[1:3] if chances[state] >= _LIKELY)]
