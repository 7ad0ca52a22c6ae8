"""Fitting limits: how quickly normal rows thin out at both ends of each rule's quantity.

A hard bound is a tail with a tiny scale, so that one step beyond it is a great surprise.
"""

from collections.abc import Sequence

import numpy as np

from edgead.data.rows import Floats
from edgead.explain.limits import COUNT, EDGE, RARITY, SCALE, START, Limits, Rule
from edgead.explain.tokenizer import Tokenizer
from edgead_export.records.groups import OUTWARD, Groups
from edgead_export.records.rules import choose_rules

_TAIL_ROWS = 10
_POOLED_ROWS = 4
"""What the other groups' scale counts for, beside a group's own rows."""
_CAUGHT_SURPRISE = 7.5
_LEAST_CAUGHT = 0.002
_ROWS_FOR_A_RULE = 100
"""Few rows keep many rules by chance, so the fewer they are, the more a rule must catch."""


def choose_limits(tokenizer: Tokenizer, normal: Floats, rng: np.random.Generator) -> list[Rule]:
    least = max(_LEAST_CAUGHT, (_ROWS_FOR_A_RULE / len(normal)) ** 2)
    return choose_rules(tokenizer, normal, _bounds, rng, least_caught=least, faulty=False)


def fit_limits(rules: Sequence[Rule], tokenizer: Tokenizer, normal: Floats) -> Limits:
    tokens = tokenizer.vocabulary.lookup(normal)
    tails = [_tails(Groups.of(rule, tokenizer, normal, tokens)) for rule in rules]
    return Limits.of(rules, tails, tokenizer.offsets)


@np.errstate(all="ignore")  # a group without rows has a scale of NaN, and so no limit
def _tails(groups: Groups) -> Floats:
    counts = np.minimum(groups.sizes // 2, _TAIL_ROWS)
    ranks = np.minimum(np.arange(_TAIL_ROWS + 1), counts[:, None])
    outermost = groups.outermost(ranks)
    edges, starts, counts = outermost[:, 0], outermost[:, -1], counts[:, None]
    scales = (outermost - starts[:, None]).sum(axis=1) / counts
    pooled = groups.pooled(scales)
    borrowed = np.where(np.isfinite(pooled) & (counts < _TAIL_ROWS), _POOLED_ROWS, 0)
    sums = np.where(counts, scales * counts, 0) + np.where(borrowed, pooled * borrowed, 0)
    tails = np.empty((len(counts), 2, RARITY + 1))
    tails[..., EDGE], tails[..., START] = edges * OUTWARD, (starts + groups.noise) * OUTWARD
    tails[..., SCALE] = np.maximum(sums / (counts + borrowed), _least_scales(groups, edges))
    tails[..., COUNT] = counts + borrowed
    tails[..., RARITY] = np.log((groups.sizes[:, None] + 1) / (counts + 1))
    return tails


def _least_scales(groups: Groups, edges: Floats) -> Floats:
    """Where many rows stand on the edge, the next step is as rare as one among them would be."""
    owners = np.repeat(np.arange(len(edges)), groups.sizes)
    ties = [
        np.bincount(owners, groups.amounts * sign >= edge[owners] - groups.noise, len(edges))
        for sign, edge in zip(OUTWARD, edges.T, strict=True)
    ]
    scales: Floats = groups.step / np.log1p(np.stack(ties, axis=1))
    return scales


@np.errstate(all="ignore")
def _bounds(groups: Groups) -> Floats:
    tails = _tails(groups)
    counts = tails[..., COUNT]
    reach = counts * np.expm1(np.maximum(_CAUGHT_SURPRISE - tails[..., RARITY], 0) / counts)
    bounds: Floats = tails[..., START] + OUTWARD * tails[..., SCALE] * reach
    return bounds
