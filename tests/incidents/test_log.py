import math

import numpy as np
import pytest

from edgead.data.results import READY, Alarm, Condition, Results
from edgead.data.schema import Schema, Timing
from edgead.incidents.log import ScoredLog
from edgead.model.bundle import Group
from edgead_export.evaluation.summary import stream_figures


def results_of(scores, devices=None, hours=None, drifting=()):
    rows = np.arange(len(scores))
    drift = np.isin(rows, drifting)

    alarms = np.full(len(rows), None)
    for row in drifting:
        alarms[row] = (Alarm("drift", "flow", None),)

    def explain(index, result):
        result.conditions = [Condition("drift", "flow")] * int(drift[index])

    return Results(
        scores=np.array(scores, float),
        statuses=np.full(len(rows), READY, np.uint8),
        alarms=alarms,
        rows=rows,
        times=3_600.0 * np.array(rows if hours is None else hours),
        devices=devices or ["pump"] * len(rows),
        detailed=drift,
        explainer=explain,
    )


def log_of(results, owners=None):
    group = Group("pumps", Schema((), Timing(3600, 5 * 3600)), ("pump", "a", "b"))
    owners = results.rows if owners is None else owners
    return ScoredLog(results, owners, dict.fromkeys(results.devices, group))


def test_an_incident_is_false_once_and_only_if_a_normal_row_raises_it():
    scores, labels = np.zeros(100), np.zeros(100, bool)
    scores[[10, 12, 15]] = 2  # one false incident
    scores[50:60], labels[50:55] = 2, True  # a true one that outlasts its event
    figures = stream_figures(log_of(results_of(scores, drifting=range(80, 90))), labels)
    assert figures["false_incidents"] == {"anomaly": 1, "drift": 1, "stuck": 0}


def test_a_file_that_lists_one_device_after_another_is_heard_in_time_order():
    hours = [*range(30), *range(10), *range(20, 30)]
    scores = np.zeros(50)
    scores[[25, 33]] = 2
    alerts = log_of(results_of(scores, ["a"] * 30 + ["b"] * 20, hours)).alerts
    assert [(a.event, a.kind, a.device, a.time.timestamp() // 3600) for a in alerts] == [
        ("raised", "anomaly", "b", 3),
        ("raised", "silent", "b", 14),
        ("cleared", "silent", "b", 20),
        ("cleared", "anomaly", "b", 23),
        ("raised", "anomaly", "a", 25),
    ]


def test_a_trained_device_that_begins_late_is_missed_until_then():
    alerts = log_of(results_of(np.zeros(22), ["a"] * 20 + ["b"] * 2, [*range(20), 18, 19])).alerts
    assert [(a.event, a.kind, a.device, a.time.timestamp() // 3600) for a in alerts] == [
        ("raised", "silent", "b", 5),
        ("cleared", "silent", "b", 18),
    ]


def test_lines_that_were_aligned_into_one_row_count_once():
    log = log_of(results_of([2, 0, 0, 0, 0, 2, 0]), np.append(np.repeat(range(7), 3), -1))
    assert log.row_labels(np.arange(22) >= 19).tolist() == [False] * 6 + [True]
    assert not log.row_labels(np.arange(22) == 21).any()


def test_normal_days_leave_out_gaps_and_labelled_rows():
    log = log_of(results_of(np.zeros(48), hours=[*range(24), *range(500, 524)]))
    assert stream_figures(log, np.arange(48) >= 36)["normal_days"] == pytest.approx(1.5)


def test_there_are_no_days_without_a_clock():
    log = log_of(results_of([0, 0], hours=[math.nan] * 2))
    assert math.isnan(stream_figures(log, np.zeros(2, bool))["normal_days"])


def test_a_log_from_before_1970_has_its_silences():
    hours = [hour - 1000 for hour in (*range(10), *range(20, 30))]
    alerts = log_of(results_of(np.zeros(20), hours=hours)).alerts
    assert [(a.event, a.kind) for a in alerts] == [("raised", "silent"), ("cleared", "silent")]
