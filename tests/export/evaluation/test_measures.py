import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from edgead_export.evaluation.measures import (
    event_measures,
    forecast_errors,
    point_measures,
    root_mean_square,
    runs,
)

NAN = math.nan


def mask(picture):
    return np.array([mark == "#" for mark in picture])


@given(st.lists(st.tuples(st.booleans(), st.sampled_from([NAN, 0, 0.3, 0.99, 1, 2.5, math.inf]))))
def test_point_measures_agree_with_scikit_learn(rows):
    labels, scores = map(np.array, zip((True, 1.5), (False, 0.5), *rows, strict=True))
    flagged = scores >= 1
    ranks = np.nan_to_num(scores, nan=-1, posinf=9)
    found = point_measures(labels, scores)
    assert found.precision == pytest.approx(metrics.precision_score(labels, flagged))
    assert found.recall == pytest.approx(metrics.recall_score(labels, flagged))
    assert found.f1 == pytest.approx(metrics.f1_score(labels, flagged))
    assert found.accuracy == pytest.approx(metrics.accuracy_score(labels, flagged))
    assert found.roc_auc == pytest.approx(metrics.roc_auc_score(labels, ranks))
    assert found.average_precision == pytest.approx(metrics.average_precision_score(labels, ranks))


def test_one_flag_in_a_long_event_is_not_adjusted_into_many():
    found = point_measures(mask("..########"), mask(".#...#....") * 2.0)
    assert (found.precision, found.recall, found.false_alarm_rate) == (1 / 2, 1 / 8, 1 / 2)


def test_a_null_score_is_unflagged_and_ranks_below_zero():
    found = point_measures(mask("#."), np.array([NAN, 0.0]))
    assert (found.recall, found.roc_auc, found.average_precision) == (0, 0, 1 / 2)


def test_what_normal_rows_alone_cannot_define_is_nan():
    found = point_measures(mask("..."), np.zeros(3))
    assert (found.accuracy, found.false_alarm_rate) == (1, 0)
    undefined = found.precision, found.recall, found.f1, found.roc_auc, found.average_precision
    assert np.isnan(undefined).all()


def test_event_measures_of_a_worked_case():
    labels = mask("###..####..##..#")
    alarms = mask("#...#...#....#..")
    found = event_measures(labels, alarms, times=60.0 * np.arange(16))
    assert (found.events, found.events_caught) == (4, 2)
    assert found.f1c == pytest.approx(1 / 2)  # half of the flags are right, half the events caught
    assert (found.delay_rows, found.delay_seconds) == (1.5, 90)  # delays of 0 and 3 rows


def test_f1c_is_zero_when_nothing_is_flagged_and_undefined_without_events():
    assert event_measures(mask(".#."), mask("...")).f1c == 0
    assert math.isnan(event_measures(mask("..."), mask(".#.")).f1c)


def test_events_of_interleaved_devices_are_neither_split_nor_joined():
    series = [np.arange(0, 8, 2), np.arange(1, 8, 2)]
    found = event_measures(mask("#.#.##.#"), mask("....#..."), series=series)
    assert (found.events, found.events_caught, found.delay_rows) == (2, 1, 2)


@given(st.lists(st.booleans()))
def test_runs_rebuild_their_mask_and_never_touch(marks):
    found = runs(np.array(marks, dtype=bool))
    assert [any(a <= row < b for a, b in found) for row in range(len(marks))] == marks
    assert not {start for start, _ in found} & {stop for _, stop in found}


def test_forecast_errors_pass_over_gaps_and_do_not_scale_by_a_constant_column():
    observed = np.array([[0, 0.1, NAN], [4, 0.1, NAN], [NAN, 0.1, NAN], [99, 0.1, NAN]])
    forecast = np.array([[1, 2.1, 0], [3, 2.1, 0], [5, 2.1, 0], [NAN, NAN, NAN]])
    own_units, deviations = forecast_errors(observed, forecast)
    np.testing.assert_allclose(own_units, [1, 2, NAN])
    np.testing.assert_allclose(deviations, [1 / 2, NAN, NAN])
    assert root_mean_square(deviations) == 1 / 2
