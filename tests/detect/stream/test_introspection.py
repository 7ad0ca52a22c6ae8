import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.data.options import ReadOptions
from edgead.detect.stream.introspection import encode, expected_ranges
from edgead.tables.scoring import read_rows
from edgead_export.simulation import simulate


@pytest.fixture(scope="module")
def detector(stream_model):
    return edgead.load(stream_model)


@pytest.fixture(scope="module")
def series(detector):
    """With a gap before row 600, and a fault in its second half."""
    log = pd.DataFrame(simulate(4000, seed=1, scenarios=["zero"], column="temperature").readings)
    (rows,) = read_rows(log.drop(range(600, 900)), detector.schema, ReadOptions())
    return rows


def test_an_anomaly_has_the_range_that_its_cause_states(detector, series):
    results = detector.fresh().score_rows(series)
    row = int(results.scores[1000:].argmax()) + 1000
    cause = results[row].causes[0]
    ranges = expected_ranges(detector, series, [range(row - 5, row + 1)])
    assert cause.column == "temperature"
    assert ranges[row][:, detector.columns.index(cause.column)] == pytest.approx(
        cause.expected, abs=0.06
    )


def test_normal_readings_lie_in_their_ranges_and_warm_up_has_none(detector, series):
    ranges = expected_ranges(detector, series, [range(300, 700), range(400)])
    assert sorted(ranges) == list(range(700))
    low, high = np.array([ranges[row][:, :6] for row in range(700)]).transpose(1, 0, 2)
    assert np.isnan(low[[0, 600]]).all()
    values = series.values[20:600, :6]
    assert ((low[20:600] <= values) & (values <= high[20:600])).mean() > 0.9
    assert (np.median(high[20:600] - low[20:600], axis=0) < np.ptp(values, axis=0)).all()


def test_skipping_rows_changes_no_moment(detector, series):
    every = encode(detector, series, range(1000))
    for row, moment in encode(detector, series, [0, 5, 400, 401, 600, 650, 999]).items():
        assert moment.attention.sum() == pytest.approx(1, abs=1e-4)
        assert moment.attention == pytest.approx(every[row].attention, abs=0.01)
        assert moment.state == pytest.approx(every[row].state, abs=0.05)
    assert every[400].state != pytest.approx(every[999].state, abs=0.05)


def test_wear_is_how_far_a_sensor_has_moved_since_training(detector):
    log = pd.DataFrame(simulate(20_000, seed=1).readings)
    log["temperature"] += np.linspace(0, 6, len(log))
    scorer = detector.fresh()
    for rows in read_rows(log, detector.schema, ReadOptions()):
        scorer.score_rows(rows)
    wear = scorer.wear("default")
    assert 1.5 < wear["temperature"].amount < 6
    assert max(wear, key=lambda name: abs(wear[name].deviations)) == "temperature"
    assert (scorer.wear("unseen"), "valve" in wear) == ({}, False)
