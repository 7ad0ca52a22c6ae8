"""The whole product in one process: simulated stations, training, a broker and a gateway."""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from rich.console import Console
from rich.text import Text

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.mqtt.connection import Connection
from edgead.mqtt.endpoint import BrokerError
from edgead.mqtt.topics import PREFIX
from edgead_export.embedded_broker import HOST, EmbeddedBroker
from edgead_export.simulation import DAY, SCENARIOS, START, Log, simulate
from edgead_export.stream.fit import fit_stream

STATIONS = 3
TRAINING_DAYS = 8
TRAINING_STEPS = 400
EPISODE_ROWS = 1_800
READINGS = "plant/{device}/data"
ALERTS = f"{PREFIX}/alerts/#"

_MOST_UNSCORED = 100
_PATIENCE = 30.0
_LAST_ALERTS_WITHIN = 1.0
_FAULT_WORDS = {
    "spike": "spikes",
    "zero": "starts to read zero",
    "frozen": "freezes",
    "missing": "goes missing",
    "drift": "starts to drift",
}


def train_model(folder: Path, console: Console) -> Path:
    console.print(
        f"Learning from {TRAINING_DAYS} normal days of {STATIONS} pump stations", style="bold"
    )
    model = folder / "pumps.edgead"
    normal = simulate(TRAINING_DAYS * DAY, devices=STATIONS).readings
    fit_stream(normal, device="device", steps=TRAINING_STEPS).save(model)
    return model


def show_alerts(
    model: Path, console: Console, stop: threading.Event, *, speed: float, keep_running: bool
) -> None:
    """Replay faults through a broker and a gateway, `speed` minutes of them a second."""
    with tempfile.TemporaryDirectory(prefix="edgead-") as state, EmbeddedBroker() as broker:
        login = BrokerOptions(broker=broker.url)
        topic = READINGS.format(device="+")
        config = Config.single(model, login, topic, name="demo", state=state, http=f"{HOST}:0")
        with (
            Gateway(config).running() as gateway,
            Connection(login.endpoint(), [ALERTS]) as connection,
        ):
            console.print(f"\nLive page: {gateway.http_url}")
            console.print(f"Alerts:    mosquitto_sub -h {HOST} -p {broker.port} -t '{ALERTS}'")
            ending = "until Ctrl-C" if keep_running else f"for {EPISODE_ROWS // 60} hours"
            console.print(f"\nReplaying the stations with faults, {ending}", style="bold")
            player = _Player(connection, gateway, console, stop)
            for episode in _episodes():
                player.play(episode, speed)
                if stop.is_set() or not keep_running:
                    break
            player.finish()


def _episodes() -> Iterator[Log]:
    """Days apart, so that the gateway takes each for a fresh start and not for a jump."""
    for number in count(1):
        yield simulate(
            EPISODE_ROWS,
            seed=number,
            scenarios=list(SCENARIOS),
            devices=STATIONS,
            start=START + np.timedelta64(TRAINING_DAYS + 2 * number, "D"),
        )


class _Player:
    """Publishes readings as the stations would, and prints the alerts that come back."""

    def __init__(
        self, connection: Connection, gateway: Gateway, console: Console, stop: threading.Event
    ) -> None:
        self._connection = connection
        self._progress = gateway.view.progress
        self._console = console
        self._stop = stop
        self._counts: Counter[str] = Counter()

    def play(self, log: Log, speed: float) -> None:
        faults = {fault.rows.start: fault for fault in log.faults}
        began = time.monotonic()
        for row, reading in enumerate(log.messages()):
            if self._stop.is_set():
                return
            self._listen_until(began + row / STATIONS / speed)
            self._let_gateway_catch_up(0 if row in faults else _MOST_UNSCORED)
            if fault := faults.get(row):
                self._counts["faults"] += 1
                story = f"{fault.column} {_FAULT_WORDS[fault.scenario]}"
                self._print(reading["time"], fault.device, "simulated", "dim", story)
            topic = READINGS.format(device=reading.pop("device"))
            self._connection.publish(topic, msgspec.json.encode(reading))
            self._counts["readings"] += 1

    def finish(self) -> None:
        self._let_gateway_catch_up(0)
        self._listen_until(time.monotonic() + _LAST_ALERTS_WITHIN)
        summary = "\n{readings:,} readings, {faults} faults, {raised} incidents raised"
        self._console.print(summary.format_map(self._counts), style="bold")

    def _listen_until(self, moment: float) -> None:
        self._listen_while(lambda: time.monotonic() < moment and not self._stop.is_set())

    def _let_gateway_catch_up(self, unscored: int) -> None:
        def is_behind() -> bool:
            if time.monotonic() > deadline:
                raise BrokerError("the demo's gateway has stopped taking readings; run it again")
            return self._counts["readings"] - self._progress.messages > unscored

        deadline = time.monotonic() + _PATIENCE
        self._listen_while(is_behind)

    def _listen_while(self, condition: Callable[[], bool]) -> None:
        while condition():
            for message in self._connection.poll(0.02):
                self._show(msgspec.json.decode(message.payload))

    def _show(self, alert: dict[str, Any]) -> None:
        if alert["reason"] == "superseded":  # the next alert says so
            return
        change = f"now {alert['severity']}" if alert["replaces"] else alert["event"]
        self._counts[change] += 1
        style, text = (
            ("bold red", alert["summary"]) if alert["event"] == "raised" else ("green", "")
        )
        title = f"{alert['kind']} {change}"
        self._print(alert["time"] or "", alert["device"], title, style, text)

    def _print(self, iso_time: str, device: str, title: str, style: str, text: str) -> None:
        clock = iso_time[11:16]
        line = Text.assemble(f"{clock}  {device}  ", (f"{title:<15}", style), f"  {text}")
        line.rstrip()
        self._console.print(line)
