"""Records: detection without labels on ADBench, and with them on the paper's tables."""

from collections.abc import Iterable
from dataclasses import asdict

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.records_peers import ONE_CLASS, SUPERVISED, Verdicts, peer_verdicts
from benchmarks.quality.records_tables import (
    PAPER_TABLES,
    Split,
    adbench_splits,
    paper_splits,
    with_means,
)
from edgead_export.evaluation.measures import point_measures

LABELLED_PEERS = (*SUPERVISED, "OC-SVM", "Deep SVDD")

# Table III of Homayouni et al.: accuracy and F1 of its transformer, LSTM, MLP, OC-SVM, Deep SVDD.
TABLE_III = {
    "kdd": ((1.0, 0.99), (0.96, 0.96), (0.99, 0.99), (0.92, 0.92), (0.58, 0.25)),
    "thyroid": ((0.99, 0.85), (0.98, 0.80), (0.98, 0.77), (0.76, 0.00), (0.88, 0.00)),
    "yeast": ((0.71, 0.71), (0.67, 0.67), (0.73, 0.73), (0.91, 0.00), (0.90, 0.00)),
    "breastw": ((1.00, 1.00), (0.94, 0.92), (0.97, 0.96), (0.94, 0.94), (0.67, 0.38)),
    "ecoli": ((0.91, 0.91), (0.91, 0.91), (0.97, 0.97), (0.91, 0.00), (0.88, 0.00)),
    "vertebral": ((0.74, 0.74), (0.74, 0.74), (0.87, 0.87), (0.58, 0.24), (0.65, 0.00)),
    "glass": ((0.68, 0.68), (0.63, 0.63), (0.63, 0.63), (0.86, 0.57), (0.91, 0.67)),
}


def tables(run: Run) -> dict[str, str]:
    unlabelled = [[split] for split in adbench_splits(run)]
    folded = [paper_splits(name) for name in run.some(PAPER_TABLES[::-1])][::-1]
    cases = [
        *((each, LABELLED_PEERS) for each in folded),
        *((each, ONE_CLASS) for each in unlabelled),
    ]
    found = iter(
        run.map(_verdicts, ((split, peers) for splits, peers in cases for split in splits))
    )
    figures = [_figures(splits, [next(found) for _ in splits]) for splits, _ in cases]
    labelled, plain = pd.concat(figures[: len(folded)]), pd.concat(figures[len(folded) :])
    means = plain.drop(columns="table").groupby("detector", sort=False).mean()
    return {
        "records without labels": markdown(
            ["", "ROC AUC", "AP", "Normal rows flagged", "Anomalies flagged", "Training, CPU s"],
            (
                [
                    name,
                    row.roc_auc,
                    row.average_precision,
                    *(
                        None if np.isnan(v) else f"{v:.1%}"
                        for v in (row.false_alarm_rate, row.recall)
                    ),
                    None if np.isnan(row.seconds) else f"{row.seconds:.2f}",
                ]
                for name, row in means.iterrows()
            ),
        ),
        "records ROC AUC": _by_table(plain, "roc_auc", "adbench"),
        "records average precision": _by_table(plain, "average_precision", "adbench"),
        "records F1": _by_table(labelled, "f1", "paper"),
        "records training time": _by_table(labelled, "seconds", "paper", ".1f"),
        "records table III": _beside_table_iii(labelled),
    }


def _verdicts(run: Run, split: Split, peers: Iterable[str]) -> dict[str, Verdicts]:
    theirs = {name: peer_verdicts(run, name, split) for name in peers}
    return {"edgead": our_verdicts(run, split), **theirs}


def _figures(splits: list[Split], verdicts: list[dict[str, Verdicts]]) -> pd.DataFrame:
    """Each detector's measures over the test rows of all the splits together."""
    labels = np.concatenate([split.labels for split in splits])
    rows = []
    for name in verdicts[0]:
        parts = [each[name] for each in verdicts]
        scores = np.concatenate([part.scores for part in parts])
        flagged = np.concatenate([part.flagged for part in parts])
        seconds = np.mean([part.training_seconds for part in parts])
        measures = asdict(point_measures(labels, scores, flagged))
        rows.append({"detector": name, "seconds": seconds, **measures})
    return pd.DataFrame(rows).assign(table=splits[0].table)


def our_verdicts(run: Run, split: Split) -> Verdicts:
    trained = split.model(run)
    results = edgead.load(trained.bundle, explain="none").score(split.test)
    return Verdicts(results.scores, results.anomalies, trained.seconds)


def _by_table(figures: pd.DataFrame, measure: str, collection: str, style: str = ".3f") -> str:
    grid = figures.pivot_table(measure, "table", "detector", sort=False)
    return with_means(grid, [style] * grid.shape[1], collection)


def _beside_table_iii(figures: pd.DataFrame) -> str:
    ours = figures.set_index(["table", "detector"])
    detectors = ("edgead", "LSTM", "MLP", "OC-SVM", "Deep SVDD")
    rows = []
    for table in figures.table.unique():
        here = [ours.loc[(table, name), ["accuracy", "f1"]] for name in detectors]
        for source, pairs in (("here", here), ("paper", TABLE_III[table])):
            rows.append([table, source, *(f"{a:.2f} / {f1:.2f}" for a, f1 in pairs)])
    return markdown(
        ["Accuracy / F1", "", "edgead, or the paper's transformer", *detectors[1:]], rows
    )
