"""Devices of 8 sensors at 1 Hz, QoS 1: CPU, memory, and the time from reading to alert."""

import json
import math
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.load.rig import (
    DEVICES,
    SETTLING_ROUNDS,
    Meter,
    Publisher,
    arguments,
    plant_traffic,
    report,
    rig,
)
from tests.support.brokers import Peer
from tests.support.gateways import ALERTS

SPIKES_A_SECOND = 5
MOST_MEGABYTES = {30: 150, DEVICES: 230, 10_000: 600}
"""By the number of devices."""


class Spikes:
    def __init__(self, devices: int = DEVICES) -> None:
        self.sent_at: dict[tuple[str, int], float] = {}
        self._devices = devices

    def into(self, messages: Iterator[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        """Each is on another device than the last. A small site gets fewer."""
        every = max(self._devices, DEVICES) // SPIKES_A_SECOND - 1
        for number, (topic, payload) in enumerate(messages, SETTLING_ROUNDS * self._devices):
            if number % every == 0:
                payload = json.dumps(json.loads(payload) | {"temperature": 300.0}).encode()
                self.sent_at[topic.split("/")[1], number // self._devices] = time.monotonic()
            yield topic, payload

    def delays(self, listener: Peer) -> list[float]:
        """In milliseconds, of those that raised an alert at once."""
        return [
            1000 * (message.timestamp - at)
            for message, alert in zip(listener.received(), listener.json(), strict=False)
            if alert["event"] == "raised"
            and (at := self.sent_at.get((alert["device"], alert["row"])))
        ]


def main() -> None:
    options = arguments(__doc__, devices=DEVICES, seconds=120, idle=10)
    spikes = Spikes(devices := options.devices)
    with rig(options) as (_, broker, gateway, _), Peer(broker, ALERTS) as listener:
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        traffic = plant_traffic(devices, SETTLING_ROUNDS + options.seconds)
        for _ in range(SETTLING_ROUNDS):  # all at once would overflow the broker's queue
            publisher.send(traffic, devices)
            gateway.wait_for_messages(publisher.sent)
        meter.restart()
        publisher.pace(spikes.into(traffic), devices, options.seconds)
        status = gateway.wait_for_messages(publisher.sent)
        cpu, megabytes = meter.cpu, meter.megabytes
        meter.restart()
        time.sleep(options.idle)
        idle = meter.share
    share, delays = cpu / options.seconds, spikes.delays(listener)
    median, p99 = np.percentile(delays, [50, 99])
    report("rows scored of those sent", f"{status['rows']:,} of {publisher.sent:,}")
    most_cpu = 0.15 if devices <= DEVICES else 1.0
    most = min((size for n, size in MOST_MEGABYTES.items() if n >= devices), default=math.inf)
    report("CPU, share of one core", f"{share:.1%}", f"under {most_cpu:.0%}", share < most_cpu)
    report("CPU for each message", f"{1e6 * cpu / (devices * options.seconds):.0f} µs")
    report("resident memory", f"{megabytes:.0f} MB", f"under {most} MB", megabytes < most)
    report("CPU when idle", f"{idle:.2%}", "under 1%", idle < 0.01)
    report("spikes that raised an alert at once", f"{len(delays)} of {len(spikes.sent_at)}")
    report("reading to alert, median", f"{median:.1f} ms")
    report("reading to alert, p99", f"{p99:.1f} ms", "under 50 ms", p99 < 50)


if __name__ == "__main__":
    main()
