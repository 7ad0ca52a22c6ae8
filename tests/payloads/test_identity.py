"""Two series are never merged, and one device is never split."""

import json

import pytest

from edgead.data.readings import Liveness, Reading
from edgead.data.schema import Column, Role, Schema
from edgead.payloads.decoder import Decoder
from tests.support.payloads import T


def send(decoder, topic, payload):
    body = payload if isinstance(payload, str) else json.dumps(payload)
    return decoder.decode(topic, body.encode(), False, T)


def heard(*messages, topic_filter="#", **settings):
    """The last value of each field, by device."""
    decoder, devices = Decoder(topic_filter, **settings), {}
    for message in messages:
        for reading in send(decoder, *message):
            devices.setdefault(reading.device, {}).update(reading.values)
    return devices


def line(measurement, tags, **fields):
    head = ",".join([measurement, *map("=".join, tags.items())])
    return f"{head} {','.join(f'{name}={value}' for name, value in fields.items())}"


def telegraf(measurement, tags, **fields):
    return {"name": measurement, "tags": tags, "fields": fields}


def model_of(*names):
    return [Schema(tuple(Column(name, Role.MEASUREMENT) for name in names))]


@pytest.mark.parametrize("point", [line, telegraf])
def test_measurements_with_one_field_name_stay_apart(point):
    mem, swap = (("plant/gw", point(m, {}, used=v)) for m, v in (("mem", 900), ("swap", 3)))
    expected = {"gw": {"used": 900, "swap.used": 3}}
    assert heard(mem, swap, mem, swap, topic_filter="plant/+") == expected
    trained = model_of("used", "swap.used")
    assert heard(swap, mem, topic_filter="plant/+", schemas=trained) == expected


def test_names_outlast_a_restart_and_do_not_depend_on_the_order_of_lines():
    before, after = Decoder("plant/+"), Decoder("plant/+")
    together = send(before, "plant/gw", "swap used=3\nmem used=900")
    assert [reading.values for reading in together] == [{"swap.used": 3}, {"mem.used": 900}]
    after.restore(before.snapshot())
    assert send(after, "plant/gw", "mem used=901")[0].values == {"mem.used": 901}


@pytest.mark.parametrize("point", [line, telegraf])
@pytest.mark.parametrize(
    ("topic", "tags", "devices"),
    [
        ("plant/1", [{"rack": "1", "slot": "2"}, {"rack": "2", "slot": "1"}], ["1/1/2", "1/2/1"]),
        ("plant/a", [{"by": "a", "to": "b"}, {"by": "b", "to": "a"}], ["a/b", "a/by=b/to=a"]),
        ("plant/a", [{"rack": "7"}, {"slot": "7"}], ["a/7", "a/slot=7"]),
    ],
)
def test_tags_that_differ_are_different_devices(point, topic, tags, devices):
    messages = [(topic, point("m", each, x=1)) for each in tags]
    assert list(heard(*messages, *messages, topic_filter="plant/+")) == devices


def test_senml_records_that_differ_only_by_unit():
    pack = [{"bn": "buoy:", "n": "s", "bu": "%RH", "v": 20}, {"n": "s", "u": "lat", "v": 60}]
    alone = [{"bn": "buoy:", "n": "s", "u": "%EL", "v": 98}, {"n": "t", "u": "Cel", "v": 4}]
    assert heard(("a", pack), ("a", alone)) == {
        "buoy": {"s.%RH": 20, "s.lat": 60, "s.%EL": 98, "t": 4}
    }


def test_esphome_components_are_fields_of_their_node():
    assert heard(
        ("node1/fan/vent/state", "ON"),
        ("node1/fan/vent/speed_level/state", "3"),
        ("node1/fan/vent/speed_level/command", "1"),
        ("node1/climate/hall/mode/state", "heat"),
        ("node1/climate/hall/current_temperature/state", "20.5"),
        ("node1/cover/gate/position/state", "40"),
        ("node1/light/lamp/state", {"state": "ON", "color": {"r": 255}}),
        ("node1/sensor/vent/state", "12"),
    ) == {
        "node1": {
            "vent": "ON",
            "vent.speed_level": 3,
            "hall.mode": "heat",
            "hall.current_temperature": 20.5,
            "gate.position": 40,
            "lamp.state": "ON",
            "lamp.color.r": 255,
            "sensor.vent": 12,
        }
    }


@pytest.mark.parametrize("base", ["homeassistant", "house"])
def test_statestream_is_one_device(base):
    topics = {
        "climate/hall/state": "heat",
        "climate/hall/temperature": "21",
        "climate/hall/hvac_action": '"heating"',
        "climate/hall/hvac_modes": ["off", "heat"],
        "climate/hall/friendly_name": '"Hall"',
        "climate/hall/last_changed": "2026-03-14T10:00:00+00:00",
        "input_number/limit/state": "4.0",
        "input_number/limit/max": "10",
        "sensor/rain/state": "",
        "sensor/rain/battery": "80",
        "sensor/rain/config": {"name": "Rain"},
    }
    assert heard(*((f"{base}/{topic}", payload) for topic, payload in topics.items())) == {
        base: {
            "hall": "heat",
            "hall.temperature": 21,
            "hall.hvac_action": "heating",
            "limit": 4,
            "rain": None,
            "rain.battery": 80,
        }
    }


def test_a_sites_own_topics_are_not_taken_for_attributes():
    messages = ("plant/sensor/pump3/flow", "4"), ("plant/climate/hall/co2", "600")
    assert heard(*messages, topic_filter="plant/+/+/+") == {
        "sensor/pump3": {"flow": 4},
        "climate/hall": {"co2": 600},
    }


def test_zigbee_endpoints_belong_to_their_device():
    whole = {"state_l1": "ON", "state_left": "OFF"}
    assert heard(
        ("zigbee2mqtt/relay", whole),
        ("zigbee2mqtt/relay/l1", {"state": "ON"}),
        ("zigbee2mqtt/relay/left", {"state": "OFF"}),
        ("zigbee2mqtt/relay/lamp", {"state": "ON"}),
        ("zigbee2mqtt/dimmer/l2", {"state": "ON"}),
    ) == {"relay": whole, "relay/lamp": {"state": "ON"}, "dimmer": {"l2.state": "ON"}}


def test_zigbee_with_a_topic_for_each_value():
    topics = {"power": "3", "humidity": "", "update-state": "idle", "device-model": "X1"}
    assert heard(*((f"zigbee2mqtt/plug/{name}", value) for name, value in topics.items())) == {
        "plug": {"power": 3, "humidity": None}
    }


def test_each_rtl_433_receiver_is_a_bridge_to_its_own_radios():
    decoder = Decoder("rtl_433/#")
    meter = {"model": "Meter", "id": 1, "frequency_Hz": 50.1, "freq": 433.9, "freq1": 433.8}
    assert send(decoder, "rtl_433/shed/events", meter) == [
        Reading("Meter/1", None, {"frequency_Hz": 50.1})
    ]
    send(decoder, "rtl_433/loft/devices/Acme/2/humidity", "60")
    for host, radio in ("shed", "Meter/1"), ("loft", "Acme/2"):
        assert send(decoder, f"rtl_433/{host}/availability", "offline") == [
            Liveness(f"rtl_433/{host}", False, (radio,))
        ]


def test_a_bare_none_is_a_state_where_the_model_has_it():
    schemas = [Schema((Column("alarm", Role.STATE, states=("None",)),))]
    assert heard(("p/alarm", "None"), ("p/flow", "None"), schemas=schemas) == {
        "p": {"alarm": "None", "flow": None}
    }
