"""Made-up traffic from a home: Zigbee2MQTT plugs and room sensors, and an ESPHome boiler."""

import json
import math

import numpy as np
import pandas as pd

from edgead.data.text import format_time
from edgead_export.equipment import simulate_equipment
from edgead_export.simulation import simulate, wander

PLUGS = ("cellar/sump pump", "freezer")
ROOMS = ("cold_room", "larder")
BOILER = "boiler-node"


def home_traffic(start, minutes, seed=0, faults=()):
    """Each message's time, topic and payload, in order. Devices in `faults` fail halfway."""
    random = np.random.default_rng(seed)
    kinds = {**dict.fromkeys(PLUGS, _plug), **dict.fromkeys(ROOMS, _room), BOILER: _boiler}
    messages = []
    for name, kind in kinds.items():
        broken = range(minutes // 2, minutes // 2 + 30) if name in faults else ()
        messages += kind(name, start + random.uniform(0, 60), minutes, broken, random)
    return sorted(messages)


def mixed_home(start, days, dead_from, seed=0):
    """Rooms that report on change, a door, a pump, and a fridge on a plug that dies on that day."""
    random, rows, messages = np.random.default_rng(seed), days * 1440, []
    fridge = simulate_equipment(
        "fridge", rows, fault="dead compressor", fault_row=int(dead_from * 1440)
    )
    for minute, watts in enumerate(fridge.readings["power"].tolist()):
        volts = round(random.normal(230, 1), 1)
        messages.append(_zigbee("fridge", start + 60 * minute, random, power=watts, voltage=volts))
    pump = pd.DataFrame(simulate(rows).readings).to_dict("records")
    for minute, row in enumerate(pump):
        time = start + 60 * minute + 7
        messages.append((time, "plant/pump/data", json.dumps(row | {"time": format_time(time)})))
    for room in ROOMS:
        told, swings = 0.0, np.sin(np.arange(rows) * 2 * np.pi / 1440) + wander(rows, random) / 4
        for minute, swing in enumerate(swings.tolist()):
            if abs(swing - told) >= 0.1:
                climate = {
                    "temperature": round(20 + (told := swing), 1),
                    "humidity": round(50 - 3 * swing),
                }
                messages.append(_zigbee(room, start + 60 * minute + 20, random, **climate))
    for opened in np.sort(random.uniform(7, 22, (days, 12)) + 24 * np.arange(days)[:, None], None):
        for delay, is_shut in ((0, False), (random.uniform(5, 40), True)):
            messages.append(_zigbee("door", start + 3600 * opened + delay, random, contact=is_shut))
    return sorted(messages)


def _zigbee(name, time, random, **values):
    extras = {"linkquality": int(random.integers(60, 140)), "last_seen": format_time(time)}
    return time, f"zigbee2mqtt/{name}", json.dumps(values | extras)


def _plug(name, start, minutes, broken, random):
    energy = random.uniform(10, 90)
    for minute in range(minutes):
        voltage, current = random.normal(230, 1), random.normal(1.8, 0.03)
        current *= 3 if minute in broken else 1
        energy += voltage * current / 60_000
        yield _zigbee(
            name,
            start + 60 * minute + random.uniform(0, 1),
            random,
            voltage=round(voltage, 1),
            current=round(current, 2),
            power=round(voltage * current),
            energy=round(energy, 3),
            update={"state": "idle"},
        )


def _room(name, start, minutes, broken, random):
    for minute in range(0, minutes, 2):
        swing = math.sin(minute / 20)
        yield _zigbee(
            name,
            start + 60 * minute + random.uniform(0, 1),
            random,
            temperature=round(random.normal(4 + swing / 2 + 9 * (minute in broken), 0.05), 2),
            humidity=round(random.normal(70 - 2 * swing, 0.3), 1),
        )


def _boiler(name, start, minutes, broken, random):
    """Two sensors each minute, one every third, and a burner that speaks only when it switches."""
    flow, burning, switch_at = 60.0, False, 0
    for minute in range(minutes):
        time = start + 60 * minute
        if minute == switch_at:
            burning, switch_at = not burning, minute + int(random.integers(4, 25))
            yield time - 0.5, f"{name}/binary_sensor/burner/state", "ON" if burning else "OFF"
        flow += ((64 if burning else 56) - flow) / 5
        values = {
            "flow_temp": random.normal(flow, 0.1),
            "return_temp": random.normal(flow - (40 if minute in broken else 12), 0.1),
        }
        if minute % 3 == 0:
            values["pressure"] = random.normal(1.5, 0.02)
        for delay, (sensor, value) in enumerate(values.items()):
            text = "nan" if random.random() < 0.002 else f"{value:.2f}"
            yield time + delay + random.uniform(0, 0.1), f"{name}/sensor/{sensor}/state", text
