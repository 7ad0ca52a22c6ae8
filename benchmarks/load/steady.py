"""1,000 devices of 8 sensors at 1 Hz, QoS 1: CPU, memory, and the time from reading to alert."""

import json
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

SPIKE_EVERY = 199
"""Messages: five incidents a second, each on another device."""


class Spikes:
    def __init__(self) -> None:
        self.sent_at: dict[tuple[str, int], float] = {}

    def into(self, messages: Iterator[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
        for number, (topic, payload) in enumerate(messages, SETTLING_ROUNDS * DEVICES):
            if number % SPIKE_EVERY == 0:
                payload = json.dumps(json.loads(payload) | {"temperature": 300.0}).encode()
                self.sent_at[topic.split("/")[1], number // DEVICES] = time.monotonic()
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
    options, spikes = arguments(__doc__, seconds=120, idle=10), Spikes()
    with rig(options) as (_, broker, gateway, _), Peer(broker, ALERTS) as listener:
        publisher, meter = Publisher(broker), Meter(gateway.process.pid)
        traffic = plant_traffic(DEVICES, SETTLING_ROUNDS + options.seconds)
        publisher.send(traffic, SETTLING_ROUNDS * DEVICES)
        gateway.wait_for_messages(publisher.sent)
        meter.restart()
        publisher.pace(spikes.into(traffic), DEVICES, options.seconds)
        share, megabytes = meter.share, meter.megabytes
        status = gateway.wait_for_messages(publisher.sent)
        meter.restart()
        time.sleep(options.idle)
        idle = meter.share
    delays = spikes.delays(listener)
    median, p99 = np.percentile(delays, [50, 99])
    report("rows scored of those sent", f"{status['rows']:,} of {publisher.sent:,}")
    report("CPU, share of one core", f"{share:.1%}", "under 15%", share < 0.15)
    report("resident memory", f"{megabytes:.0f} MB", "under 230 MB", megabytes < 230)
    report("CPU when idle", f"{idle:.2%}", "under 1%", idle < 0.01)
    report("spikes that raised an alert at once", f"{len(delays)} of {len(spikes.sent_at)}")
    report("reading to alert, median", f"{median:.1f} ms")
    report("reading to alert, p99", f"{p99:.1f} ms", "under 50 ms", p99 < 50)


if __name__ == "__main__":
    main()
