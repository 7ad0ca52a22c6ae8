"""SKAB by its own protocol: each run's first 400 rows train, and all other rows are pooled."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.peers import PEERS, peer_scores
from benchmarks.quality.streams import PARTS, data_files, is_held_out, trained
from edgead.data.rows import Floats, Mask
from edgead_export.evaluation.measures import point_measures

TRAINING_ROWS = 400
PUBLISHED = ["Best on SKAB's leaderboard", "0.78", "13.6%", None]


def tables(run: Run) -> dict[str, str]:
    paths = [path for path in data_files("skab", "*/*.csv") if path.stem != "anomaly-free"]
    measured = run.map(_score, [(path,) for path in run.some(paths)])
    labels = np.concatenate([labels for labels, _ in measured])
    pooled = {name: np.concatenate([s[name] for _, s in measured]) for name in measured[0][1]}
    pooled["Flagging every row"] = np.ones(len(labels))
    rows = [_row(name, labels, scores) for name, scores in pooled.items()]
    for held_out, part in PARTS.items():
        runs = [
            m for p, m in zip(paths, measured, strict=False) if is_held_out(p, paths) == held_out
        ]
        if runs:
            labels = np.concatenate([labels for labels, _ in runs])
            rows.append(
                _row(f"edgead, {part}", labels, np.concatenate([s["edgead"] for _, s in runs]))
            )
    return {"skab": markdown(["", "F1", "False alarms", "Missed alarms"], [*rows, PUBLISHED])}


def _row(name: str, labels: Mask, scores: Floats) -> list[object]:
    found = point_measures(labels, scores)
    return [name, found.f1, f"{found.false_alarm_rate:.1%}", f"{1 - found.recall:.1%}"]


def _score(run: Run, path: Path) -> tuple[Mask, dict[str, Floats]]:
    table = pd.read_csv(path, sep=";").drop(columns="changepoint")
    labels = table.pop("anomaly").to_numpy(bool)
    train, test = table[:TRAINING_ROWS], table[TRAINING_ROWS:]
    key = f"skab/{path.parent.name}-{path.stem}"
    detector = edgead.load(trained(run, key, train).bundle, explain="none")
    scores = {"edgead": detector.score(test).scores}
    for name in PEERS:
        scores[name] = run.peer(f"{key}/{name}", partial(peer_scores, name, train, test)).scores
    return labels[TRAINING_ROWS:], scores
