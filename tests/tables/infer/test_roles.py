import logging

import numpy as np
import pytest

from edgead.data.errors import ConfigError, DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.tables.labels import read_labels
from tests.support.tables import records, streams

N = 200
NOISE = np.random.default_rng(0).normal(20, 2, N)
BITS = np.arange(N) // 7 % 2
TOTAL = np.cumsum(NOISE)


def cycled(*values):
    return [values[i % len(values)] for i in range(N)]


def column(name, values, **options):
    (group,) = streams({"base": NOISE, name: values}, **options)
    return group.schema.columns[1]


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("flow", NOISE.astype(str), "measurement"),
        ("flow", np.zeros(N), "measurement"),
        ("speed", cycled(0, 1, 2), "measurement"),
        ("error_count", BITS, "measurement"),
        ("target", NOISE, "measurement"),
        ("Id", NOISE, "measurement"),
        ("energy", NOISE, "measurement"),
        ("level", np.arange(N) % 10 + 0.5, "measurement"),
        ("pump", BITS, "state"),
        ("pump", BITS.astype(float), "state"),
        ("pump_status", np.ones(N), "state"),
        ("contact", np.ones(N, bool), "state"),
        ("mode", cycled("auto"), "state"),
        ("doors", cycled(2, 3, 4, "5more"), "state"),
        ("meter", TOTAL, "counter"),
        ("meter", np.r_[TOTAL[100:], TOTAL[:100]], "counter"),
        ("meter", np.where(np.arange(N) == 90, TOTAL[88], TOTAL), "counter"),
        ("Total", np.arange(N) // 30 * 0.1, "counter"),
        ("Label", NOISE, "ignored"),
        ("is_anomaly", np.zeros(N), "ignored"),
        ("Machine failure", BITS, "ignored"),
        ("n", np.arange(N), "ignored"),
        ("batch_id", cycled("a", "b"), "ignored"),
        ("firmware", cycled("1.2.30"), "ignored"),
        ("note", [f"seen by {i} people" for i in range(N)], "ignored"),
        ("Wifi.RSSI", -NOISE, "ignored"),
        ("uptime", TOTAL, "ignored"),
        ("spare", cycled(None, "?"), "ignored"),
    ],
)
def test_roles(name, values, role):
    found = column(name, values)
    assert (found.role, bool(found.reason)) == (role, True)


@pytest.mark.parametrize(
    ("values", "states"),
    [
        (cycled("1.00", "0", 1), ("0", "1")),
        (cycled(True, "FALSE"), ("false", "true")),
        (cycled("Open", "OPEN", " OPEN", "shut", "n/a"), ("OPEN", "shut")),
    ],
)
def test_a_state_has_one_name(values, states):
    assert column("valve", values).states == states


def test_options_override():
    assert column("speed", cycled(0, 1, 2), state="Speed").states == ("0", "1", "2")
    assert column("label", BITS, measurement="label").role == "measurement"
    assert column("flow", NOISE, counter="flow").role == "counter"
    assert column("flow", NOISE, ignore="flow").role == "ignored"
    with pytest.raises(DataError, match="no column 'flwo'"):
        column("flow", NOISE, ignore="flwo")
    with pytest.raises(ConfigError, match="two roles"):
        column("flow", NOISE, ignore="flow", state="flow")


def test_records_have_no_counters_and_keep_a_repeated_key(caplog):
    caplog.set_level(logging.INFO)
    table = {"age": TOTAL, "shop_id": cycled("a", "b"), "order_id": np.arange(N) * 7}
    schema, _ = records(table)
    assert [column.role for column in schema.columns] == ["measurement", "state", "ignored"]
    assert "left out: 'order_id' (an identifier)" in caplog.text


def test_a_sentinel_is_suggested_and_then_remembered(caplog):
    table = {"co": np.where(BITS, -200, NOISE)}
    streams(table)
    assert "--missing -200" in caplog.text
    (group,) = streams(table, missing=-200)
    assert group.schema.missing == ("-200",)
    assert np.isnan(group.series[0].values[:, 0]).tolist() == (BITS == 1).tolist()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"power": [f"<{value:.1f} kW" for value in NOISE]}, "numbers with text"),
        ({"power": np.where(np.arange(N) < 150, "ERR", NOISE.astype(str))}, "but also 'ERR'"),
        ({"kind": [f"k{i % 1001}" for i in range(4000)]}, "the limit is 1,000"),
        ({"id": np.arange(N), "label": BITS}, "no column to learn from"),
    ],
)
def test_numbers_never_become_categories_and_limits_hold(table, message):
    with pytest.raises(DataError, match=message):
        records(table)


def labels(values, **options):
    return read_labels({"y": values}, LabelOptions(label="Y", **options), ReadOptions()).tolist()


@pytest.mark.parametrize(
    "values",
    [
        [0, 1, 1],
        ["0.0", "1", "1.0"],
        [False, True, True],
        ["No", "YES", "yes"],
        [None, "anomaly", "anomaly"],
        ["normal.", "smurf.", "neptune."],
    ],
)
def test_evident_labels(values):
    assert labels(values) == [False, True, True]


@pytest.mark.parametrize("values", [[-1, 1], [2, 4], [0, 2], ["a", "b"], [0, "b"]])
def test_other_labels_need_their_anomalous_value(values):
    with pytest.raises(DataError, match=r"not evident .* --anomalous"):
        labels(values)
    assert labels(values, anomalous=[str(values[0])]) == [True, False]
    with pytest.raises(DataError, match="never holds 'z'"):
        labels(values, anomalous=["z"])


def test_the_label_is_no_input_and_may_be_absent_from_a_normal_file():
    (group,) = streams({"a": NOISE}, {"a": NOISE, "verdict": BITS}, label="verdict")
    assert group.schema.names == ("a",)
    assert [rows.labels.sum() for rows in group.series] == [0, BITS.sum()]
    with pytest.raises(DataError, match="no column 'verdict'"):
        streams({"a": NOISE}, label="verdict")
