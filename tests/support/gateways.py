"""A gateway in a process of its own, and plant traffic with faults in it. Load runs use it too."""

import json
import random
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jsonschema

from edgead_export.simulation import simulate
from tests.support.brokers import PATIENCE, Peer, wait_until

TOPIC = "plant/+/data"
ALERTS = "edgead/alerts/#"
ALERT_SCHEMA = jsonschema.Draft202012Validator(
    json.loads(files("edgead.gateway").joinpath("alert.schema.json").read_text())
)


def fetch(url, **headers):
    """The status and text of an answer."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, headers=headers), timeout=PATIENCE) as answer:
            return answer.status, answer.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def alerts(peer):
    """All alerts so far, each held to the schema, without the repeats that a crash allows."""
    unique = {}
    for alert in peer.json(ALERTS):
        ALERT_SCHEMA.validate(alert)
        unique.setdefault((alert["id"], alert["event"]), alert)
    return list(unique.values())


def plant_rows(count, seed=1, faults=(), stamped=True):
    """A station's messages. In each range of `faults`, its temperature is wildly wrong."""
    rows = list(simulate(count, seed=seed).messages())
    noise = random.Random(seed)
    for fault in faults:
        for index in fault:
            rows[index]["temperature"] = round(noise.uniform(150, 400), 2)
    return rows if stamped else [{k: v for k, v in row.items() if k != "time"} for row in rows]


def on_topic(device, rows):
    return [(TOPIC.replace("+", device), row) for row in rows]


def send(peer, gateway, device, rows):
    """Returns once a gateway in this process has scored them."""
    expected = gateway.view.status().rows + len(rows)
    peer.publish_all(on_topic(device, rows))
    wait_until(lambda: gateway.view.status().rows >= expected)


class GatewayProcess:
    """`edgead run` on a model and a broker, with its state and its log in `folder`."""

    def __init__(self, folder, model, broker, *flags, env=None):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.state = self.folder / "state"
        self.command = [sys.executable, "-m", "edgead", "run", model, "--broker", broker.url]
        self.command += ["--topic", TOPIC, "--state", self.state, "--http", "0", *flags]
        self.env = env
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        return (self.folder / "gateway.log").read_text()

    def start(self, until="listens to"):
        with (self.folder / "gateway.log").open("w") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, env=self.env)
        try:
            self.wait_for_log(until)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def wait_for_log(self, text):
        def logged():
            assert self.process.poll() is None, self.log
            return text in self.log

        wait_until(logged, what=f"{text!r} in the log")

    def status(self):
        url = re.search(r"serving HTTP on (\S+)", self.log)[1]
        return json.loads(fetch(f"{url}/status")[1])

    def wait_for_messages(self, count, timeout=PATIENCE):
        def arrived():
            time.sleep(0.1)  # each question costs the gateway some time
            status = self.status()
            return status if status["messages"] >= count else None

        return wait_until(arrived, timeout, f"{count} messages")


class Ordeal(NamedTuple):
    faults: int
    missed: list
    """Faults without a raised and cleared incident."""
    split: list
    """Faults under more than one id."""
    stray: list
    """Alerts that raised an anomaly where there was no fault."""
    repeats: int


def ordeal(gateway, broker, kills, restarts, seed, devices=4, rate=100):
    """Kill the gateway and restart the broker at random, while each device sends `rate` Hz."""
    chance = random.Random(seed)
    length = rate * 15 * (kills + restarts + 2)
    faults = {
        f"pump{number + 1}": [
            range(start, start + chance.randint(20, 40))
            for start in range(_CALM + 31 * number, length - _CALM, _CALM)
        ]
        for number in range(devices)
    }
    logs = {name: plant_rows(length, seed + n, faults[name]) for n, name in enumerate(faults)}
    blows = chance.sample(["kill"] * kills + ["restart"] * restarts, kills + restarts)
    with Peer(broker, ALERTS) as listener, Peer(broker) as sender:
        traffic = _Traffic(sender, logs, rate)
        try:
            time.sleep(_CALM / rate)
            for blow in blows:
                time.sleep(chance.uniform(0, 1))
                if blow == "restart":
                    broker.restart()
                else:
                    gateway.stop(signal.SIGKILL)
                    gateway.start(until="serving HTTP")
        finally:
            sent = traffic.finish()
        # Alerts keep their order, so the last device's incident comes after all others.
        sender.publish_all(on_topic("last", plant_rows(60, faults=[range(50, 60)])))
        listener.wait_for("edgead/alerts/last")
        seen = alerts(listener)
        repeats = len(listener.json(ALERTS)) - len(seen)
    return _judge(seen, logs, faults, sent, repeats)


_CALM = 160


class _Traffic(threading.Thread):
    def __init__(self, peer, logs, rate):
        super().__init__(daemon=True)
        self._peer, self._logs, self._rate = peer, logs, rate
        self._last_row = len(next(iter(logs.values())))
        self._sent = 0
        self.start()

    def run(self):
        began = time.monotonic()
        while self._sent < self._last_row:
            time.sleep(max(0, began + self._sent / self._rate - time.monotonic()))
            for device, rows in self._logs.items():
                self._peer.client.publish(f"plant/{device}/data", json.dumps(rows[self._sent]), 1)
            self._sent += 1

    def finish(self):
        """Returns how many rows each device has sent."""
        self._last_row = min(self._last_row, self._sent + _CALM)
        self.join()
        return self._sent


def _judge(seen, logs, faults, sent, repeats):
    def moment(text):
        return datetime.fromisoformat(text).replace(tzinfo=None)

    spans = defaultdict(dict)
    for alert in seen:
        if alert["kind"] == "anomaly" and alert["device"] in logs:
            spans[alert["device"], alert["id"]][alert["event"]] = alert
    missed, split, explained, count = [], [], set(), 0
    for device, rows in logs.items():
        for fault in faults[device]:
            first, last = moment(rows[fault[0]]["time"]), moment(rows[fault[-1]]["time"])
            ids = {
                key
                for key, span in spans.items()
                if key[0] == device
                and "raised" in span
                and moment(span["raised"]["time"]) <= last
                and moment(span.get("cleared", rows[-1])["time"]) >= first
            }
            explained |= ids
            if fault.stop + _CALM // 2 <= sent:  # it has had time to clear
                count += 1
                if not any("cleared" in spans[key] for key in ids):
                    missed.append((device, fault))
                if len(ids) > 1:
                    split.append((device, fault))
    stray = [next(iter(span.values())) for key, span in spans.items() if key not in explained]
    return Ordeal(count, missed, split, stray, repeats)


def strand_alerts(gateway, broker, messages):
    """Have the gateway read `messages`, 1,000 at most, only once its broker has gone."""
    gateway.process.send_signal(signal.SIGSTOP)
    with Peer(broker) as sender:
        sender.publish_all(messages)
    time.sleep(0.2)  # for the broker to write them to the gateway's socket
    broker.stop()
    gateway.process.send_signal(signal.SIGCONT)
    gateway.wait_for_log("lost the connection")
