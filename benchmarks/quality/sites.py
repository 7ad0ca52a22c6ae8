"""Long logs of real sites with faults written into them: what an operator would be told."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import edgead
from benchmarks.data import DATA
from benchmarks.quality import site_peers
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.site_peers import Raised
from benchmarks.quality.streams import PARTS, Stream
from edgead.incidents.alerts import Alert
from edgead.model.bundle import Bundle

STALE_BY = 155
"""Rows."""

Detector = Callable[[pd.DataFrame], list[Raised]]


class Figures(NamedTuple):
    caught: float
    per_week: float
    open: float

    def cells(self) -> list[str]:
        return [f"{self.caught:.1%}", f"{self.per_week:.2f}", f"{self.open:.1%}"]


HEADER = ["Faults caught and named", "Alerts a week", "Time with an incident open"]


def sites() -> list[Stream]:
    return [Stream(path.parent) for path in sorted(DATA.glob("sites/*/faults.csv"))]


def tables(run: Run) -> dict[str, str]:
    measured = run.map(_measure_all, [(site,) for site in run.some(sites())])
    by_site = dict(zip(sites(), measured, strict=False))
    rows = []
    for name in measured[0]:
        worst = max(each[name].per_week for each in measured)
        rows.append([name, *mean([each[name] for each in measured]).cells(), f"{worst:.2f}"])
    ours = [[s.folder.name, PARTS[s.is_held_out], *_cells([f])] for s, f in by_site.items()]
    for held_out, part in PARTS.items():
        if found := [f for s, f in by_site.items() if s.is_held_out == held_out]:
            ours.append(["Mean", part, *_cells(found)])
    return {
        "sites": markdown(["", *HEADER, "Alerts a week, worst site"], rows),
        "each site": markdown(["", "Part", *HEADER, "Caught by the best peer"], ours),
    }


def _cells(measured: list[dict[str, Figures]]) -> list[str]:
    means = {name: mean([each[name] for each in measured]) for name in measured[0]}
    return [*means.pop("edgead").cells(), f"{max(each.caught for each in means.values()):.1%}"]


def mean(figures: list[Figures]) -> Figures:
    return Figures(*np.mean(figures, axis=0))


def measure(site: Stream, detector: Detector) -> Figures:
    """A fault is caught by an alert that names its sensor, unless the real log has one then too."""
    log = pd.read_csv(site.folder / "test.csv.gz")
    real, caught = detector(log), []
    for _, faults in pd.read_csv(site.folder / "faults.csv").groupby("run"):
        faulty = detector(_with_faults(log, faults))
        for fault in faults.itertuples():
            rows, column = range(fault.first_row, fault.last_row + 1), fault.column
            now, anyway = (
                any(each.row in rows and column in each.named for each in raised)
                for raised in (faulty, real)
            )
            caught.append(now and not anyway)
    is_open = np.zeros(len(log), bool)
    for each in real:
        is_open[each.row : each.cleared] = True
    return Figures(np.mean(caught), len(real) / len(log) * _rows_a_week(log), is_open.mean())


def backtest(model: Bundle, log: pd.DataFrame) -> list[Raised]:
    return raised_in(edgead.backtest(model, log).alerts, log)


def raised_in(alerts: list[Alert], log: pd.DataFrame) -> list[Raised]:
    times = pd.to_datetime(log.time, utc=True)
    rows = {(each.id, each.event): int(times.searchsorted(each.time)) for each in alerts}
    return [
        Raised(
            rows[each.id, "raised"],
            rows.get((each.id, "cleared"), len(log)),
            {*each.columns, *(cause.column for cause in each.causes[:2])},
        )
        for each in alerts
        if each.event == "raised" and each.kind != "silent"
    ]


def _measure_all(run: Run, site: Stream) -> dict[str, Figures]:
    figures = {"edgead": measure(site, partial(backtest, site.model(run).bundle))}
    train = site.train()
    for name, peer in site_peers.PEERS.items():
        detector = partial(site_peers.incidents, peer, _rows_a_week(train), train)
        figures[name] = run.peer(f"{site.key}/{name}", partial(measure, site, detector))
    return figures


def _rows_a_week(log: pd.DataFrame) -> int:
    return round(pd.Timedelta(weeks=1) / pd.to_datetime(log.time, utc=True).diff().median())


def _with_faults(log: pd.DataFrame, faults: pd.DataFrame) -> pd.DataFrame:
    faulty, random = log.astype(dict.fromkeys(faults.column, float)), np.random.default_rng(0)
    for fault in faults.itertuples():
        rows, column = np.arange(fault.first_row, fault.last_row + 1), log[fault.column]
        real, size = column.to_numpy(float)[rows], fault.size
        noise = random.normal(0, abs(size) / 2, len(rows))
        faulty.loc[rows, fault.column] = {
            "offset": real + size,
            "ramp": real + np.linspace(0, 2 * size, len(rows)),
            "gain": 0.6 * real,
            "noise": real + noise,
            "freeze": real[0],
            "stale": column.to_numpy(float)[rows - STALE_BY],
        }[fault.kind]
    return faulty
