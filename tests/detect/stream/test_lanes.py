"""The kernels' SIMD values, beside numpy."""

import numba
import numpy as np
import pytest

from edgead.detect.stream.scorer import lanes
from edgead.detect.stream.scorer.lanes import tiles, where

ODD = [0, -0.0, 1, -1, np.nan, np.inf, -np.inf, 1e-20]


def filled(values, kind=np.float32):
    array = lanes.padded((1, len(values)), kind)
    array[0] = values
    return lanes.whole(array)[0]


@numba.njit
def _operate(a, b, out):
    for j in tiles(len(a)):
        x, y = a[j], b[j]
        out[0, j], out[1, j], out[2, j] = (x + 2) * y - 0.5, 1 / x, abs(-x)
        out[3, j], out[4, j] = min(x, y), max(x, y)
        out[5, j] = where((x < y) | ~(x <= np.inf), x, 3)
        out[6, j] = (x != y) & (x >= 0) & True
        out[7, j], out[8, j] = lanes.sqrt(abs(x)), lanes.floor(x)
        out[9, j] = lanes.indices(j)
        out[9, j] += 1


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_operators_work_as_on_scalars(kind):
    a, b = (each.ravel() for each in np.meshgrid([*ODD, 2.5, -7.25], ODD))
    out = lanes.padded((10, len(a)), kind)
    _operate(filled(a, kind), filled(b, kind), lanes.whole(out))
    with np.errstate(all="ignore"):
        expected = [
            *((a + 2) * b - 0.5, 1 / a, abs(a), [*map(min, a, b)], [*map(max, a, b)]),
            *(np.where((a < b) | np.isnan(a), a, 3), (a != b) & (a >= 0)),
            *(np.sqrt(abs(a)), np.floor(a), np.arange(len(a)) + 1),
        ]
    np.testing.assert_allclose(out, expected, rtol=1e-6)


@numba.njit
def _exp_and_log(x, positive):
    for j in tiles(len(x)):
        x[j], positive[j] = lanes.exp(x[j]), lanes.log(positive[j])


def test_exp_and_log_are_as_exact_as_singles():
    x, positive = filled(np.linspace(-30, 30, 4_000)), filled(np.geomspace(1e-29, 1e29, 4_000))
    expected = np.exp(x, dtype=float), np.log(positive, dtype=float)
    _exp_and_log(x, positive)
    np.testing.assert_allclose(x, expected[0], rtol=2e-6)
    np.testing.assert_allclose(positive, expected[1], rtol=2e-7, atol=2e-7)


@numba.njit
def _reduce(values, table):
    lanes.touch(table)
    found = []
    for j in tiles(len(values)):
        taken = lanes.take(table, values[j])
        found.append((lanes.sum_of(taken), lanes.least_of(taken), lanes.any_of(values[j] > 90)))
    return found


def test_gathers_and_reductions():
    random = np.random.default_rng(0)
    values, table = random.integers(0, 100, 80, np.int8), random.normal(size=(10, 10)).astype("f4")
    taken = table.ravel()[values].reshape(-1, lanes.WIDTH)
    expected = [taken.sum(1), taken.min(1), (values.reshape(taken.shape) > 90).any(1)]
    np.testing.assert_allclose(np.transpose(_reduce(values, table)), expected, atol=1e-6)


def test_padding_is_hidden_and_aligned():
    array = lanes.padded((2, 3, 9))
    array[:] = 1
    cells = lanes.whole(array)
    assert (cells.shape, cells.sum(), cells.ctypes.data % 64) == ((2, 3, 16), 54, 0)
    assert cells.flags.c_contiguous
