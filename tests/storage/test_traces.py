import numpy as np

from edgead.data.rows import UNSEEN, Rows
from edgead.data.schema import Column, Role, Schema
from edgead.storage import traces
from edgead.storage.history import History, HistoryConfig
from edgead.storage.history_reader import read_history
from edgead.storage.segments import Entry
from tests.support.plant import NOON

DAY = 86_400
FLOW = Column("flow", Role.MEASUREMENT)


def filled(folder, days, devices, step):
    """Each reading is its own time."""
    history = History(folder, HistoryConfig())
    for first in np.arange(NOON, NOON + days * DAY, 3600):
        times = np.arange(first, first + 3600, step).repeat(len(devices))
        names = devices * (len(times) // len(devices))
        history.write(first)
        history.add(Schema((FLOW,)), Rows(times[:, None].copy(), names, times))
    return history


def trace(history, device, first, last, columns=(FLOW,)):
    span = NOON + first, NOON + last
    return traces.read_trace(history, device, columns, span, span)


def test_a_short_span_has_every_row_even_those_not_yet_written(tmp_path):
    rows = trace(filled(tmp_path, 1, ["a", "b"], 60), "b", DAY - 7200, DAY)
    assert (rows.times - NOON).tolist() == list(range(DAY - 7200, DAY, 60))
    assert (rows.values[:, 0] == rows.times).all()


def test_a_long_span_is_thinned_evenly_within_the_effort(tmp_path, monkeypatch):
    history, read, blocks = filled(tmp_path, 14, list("abcd"), 60), Entry.read, []
    monkeypatch.setattr(Entry, "read", lambda entry: blocks.append(entry) or read(entry))
    steps = np.diff(trace(history, "a", 0, 14 * DAY).times)
    assert traces.ENOUGH_ROWS <= len(steps) < 2 * traces.ENOUGH_ROWS
    assert steps.max() < 1100

    blocks.clear()
    monkeypatch.setattr(traces, "EFFORT", 2e5)
    assert np.diff(trace(history, "a", 0, 14 * DAY).times).max() < 12 * 3600
    assert len(blocks) <= 51
    blocks.clear()
    assert (len(trace(history, "nobody", 0, 14 * DAY)), blocks) == (0, [])


def test_one_of_a_thousand_devices_is_read_without_most_of_the_others(tmp_path, monkeypatch):
    names, read, sizes = list(map(str, range(1000))), Entry.read, []
    history = filled(tmp_path, 0.25, names, 3600)
    history.write(NOON + DAY / 4)
    assert [row[0] for row in read_history(tmp_path)] == 6 * names
    monkeypatch.setattr(Entry, "read", lambda entry: sizes.append(entry.length) or read(entry))
    assert len(trace(history, "7", 0, DAY)) == 6
    assert sum(sizes) < history.written / 4


def test_rows_of_an_earlier_model_are_given_in_the_present_ones_columns(tmp_path):
    before = Column("valve", Role.STATE, states=("AJAR", "OPEN", "SHUT"))
    history = History(tmp_path, HistoryConfig())
    values = np.array([[0, 1, 2, UNSEEN, np.nan]]).T
    history.add(Schema((before,)), Rows(values, ["a"] * 5, NOON + np.arange(5.0)))
    history.write(NOON)
    now = Column("valve", Role.STATE, states=("SHUT", "OPEN"))
    flow, valve = trace(history, "a", 0, 9, (FLOW, now)).values.T
    np.testing.assert_array_equal(valve, [UNSEEN, 1, 0, UNSEEN, np.nan])
    assert np.isnan(flow).all()
