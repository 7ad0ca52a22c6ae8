"""Training the encoder on normal rows: first to predict cells, then to find corrupted ones."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from edgead._core import Modes
from edgead.data.rows import Floats, Indices, Mask
from edgead.detect.records.encoder import graph_inputs
from edgead.explain.tokenizer import Tokenizer
from edgead_export.records.corruption import Corrupter
from edgead_export.records.encoder import FREEDOM, Prediction, RecordEncoder
from edgead_export.records.folds import Fold
from edgead_export.records.settings import RecordSettings
from edgead_export.training import best_device, train

_VALIDATION_SHARE = 0.15
_VALIDATION_BATCHES = 5
_MOST_ATTENTION = 1 << 20
"""Per batch. Very wide tables train on fewer rows at a time."""
_OVERFIT_WEIGHT = 2
"""Thresholds are set on rows that the transformer has learned, so it must not favour them."""

Loss = Callable[[], Tensor]
"""Of one batch, by the weights as they are when it is called."""


def train_encoder(
    tokenizer: Tokenizer,
    values: Floats,
    normal: Mask,
    folds: Sequence[Fold],
    settings: RecordSettings,
) -> RecordEncoder:
    rng = np.random.default_rng(settings.seed)
    model = RecordEncoder(tokenizer, settings).to(best_device())
    size = min(settings.batch_size, max(4, _MOST_ATTENTION // values.shape[1] ** 2))
    task = _Task(model, tokenizer, values, normal, folds, size, rng)
    seen, unseen = (_fixed(task.prediction, held_back) for held_back in (False, True))
    train(
        model.transformer,
        lambda: task.prediction(held_back=False)(),
        lambda: (1 + _OVERFIT_WEIGHT) * unseen() - _OVERFIT_WEIGHT * seen(),
        steps=settings.steps,
        learning_rate=settings.learning_rate,
        title="Learning which values go together",
    )
    model.eval()
    train(
        model.critic,
        lambda: task.criticism(held_back=False)(),
        _fixed(task.criticism, held_back=True),
        steps=(settings.steps + 1) // 2,
        learning_rate=settings.learning_rate,
        title="Learning what a fault looks like",
    )
    return model.cpu().eval()


def _fixed(draw: Callable[[bool], Loss], held_back: bool) -> Loss:
    """The mean loss of a few batches, which are drawn once."""
    batches = [draw(held_back) for _ in range(_VALIDATION_BATCHES)]
    return lambda: torch.stack([batch() for batch in batches]).mean()


class _Task:
    """Draws batches, of the rows to train on or of those that are held back."""

    def __init__(
        self,
        model: RecordEncoder,
        tokenizer: Tokenizer,
        values: Floats,
        normal: Mask,
        folds: Sequence[Fold],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._tokenizer, self._rng = model, tokenizer, rng
        self._values, self._size = values, size
        self._corrupt = Corrupter(tokenizer, values[normal], rng)
        self._modes = [Modes(*fold.reference.mixture) for fold in folds]
        self._by_fold = [_split(fold.rows[normal[fold.rows]], rng) for fold in folds]
        self._rows = [np.concatenate(part) for part in zip(*self._by_fold, strict=True)]
        states = np.flatnonzero(tokenizer.gains == 0)
        self._states, self._foreign = _tensor(states), _tensor(tokenizer.owners != states[:, None])

    def prediction(self, held_back: bool) -> Loss:
        rows = self._rng.choice(self._rows[held_back], self._size)
        tokens, numbers = self._tokenizer.encode(self._values[rows])
        return partial(self._surprise, _tensor(tokens), _tensor(numbers[:, :, None]))

    def _surprise(self, tokens: Tensor, numbers: Tensor) -> Tensor:
        """The negative log-likelihood of a row's cells, each given the others."""
        transformer = self._model.transformer
        found: Prediction = transformer(tokens, numbers)
        spreads = found.spread.log() * transformer.is_number[found.tokens, None]
        loss = (FREEDOM + 1) / 2 * found.misfit.sum() + spreads.sum()
        if len(self._states):
            logits = transformer.state_head(found.hidden[:, 1 + self._states])
            logits = logits.masked_fill(self._foreign, -torch.inf).mT
            loss += functional.cross_entropy(logits, tokens[:, self._states], reduction="sum")
        return loss / len(tokens)

    def criticism(self, held_back: bool) -> Loss:
        """The mixture has not seen the rows, as it will not have seen those that are scored."""
        fold = self._rng.integers(len(self._modes))
        rows = self._rng.choice(self._by_fold[fold][held_back], self._size)
        corrupted, changed = self._corrupt(self._values[rows])
        inputs, _ = graph_inputs(self._modes[fold], *self._tokenizer.encode(corrupted))
        tokens, numbers, evidence = map(_tensor, inputs.values())
        with torch.no_grad():
            found = self._model.transformer(tokens, numbers)
        truths = _tensor(changed[:, :, None]).float()
        return lambda: functional.binary_cross_entropy_with_logits(
            self._model.critic(evidence, found)[:, 1:], truths
        )


def _split(rows: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Rows to train on, and rows to hold back."""
    rows = rng.permutation(rows)
    held = max(1, round(_VALIDATION_SHARE * len(rows)))
    return rows[held:], rows[:held]


def _tensor(array: NDArray[np.generic]) -> Tensor:
    return torch.as_tensor(array, device=best_device())
