"""One record and many, through `score_one` and `score`, against LightGBM and IsolationForest."""

from functools import cache
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import IsolationForest

import edgead
from benchmarks.data import DATA
from edgead_export import fit_records


class Case:
    """A labelled table, with edgead and its peers trained on it."""

    def __init__(self, table):
        self.table, self.labels = table.drop(columns="label"), table.label.to_numpy(bool)
        self.array = self.table.apply(
            lambda cells: cells if cells.dtype.kind in "if" else cells.factorize()[0]
        ).to_numpy(float)
        self.booster = LGBMClassifier(n_jobs=1, verbose=-1).fit(self.array, self.labels).booster_
        self.forest = IsolationForest(random_state=0).fit(self.array[~self.labels])
        # The number of steps changes the weights, but not the work of scoring.
        self.models = {
            "without labels": fit_records(self.table[~self.labels], steps=200),
            "with labels": fit_records(table, label="label", steps=200),
        }

    def anomalies(self):
        """The same anomalous rows over and over, as mappings for edgead and arrays for peers."""
        rows = np.flatnonzero(self.labels)[:100]
        return cycle(self.table.iloc[rows].to_dict("records")), cycle(self.array[rows, None])


@cache
def case_of(name):
    if name == "KDD, 41 columns":
        return Case(pd.read_csv(DATA / "records" / "paper" / "kdd.csv.gz"))
    rng, columns = np.random.default_rng(0), int(name.split()[0])
    values = rng.normal(size=(3000, 3)) @ rng.normal(size=(3, columns))
    values += 0.3 * rng.normal(size=values.shape)
    labels = rng.random(len(values)) < 0.1
    values[labels, rng.integers(columns, size=labels.sum())] += 4
    return Case(pd.DataFrame(values).add_prefix("x").assign(label=labels))


pytestmark = [
    pytest.mark.parametrize("training", ["without labels", "with labels"]),
    pytest.mark.parametrize("name", ["8 columns", "KDD, 41 columns", "200 columns"]),
]


def test_one_row_explained(compare, name, training):
    case = case_of(name)
    detector = edgead.load(case.models[training], explain="all")
    mappings, arrays = case.anomalies()
    assert detector.score_one(next(mappings)).causes
    compare(
        f"one record explained, {name}, {training}",
        ours=lambda: detector.score_one(next(mappings)),
        peer=lambda: case.booster.predict(next(arrays), pred_contrib=True, num_threads=1),
        peer_name="LightGBM with TreeSHAP",
    )


def test_one_row_scored(compare, name, training):
    case = case_of(name)
    detector = edgead.load(case.models[training], explain="none")
    mappings, arrays = case.anomalies()
    compare(
        f"one record scored, {name}, {training}",
        ours=lambda: detector.score_one(next(mappings)),
        peer=lambda: case.forest.score_samples(next(arrays)),
        peer_name="IsolationForest",
    )


def test_a_table_scored(compare, name, training):
    case = case_of(name)
    detector = edgead.load(case.models[training], explain="none")
    table, array = case.table[:3000], case.array[:3000]
    compare(
        f"a table of records scored, {name}, {training}",
        ours=lambda: detector.score(table),
        peer=lambda: case.booster.predict(array, num_threads=1),
        peer_name="LightGBM, batched",
        ours_items=len(table),
        peer_items=len(array),
    )
