"""What the load runs share: a model, a broker, a gateway, a fast publisher and a meter."""

import argparse
import json
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil

from edgead import warm_up
from edgead_export.embedded_broker import HOST
from edgead_export.simulation import WEEK, simulate
from tests.support.brokers import MOSQUITTO, Mosquitto
from tests.support.gateways import GatewayProcess, plant_rows

DEVICES = 1000
MEGABYTE = 1e6
SETTLING_ROUNDS = 40
FALSE_ALARMS = "0.01%"


def arguments(description: str, **defaults: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, help="Kept here, and trained only if it is missing.")
    parser.add_argument("--protocol", default="5", choices=["5", "3.1.1"])
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"Default: {default}.")
    return parser.parse_args()


def trained(model: Path, seed: int = 0) -> Path:
    if not model.exists():
        from edgead_export import fit_stream

        # Without a clock, since the runs send the station's minutes at any pace.
        fit_stream(pd.DataFrame(simulate(WEEK, seed=seed).table).drop(columns="time")).save(model)
    return model


class Rig(NamedTuple):
    folder: Path
    broker: Mosquitto
    gateway: GatewayProcess
    model: Path


@contextmanager
def rig(options: argparse.Namespace, *broker_settings: str) -> Iterator[Rig]:
    """A running gateway with the default model for the 8 sensors of a simulated pump station."""
    if MOSQUITTO is None:
        sys.exit("the load runs need Mosquitto 2.0.20 or later on the PATH")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        model = trained(options.model or folder / "plant.edgead")
        warm_up()  # as the service does, so that the gateway has nothing to compile
        flags = ("--protocol", options.protocol, "--false-alarms", FALSE_ALARMS)
        with (
            Mosquitto(folder / "broker", *broker_settings) as broker,
            GatewayProcess(folder, model, broker, *flags) as gateway,
        ):
            yield Rig(folder, broker, gateway, model)


def report(what: str, figure: object, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else f"  [{'met' if met else 'MISSED'}: {target}]"
    print(f"{what:<46}{figure}{verdict}", flush=True)


class Meter:
    """CPU time and resident memory of a process."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self.restart()

    def restart(self) -> None:
        self._cpu, self._began = sum(self._process.cpu_times()[:2]), time.monotonic()

    @property
    def cpu(self) -> float:
        return sum(self._process.cpu_times()[:2]) - self._cpu

    @property
    def share(self) -> float:
        return self.cpu / (time.monotonic() - self._began)

    @property
    def megabytes(self) -> float:
        return self._process.memory_info().rss / MEGABYTE


def plant_traffic(devices: int, rounds: int) -> Iterator[tuple[str, bytes]]:
    """Rounds of one reading from each device. All replay one log, each from its own row."""
    rows = plant_rows(rounds + devices, stamped=False)
    payloads = [json.dumps(row).encode() for row in rows]
    topics = [f"plant/station{number}/data" for number in range(devices)]
    for turn in range(rounds):
        yield from zip(topics, payloads[turn:], strict=False)


class Publisher:
    """Sends at QoS 1 to the rig's broker. paho would cost more than the gateway itself."""

    def __init__(self, broker: Mosquitto) -> None:
        self.sent = 0
        self._ids = count()
        self._answer_bytes = 0
        self._socket = socket.create_connection((HOST, broker.port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.sendall(_packet(0x10, b"\0\4MQTT\4\2\0\0\0\0"))  # clean, without keep-alive
        threading.Thread(target=self._read_answers, daemon=True).start()

    def send(self, messages: Iterator[tuple[str, bytes]], limit: int) -> None:
        """The next `limit` messages, as fast as the broker takes them."""
        while limit > 0 and (batch := list(islice(messages, min(limit, 100)))):
            self._socket.sendall(b"".join(self._publish(*message) for message in batch))
            self.sent += len(batch)
            limit -= len(batch)

    def pace(self, messages: Iterator[tuple[str, bytes]], rate: float, seconds: float) -> None:
        began, first = time.monotonic(), self.sent
        while (elapsed := time.monotonic() - began) < seconds:
            self.send(messages, int(elapsed * rate) - (self.sent - first))
            time.sleep(0.001)
        self.send(messages, int(seconds * rate) - (self.sent - first))

    def wait_for_broker(self) -> None:
        deadline = time.monotonic() + 120
        while self._answer_bytes < 4 * (self.sent + 1) and time.monotonic() < deadline:
            time.sleep(0.01)

    def _publish(self, topic: str, payload: bytes) -> bytes:
        name, packet_id = topic.encode(), next(self._ids) % 65_535 + 1
        return _packet(0x32, len(name).to_bytes(2) + name + packet_id.to_bytes(2) + payload)

    def _read_answers(self) -> None:
        with suppress(OSError):
            while answers := self._socket.recv(1 << 16):
                self._answer_bytes += len(answers)
                time.sleep(0.005)


def _packet(kind: int, body: bytes) -> bytes:
    head, length = bytearray([kind]), len(body)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + body
