"""Records: `edgead audit` on tables that hold their own anomalies, without labels."""

import numpy as np
import pandas as pd
from pyod.models.ecod import ECOD
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from sklearn.preprocessing import scale

from benchmarks.quality.harness import Run
from benchmarks.quality.records_tables import Split, adbench_splits, with_means
from edgead.data.rows import Floats, Mask
from edgead_export import audit_records
from edgead_export.evaluation.measures import point_measures

ANOMALOUS_SHARE = 0.03
MOST_NORMAL_ROWS = 4000
PEERS = {
    "Nearest neighbours": KNN,
    "LOF": LOF,
    "ECOD": ECOD,
    "Isolation Forest": lambda: IForest(random_state=0),
}


def tables(run: Run) -> dict[str, str]:
    splits = adbench_splits(run)
    figures = run.map(_precisions, ((split,) for split in splits))
    grid = pd.DataFrame(figures, [split.table for split in splits])
    return {"records audit": with_means(grid, [".3f"] * grid.shape[1], "adbench")}


def _contaminated(split: Split) -> tuple[pd.DataFrame, Mask]:
    normal = pd.concat([split.train, split.test[~split.labels]])
    normal = normal.sample(frac=1, random_state=0)[:MOST_NORMAL_ROWS]
    count = round(len(normal) * ANOMALOUS_SHARE / (1 - ANOMALOUS_SHARE))
    anomalous = split.test[split.labels].sample(frac=1, random_state=0)[:count]
    table = pd.concat([normal, anomalous], ignore_index=True).sample(frac=1, random_state=0)
    return table, np.asarray(table.index >= len(normal))


def _precisions(run: Run, split: Split) -> dict[str, float]:
    table, labels = _contaminated(split)

    def audited() -> Floats:
        results = audit_records(table, **({"steps": 20} if run.quick else {}))
        return results.scores[results.rows.argsort()]

    scores = {"edgead audit": run.ours(f"audit/{split.table}", audited)}
    for name, make in PEERS.items():
        scores[name] = run.peer(
            f"audit/{split.table}/{name}",
            lambda make=make: make().fit(scale(table)).decision_scores_,
        )
    return {name: point_measures(labels, each).average_precision for name, each in scores.items()}
