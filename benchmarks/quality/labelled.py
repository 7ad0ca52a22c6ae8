"""The time-series paper's protocol: labelled files split 70/15/15 in time order, three seeds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import f_oneway
from sklearn.metrics import precision_recall_curve

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.networks import Autoencoder, Lstm
from benchmarks.quality.peers import Standardiser, smoothed
from benchmarks.quality.streams import Stream, streams, trained
from edgead.data.options import ReadOptions
from edgead.data.rows import Floats, Mask
from edgead_export.evaluation.forecasts import device_rows
from edgead_export.evaluation.measures import point_measures, root_mean_square

SEEDS = (0, 1, 2)
PAPER_SIZES = {
    "window": 100,
    "width": 64,
    "layers": 4,
    "heads": 8,
    "learning_rate": 0.0005,
    "batch_size": 32,
}
MEASURES = ["Precision", "Recall", "F1", "AUC", "RMSE"]
MODELS = ("edgead", "LSTM", "Autoencoder")
TABLE_1 = {
    "SMD": [
        ["the paper's transformer", "0.89", "0.85", "0.87", "0.94", "0.118"],
        ["the paper's LSTM", "0.79", "0.75", "0.77", "0.88", "0.162"],
        ["the paper's autoencoder", "0.76", "0.70", "0.73", "0.83", "0.171"],
    ],
    "SWaT": [
        ["the paper's transformer", "0.91", "0.87", "0.89", "0.95", "0.102"],
        ["the paper's LSTM", "0.84", "0.77", "0.80", "0.89", "0.145"],
        ["the paper's autoencoder", "0.81", "0.74", "0.77", "0.85", "0.158"],
    ],
}


class Output(NamedTuple):
    """A model's view of the rows that follow training."""

    scores: Floats
    squared_errors: Floats
    """For each row, the mean over the compared columns, in standard deviations of training."""


def tables(run: Run) -> dict[str, str]:
    cases = [(stream, seed) for stream in run.some(streams("SMD", "BATADAL")) for seed in SEEDS]
    figures = pd.DataFrame(row for rows in run.map(_measure, cases) for row in rows)
    by_seed = figures.groupby(["family", "model", "seed"], sort=False).mean().reset_index()
    rows, anova = [], []
    for family, of_family in by_seed.groupby("family", sort=False):
        models = dict(iter(of_family.groupby("model", sort=False)))
        for model, seeds in models.items():
            spreads = (f"{seeds[m].mean():.3f} ± {seeds[m].std():.3f}" for m in MEASURES)
            rows.append([family, model, *spreads])
        rows += ([family, *row] for row in TABLE_1.get(family, []))
        anova.append([family, *(_anova({n: models[n][m] for n in MODELS}, m) for m in MEASURES)])
    rows += (["SWaT", *row] for row in TABLE_1["SWaT"])
    return {
        "labelled": markdown(["Data", "Model", *MEASURES], rows),
        "anova": markdown(["", *MEASURES], anova),
    }


def _anova(samples: dict[str, pd.Series], measure: str) -> str:
    best = (min if measure == "RMSE" else max)(samples, key=lambda name: samples[name].mean())
    return f"p = {f_oneway(*samples.values()).pvalue:.2g}, {best} best"


def _measure(run: Run, stream: Stream, seed: int) -> list[dict[str, object]]:
    table, labels = stream.test()
    split = int(0.7 * len(table))
    train, known, later = table[:split], labels[:split], table[split:]
    key = f"{stream.key}-labelled-{seed}"
    model = trained(run, key, train.assign(label=known), label="label", seed=seed, **PAPER_SIZES)
    standardise = Standardiser(train)
    ours = _ours(edgead.load(model.bundle, explain="none"), later, standardise)
    peers = run.peer(key, lambda: _peers(standardise, train, known, later, seed))

    labels, half = labels[split:], len(later) // 2
    cuts = {
        name: (output, _best_cut(labels[:half], output.scores[:half]))
        for name, output in {"edgead": ours, **peers}.items()
    }
    rows = []
    for name, (output, cut) in {"edgead, its own threshold": (ours, 1.0), **cuts}.items():
        scores, errors = (each[half:] for each in output)
        found = point_measures(labels[half:], scores, scores >= cut)
        rmse = root_mean_square(np.sqrt(errors[~labels[half:]]))
        values = np.nan_to_num(found.precision), found.recall, found.f1, found.roc_auc, rmse
        rows.append({"family": stream.family, "model": name, "seed": seed})
        rows[-1].update(zip(MEASURES, values, strict=True))
    return rows


def _best_cut(labels: Mask, scores: Floats) -> float:
    """The threshold with the best F1 on the validation rows."""
    scored = ~np.isnan(scores)
    precision, recall, cuts = precision_recall_curve(labels[scored], scores[scored])
    return float(
        cuts[np.nan_to_num(precision * recall / (precision + recall + 1e-12))[:-1].argmax()]
    )


def _compared(standardise: Standardiser) -> Mask:
    """The columns of the RMSE: those that are neither constant nor two-valued in training."""
    return standardise.distinct > 2


def _ours(
    detector: edgead.StreamDetector, later: pd.DataFrame, standardise: Standardiser
) -> Output:
    ((_, rows),) = device_rows([detector], later, ReadOptions(), np.zeros(len(later), bool))
    errors = pd.DataFrame(rows.values - detector.forecast(rows)[0], columns=detector.columns)
    scaled = errors.reindex(columns=standardise.columns) / standardise.spread
    means = (scaled.loc[:, _compared(standardise)] ** 2).mean(axis=1)
    return Output(detector.score(later).scores, means.to_numpy())


def _peers(
    standardise: Standardiser, train: pd.DataFrame, known: Mask, later: pd.DataFrame, seed: int
) -> dict[str, Output]:
    rows, new, compared = standardise(train), standardise(later), _compared(standardise)
    lstm = Lstm(rows, known, seed)
    rebuilt = Autoencoder(rows, known, seed).squared_errors(new)
    return {
        "LSTM": Output(lstm.logits(new), lstm.squared_errors(new)[:, compared].mean(axis=1)),
        "Autoencoder": Output(smoothed(rebuilt), rebuilt[:, compared].mean(axis=1)),
    }
