import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import edgead
from edgead.data.rows import Rows
from edgead.model.bundle import Bundle
from tests.support.records import ORDINARY, station, with_overloads


@pytest.fixture
def detector(record_model):
    return edgead.load(record_model)


def cause(result, column):
    return next(each for each in result.causes[:2] if each.column == column)


def test_an_ordinary_row_is_quiet(detector):
    result = detector.score_one(ORDINARY)
    assert 0 < result.score < 1
    assert (result.anomaly, result.status, result.causes, result.summary) == (
        False,
        "ready",
        [],
        "",
    )


@pytest.mark.parametrize("x", [5, 25, 45])
def test_the_expected_range_follows_the_rest_of_the_row(detector, x):
    result = detector.score_one({**ORDINARY, "x": x, "y": (2 * x + 50) % 100})
    low, high = cause(result, "y").expected
    assert result.anomaly
    assert 2 * x - 6 < low < 2 * x < high < 2 * x + 6
    assert set(result.violations[0].columns) == {"x", "y"}


def test_a_broken_rule_between_a_state_and_a_number_is_named(detector):
    result = detector.score_one({**ORDINARY, "flow": 0})
    low, high = cause(result, "flow").expected
    assert result.anomaly
    assert 26 < low < 31 < high < 34
    assert cause(result, "valve").expected == ["CLOSED"]
    assert dict(zip(*msgspec.structs.astuple(result.violations[0])[:2], strict=True)) == {
        "flow": 0,
        "valve": "OPEN",
    }
    assert "does not go with" in result.summary


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [("kind", "z", "kind is z"), ("wear", None, "wear is missing"), ("wear", 900, "wear is 900")],
)
def test_a_lone_cause_is_named_and_blames_no_partner(detector, column, value, said):
    result = detector.score_one({**ORDINARY, column: value})
    assert result.anomaly
    assert (result.causes[0].column, result.causes[0].observed) == (column, value)
    assert result.causes[0].share > 0.7
    assert result.summary.startswith(said)
    assert result.violations == []


def test_a_row_that_is_out_of_range_as_a_whole_is_told_the_normal_range(detector):
    result = detector.score_one({**ORDINARY, "x": 5000, "y": 10000})
    assert result.anomaly
    assert all(0 < each.expected[1] < 110 for each in result.causes[:2])
    assert "does not go with" not in result.summary


@pytest.mark.parametrize("y", [400, 1e30])
def test_a_summary_asks_no_impossible_value_of_a_healthy_partner(detector, y):
    result = detector.score_one({**ORDINARY, "y": y})
    assert result.summary.startswith("y is")
    assert "x is" not in result.summary
    assert "does not go with x=10" in result.summary


def test_a_summary_makes_no_rule_of_independent_columns(detector):
    result = detector.score_one({**ORDINARY, "wear": 900, "kind": "z"})
    assert set(result.violations[0].columns) == {"wear", "kind"}
    assert "does not go with" not in result.summary


def test_all_of_a_few_equally_likely_states_are_expected(detector):
    assert sorted(detector.score_one({**ORDINARY, "kind": "z"}).causes[0].expected) == list("abcd")


def test_infinity_is_a_blank_however_it_comes(detector):
    row = {**ORDINARY, "note": np.inf}
    scores = [
        detector.score_one(row).score,
        detector.score(pd.DataFrame([row])).scores[0],
        *detector.score(np.array([[10, 20, 1, 31, 40, 0, -np.inf]] * 2)).scores,
    ]
    assert scores == pytest.approx([detector.score_one({**row, "note": None}).score] * 4, rel=1e-5)


def test_a_row_may_be_a_series_but_not_a_list(detector):
    assert detector.score_one(pd.Series(ORDINARY)) == detector.score_one(ORDINARY)
    with pytest.raises(edgead.DataError, match="not list"):
        detector.score_one(list(ORDINARY.values()))


def test_an_ordinary_row_breaks_no_rule_even_when_explained(record_model):
    result = edgead.load(record_model, explain="all").score_one(ORDINARY)
    assert result.causes
    assert result.violations == []


def test_a_blank_where_blanks_are_usual_is_quiet(detector):
    assert not detector.score_one({**ORDINARY, "note": ""}).anomaly


@pytest.mark.parametrize(("asked", "low", "high"), [(None, 0.001, 0.012), ("5%", 0.025, 0.07)])
def test_new_normal_rows_are_flagged_at_about_the_rate_asked(record_model, asked, low, high):
    results = edgead.load(record_model, false_alarms=asked).score(station(5000, seed=1))
    assert low < results.anomalies.mean() < high
    assert low < edgead.load(record_model, false_alarms=asked).false_alarms_per_row < high


def test_a_rate_by_the_clock_is_refused(record_model):
    with pytest.raises(edgead.ConfigError, match="no clock"):
        edgead.load(record_model, false_alarms="1/week")


@pytest.mark.parametrize("model", ["record_model", "labelled_model"])
def test_a_result_is_the_same_alone_in_a_batch_and_in_any_column_order(request, model):
    detector = edgead.load(request.getfixturevalue(model), explain="all")
    table = station(60, seed=2)
    table.loc[7, "y"], table.loc[9, "kind"] = 1e12, "new"
    batch = detector.score(table[table.columns[::-1]])
    for result, row in zip(batch, table.to_dict("records"), strict=True):
        alone = detector.score_one(row)
        assert alone.score == pytest.approx(result.score, rel=1e-5)
        assert alone.summary == result.summary


def test_results_outlive_the_array_they_were_scored_from(detector):
    values = np.array([[10, 80, 1, 31, 40, 0, 1.0]] * 2)
    results = detector.score_rows(Rows(values))
    values[:] = 0
    assert cause(results[1], "y").observed == 80


CELLS = st.one_of(st.floats(), st.none(), st.sampled_from(["OPEN", "a", "", "?", 0, 1e308]))


@pytest.fixture(scope="module")
def explaining(labelled_model):
    return edgead.load(labelled_model, explain="all", top=3)


@settings(max_examples=500)
@given(row=st.fixed_dictionaries(dict.fromkeys(ORDINARY, CELLS)))
@pytest.mark.filterwarnings("error")
def test_any_row_gets_a_finite_score_and_a_ranked_explanation(explaining, row):
    result = explaining.score_one(row)
    shares, strengths = [c.share for c in result.causes], [v.strength for v in result.violations]
    assert 0 <= result.score < np.inf
    assert 1 <= len(shares) <= 3
    assert len(strengths) <= 3
    assert sum(shares) <= 1.001
    for ranked in (shares, strengths):
        assert ranked == sorted(ranked, reverse=True)
        assert all(0 <= value <= 1 for value in ranked)
    bounds = [end for c in result.causes for end in c.expected if not isinstance(end, str)]
    assert np.isfinite(bounds).all()


def test_labels_teach_what_no_single_value_shows(labelled_model):
    table = with_overloads(station(2000, seed=1))
    detector = edgead.load(labelled_model)
    assert (detector.score(table).anomalies != table.label).sum() < 0.1 * table.label.sum()
    result = detector.score_one({**ORDINARY, "wear": 85, "kind": "d"})
    assert {each.column for each in result.causes[:2]} == {"wear", "kind"}
    assert set(result.violations[0].columns) == {"wear", "kind"}


def test_a_labelled_model_keeps_to_a_rate_that_is_asked_for(labelled_model):
    table = with_overloads(station(5000, seed=1))
    results = edgead.load(labelled_model, false_alarms="3%").score(table[~table.label])
    assert 0.015 < results.anomalies.mean() < 0.045


def test_a_labelled_model_still_finds_faults_of_new_kinds(labelled_model):
    assert edgead.load(labelled_model).score_one({**ORDINARY, "y": 80}).anomaly


def test_the_papers_rules_are_all_listed_whatever_top_is(record_model):
    result = edgead.load(record_model, rules="paper", top=1).score_one({**ORDINARY, "y": 1e6})
    pairs = [set(each.columns) for each in result.violations]
    assert all({"y", other} in pairs for other in ORDINARY if other != "y")


def test_describe_lists_the_strongest_associations_first(detector):
    lines = detector.describe()
    first = lines.index("strongest associations:") + 1
    assert "0.5% of normal rows" in lines[1]
    assert lines[first].startswith("  x and y")
    assert lines[first + 1].startswith("  valve and flow")


def test_a_saved_model_is_int8_and_scores_the_same(record_model, detector):
    table = pd.DataFrame([ORDINARY, {**ORDINARY, "y": 70}])
    reloaded = edgead.load(Bundle.from_bytes(record_model.to_bytes()))
    assert list(reloaded.score(table)) == list(detector.score(table))
    graph = onnx.load_from_string(record_model.group().records.graph).graph
    assert "MatMulNBits" in {node.op_type for node in graph.node}


def test_a_stored_model_still_loads_and_explains():
    detector = edgead.load(Path(__file__).parents[2] / "samples" / "records-v1.edgead")
    row = {"valve": "OPEN", "flow": 31, "wear": 40}
    assert not detector.score_one(row).anomaly
    assert detector.score_one({**row, "wear": 85}).causes[0].column == "wear"
    assert set(detector.score_one({**row, "flow": 0}).violations[0].columns) == {"flow", "valve"}


def test_a_stored_model_of_format_2_gives_its_stored_results():
    samples = Path(__file__).parents[2] / "samples"
    stored = pd.read_csv(samples / "records-v2.csv")
    results = edgead.load(samples / "records-v2.edgead").score(stored)
    np.testing.assert_allclose(results.scores, stored.score, atol=0.02, rtol=0.02)
    blamed = [result.causes[0].column for result in results if result.anomaly]
    assert blamed == stored.blamed.dropna().tolist() == ["shipped", "ordered", "price", "weight"]


def test_scoring_needs_neither_numba_nor_torch(record_model, tmp_path):
    record_model.save(path := tmp_path / "m.edgead")
    script = (
        f"import sys, edgead; edgead.load({str(path)!r}).score_one({ORDINARY});"
        "print({'numba', 'torch'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
