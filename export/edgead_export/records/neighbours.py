"""The sample of normal rows among which a row's neighbours are sought."""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.detect.records.encoder import NEIGHBOUR_SIGNALS, neighbours_among
from edgead.explain.tokenizer import Tokenizer, Tokens

_FEWEST_POINTS, _MOST_POINTS = 256, 2560
_MOST_CELLS = 80_000
"""Scoring a row reads them all."""


def sample_points(tokenizer: Tokenizer, tokens: Tokens, numbers: Singles) -> NDArray[np.float16]:
    """From rows in random order. 16 bits hold every token exactly."""
    count = int(np.clip(_MOST_CELLS // tokens.shape[1], _FEWEST_POINTS, _MOST_POINTS))
    return np.where(tokenizer.gains == 0, tokens[:count], numbers[:count]).astype(np.float16)


def remoteness(tokenizer: Tokenizer, tokens: Tokens, numbers: Singles) -> Floats:
    """How far each row is from the nearest twentieth of them, which a small cluster is not."""
    points = sample_points(tokenizer, tokens[:_FEWEST_POINTS], numbers[:_FEWEST_POINTS])
    signals = np.empty((len(tokens), NEIGHBOUR_SIGNALS))
    neighbours_among(points, tokenizer).weigh(tokens, numbers, signals)
    return signals[:, -1]
