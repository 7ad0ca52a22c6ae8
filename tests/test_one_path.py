"""The same untidy readings give the same alerts from each kind of file and from the gateway."""

import csv
import json
import random
from contextlib import closing
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import edgead
import edgead_export
from edgead.data.text import format_time
from edgead.gateway.config import Config, read_rules
from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.client import Message
from edgead.tables.formats.recording import RecordingWriter
from edgead.tools.recorder import Recorder
from edgead_export.simulation import DAY, simulate
from tests.support.gateways import TOPIC
from tests.support.plant import NOON, Plant

ROWS = 420
TURN = 5
BROKER = BrokerOptions(broker="127.0.0.1")
RULES = """
[[alarm]]
column = "temperature"
above = 90
for = "3m"

[[alarm]]
device = "s*"
column = "Speed"
above = 1235
hysteresis = 10
severity = "notice"
"""


class Sent(NamedTuple):
    arrival: float
    device: str
    claim: float
    values: dict


def station(rows, seed):
    table = pd.DataFrame(simulate(rows, seed=seed).readings)
    return table.assign(
        energy=(500 + (table.current + 1).cumsum() / 10).round(2),
        speed=(1200 + 10 * table.pressure).round().astype(int),
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("one-path") / "plant.edgead"
    edgead_export.fit_stream(station(3 * DAY, 0), steps=60).save(path)
    return path


def spelled(values, notation):
    if notation == "comma":
        return {
            k: f"{v:.3f}".replace(".", ",") if type(v) is float else v for k, v in values.items()
        }
    return values | {"speed": f"{values['speed']:,}"}


def traffic(seed):
    """Two devices with faults and an outage, and every tenth reading or so untidy."""
    chance, sent = random.Random(seed), []
    notation = ["comma", "thousands"][seed % 2]
    for offset, device in enumerate(("north", "south")):
        rows = station(ROWS, seed + offset + 1).drop(columns="time").to_dict("records")
        for start in (chance.randrange(60, 150), chance.randrange(260, 380)):
            for row in rows[start : start + 12]:
                row["temperature"] += 90
        times = NOON + 60 * np.arange(ROWS) + 10 * offset
        own = [Sent(t, device, t, spelled(r, notation)) for t, r in zip(times, rows, strict=True)]
        for at in range(20, ROWS - 30, 18):
            untidy(own, at + chance.randrange(3), chance)
        sent += [each for each in own if not (offset and 200 <= (each.arrival - NOON) / 60 < 232)]
    return sorted(sent, key=lambda each: each.arrival)


def untidy(own, at, chance):
    this = own[at]
    match chance.choice(["late", "repeated", "partial", "unset", "jump"]):
        case "late":
            own[at] = this._replace(arrival=this.arrival + 60 * chance.choice([1, 3, 9]) + 30)
        case "repeated":
            own.append(this._replace(arrival=this.arrival + 60 * chance.choice([0, 2, 9]) + 30))
        case "partial":
            kept = chance.sample(sorted(this.values), chance.randrange(1, 8))
            own[at] = this._replace(values={name: this.values[name] for name in kept})
        case clock:
            shift = 60 - this.claim if clock == "unset" else chance.choice([-7200, 86400 * 999])
            for index in range(at, at + chance.randrange(1, 7)):
                own[index] = own[index]._replace(claim=own[index].claim + shift)


def message(each):
    payload = json.dumps({"time": format_time(each.claim), **each.values}).encode()
    return Message(TOPIC.replace("+", each.device), payload, retained=False)


def from_gateway(model, sent, folder):
    alarms = read_rules(folder / "rules.toml").alarms
    config = Config.single(model, BROKER, TOPIC, state=folder / "state", http="off", alarms=alarms)
    due = {each.arrival: [] for each in sent}
    for each in sent:
        due[each.arrival].append(message(each))
    with closing(Plant(config)) as plant:
        for now in np.arange(NOON, sent[-1].arrival + 1, TURN).tolist():
            plant.site.silence.advance(TURN, connected=True, behind=False)
            plant.site.take(due.get(now, []), now)
            plant.site.sweep()
        incidents = [*plant.view.open_incidents(), *plant.view.past_incidents()]
    return [alert for each in incidents for alert in (each.raised, each.cleared) if alert]


def wide(sent, path):
    rows = [{"time": format_time(s.claim), "device": s.device, **s.values} for s in sent]
    pd.DataFrame(rows, dtype=object).to_csv(path, index=False)


def long(sent, path):
    with path.open("w", newline="") as file:
        lines = csv.writer(file)
        lines.writerow(["time", "device", "sensor", "value"])
        for each in sent:
            lines.writerows((format_time(each.claim), each.device, *v) for v in each.values.items())


def recording(sent, path):
    with RecordingWriter(path) as writer:
        recorder = Recorder(Config.single("", BROKER, TOPIC), writer, [])
        for each in sent:
            recorder.take(message(each), each.arrival)


def in_order(alerts):
    return sorted(alerts, key=lambda a: (a.device, a.row, a.kind, a.event, a.columns, a.severity))


@pytest.mark.parametrize("seed", range(6))
def test_files_and_the_gateway_give_the_same_alerts(model, seed, tmp_path):
    sent = traffic(seed)
    (rules := tmp_path / "rules.toml").write_text(RULES)
    live = in_order(from_gateway(model, sent, tmp_path))
    assert {"anomaly", "silent", "limit"} <= {alert.kind for alert in live}
    files = {"wide.csv": wide, "long.csv": long, "r.jsonl": recording, "r.csv": recording}
    for name, write in files.items():
        write(sent, tmp_path / name)
        found = in_order(edgead.backtest(model, tmp_path / name, config=rules).alerts)
        for facts in (
            "device",
            "row",
            "event",
            "kind",
            "columns",
            "status",
            "model",
            "severity",
            "reason",
        ):
            assert [getattr(a, facts) for a in found] == [getattr(a, facts) for a in live], name
        for ours, theirs in zip(found, live, strict=True):
            late_by = (theirs.time - ours.time).total_seconds()
            assert abs(late_by) <= (2 * TURN if ours.kind == "silent" else 0), name
            # One row at a time and in chunks, the int8 graph rounds differently.
            assert (ours.score or 0) == pytest.approx(theirs.score or 0, rel=0.05, abs=0.02), name
            blamed = [[(c.column, c.observed) for c in a.causes[:1]] for a in (ours, theirs)]
            assert blamed[0] == blamed[1], name
