"""Kills of a gateway and its broker, and changes of model, while devices report faults."""

import json
import random
import shutil
import signal
import sqlite3
import threading
import time
from collections import defaultdict
from contextlib import closing
from datetime import datetime
from itertools import cycle
from typing import NamedTuple

import msgspec
import pandas as pd

import edgead
from tests.support.brokers import Peer, wait_until
from tests.support.gateways import ALERTS, alerts, on_topic, plant_rows

_CALM = 1000
"""Rows from one fault to the next, so that none is taken for the last one come back."""
_STATES = "edgead/state/+"


class Verdict(NamedTuple):
    faults: int
    merged: int
    """Faults that came while the incident of the last was still open."""
    dropped: int
    """Faults whose readings still waited in a broker when it was killed, and went with it."""
    missed: list
    """Other faults without a raised and cleared incident."""
    split: list
    """Faults under more than one id."""
    stray: list
    """Alerts that raised an incident where there was no fault."""


class Ordeal(NamedTuple):
    live: Verdict
    backtests: list
    """A verdict on the same readings for each model."""
    committed: int
    lost: set
    """The ids and events of alerts that were on disk, and reached no subscriber."""
    untrue: dict
    """By device, the open ids and those in its retained state, where they differ at the end."""
    repeats: int


def ordeal(gateway, broker, blows, models, seed, devices=4, rate=200, **scoring):
    """Deal `blows` in random order, while each device sends `rate` Hz at QoS 0 and 1 by turns.

    They are "kill", "restart broker", "kill broker" and "change model". The gateway has the first
    of `models`, in a copy that is overwritten. `scoring` is what it was told about false alarms.
    """
    chance = random.Random(seed)
    length = rate * (len(blows) + 60)
    faults = {
        f"pump{number + 1}": [
            range(start, start + chance.randint(20, 40))
            for start in range(_CALM + 231 * number, length - _CALM, _CALM)
        ]
        for number in range(devices)
    }
    logs = {name: plant_rows(length, seed + n, faults[name]) for n, name in enumerate(faults)}
    successors, committed = cycle([*models[1:], models[0]]), set()
    taken, at_risk = 0, []
    with Peer(broker, ALERTS) as listener, Peer(broker, window=0) as sender:
        broker.save()
        traffic = _Traffic(sender, logs, rate)
        try:
            time.sleep(_CALM / rate)
            for blow in chance.sample(blows, len(blows)):
                time.sleep(chance.uniform(0, 1))
                sent = traffic.sent
                taken = sent - rate // 2 if _has_caught_up(gateway) else taken
                if blow == "kill":
                    gateway.stop(signal.SIGKILL)
                    committed |= _stored(gateway)[0]
                    # One in ten is not even let finish its start.
                    gateway.start(until="listens to" if chance.random() < 0.9 else "")
                elif blow == "change model":
                    _replace(gateway.model, next(successors))
                else:
                    broker.stop(signal.SIGKILL if blow == "kill broker" else signal.SIGTERM)
                    time.sleep(chance.uniform(0.1, 0.3))
                    broker.start()
                    wait_until(lambda: all(p.client.is_connected() for p in (listener, sender)))
                    at_risk += [range(taken, traffic.sent)] * (blow == "kill broker")
        finally:
            sent = traffic.finish()
        # Alerts keep their order, so the last device's incident comes after all others.
        sender.publish_all(on_topic("last", plant_rows(60, faults=[range(50, 60)])))
        listener.wait_for("edgead/alerts/last")
        wait_until(lambda: not gateway.status()["outbox"])
        gateway.stop()
        at_the_end, still_open = _stored(gateway)
        committed |= at_the_end
        shown = _retained(broker)
        sender.publish("edgead/alerts/end", "")
        wait_until(lambda: listener.received("edgead/alerts/end"))
        seen = alerts(listener)
    logs = {name: rows[:sent] for name, rows in logs.items()}
    table = pd.concat(pd.DataFrame(rows).assign(device=name) for name, rows in logs.items())
    backtests = (edgead.backtest(model, table, device="device", **scoring) for model in models)
    pairs = {name: (still_open[name], shown[name]) for name in {*still_open, *shown}}
    return Ordeal(
        _judge(seen, logs, faults, at_risk),
        [_judge(msgspec.to_builtins(each.alerts), logs, faults, by_row=True) for each in backtests],
        len(committed),
        committed - {(alert["id"], alert["event"]) for alert in seen},
        {name: pair for name, pair in pairs.items() if pair[0] != pair[1]},
        len(listener.json(ALERTS)) - len(seen),
    )


def _has_caught_up(gateway):
    if "listens to" not in gateway.log:
        return False
    status = gateway.status()
    age = status["last_message_age"]
    return status["connected"] and age is not None and status["lag"] + age < 0.2


def _replace(path, source):
    shutil.copy(source, scratch := path.with_suffix(".new"))
    scratch.replace(path)


def _stored(gateway):
    """The alerts on disk, and each device's open ids. A copy is read, to leave a kill's traces."""
    copy = gateway.folder / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(gateway.state, copy)
    with closing(sqlite3.connect(copy / "state.db")) as database:
        rows = database.execute("SELECT id, device, cleared IS NULL FROM incidents").fetchall()
    still_open = defaultdict(set)
    for key, device, is_open in rows:
        still_open[device] |= {key} if is_open else set()
    raised = {(key, "raised") for key, *_ in rows}
    return raised | {(key, "cleared") for key, _, is_open in rows if not is_open}, still_open


def _retained(broker):
    with Peer(broker, _STATES, "ordeal/end") as latecomer:
        latecomer.publish("ordeal/end", "")
        wait_until(lambda: latecomer.received("ordeal/end"))
    ids = {s["device"]: {each["id"] for each in s["incidents"]} for s in latecomer.json(_STATES)}
    return defaultdict(set, ids)


class _Traffic(threading.Thread):
    def __init__(self, peer, logs, rate):
        super().__init__(daemon=True)
        self._peer, self._logs, self._rate = peer, logs, rate
        self._last_row = len(next(iter(logs.values())))
        self.sent = 0
        self.start()

    def run(self):
        client = self._peer.client
        while self.sent < self._last_row:
            time.sleep(1 / self._rate)
            if client.is_connected():
                for number, (device, rows) in enumerate(self._logs.items(), self.sent):
                    client.publish(f"plant/{device}/data", json.dumps(rows[self.sent]), number % 2)
                self.sent += 1

    def finish(self):
        """Returns how many rows each device has sent."""
        self._last_row = min(self._last_row, self.sent + _CALM)
        self.join()
        return self.sent


def _judge(seen, logs, faults, at_risk=(), by_row=False):
    """A log without a clock gives alerts without times, but its rows are counted exactly."""

    def moment(text):
        return datetime.fromisoformat(text).replace(tzinfo=None)

    missed, split, stray, count, merged, dropped = [], [], [], 0, 0, 0
    for device, rows in logs.items():
        row_at = {moment(row["time"]): number for number, row in enumerate(rows)}
        raised, spans, origins = {}, defaultdict(dict), {}
        for alert in seen:
            if alert["device"] == device and alert["kind"] != "silent":
                row = alert["row"] if by_row else row_at.get(moment(alert["time"]), len(rows))
                # An incident that grows more severe goes on under an id that names the last.
                origin = origins.setdefault(
                    alert["id"], origins.get(alert["replaces"], alert["id"])
                )
                if alert["event"] == "raised":
                    spans[origin].setdefault("raised", row)
                elif alert["reason"] != "superseded":
                    spans[origin]["cleared"] = row
                raised.setdefault(origin, alert)
        explained = set()
        for fault in faults[device]:
            ids = {
                key
                for key, span in spans.items()
                if span.get("raised", 0) < fault.stop
                and span.get("cleared", len(rows)) >= fault.start
            }
            explained |= {key for key in ids if spans[key].get("raised", 0) >= fault.start}
            anomalies = [key for key in ids if raised[key]["kind"] == "anomaly"]
            if fault.start + _CALM <= len(rows):  # it has had time to clear
                count += 1
                merged += any(spans[key].get("raised", 0) < fault.start for key in anomalies)
                if not anomalies and any(fault.start in each for each in at_risk):
                    dropped += 1
                elif not any("cleared" in spans[key] for key in anomalies):
                    missed.append((device, fault))
                if len(anomalies) > 1:
                    split.append((device, fault))
        stray += [alert for key, alert in raised.items() if key not in explained]
    return Verdict(count, merged, dropped, missed, split, stray)
