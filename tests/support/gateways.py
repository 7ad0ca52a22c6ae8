"""A gateway in a process of its own, and plant traffic with faults in it. Load runs use it too."""

import json
import random
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from importlib.resources import files
from pathlib import Path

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
        self.model = model and Path(model)
        self.arguments = ["run", *filter(None, [model]), "--broker", broker.url, "--topic", TOPIC]
        self.arguments += ["--state", self.state, "--http", "0", *flags]
        self.env = env
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    @property
    def log(self):
        return (self.folder / "gateway.log").read_text()

    def spawn(self, log):
        with log.open("w") as file:
            command = [sys.executable, "-m", "edgead", *self.arguments]
            return subprocess.Popen(command, stdout=file, stderr=file, env=self.env)

    def start(self, until="listens to"):
        self.process = self.spawn(self.folder / "gateway.log")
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

    @property
    def http_url(self):
        return re.search(r"serving HTTP on (\S+)", self.log)[1]

    def status(self):
        return json.loads(fetch(f"{self.http_url}/status")[1])

    def wait_for_messages(self, count, timeout=PATIENCE):
        def arrived():
            time.sleep(0.1)  # each question costs the gateway some time
            status = self.status()
            return status if status["messages"] >= count else None

        return wait_until(arrived, timeout, f"{count} messages")


def strand_alerts(gateway, broker, messages):
    """Have the gateway read `messages`, 1,000 at most, only once its broker has gone."""
    gateway.process.send_signal(signal.SIGSTOP)
    with Peer(broker) as sender:
        sender.publish_all(messages)
    time.sleep(0.2)  # for the broker to write them to the gateway's socket
    broker.stop()
    gateway.process.send_signal(signal.SIGCONT)
    gateway.wait_for_log("lost the connection")
