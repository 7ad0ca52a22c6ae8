"""The record detector as a scikit-learn outlier detector."""

from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from edgead.data.errors import ConfigError
from edgead.data.options import ScoreOptions
from edgead.data.results import THRESHOLD, Results
from edgead.data.rows import Floats
from edgead.detect.records import RecordDetector
from edgead.model.bundle import Bundle, Group
from edgead_export.records.fit import MIN_ROWS, fit_records
from edgead_export.records.settings import RecordSettings


class RecordOutlierDetector(OutlierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns normal rows, and by scikit-learn's convention gives outliers -1 and low scores.

    Takes numbers with NaN for blanks, or a data frame with categories and text as they are.
    `contamination` is the share of the training rows that `predict` marks; "auto" keeps edgead's
    own threshold, which flags 0.5% of new normal rows. The rest are those of `RecordSettings`.

    After `fit`, `model_` holds the bytes of a model file, which is all that a pickle needs.
    """

    def __init__(
        self,
        *,
        contamination: float | str = 0.1,
        width: int = RecordSettings.width,
        layers: int = RecordSettings.layers,
        heads: int = RecordSettings.heads,
        steps: int = RecordSettings.steps,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.contamination = contamination
        self.width = width
        self.layers = layers
        self.heads = heads
        self.steps = steps
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """`y` is ignored."""
        share = self.contamination
        if share != "auto" and (isinstance(share, str) or not 0 < share <= 0.5):
            raise ConfigError(f"contamination is {share!r}; use 'auto', or above 0 and up to 0.5")
        table = self._table(X, reset=True)
        self.model_ = fit_records(
            table,
            width=self.width,
            layers=self.layers,
            heads=self.heads,
            steps=self.steps,
            seed=int(check_random_state(self.random_state).randint(2**31)),
            measurement=[] if hasattr(table, "columns") else list(table),
        ).to_bytes()
        self.offset_ = -THRESHOLD
        if not isinstance(share, str):
            self.offset_ = float(np.quantile(self.score_samples(X), share))
        return self

    def score_samples(self, X: ArrayLike) -> Floats:
        """The opposite of edgead's score: the lower, the more anomalous."""
        return -self._score(X, "none").scores

    def decision_function(self, X: ArrayLike) -> Floats:
        """Negative for outliers."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int_]:
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: ArrayLike) -> Results:
        """edgead's results, with causes and violations for every row."""
        return self._score(X, "all")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _score(self, X: ArrayLike, explain: Literal["all", "none"]) -> Results:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        return RecordDetector(_group(self.model_), ScoreOptions(explain=explain)).score(table)

    def _table(self, X: ArrayLike, *, reset: bool) -> Any:
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        array = validate_data(
            self,
            X,
            reset=reset,
            dtype=np.float64,
            ensure_all_finite="allow-nan",
            ensure_min_samples=MIN_ROWS if reset else 1,
        )
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(array.shape[1])])
        return dict(zip(names, array.T, strict=True))


@lru_cache(maxsize=4)
def _group(model: bytes) -> Group:
    return Bundle.from_bytes(model).group()
