"""Every line of the sample payloads reads as its note says, in one session under the filter `#`."""

import math

import pytest

from edgead.align.clock import DeviceClock
from edgead.data.errors import PayloadError
from edgead.data.readings import Liveness, Reading
from edgead.data.rows import ColumnEncoder
from edgead.data.schema import Column, Role
from edgead.payloads.decoder import Decoder
from tests.support.payloads import T, sample_messages

LOCAL = T + 3600
PLUG, PLUS, FREEZER = "shellyplug-s-A1B2C3", "shellyplus1pm-0a1b2c3d4e5f", "works/gw1/freezer"

EXPECTED = {
    1: [
        Reading(
            "cellar/sump pump",
            None,
            {"current": 1.92, "energy": 84.31, "power": 412, "state": "ON", "voltage": 231},
        )
    ],
    2: [
        Reading(
            "cold_room", T, {"battery": 91, "contact": False, "humidity": None, "temperature": 3.8}
        )
    ],
    3: [Liveness("cold_room", False, retained=True)],
    4: [Liveness("zigbee2mqtt/bridge", False, ("cellar/sump pump", "cold_room"), retained=True)],
    5: [],
    6: [
        Reading(
            "chiller2",
            LOCAL,
            {
                "DS18B20-1.Temperature": 6.4,
                "AM2301.Temperature": None,
                "AM2301.Humidity": None,
                "ENERGY.Total": 412.337,
                "ENERGY.Today": 1.204,
                "ENERGY.Power.0": 640,
                "ENERGY.Power.1": 0,
                "ENERGY.Voltage": 229,
                "ENERGY.Current.0": 2.91,
                "ENERGY.Current.1": 0,
            },
            local=True,
        )
    ],
    7: [Reading("chiller2", 41, {"DS18B20-1.Temperature": 85}, local=True)],
    8: [Reading("chiller3", LOCAL, {"POWER": "ON"}, local=True)],
    9: [Liveness("chiller2", False, retained=True)],
    10: [Reading("boiler-node", None, {"flow_temp": 61.3}, retained=True)],
    11: [Reading("boiler-node", None, {"flow_temp": None})],
    12: [Reading("boiler-node", None, {"flow_temp": None})],
    13: [Reading("boiler-node", None, {"burner": "ON"})],
    14: [Liveness("boiler-node", False, retained=True)],
    15: [Reading(PLUG, None, {"relay.0": "on"})],
    16: [Reading(PLUG, None, {"relay.0.energy": 918244})],
    17: [Liveness(PLUG, False)],
    18: [Reading(PLUS, T + 0.25, {"switch:0.apower": 73.4})],
    19: [
        Reading(
            PLUS,
            None,
            {
                "switch:0.output": True,
                "switch:0.apower": 73.4,
                "switch:0.voltage": 230.8,
                "switch:0.aenergy.total": 5120.44,
                "switch:0.temperature.tC": 40,
            },
        )
    ],
    20: [Reading("silo-7", T + 0.123456, {"temp": 14.3, "level": 62})],
    21: [Reading("silo-7", T + 1200.5, {})],
    22: [Reading("tank-3", T + 0.123456, {"level_cm": 380, "valve": "open"})],
    23: [Reading("tank-3", None, {"level_cm": 379})],
    24: [
        Reading("press4", T, {"oil": 48.5, "guard": True, "mode": "auto"}),
        Reading("press5", T, {"oil": 47.5}),
        Reading("press4", T + 10, {"oil": 48.9}),
    ],
    25: [
        Reading("meter9", T - 30, {"power": 1500}),
        Reading("meter9", None, {"power.sum": 8123400}),
    ],
    26: [Liveness("works/gw1", True, ())],
    27: [
        Liveness(FREEZER, True),
        Reading(FREEZER, T, {"Motor/Amps": 4.5, "Air/Temp": -18, "Running": True}),
    ],
    28: [Reading(FREEZER, T + 5, {"Air/Temp": -21})],
    29: [Reading(FREEZER, T + 9, {"Motor/Amps": None})],
    30: [Liveness("works/gw1", False, (FREEZER,))],
    31: [Reading("telegraf/gw1/modbus/pump1", T, {"rpm": 1480, "bar": 5.2})],
    32: [
        Reading("telegraf/gw1/modbus/pump1", T + 1, {"rpm": 1481}),
        Reading("telegraf/gw1/modbus/pump2", T + 1, {"rpm": 0}),
    ],
    33: [
        Reading(
            "telegraf/gw1/oven/hall B/o1",
            T,
            {"temp": 181.5, "cycles": 9042, "door": False, "step": "heat, stage 2"},
        ),
        Reading("telegraf/gw1/oven/hall B/o2", None, {"temp": 179}),
    ],
    34: [
        Reading(
            "Acme-TH2/2/173",
            LOCAL,
            {"battery_ok": 1, "temperature_C": -4.2, "humidity": 81},
            local=True,
        )
    ],
    35: [],
    36: [
        Reading("AHU 1", T, {"supply": "18.1"}),
        Reading("AHU 2", T, {"supply": 19.4}),
        Reading("AHU 1", T + 60, {"supply": 17.9, "fan": True}),
    ],
    37: [Liveness("AHU 2", False)],
    38: [Reading("ha", None, {"loft_temp": None})],
    39: [
        Reading(
            "site/press/7",
            T,
            {
                "temp": "21,5",
                "flow": None,
                "bar": "5.20",
                "vib.rms": pytest.approx(math.sqrt((0.02**2 + 0.11**2 + 0.07**2 + 0.01**2) / 4)),
                "vib.peak": 0.11,
            },
        )
    ],
    40: "malformed",
    41: "empty",
    42: [],
    43: [],
}


@pytest.fixture(scope="module")
def session():
    decoder, outcomes = Decoder("#"), {}
    for number, message in enumerate(sample_messages(), 1):
        try:
            outcomes[number] = decoder.decode(*message, T)
        except PayloadError as error:
            outcomes[number] = error.reason
    return decoder, outcomes


@pytest.mark.parametrize("line", range(1, len(list(sample_messages())) + 1))
def test_line_reads_as_its_note_says(session, line):
    assert session[1][line] == EXPECTED[line]


def test_what_was_unusable_is_counted(session):
    assert session[0].refused == {"undecoded": 1, "malformed": 1, "empty": 1}


@pytest.mark.parametrize("line", [6, 7, 8, 34])
def test_local_and_unset_clocks_are_placed_in_utc(session, line):
    (reading,) = session[1][line]
    assert DeviceClock().place(reading.time, T + 0.4, reading.local) == pytest.approx(T, abs=0.5)


def test_numbers_sent_as_text_reach_the_model_as_numbers(session):
    encode = ColumnEncoder(Column("x", Role.MEASUREMENT)).encode
    press, handler = session[1][39][0].values, session[1][36][0].values
    assert [encode(press["temp"]), encode(press["bar"]), encode(handler["supply"])] == [
        21.5,
        5.2,
        18.1,
    ]
