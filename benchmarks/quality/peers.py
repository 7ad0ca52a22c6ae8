"""Other stream detectors, all fitted, smoothed and cut in the same way."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from river.anomaly import HalfSpaceTrees
from sklearn.covariance import ShrunkCovariance
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import NearestNeighbors

from benchmarks.quality.harness import timed
from benchmarks.quality.networks import Autoencoder, Lstm
from edgead.data.rows import Floats

FITTED_SHARE = 0.8
SMOOTHING = 0.3
CUT_PERCENTILE = 99.5

Scorer = Callable[[Floats], Floats]
"""From standardised rows to a score for each, or to each column's part of it."""


def _mahalanobis(rows: Floats) -> Scorer:
    # A little shrinkage, so that a direction that never varied is not divided by zero.
    covariance = ShrunkCovariance(shrinkage=0.01).fit(rows)
    return lambda new: covariance.mahalanobis(new) / rows.shape[1]


def _neighbours(rows: Floats) -> Scorer:
    index = NearestNeighbors(n_neighbors=5).fit(rows)
    return lambda new: index.kneighbors(new)[0].mean(axis=1)


def _pca(rows: Floats) -> Scorer:
    model = PCA(0.95).fit(rows)
    kept = model.components_[: rows.shape[1] - 1]  # keeping every direction leaves no residual
    return lambda new: ((new - model.mean_) @ (np.eye(rows.shape[1]) - kept.T @ kept)) ** 2


def _isolation_forest(rows: Floats) -> Scorer:
    forest = IsolationForest(random_state=0).fit(rows)
    return lambda new: -forest.score_samples(new)


def _half_space_trees(rows: Floats) -> Scorer:
    """River's online detector, which goes on learning as it scores."""
    limits = {index: (cells.min() - 1e-6, cells.max() + 1e-6) for index, cells in enumerate(rows.T)}
    trees = HalfSpaceTrees(limits=limits, seed=0)

    def score(new: Floats) -> Floats:
        scores = []
        for row in new.tolist():
            sample = dict(enumerate(row))
            scores.append(trees.score_one(sample))
            trees.learn_one(sample)
        return np.array(scores)

    score(rows)
    return score


CLASSICAL: dict[str, Callable[[Floats], Scorer]] = {
    "Mahalanobis": _mahalanobis,
    "Nearest neighbours": _neighbours,
    "PCA": _pca,
    "Isolation Forest": _isolation_forest,
}
NEURAL: dict[str, Callable[[Floats], Scorer]] = {
    "LSTM": lambda rows: Lstm(rows).squared_errors,
    "Autoencoder": lambda rows: Autoencoder(rows).squared_errors,
}
PEERS = {**CLASSICAL, "HalfSpaceTrees": _half_space_trees, **NEURAL}


class Standardiser:
    """From a table to z-scores. A gap holds the last value; times are left out."""

    def __init__(self, table: pd.DataFrame) -> None:
        numbers = table.select_dtypes("number")
        self.columns = list(numbers.columns)
        self.distinct = numbers.nunique().to_numpy()
        self.mean = numbers.mean().to_numpy()
        self.spread = np.where(self.distinct > 1, numbers.std(ddof=0), 1.0)

    def __call__(self, table: pd.DataFrame) -> Floats:
        held = table[self.columns].ffill().to_numpy(float)
        return np.nan_to_num((held - self.mean) / self.spread)


def smoothed(scores: Floats) -> Floats:
    """A causal moving average of log(1 + score). Takes a score, or its parts, for each row."""
    means = scores.reshape(len(scores), -1).mean(axis=1)
    return pd.Series(np.log1p(means)).ewm(alpha=SMOOTHING, adjust=False).mean().to_numpy()


class Peer:
    """Fitted on the first 80% of a log, and cut at the 99.5th percentile of the rest.

    Given the `scorer` of a peer of another log, it takes only its scaling and cut from this one.
    """

    def __init__(self, name: str, log: pd.DataFrame, scorer: Scorer | None = None) -> None:
        split = int(FITTED_SHARE * len(log))
        self.standardise = Standardiser(log[:split])
        rows = self.standardise(log)
        self.scorer, self.seconds = timed(lambda: scorer or PEERS[name](rows[:split]))
        cut = np.nanpercentile(smoothed(self.scorer(rows[split:])), CUT_PERCENTILE)
        self._cut = cut * (1 + 1e-6) + 1e-12  # a score that only ties with the cut is not flagged

    def parts(self, table: pd.DataFrame) -> Floats:
        return self.scorer(self.standardise(table))

    def scaled(self, parts: Floats) -> Floats:
        """Scores whose threshold is 1, as edgead's is."""
        return smoothed(parts) / self._cut


@dataclass(frozen=True)
class Scored:
    scores: Floats
    """1 is the threshold."""
    training_seconds: float


def peer_scores(name: str, train: pd.DataFrame, test: pd.DataFrame) -> Scored:
    peer = Peer(name, train)
    return Scored(peer.scaled(peer.parts(test)).astype(np.float32), peer.seconds)
