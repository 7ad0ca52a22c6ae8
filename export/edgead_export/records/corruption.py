"""Made-up faults in normal rows: what the encoder learns to find when there are no labels."""

import numpy as np

from edgead._core import KNEE
from edgead.data.rows import UNSEEN, Floats, Indices, Mask
from edgead.explain.tokenizer import Tokenizer

_CELLS_PER_ROW = (0, 1, 1, 2, 2, 3)
_THOROUGH_SHARE = 0.15
"""Of rows, which get any number of faults. Without them, a row that is wrong all over may pass."""
_KINDS = {"swap": 0.5, "uniform": 0.25, "shift": 0.19, "wild": 0.03, "blank": 0.03}


class Corrupter:
    def __init__(self, tokenizer: Tokenizer, normal: Floats, rng: np.random.Generator) -> None:
        self._normal, self._rng = normal, rng
        self._is_state = tokenizer.gains == 0
        self._spreads = 1 / (KNEE * np.where(self._is_state, 1.0, tokenizer.gains))
        self._lows, self._highs = np.nan_to_num([np.fmin.reduce(normal), np.fmax.reduce(normal)])

    def __call__(self, values: Floats) -> tuple[Floats, Mask]:
        """The corrupted rows, and the cells that changed."""
        rng, (rows, columns) = self._rng, values.shape
        counts = np.minimum(rng.choice(_CELLS_PER_ROW, (rows, 1)), max(1, columns // 2))
        is_thorough = rng.random(counts.shape) < _THOROUGH_SHARE
        counts = np.where(is_thorough, rng.integers(1, columns + 1, counts.shape), counts)
        drawn = rng.random(values.shape).argsort(axis=1) < counts
        corrupted = values.copy()
        corrupted[drawn] = self._replacements(values[drawn], np.nonzero(drawn)[1])
        changed = (corrupted != values) & ~(np.isnan(corrupted) & np.isnan(values))
        return corrupted, changed

    def _replacements(self, old: Floats, columns: Indices) -> Floats:
        rng, size = self._rng, len(old)
        is_state, lows, highs = self._is_state[columns], self._lows[columns], self._highs[columns]
        place = rng.random(size)
        uniform = lows * (1 - place) + (highs + is_state) * place
        uniform = np.where(is_state, np.floor(uniform), uniform)
        step = rng.choice([-1, 1], size) * self._spreads[columns]
        choices = {
            "swap": self._normal[rng.integers(len(self._normal), size=size), columns],
            "uniform": uniform,
            "shift": np.where(is_state, uniform, old + step * rng.uniform(0.5, 4, size)),
            "wild": np.where(is_state, UNSEEN, old + step * np.exp(rng.uniform(1.5, 10, size))),
            "blank": np.full(size, np.nan),
        }
        kinds = rng.choice(len(_KINDS), size, p=list(_KINDS.values()))
        chosen: Floats = np.choose(kinds, [choices[kind] for kind in _KINDS])
        return chosen
