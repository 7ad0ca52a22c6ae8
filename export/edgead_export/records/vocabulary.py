"""Learning a tokenizer: each column's known values, centre and spread."""

from dataclasses import replace

import numpy as np

from edgead._core import KNEE
from edgead.data.rows import Floats
from edgead.data.schema import Role, Schema
from edgead.explain.tokenizer import Tokenizer

MAX_TOKENS = 2048
"""M has the square of this many entries. Past it, each column keeps fewer values."""
NUMBER_TOKENS = 16

_CONSTANT_SPREAD = 0.01
_FILL_ROUNDS = 3
_FILL_ROWS = 10_000


def fit_tokenizer(schema: Schema, values: Floats, normal: Floats) -> Tokenizer:
    """Numbers are learned from the `normal` rows; states from all `values`."""
    states = [column.role is Role.STATE for column in schema.inputs]
    samples = [
        _present(values[:, index] if is_state else normal[:, index])
        for index, is_state in enumerate(states)
    ]
    wanted = [len(c.states) if c.role is Role.STATE else NUMBER_TOKENS for c in schema.inputs]
    known, tolerances, centres, gains = [], [], [], []
    for index, (sample, size) in enumerate(zip(samples, _within_budget(wanted), strict=True)):
        if states[index]:
            run, tolerance, centre, gain = _commonest(sample[sample >= 0], size), 0.0, 0.0, 0.0
        else:
            centre, spread = _centre_and_spread(sample, _present(values[:, index]))
            gain = 1 / (KNEE * spread)
            run = _representatives(sample, size, centre, gain)
            tolerance = max(_usual_distance(sample, run), spread / 4)
        known.append([*run, np.nan, np.nan])
        tolerances.append(tolerance)
        centres.append(centre)
        gains.append(gain)
    tokenizer = Tokenizer(
        np.concatenate(known),
        np.cumsum([0, *map(len, known)]),
        np.array(tolerances),
        np.array(centres),
        np.array(gains),
        fill_means=np.zeros(len(known)),
        fill_precision=np.eye(len(known)),
    )
    for _ in range(_FILL_ROUNDS):
        numbers = tokenizer.encode(normal[:_FILL_ROWS])[1].astype(np.float64)
        covariance: Floats = np.cov(numbers, rowvar=False) + 0.01 * np.eye(len(known))
        tokenizer = replace(
            tokenizer,
            fill_means=numbers.mean(axis=0),
            fill_precision=np.linalg.inv(covariance).astype(np.float64),
        )
    return tokenizer


def _present(column: Floats) -> Floats:
    return column[np.isfinite(column)]


def _within_budget(wanted: list[int]) -> list[int]:
    most = min(max(wanted), MAX_TOKENS)
    while most > 2 and np.minimum(wanted, most).sum() + 2 * len(wanted) > MAX_TOKENS:
        most -= 1
    return [min(size, most) for size in wanted]


def _commonest(sample: Floats, size: int) -> Floats:
    distinct, counts = np.unique(sample, return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:size]])


def _centre_and_spread(sample: Floats, everything: Floats) -> tuple[float, float]:
    """The median, and a spread that skew does not inflate and that is never 0."""
    if not len(sample):
        return 0.0, 1.0
    low, centre, high = np.quantile(sample, [0.1, 0.5, 0.9]).tolist()
    spread = max((high - low) / 2.56, _deviation(sample) / 4) or _deviation(everything) / 4
    return centre, max(spread or _CONSTANT_SPREAD * (abs(centre) or 1.0), 1e-300)


def _deviation(sample: Floats) -> float:
    """The standard deviation, which a stray 65535 or 1e38 must not set."""
    for share in (0.002, 0.0):
        low, high = np.quantile(sample, [share, 1 - share], method="nearest")
        if low < high:
            size = max(-low, high)
            return float(size * np.std(np.clip(sample, low, high) / size))
    return 0.0


def _representatives(sample: Floats, size: int, centre: float, gain: float) -> Floats:
    """Observed values: half where rows are dense, and half spread over the whole range."""
    distinct = np.unique(sample)
    if len(distinct) <= size:
        return distinct
    dense = size // 2
    quantiles = np.quantile(sample, (np.arange(dense) + 0.5) / dense, method="nearest")
    squashed = np.arcsinh((distinct - centre) * gain)
    steps = np.linspace(squashed[0], squashed[-1], size - dense)
    return np.union1d(quantiles, distinct[np.abs(squashed - steps[:, None]).argmin(axis=1)])


def _usual_distance(sample: Floats, known: Floats) -> float:
    if not len(sample):
        return 0.0
    return float(np.quantile(np.abs(sample - known[:, None]).min(axis=0), 0.999))
