import math

import numpy as np
import pytest

from edgead.data.results import CHANGED, DRIFT, READY, WARMING, Condition, Results
from edgead.incidents.book import CLEAR_AFTER, JOIN_WITHIN, Incident, Tracker


def results(scores, devices=None, drifting=None, status=READY):
    """`drifting` holds, for each row of one device, the names of its drifting sensors."""
    count = len(scores)
    drifting = drifting or [""] * count
    flags = [
        DRIFT * bool(now) | CHANGED * (now != before)
        for before, now in zip(["", *drifting], drifting, strict=False)
    ]

    def explain(index, result):
        result.conditions = [Condition("drift", column) for column in drifting[index]]

    return Results(
        np.array(scores, float),
        np.full(count, status, np.uint8),
        np.array(flags, np.uint8),
        np.arange(count),
        np.full(count, np.nan),
        devices or ["a"] * count,
        np.ones(count, bool),
        explain,
    )


def story(changes):
    return [(change.event, change.position) for change in changes]


def test_a_wavering_score_is_one_incident():
    scores = [0.1, 1.0, *[0.2] * (CLEAR_AFTER - 1), 0.9, 0.1, 3.0, *[0.1] * CLEAR_AFTER, 0.99]
    changes = Tracker().update(results(scores))
    assert story(changes) == [("raised", 1), ("cleared", len(scores) - 2)]
    assert changes[0].incident is changes[1].incident


def test_rows_without_a_score_clear_nothing():
    tracker = Tracker()
    assert story(tracker.update(results([2, *[math.nan] * 50]))) == [("raised", 0)]
    assert tracker.find("a", "anomaly")


def test_sensors_that_drift_together_share_an_incident_and_a_later_one_has_its_own():
    drifting = ["x", *["xy"] * (JOIN_WITHIN + 1), "xyz", "yz", "z", ""]
    changes = Tracker().update(results([0] * len(drifting), drifting=drifting))
    late = JOIN_WITHIN + 2
    assert story(changes) == [
        ("raised", 0),
        ("raised", late),
        ("cleared", late + 2),
        ("cleared", late + 3),
    ]
    assert changes[0].incident is changes[2].incident is not changes[1].incident


def test_a_resumed_drift_is_cleared_only_by_a_detector_that_is_ready():
    tracker = Tracker([Incident("a", "drift", ["x"])])
    assert not tracker.update(results([math.nan] * 5, status=WARMING))
    assert story(tracker.update(results([0.1]))) == [("cleared", 0)]


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_batches_and_neighbours_make_no_difference(size):
    random = np.random.default_rng(size)
    scores = random.choice([0.1, 0.9, 2.0, math.nan], 2000, p=[0.88, 0.04, 0.04, 0.04])
    whole = results(scores, random.choice(["a", "b"], len(scores)).tolist())
    tracker = Tracker()
    in_parts = [
        (event, start + position)
        for start in range(0, len(whole), size)
        for event, position in story(tracker.update(whole[start : start + size]))
    ]
    alone = []
    for device in "ab":
        own = np.flatnonzero([each == device for each in whole.devices])
        alone += [(event, own[at]) for event, at in story(Tracker().update(whole.take(own)))]
    assert in_parts == sorted(alone, key=lambda change: change[1])
    assert len(in_parts) > 20
