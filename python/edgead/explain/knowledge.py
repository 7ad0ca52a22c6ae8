"""What training learned about normal rows, as the plain arrays of a model file."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.explain.limits import Limits

NO_POINTS = np.empty((0, 0), np.float16)


class Mixture(NamedTuple):
    """Operating modes. In each, numbers are one Gaussian and states have their own frequencies."""

    log_weights: Singles
    """(modes,), with each Gaussian's normalising constant."""
    means: Singles
    """(modes, columns)"""
    precisions: Singles
    """(modes, columns, columns)"""
    log_chances: Singles
    """(tokens, modes): of a state, or of a number being there or blank."""


class Reference(NamedTuple):
    """What a row is compared with. Training fits one for each fold, and one from all rows."""

    mixture: Mixture
    points: NDArray[np.float16]
    """(rows, columns): blends of normal rows, with a state as its token. There may be none."""
    limits: Limits


class Associations(NamedTuple):
    """How tokens go together in normal rows."""

    matrix: NDArray[np.float16]
    """(tokens, tokens): M, the mean attention from one token to another; 0 for an unseen pair."""
    support: NDArray[np.uint16]
    """(tokens, tokens): in how many rows a pair was seen. The diagonal counts single tokens."""
    dependence: Floats
    """(columns, columns): from 0 to 1, like the size of a correlation but for any relation."""

    def strongest(self, offsets: NDArray[np.int64]) -> Iterator[tuple[int, int, int, int]]:
        """Column pairs, most dependent first, each with the token pair that shows it best."""
        columns = len(self.dependence)
        for place in np.argsort(-np.triu(self.dependence, 1), axis=None, kind="stable").tolist():
            i, j = divmod(place, columns)
            if i >= j or not self.dependence[i, j]:
                return
            block = self.support[offsets[i] : offsets[i + 1], offsets[j] : offsets[j + 1]]
            by_chance = np.outer(block.sum(axis=1), block.sum(axis=0) / block.sum())
            a, b = divmod(
                int(np.argmax((block - by_chance) / np.sqrt(by_chance + 1))), len(block.T)
            )
            yield i, j, int(offsets[i]) + a, int(offsets[j]) + b


class Expectations(NamedTuple):
    """What it takes to choose a row's causes and to say what they should have been."""

    fault_logs: Singles
    """(tokens,): the log-density of a faulty cell showing that token."""
    state_head: Singles
    """(tokens, width + 1): the encoder's head for a cell's true state, then its bias."""
    bounds: Floats
    """(columns, 2): the least and the greatest normal value."""
