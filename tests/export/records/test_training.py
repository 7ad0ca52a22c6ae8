import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions
from edgead.data.rows import Rows
from edgead.data.schema import Column, Role, Schema
from edgead.detect.records import RecordDetector
from edgead.model.bundle import Group
from edgead_export import fit_records
from edgead_export.mutations import KINDS, mutate, mutation_analysis
from edgead_export.records.fit import MAX_COLUMNS, fit_interpreter
from tests.support.records import station, with_overloads


@pytest.fixture
def detector(record_model):
    return edgead.load(record_model)


@pytest.mark.parametrize(
    ("table", "options", "said"),
    [
        (station(1, 0), {}, "at least 10 normal rows"),
        (station(50, 0).assign(label=0), {"label": "label"}, "one class"),
        (station(50, 0).assign(label=1), {"label": "label"}, "one class"),
        (pd.DataFrame({"a": [3.0] * 50, "b": "x"}), {}, "constant"),
        (np.random.default_rng(0).random((20, MAX_COLUMNS + 1)), {}, "at most 500"),
        (station(50, 0), {"heads": 5}, "do not divide"),
        (station(50, 0), {"steps": 0}, "above 0"),
        (station(50, 0), {"false_alarms": "1/day"}, "no clock"),
    ],
)
def test_what_cannot_be_learned_from_is_refused(table, options, said):
    with pytest.raises(edgead.EdgeadError, match=said):
        fit_records(table, **options)


@pytest.mark.filterwarnings("error")
def test_the_smallest_table_trains_repeatably_and_says_what_to_expect(caplog):
    table = pd.DataFrame({"a": [1.5, 2.5] * 5 + [9.0], "label": [0] * 10 + [1]})
    with caplog.at_level("INFO", "edgead_export"):
        first, second = (fit_records(table, label="label", steps=5) for _ in range(2))
    assert first.to_bytes() == second.to_bytes()
    assert "10 rows are too few" in caplog.text
    assert edgead.load(first).score_one({"a": 100}).causes[0].column == "a"


def test_faults_among_the_training_rows_do_not_become_normal():
    table = station(1000, seed=0)
    table.loc[:2, ["y", "wear", "flow"]] += 400 * np.eye(3)
    assert edgead.load(fit_records(table, steps=30)).score(table).anomalies[:3].all()


def test_a_model_holds_none_of_its_training_rows():
    table = np.random.default_rng(0).normal(size=(300, 5))
    model = edgead.load(fit_records(table, steps=5)).model
    apart = np.abs(model.reference.points[:, None] - model.tokenizer.encode(table)[1])
    assert apart.max(axis=2).min() > 0.01  # rounding to 16 bits alone would give a tenth of that


def test_rules_between_categories_alone_are_learned():
    rng = np.random.default_rng(0)
    city = rng.integers(12, size=1000)
    table = {
        "city": [f"city {each}" for each in city],
        "country": [f"country {each // 3}" for each in city],
        "colour": rng.choice(["red", "green", "blue"], 1000),
    }
    detector = edgead.load(fit_records(table, steps=150))
    result = detector.score_one({"city": "city 4", "country": "country 3", "colour": "red"})
    assert result.anomaly
    assert set(result.violations[0].columns) == {"city", "country"}
    assert next(c.expected for c in result.causes if c.column == "country") == ["country 1"]


def test_a_streams_interpreter_names_broken_pairs_and_only_those():
    table = station(1000, seed=0)
    values = np.c_[table.flow, table.valve == "OPEN", table.wear, table.flow.cumsum()]
    schema = Schema(
        (
            Column("flow", Role.MEASUREMENT),
            Column("valve", Role.STATE, states=("CLOSED", "OPEN")),
            Column("wear", Role.MEASUREMENT),
            Column("total", Role.COUNTER),
        )
    )
    group = Group("pump", schema, records=fit_interpreter(schema, Rows(values), seed=0, steps=30))
    rows = Rows(np.array([[0, 1, 50, 1e6], [31, 1, 50, 1e6]]))
    blame = np.array([[0.6, 0.1, 0.1, 0.2]] * 2)
    broken, whole = RecordDetector(group, ScoreOptions()).violations(rows, blame)
    assert [(each.columns, each.values) for each in broken] == [(["flow", "valve"], [0, "OPEN"])]
    assert whole == []


def test_in_a_stream_a_value_out_of_range_is_paired_only_with_close_partners():
    x, close, loose = np.random.default_rng(0).normal(size=(3, 2000))
    schema = Schema(tuple(Column(name, Role.MEASUREMENT) for name in ("x", "close", "loose")))
    rows = Rows(np.c_[x, x + 0.1 * close, x + loose])
    encoder = fit_interpreter(schema, rows, seed=0, steps=30)
    group = Group("pump", schema, stream=encoder, records=encoder)  # any stream encoder will do
    (pairs,) = RecordDetector(group, ScoreOptions()).violations(
        Rows(np.array([[20.0, 0, 0]])), np.array([[1.0, 0, 0]])
    )
    assert [each.columns for each in pairs] == [["x", "close"]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_mutant_differs_from_a_normal_row_in_its_two_cells(kind):
    rng = np.random.default_rng(0)
    normal = np.c_[rng.random((20, 3)), np.full(20, 7.0)]
    schema = Schema(tuple(Column(name, Role.MEASUREMENT) for name in "abcd"))
    mutants, pairs = mutate(schema, normal, kind, rng)
    assert len(mutants) == 1000
    for mutant, pair in zip(mutants, pairs, strict=True):
        assert set(pair) in [set(np.flatnonzero(row != mutant)) for row in normal]
    assert ((normal.min(axis=0) <= mutants) & (mutants <= normal.max(axis=0))).all()
    assert np.isin(mutants, normal).all() == (kind == "swapped")


def test_mutation_analysis_counts_normal_rows_only(detector):
    table = with_overloads(station(400, seed=3))
    report = mutation_analysis(detector, table, ReadOptions(), LabelOptions(label="label"))
    assert report["normal_rows"] == (~table.label).sum()
    assert report["false_alarm_rate"] < 0.03
    for kind in KINDS:
        assert 0.5 < report[kind]["score_1"] < 0.95  # some hit only the independent columns
        assert 0 < report[kind]["score_2"] <= report[kind]["score_1"]
        assert report[kind]["top_two_precision"] > 0.45
