"""A made-up pump station and boiler, with labelled faults. Seeded, and numpy only."""

import csv
import gzip
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgead.data.atomic import replacing
from edgead.data.errors import ConfigError
from edgead.data.rows import Floats, Mask

DAY = 1_440
"""Rows; there is one a minute."""
WEEK = 7 * DAY
START = np.datetime64("2026-01-05T00:00:00")
MAX_ROWS = 20_000_000


class Sensor(NamedTuple):
    noise: float
    decimals: int
    span: float
    """The width of its range while the station pumps. Faults are sized by it."""


SENSORS = {
    "flow": Sensor(0.15, 2, 5.0),  # m³/h
    "pressure": Sensor(0.015, 3, 0.5),  # bar
    "current": Sensor(0.04, 2, 1.0),  # A
    "temperature": Sensor(0.15, 2, 20.0),  # °C, of the motor
    "vibration": Sensor(0.03, 3, 0.6),  # mm/s
    "level": Sensor(0.2, 1, 40.0),  # % of the tank
}
SCENARIOS = {"spike": 2, "zero": 120, "frozen": 120, "missing": 120, "drift": 720}
"""The rows that each fault lasts. A failure outlasts the pump's longest rest, so it shows."""

_SETTLING_ROWS = 240
_START_LEVEL, _STOP_LEVEL = 40.0, 80.0
_LEVEL_PER_FLOW = 100 / 20 / 60  # % of a 20 m³ tank that 1 m³/h moves in a minute
_RUN_UP, _RUN_ON = 2, 3  # minutes for which the pump runs against the closed valve
_MOTOR_LAG = 25  # minutes


@dataclass(frozen=True)
class Fault:
    scenario: str
    column: str
    device: str
    rows: range
    """The rows of the log that it touches."""


@dataclass(frozen=True)
class Log:
    """Simulated rows in time order. `pandas.DataFrame(log.table)` makes a frame of them."""

    table: dict[str, NDArray[Any]]
    """`time`, `device` if there are several, the readings, and `label` if there are faults."""
    faults: tuple[Fault, ...] = ()

    def __len__(self) -> int:
        return len(self.table["time"])

    @property
    def readings(self) -> dict[str, NDArray[Any]]:
        """The table without its label: what a detector may see."""
        return {name: cells for name, cells in self.table.items() if name != "label"}

    def messages(self) -> Iterator[dict[str, Any]]:
        """Each row as a device would send it: no label, ISO time, None for a missing value."""
        names = list(self.readings)
        return (dict(zip(names, row, strict=True)) for row in self._plain_rows(names))

    def write(self, path: str | os.PathLike[str]) -> Path:
        """Save as .csv or .jsonl, either with .gz."""
        name = Path(path).name.lower()
        suffix = Path(name.removesuffix(".gz")).suffix
        if suffix not in (".csv", ".jsonl", ""):
            raise ConfigError(f"cannot write a {suffix} file; name a .csv, .csv.gz or .jsonl file")
        names = list(self.table)
        rows = self._plain_rows(names)
        opener: Any = gzip.open if name.endswith(".gz") else open
        with replacing(path) as scratch, opener(scratch, "wt", newline="") as file:
            if suffix == ".jsonl":
                lines = (msgspec.json.encode(dict(zip(names, row, strict=True))) for row in rows)
                file.writelines(f"{line.decode()}\n" for line in lines)
            else:
                writer = csv.writer(file, lineterminator="\n")
                writer.writerow(names)
                writer.writerows(rows)
        return Path(path)

    def _plain_rows(self, names: list[str]) -> Iterator[tuple[Any, ...]]:
        for first in range(0, len(self), WEEK):
            columns = [_plain(self.table[name][first : first + WEEK]) for name in names]
            yield from zip(*columns, strict=True)


def simulate(
    rows: int = WEEK,
    *,
    seed: int = 0,
    scenarios: Sequence[str] = (),
    column: str | None = None,
    fault_rows: int | None = None,
    devices: int = 1,
    start: np.datetime64 = START,
) -> Log:
    """`rows` minutes of each of the stations `pump1`, `pump2` and so on. Clean by default.

    The log is cut into one part per scenario. Each fault starts in the second half of its part,
    on the next station in turn, in `column` or else in a random sensor, and lasts `fault_rows`
    or its usual length. Stations differ slightly, and each is the same station under any seed.
    """
    _check(rows, devices, seed, scenarios, column)
    times = start.astype("datetime64[s]") + np.arange(rows) * np.timedelta64(1, "m")
    stations = [_station(times, number, seed) for number in range(devices)]
    table = {"time": times.repeat(devices)}
    if devices > 1:
        table["device"] = np.tile([f"pump{number + 1}" for number in range(devices)], rows)
    for name in stations[0]:
        table[name] = np.stack([station[name] for station in stations], axis=1).ravel()

    random = np.random.default_rng(seed)
    faults = []
    for index, scenario in enumerate(scenarios):
        part = rows // len(scenarios)
        length = min(fault_rows or SCENARIOS[scenario], part // 3)
        first = index * part + part // 2 + int(random.integers(part // 8))
        number = index % devices
        touched = range(first * devices + number, (first + length) * devices, devices)
        sensor = column or str(random.choice(list(SENSORS)))
        faults.append(Fault(scenario, sensor, f"pump{number + 1}", touched))
        _inject(faults[-1], table[sensor], random)
    return labelled(table, faults)


def simulate_boiler(rows: int = WEEK, *, seed: int = 0, short_cycling: int | None = None) -> Log:
    """A boiler whose 40-minute cycle takes 4 minutes from row `short_cycling` on.

    The temperature keeps its mean and range, so only its rhythm gives the fault away.
    """
    random = np.random.default_rng(seed)
    touched = range(rows if short_cycling is None else short_cycling, rows)
    period = np.where(np.arange(rows) < touched.start, 40, 4) * (1 + 0.05 * wander(rows, random))
    phase = 2 * np.pi * (random.random() + np.cumsum(1 / period))
    table = {
        "time": START + np.arange(rows) * np.timedelta64(1, "m"),
        "temperature": (70 + 5 * np.sin(phase) + random.normal(0, 0.15, rows)).round(2),
    }
    faults = [Fault("short cycling", "temperature", "boiler", touched)] if touched else []
    return labelled(table, faults)


def _check(
    rows: int, devices: int, seed: int, scenarios: Sequence[str], column: str | None
) -> None:
    if unknown := set(scenarios) - SCENARIOS.keys():
        raise ConfigError(f"there is no scenario {min(unknown)!r}; use {', '.join(SCENARIOS)}")
    if column not in (None, *SENSORS):
        raise ConfigError(f"there is no sensor {column!r}; use {', '.join(SENSORS)}")
    check_size(rows, devices, seed, len(scenarios))


def check_size(rows: int, devices: int, seed: int, faults: int) -> None:
    if rows < (fewest := max(1, 20 * faults)):
        raise ConfigError(f"{rows} rows are too few; ask for at least {fewest}")
    if devices < 1 or seed < 0:
        raise ConfigError("devices must be 1 or more, and the seed 0 or more")
    if rows * devices > MAX_ROWS:
        raise ConfigError(
            f"{rows * devices:,} rows in all are too many; ask for {MAX_ROWS:,} at most"
        )


def _station(times: NDArray[np.datetime64], number: int, seed: int) -> dict[str, NDArray[Any]]:
    """A pump that fills a tank from the mains while a town drains it."""
    random = np.random.default_rng([seed, number + 1])
    size = 1 + 0.03 * np.sin(2.4 * number)
    rows = len(times) + _SETTLING_ROWS
    minutes = times[0].astype("datetime64[m]").astype(int) - _SETTLING_ROWS + np.arange(rows)
    angle = 2 * np.pi * (minutes % DAY) / DAY
    demand = 15 - 4.5 * np.cos(angle - 0.8) - 2.5 * np.cos(2 * angle - 1.0) + wander(rows, random)
    mains = 2.0 - 0.02 * (demand - 15)
    ambient = 18 - 3 * np.cos(angle - 0.9) + 0.5 * wander(rows, random)

    level, flow, running = _fill_tank(demand, size * (16.5 + 7.5 * mains), random.uniform(45, 75))
    current = running * (7.0 * size + 0.17 * flow)
    exact = {
        "flow": flow,
        "pressure": mains + running * (3.8 - 0.06 * flow),
        "current": current,
        "temperature": ambient + 2.2 * _lagged(current),
        "vibration": 0.2 + running * (5.4 - 0.1 * flow),
        "level": level,
    }
    columns: dict[str, NDArray[Any]] = {}
    for name, sensor in SENSORS.items():
        noise = random.normal(0, sensor.noise, rows) * (exact[name] != 0)  # meters rest at zero
        columns[name] = (exact[name] + noise).round(sensor.decimals)
    columns["pump"] = np.where(running, "ON", "OFF")
    columns["valve"] = np.where(flow > 0, "OPEN", "CLOSED")
    return {name: cells[_SETTLING_ROWS:] for name, cells in columns.items()}


def _fill_tank(demand: Floats, capacity: Floats, level: float) -> tuple[Floats, Floats, Mask]:
    """Level, flow and pump state under a controller that keeps the level between two marks."""
    levels, flows, running = [], [], []
    filling, since = False, _RUN_ON
    for drawn, supplied in zip(demand.tolist(), capacity.tolist(), strict=True):
        if level > _STOP_LEVEL if filling else level < _START_LEVEL:
            filling, since = not filling, 0
        flow = supplied - 0.05 * (level - 60) if filling and since >= _RUN_UP else 0.0
        level += (flow - drawn) * _LEVEL_PER_FLOW
        levels.append(level)
        flows.append(flow)
        running.append(filling or since < _RUN_ON)
        since += 1
    return np.array(levels), np.array(flows), np.array(running)


def _lagged(values: Floats) -> Floats:
    weights = np.exp(-np.arange(_SETTLING_ROWS) / _MOTOR_LAG)
    return np.convolve(values, weights / weights.sum())[: len(values)]


def wander(rows: int, random: np.random.Generator) -> Floats:
    """Noise of about unit size that changes over an hour."""
    knots = np.arange(0, rows + 60, 60)
    return np.asarray(np.interp(np.arange(rows), knots, random.normal(size=len(knots)).clip(-3, 3)))


def _inject(fault: Fault, values: Floats, random: np.random.Generator) -> None:
    sensor = SENSORS[fault.column]
    readings = values[fault.rows]
    match fault.scenario:
        case "spike":
            jump = random.uniform(0.5, 1) * sensor.span
            readings += -jump if random.random() < 0.5 and readings.min() > jump else jump
        case "drift":
            ramp = np.arange(1, len(readings) + 1) / len(readings)
            readings += sensor.span * ramp * (readings != 0)  # at rest, a meter still reads zero
        case "zero":
            readings[:] = 0
        case "frozen":
            readings[:] = readings[0]
        case "missing":
            readings[:] = np.nan
    values[fault.rows] = readings.round(sensor.decimals)


def labelled(table: dict[str, NDArray[Any]], faults: list[Fault]) -> Log:
    if faults:
        table["label"] = np.zeros(len(table["time"]), np.int8)
    for fault in faults:
        table["label"][fault.rows] = 1
    return Log(table, tuple(faults))


def _plain(cells: NDArray[Any]) -> Any:
    if cells.dtype.kind == "M":
        return np.datetime_as_string(cells, timezone="UTC").tolist()
    if cells.dtype.kind == "f":
        return np.where(np.isnan(cells), np.array(None), cells).tolist()
    return cells.tolist()
