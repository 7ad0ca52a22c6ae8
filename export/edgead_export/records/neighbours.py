"""The points among which a row's neighbours are sought."""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.detect.records.encoder import NEIGHBOUR_SIGNALS, neighbours_among
from edgead.explain.tokenizer import Tokenizer, Tokens

_FEWEST_POINTS, _MOST_POINTS = 256, 2560
_MOST_CELLS = 80_000
"""Scoring a row reads them all."""
_BLENDED_ROWS = 3


def blended_points(
    tokenizer: Tokenizer, tokens: Tokens, numbers: Singles, rng: np.random.Generator
) -> NDArray[np.float16]:
    """Each is a random mix of a few similar rows, because a model file holds no training row."""
    count = int(np.clip(_MOST_CELLS // tokens.shape[1], _FEWEST_POINTS, _MOST_POINTS))
    rows = _points(tokenizer, tokens[:count], numbers[:count])
    others = neighbours_among(rows, tokenizer, _BLENDED_ROWS - 1).closest()
    cells = np.dstack([rows, *rows[others.reshape(len(rows), -1).T]])
    weights = rng.dirichlet(np.ones(_BLENDED_ROWS), rows.shape)
    states = np.take_along_axis(cells, weights.argmax(axis=2, keepdims=True), axis=2)[..., 0]
    return _points(tokenizer, states, (weights * cells).sum(axis=2))


def remoteness(tokenizer: Tokenizer, tokens: Tokens, numbers: Singles) -> Floats:
    """How far each row is from the nearest tenth of them, which a small cluster cannot fill."""
    points = _points(tokenizer, tokens[:_FEWEST_POINTS], numbers[:_FEWEST_POINTS])
    signals = np.empty((len(tokens), NEIGHBOUR_SIGNALS))
    neighbours_among(points, tokenizer, len(points) // 10 + 1).weigh(tokens, numbers, signals)
    return signals[:, 0]


def _points(
    tokenizer: Tokenizer, tokens: NDArray[np.number], numbers: NDArray[np.floating]
) -> NDArray[np.float16]:
    """From rows in random order. 16 bits hold every token exactly."""
    return np.where(tokenizer.gains == 0, tokens, numbers).astype(np.float16)
