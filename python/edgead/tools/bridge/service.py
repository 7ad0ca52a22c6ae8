"""The bridge's loop: one thread that moves bytes between the port and the broker."""

import logging
import threading
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import msgspec

from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import Connection
from edgead.tools.bridge.downlink import Downlink
from edgead.tools.bridge.options import BridgeOptions
from edgead.tools.bridge.port import Port
from edgead.tools.bridge.uplink import Outgoing, Uplink

log = logging.getLogger(__name__)

MAX_BACKLOG = 10_000
"""Readings kept while the broker is away."""

_TICK_SECONDS = 0.01
_SILENCE_SECONDS = 0.5
_BOOT_SECONDS = 10.0
_REPORT_SECONDS = 60.0
_FLUSH_SECONDS = 3.0
_ROUTINE = ("frames", "lines", "alerts")


class Bridge:
    def __init__(self, port: str, broker: BrokerOptions, options: BridgeOptions) -> None:
        self._options = options
        self._uplink = Uplink(options.topic, options.device or Path(port).name, options.columns)
        self._downlink = Downlink(self._uplink.senders, options.prefix)
        self._connection = Connection(
            broker.endpoint(), () if options.listen_only else self._downlink.filters
        )
        self._port = Port(port, options.baud)
        self.counts = self._uplink.counts
        self._reported: Counter[str] = Counter()
        self._heard_at = time.monotonic()
        self._report_at = self._heard_at + _BOOT_SECONDS

    def run(self, stop: threading.Event) -> None:
        """Carry readings and alerts until `stop` is set."""
        with closing(self._port), self._connection as connection:
            log.info("bridging %s and %s", self._port.name, connection.endpoint.name)
            while not stop.is_set():
                busy = self._carry_readings(time.monotonic())
                self._carry_alerts(0 if busy else _TICK_SECONDS)
                self._report_trouble(time.monotonic())
            connection.flush(_FLUSH_SECONDS)
            self.counts["readings not delivered"] += connection.backlog + connection.refused
        log.info("%s: %s", self._port.name, self._summary())

    def _carry_readings(self, now: float) -> bool:
        if self._port.reopen(now):
            self._uplink.restart()
            self._downlink.restart()
            self._heard_at = now
        if data := self._port.read():
            self._heard_at = now
            self._publish(self._uplink.feed(data), now)
        elif now - self._heard_at > _SILENCE_SECONDS:
            self._publish(self._uplink.silence(), now)
        # On a slow line, waiting a tick gathers many bytes for each read.
        return len(data) > 1024

    def _publish(self, readings: list[Outgoing], now: float) -> None:
        for sender, payload in readings:
            if self._connection.backlog < MAX_BACKLOG:
                self._connection.publish(sender.topic, payload)
            else:
                self.counts["readings not delivered"] += 1
            if self._connection.connected:  # otherwise what we know of incidents may be stale
                self._write(self._downlink.answer(sender, now))

    def _carry_alerts(self, timeout: float) -> None:
        for message in self._connection.poll(timeout):
            try:
                self._write(
                    self._downlink.receive(message.topic, message.payload, time.monotonic())
                )
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self.counts["unreadable alerts"] += 1

    def _write(self, data: bytes) -> None:
        if data:
            self.counts["alerts" if self._port.write(data) else "alerts not delivered"] += 1

    def _report_trouble(self, now: float) -> None:
        if now < self._report_at:
            return
        self._report_at = now + 1
        # Text is only worth a warning while no reading has come, when the speed may be wrong.
        routine = _ROUTINE + (("other lines",) if self._uplink.senders else ())
        if any(name not in routine for name in self.counts - self._reported):
            log.warning("%s so far: %s", self._port.name, self._summary())
            self._reported = self.counts.copy()
            self._report_at = now + _REPORT_SECONDS

    def _summary(self) -> str:
        counted = ", ".join(f"{name} {count}" for name, count in sorted((+self.counts).items()))
        advice = "" if self._uplink.senders else f"; no readings at --baud {self._options.baud}"
        return (counted or "nothing received") + advice
