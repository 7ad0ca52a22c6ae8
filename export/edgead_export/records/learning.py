"""Training the encoder to find corrupted cells and, where there are labels, anomalous rows."""

from collections.abc import Sequence
from dataclasses import dataclass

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
from edgead_export.records.encoder import RecordEncoder, RecordOutputs
from edgead_export.records.folds import Fold
from edgead_export.records.settings import RecordSettings
from edgead_export.training import best_device, train

_VALIDATION_SHARE = 0.15
_VALIDATION_BATCHES = 2
_MOST_ATTENTION = 1 << 20
"""Per batch. Very wide tables train on fewer rows at a time."""
_STATE_WEIGHT = 0.2
_LABEL_WEIGHT = 0.3


def anomaly_weight(labels: Mask) -> float:
    """Halfway to balancing the classes, which suits F1 better than either extreme."""
    return float(np.sqrt((~labels).sum() / labels.sum()))


def train_encoder(
    tokenizer: Tokenizer,
    values: Floats,
    labels: Mask,
    folds: Sequence[Fold],
    settings: RecordSettings,
) -> RecordEncoder:
    rng = np.random.default_rng(settings.seed)
    model = RecordEncoder(values.shape[1], len(tokenizer.known), settings).to(best_device())
    size = min(settings.batch_size, max(4, _MOST_ATTENTION // values.shape[1] ** 2))
    task = _Task(model, tokenizer, values, labels, folds, size, rng)
    checks = [
        task.batch(fold, held_back=True)
        for fold in range(len(folds))
        for _ in range(_VALIDATION_BATCHES)
    ]
    train(
        model,
        lambda: task.loss(task.batch(int(rng.integers(len(folds))), held_back=False)),
        lambda: torch.stack([task.loss(batch) for batch in checks]).mean(),
        steps=settings.steps,
        learning_rate=settings.learning_rate,
        title="Learning which values go together",
    )
    return model.cpu().eval()


@dataclass(frozen=True)
class _Batch:
    """Corrupted normal rows, then any labelled rows as they are."""

    inputs: dict[str, Tensor]
    changed: Tensor
    drawn_states: tuple[Tensor, ...]
    """The rows and columns of the state cells that were drawn for corruption."""
    true_states: Tensor
    labels: Tensor


class _Task:
    def __init__(
        self,
        model: RecordEncoder,
        tokenizer: Tokenizer,
        values: Floats,
        labels: Mask,
        folds: Sequence[Fold],
        size: int,
        rng: np.random.Generator,
    ) -> None:
        self._model, self._tokenizer, self._rng = model, tokenizer, rng
        self._values, self._labels, self._size = values, labels, size
        self._corrupt = Corrupter(tokenizer, values[~labels], rng)
        self._modes = [Modes(*fold.reference.mixture) for fold in folds]
        self._normal = [_split(fold.rows[~labels[fold.rows]], rng) for fold in folds]
        self._anomalous = [fold.rows[labels[fold.rows]] for fold in folds]
        owners = np.repeat(np.arange(values.shape[1]), np.diff(tokenizer.offsets))
        self._foreign = _tensor(owners != np.arange(values.shape[1])[:, None])
        self._anomalous_share = 0.0
        if labels.any():
            weighted = anomaly_weight(labels) * labels.sum()
            self._anomalous_share = weighted / (weighted + (~labels).sum())

    def batch(self, fold: int, *, held_back: bool) -> _Batch:
        rng, normal, anomalous = self._rng, self._normal[fold][held_back], self._anomalous[fold]
        clean = self._values[rng.choice(normal, self._size)]
        corrupted, drawn, changed = self._corrupt(clean)
        labelled = np.empty(0, np.intp)
        # Anomalous rows are too few to hold any back, so validation goes by corruption alone.
        if len(anomalous) and not held_back:
            is_anomalous = rng.random(self._size // 2 + 1) < self._anomalous_share
            picks = [rng.choice(rows, len(is_anomalous)) for rows in (anomalous, normal)]
            labelled = np.where(is_anomalous, *picks)
        encoded = self._tokenizer.encode(np.vstack([corrupted, self._values[labelled]]))
        inputs, _ = graph_inputs(self._modes[fold], *encoded)
        states = np.nonzero(drawn & (self._tokenizer.gains == 0))
        return _Batch(
            {name: _tensor(array) for name, array in inputs.items()},
            _tensor(changed).float(),
            tuple(map(_tensor, states)),
            _tensor(self._tokenizer.vocabulary.lookup(clean)[states]),
            _tensor(self._labels[labelled]).float(),
        )

    def loss(self, batch: _Batch) -> Tensor:
        outputs: RecordOutputs = self._model(**batch.inputs)
        size, columns = batch.changed.shape
        cells = outputs.heads[:size, 1:, 0]
        loss = functional.binary_cross_entropy_with_logits(cells, batch.changed) * columns
        if len(batch.true_states):
            logits = self._model.state_head(outputs.hidden[:, 1:][batch.drawn_states])
            logits = logits.masked_fill(self._foreign[batch.drawn_states[1]], -torch.inf)
            loss = loss + _STATE_WEIGHT * functional.cross_entropy(logits, batch.true_states)
        if len(batch.labels):
            rows = outputs.heads[size:, 0, 0]
            loss = loss + _LABEL_WEIGHT * functional.binary_cross_entropy_with_logits(
                rows, batch.labels
            )
        return loss


def _split(rows: Indices, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Rows to train on, and rows to hold back."""
    rows = rng.permutation(rows)
    held = max(1, round(_VALIDATION_SHARE * len(rows)))
    return rows[held:], rows[:held]


def _tensor(array: NDArray[np.generic]) -> Tensor:
    return torch.as_tensor(array, device=best_device())
