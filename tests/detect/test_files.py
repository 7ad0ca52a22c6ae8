"""Routing, alignment and order, seen through a detector that echoes what it is given."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgead.align.aligner import Aligner
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions
from edgead.data.readings import Reading
from edgead.data.results import Results
from edgead.data.rows import UNSEEN
from edgead.detect import files
from edgead.detect.base import Detector
from edgead.detect.files import score_table
from edgead.model.bundle import Group
from edgead.tables import reader
from edgead.tables.formats import text
from edgead.tables.formats.recording import RecordingWriter
from edgead.tables.reader import read_messages
from edgead.tables.scoring import read_rows
from tests.support.tables import streams

T = 1773482400.0


class Echo(Detector):
    """A row's score is its first value, and its summary is all of them."""

    seen = None
    false_alarms_per_row = 0.0

    def score_rows(self, rows):
        def explain(index, result):
            result.summary = str(rows.values[index].tolist())

        if self.seen is not None:
            self.seen.append(rows)
        detailed = np.ones(len(rows), bool)
        return replace(
            files._unscored(rows), scores=rows.values[:, 0], detailed=detailed, explainer=explain
        )

    def fresh(self):
        return self

    def describe(self):
        return []

    expectation = describe
    snapshot = restore = accept = forget = None


def trained(*sources, **options):
    return [
        Echo(Group(g.name, g.schema, tuple(rows.devices for rows in g.series)), ScoreOptions())
        for g in streams(*sources, **options)
    ]


def scored(detectors, table, **options):
    results = Results.concatenate(list(score_table(detectors, table, ReadOptions(**options))))
    assert results.rows.tolist() == list(range(len(results)))
    return results


@pytest.fixture(autouse=True, scope="module")
def small_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "BATCH_ROWS", 16)
        patch.setattr(files, "BATCH_ROWS", 16)
        yield


def level(step):
    return step * 37 % 101 + 0.5


def pumps(steps=40):
    return pd.DataFrame(
        {"time": T + 600 * i, "tag": tag, "flow": level(i) + n, "valve": ("ON", "OFF")[i % 2]}
        for i in range(steps)
        for n, tag in enumerate(("pump1", "pump2"))
    )


def home():
    """A plug that sends whole rows, a room that sends a value at a time, and a stranger."""
    for i in range(60):
        yield Reading("plug", T + 600 * i, {"power": level(i), "on": i % 5 > 0, "rssi": -60})
        yield Reading("room", T + 600 * i + 1, {"temperature": level(i)})
        if i % 3 == 0:
            yield Reading("room", T + 600 * i + 1.2, {"humidity": str(level(i + 1))})


def recording(path, readings):
    with RecordingWriter(path) as writer:
        for reading in readings:
            writer.add(reading.device, reading.time, reading.values)
    return path


def test_the_column_that_tells_devices_apart_is_found():
    (group,) = streams(pumps())
    assert (group.name, group.schema.device, group.schema.timing.period) == ("pump", "tag", 600)
    assert [(rows.devices, len(rows)) for rows in group.series] == [("pump1", 40), ("pump2", 40)]


def test_columns_match_by_name_and_extra_ones_are_passed_over():
    table = pumps()
    other = table.assign(note="x").rename(columns=str.upper).iloc[:, ::-1]
    assert list(scored(trained(table), other)) == list(scored(trained(table), table))


@settings(max_examples=20)
@given(st.permutations(range(80)))
def test_results_are_in_input_order_whatever_the_order_of_scoring(order):
    (echo,), table = trained(pumps()), pumps().iloc[order]
    echo.seen = []
    results = scored([echo], table)
    assert results.scores.tolist() == table.flow.tolist()
    assert [float(result.summary[1:].split(",")[0]) for result in results] == table.flow.tolist()
    assert (list(results.devices), results.times.tolist()) == (list(table.tag), list(table.time))
    times = np.concatenate([rows.times for rows in echo.seen])
    devices = np.concatenate([rows.devices for rows in echo.seen])
    assert (np.diff(times[devices == "pump1"]) >= -3600).all()


def test_faults_of_a_scored_table_are_named():
    detectors, table = trained(pumps()), pumps().astype({"flow": object})
    with pytest.raises(DataError, match="lacks the column 'valve'"):
        scored(detectors, table.drop(columns="valve"))
    table.loc[50, "flow"] = "ERR"
    with pytest.raises(DataError, match=r"row 51 .* 'ERR' in column 'flow'"):
        scored(detectors, table)
    assert np.isnan(scored(detectors, table, missing=["ERR"]).scores[50])


def test_an_unseen_state_keeps_its_text():
    (group,), table = streams(pumps()), pumps(4)
    table.loc[2, "valve"] = "Jammed"
    (rows,) = read_rows(table, group.schema, ReadOptions())
    assert (rows.values[2, 1], rows.unseen) == (UNSEEN, {(2, 1): "Jammed"})


def test_an_array_holds_state_indices():
    detectors = trained(pumps())
    assert scored(detectors, np.array([[2.5, 1]]))[0].summary == "[2.5, 1.0]"
    with pytest.raises(DataError, match="has 3 columns and the model reads 2"):
        scored(detectors, np.zeros((4, 3)))


def test_a_wide_table_of_two_kinds_of_device_is_routed():
    fans = pd.DataFrame({"time": T + 600 * i, "tag": "fan", "rpm": level(i)} for i in range(40))
    table = pd.concat([pumps(), fans]).sort_values("time", kind="stable")
    detectors = trained(table, device="tag")
    assert [detector.columns for detector in detectors] == [["flow", "valve"], ["rpm"]]
    table = table.replace({"tag": {"fan": "new fan"}})
    assert scored(detectors, table).scores.tolist() == table.flow.fillna(table.rpm).tolist()


def test_files_of_different_machines_make_a_group_each(tmp_path):
    tables = {"pump": {"flow": [2.5, 3.5], "t": [1, 5]}, "fan": {"rpm": [7, 9], "t": [2, 3]}}
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(tmp_path / f"{name}.csv", index=False)
    detectors = trained(tmp_path / "pump.csv", tmp_path / "fan.csv")
    assert [detector.group.name for detector in detectors] == ["pump", "fan"]
    assert scored(detectors, tmp_path / "fan.csv").scores.tolist() == [7, 9]
    with pytest.raises(DataError, match="lacks the column 't'"):
        streams(tables["pump"], {"flow": [2.5]})


def test_training_scoring_and_the_gateway_see_the_same_rows(tmp_path):
    path = recording(tmp_path / "week.jsonl", home())
    plug, room = streams(path)
    assert (plug.schema.names, room.schema.names) == (("power", "on"), ("temperature", "humidity"))
    assert room.series[0].values[:2].tolist() == [[level(0), level(1)], [level(1), level(1)]]
    for group in (plug, room):
        live = Aligner(group.schema)
        for reading in home():
            if reading.device == group.name:
                live.push(reading, reading.time)
        np.testing.assert_array_equal(live.flush().values, group.series[0].values)
    detectors = trained(path)
    detectors[1].seen = []
    scored(detectors, path)
    seen = np.concatenate([rows.values for rows in detectors[1].seen])
    np.testing.assert_array_equal(seen, room.series[0].values)


def test_each_line_of_a_recording_has_a_result(tmp_path, caplog):
    detectors = trained(recording(tmp_path / "week.jsonl", home()))
    readings = list(home())
    readings.insert(3, stranger := Reading("door", T + 2, {"contact": True}))
    results = scored(detectors, recording(tmp_path / "next.jsonl", readings))
    assert list(results.devices) == [reading.device for reading in readings]
    assert results[1].summary == results[2].summary == str([level(0), level(1)])
    assert np.flatnonzero(np.isnan(results.scores)).tolist() == [3]
    assert "no model fits 'door'" in caplog.text
    with pytest.raises(DataError, match=r"no device in .* has the model's columns"):
        scored(detectors, recording(tmp_path / "door.jsonl", [stranger]))


@pytest.mark.parametrize("by", ["last_changed", "entity_id"])
def test_a_long_table_reads_like_the_wide_one(tmp_path, monkeypatch, by):
    monkeypatch.setattr(text, "BLOCK_CHARS", 500)
    wide = pumps().query("tag == 'pump1'").drop(columns="tag")
    long = wide.rename(columns={"time": "last_changed"}).melt(
        "last_changed", var_name="entity_id", value_name="state"
    )
    long = long.sort_values(by, kind="stable").assign(label=lambda t: t.state == level(3))
    long.to_csv(path := tmp_path / "history.csv", index=False)
    (from_long,), (from_wide,) = streams(path, label="label"), streams(wide)
    np.testing.assert_array_equal(from_long.series[0].values, from_wide.series[0].values)
    assert np.flatnonzero(from_long.series[0].labels).tolist() == [3]
    flows = [level((time - T) // 600) for time in long.last_changed]
    assert scored(trained(path), path).scores.tolist() == flows
    assert scored(trained(wide), path).scores.tolist() == flows
    batches = read_rows(path, from_long.schema, ReadOptions(), LabelOptions(label="label"))
    assert sum(rows.labels.sum() for rows in batches) == 1


def test_a_model_remembers_the_columns_of_its_long_table():
    long = pumps().drop(columns="valve").rename(columns={"tag": "Messstelle", "flow": "Wert"})
    (detector,) = trained(long, entity="Messstelle", value="Wert")
    assert detector.columns == ["pump1", "pump2"]
    assert scored([detector], long)[1].summary == str([level(0), level(0) + 1])


def test_messages_leave_out_blanks_and_labels():
    table = {"time": [T, T + 1], "flow": [2.5, None], "valve": ["?", "ON"], "label": [0, 1]}
    assert list(read_messages(table, ReadOptions())) == [
        (None, Reading("default", T, {"flow": 2.5})),
        (None, Reading("default", T + 1, {"valve": "ON"})),
    ]


def test_memory_is_flat_in_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARS", 1 << 15)
    monkeypatch.setattr(reader, "BATCH_ROWS", 1000)
    detectors, peaks = trained(pumps()), []
    for steps in (2000, 10_000):
        pumps(steps).to_csv(path := tmp_path / "log.csv", index=False)
        tracemalloc.start()
        assert sum(map(len, score_table(detectors, path, ReadOptions()))) == 2 * steps
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_a_repeated_row_is_seen_once_as_on_the_gateway_and_has_its_own_result():
    once = pumps()
    once.loc[30, "flow"] = np.nan
    table = once.iloc[sorted([*range(80), 3, 3, 13, 30, 79])]  # one repeat begins a batch
    assert [len(rows) for rows in streams(table)[0].series] == [40, 40]
    (echo,) = trained(table)
    echo.seen = []
    results = scored([echo], table)
    live = Aligner(echo.schema)
    for _, reading in read_messages(table, ReadOptions()):
        live.push(reading, reading.time)
    seen = np.concatenate([rows.values for rows in echo.seen])
    np.testing.assert_array_equal(seen, live.flush().values)
    expected = table.flow.to_numpy(copy=True)
    expected[16] = np.nan
    np.testing.assert_array_equal(results.scores, expected)
    assert list(results.devices) == list(table.tag)


def test_a_fast_device_that_stamps_whole_seconds_keeps_its_equal_rows():
    table = pd.DataFrame({"time": T + np.arange(200) // 10, "flow": np.arange(200) // 4 % 7 + 0.5})
    assert len(streams(table)[0].series[0]) == 200
