import math

import numpy as np
import pytest

from edgead.data.results import CHANGED, DRIFT, READY, Condition, Results
from edgead_export.evaluation.incidents import Timeline


def results_of(scores, devices=None, hours=None, drifting=()):
    rows = np.arange(len(scores))
    drift = np.isin(rows, drifting)

    def explain(index, result):
        result.conditions = [Condition("drift", "flow")] * int(drift[index])

    return Results(
        scores=np.array(scores, float),
        statuses=np.full(len(rows), READY, np.uint8),
        flags=(DRIFT * drift + CHANGED * np.diff(drift, prepend=False)).astype(np.uint8),
        rows=rows,
        times=3_600.0 * np.array(rows if hours is None else hours),
        devices=devices or ["pump"] * len(rows),
        detailed=drift,
        explainer=explain,
    )


def test_an_incident_is_false_once_and_only_if_a_normal_row_raises_it():
    scores, labels = np.zeros(100), np.zeros(100, bool)
    scores[[10, 12, 15]] = 2  # one false incident
    scores[50:60], labels[50:55] = 2, True  # a true one that outlasts its event
    results = results_of(scores, drifting=range(80, 90))
    assert Timeline(results, labels).false_incidents() == {"anomaly": 1, "drift": 1, "stuck": 0}


def test_rows_are_followed_by_device_and_time_whatever_their_order_in_the_file():
    results = results_of([2, 2, 2, 2], devices=["a", "b", "a", "b"], hours=[1, 1, 0, 0])
    line = Timeline(results, np.array([True, False, False, True]))
    assert [line.results.rows[rows].tolist() for rows in line.series] == [[2, 0], [3, 1]]
    assert line.false_incidents()["anomaly"] == 1


def test_lines_that_were_aligned_into_one_row_count_once():
    scores, hours = np.repeat([2, 0, 0, 0, 0, 2, 0], 3), np.repeat(range(7), 3)
    line = Timeline(results_of(scores, hours=hours), np.arange(21) == 19)
    assert line.labels.tolist() == [False] * 6 + [True]
    assert line.false_incidents()["anomaly"] == 1  # four calm rows, though twelve lines


def test_normal_days_leave_out_gaps_and_labelled_rows():
    results = results_of(np.zeros(48), hours=[*range(24), *range(500, 524)])
    assert Timeline(results, np.arange(48) >= 36).normal_days() == pytest.approx(1.5)


def test_there_are_no_days_without_a_clock():
    results = results_of([0, 0], hours=[math.nan] * 2)
    assert math.isnan(Timeline(results, np.zeros(2, bool)).normal_days())
