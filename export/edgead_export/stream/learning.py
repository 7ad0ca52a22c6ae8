"""Teaches the forecaster, on windows that never span two series or a gap, and exports it."""

import numpy as np
import torch
from torch import Tensor, nn

from edgead import _core
from edgead.data.rows import Mask, Singles
from edgead.detect.stream.model import Shape
from edgead.learn.log import Normalised, TrainingLog
from edgead_export.graph import export_int8
from edgead_export.stream.forecaster import ForecastNetwork, Outputs
from edgead_export.stream.settings import StreamSettings
from edgead_export.training import best_device, seeded, train

_BEYOND_WINDOW = 28
"""Samples in a training window beyond the attention window, which see a full cache."""
_VALIDATION_WINDOWS = 32
_MOST_PASSES = 200
_TARGET_LIMIT = 10
_OFFSET_SHARE, _MISSING_SHARE, _NO_CLOCK_SHARE = 0.4, 0.05, 0.15


class TrainingWindows:
    """Draws windows from a log and scores the forecaster on them."""

    def __init__(self, log: TrainingLog, seen: Normalised, states: Mask, samples: int) -> None:
        device = best_device()
        self._channels = seen.z.shape[1]
        self._labelled = bool(log.labels.any())
        self._features, self._labels, self._states = (
            torch.from_numpy(array).to(device) for array in (seen.features, log.labels, states)
        )
        targets = np.where(log.labels[:, None], np.nan, seen.z)
        self._targets = torch.from_numpy(targets).clamp(-_TARGET_LIMIT, _TARGET_LIMIT).to(device)

        begins = np.flatnonzero((seen.ages == 0) | np.diff(log.held_back, prepend=False))
        lengths = np.diff(begins, append=len(log))
        self.samples = min(samples, int(lengths.max()))
        first, stop = (np.repeat(bound, lengths) for bound in (begins, begins + lengths))
        self._first, self._stop = (torch.from_numpy(bound).to(device) for bound in (first, stop))
        self._steps = torch.arange(self.samples, device=device)
        self.learning, self.faulty, self.held_back = (
            torch.from_numpy(np.flatnonzero(rows)).to(device)
            for rows in (~log.held_back, ~log.held_back & log.labels, log.held_back)
        )

    def windows_around(self, rows: Tensor, lead: Tensor | int) -> tuple[Tensor, Tensor]:
        """The row numbers of a window about each of `rows`, and which of them are really in it."""
        stop = self._stop[rows]
        start = torch.maximum(torch.minimum(rows - lead, stop - self.samples), self._first[rows])
        numbers = start[:, None] + self._steps
        return torch.minimum(numbers, stop[:, None] - 1), numbers < stop[:, None]

    def training_loss(self, model: ForecastNetwork, windows: int) -> Tensor:
        rows = _drawn(self.learning, windows)
        if len(self.faulty):  # labelled faults are rare, and half the windows should hold one
            rows[: windows // 2] = _drawn(self.faulty, windows // 2)
        numbers, inside = self.windows_around(rows, _drawn(self._steps, windows))
        return self._loss(model, self._disturbed(self._features[numbers]), numbers, inside)

    def validation_loss(self, model: ForecastNetwork) -> Tensor:
        rows = self.held_back if len(self.held_back) else self.learning
        picks = torch.linspace(0, len(rows) - 1, _VALIDATION_WINDOWS).long()
        numbers, inside = self.windows_around(rows[picks], self.samples // 2)
        return self._loss(model, self._features[numbers], numbers, inside)

    def example(self) -> Tensor:
        return self._features[self.windows_around(self.learning[[0, -1]], 0)[0]].repeat(1, 2, 1)

    def _disturbed(self, features: Tensor) -> Tensor:
        """Sensors that go wrong for a while, so that the forecast learns not to follow one."""
        windows, samples, _ = features.shape
        values, missing, clock = torch.split(
            features, [self._channels] * 2 + [_core.CLOCK_FEATURES], 2
        )

        def chance(width: int = self._channels) -> Tensor:
            return torch.rand(windows, 1, width, device=features.device)

        def episode() -> Tensor:
            """From a random moment, perhaps before the window, until a repair, perhaps after it."""
            onset = (1.5 * chance() - 0.5) * samples
            since = self._steps[:, None] - onset
            return (since >= 0) & (since < 1.5 * samples * chance())

        offsets = 2.5 * torch.randn_like(values[:, :1]) * (chance() < _OFFSET_SHARE) * episode()
        missing = torch.maximum(missing, (chance() < _MISSING_SHARE) * episode())
        clock = clock * (chance(1) >= _NO_CLOCK_SHARE)
        return torch.cat([(values + offsets) * (1 - missing), missing, clock], dim=2)

    def _loss(
        self, model: ForecastNetwork, features: Tensor, numbers: Tensor, inside: Tensor
    ) -> Tensor:
        outputs = model.forecasts_from_start(features)
        centres, log_spreads = outputs[:, :-1, : 2 * self._channels].chunk(2, dim=2)
        targets = self._targets[numbers[:, 1:]]
        counted = inside[:, 1:, None] & targets.isfinite()
        errors = targets.nan_to_num() - centres
        # Laplace likelihood. A state's centre learns by squared error, so it is a probability.
        log_spreads = log_spreads.clamp(min=-5)
        sizes = torch.where(self._states, errors.detach(), errors).abs()
        losses = sizes * (-log_spreads).exp() + log_spreads + self._states * errors.square()
        loss: Tensor = (losses * counted).sum() / counted.sum().clamp(min=1)
        if not self._labelled:
            return loss
        labels = self._labels[numbers].float()
        return loss + nn.functional.binary_cross_entropy_with_logits(
            outputs[..., -1], labels, weight=inside.float()
        )


def _drawn(rows: Tensor, count: int) -> Tensor:
    return rows[torch.randint(len(rows), (count,), device=rows.device)]


def learn(
    log: TrainingLog, seen: Normalised, states: Mask, shape: Shape, settings: StreamSettings
) -> tuple[bytes, Singles]:
    """The trained int8 graph and its table of relative positions."""
    windows = TrainingWindows(log, seen, states, shape.window + _BEYOND_WINDOW)
    rows_a_step = settings.batch_size * windows.samples
    with seeded(settings.seed):
        model = ForecastNetwork(shape, seen.features.shape[1]).to(best_device())
        train(
            model,
            lambda: windows.training_loss(model, settings.batch_size),
            lambda: windows.validation_loss(model),
            steps=min(settings.steps, 50 + _MOST_PASSES * len(windows.learning) // rows_a_step),
            learning_rate=settings.learning_rate,
            title="Forecaster",
        )
    with torch.no_grad():
        example = model.from_start(windows.example())
        positions = model.positions.cpu().numpy()
    axes = {
        "features": {0: "devices", 1: "samples"},
        "past": {0: "devices"},
        "bias": {0: "queries", 1: "keys"},
    }
    return export_int8(model, example, Outputs._fields, axes), positions
