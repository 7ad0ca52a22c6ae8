"""Fitting the mixture by expectation-maximisation, with enough shrinkage for small tables."""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.cluster import KMeans

from edgead.data.rows import Floats, Singles
from edgead.explain.knowledge import Mixture
from edgead.explain.tokenizer import Tokenizer, Tokens

MOST_MODES = 16
_ROWS_PER_MODE = 30
_MOST_ROWS = 8000
_ROUNDS = 6
_LEAST_VARIANCE = 1e-4
"""In the column's spreads. Where values repeat, a mode would shrink to a spike on one of them."""
_PRIOR_ROWS = 0.1
"""What the table's frequencies of states count for in each mode's."""


def fit_mixture(
    tokenizer: Tokenizer,
    tokens: Tokens,
    numbers: Singles,
    rng: np.random.Generator,
    modes: int = MOST_MODES,
    *,
    lenient: bool = False,
) -> Mixture:
    """With no more `modes` than the rows can fill.

    A `lenient` one trusts a relation between columns less, the fewer rows there are to show it.
    """
    chosen, kinds = rng.permutation(len(tokens))[:_MOST_ROWS], _kinds(tokenizer)
    tokens, numbers = kinds[tokens[chosen]], numbers[chosen]
    rows, columns = tokens.shape
    present = sparse.csr_array(
        (np.ones(tokens.size), tokens.ravel(), np.arange(rows + 1) * columns), (rows, len(kinds))
    )
    overall = (present.sum(axis=0) + 1) / rows
    floors = np.diag(np.where(tokenizer.gains == 0, 1.0, _LEAST_VARIANCE))
    shares = _first_shares(numbers, present, max(1, min(modes, rows // _ROWS_PER_MODE)), rng)
    for _ in range(_ROUNDS):
        sizes = shares.sum(axis=1) + 1e-6
        means = shares @ numbers / sizes[:, None]
        offsets = numbers - means[:, None].astype(np.float32)
        covariances = _covariances(offsets, shares.astype(np.float32), sizes, lenient) + floors
        precisions = np.linalg.inv(covariances)
        log_weights = np.log(sizes / rows) - np.linalg.slogdet(covariances)[1] / 2
        counts = shares @ present + _PRIOR_ROWS * overall
        log_chances = np.log(counts / (sizes[:, None] + _PRIOR_ROWS))
        distances = np.einsum("knd,knd->kn", offsets @ precisions.astype(np.float32), offsets)
        shares = softmax(log_weights[:, None] - distances / 2 + log_chances @ present.T, axis=0)
        shares[shares < 1e-9] = 0  # denormal floats would slow every product
    arrays = (log_weights, means, precisions, log_chances.T[kinds])
    return Mixture(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _kinds(tokenizer: Tokenizer) -> Tokens:
    """The token that stands for each. A number's size is the Gaussian's business."""
    firsts = tokenizer.offsets[tokenizer.owners]
    return np.where(tokenizer.is_number, firsts, np.arange(len(firsts)))


def _first_shares(
    numbers: Singles, present: sparse.csr_array, modes: int, rng: np.random.Generator
) -> Floats:
    varying = present[:, present.sum(axis=0) % len(numbers) > 0]
    points = np.hstack([numbers, varying.astype(np.float32).toarray()])
    clusters = KMeans(modes, n_init=1, max_iter=10, random_state=int(rng.integers(2**32)))
    with warnings.catch_warnings(action="ignore"):  # a table may have fewer distinct rows
        shares: Floats = np.eye(modes)[clusters.fit(points).labels_].T
    return shares


def _covariances(offsets: Singles, shares: Singles, sizes: Floats, lenient: bool) -> Floats:
    """Each mode's own, drawn towards the pooled one as far as the mode lacks rows."""
    _, rows, columns = offsets.shape
    scatter = ((offsets * shares[:, :, None]).transpose(0, 2, 1) @ offsets).astype(np.float64)
    scatter = (scatter + scatter.transpose(0, 2, 1)) / 2
    pooled = scatter.sum(axis=0) / rows
    pooled += lenient * np.diag(np.diag(pooled)) * columns / rows
    shrunk: Floats = (scatter + columns * pooled) / (sizes + columns)[:, None, None]
    return shrunk
