import math

import numpy as np
import pytest

from edgead.data.results import READY, WARMING, Alarm, Condition, Results
from edgead.incidents.register import Watched
from edgead.incidents.tracker import CLEAR_AFTER, JOIN_WITHIN, Tracker


def results(scores, devices=None, drifting=None, status=READY):
    """`drifting` holds, for each row of one device, the names of its drifting sensors."""
    count = len(scores)
    alarms = np.full(count, None)
    for row, columns in enumerate(drifting or ()):
        alarms[row] = tuple(Alarm("drift", column, None) for column in columns)
    drifting = drifting or [""] * count

    def explain(index, result):
        result.conditions = [Condition("drift", column) for column in drifting[index]]

    return Results(
        np.array(scores, float),
        np.full(count, status, np.uint8),
        alarms,
        np.arange(count),
        np.full(count, np.nan),
        devices or ["a"] * count,
        np.ones(count, bool),
        explain,
    )


def new_tracker(incidents=()):
    return Tracker("hall", {name: Watched(name) for name in "ab"}, incidents)


def alerts_of(batch, tracker=None):
    tracker = tracker or new_tracker()
    tracker.take(batch)
    return [event.alert for event in tracker.drain()]


def story(alerts):
    return [(alert.event, alert.row) for alert in alerts]


def test_a_wavering_score_is_one_incident():
    scores = [0.1, 1.0, *[0.2] * (CLEAR_AFTER - 1), 0.9, 0.1, 3.0, *[0.1] * CLEAR_AFTER, 0.99]
    alerts = alerts_of(results(scores))
    assert story(alerts) == [("raised", 1), ("cleared", len(scores) - 2)]
    assert alerts[0].id == alerts[1].id


def test_rows_without_a_score_clear_nothing():
    tracker = new_tracker()
    assert story(alerts_of(results([2, *[math.nan] * 50]), tracker)) == [("raised", 0)]
    assert [incident.raised.kind for incident in tracker.open["a"]] == ["anomaly"]


def test_sensors_that_drift_together_share_an_incident_and_a_later_one_has_its_own():
    drifting = ["x", *["xy"] * (JOIN_WITHIN + 1), "xyz", "yz", "z", ""]
    alerts = alerts_of(results([0] * len(drifting), drifting=drifting))
    late = JOIN_WITHIN + 2
    assert story(alerts) == [
        ("raised", 0),
        ("raised", late),
        ("cleared", late + 2),
        ("cleared", late + 3),
    ]
    assert alerts[0].id == alerts[2].id != alerts[1].id


def test_an_event_stays_as_it_was_whatever_becomes_of_its_incident():
    raised, cleared = alerts_of(results([0] * 4, drifting=["x", "xy", "y", ""]))
    assert raised.columns == cleared.columns == ["x"]
    with pytest.raises(AttributeError):
        raised.summary = ""


def test_a_resumed_drift_is_cleared_only_by_a_detector_that_is_ready():
    alerts_of(results([0], drifting=["x"]), before := new_tracker())
    tracker = new_tracker(before.open["a"])
    assert not alerts_of(results([math.nan] * 5, status=WARMING), tracker)
    assert story(alerts_of(results([0.1]), tracker)) == [("cleared", 5)]


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_batches_and_neighbours_make_no_difference(size):
    random = np.random.default_rng(size)
    scores = random.choice([0.1, 0.9, 2.0, math.nan], 2000, p=[0.88, 0.04, 0.04, 0.04])
    whole, tracker = results(scores, random.choice(["a", "b"], len(scores)).tolist()), new_tracker()
    parts = (whole[start : start + size] for start in range(0, len(whole), size))
    in_parts = [alert for part in parts for alert in alerts_of(part, tracker)]
    for device in "ab":
        alone = alerts_of(whole.take(np.flatnonzero([each == device for each in whole.devices])))
        assert story(alert for alert in in_parts if alert.device == device) == story(alone)
    assert len(in_parts) > 20
