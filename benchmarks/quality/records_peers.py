"""Other record detectors. All get z-scores of numbers and one-hot categories."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from lightgbm import LGBMClassifier
from pyod.models.deep_svdd import DeepSVDD
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import OneClassSVM
from torch import Tensor, nn

from benchmarks.quality.harness import Run, timed
from benchmarks.quality.peers import CLASSICAL, Scorer
from benchmarks.quality.records_tables import Split
from edgead.data.rows import Floats, Mask
from edgead_export.training import seeded, train

HELD_BACK_SHARE = 0.2


def _one_class_svm(rows: Floats) -> Scorer:
    model = OneClassSVM(nu=0.1).fit(rows)
    return lambda new: -model.decision_function(new)


def _deep_svdd(rows: Floats) -> Scorer:
    model = DeepSVDD(rows.shape[1], epochs=20, batch_size=128, verbose=0, random_state=0)
    return model.fit(rows).decision_function


class _Lstm(nn.Module):
    """The paper's baseline: a row is a sequence of length one."""

    def __init__(self, rows: Floats, labels: Mask) -> None:
        super().__init__()
        values, marks = torch.tensor(rows).float(), torch.tensor(labels).float()

        def loss(picks: Tensor) -> Tensor:
            return nn.functional.binary_cross_entropy_with_logits(self(values[picks]), marks[picks])

        with seeded(0):
            self.cell, self.head = nn.LSTMCell(rows.shape[1], 64), nn.Linear(64, 1)
            order, split = torch.randperm(len(rows)), int(0.85 * len(rows))
            train(
                self,
                lambda: loss(order[torch.randint(split, (128,))]),
                lambda: loss(order[split:]),
                steps=1000,
                learning_rate=0.01,
                title="LSTM",
            )

    def forward(self, rows: Tensor) -> Tensor:
        return self.head(self.cell(rows)[0])[:, 0]

    @torch.no_grad()
    def chances(self, rows: Floats) -> Floats:
        return self(torch.tensor(rows).float()).sigmoid().numpy()


def _classifier(make: Callable[[], object]) -> Callable[[Floats, Mask], Scorer]:
    def fit(rows: Floats, labels: Mask) -> Scorer:
        model = make().fit(rows, labels)
        return lambda new: model.predict_proba(new)[:, 1]

    return fit


ONE_CLASS = {**CLASSICAL, "OC-SVM": _one_class_svm, "Deep SVDD": _deep_svdd}
SUPERVISED = {
    "LightGBM": _classifier(lambda: LGBMClassifier(class_weight="balanced", n_jobs=1, verbose=-1)),
    "MLP": _classifier(lambda: MLPClassifier((64, 32), max_iter=500, random_state=0)),
    "LSTM": lambda rows, labels: _Lstm(rows, labels).chances,
}


@dataclass(frozen=True)
class Verdicts:
    scores: Floats
    flagged: Mask
    training_seconds: float


def peer_verdicts(run: Run, name: str, split: Split) -> Verdicts:
    def compute() -> Verdicts:
        with warnings.catch_warnings(action="ignore"):  # of convergence and of feature names
            return _verdicts(name, split.train, split.test)

    return run.peer(f"{split.key}/{name}", compute)


def _verdicts(name: str, training: pd.DataFrame, test: pd.DataFrame) -> Verdicts:
    prepare = make_column_transformer(
        (StandardScaler(), make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    rows, new = prepare.fit_transform(training[test.columns]), prepare.transform(test)
    labels = training.label.to_numpy(bool) if "label" in training else np.zeros(len(rows), bool)
    if name in SUPERVISED:
        scorer, seconds = timed(lambda: SUPERVISED[name](rows, labels))
        return Verdicts(scores := scorer(new), scores >= 0.5, seconds)

    # The cut comes from a fit that has not seen the rows it is taken on, the scores from all rows.
    normal = np.random.default_rng(0).permutation(rows[~labels])
    held = int(HELD_BACK_SHARE * len(normal))
    checks = _totals(ONE_CLASS[name](normal[held:]), np.vstack([normal[:held], rows[labels]]))
    cut = _best_cut(checks[:held], checks[held:]) if labels.any() else np.percentile(checks, 99.5)
    scorer, seconds = timed(lambda: ONE_CLASS[name](normal))
    return Verdicts(scores := _totals(scorer, new), scores > cut, seconds)


def _totals(scorer: Scorer, rows: Floats) -> Floats:
    return scorer(rows).reshape(len(rows), -1).sum(axis=1)


def _best_cut(normal: Floats, anomalous: Floats) -> float:
    """The best F1 on the training rows, of whose normal ones only a share was held back."""
    cuts = np.quantile(normal, np.linspace(0.5, 1, 101))
    hits = (anomalous > cuts[:, None]).sum(axis=1)
    false = (normal > cuts[:, None]).sum(axis=1) / HELD_BACK_SHARE
    return float(cuts[np.argmax(hits / (hits + false + len(anomalous)))])
