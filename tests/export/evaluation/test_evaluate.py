import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import edgead
from edgead_export import fit_records
from edgead_export.simulation import DAY, simulate


@pytest.fixture(scope="module")
def faults():
    return simulate(2 * DAY, seed=5, scenarios=["spike", "zero"], column="pressure")


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """A model of y = 2x, and a table whose last tenth breaks that rule."""
    folder, random = tmp_path_factory.mktemp("records"), np.random.default_rng(0)
    x = random.uniform(0, 10, 700)
    table = pd.DataFrame({"x": x, "y": 2 * x + random.normal(0, 0.1, 700), "z": x + 1})
    fit_records(table[:500], steps=30).save(folder / "model.edgead")
    test = table[500:].assign(verdict=["normal"] * 180 + ["attack"] * 20)
    test.loc[test.verdict == "attack", "y"] += 40
    test.to_csv(folder / "test.csv", index=False)
    return folder / "model.edgead", folder / "test.csv"


@pytest.fixture
def evaluate(cli, stream_model, tmp_path):
    def run(table, *flags):
        pd.DataFrame(table).to_csv(tmp_path / "log.csv", index=False)
        outcome = cli("evaluate", stream_model, tmp_path / "log.csv", "--json", *flags)
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return run


def test_a_stream_is_measured_on_the_scores_that_users_get(evaluate, stream_model, faults):
    figures = evaluate(faults.table, "--label", "label")
    results, labels = edgead.load(stream_model).score(faults.readings), faults.table["label"]
    ranks = np.nan_to_num(results.scores, nan=-1)
    assert figures["f1"] == pytest.approx(metrics.f1_score(labels, results.anomalies))
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc_score(labels, ranks))
    assert figures["unscored_rows"] == (ranks < 0).sum()
    assert (figures["events"], figures["events_caught"]) == (2, 2)
    assert figures["delay_seconds"] == 60 * figures["delay_rows"]
    assert figures["normal_days"] == pytest.approx((labels == 0).sum() / DAY)
    assert 0 < figures["forecast_rmse"] < 1
    assert 0.2 < figures["forecast_rmse_by_column"]["level"] < 12  # its noise; its spread


def test_a_fault_that_is_labelled_normal_is_a_false_incident(evaluate, faults):
    honest = evaluate(faults.table, "--label", "label")
    denied = evaluate({**faults.table, "label": 0}, "--label", "label")
    count = denied["false_incidents"]["anomaly"]
    assert count >= honest["false_incidents"]["anomaly"] + 2
    assert denied["false_incidents_per_day"]["anomaly"] == pytest.approx(count / 2)
    assert (denied["recall"], denied["roc_auc"], denied["f1c"]) == (None, None, None)


def test_a_file_saved_newest_first_measures_the_same(evaluate, faults):
    backwards = pd.DataFrame(faults.table)[::-1]
    assert evaluate(backwards, "--label", "label") == evaluate(faults.table, "--label", "label")


def test_each_device_has_its_own_events_and_days(evaluate):
    log = simulate(DAY, seed=6, scenarios=["zero", "zero"], column="pressure", devices=2)
    figures = evaluate(log.table, "--label", "label", "--device", "device")
    assert figures["events"] == 2
    assert figures["normal_days"] == pytest.approx(2 - 240 / DAY)


@pytest.mark.parametrize("rows", [1, 3, 50])
@pytest.mark.parametrize("label", [0, 1])
def test_a_short_file_of_one_class_gives_nulls_and_no_error(evaluate, rows, label):
    figures = evaluate({**simulate(rows).table, "label": label}, "--label", "label")
    assert (figures["rows"], figures["events"], figures["roc_auc"]) == (rows, label, None)
    assert (figures["forecast_rmse"] is None) == (label == 1 or rows < 50)


def test_a_looser_rate_flags_more(evaluate, faults):
    flags = ("--label", "label", "--false-alarms")
    strict, loose = (evaluate(faults.table, *flags, rate) for rate in ("0.1%", "20%"))
    assert strict["flagged_rows"] < loose["flagged_rows"]


def test_a_file_in_the_layout_of_swat_trains_and_evaluates(cli, tmp_path):
    def saved(name, log):
        table = pd.DataFrame(log.readings)
        times = table.pop("time").dt.strftime(" %d/%m/%Y %I:%M:%S %p")
        signals = {f" S{n}": table.iloc[:, n % 6] * (n + 1) for n in range(51)}
        verdicts = np.where(log.table.get("label", 0), "Attack", ["Normal"] * len(log)).astype("O")
        verdicts[np.flatnonzero(verdicts == "Attack")[::2]] = "A ttack"
        swat = pd.DataFrame({" Timestamp": times, **signals, "Normal/Attack": verdicts})
        (tmp_path / name).write_text(f",P1{',' * 51}\n{swat.to_csv(index=False)}")
        return tmp_path / name

    start, model = np.datetime64("2015-12-22T11:00"), tmp_path / "swat.edgead"
    normal = saved("normal.csv", simulate(600, start=start))
    attack = saved("attack.csv", simulate(600, scenarios=["zero"], column="level", start=start))
    assert cli("train", "stream", normal, "-o", model, "--steps", 10).status == 0
    figures = json.loads(cli("evaluate", model, attack, "--label", "Normal/Attack", "--json").out)
    assert (figures["labelled_rows"], figures["events"]) == (120, 1)
    assert figures["roc_auc"] > 0.9
    assert figures["normal_days"] == pytest.approx(480 / DAY)


def test_records_are_measured_by_labels_in_words(cli, records):
    outcome = cli("evaluate", *records, "--label", "verdict")
    figures = dict(line.rsplit(maxsplit=1) for line in outcome.out.splitlines())
    assert figures["labelled rows"] == "20"
    assert float(figures["ROC AUC"]) > 0.95
    assert "events" not in figures


def test_mutations_need_no_label(cli, records):
    outcome = cli("evaluate", *records, "--mutations", "--json")
    assert list(json.loads(outcome.out)) == ["mutations"]


def test_evaluating_loads_no_training_library(stream_model, faults, tmp_path):
    data = faults.write(tmp_path / "log.csv")
    command = [
        "-X",
        "importtime",
        "-m",
        "edgead",
        "evaluate",
        stream_model,
        data,
        "--label",
        "label",
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "sklearn", "onnx"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "with --label"),
        (["--label", "truth"], "no column 'truth'"),
        (["--label", "valve", "--anomalous", "OPEN"], "would see the answers"),
        (["--mutations"], "records model"),
    ],
)
def test_bad_requests_are_refused(cli, stream_model, plant_log, flags, message):
    outcome = cli("evaluate", stream_model, plant_log, *flags)
    assert outcome.status == 2
    assert message in outcome.err


def test_a_note_on_the_table_is_given_once(cli, stream_model, faults, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("Pump station\n" + pd.DataFrame(faults.table).to_csv(index=False))
    outcome = cli("evaluate", stream_model, log, "--label", "label")
    assert (outcome.status, outcome.err.count("above the header")) == (0, 1)
