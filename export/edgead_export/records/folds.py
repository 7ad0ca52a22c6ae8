"""What rows are compared with: fitted from all of them, and again without each fold of them."""

from dataclasses import dataclass

import numpy as np

from edgead.data.rows import Floats, Indices, Mask
from edgead.explain.knowledge import NO_POINTS, Reference
from edgead.explain.tokenizer import Tokenizer
from edgead_export.records.limits import choose_limits, fit_limits
from edgead_export.records.mixture import fit_mixture
from edgead_export.records.neighbours import blended_points

_FOLDS, _QUICK_FOLDS = 5, 2


@dataclass(frozen=True)
class Fold:
    """Rows, and a reference that was fitted without them and so sees them as it will new ones."""

    rows: Indices
    reference: Reference


def cross_fit(
    tokenizer: Tokenizer,
    values: Floats,
    normal: Mask,
    typical: Mask,
    rng: np.random.Generator,
    *,
    quick: bool,
) -> tuple[list[Fold], Reference]:
    """Rows dealt in turn into folds, and the reference of them all.

    Limits hold for all `normal` rows. The modes and neighbours are of the `typical` among them.
    A `quick` reference has a mixture alone.
    """
    tokens, numbers = tokenizer.encode(values)
    rules = [] if quick else choose_limits(tokenizer, values[normal], rng)

    def fit(rows: Mask) -> Reference:
        encoded = tokens[rows & typical], numbers[rows & typical]
        return Reference(
            fit_mixture(tokenizer, *encoded, rng),
            NO_POINTS if quick else blended_points(tokenizer, *encoded, rng),
            fit_limits(rules, tokenizer, values[rows]),
        )

    turns = np.arange(len(tokens)) % (_QUICK_FOLDS if quick else _FOLDS)
    folds = [Fold(np.flatnonzero(turns == t), fit(normal & (turns != t))) for t in np.unique(turns)]
    return folds, fit(normal)
