"""A made-up fridge, meter and building. A fault lasts from its row to the end of the log."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data import zones
from edgead.data.errors import ConfigError
from edgead.data.times import since_1970
from edgead_export.simulation import START, Fault, Log, check_size, labelled, wander

BUILDING_ZONE = "Europe/Berlin"

Columns = dict[str, NDArray[Any]]
Times = NDArray[np.datetime64]
Faulty = Callable[[str], NDArray[np.bool_]]
"""The rows in which a fault stands."""


class Equipment(NamedTuple):
    minutes: int
    """Between rows."""
    faults: Mapping[str, str]
    """The column that each is in."""
    readings: Callable[[Times, Faulty, np.random.Generator], Columns]


def _fridge(times: Times, faulty: Faulty, random: np.random.Generator) -> Columns:
    """A thermostat keeps it from 3 to 6 °C, and its door opens for a moment now and then."""
    rows, hours = len(times), since_1970(times) % 86_400 / 3600
    opens = (random.random(rows) < 0.01) & (hours > 7) & (hours < 22)
    is_open = np.convolve(opens, [1, 1])[:rows] + faulty("door left open") > 0
    leaks = 0.005 * (1 + 0.08 * wander(rows, random)) + 0.004 * is_open
    swings = np.where(faulty("short cycling"), 0.15, 1.5)
    cooling = np.where(faulty("lost refrigerant"), 0.07, 0.22)
    is_dead, inside, running = faulty("dead compressor"), np.empty(rows), np.zeros(rows, bool)
    now, is_on = random.uniform(3, 6), False
    for row in range(rows):
        is_on = now > 4.5 + swings[row] * (-1 if is_on else 1) and not is_dead[row]
        now += leaks[row] * (21 - now) - cooling[row] * is_on
        inside[row], running[row] = now, is_on
    surges = (np.diff(running, prepend=False) & running & (random.random(rows) < 0.15)) * 1.0
    watts = np.where(running, random.normal(80, 1.5, rows), random.normal(1.5, 0.2, rows))
    return {
        "power": (watts + surges * random.uniform(70, 210, rows)).round(1),
        "temperature": (inside + random.normal(0, 0.05, rows)).round(1),
        "door": np.where(is_open, "OPEN", "CLOSED"),
    }


def _meter(times: Times, faulty: Faulty, random: np.random.Generator) -> Columns:
    """A house's. Its total rolls over at 500 kWh."""
    rows, angle = len(times), 2 * np.pi * since_1970(times) / 86_400
    power = np.exp(
        0.4 * np.sin(angle - 2) + 0.25 * wander(rows, random) + random.normal(0, 0.1, rows)
    )
    counted = power / 12 * (1 - faulty("stopped") - 2 * faulty("running backwards"))
    total = (random.uniform(150, 250) + np.cumsum(counted)) % 500
    total *= 1 - 0.3 * faulty("fallen total")
    return {"energy": total.round(3), "power": power.round(3)}


def _building(times: Times, faulty: Faulty, random: np.random.Generator) -> Columns:
    """Open on workdays from 7 to 18, and heated. Its generator is tested on Wednesdays at 10."""
    rows, seconds = len(times), since_1970(times)
    changes, offsets = zones.changes(BUILDING_ZONE)
    days, hours = np.divmod(
        seconds + np.take(offsets, np.searchsorted(changes, seconds, "right")), 86_400
    )
    weekdays, hours = (days + 3) % 7, hours / 3600
    is_open = (weekdays < 5) & (hours >= 7) & (hours < 18)
    is_lit = (is_open | faulty("left on")) & ~faulty("missed start")
    is_tested = (weekdays == 2) & (hours >= 10) & (hours < 10.5) & ~faulty("missed test run")
    outdoor = 5 - 3 * np.cos(2 * np.pi * (hours - 3) / 24) + 2 * wander(rows, random)
    heating = 2 * (18 - outdoor) * (1 - 0.5 * faulty("weak heating"))
    return {
        "power": (10 + 40 * is_lit + random.normal(0, 1, rows)).round(1),
        "generator": (is_tested * random.normal(1500, 5, rows)).round(),
        "heating": (heating + random.normal(0, 0.7, rows)).round(1),
        "outdoor": (outdoor + random.normal(0, 0.1, rows)).round(1),
    }


EQUIPMENT = {
    "fridge": Equipment(
        1,
        {
            "dead compressor": "power",
            "lost refrigerant": "power",
            "short cycling": "power",
            "door left open": "door",
        },
        _fridge,
    ),
    "meter": Equipment(
        5, dict.fromkeys(("stopped", "running backwards", "fallen total"), "energy"), _meter
    ),
    "building": Equipment(
        10,
        {
            "missed start": "power",
            "left on": "power",
            "missed test run": "generator",
            "weak heating": "heating",
        },
        _building,
    ),
}


def simulate_equipment(
    name: str,
    rows: int,
    *,
    seed: int = 0,
    fault: str | None = None,
    fault_row: int | None = None,
    start: np.datetime64 = START,
) -> Log:
    """Clean, unless a `fault` is named. That begins at `fault_row`, or after three quarters."""
    if (equipment := EQUIPMENT.get(name)) is None:
        raise ConfigError(f"there is no equipment {name!r}; use {', '.join(EQUIPMENT)}")
    if fault not in (None, *equipment.faults):
        raise ConfigError(f"a {name} has no fault {fault!r}; use {', '.join(equipment.faults)}")
    check_size(rows, 1, seed, faults=fault is not None)
    times = start.astype("datetime64[s]") + np.arange(rows) * np.timedelta64(equipment.minutes, "m")
    touched = range(3 * rows // 4 if fault_row is None else fault_row, rows)

    def faulty(asked: str) -> NDArray[np.bool_]:
        return (np.arange(rows) >= touched.start) & (asked == fault)

    table = {"time": times, **equipment.readings(times, faulty, np.random.default_rng(seed))}
    return labelled(table, [Fault(fault, equipment.faults[fault], name, touched)] if fault else [])
