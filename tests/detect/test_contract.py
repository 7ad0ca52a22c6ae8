"""The checks that every detector passes. A new one fails here until it has a model below."""

import pickle
from importlib import import_module
from pkgutil import walk_packages

import numpy as np
import pytest

import edgead
from edgead import detect
from edgead.data.options import ReadOptions
from edgead.data.rows import Rows
from edgead.detect.base import Detector
from edgead.model.bundle import Bundle
from edgead.tables.scoring import read_rows
from edgead_export.simulation import simulate
from tests.support.records import station

EXAMPLES = {
    "StreamDetector": ("stream_model", lambda: simulate(300, seed=3).readings),
    "RecordDetector": ("record_model", lambda: station(300, seed=3)),
}
# One row at a time and in chunks, the int8 graph rounds differently.
CLOSE = {"rtol": 0.05, "atol": 0.02}


def detector_names():
    for module in walk_packages(detect.__path__, "edgead.detect."):
        import_module(module.name)
    kinds = Detector.__subclasses__()
    return sorted(kind.__name__ for kind in kinds if kind.__module__.startswith("edgead."))


@pytest.fixture(params=detector_names())
def example(request):
    fixture, table = EXAMPLES[request.param]
    model = request.getfixturevalue(fixture)
    return (model if isinstance(model, Bundle) else Bundle.read(model)), table()


@pytest.fixture
def detector(example):
    return edgead.load(example[0])


@pytest.fixture
def rows(example, detector):
    (whole,) = read_rows(example[1], detector.schema, ReadOptions())
    return Rows(whole.values, "a", whole.times)


def part(rows, start, stop, device="a"):
    times = None if rows.times is None else rows.times[start:stop]
    return Rows(rows.values[start:stop], device, times)


def test_a_score_is_never_negative_and_absent_only_while_warming_up(detector, rows):
    results = list(detector.score_rows(rows))
    assert len(results) == len(rows)
    assert all((each.score is None) == (each.status == "warming") for each in results)
    assert all(each.score >= 0 for each in results[20:])


def test_rows_are_left_as_they_were(detector, rows):
    before = pickle.dumps(rows)
    list(detector.score_rows(rows))
    assert pickle.dumps(rows) == before


@pytest.mark.parametrize("size", [1, 7, 100])
def test_batches_make_no_difference(detector, rows, size):
    whole = detector.fresh().score_rows(rows).scores
    parts = [detector.score_rows(part(rows, at, at + size)) for at in range(0, len(rows), size)]
    np.testing.assert_allclose(np.concatenate([each.scores for each in parts]), whole, **CLOSE)


def test_no_score_depends_on_a_later_row_or_on_another_device(detector, rows):
    alone = detector.fresh().score_rows(part(rows, 0, 128)).scores
    detector.score_rows(Rows(rows.values[::-1] * 1e3, "b", rows.times))
    np.testing.assert_allclose(detector.score_rows(rows).scores[:128], alone, atol=1e-6)


def test_a_saved_model_scores_the_same(example, detector, rows):
    again = edgead.load(Bundle.from_bytes(example[0].to_bytes()))
    np.testing.assert_array_equal(again.score_rows(rows).scores, detector.score_rows(rows).scores)


def test_a_gross_fault_is_flagged_and_blamed_on_its_column(detector, rows):
    rows.values[200, 0] = 1e4
    result = detector.score_rows(rows)[200]
    assert (result.anomaly, result.causes[0].column) == (True, detector.columns[0])
    assert result.summary.startswith(detector.columns[0])


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e308, 1e308])
def test_no_value_spoils_later_scores(detector, rows, wild):
    rows.values[100] = wild
    results = detector.score_rows(rows)
    assert results[100].score >= 0
    assert np.isfinite(results.scores[101:]).all()


def test_a_restored_device_goes_on_where_it_was(example, detector, rows):
    detector.score_rows(part(rows, 0, 200))
    successor = edgead.load(example[0])
    successor.restore("a", detector.snapshot("a"))
    expected, found = (each.score_rows(part(rows, 200, 300)) for each in (detector, successor))
    np.testing.assert_array_equal(found.statuses, expected.statuses)
    np.testing.assert_array_equal(found.anomalies, expected.anomalies)
    assert np.median(np.abs(found.scores - expected.scores)) < 0.02


def test_a_snapshot_that_does_not_fit_is_refused_and_the_device_begins_afresh(detector, rows):
    expected = detector.fresh().score_rows(rows).scores
    with pytest.raises(edgead.DataError, match="does not fit"):
        detector.restore("a", b"not a snapshot")
    np.testing.assert_array_equal(detector.score_rows(rows).scores, expected)


def test_what_is_held_for_a_device_does_not_grow_with_its_rows(detector, rows):
    def size_after(passes):
        for _ in range(passes):
            detector.score_rows(Rows(rows.values, "a"))
        return len(detector.snapshot("a"))

    assert size_after(30) * 1.1 >= size_after(30)


def test_accepting_one_device_leaves_the_others_as_they_were(detector, rows):
    untouched = detector.fresh()
    for each in (detector, untouched):
        each.score_rows(part(rows, 0, 200))
        each.score_rows(part(rows, 0, 200, "b"))
    detector.accept("b")
    detector.accept("never heard of")
    scores = [each.score_rows(part(rows, 200, 300)).scores for each in (detector, untouched)]
    np.testing.assert_array_equal(*scores)


def test_a_forgotten_device_begins_afresh(detector, rows):
    first = detector.score_rows(rows).scores
    detector.forget("a")
    np.testing.assert_array_equal(detector.score_rows(rows).scores, first)


def test_it_says_what_it_is_and_what_to_expect(detector):
    assert 0 < detector.false_alarms_per_row < 0.05
    assert set(detector.expectation()) < set(detector.describe())
