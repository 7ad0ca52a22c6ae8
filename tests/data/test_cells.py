import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.rows import UNSEEN, RowEncoder
from edgead.data.schema import Column, Role, Schema

SCHEMA = Schema(
    (
        Column("flow", Role.MEASUREMENT),
        Column("id", Role.IGNORED),
        Column("valve", Role.STATE, states=("CLOSED", "OPEN")),
        Column("running", Role.STATE, states=("0", "1")),
    ),
    missing=("-200", "ERR"),
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=2
)


@pytest.mark.parametrize(
    "cell",
    [-1234.5, " -1234.5 ", "-1234,5", "-1,234.5", "-1.234,5", "\u22121\xa0234,5", "-1.2345E3"],
)
def test_numbers(cell):
    assert cells.number(cell) == -1234.5


@pytest.mark.parametrize("cell", ["10_1", "0x10", "1.2.3", "12,34,5", "5 more", [1]])
def test_not_numbers(cell):
    assert cells.number(cell) is None


@pytest.mark.parametrize("cell", [None, "", " N/A", "?", "None", "nan", math.inf, "1e999", 10**400])
def test_missing(cell):
    assert math.isnan(cells.number(cell))
    assert cells.state(cell) is None


def encoded(values):
    row = np.empty(3)
    unseen = RowEncoder(SCHEMA).encode(values, row)
    return [None if math.isnan(value) else value for value in row], unseen


@pytest.mark.parametrize("running", [True, 1, 1.0, "1", "1.00", "TRUE", np.int8(1)])
def test_a_row_reads_the_same_however_it_is_spelled(running):
    assert encoded({"flow": 21.5, "valve": "OPEN", "running": running}) == ([21.5, 1, 1], {})
    assert encoded({" Flow": "21,5", "VALVE": "open ", "running": running}) == ([21.5, 1, 1], {})


@pytest.mark.parametrize("cell", [-200, -200.0, "-200", "err", "unavailable", None])
def test_sentinels_are_missing(cell):
    assert encoded({"flow": cell, "valve": cell, "running": 0}) == ([None, None, 0], {})


def test_an_unseen_state_keeps_its_text():
    assert encoded({"valve": "JAMMED", "running": 2.0}) == (
        [None, UNSEEN, UNSEEN],
        {1: "JAMMED", 2: "2"},
    )


def test_a_row_without_any_input_is_refused():
    with pytest.raises(DataError, match="none of the model's columns"):
        encoded({"id": 3, "level": 1})


@given(anything, anything)
def test_any_value_encodes(flow, valve):
    (_, state, _), unseen = encoded({"flow": flow, "valve": valve, "running": 0})
    assert state in (None, 0, 1, UNSEEN)
    assert (1 in unseen) == (state == UNSEEN)
