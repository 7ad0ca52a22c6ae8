"""A rule's amounts, sorted within each of its groups, so that all tails are read at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from edgead.data.rows import Floats, Indices
from edgead.explain.limits import Rule
from edgead.explain.tokenizer import Tokenizer, Tokens

OUTWARD = np.array([-1.0, 1.0])
"""Turns the lower side over, so that on both sides further out is greater."""

_ROUNDING = 1e-9
_GROUPS_TO_POOL = 8


@dataclass(frozen=True)
class Groups:
    amounts: Floats
    """By group, then rising. Blanks are left out."""
    rows: Indices
    """Where each came from."""
    sizes: Indices
    are_categories: bool
    noise: float
    """Amounts that differ by less are the same but for the rounding of arithmetic."""

    @classmethod
    def of(cls, rule: Rule, tokenizer: Tokenizer, values: Floats, tokens: Tokens) -> Self:
        amounts = rule.amounts([values[:, column] for column in rule.columns])
        rows = np.argsort(amounts)[: np.count_nonzero(~np.isnan(amounts))]
        sizes = np.array([len(rows)])
        middle = rows[len(rows) // 2 :][:1]
        magnitude = amounts[middle] if rule.is_product else values[middle][:, rule.columns]
        if rule.by >= 0:
            first, end = tokenizer.offsets[rule.by : rule.by + 2]
            groups = (tokens[rows, rule.by] - first).astype(np.int16)
            rows = rows[np.argsort(groups, kind="stable")]
            sizes = np.bincount(groups, minlength=end - first)
        return cls(
            amounts[rows],
            rows,
            sizes,
            not tokenizer.gains[rule.by],
            _ROUNDING * (np.abs(magnitude).max(initial=0) or 1),
        )

    @cached_property
    def starts(self) -> Indices:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    def outermost(self, ranks: Indices) -> Floats:
        """The amounts at `ranks` from each end, (groups, ...), turned OUTWARD: (groups, ..., 2)."""
        shape = (-1, *[1] * (ranks.ndim - 1))
        starts, sizes = self.starts.reshape(shape), self.sizes.reshape(shape)
        places = np.stack([starts + ranks, starts + sizes - 1 - ranks], axis=-1)
        found = np.append(self.amounts, np.nan).take(places, mode="clip") * OUTWARD
        return np.where((ranks < sizes)[..., None], found, np.nan)

    @cached_property
    def step(self) -> float:
        """The finest usual difference between amounts: 1 for counts, and next to 0 for most."""
        with np.errstate(invalid="ignore"):
            gaps = np.diff(self.amounts)
        gaps = gaps[(gaps > self.noise) & np.isfinite(gaps)]
        rank = len(gaps) // 10
        return float(np.partition(gaps, rank)[rank]) if len(gaps) else self.noise

    def pooled(self, scales: Floats) -> Floats:
        """What the other groups' `scales`, (groups, 2), suggest for each. NaN among few groups.

        Prices vary by a share and temperatures by degrees, so the steadier of the two is taken.
        """
        sizes = np.abs(self.outermost(self.sizes // 2))
        known = np.isfinite(scales) & np.isfinite(sizes)
        if not self.are_categories or known.sum() < 2 * _GROUPS_TO_POOL:
            return np.full(scales.shape, np.nan)
        logs = np.log(np.maximum(scales[known], self.noise))
        log_sizes = np.log(np.maximum(sizes, self.noise))
        if np.std(logs - log_sizes[known]) < np.std(logs):
            return np.asarray(np.exp(log_sizes + np.median(logs - log_sizes[known])))
        return np.full(scales.shape, np.exp(np.median(logs)))
