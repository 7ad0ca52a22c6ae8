import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead import _core

LENGTH, WIDTH = 5, 3


def read(ring, slot, age=1):
    out = np.empty((1, LENGTH, WIDTH), np.float32)
    ring.read(np.int32([slot]), np.int32([age]), out)
    return out[0]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12), st.booleans()), max_size=30))
def test_ring_agrees_with_its_twin(steps):
    ring, twin = _core.Ring(LENGTH, WIDTH), np.zeros((4, LENGTH, WIDTH), np.float32)
    random = np.random.default_rng(0)
    for slot, count, restart in steps:
        if restart:
            twin[slot] = 0
        np.testing.assert_array_equal(read(ring, slot, age=not restart), twin[slot])
        entries = random.choice([1.5, -2, np.nan, np.inf, 7], (1, count, WIDTH)).astype(np.float32)
        ring.append(np.int32([slot]), entries)
        twin[slot] = np.concatenate([twin[slot], entries[0]])[-LENGTH:]
    np.testing.assert_array_equal([read(ring, slot) for slot in range(4)], twin)


@pytest.mark.parametrize(
    "shape", [(2, LENGTH, WIDTH), (1, LENGTH + 1, WIDTH), (1, LENGTH, 2), (15,)]
)
def test_a_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match="expected"):
        _core.Ring(LENGTH, WIDTH).read(np.int32([0]), np.int32([1]), np.empty(shape, np.float32))


@pytest.mark.parametrize("slot", [-1, 2**24])
def test_a_slot_out_of_range_is_refused(slot):
    with pytest.raises(ValueError, match="slot"):
        read(_core.Ring(LENGTH, WIDTH), slot)


def test_an_output_that_would_need_converting_is_refused():
    with pytest.raises(TypeError):
        _core.Ring(LENGTH, WIDTH).read(np.int32([0]), np.int32([1]), np.empty((1, LENGTH, WIDTH)))
