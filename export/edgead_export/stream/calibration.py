"""Sets a stream model's scales, limits and thresholds, by running it as the gateway would."""

from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

from edgead import _core
from edgead.data.results import READY
from edgead.data.rows import Floats, Mask
from edgead.data.schema import Timing
from edgead.detect.session import open_session
from edgead.detect.stream.alarms import Alarms
from edgead.detect.stream.model import StreamModel, Tracking
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.threshold import SECONDS, Tail
from edgead.incidents.book import CLEAR_AFTER
from edgead_export.stream.history import History, Singles, median, spread
from edgead_export.stream.views import RECIPES, covariance_of, precision_matrix, whitening_matrix
from edgead_export.tails import fit_tail

# Per row, for rows a minute or more apart. Faster feeds adapt over the same time, not rows.
LEVEL_PACE = 0.0005
HABIT_PACE = 0.0007
DRIFT_PACE = 0.01
WANDERING_PACE = 0.05

_WANDERS = 0.4
"""The share of a channel's variance that lies between the fifths of a series."""
_AFTER_A_FAULT = 3
_SCALE_FLOORS = {"forecast": 0.15, "joint": 0.5, "sustained": 0.05}
"""The implied view keeps its conditional spreads, by which the furthest channel is the culprit."""
_LEAST_EXTREME = 3.0
_DRIFT_MARGIN, _LEAST_MEAN_LIMIT, _LEAST_SIZE_LIMIT = 2.0, 1.5, 3.0
_LINGERING = 0.15
_DOUBTED_ROWS, _DOUBTED_PEAKS = 0.02, 0.002
"""For each row of a log, the highest rows and incidents that may be unlabelled faults."""
_HELD_BACK_REACH = 1.25
_ROWS_FOR_TRUST = 250
"""A log of n rows has its thresholds raised by this over n, for all that it has not shown."""


def calibrate(
    model: StreamModel, history: History, z: Singles, left_out: Mask, false_alarms: str | None
) -> StreamModel:
    """`model` with all that scoring needs. Rows that are `left_out` are not taken as normal."""
    trial = _Trial(model, history, z, left_out)
    trial.fit_scales()
    trial.fit_limits()
    model = trial.fit_alarms(false_alarms or _default_rate(history.schema.timing, len(history)))
    if not history.labels.any():
        return model
    logits = _scored(model, history, "forecasts")[:, -1][trial.normal]
    return model.with_settings(label_logit=max(0.0, float(np.quantile(logits, 0.999))))


def track_levels(train_z: Floats, test_z: Floats) -> tuple[Singles, Singles]:
    """Plain z-scores after the fast clock alone, which benchmarks lend to other detectors."""
    channels = train_z.shape[1]
    ones, unlimited = [1.0] * channels, [np.inf] * channels
    limits = {"extreme": unlimited, "mean_limit": unlimited, "size_limit": unlimited}
    view = _core.View(
        forecast=False,
        matrix=[],
        smoothing=1,
        weight=0,
        haste=1,
        centre=[0] * channels,
        scale=ones,
        **limits,
    )
    pace = _core.Pace([LEVEL_PACE] * channels, HABIT_PACE, 0)
    tracked = []
    for z in (train_z, test_z):
        batch = _core.Batch(len(z), channels, channels, 1)
        batch.z[:], batch.statuses[:] = z, READY
        _core.Tracker([view], pace, _core.Thresholds(np.inf, 1)).run(batch, len(z))
        tracked.append(batch.residuals)
    return tracked[0], tracked[1]


def _default_rate(timing: Timing | None, rows: int) -> str:
    """1/week, unless that is over 0.5% of rows or far rarer than the log can speak to."""
    if timing is None:
        return "0.5%"
    reach = 7 * rows * timing.period
    unit = next((unit for unit in ("week", "day") if SECONDS[unit] <= reach), "hour")
    return f"1/{unit}" if timing.period / SECONDS[unit] < 0.005 else "0.5%"


def _scored(model: StreamModel, history: History, field: str) -> NDArray[Any]:
    """One of the pipeline's arrays, for every row of the history."""
    pipeline = Pipeline(model, open_session(model.graph))
    for slot, device in enumerate(history.owners):
        pipeline.start(slot, device)
    array = getattr(pipeline.batch, field)
    spans = pipeline.blocks(history.values, history.series, history.times)
    return np.concatenate([array[: span.stop - span.start].copy() for span in spans])


class _Trial:
    """A model that is run over its training rows again and again, and settled part by part."""

    def __init__(self, model: StreamModel, history: History, z: Singles, left_out: Mask) -> None:
        self._model, self._history = model, history.without(left_out)
        z = np.where(left_out[:, None], np.nan, z)
        self._missing = np.isnan(z)
        period = history.schema.timing.period if history.schema.timing else 60
        self._slowness = float(np.clip(60 / period, 1, 60))
        self._tracking = Tracking([recipe.view for recipe in RECIPES])
        self._arrays = dict(model.arrays)

        self._wanders = self._wandering(z)
        self._start_views(z)
        warm = _scored(self._current(), self._history, "ages") == _core.WARM_UP_ROWS
        shaken = np.convolve(left_out, np.ones(1 + _AFTER_A_FAULT))[: len(z)] > 0
        self.normal: Mask = warm & ~shaken & ~self._missing.all(axis=1)
        self._doubt = 1 + _ROWS_FOR_TRUST / max(int(self.normal.sum()), 1)

    def fit_scales(self) -> None:
        """Centre each residual, and scale it by its size once its level is tracked."""
        for name, residuals in self._residuals():
            self._arrays[f"{name}.centre"] = median(residuals) * self._arrays[f"{name}.scale"]
        self._rescale(np.ones_like(self._wanders))
        pace = np.where(self._wanders, WANDERING_PACE, LEVEL_PACE / self._slowness)
        self._arrays["level_pace"] = pace
        self._rescale(~self._wanders)

    def fit_limits(self) -> None:
        """How far each channel went in training: slowly, for drift, and at once."""
        rows = len(self._history) / len(self._history.owners)
        pace = DRIFT_PACE / float(np.clip(rows / 2000, 1, self._slowness))
        for name, frozen in self._residuals(level_pace=np.zeros(len(self._wanders))):
            frozen = np.nan_to_num(frozen).clip(-3 * _LEAST_SIZE_LIMIT, 3 * _LEAST_SIZE_LIMIT)
            for field, series, least in (
                ("mean_limit", frozen, _LEAST_MEAN_LIMIT),
                ("size_limit", np.abs(frozen), _LEAST_SIZE_LIMIT),
            ):
                peak = np.abs(_smoothed(series, pace)).max(axis=0)
                self._arrays[f"{name}.{field}"] = (
                    np.maximum(_DRIFT_MARGIN * peak, least) * self._doubt
                )

        self._tracking = Tracking(self._tracking.views, HABIT_PACE / self._slowness, pace)
        learned, views = ~self._history.held_back[self.normal], []
        for recipe, (name, residuals) in zip(RECIPES, self._residuals(), strict=True):
            sizes = np.abs(np.nan_to_num(residuals))
            usual = 1 if name in _SCALE_FLOORS else np.clip(spread(residuals), 0.5, 1)
            extreme = np.quantile(sizes[learned] if learned.any() else sizes, 0.999, axis=0)
            self._arrays[f"{name}.extreme"] = recipe.margin * np.maximum(
                extreme, _LEAST_EXTREME * usual
            )
            high = max(np.quantile(np.square(sizes).sum(axis=1), 0.99), sizes.shape[1])
            views.append(msgspec.structs.replace(recipe.view, weight=float(recipe.pooled / high)))
        self._tracking = msgspec.structs.replace(self._tracking, views=views)

    def fit_alarms(self, false_alarms: str) -> StreamModel:
        pooled, lingering = _scored(self._current(), self._history, "parts")[self.normal].T
        usual = _LINGERING * float(np.quantile(lingering, 0.98))
        self._tracking = msgspec.structs.replace(self._tracking, lingering=usual)
        lone = [
            (np.abs(np.nan_to_num(residuals)) / self._arrays[f"{name}.extreme"]).max(axis=1)
            for name, residuals in self._residuals()
        ]
        timing = self._history.schema.timing
        alarms = Alarms(
            rows=self._tail(pooled * self._doubt, incidents=False),
            incidents=self._tail(pooled * self._doubt, incidents=True),
            lone=[self._tail(evidence, incidents=True) for evidence in lone],
            period=timing.period if timing else None,
            observed_rows=len(pooled),
            false_alarms=false_alarms,
        )
        return self._current().with_settings(alarms=alarms).allowing(false_alarms)

    def _tail(self, evidence: Singles, *, incidents: bool) -> Tail:
        """From the held-back rows. They are few, so all rows' tail bounds it on both sides."""

        def fitted(part: Singles) -> Tail:
            peaks = part[part == ndimage.maximum_filter1d(part, 2 * CLEAR_AFTER + 1)]
            doubted = len(part) * (_DOUBTED_PEAKS if incidents else _DOUBTED_ROWS)
            return fit_tail(peaks if incidents else part, len(part), int(doubted))

        whole, held_back = fitted(evidence), evidence[self._history.held_back[self.normal]]
        if len(held_back) <= 2 * CLEAR_AFTER:
            return whole
        least = np.array(whole.levels)
        levels = np.clip(fitted(held_back).levels, least, _HELD_BACK_REACH * least)
        return Tail(whole.rates, levels.tolist())

    def _current(self, **arrays: Floats) -> StreamModel:
        model = replace(self._model, arrays=self._arrays | arrays)
        return model.with_settings(tracking=self._tracking)

    def _residuals(self, **arrays: Floats) -> list[tuple[str, Singles]]:
        """Each view's name and its residuals on the normal rows; NaN where a value is missing."""
        found = _scored(self._current(**arrays), self._history, "residuals")[self.normal]
        found = found.reshape(len(found), len(RECIPES), -1)
        np.copyto(found, np.nan, where=self._missing[self.normal, None])
        return [(recipe.view.name, found[:, v]) for v, recipe in enumerate(RECIPES)]

    def _rescale(self, channels: Mask) -> None:
        for name, residuals in self._residuals():
            if name not in _SCALE_FLOORS:
                continue
            scale = self._arrays[f"{name}.scale"]
            fitted = np.maximum(scale * spread(residuals), _SCALE_FLOORS[name])
            self._arrays[f"{name}.scale"] = np.where(channels, fitted, scale)

    def _wandering(self, z: Singles) -> Mask:
        """Channels that moved one way through the log, so that it cannot have shown their range."""
        between = total = np.zeros(z.shape[1])
        for span in self._history.spans:
            series = np.nan_to_num(z[span])
            fifths = [part.mean(axis=0) for part in np.array_split(series, 5) if len(part)]
            between = between + len(series) * np.var(fifths, axis=0)
            total = total + len(series) * series.var(axis=0)
        return np.asarray(between > _WANDERS * total + 1e-9)

    def _start_views(self, z: Singles) -> None:
        settled = z - _smoothed(np.nan_to_num(z), LEVEL_PACE / self._slowness)
        learned = settled[~self._history.held_back & ~self._missing.all(axis=1)]
        # A wandering channel's past relations say little about its future ones.
        related = np.outer(~self._wanders, ~self._wanders) | np.eye(z.shape[1], dtype=bool)
        covariance = covariance_of(learned) * related
        whitening = whitening_matrix(covariance, len(learned))
        precision = precision_matrix(covariance, len(learned))
        ones = np.ones(z.shape[1])
        matrices = {"joint": whitening, "implied": precision}
        self._arrays["level_pace"] = 0 * ones
        for name in (recipe.view.name for recipe in RECIPES):
            matrix = matrices.get(name, np.empty(0))
            scale = np.sqrt(precision.diagonal()) if name == "implied" else ones
            self._arrays[f"{name}.matrix"] = matrix.astype(np.float32)
            self._arrays[f"{name}.centre"], self._arrays[f"{name}.scale"] = 0 * ones, scale
            for field in ("extreme", "mean_limit", "size_limit"):
                self._arrays[f"{name}.{field}"] = np.inf * ones


def _smoothed(series: NDArray[np.floating], pace: float) -> Floats:
    return np.asarray(signal.lfilter([pace], [1, pace - 1], series, axis=0))
