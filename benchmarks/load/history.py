"""The history of 1,000 devices of 8 sensors at 1 Hz, over months of simulated time.

The store runs alone, without a broker or a model. To pass months in minutes, the site and the bound
are both scaled down by `--scale`, the writes are `--every` seconds apart, and the figures are
scaled up again. `--scale 1 --every 30 --days 1` is the real thing.
"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.load.rig import DEVICES, MEGABYTE, arguments, report
from edgead.data.rows import Rows
from edgead.data.schema import Column, Role, Schema
from edgead.storage.history import FOLDER_NAME, History, HistoryConfig
from edgead.storage.history_reader import Selection, read_history

DAY = 86_400
START = 20_000.0 * DAY
SCHEMA = Schema(tuple(Column(f"sensor{number}", Role.MEASUREMENT) for number in range(8)))


def main() -> None:
    options = arguments(__doc__, days=91, scale=50, every=600)
    names = [f"station{number}" for number in range(DEVICES // options.scale)]
    bound, every = HistoryConfig().megabytes, options.every
    noise = np.random.default_rng(0).normal(50, 10, (2 * every * len(names), 8)).round(2)
    offsets, devices = np.arange(every, dtype=float).repeat(len(names)), names * every
    with tempfile.TemporaryDirectory() as scratch:
        state = Path(scratch)
        history, largest = History(state, HistoryConfig(megabytes=bound / options.scale)), 0
        blocks, began = resource.getrusage(resource.RUSAGE_SELF).ru_oublock, time.process_time()
        for step, now in enumerate(np.arange(START, START + options.days * DAY, every).tolist()):
            values = noise[step % len(devices) :][: len(devices)]
            history.add(SCHEMA, Rows(values, devices, now + offsets))
            if now % DAY < every:
                history.keep_detail(names[step % len(names)], now)
            history.write(now + every)
            if now % 3600 < every:
                files = (state / FOLDER_NAME).iterdir()
                largest = max(largest, sum(512 * each.stat().st_blocks for each in files))
        seconds = time.process_time() - began
        blocks = resource.getrusage(resource.RUSAGE_SELF).ru_oublock - blocks
        times = np.array([moment for _, moment, _ in read_history(state, Selection(names[-1:]))])
    to_site = options.scale / MEGABYTE
    report("written a day", f"{history.written * to_site / options.days:.0f} MB")
    report("the same as the system counts it", f"{512 * blocks * to_site / options.days:.0f} MB")
    most = largest * to_site
    report("on disk at most", f"{most:.0f} MB", f"within {bound:.0f} MB", most <= bound)
    report("days kept", f"{(times[-1] - times[0]) / DAY:.1f}")
    for age in (0, 1, 7, 28, 55):
        if len(day := times[(times[-1] - times) // DAY == age]) > 1:
            report(f"longest step between rows {age} days old", f"{np.diff(day).max():.0f} s")
    report("CPU for each row", f"{1e6 * seconds / (options.days * DAY * len(names)):.2f} µs")


if __name__ == "__main__":
    main()
