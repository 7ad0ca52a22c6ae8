"""The time-series paper's two baselines. Both take standardised rows."""

import warnings

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from torch import Tensor, nn
from torch.nn import functional

from edgead.data.rows import Floats, Mask
from edgead_export.training import seeded, train

_CLIP = 10.0
"""Inputs are clipped, so that one wild value does not swamp training. Errors are not."""


class Lstm(nn.Module):
    """Two layers with dropout that forecast the next row, and given labels learn those too.

    PyOD's has neither dropout nor a sigmoid head, and runs a whole window again for each row.
    """

    WIDTH, WINDOW, BATCH, STEPS = 64, 100, 16, 300

    def __init__(self, rows: Floats, labels: Mask | None = None, seed: int = 0) -> None:
        super().__init__()
        values = _tensor(rows)
        marks = torch.zeros(len(rows)) if labels is None else torch.tensor(labels).float()
        split = int(0.9 * len(rows))
        window = min(self.WINDOW, split // 2)

        def loss(indices: Tensor) -> Tensor:
            batch, anomalous = values[indices], marks[indices]
            forecasts, logits = self(batch)
            errors = functional.huber_loss(forecasts[:, :-1], batch[:, 1:], reduction="none")
            total = (errors.mean(dim=2) * (1 - anomalous[:, 1:])).mean()
            if labels is not None:
                total = total + functional.binary_cross_entropy_with_logits(logits, anomalous)
            return total

        with seeded(seed):
            self.layers = nn.LSTM(rows.shape[1], self.WIDTH, 2, dropout=0.1, batch_first=True)
            self.heads = nn.Linear(self.WIDTH, rows.shape[1] + 1)
            train(
                self,
                lambda: loss(torch.randint(split - window, (self.BATCH, 1)) + torch.arange(window)),
                lambda: loss(torch.arange(split, len(rows))[None]),
                steps=self.STEPS,
                learning_rate=0.01,
                title="LSTM",
            )
        self.eval()

    def forward(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.heads(self.layers(batch)[0])
        return outputs[..., :-1], outputs[..., -1]

    @torch.no_grad()
    def squared_errors(self, rows: Floats) -> Floats:
        forecasts = self(_tensor(rows)[None])[0][0].numpy()
        return (rows - np.vstack([rows[:1], forecasts[:-1]])) ** 2

    @torch.no_grad()
    def logits(self, rows: Floats) -> Floats:
        return self(_tensor(rows)[None])[1][0].double().numpy()


class Autoencoder:
    """A symmetrical network that rebuilds the last ten rows, scored on the newest of them."""

    WINDOW = 10

    def __init__(self, rows: Floats, labels: Mask | None = None, seed: int = 0) -> None:
        windows = self._windows(rows)
        if labels is not None:
            windows = windows[~self._windows(labels[:, None]).any(axis=1)]
        code = int(np.clip(windows.shape[1] // 4, 3, 32))
        self._network = MLPRegressor(
            hidden_layer_sizes=(64, code, 64),
            learning_rate_init=0.003,
            batch_size=64,
            max_iter=max(20, 100_000 // len(windows)),
            early_stopping=True,
            random_state=seed,
        )
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            self._network.fit(windows, windows)

    def squared_errors(self, rows: Floats) -> Floats:
        return (rows - self._network.predict(self._windows(rows))[:, -rows.shape[1] :]) ** 2

    def _windows(self, rows: Floats | Mask) -> Floats:
        padded = np.pad(_tensor(rows).numpy(), ((self.WINDOW - 1, 0), (0, 0)), mode="edge")
        return sliding_window_view(padded, (self.WINDOW, rows.shape[1])).reshape(len(rows), -1)


def _tensor(rows: Floats | Mask) -> Tensor:
    return torch.tensor(rows, dtype=torch.float32).clamp(-_CLIP, _CLIP)
