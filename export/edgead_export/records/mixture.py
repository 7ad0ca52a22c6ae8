"""Fitting the mixture by expectation-maximisation, with enough shrinkage for small tables."""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans

from edgead.data.rows import Floats, Singles
from edgead.explain.knowledge import Mixture
from edgead.explain.tokenizer import Tokenizer, Tokens

_MOST_MODES = 16
_MOST_WEIGHTS = 1 << 22
"""Precision entries of all modes. A fit holds several copies, so very wide rows get fewer modes."""
_ROWS_PER_MODE = 30
_MOST_RESTARTS = 4
_WEIGHTS_PER_ROW = 50_000
"""Restarts are added while a row's scoring reads no more precision entries than this."""
_MOST_CELLS = 400_000
_ROUNDS = 6
_CODE_SIZE = 16


def fit_mixture(
    tokenizer: Tokenizer,
    tokens: Tokens,
    numbers: Singles,
    rng: np.random.Generator,
    *,
    modes: int | None = None,
    restarts: int | None = None,
) -> Mixture:
    """The mean of several fits, which is smoother than any one of them.

    There are no more `modes` than the rows can fill, nor by default more `restarts` than scoring
    can afford.
    """
    weights = tokens.shape[1] ** 2
    modes = max(
        1, min(modes or _MOST_MODES, len(tokens) // _ROWS_PER_MODE, _MOST_WEIGHTS // weights)
    )
    restarts = restarts or int(np.clip(_WEIGHTS_PER_ROW // (modes * weights), 1, _MOST_RESTARTS))
    kinds = _kinds(tokenizer)
    fits, most_rows = [], int(np.clip(_MOST_CELLS // tokens.shape[1], 4_000, 10_000))
    for _ in range(restarts):
        rows = rng.permutation(len(tokens))[:most_rows]
        fits.append(_fit_once(tokenizer, kinds[tokens[rows]], numbers[rows], modes, rng))
    log_weights, means, precisions, log_chances = map(np.concatenate, zip(*fits, strict=True))
    arrays = (log_weights, means, precisions, log_chances.T[kinds])
    return Mixture(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _kinds(tokenizer: Tokenizer) -> Tokens:
    """The token that stands for each. A number's size is the Gaussian's business."""
    kinds = np.arange(tokenizer.offsets[-1])
    for column in np.flatnonzero(tokenizer.gains):
        first, end = tokenizer.offsets[column : column + 2]
        kinds[first : end - 1] = first
    return kinds


def _fit_once(
    tokenizer: Tokenizer, kinds: Tokens, numbers: Singles, modes: int, rng: np.random.Generator
) -> tuple[Floats, Floats, Floats, Floats]:
    rows, columns = kinds.shape
    present = sparse.csr_array(
        (np.ones(kinds.size), kinds.ravel(), np.arange(rows + 1) * columns),
        shape=(rows, tokenizer.offsets[-1]),
    )
    floors = np.where(tokenizer.gains == 0, 1.0, _variance_floors(numbers))
    codes = rng.normal(size=(present.shape[1], _CODE_SIZE)) / np.sqrt(_CODE_SIZE / 2)
    shares = _first_shares(np.hstack([numbers, present @ codes]), modes, rng)
    for turn in range(_ROUNDS):
        sizes = shares.sum(axis=1) + 1e-6
        means = shares @ numbers / sizes[:, None]
        offsets = numbers - means[:, None].astype(np.float32)
        covariances = _covariances(offsets, shares.astype(np.float32), sizes) + np.diag(floors)
        precisions = np.linalg.inv(covariances)
        log_weights = np.log(sizes / rows) - np.linalg.slogdet(covariances)[1] / 2
        log_chances = _log_chances(
            shares @ present, sizes, tokenizer.offsets, purify=turn < _ROUNDS - 2
        )
        distances = np.einsum("knd,knd->kn", offsets @ precisions.astype(np.float32), offsets)
        shares = softmax(log_weights[:, None] - distances / 2 + log_chances @ present.T, axis=0)
        shares[shares < 1e-9] = 0  # denormal floats would slow every product
    return log_weights, means, precisions, log_chances


def _first_shares(points: Floats, modes: int, rng: np.random.Generator) -> Floats:
    clusters = KMeans(modes, n_init=1, max_iter=10, random_state=int(rng.integers(2**32)))
    with warnings.catch_warnings(action="ignore"):  # a table may have fewer distinct rows
        shares: Floats = np.eye(modes)[clusters.fit(points).labels_].T
    return shares


def _covariances(offsets: Singles, shares: Singles, sizes: Floats) -> Floats:
    """Each mode's own, drawn towards the pooled one as far as the mode lacks rows."""
    _, rows, columns = offsets.shape
    scatter = ((offsets * shares[:, :, None]).transpose(0, 2, 1) @ offsets).astype(np.float64)
    scatter = (scatter + scatter.transpose(0, 2, 1)) / 2
    pooled = scatter.sum(axis=0) / rows
    pooled += np.diag(np.diag(pooled)) * min(0.3, columns / rows)
    prior = columns + 2
    shrunk: Floats = (scatter + prior * pooled) / (sizes + prior)[:, None, None]
    return shrunk


def _variance_floors(numbers: Singles) -> Floats:
    """Higher where values repeat, or a mode would shrink to a spike on one of them."""
    ties = [np.square(np.unique(column, return_counts=True)[1]).sum() for column in numbers.T]
    floors: Floats = 1e-5 + 0.002 * np.sqrt(ties) / len(numbers)
    return floors


def _log_chances(counts: Floats, sizes: Floats, offsets: Tokens, *, purify: bool) -> Floats:
    """Each mode's token frequencies, drawn to the table's as far as modes fail to decide them.

    So a state that always follows the mode becomes very unlikely in the wrong one. A single mode
    that mixes such states would excuse any of them, and `purify` leaves it only its commonest.
    """
    starts, lengths, rows = offsets[:-1], np.diff(offsets), sizes.sum()
    overall, within = counts.sum(axis=0) / rows, counts / sizes[:, None]
    undecided = np.add.reduceat((counts * (1 - within)).sum(axis=0), starts)
    mixed = np.add.reduceat(rows * overall * (1 - overall), starts)
    undecided = np.repeat((undecided + 1e-3) / (mixed + 1), lengths)
    prior = 10 * undecided
    chances: Floats = (counts + prior * (overall + 0.01 / rows)) / (sizes[:, None] + prior)
    if purify:
        most = np.repeat(np.maximum.reduceat(within, starts, axis=1), lengths, axis=1)
        is_common = overall > 0.1
        chances[(undecided < 0.15) & is_common & (within > 0.05) & (within < most)] *= 1e-9
    return np.log(chances)
