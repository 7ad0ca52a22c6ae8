"""What InfluxDB, historians, Home Assistant and dashboards export."""

import json
import logging
import tracemalloc
from datetime import timedelta

import numpy as np
import pytest

from edgead.align.aligner import Aligner
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.rows import UNSEEN
from edgead.payloads.decoder import Decoder
from edgead.tables.labels import read_labels
from edgead.tables.scoring import read_rows
from tests.support.tables import START, contents, csv_text, decoded, records, seconds, streams

N = 200
TIMES = [START + timedelta(minutes=i) for i in range(N)]
NOISE = np.random.default_rng(0).normal(20, 0.3, N).round(2)


def means(source, **options):
    """Each device's columns, with a number's rounded mean or a state's first value."""
    found = {}
    for group in streams(source, **options):
        for rows in group.series:
            found[rows.devices] = {
                column.name: rows.cell(group.schema, 0, i)
                if column.states
                else round(np.nanmean(rows.values[:, i]))
                for i, column in enumerate(group.schema.inputs)
            }
    return found


def scored(source, schema):
    return [
        row for rows in read_rows(source, schema, ReadOptions()) for row in decoded(schema, rows)
    ]


def live(schema, message):
    aligner = Aligner(schema)
    (reading,) = Decoder("a", schemas=[schema]).decode("a", json.dumps(message).encode(), False, 0)
    aligner.push(reading, None)
    return decoded(schema, aligner.flush())


def block(tags, *series):
    """A block of InfluxDB's CSV. A series is its level or word, field, measurement and tags."""
    header = ["", "result", "table", "_start", "_time", "_value", "_field", "_measurement", *tags]
    rows = [
        [
            "",
            "",
            table,
            START,
            time,
            level if isinstance(level, str) else noise - 20 + level,
            *names,
        ]
        for table, (level, *names) in enumerate(series)
        for time, noise in zip(TIMES, NOISE, strict=True)
    ]
    blank = "," * (len(header) - 2)
    return f"#group,false{blank}\n#default,_result{blank}\n{csv_text(rows, header)}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            block(["kiln"], *((1, name, "m", "a") for name in "xyz"), (5, "x", "m", "b")),
            {"a": {"x": 1, "y": 1, "z": 1}, "b": {"x": 5}},
        ),
        (
            block(["host", "cpu"], (1, "x", "m", "h", "0"), (5, "x", "m", "h", "1")),
            {"h/0": {"x": 1}, "h/1": {"x": 5}},
        ),
        (
            block([], (900, "used", "mem"), (7, "free", "mem"), (3, "used", "swap")),
            {"default": {"mem.used": 900, "free": 7, "swap.used": 3}},
        ),
        (
            block(["unit"], (1, "value", "temp", "°C"), (5, "value", "flow", "l/s")),
            {"default": {"temp": 1, "flow": 5}},
        ),
        (
            block(["unit"], (1, "x", "oven", "o1"), (5, "x", "oven", "o2")),
            {"o1": {"x": 1}, "o2": {"x": 5}},
        ),
        (
            block(["entity_id"], (1, "value", "°C", "hall"), (5, "value", "°C", "loft"))
            + block(["entity_id"], ("heat", "state", "climate", "loft")),
            {"default": {"hall": 1, "°C.loft": 5, "climate.loft.state": "heat"}},
        ),
        (
            block([], (1, "x", "m")) + block(["lane"], (2, "y", "n", "a"), (3, "y", "n", "b")),
            {"default": {"x": 1}, "a": {"y": 2}, "b": {"y": 3}},
        ),
    ],
    ids=["tag", "tags", "measurements", "lone value", "unit", "entities", "late tag"],
)
def test_influxdb_series_keep_their_identity(saved, text, expected):
    assert means(saved(text)) == expected


def test_a_file_with_one_of_the_series_names_it_as_training_did(saved):
    both = [(9, "used", "mem", "a"), (3, "used", "swap", "a"), (8, "used", "mem", "b")]
    (group, _) = streams(saved(block(["kiln"], *both, (1, "x", "m", "a"))))
    later = saved(block(["kiln"], *both[1:2], (1, "x", "m", "a")), "later.csv")
    rows = next(read_rows(later, group.schema, ReadOptions()))
    assert set(rows.devices) == {"a"}
    assert rows.cells(group.schema, 1) == pytest.approx(
        {"mem.used": None, "swap.used": 3, "x": 1}, abs=1
    )


def long_rows(level, *names, late=0):
    times = (time + timedelta(seconds=late) for time in TIMES)
    return [[time, *names, noise - 20 + level] for time, noise in zip(times, NOISE, strict=True)]


@pytest.mark.parametrize("tag", ["site", "Anlage"])
@pytest.mark.parametrize("late", [0, 20])
def test_a_tag_counts_however_far_down_and_whatever_its_clock(saved, tag, late):
    rows = [row for name in "xyz" for row in long_rows(1, "a", name)]
    rows += long_rows(5, "b", "x", late=late)
    found = means(saved(csv_text(rows, ["time", tag, "sensor", "value"])))
    assert found == {"a": {"x": 1, "y": 1, "z": 1}, "b": {"x": 5}}


def test_units_tell_fields_apart_and_descriptions_make_no_devices(saved):
    rows = long_rows(20, "t", "°C", "new") + long_rows(68, "t", "°F", "new")
    rows += [[time, "p", "bar", ("old", "new")[i > 90], 3] for i, time in enumerate(TIMES)]
    found = means(saved(csv_text(rows, ["time", "sensor", "unit", "firmware", "value"])))
    assert found == {"default": {"t.°C": 20, "t.°F": 68, "p": 3}}


def test_a_wide_table_that_lists_one_place_after_another(saved):
    rows = [[START + timedelta(minutes=i), p, v] for p, v in ("a1", "b5") for i in range(700)]
    assert means(saved(csv_text(rows, ["time", "room", "t"]))) == {"a": {"t": 1}, "b": {"t": 5}}


@pytest.mark.parametrize("header", [["time", "x"], ["time", "sensor", "value"]])
def test_two_values_at_one_time_are_reported(saved, caplog, header):
    names = ["x"] * (len(header) - 2)
    (group,) = streams(saved(csv_text(long_rows(1, *names) * 2, header)))
    assert not caplog.records
    fleet = saved(csv_text(long_rows(1, *names) + long_rows(5, *names), header))
    for read in streams, lambda path: scored(path, group.schema):
        caplog.clear()
        read(fleet)
        assert "'x' is both" in caplog.text
        assert "--device" in caplog.text


def test_a_reading_without_a_time_is_named(saved, caplog):
    streams(saved(csv_text([*long_rows(1, "x"), ["", "Total", 200]], ["time", "sensor", "value"])))
    assert "row 201, of 'Total', has no time" in caplog.text


def test_home_assistants_attributes_are_columns_of_their_entity(saved):
    header = ["entity_id", "state", "last_changed", "temperature", "hvac_action", "friendly_name"]
    rows = [["sensor.amps", 4, time, "", "", "Amps"] for time in TIMES] * 3
    rows += [["climate.hall", "heat", time, 21, "idle", "Hall"] for time in TIMES]
    assert means(saved(csv_text(rows, header)))["default"] == {
        "sensor.amps": 4,
        "climate.hall": "heat",
        "climate.hall.temperature": 21,
        "climate.hall.hvac_action": "idle",
    }


@pytest.mark.parametrize(
    ("columns", "good", "doubtful", "bad"),
    [
        (["Quality"], ["Good"], ["Uncertain"], ["Bad"]),
        (["Status"], ["Good"], ["Good_LocalOverride"], ["Comm Fail"]),
        (["quality"], ["gut"], ["gut"], ["schlecht"]),
        (["Quality"], [192], [64], [24]),
        (["OPCQuality"], [192], [216], [0]),
        (["StatusCode"], ["0x00000000"], ["0x40000000"], ["0x80310000"]),
        (["Quality", "QualityDetail"], [0, 192], [16, 64], [1, 65536]),
        (["Quality", "QualityDetail"], [0, 192], [133, 44], [0, 24]),
        (["Status"], ["OK"], ["High alarm"], ["Failed"]),
        (["Status"], [0], [2], [2**31]),
        (["Good"], [True], [True], [False]),
        (["Quality"], [100], [100], [0]),
    ],
)
def test_readings_marked_bad_are_missing(saved, columns, good, doubtful, bad):
    header = ["time", "TagName", "Value", "vValue", *columns]
    marks = [bad if i % 10 == 3 else doubtful if i % 10 == 4 else good for i in range(N)]
    rows = [[t, "x", v, v, *mark] for t, v, mark in zip(TIMES, NOISE, marks, strict=True)]
    (group,) = streams(saved(csv_text(rows, header)))
    assert group.schema.names == ("x",)
    assert np.flatnonzero(np.isnan(group.series[0].values)).tolist() == list(range(3, N, 10))
    outage = saved(csv_text(rows[3::10], header), "outage.csv")
    assert {value for _, value in scored(outage, group.schema)} == {None}


def test_a_historians_text_tag_is_in_its_other_value_column(saved):
    rows = [row for t in TIMES for row in ([t, "x", 3, "3.0"], [t, "mode", "", "run"])]
    found = means(saved(csv_text(rows, ["DateTime", "TagName", "Value", "vValue"])))
    assert found == {"default": {"x": 3, "mode": "run"}}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("water quality", ["Good", "Fair"]),
        ("water_quality", [0, 3]),
        ("water status", ["OK", "fault"]),
    ],
)
def test_a_quality_that_is_measured_is_no_mark(name, values):
    (group,) = streams({"time": TIMES, "water": NOISE, name: values * (N // 2)})
    assert group.schema.names == ("water", name)


def test_a_wide_tables_marks_count_in_files_and_messages_alike():
    marks = np.where(np.arange(N) == 5, "Bad", "Good")
    table = {"time": TIMES, "flow": NOISE, "flow_quality": marks, "air_quality": NOISE}
    (group,) = streams(table)
    expected = [seconds(TIMES[5]), None, NOISE[5]]
    assert decoded(group.schema, group.series[0])[5] == expected
    message = {"time": str(TIMES[5]), "flow": 0, "flow_quality": "Bad", "air_quality": NOISE[5]}
    assert live(group.schema, message) == [expected]


@pytest.mark.parametrize(
    ("spelled", "values"),
    [
        (["20.1 °C", "-3 °C", "20.1°C"], [20.1, -3, 20.1]),
        (["45%", "50%", "7"], [45, 50, 7]),
        (["950 W", "1.2 kW", "3 W"], [950, 1200, 3]),
        (["1,5 m³/h", "1.200,5 m³/h", "1,200 m³/h"], [1.5, 1200.5, 1.2]),
        (["$1,200.50", "$3", "$1,200"], [1200.5, 3, 1200]),
        (["7 gpm", "8 gpm", "9 gpm"], [7, 8, 9]),
        (["3A", "4G", "3A"], ["3A", "4G", "3A"]),
    ],
)
def test_numbers_with_units(spelled, values):
    table = {"time": TIMES[:3], "x": spelled}
    (group,) = streams(table)
    assert [value for _, value in decoded(group.schema, group.series[0])] == values
    assert [value for _, value in scored(table, group.schema)] == values
    assert live(group.schema, {"time": str(START), "x": spelled[1]})[0][1] == values[1]


def test_another_unit_is_never_read_as_the_same():
    with pytest.raises(DataError, match="but also '68 °F'"):
        streams({"x": ["20.5 °C", "21 °C", "68 °F"]})
    (group,) = streams({"x": ["20.5 °C", "21 °C"]})
    with pytest.raises(DataError, match=r"'68 °F' .* numbers of °C"):
        scored({"x": ["68 °F"]}, group.schema)


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-11 23:00:00 CET",
        "2026-03-11 23:00:00\N{NO-BREAK SPACE}CET",
        "12.03.2026 00:00 MESZ",
        "3/11/2026 5:00 PM EST",
        "2026-03-11 23:00:00 +0100 CET",
        "2026-03-11 23:00 Europe/Berlin",
        "2026-03-11T23:00+01:00[Europe/Berlin]",
        "Wed Mar 11 23:00:00 CET 2026",
        "Wed Mar 11 2026 23:00:00 GMT+0100 (CET)",
    ],
)
def test_zones_by_name(stamp):
    order = "dmy" if "MESZ" in stamp else "mdy"
    (group,) = streams({"time": TIMES, "x": NOISE})
    (rows,) = read_rows({"time": [stamp], "x": [1]}, group.schema, ReadOptions(dates=order))
    assert rows.times.tolist() == [seconds(START)]


def test_a_time_that_cannot_be_placed_is_named(caplog):
    assert contents({"time": [f"{t} IST" for t in TIMES], "x": NOISE})[0][0] == seconds(START)
    assert "'IST' does not settle a time zone" in caplog.text
    streams({"time": [f"{t:%H} Uhr am {t:%d}" for t in TIMES], "x": NOISE})
    assert "has no clock, as '22 Uhr am 11' in column 'time'" in caplog.text


@pytest.mark.parametrize(
    "forms",
    [
        {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"},
        {"#YY": "%y", "MM": "%m", "DD": "%d", "hh": "%H", "mm": "%M"},
        {"Day": "%d", "Month": "%B", "Year": "%Y", "Time": "%H:%M"},
        {"Year": "%Y", "DOY": "%j", "Hour": "%H", "Min": "%M", "Sec": "%S"},
        {"date": "%Y-%m-%d", "hr": "%H", "minute": "%M"},
    ],
)
def test_a_date_in_parts(saved, forms):
    rows = [[*map(t.strftime, forms.values()), v] for t, v in zip(TIMES, NOISE, strict=True)]
    path = saved(csv_text(rows, [*forms, "x"]))
    expected = [[seconds(time), value] for time, value in zip(TIMES, NOISE, strict=True)]
    (group,) = streams(path)
    assert decoded(group.schema, group.series[0]) == scored(path, group.schema) == expected
    assert live(group.schema, dict(zip([*forms, "x"], rows[0], strict=True))) == expected[:1]


@pytest.mark.parametrize("every", [20, 200])
@pytest.mark.parametrize("code", [85, -127, 65535, -999, 1372.5])
def test_error_values_are_left_out_of_training_only(caplog, code, every):
    values = np.random.default_rng(0).normal(20, 3, 1000).round(1)
    values[::every] = code
    (group,) = streams({"x": values})
    assert np.isnan(group.series[0].values[:, 0]).tolist() == (values == code).tolist()
    assert f"'x' is {code} in {1000 // every} readings" in caplog.text
    assert scored({"x": [code]}, group.schema) == [[code]]
    assert not np.isnan(streams({"x": values}, measurement="x")[0].series[0].values).any()


def test_an_error_value_neither_hides_a_counter_nor_stays_in_records():
    total = np.where(np.arange(N) % 10 == 0, 65535, NOISE.cumsum())
    assert streams({"meter": total})[0].schema.columns[0].role == "counter"
    assert np.nanmax(records({"meter": total})[1].values) < 5000


@pytest.mark.parametrize(
    "values",
    [
        np.where(np.arange(N) % 20 == 0, 0, NOISE),
        np.where(np.arange(N) % 100 < 10, 60, NOISE),
        np.where(np.arange(N) % 20 == 0, 255, 0),
        np.minimum(np.arange(N) % 100, 85),
        np.where(np.arange(N) % 10 == 0, 2000 + np.arange(N) % 3, NOISE),
    ],
    ids=["off", "setpoint", "two levels", "limit", "kettle"],
)
def test_honest_values_that_recur_are_kept(values):
    assert not np.isnan(streams({"x": values})[0].series[0].values).any()


@pytest.mark.parametrize("rows", [N, 30_000])
def test_none_is_a_state_among_words_and_missing_among_numbers(saved, rows):
    body = [["None" if i == 1 else i % 7 + 0.5, "None"] for i in range(rows)]
    (group,) = streams(saved(csv_text(body, ["flow", "alarm"])))
    assert decoded(group.schema, group.series[0])[:2] == [[0.5, "None"], [None, "None"]]
    (later,) = read_rows(
        {"flow": [1, 1, 1], "alarm": ["none", "", "High"]}, group.schema, ReadOptions()
    )
    np.testing.assert_array_equal(later.values[:, 1], [0, np.nan, UNSEEN])


def test_none_is_a_state_in_a_long_table(saved):
    rows = long_rows(3, "flow") + [[time, "alarm", "None"] for time in TIMES]
    found = means(saved(csv_text(rows, ["time", "sensor", "value"])))
    assert found == {"default": {"flow": 3, "alarm": "None"}}


def test_a_row_of_dashes_below_the_header_is_its_units(saved, caplog):
    caplog.set_level(logging.INFO)
    rows = [["-", "-", "--"], *long_rows(3, "a")]
    assert means(saved(csv_text(rows, ["time", "device", "x"]))) == {"a": {"x": 3}}
    assert "passed over the units" in caplog.text


def test_a_recording_with_a_column_added_keeps_its_names(saved):
    rows = [[time, "'=hall", "door", "'-shut", 1, ""] for time in TIMES]
    header = ["time", "device", "field", "value", "recording", "note"]
    assert means(saved(csv_text(rows, header))) == {"=hall": {"door": "-shut"}}


def test_a_recording_has_no_labels(saved):
    path = saved("time,device,field,value,recording\n2026-03-14T10:00:00Z,a,x,1,1\n")
    with pytest.raises(DataError, match="is a recording, which has no labels"):
        read_labels(path, LabelOptions(label="y"), ReadOptions())


def test_parquet_may_have_a_column_named_like_duckdbs_own(tmp_path, monkeypatch):
    import duckdb

    monkeypatch.setattr("edgead.tables.formats.parquet.chunk_rows", lambda width: 2)
    query = "select 9.5 - range as file_row_number from range(40)"
    duckdb.sql(query).write_parquet(str(path := tmp_path / "log.parquet"))
    assert contents(path) == [[9.5 - row] for row in range(40)]


def test_a_long_tables_memory_follows_its_readings():
    def peak(sensors, readings=40_000):
        moments = np.arange(readings)
        names = np.array([f"s{i}" for i in range(sensors)], object)[moments % sensors]
        table = {"time": 1.7e9 + moments, "sensor": names, "value": moments % 7.5}
        tracemalloc.start()
        try:
            streams(table)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(1000) < 1.5 * peak(10)
