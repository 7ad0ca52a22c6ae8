import csv
import json

import numpy as np
import pandas as pd
import pytest

from edgead.data.options import ReadOptions, RoleOptions
from edgead_export import audit_records
from edgead_export.records import audit
from edgead_export.records.settings import RecordSettings
from tests.support.records import station

SLIPS, CODES = list(range(7, 600, 40)), [2, 300, 301]
HOSTILE = "=<script>alert(1)</script>"


@pytest.fixture(scope="module")
def table():
    table = station(600, seed=0).round(2).assign(id=[f"{each:05}x" for each in range(600)])
    table.loc[SLIPS, "y"] = 10 * (table.y[SLIPS] + 12)
    table.loc[CODES, "wear"] = -999
    table.loc[SLIPS[0], "id"] = HOSTILE
    return table


@pytest.fixture(scope="module")
def audited(table):
    """With the values that each of its models was trained on."""
    learned, fit_model = [], audit.fit_model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            audit, "fit_model", lambda *given: learned.append(given[1]) or fit_model(*given)
        )
        found = audit.Audit.of(table, RecordSettings(steps=30), ReadOptions(), RoleOptions())
    return found, learned


@pytest.fixture
def run(cli, table, audited, tmp_path, monkeypatch):
    """The command, on the audit that is made already."""
    monkeypatch.setattr(audit.Audit, "of", lambda *_: audited[0])
    table.to_csv(tmp_path / "table.csv", index=False)
    return lambda *flags: cli("audit", tmp_path / "table.csv", *flags)


def test_no_row_is_judged_by_a_model_that_learned_it(audited):
    found, learned = audited
    for judge, values in enumerate(learned):
        own = found.rows.values[found.judges == judge]
        assert len(values) > 350
        assert not (own[:, None, :2] == values[:, :2]).all(axis=2).any()


def test_the_faulty_rows_come_worst_first_with_their_own_cells(run, table, tmp_path):
    outcome = run("-o", tmp_path / "faults.csv")
    with (tmp_path / "faults.csv").open() as file:
        rows = list(csv.DictReader(file))
    scores, numbers = [float(row["score"]) for row in rows], [int(row["row"]) for row in rows]
    assert list(rows[0]) == ["row", "score", "anomaly", "summary", "causes", "violations", *table]
    assert scores == sorted(scores, reverse=True)
    assert {*SLIPS, *CODES} <= {*numbers}
    assert len(rows) <= len(SLIPS) + len(CODES) + 8
    by_number = dict(zip(numbers, rows, strict=True))
    assert all(by_number[row]["summary"].startswith("y is") for row in SLIPS)
    assert (by_number[2]["id"], by_number[2]["wear"]) == ("00002x", "-999.0")
    assert by_number[SLIPS[0]]["id"] == f"'{HOSTILE}"
    assert f"{len(rows)} of 600 rows flagged" in outcome.err
    counts = {
        line.split()[1]: line.split()[0] for line in outcome.err.splitlines() if line[0] == " "
    }
    assert int(counts["y"]) >= len(SLIPS)
    assert sum(map(int, counts.values())) == len(rows)


def test_all_lists_the_sound_rows_too(run, table):
    rows = [json.loads(line) for line in run("--all", "--format", "jsonl").out.splitlines()]
    assert sorted(row["row"] for row in rows) == list(range(600))
    assert [row["x"] for row in rows] == table.x[[row["row"] for row in rows]].tolist()
    assert (rows[0]["anomaly"], rows[-1]["anomaly"], rows[-1]["summary"]) == (True, False, "")


def test_without_a_file_it_prints_a_line_for_each_row(run, audited):
    worst = audited[0].flagged()[0]
    assert run().out.startswith(f"row {worst.row}  score {worst.score:.2f}  {worst.summary}\n")


def test_the_report_has_the_counts_and_the_identifiers_as_text(run, tmp_path):
    assert run("--report", tmp_path / "report.html").status == 0
    page = (tmp_path / "report.html").read_text()
    assert "Faults by column" in page
    assert ">00002x</th>" in page
    assert "=&lt;script&gt;" in page
    assert "<script>" not in page


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["-o", "table.csv"], "one of the inputs"),
        (["--report", "table.csv"], "one of the inputs"),
        (["-o", "out.txt"], "names no format"),
        (["-o", "out.csv", "--report", "out.csv"], "same place"),
        (["--false-alarms", "1/day"], "no clock"),
        ([], "at least 20"),
    ],
)
def test_what_cannot_work_is_refused_before_training(
    cli, table, tmp_path, monkeypatch, flags, said
):
    monkeypatch.chdir(tmp_path)
    table[:15].to_csv("table.csv", index=False)
    outcome = cli("audit", "table.csv", *flags)
    assert outcome.status == 2
    assert said in outcome.err


@pytest.mark.filterwarnings("error")
def test_the_smallest_table_is_audited_from_python():
    table = pd.DataFrame(
        {"a": np.r_[np.linspace(1, 2, 19), 50], "sent": ["2025-01-31", *[None] * 19]}
    )
    results = audit_records(table, steps=5)
    assert (len(results), results[0].row, results[0].causes[0].column) == (20, 19, "a")
    assert all(each.summary for each in results if each.anomaly)


def test_text_among_numbers_is_listed_and_a_row_of_totals_is_not(cli, tmp_path):
    table = station(200, seed=0).round(2).astype({"y": object, "x": object})
    table.loc[200] = {"x": "Total", "flow": table.flow.sum()}
    table.loc[[40, 41], "y"] = "tbd", "5O.2"
    table.loc[50:70, "y"] = None
    table.to_csv(source := tmp_path / "table.csv", index=False)
    page, out = tmp_path / "faults.html", tmp_path / "faults.csv"
    assert cli("audit", source, "--steps", 5, "--all", "-o", out, "--report", page).status == 0
    listed = pd.read_csv(out, index_col="row")
    assert sorted(listed.index) == list(range(200))
    assert listed.anomaly[[40, 41]].all()
    assert listed.summary[41] == "y is 5O.2, expected a number"
    assert "5O.2" in page.read_text()
