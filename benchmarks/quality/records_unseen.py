"""Records: with labels, on a kind of attack that training was not shown."""

import numpy as np
import pandas as pd

from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.records_detection import our_verdicts
from benchmarks.quality.records_peers import peer_verdicts
from benchmarks.quality.records_tables import RECORDS, Split
from edgead_export.evaluation.measures import point_measures

COMMON_FLAGS = ("S0", "REJ", "SF")


def tables(run: Run) -> dict[str, str]:
    table = pd.read_csv(RECORDS / "paper" / "kdd.csv.gz")
    # The file does not name its attacks, so their protocol and TCP's outcome stand in.
    outcome = "tcp, " + table.flag.where(table.flag.isin(COMMON_FLAGS), "other")
    kinds = table.protocol_type.where(table.protocol_type != "tcp", outcome).where(table.label == 1)
    is_training = np.random.default_rng(0).random(len(table)) < 0.5
    splits = []
    for kind in run.some(sorted(kinds.dropna().unique())):
        test = table[~is_training & (kinds.isna() | (kinds == kind))]
        train = table[is_training & (kinds != kind)]
        labels = test.label.to_numpy(bool)
        splits.append(Split(kind, f"unseen/{kind}", train, test.drop(columns="label"), labels))
    found = run.map(_areas, ((split,) for split in splits))
    rows = [[s.table, int(s.labels.sum()), *areas] for s, areas in zip(splits, found, strict=True)]
    rows.append(["**mean**", None, *np.mean(found, axis=0).tolist()])
    return {"records unseen": markdown(["Left out", "Attacks", "edgead", "LightGBM"], rows)}


def _areas(run: Run, split: Split) -> list[float]:
    verdicts = our_verdicts(run, split), peer_verdicts(run, "LightGBM", split)
    return [point_measures(split.labels, each.scores).roc_auc for each in verdicts]
