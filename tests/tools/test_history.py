"""`edgead history`, on what a gateway has kept."""

import json
from contextlib import closing

import pandas as pd
import pytest

import edgead
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.storage.history import WRITE_EVERY
from edgead.storage.history_reader import read_history
from edgead.tables.training import read_streams
from tests.support.gateways import TOPIC, on_topic, plant_rows
from tests.support.plant import Plant

ROWS = plant_rows(300, faults=[range(200, 220)])
DEVICES = ["north", "south"]


@pytest.fixture
def gateway(stream_model, tmp_path):
    def build(state="state", **settings):
        broker = BrokerOptions(broker="127.0.0.1")
        settings |= {"state": tmp_path / state, "http": "off"}
        return closing(Plant(Config.single(stream_model, broker, TOPIC, **settings)))

    return build


@pytest.fixture
def raised(gateway):
    with gateway() as site:
        site.send(*(on_topic(name, [row])[0] for row in ROWS for name in DEVICES))
        return [each.raised for each in (*site.view.past_incidents(), *site.view.open_incidents())]


@pytest.mark.parametrize("name", ["h.csv", "h.jsonl", "h.parquet"])
def test_the_table_trains_and_gives_the_gateways_alerts(raised, stream_model, cli, tmp_path, name):
    assert "600 rows of 2 devices" in cli("history", "-o", tmp_path / name).err
    (group,) = read_streams([tmp_path / name], ReadOptions(), LabelOptions(), RoleOptions())
    assert [(rows.devices, len(rows)) for rows in group.series] == [(d, 300) for d in DEVICES]
    temperatures = group.series[0].values[:200, group.schema.position("temperature")]
    assert temperatures.tolist() == [row["temperature"] for row in ROWS[:200]]
    again = edgead.backtest(stream_model, tmp_path / name).raised
    assert {(a.device, a.time) for a in again} == {(a.device, a.time) for a in raised} != set()


def test_a_report_reads_it(raised, stream_model, cli, tmp_path):
    cli("history", "-o", tmp_path / "h.csv")
    assert cli("report", stream_model, tmp_path / "h.csv", "-o", tmp_path / "r.html").status == 0
    assert "south" in (tmp_path / "r.html").read_text()


def test_one_device_and_one_stretch(raised, cli, tmp_path):
    span = ("--since", ROWS[10]["time"], "--until", ROWS[19]["time"])
    cli("history", "-o", tmp_path / "h.csv", "--device", "south", *span)
    table = pd.read_csv(tmp_path / "h.csv")
    assert set(table.device) == {"south"}
    assert table.flow.tolist() == [row["flow"] for row in ROWS[10:20]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--device", "west"], "no such rows of 'west'"),
        (["--until", "2001-01-01"], "none of that time"),
        (["--since", "soon"], "cannot read 'soon'"),
        (["-o", "h.xlsx"], "end its name in"),
    ],
)
def test_mistakes_are_named_and_write_nothing(raised, cli, tmp_path, flags, message):
    outcome = cli("history", "-o", tmp_path / "h.csv", *flags)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "h.csv").exists()


def test_text_stays_text(gateway, cli, tmp_path):
    with gateway() as site:
        site.send(*on_topic("=1", [ROWS[0] | {"valve": "@cmd"}]))
    for name in ("h.csv", "h.jsonl"):
        cli("history", "-o", tmp_path / name)
    line = json.loads((tmp_path / "h.jsonl").read_text())
    cells = pd.read_csv(tmp_path / "h.csv").iloc[0]
    assert (line["device"], line["valve"], cells.device, cells.valve) == (
        *("=1", "@cmd", "'=1", "'@cmd"),
    )


def test_a_running_gateway_has_written_all_but_the_last_half_minute(gateway, tmp_path):
    with gateway() as site:
        for _ in range(100):
            site.run(1, ["a"])
            site.site.history.write_if_due(site.now)
            assert site.turn - len(list(read_history(tmp_path / "state"))) <= WRITE_EVERY


def test_it_can_be_turned_off(gateway, tmp_path):
    with gateway(history=False) as site:
        site.run(100, ["a"])
    assert not (tmp_path / "state" / "history").exists()


def test_of_several_gateways_the_running_one_is_meant(raised, gateway, cli, tmp_path):
    with gateway("other") as site:
        site.run(5, ["a"])
        site.site.history.write(site.now)
        assert "5 rows of 1 device" in cli("history", "-o", tmp_path / "h.csv").err
    assert "give --state, one of" in cli("history", "-o", tmp_path / "h.csv").err
