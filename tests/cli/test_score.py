import csv
import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from distributed import LocalCluster

import edgead
from edgead_export.simulation import simulate
from tests.support.records import ORDINARY, station


@pytest.fixture
def table():
    log = simulate(300, seed=1, scenarios=["spike"], column="pressure")
    return pd.DataFrame(log.table)


@pytest.fixture
def data(table, tmp_path):
    table.to_csv(path := tmp_path / "data.csv", index=False)
    return path


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_the_command_and_the_library_agree(cli, stream_model, data, table):
    outcome = cli("score", stream_model, data)
    results = edgead.load(stream_model).score(table)
    printed = lines(outcome.out)
    assert [line["row"] for line in printed] == list(range(300))
    assert [line["score"] for line in printed] == pytest.approx([r.score for r in results])
    assert [line["summary"] for line in printed] == [result.summary for result in results]
    assert f"{results.anomalies.sum()} of 300 rows are anomalous" in outcome.err
    assert any("pressure" in line["summary"] for line in printed)


def test_every_format_holds_the_same_results(cli, stream_model, data, tmp_path):
    for name in ("out.jsonl", "out.csv", "out.PARQUET"):
        assert cli("score", stream_model, data, "-o", tmp_path / name).status == 0
    wanted = lines((tmp_path / "out.jsonl").read_text())
    as_csv = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text())))
    as_parquet = pq.read_table(tmp_path / "out.PARQUET").to_pylist()
    assert any(line["causes"] for line in wanted)
    for line, row, record in zip(wanted, as_csv, as_parquet, strict=True):
        assert list(line) == list(row) == list(record)
        assert line["time"] == row["time"] == f"{record['time']:%Y-%m-%dT%H:%M:%SZ}"
        assert line["score"] == json.loads(row["score"] or "null") == record["score"]
        assert line["anomaly"] == json.loads(row["anomaly"]) == record["anomaly"]
        assert line["causes"] == json.loads(row["causes"] or "[]")
        assert [list(each) for each in line["conditions"]] == list(map(list, record["conditions"]))
        observed = [json.loads(cause["observed"] or "null") for cause in record["causes"]]
        assert [cause["observed"] for cause in line["causes"]] == observed


def test_csv_text_is_never_a_formula(cli, stream_model, table, data):
    table.assign(device=["=1+1", "+a", "-b", "@c", "d"] * 60).to_csv(data, index=False)
    rows = csv.DictReader(io.StringIO(cli("score", stream_model, data, "--format", "csv").out))
    assert {row["device"] for row in rows} == {"'=1+1", "'+a", "'-b", "'@c", "d"}


def test_a_failure_leaves_the_earlier_output(cli, stream_model, table, data, tmp_path):
    (out := tmp_path / "out.jsonl").write_text("earlier")
    table.drop(columns="flow").to_csv(data, index=False)
    outcome = cli("score", stream_model, data, "-o", out)
    assert (outcome.status, out.read_text()) == (2, "earlier")
    assert "lacks the column 'flow'" in outcome.err
    assert sorted(tmp_path.iterdir()) == [data, out]


def test_an_input_is_never_overwritten(cli, stream_model, data, tmp_path):
    before = data.read_bytes()
    (link := tmp_path / "link.csv").symlink_to(data)
    for target in ([data], [link], [tmp_path, "--format", "csv"]):
        outcome = cli("score", stream_model, data, "-o", *target)
        assert (outcome.status, "one of the inputs" in outcome.err) == (2, True)
    assert data.read_bytes() == before


@pytest.mark.parametrize(
    ("out", "message"), [("out.xls", "names no format"), ("absent/out.csv", "folder is missing")]
)
def test_an_impossible_output_is_refused(cli, stream_model, data, tmp_path, out, message):
    outcome = cli("score", stream_model, data, "-o", tmp_path / out)
    assert (outcome.status, message in outcome.err) == (2, True)


@pytest.fixture(params=["here", "jobs", "dask"])
def placement(request):
    if request.param != "dask":
        yield ["--jobs", "2"] if request.param == "jobs" else []
        return
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


def test_several_tables_go_to_a_folder(cli, stream_model, data, tmp_path, placement):
    (tmp_path / "b").mkdir()
    other = tmp_path / "b" / "data.csv"
    other.write_text("".join(data.read_text().splitlines(keepends=True)[:101]))
    command = ["score", stream_model, "--explain", "none"]
    assert cli(*command, data, other, "-o", tmp_path / "out", *placement).status == 0
    assert (tmp_path / "out" / "data.jsonl").read_text() == cli(*command, data).out
    assert (tmp_path / "out" / "b" / "data.jsonl").read_text() == cli(*command, other).out


def test_several_tables_need_a_file_each(cli, stream_model, data, tmp_path):
    twin = shutil.copy(data, data.with_suffix(".tsv"))
    assert "name a folder" in cli("score", stream_model, data, twin).err
    assert "both be written" in cli("score", stream_model, data, twin, "-o", tmp_path / "out").err


def test_a_small_file_on_standard_input_loads_no_large_library(stream_model, data):
    program = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "pyarrow", "polars", "duckdb", "torch"]))
from edgead.cli import main
main()
"""
    command = [sys.executable, "-c", program, "score", stream_model, "-", "--explain", "none"]
    done = subprocess.run(command, input=data.read_bytes(), capture_output=True, check=True)
    assert len(lines(done.stdout)) == 300


@pytest.fixture
def records(record_model, tmp_path):
    """A model, and a table whose row 1 is anomalous."""
    record_model.save(tmp_path / "model.edgead")
    own = {"id": ["007", "=1+1", ""], "Score": ["-1", "x", "y"], "y": [20, -80.5, 20]}
    pd.DataFrame([ORDINARY] * 3).assign(**own).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "model.edgead", tmp_path / "rows.csv"


def test_kept_cells_keep_their_spelling_and_numbers_stay_numbers(cli, records):
    printed = lines(cli("score", *records, "--keep", "ID", "--keep", "y", "--keep", "Score").out)
    assert [list(line.values())[-3:] for line in printed] == [
        ["007", 20, "-1"],
        ["=1+1", -80.5, "x"],
        [None, 20, "y"],
    ]
    assert list(printed[0]) == [*edgead.Result.__struct_fields__, "id", "y", "input_Score"]


def test_only_flagged_rows_are_written_and_no_cell_becomes_a_formula(cli, records):
    outcome = cli("score", *records, "--keep", "*", "--flagged", "--format", "csv")
    (row,) = csv.DictReader(io.StringIO(outcome.out))
    assert (row["row"], row["id"], row["y"], row["valve"]) == ("1", "'=1+1", "-80.5", "OPEN")
    assert "1 of 3 rows" in outcome.err


def test_kept_columns_have_types_in_parquet(cli, records, tmp_path):
    cli("score", *records, "--keep", "*", "-o", tmp_path / "out.parquet")
    table = pq.read_table(tmp_path / "out.parquet")
    kinds = [str(table[name].type) for name in ("id", "x", "y")]
    assert (kinds, table["id"].to_pylist()) == (
        ["string", "int64", "double"],
        ["007", "=1+1", None],
    )


def test_kept_cells_follow_their_rows_through_many_chunks(cli, records, monkeypatch, tmp_path):
    monkeypatch.setattr("edgead.tables.table.CHUNK_CELLS", 1)
    table = station(9000, seed=5).assign(id=range(9000))
    table.to_parquet(tmp_path / "long.parquet")
    printed = lines(
        cli("score", records[0], tmp_path / "long.parquet", "--keep", "id", "--flagged").out
    )
    assert printed[-1]["row"] > 8000
    assert all(line["id"] == line["row"] for line in printed)


def test_a_column_to_keep_must_be_there(cli, records):
    outcome = cli("score", *records, "--keep", "serial")
    assert (outcome.status, outcome.out) == (2, "")
    assert "has no column 'serial'" in outcome.err


@pytest.mark.parametrize("rows", [slice(None), slice(0)])
def test_results_become_the_same_table_in_each_library(stream_model, table, rows):
    results = edgead.load(stream_model).score(table)[rows]
    frame, arrow = results.to_pandas(), results.to_arrow()
    assert list(frame) == list(edgead.Result.__struct_fields__)
    assert results.to_polars().to_dicts() == arrow.to_pylist()
    assert frame.anomaly.tolist() == results.anomalies.tolist()
    assert frame.time.tolist() == [result.time for result in results]
    for result, row in zip(results, arrow.to_pylist(), strict=True):
        assert (row["score"], row["time"], row["summary"]) == (
            result.score,
            result.time,
            result.summary,
        )
        assert len(json.loads(row["causes"] or "[]")) == len(result.causes)
