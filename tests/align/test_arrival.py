import numpy as np
import pytest

from edgead.align.arrival import Arrivals

TRUE = 1.8e9 + 60 * np.arange(400.0)


def arrivals(claims, devices=None, long=False):
    names = np.array(["a"] * len(claims) if devices is None else devices)
    by_device = {name: np.flatnonzero(names == name) for name in set(names)}
    return Arrivals(long).of(np.array(claims, float), lambda: by_device)


@pytest.mark.parametrize("rows", [slice(0, 5), slice(150, 156), slice(100, 300), slice(390, 400)])
@pytest.mark.parametrize("start", [0, 946_684_800])
@pytest.mark.parametrize("pace", [0, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_rows_of_a_clock_that_was_not_set_take_their_place(rows, start, pace, direction):
    claims = TRUE.copy()
    claims[rows] = start + pace * np.arange(len(claims[rows]))
    np.testing.assert_array_equal(arrivals(claims[::direction]), TRUE[::direction])


def test_after_an_outage_they_come_just_before_the_clock_is_right_again():
    claims = np.r_[TRUE[:100], 0, 60, TRUE[302:]]
    np.testing.assert_array_equal(arrivals(claims)[100:102], TRUE[300:302])


@pytest.mark.parametrize("shift", [-86400, -3600, 3600, 3e9])
def test_a_clock_that_strays_and_comes_back_is_mended(shift):
    claims = TRUE.copy()
    claims[200:210] += shift
    np.testing.assert_array_equal(arrivals(claims), TRUE)
    np.testing.assert_array_equal(arrivals(claims.repeat(3), long=True), TRUE.repeat(3))


@pytest.mark.parametrize(
    "claims",
    [
        np.r_[TRUE[:200], TRUE[200:] - 3600],  # the end of summer time
        np.r_[TRUE[100:200], TRUE[:100], TRUE[200:]],  # files joined in the wrong order
        np.random.default_rng(0).permutation(TRUE),
        TRUE[::-1] * 1.0,
        np.linspace(0, 1.2e9, 400),  # a log of decades
        np.arange(400.0),  # seconds elapsed
    ],
)
def test_times_that_may_be_true_are_believed(claims):
    np.testing.assert_array_equal(arrivals(claims), claims)


def test_a_device_whose_clock_is_never_set_goes_by_the_others():
    claims = np.ravel([TRUE, np.arange(400)], "F")
    np.testing.assert_array_equal(arrivals(claims, ["a", "b"] * 400)[1:-1:2], TRUE[:-1] + 30)


def test_a_whole_chunk_without_a_set_clock_follows_the_one_before():
    log, rows = Arrivals(long=False), {"a": np.arange(200)}
    log.of(TRUE[:200], lambda: rows)
    np.testing.assert_array_equal(log.of(60 * np.arange(200.0), lambda: rows), TRUE[200:])
