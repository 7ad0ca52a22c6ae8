"""The peak memory of `inspect`, `train` and `score` on a long table of many sensors."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.load.rig import MEGABYTE, arguments, report

BOUND = 1500 * MEGABYTE
PERIOD = 60


def long_table(sensors: int, readings: int, is_regular: bool) -> pd.DataFrame:
    """Each sensor reports at a moment of its own in each period, or else at random."""
    noise, shape = np.random.default_rng(0), (sensors, readings)
    turns = np.arange(readings) + noise.random((sensors, 1))
    seconds = PERIOD * (turns if is_regular else readings * noise.random(shape))
    waves = np.sin(seconds / 3000 + noise.uniform(0, 6, (sensors, 1)))
    table = {
        "time": pd.to_datetime(1.7e9 + seconds.ravel(), unit="s").round("ms"),
        "sensor": np.repeat([f"sensor{number}" for number in range(sensors)], readings),
        "value": (20 + waves + noise.normal(0, 0.1, shape)).round(2).ravel(),
    }
    return pd.DataFrame(table).sort_values("time")


def main() -> None:
    options = arguments(__doc__, sensors=1000, readings=1000, steps=20)
    with tempfile.TemporaryDirectory() as scratch:
        log, model, scores = (Path(scratch, name) for name in ("log.csv", "m.edgead", "s.csv"))
        for is_regular, times in [(True, "regular"), (False, "random")]:
            table = long_table(options.sensors, options.readings, is_regular)
            table.to_csv(log, index=False)
            for words in [
                ["inspect", log],
                ["train", "stream", log, "-o", model, "--steps", options.steps],
                ["score", model, log, "-o", scores],
            ]:
                peak, seconds = _measure(list(map(str, words)))
                figure = f"{peak / MEGABYTE:,.0f} MB, {seconds:.0f} s of CPU"
                report(f"{words[0]}, {times} times", figure, "under 1.5 GB", peak < BOUND)


def _measure(words: list[str]) -> tuple[float, float]:
    process = subprocess.Popen([sys.executable, "-m", "edgead", *words], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"edgead {words[0]} failed")
    return 1024 * usage.ru_maxrss, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
