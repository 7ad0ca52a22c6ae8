"""Simulated faults whose start and sensor are known exactly, and long normal running."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.peers import NEURAL, Peer
from benchmarks.quality.streams import trained
from edgead.incidents.alerts import ROW_KINDS
from edgead.model.bundle import Bundle
from edgead_export.simulation import (
    DAY,
    SENSORS,
    START,
    WEEK,
    Fault,
    Log,
    simulate,
    simulate_boiler,
)

RUNS = 100
TRAINING_ROWS = 4 * WEEK
NORMAL_WEEKS = 100
RATES = {"1/day": 7, "1/week": 1}
"""The rates asked for, and the incidents a week that each allows."""

Reporter = Callable[[pd.DataFrame], Iterator[tuple[int, Callable[[], str]]]]
"""Gives the row of each report on a log, and a way to ask which sensor it names first."""


@dataclass(frozen=True)
class Scenario:
    title: str
    plant: str
    fault: str
    rows: int

    def log(self, number: int) -> Log:
        """Each sensor is at fault in turn, and at every time of day."""
        length, seed = max(3 * self.rows, DAY), 1_000 + number
        if self.plant == "boiler":
            first = DAY + number
            return simulate_boiler(first + self.rows, seed=seed, short_cycling=first)
        return simulate(
            length,
            seed=seed,
            scenarios=[self.fault],
            column=list(SENSORS)[number % len(SENSORS)],
            fault_rows=self.rows,
            start=START + np.timedelta64(TRAINING_ROWS + 97 * number, "m"),
        )


SCENARIOS = (
    Scenario("Drift over 12 hours", "station", "drift", 720),
    Scenario("Drift over a week", "station", "drift", WEEK),
    Scenario("Spike", "station", "spike", 2),
    Scenario("Sensor reads zero", "station", "zero", 120),
    Scenario("Sensor frozen", "station", "frozen", 120),
    Scenario("Sensor missing", "station", "missing", 120),
    Scenario("Boiler short-cycles", "boiler", "short cycling", 120),
)


class Outcome(NamedTuple):
    caught: bool
    right_sensor: bool
    delay: float
    by_chance: bool
    """Whether a stretch of the same length, just before the fault, also had a report."""


def tables(run: Run) -> dict[str, str]:
    run.map(_model, [("station",), ("boiler",)])  # first, so that no two jobs train the same one
    cases = [(scenario, name) for scenario in SCENARIOS for name in ("edgead", *NEURAL)]
    return {
        "scenarios": markdown(
            ["Fault", "Detector", "In time", "By chance", "Right sensor first", "Median delay"],
            run.map(_scenario_row, cases),
        ),
        "normal running": markdown(
            ["Asked for", "Allowed", *(f"`{kind}`" for kind in ROW_KINDS), "Raised ÷ allowed"],
            run.map(_normal_running_row, [(rate,) for rate in RATES]),
        ),
    }


def _training_log(plant: str) -> pd.DataFrame:
    simulator = simulate_boiler if plant == "boiler" else simulate
    return pd.DataFrame(simulator(TRAINING_ROWS).readings)


def _model(run: Run, plant: str) -> Bundle:
    return trained(run, f"simulated/{plant}", _training_log(plant)).bundle


def _scenario_row(run: Run, scenario: Scenario, name: str) -> list[object]:
    def outcomes(reporter: Reporter) -> list[Outcome]:
        training = _training_log(scenario.plant)
        return [_outcome(reporter, scenario.log(n), training) for n in run.some(range(RUNS))]

    if name == "edgead":
        found = outcomes(_edgead_reporter(_model(run, scenario.plant)))
    else:
        key = f"simulated/{scenario.title}/{name}"
        found = run.peer(key, lambda: outcomes(_peer_reporter(name, scenario.plant)))
    runs = pd.DataFrame(found)
    caught = runs[runs.caught]
    return [
        scenario.title,
        name,
        f"{runs.caught.mean():.0%}",
        f"{runs.by_chance.mean():.0%}",
        f"{caught.right_sensor.mean():.0%}" if len(caught) else None,
        f"{caught.delay.median():.0f} min" if len(caught) else None,
    ]


def _outcome(reporter: Reporter, log: Log, training: pd.DataFrame) -> Outcome:
    (fault,) = log.faults
    start, deadline = fault.rows.start, _deadline(fault, log, training)
    by_chance = False
    for row, sensor in reporter(pd.DataFrame(log.readings)[:deadline]):
        if row >= start:
            return Outcome(True, sensor() == fault.column, row - start, by_chance)
        by_chance |= start - row <= deadline - start
    return Outcome(False, False, np.nan, by_chance)


def _deadline(fault: Fault, log: Log, training: pd.DataFrame) -> int:
    """The first row that is too late.

    For a drift, that is when the sensor leaves its training range or the ramp is half done,
    whichever is later. For other faults it is their end.
    """
    if fault.scenario != "drift":
        return fault.rows.stop
    readings, known = log.table[fault.column][fault.rows], training[fault.column]
    outside = np.append((readings < known.min()) | (readings > known.max()), True)
    return fault.rows.start + max(int(outside.argmax()), len(fault.rows) // 2)


def _edgead_reporter(model: Bundle) -> Reporter:
    """A report is a raised incident: what a subscriber would be told."""

    def report(table: pd.DataFrame) -> Iterator[tuple[int, Callable[[], str]]]:
        for alert in edgead.backtest(model, table).raised:
            yield alert.row, lambda alert=alert: (alert.columns or [alert.causes[0].column])[0]

    return report


@cache
def _peer_reporter(name: str, plant: str) -> Reporter:
    """A report is a flagged row, and names the sensor with the largest error."""
    peer = Peer(name, _with_numeric_states(_training_log(plant)))

    def report(table: pd.DataFrame) -> Iterator[tuple[int, Callable[[], str]]]:
        errors = peer.parts(_with_numeric_states(table))
        for row in np.flatnonzero(peer.scaled(errors) >= 1).tolist():
            yield row, lambda row=row: peer.standardise.columns[errors[row].argmax()]

    return report


def _with_numeric_states(table: pd.DataFrame) -> pd.DataFrame:
    states = table.columns.intersection(["pump", "valve"])
    return table.assign(**{name: table[name].isin(["ON", "OPEN"]) * 1 for name in states})


def _normal_running_row(run: Run, rate: str) -> list[object]:
    weeks = 1 if run.quick else NORMAL_WEEKS
    log = simulate(weeks * WEEK, seed=1, start=START + np.timedelta64(TRAINING_ROWS, "m"))
    found = edgead.backtest(_model(run, "station"), log.readings, explain="none", false_alarms=rate)
    counts = [sum(alert.kind == kind for alert in found.raised) for kind in ROW_KINDS]
    allowed = RATES[rate] * weeks
    return [f"`{rate}`", allowed, *counts, f"{sum(counts) / allowed:.2f}"]
