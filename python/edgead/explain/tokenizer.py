"""From a row's values to what the encoder reads: a token and a number per cell."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgead._core import KNEE, Vocabulary, tokenise
from edgead.data.rows import Floats, Mask, Singles

Tokens = NDArray[np.int64]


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

    @property
    def owners(self) -> Tokens:
        """Each token's column."""
        return np.repeat(np.arange(len(self.gains)), np.diff(self.offsets))

    @property
    def is_number(self) -> Mask:
        """Whether each token stands for a number, and not for a state or a blank."""
        is_number: Mask = self.gains[self.owners] != 0
        is_number[self.offsets[1:] - 1] = False
        return is_number

    def encode(self, values: Floats) -> tuple[Tokens, Singles]:
        tokens, numbers = np.empty(values.shape, np.int64), np.empty(values.shape, np.float32)
        self.encode_into(values, tokens, numbers)
        return tokens, numbers

    def encode_into(self, values: Floats, tokens: Tokens, numbers: Singles) -> None:
        """A number is KNEE * asinh(z / KNEE). A blank's is what the rest of its row suggests."""
        if np.count_nonzero(infinite := np.isinf(values)):  # a blank, as it is in a file
            values = np.where(infinite, np.nan, values)
        if tokenise(self.vocabulary, self.centres, self.gains, values, tokens, numbers):
            self._fill(numbers)

    def unsquash(self, column: int, number: float) -> float:
        return self.centres.item(column) + math.sinh(number / KNEE) / self.gains.item(column)

    def _fill(self, numbers: Singles) -> None:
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
