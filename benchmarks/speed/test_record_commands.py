"""The commands on a table of records, each beside a script that uses an Isolation Forest."""

import subprocess
import sys
from functools import partial
from timeit import timeit

import numpy as np
import pandas as pd
import pytest

from benchmarks.speed.test_report import edgead

ISOLATION_FOREST = """
import sys, pandas, sklearn.ensemble
table = pandas.read_csv(sys.argv[1])
scores = sklearn.ensemble.IsolationForest().fit(table).score_samples(table)
table.assign(score=scores).nsmallest(len(table) // 100, "score").to_csv(sys.argv[2])
"""


@pytest.mark.parametrize("rows", [2_000, 200_000])
def test_commands(note, tmp_path, rows):
    rng, table = np.random.default_rng(0), tmp_path / "table.csv"
    values = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, 12))
    values += 0.3 * rng.normal(size=values.shape)
    values[::100, 0] *= 10
    pd.DataFrame(values).add_prefix("x").round(3).to_csv(table, index=False)
    model, out = tmp_path / "rows.edgead", tmp_path / "out.csv"
    peer = [sys.executable, "-c", ISOLATION_FOREST, table, out]
    theirs = timeit(partial(subprocess.run, peer, check=True), number=1)
    commands = {
        "audit": (table, "-o", out),
        "train records": (table, "-o", model),
        "score": (model, table, "--flagged", "-o", out),
    }
    for name, arguments in commands.items():
        ours = timeit(partial(edgead, *name.split(), *arguments), number=1)
        note(f"`edgead {name}`, {rows:,} rows: {ours:.1f} s; Isolation Forest {theirs:.1f} s")
