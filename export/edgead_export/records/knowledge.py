"""Building what the interpreter knows: M with its support, and what faulty cells show."""

from itertools import pairwise

import numpy as np
import torch

from edgead._core import KNEE
from edgead.data.rows import Floats
from edgead.detect.records.encoder import EncoderSession
from edgead.explain.associations import Counts, accumulate
from edgead.explain.knowledge import Associations, Expectations
from edgead.explain.tokenizer import Tokenizer
from edgead_export.records.encoder import RecordEncoder

_MOST_ROWS = np.iinfo(np.uint16).max
"""Support is counted in 16 bits, so a larger table is thinned evenly."""
_MOST_PAIRS = 10**8
_BANDWIDTH = 0.15
_SAMPLE = 500
_ODD_FAULT = 0.05
"""The chance that a fault shows as a blank, or as a state never seen."""


def build_associations(
    session: EncoderSession, tokenizer: Tokenizer, normal: Floats
) -> Associations:
    """Eq. 1, over normal rows and through the int8 graph."""
    normal = normal[:: -(-len(normal) // min(_MOST_ROWS, _MOST_PAIRS // normal.shape[1] ** 2))]
    size = len(tokenizer.known)
    sums, support = np.zeros((size, size)), np.zeros((size, size), np.uint16)
    inputs = session.inputs(normal)
    for part, (attention,) in session.run(inputs, ["attention"]):
        accumulate(sums, support, inputs["tokens"][part], attention)
    matrix = np.divide(sums, np.maximum(support, 1), out=sums).astype(np.float16)
    return Associations(matrix, support, _dependence(support, tokenizer, len(normal)))


def _dependence(support: Counts, tokenizer: Tokenizer, rows: int) -> Floats:
    """Mutual information, less what chance gives, as the correlation that would carry as much."""
    starts, single = tokenizer.offsets[:-1], support.diagonal() / rows
    information, cells = np.zeros((2, len(starts), len(starts)))
    # A column at a time, as all pairs of tokens at once would take several times M's memory.
    for column, (first, end) in enumerate(pairwise(tokenizer.offsets)):
        joint, by_chance = support[first:end] / rows, np.outer(single[first:end], single)
        lift = np.divide(joint, by_chance, out=np.ones_like(joint), where=joint > 0)
        information[column] = np.add.reduceat((joint * np.log(lift)).sum(axis=0), starts)
        cells[column] = np.add.reduceat((joint > 0).sum(axis=0), starts)
    choices = np.add.reduceat(single > 0, starts) - 1
    # Between independent columns, 2 * rows * information is about chi-squared.
    freedom = np.minimum(np.outer(choices, choices), 1.5 * cells)
    information -= (freedom + 3 * np.sqrt(2 * freedom)) / (2 * rows)
    dependence: Floats = np.sqrt(-np.expm1(-2 * np.maximum(information, 0)))
    np.fill_diagonal(dependence, 0)
    return dependence


def build_expectations(
    encoder: RecordEncoder, tokenizer: Tokenizer, normal: Floats, rng: np.random.Generator
) -> Expectations:
    states = encoder.transformer.state_head
    head = torch.cat([states.weight, states.bias[:, None]], dim=1)
    bounds = np.nan_to_num(np.stack([np.fmin.reduce(normal), np.fmax.reduce(normal)], axis=1))
    sample = normal[rng.integers(len(normal), size=_SAMPLE)]
    densities = [
        _fault_densities(tokenizer, column, sample[:, column], *bounds[column])
        for column in range(len(bounds))
    ]
    return Expectations(
        np.log(np.concatenate(densities)).astype(np.float32), head.detach().numpy(), bounds
    )


def _fault_densities(
    tokenizer: Tokenizer, column: int, sample: Floats, low: float, high: float
) -> Floats:
    """A fault shows another row's value as often as it does any value within range."""
    known = tokenizer.known[tokenizer.offsets[column] : tokenizer.offsets[column + 1] - 2]
    gain, centre = tokenizer.gains[column], tokenizer.centres[column]
    if not gain:
        shares = (sample == known[:, None]).mean(axis=1)
        return np.append((shares + 1 / max(len(known), 1)) / 2, [_ODD_FAULT, _ODD_FAULT])
    faults = np.append(sample[np.isfinite(sample)], np.linspace(low / 2, high / 2, _SAMPLE) * 2)
    with np.errstate(over="ignore"):
        known, faults = (
            KNEE * np.arcsinh(np.nan_to_num((each - centre) * gain)) for each in (known, faults)
        )
    near = np.exp(-(((faults - known[:, None]) / _BANDWIDTH) ** 2) / 2).mean(axis=1) / _BANDWIDTH
    anywhere = 1 / (np.ptp(faults) + 1)
    # A blank is filled with its expected value, so its number fits as well as any can.
    return np.append(near + anywhere / 10, [anywhere, _ODD_FAULT])
