import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.results import Cause
from edgead.incidents.band import MOST_POINTS, Band
from edgead.incidents.fault import Fault


@given(st.integers(1, 5000), st.integers(0, 99))
def test_a_band_keeps_true_points_in_order_and_among_them_the_worst(rows, seed):
    values, band = np.random.default_rng(seed).normal(size=rows), Band()
    for place, value in enumerate(values.tolist()):
        band.add(place, Cause("flow", value, [0.0, 0.0], 1.0))
    places, kept, *_ = band.read().T
    assert min(rows, MOST_POINTS / 2) <= len(places) <= MOST_POINTS
    assert (kept == values[places.astype(int)]).all()
    assert abs(kept).max() == abs(values).max()
    assert all(0 < step < 2 * band.stride for step in np.diff(places))


def test_a_fault_ends_after_its_last_wrong_reading_and_is_stored_with_its_band():
    fault = Fault()
    for place, value in enumerate([9.0, 1.0, 9.0, 1.0, 1.0]):
        fault.see("anomaly", Cause("flow", value, [0.0, 2.0], 1.0))
        fault.note(place, ["flow"], is_flagged=True)
    stored = msgspec.json.decode(msgspec.json.encode(fault), type=Fault)
    assert (stored.ended, stored.tracks["flow"].worst_unexpected.observed) == (3, 9)
    assert stored.bands["flow"].read()[:, 1].tolist() == [9, 1, 9, 1, 1]


@pytest.mark.parametrize(
    ("kind", "readings"),
    [
        (
            "anomaly",
            [(90.0, [0.0, 2.0]), (90.0, [0.0, 2.0]), (1.0, [70.0, 80.0]), (2.5, [0.0, 2.0])],
        ),
        ("stuck", [("LOW", ["LOW"]), ("LOW", ["HIGH"]), ("HIGH", ["LOW"]), ("HIGH", ["HIGH"])]),
    ],
)
def test_what_follows_a_fault_in_its_alarm_is_no_part_of_it(kind, readings):
    fault = Fault()
    for place, reading in enumerate(readings):
        fault.see(kind, Cause("load", *reading, 1.0))
        fault.note(place, ["load"], is_flagged=True)
    assert fault.ended == 2
