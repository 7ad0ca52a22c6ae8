"""A device's page on a gateway of 1,000 devices with eight weeks of history, while it scores.

The history is written first, by the store itself, with a row from each device `--every` seconds.
A site at 1 Hz has more, but only in the finer tiers, which a page does not read for long spans.
The last hour is at 1 Hz.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from urllib.parse import urlencode

import numpy as np

from benchmarks.load.rig import (
    DEVICES,
    MEGABYTE,
    SETTLING_ROUNDS,
    Meter,
    Publisher,
    arguments,
    plant_traffic,
    report,
    rig,
)
from benchmarks.load.steady import Spikes
from edgead.data.rows import Rows
from edgead.data.schema import Schema
from edgead.model.bundle import Bundle
from edgead.storage.history import FOLDER_NAME, WRITE_EVERY, History, HistoryConfig
from edgead.web.drawings import SPANS
from tests.support.brokers import Peer
from tests.support.gateways import ALERTS, fetch

HOUR = 3600


def write_history(state: Path, schema: Schema, every: int, batch: int) -> None:
    """Devices report in turn, and what has come is written each `batch` seconds."""
    history, now = History(state, HistoryConfig(megabytes=1e5)), time.time()
    names = np.array([f"station{number}" for number in range(DEVICES)], object)
    noise = np.random.default_rng(0).normal(50, 10, (100 * DEVICES, len(schema.inputs))).round(2)
    noise[:, [bool(column.states) for column in schema.inputs]] //= 60
    for first, last, period, step in (
        (now - SPANS["8 weeks"], now - HOUR, every, batch),
        (now - HOUR, now, 1, WRITE_EVERY),
    ):
        for start in np.arange(first, last - step, step).tolist():
            turns = np.arange(*(int(t * DEVICES / period) for t in (start, start + step)))
            values = noise[turns % len(noise)]
            history.add(schema, Rows(values, names[turns % DEVICES], turns * period / DEVICES))
            history.write(start + step)


def main() -> None:
    options = arguments(__doc__, every=1024, batch=1024, seconds=30)
    with rig(options) as (_, broker, gateway, model), Peer(broker, ALERTS) as listener:
        write_history(
            gateway.state, Bundle.read(model).groups[0].schema, options.every, options.batch
        )
        size = sum(each.stat().st_size for each in (gateway.state / FOLDER_NAME).iterdir())
        report("history on disk", f"{size / MEGABYTE:.0f} MB")
        publisher, spikes = Publisher(broker), Spikes()
        traffic = plant_traffic(DEVICES, SETTLING_ROUNDS + 2 * options.seconds)
        publisher.send(traffic, SETTLING_ROUNDS * DEVICES)
        gateway.wait_for_messages(publisher.sent)
        traffic, devices = spikes.into(traffic), count()
        seconds: dict[str, list[float]] = {span: [] for span in SPANS}
        for what in ("with no reader", "while pages open"):
            spikes.sent_at.clear()
            meter = Meter(gateway.process.pid)
            with ThreadPoolExecutor(1) as thread:
                sending = thread.submit(publisher.pace, traffic, DEVICES, options.seconds)
                while what == "while pages open" and not sending.done():
                    for span, own in seconds.items():  # each of a new device, so nothing is kept
                        query = urlencode({"device": f"station{next(devices)}", "span": span})
                        began = time.monotonic()
                        _, page = fetch(f"{gateway.http_url}/?{query}")
                        own.append(time.monotonic() - began)
                        assert 'class="trace" d="M' in page
                        time.sleep(1)
            gateway.wait_for_messages(publisher.sent)
            report(f"CPU, {what}", f"{meter.share:.0%} of a core")
            median, p99 = np.percentile(spikes.delays(listener), [50, 99])
            report(f"reading to alert, {what}", f"{median:.0f} ms, p99 {p99:.0f} ms")
    for span, own in seconds.items():
        figure = f"{np.median(own):.2f} s, at most {max(own):.2f} s"
        report(f"a device's page, {span}", figure, "under 1 s", max(own) < 1)


if __name__ == "__main__":
    main()
