"""`edgead report` as a whole command, beside `edgead score`, whose work it has to do as well."""

import subprocess
import sys
from functools import partial

import pytest

from edgead_export import fit_stream
from edgead_export.simulation import SCENARIOS, WEEK, simulate


def edgead(*arguments):
    subprocess.run([sys.executable, "-m", "edgead", *arguments], check=True, capture_output=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "plant.edgead"
    fit_stream(simulate(WEEK).readings, steps=300).save(path)
    return path


@pytest.mark.benchmark(min_rounds=2)
@pytest.mark.parametrize("rows", [10_000, 1_000_000])
def test_report(compare, note, model, tmp_path, rows):
    log = simulate(rows, seed=1, scenarios=SCENARIOS).write(tmp_path / "log.csv")
    report = tmp_path / "report.html"
    compare(
        f"report on {rows:,} rows",
        ours=partial(edgead, "report", model, log, "-o", report),
        peer=partial(edgead, "score", model, log, "-o", tmp_path / "scores.parquet"),
        peer_name="edgead score",
    )
    note(f"The report on {rows:,} rows has {report.stat().st_size / 1e6:.1f} MB.")
    assert report.stat().st_size < 10e6
