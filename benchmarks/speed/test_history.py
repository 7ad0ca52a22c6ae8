"""The commands and pages that read a gateway's history, on one size and on ten times that.

Each command is timed whole, beside `edgead score` on the same rows.
"""

import resource
import shutil
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.web.drawings import SPANS
from edgead.web.live import LivePage, Reader
from edgead_export import fit_stream
from edgead_export.simulation import DAY, WEEK, simulate
from tests.support.gateways import TOPIC, on_topic
from tests.support.plant import Plant

DEVICES = 5
DAYS = (3, 30)


def cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "edgead", *map(str, arguments)]
    done = subprocess.run(command, check=False, capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr  # 3 refuses a model
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def gateway(model, state):
    broker = BrokerOptions(broker="127.0.0.1")
    return closing(Plant(Config.single(model, broker, TOPIC, state=state, http="off")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With two models, and for each size the state and the log of stations that report each minute.

    The history is written each minute too, which makes its blocks as small as they get.
    """
    folder = tmp_path_factory.mktemp("history")
    for seed, name in enumerate(("old", "new")):
        fit_stream(simulate(WEEK, seed=seed).readings, steps=300).save(folder / f"{name}.edgead")
    length = WEEK + max(DAYS) * DAY
    logs = [list(simulate(length, seed=2 + n).messages())[WEEK:] for n in range(DEVICES)]
    for days in DAYS:
        with gateway(folder / "old.edgead", folder / str(days)) as site:
            for rows in zip(*(log[: days * DAY] for log in logs), strict=True):
                site.now = pd.Timestamp(rows[0]["time"]).timestamp()
                site.send(*(on_topic(f"pump{n}", [row])[0] for n, row in enumerate(rows)))
                site.site.history.write(site.now)
        cpu_seconds("history", "--state", folder / str(days), "-o", folder / f"{days}.parquet")
    return folder


@pytest.fixture(scope="module")
def scoring(folder):
    flags = ("--explain", "none", "-o", folder / "scores.parquet")
    return [
        cpu_seconds("score", folder / "old.edgead", folder / f"{n}.parquet", *flags) for n in DAYS
    ]


@pytest.mark.parametrize(
    "command",
    [
        "history --state {state} -o {out}.csv",
        "history --state {state} -o {out}.parquet",
        "compare {old} {new} {log}",
        "promote {new} --state {state}",
        "retrain --state {state}",
        "report {old} --state {state} -o {out}.html",
    ],
)
def test_command(note, folder, scoring, tmp_path, command):
    times = []
    for days, peer in zip(DAYS, scoring, strict=True):
        paths = {name: folder / f"{name}.edgead" for name in ("old", "new")}
        paths |= {"log": folder / f"{days}.parquet", "out": tmp_path / "out"}
        paths["state"] = shutil.copytree(folder / str(days), tmp_path / str(days))
        times.append(own := cpu_seconds(*(word.format_map(paths) for word in command.split())))
        rows = days * DAY * DEVICES
        what = command.split()[0] + command.partition("{out}")[2]
        figures = f"{1e6 * own / rows:,.2f} | edgead score | {1e6 * peer / rows:,.2f}"
        note(f"| {what}, {rows:,} rows | {figures} | {peer / own:.2f}x |")
    note(f"{what}: {times[0]:.1f} s of CPU, and {times[1] / times[0]:.1f}x for ten times the rows.")


@pytest.mark.parametrize("days", DAYS)
def test_pages(note, folder, tmp_path, days, monkeypatch):
    end = pd.read_parquet(folder / f"{days}.parquet").time.max().timestamp()
    monkeypatch.setattr(time, "time", lambda: end)
    queries = {"overview": {}} | {f"device, {s}": {"device": "pump0", "span": s} for s in SPANS}
    with gateway(
        folder / "old.edgead", shutil.copytree(folder / str(days), tmp_path / "s")
    ) as site:
        for name, query in queries.items():
            times = []
            for _ in range(3):  # a new page has drawn nothing yet
                page, before = LivePage(site.view), time.process_time()
                page.render(query, Reader())
                times.append(time.process_time() - before)
            note(f"The page {name}, with {days} days of history: {1e3 * np.median(times):.0f} ms.")
