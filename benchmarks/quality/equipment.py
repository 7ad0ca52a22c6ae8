"""The simulated fridge, meter and building: how soon each fault is told, and how quiet they are."""

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.streams import trained
from edgead.data.text import duration
from edgead.model.bundle import Bundle
from edgead_export.equipment import BUILDING_ZONE, EQUIPMENT, simulate_equipment
from edgead_export.simulation import DAY, START, WEEK

RUNS = 20
TRAINING_WEEKS, NORMAL_WEEKS = 4, 26
OPTIONS = {"building": {"timezone": BUILDING_ZONE, "context": "outdoor"}}


def tables(run: Run) -> dict[str, str]:
    quiet = run.map(_quiet_row, [(name,) for name in EQUIPMENT])
    cases = [(name, fault) for name, each in EQUIPMENT.items() for fault in each.faults]
    header = ["Equipment", "Fault", "Told", "Its sensor named first", "Median delay", "Longest"]
    return {
        "equipment": markdown(header, run.map(_fault_row, cases)),
        "healthy equipment": markdown(["Equipment", "Alerts a week", "Time open"], quiet),
    }


def _log(name: str, minutes: int, first_minute: int, **options: object) -> pd.DataFrame:
    start, rows = START + np.timedelta64(first_minute, "m"), minutes // EQUIPMENT[name].minutes
    log = pd.DataFrame(simulate_equipment(name, rows, start=start, **options).readings)
    return log.assign(time=log.time.dt.tz_localize("UTC"))


def _model(run: Run, name: str) -> Bundle:
    log = _log(name, TRAINING_WEEKS * WEEK, 0)
    return trained(run, f"simulated/{name}", log, **OPTIONS.get(name, {})).bundle


def _quiet_row(run: Run, name: str) -> list[object]:
    log = _log(name, (1 if run.quick else NORMAL_WEEKS) * WEEK, TRAINING_WEEKS * WEEK, seed=1)
    found = edgead.backtest(_model(run, name), log)
    return [name, f"{found.per_week:.2f}", f"{found.open_share:.1%}"]


def _fault_row(run: Run, name: str, fault: str) -> list[object]:
    """A delay counts from the first reading that the fault changes, and at most a day."""
    model, equipment, delays, named = _model(run, name), EQUIPMENT[name], [], []
    for seed in (seeds := run.some(range(100, 100 + RUNS))):
        when = (10 * DAY, TRAINING_WEEKS * WEEK + 7_010 * (seed - 100))
        onset = DAY // equipment.minutes + seed
        healthy, log = (
            _log(name, *when, seed=seed, fault=f, fault_row=onset) for f in (None, fault)
        )
        first = int((healthy != log).any(axis=1).argmax())
        raised = edgead.backtest(model, log[: first + DAY // equipment.minutes]).raised
        if told := next((alert for alert in raised if alert.row >= first), None):
            delays.append(60 * equipment.minutes * (told.row - first))
            named.append(told.columns[0] == equipment.faults[fault])
    times = [duration(each(delays)) if delays else None for each in (np.median, np.max)]
    return [
        name,
        fault,
        f"{len(delays) / len(seeds):.0%}",
        f"{sum(named) / len(seeds):.0%}",
        *times,
    ]
