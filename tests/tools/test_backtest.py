import json

import pandas as pd
import pytest

import edgead
from edgead_export.simulation import DAY, simulate
from tests.support.brokers import wait_until
from tests.support.gateways import ALERT_SCHEMA, ALERTS, GatewayProcess, alerts
from tests.support.records import station


@pytest.fixture
def log():
    """A week with a fault that lasts, a label inside its incident, and a label on nothing."""
    table = pd.DataFrame(simulate(7 * DAY, seed=4).readings).assign(label=0)
    table.loc[1003:1030, "temperature"] += 200
    for first, last in ((1000, 1010), (1020, 1025), (5000, 5010)):
        table.loc[first:last, "label"] = 1
    return table


def test_the_alerts_are_those_that_a_gateway_publishes(cli, stream_model, broker, peer, tmp_path):
    data, out = tmp_path / "default.csv", tmp_path / "alerts.jsonl"
    simulate(2000, seed=1, scenarios=["spike", "frozen", "zero"]).write(data)
    assert cli("backtest", stream_model, data, "-o", out).status == 0
    tested = [json.loads(line) for line in out.read_text().splitlines()]
    assert len(tested) >= 6
    peer.subscribe(ALERTS)
    with GatewayProcess(tmp_path, stream_model, broker):
        cli("replay", data, "--broker", broker.url, "--rate", 0)
        wait_until(lambda: len(alerts(peer)) >= len(tested))
    for ours, theirs in zip(tested, alerts(peer), strict=True):
        ALERT_SCHEMA.validate(ours)
        assert ours.keys() == theirs.keys()
        for key in ("event", "kind", "model", "row", "time", "device", "columns", "conditions"):
            assert ours[key] == theirs[key]


def test_a_config_adds_its_alarms_on_any_field_and_device(cli, stream_model, log, tmp_path):
    (config := tmp_path / "edgead.toml").write_text(
        '[[alarm]]\ncolumn = "ph"\nbelow = 6\nfor = "5m"\n'
        '[[alarm]]\ndevice = "door"\ncolumn = "state"\nequals = "open"\nfor = "1h"\n'
        '[[alarm]]\ncolumn = "rpm"\nabove = 1\n'
    )
    pump = log[:900].drop(columns="label").assign(device="pump", ph=7.0)
    pump.loc[100:119, "ph"] = 5.5
    door = pd.DataFrame({"time": log.time[[0, 300]], "device": "door", "state": ["shut", "open"]})
    pd.concat([pump, door]).to_csv(data := tmp_path / "site.csv", index=False)
    outcome = cli("backtest", stream_model, data, "--config", config, "-o", "-")
    limits = [a for a in map(json.loads, outcome.out.splitlines()) if a["kind"] == "limit"]
    assert [(a["device"], a["summary"]) for a in limits] == [
        ("pump", "ph is 5.5, below its limit of 6 for 5 min"),
        ("pump", "ph is back at 7"),
        ("door", "state is open for 60 min"),
    ]
    assert [alert["row"] for alert in limits[:2]] == [105, 120]
    assert "alarm[3] has met no reading of 'rpm'" in outcome.err
    config.write_text('[[alarms]]\ncolumn = "ph"')
    assert "did you mean alarm?" in cli("backtest", stream_model, data, "--config", config).err


def test_each_labelled_event_has_its_outcome_and_delay(stream_model, log):
    found = edgead.backtest(stream_model, log, label="label")
    assert [(e.first_row, e.outcome, e.delay_rows, e.delay_seconds) for e in found.events] == [
        (1000, "caught", 3, 180),
        (1020, "already open", None, None),
        (5000, "missed", None, None),
    ]
    assert found.false_alerts == [alert for alert in found.raised if alert.row != 1003]
    assert "rows 1,000 to 1,010  caught after 3 min, as anomaly" in str(found)


def test_the_summary_counts_weeks_and_open_time_without_gaps(stream_model, log):
    log.loc[7000:, "time"] += pd.Timedelta(days=20)
    found = edgead.backtest(stream_model, log)
    by_rows = [alert for alert in found.alerts if alert.kind != "silent"]
    ends = {alert.id: alert.row for alert in by_rows if alert.event == "cleared"}
    raised = [alert for alert in by_rows if alert.event == "raised"]
    is_open = {row for a in raised for row in range(a.row, ends.get(a.id, len(log)))}
    assert (found.weeks, found.per_week) == pytest.approx((1, len(raised)))
    assert found.open_share == pytest.approx(len(is_open) / len(log))
    assert [a.event for a in found.alerts if a.kind == "silent"] == ["raised", "cleared"]
    assert found.events is None


def test_records_need_no_clock(record_model):
    table = station(200, seed=5)
    table.loc[50, "x"] = 1e4
    found = edgead.backtest(record_model, table)
    assert 50 in [alert.row for alert in found.raised]
    assert "of the rows" in str(found)
    assert "a week" not in str(found)


def test_a_devices_name_stays_text(cli, stream_model, log, tmp_path):
    log.assign(device="a\x1b[2J").to_csv(tmp_path / "log.csv", index=False)
    outcome = cli("backtest", stream_model, tmp_path / "log.csv", "-o", "-")
    assert json.loads(outcome.out.splitlines()[0])["device"] == "a\x1b[2J"
    assert "a\\x1b[2J  anomaly" in outcome.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["-o", "{data}"], "is one of the inputs"),
        (["-o", "no/such/folder.jsonl"], "cannot write"),
        (["--label", "flow"], "would see the answers"),
        (["--label", "absent"], "has no column 'absent'"),
    ],
)
def test_bad_arguments(cli, stream_model, plant_log, flags, message):
    outcome = cli("backtest", stream_model, plant_log, *(f.format(data=plant_log) for f in flags))
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_without_a_clock_incidents_are_listed_by_the_rows_of_the_table(record_model):
    table = station(200, seed=5).assign(unit=["a", "b"] * 100)
    table.loc[150, "x"] = 1e4
    assert "row 150  a  anomaly" in str(edgead.backtest(record_model, table, device="unit"))
