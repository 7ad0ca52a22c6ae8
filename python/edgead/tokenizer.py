"""From a row's values to what the encoder reads: a token and a number per cell."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgead._core import Vocabulary
from edgead.rows import Floats

Tokens = NDArray[np.int64]
Numbers = NDArray[np.float32]

KNEE = 3.0
"""Numbers are linear within this many spreads of their column's centre, and logarithmic beyond."""

_LARGEST = 60.0


@dataclass(frozen=True, eq=False)
class Tokenizer:
    """Each column owns a run of tokens: one per known value, then OOV, then blank."""

    known: Floats
    """Every token's value; NaN for OOV and blank."""
    offsets: Tokens
    """Each column's first token, then the size of the vocabulary."""
    tolerances: Floats
    """How far from its nearest known value a number may be before it is OOV."""
    centres: Floats
    gains: Floats
    """1 / (KNEE * spread). 0 in a state column, whose token says it all."""
    fill_means: Floats
    fill_precision: Floats
    """With `fill_means`, one Gaussian over the numbers, which fills in for blanks."""

    @cached_property
    def vocabulary(self) -> Vocabulary:
        runs = np.split(self.known, self.offsets[1:-1])
        return Vocabulary([run[:-2].tolist() for run in runs], self.tolerances.tolist())

    def encode(self, values: Floats) -> tuple[Tokens, Numbers]:
        numbers = self.squash(values)
        return self.vocabulary.lookup(values), numbers.astype(np.float32)

    def squash(self, values: Floats) -> Floats:
        """Finite numbers near 0. A blank becomes what the rest of its row suggests."""
        with np.errstate(over="ignore", invalid="ignore"):
            numbers: Floats = KNEE * np.arcsinh((values - self.centres) * self.gains)
        if not np.vdot(numbers, numbers) < _LARGEST**2:  # one cheap test for NaN and huge values
            np.clip(numbers, -_LARGEST, _LARGEST, out=numbers)
            self._fill(numbers)
        return numbers

    def unsquash(self, column: int, number: float) -> float:
        return self.centres.item(column) + math.sinh(number / KNEE) / self.gains.item(column)

    def _fill(self, numbers: Floats) -> None:
        numbers[:, self.gains == 0] = 0.0
        blank = np.isnan(numbers)
        counts = blank.sum(axis=1)
        # Rows with equally many blanks share one batched solve.
        for count in set(counts.tolist()) - {0}:
            rows = np.flatnonzero(counts == count)
            columns = np.nonzero(blank[rows])[1].reshape(-1, count)
            pulls = np.nan_to_num(numbers[rows] - self.fill_means) @ self.fill_precision
            shifts = np.linalg.solve(
                self.fill_precision[columns[:, :, None], columns[:, None, :]],
                np.take_along_axis(pulls, columns, axis=1)[:, :, None],
            )
            numbers[rows[:, None], columns] = self.fill_means[columns] - shifts[:, :, 0]
