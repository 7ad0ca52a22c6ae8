import gc
import json
import math
import subprocess
import sys
import tracemalloc

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.errors import ConfigError, PayloadError
from edgead.data.readings import Liveness, Reading
from edgead.data.schema import Column, Role, Schema
from edgead.payloads.decoder import MAX_CHANNELS, Decoder
from edgead.payloads.options import FeedOptions, Limits
from edgead.payloads.preset import Preset, builtin_presets
from tests.support.payloads import T, sample_messages

SAMPLES = list(sample_messages())


def read(topic, payload, topic_filter="#", decoder=None, **settings):
    """Decode twice, since a topic's later messages take a quicker way than its first."""
    decoder = decoder or Decoder(topic_filter, **settings)
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    first = decoder.decode(topic, body, False, T)
    assert decoder.decode(topic, body, False, T) == first
    return first


def reason(*args, **kwargs):
    with pytest.raises(PayloadError) as refusal:
        read(*args, **kwargs)
    return refusal.value.reason


@pytest.mark.parametrize(
    ("topic_filter", "topic", "device"),
    [
        ("plant/+/data", "plant/pump3/data", "pump3"),
        ("+/+/data", "north/pump3/data", "north/pump3"),
        ("plant/#", "plant/hall 2/pump3", "hall 2/pump3"),
        ("$share/g/plant/+/data", "plant/pump3/data", "pump3"),
        ("plant/pump3", "plant/pump3", "plant/pump3"),
        ("plant/+/data", "plant//data", "plant//data"),
        ("plant/+/status", "plant/pump3/status", "pump3"),
        ("works/sensor/+/state", "works/sensor/pump3/state", "pump3"),
    ],
)
def test_wildcards_name_the_device(topic_filter, topic, device):
    assert read(topic, {"a": 1, "b": 2}, topic_filter) == [Reading(device, None, {"a": 1, "b": 2})]


def test_a_template_overrules_the_wildcards():
    options = FeedOptions(device_name="{3} of {1}")
    assert read("north/x/pump3/data", {"a": 1}, options=options)[0].device == "pump3 of north"


def test_the_payload_names_the_device_only_where_the_topic_cannot():
    message = {"device": "pump3", "a": 1}
    assert read("plant/all", message, "plant/all") == [Reading("pump3", None, {"a": 1})]
    assert read("plant/all", message, "plant/+") == [Reading("all", None, message)]


@pytest.mark.parametrize(
    "stamp", [T, T * 1e3, int(T) * 10**9, str(int(T)), "2026-03-14T12:00:00+02:00"]
)
@pytest.mark.parametrize("key", ["time", "Timestamp", "ts"])
def test_usual_time_keys_and_units(key, stamp):
    assert read("a", {key: stamp, "x": 1}) == [Reading("a", T, {"x": 1})]


def test_the_models_time_columns_count_and_its_inputs_stay_values():
    columns = (Column("time", Role.MEASUREMENT),)
    schemas = [Schema(columns, time=("Taken",)), Schema(columns, time=("Day", "Hour"))]
    assert read("a", {"taken": T, "time": 7}, schemas=schemas) == [Reading("a", T, {"time": 7})]
    in_two = {"Day": "2026-03-14", "Hour": "10:00:00", "time": 7}
    assert read("a", in_two, schemas=schemas) == [Reading("a", T, {"time": 7}, local=True)]


@pytest.mark.parametrize(
    ("order", "stamp", "time"),
    [("mdy", "3/14/26 10:00 AM", T), (None, "14/03/2026 10:00", T), (None, "4/3/2026 10:00", None)],
)
@pytest.mark.parametrize("topic", ["a", "tele/a/SENSOR"])
def test_a_date_is_read_in_the_models_order_and_never_guessed(topic, order, stamp, time):
    found = read(topic, {"Time": stamp, "x": 1}, schemas=[Schema((), dates=order)])
    assert found == [Reading("a", time, {"x": 1}, local=time is not None)]


def test_nested_names_are_dotted():
    (reading,) = read("a", {"motor": {"amps": 2, "axis": [1, 2, 3]}, "log": ["a", "b", "c", "d"]})
    assert reading.values == {
        "motor.amps": 2,
        "motor.axis.0": 1,
        "motor.axis.1": 2,
        "motor.axis.2": 3,
    }


def test_an_array_of_objects_is_a_batch_in_time_order():
    batch = [{"ts": T + 1, "x": 2}, {"ts": T, "x": 1}]
    assert read("a", batch) == [Reading("a", T, {"x": 1}), Reading("a", T + 1, {"x": 2})]


@pytest.mark.parametrize(
    "payload",
    [
        b'{"x":nan,"s":"nan"}',
        b'{"x":-Infinity,"s":"nan"}',
        b'{"x":1e999,"s":"nan"}',
        b'\xef\xbb\xbf {"x":null,"s":"nan"}\r\n\0',
    ],
)
def test_json_as_firmware_writes_it(payload):
    assert read("a", payload)[0].values == {"x": None, "s": "nan"}


@pytest.mark.parametrize(
    ("payload", "value"),
    [(b"1,200", "1,200"), (b" -3\n", -3), (b"True", True), (b"unknown", None), (b'"idle"', "idle")],
)
def test_bare_values(payload, value):
    assert read("plant/pump3/x", payload, "plant/+/+") == [Reading("pump3", None, {"x": value})]


def test_a_nodes_liveness_and_values_name_the_same_device():
    decoder = Decoder("esphome/#")
    assert read("esphome/loft/sensor/t/state", b"3", decoder=decoder)[0].device == "loft"
    assert read("esphome/loft/status", b"offline", decoder=decoder) == [Liveness("loft", False)]


def test_a_status_that_is_not_about_liveness_is_a_value():
    assert read("pump3/status", b"running") == [Reading("pump3", None, {"status": "running"})]
    assert read("pump3/status", b"1") == [Reading("pump3", None, {"status": 1})]


def test_text_where_json_has_been_is_malformed():
    decoder = Decoder("plant/+/data")
    read("plant/a/data", {"x": 1}, decoder=decoder)
    assert reason("plant/a/data", b"oops", decoder=decoder) == "malformed"


def test_tasmotas_housekeeping_is_a_sign_of_life_and_its_switching_is_read_at_once():
    decoder = Decoder("#")
    assert read("tele/plug/STATE", {"Heap": 25}, decoder=decoder) == [Reading("plug", None, {})]
    assert read("stat/plug/POWER", b"ON", decoder=decoder) == [
        Reading("plug", None, {"POWER": "ON"})
    ]
    assert not decoder.refused


def test_a_bare_value_is_read_where_no_json_repeats_it():
    topic = "rtl_433/gw/devices/Acme/2/173/temperature_C"
    assert read(topic, b"-4.2") == [Reading("Acme/2/173", None, {"temperature_C": -4.2})]


@pytest.mark.parametrize(
    "topic",
    [
        "zigbee2mqtt/bridge/devices",
        "zigbee2mqtt/lamp/set/state",
        "zigbee2mqtt/lamp/get",
        "cmnd/plug/POWER",
        "stat/plug/RESULT",
        "node/debug",
        "node/switch/relay/command",
        "shellies/plug/relay/0/command",
        "shellies/announce",
        "shellyplus1-1/rpc",
        "v3/farm/devices/silo/down/push",
        "application/1/device/aa/event/join",
        "application/1/device/aa/command/down",
        "spBv1.0/works/NCMD/gw1",
        "spBv1.0/STATE/scada",
        "edgead/status/gw",
    ],
)
def test_commands_and_housekeeping_say_nothing(topic):
    assert read(topic, {"state": "ON", "x": 1}) == []


def test_own_output_is_never_read_whatever_the_dialect():
    options = FeedOptions(dialect="json")
    assert read("site/ad/alerts/a", {"score": 3}, options=options, own_prefix="site/ad") == []


def test_a_named_dialect_reads_topics_of_other_shapes():
    options = FeedOptions(dialect="zigbee2mqtt")
    message = {"power": 3, "linkquality": 9}
    assert read("home/plug", message, "home/#", options=options) == [
        Reading("plug", None, {"power": 3})
    ]
    assert read("home/plug/set", message, "home/#", options=options) == []


def test_a_users_preset():
    preset = msgspec.toml.decode(
        """
        name = "press"
        topics = ["works/{device}/cycle/{field}"]
        time = ["head.at"]
        values = ["body"]
        ignore = ["*.serial*"]
        """,
        type=Preset,
    )
    message = {"head": {"at": T}, "body": {"bar": 5, "serial_no": 9}}
    assert read("works/p7/cycle/ram", message, presets=[preset]) == [
        Reading("p7", T, {"ram.bar": 5})
    ]


def test_a_users_preset_is_known_by_its_marks_even_after_flat_messages():
    decoder = Decoder("#", presets=[Preset("meter", marks=("sn",), device=("sn",), ignore=("sn",))])
    read("a", {"x": 1}, decoder=decoder)
    assert read("a", {"sn": 7, "x": 1}, decoder=decoder) == [Reading("7", None, {"x": 1})]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Decoder("a/#/b"), "not a topic filter"),
        (lambda: Decoder("a+"), "not a topic filter"),
        (lambda: Decoder("#", FeedOptions(dialect="xml")), "use one of auto, json.*tasmota"),
        (lambda: Decoder("a/+", FeedOptions(device_name="{3}")), r"\{1\} to \{2\}"),
        (lambda: Preset("p", topics=("a/{name}",)), "neither"),
        (lambda: Preset("p", value_topics=("a/{device}",)), "needs a"),
    ],
)
def test_bad_settings_name_the_remedy(build, message):
    with pytest.raises(ConfigError, match=message):
        build()


@pytest.mark.parametrize(
    ("topic", "payload", "why"),
    [
        ("a", b'{"x":"' + b"y" * (1 << 20) + b'"}', "too_large"),
        ("a", b'{"x":' * 17 + b"1" + b"}" * 17, "too_deep"),
        ("a", [{"x": 1}] * 10_001, "too_large"),
        ("a", [{"n": "x", "v": 1}] * 10_001, "too_large"),
        ("a", b"m x=1\n" * 10_001, "too_large"),
        ("a", b"[" * 500_000, "too_deep"),
        ("a", {f"f{i}": 1 for i in range(2049)}, "too_many_fields"),
        ("a", b"m " + b",".join(b"f%d=1" % i for i in range(2049)), "too_many_fields"),
        ("a", {"k" * 257: 1}, "name_too_long"),
        ("d" * 257, {"x": 1}, "name_too_long"),
        ("a/" * 40, {"x": 1}, "name_too_long"),
        ("a", b"\xff\xfe", "malformed"),
        ("a", b'{"x":"\xff"}', "malformed"),
        ("a", b"[1,2]", "malformed"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("known", [False, True])
def test_refusals_are_counted_and_other_devices_carry_on(topic, payload, why, known):
    decoder = Decoder("#")
    if known:
        read("a", {"x": 1}, decoder=decoder)
    assert reason(topic, payload, decoder=decoder) == why
    assert decoder.refused == {why: 1}
    assert read("a", {"x": 1}, decoder=decoder) == [Reading("a", None, {"x": 1})]


def test_made_up_names_take_bounded_memory(monkeypatch):
    assert Limits().devices <= MAX_CHANNELS
    monkeypatch.setattr("edgead.payloads.decoder.MAX_CHANNELS", 50)
    decoder = Decoder("#", limits=Limits(devices=50))

    def flood(start):
        for number in range(start, start + 500):
            decoder.decode(f"zigbee2mqtt/d{number}", b'{"x":1}', False, T)
            decoder.decode(f"spBv1.0/g/NDATA/m{number}", b"\x18\x01", False, T)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    decoder.decode("spBv1.0/g/NBIRTH/n0", b"\x18\x00", False, T)
    tracemalloc.start()
    try:
        first = flood(0)
        assert flood(1000) - first < 30_000
    finally:
        tracemalloc.stop()
    assert decoder.decode("spBv1.0/g/NBIRTH/n1", b"\x18\x00", False, T)[0].online


def test_protobuf_loads_only_for_sparkplug():
    script = (
        "import sys; from edgead.payloads.decoder import Decoder; decoder = Decoder('#');"
        "decoder.decode('a', b'1', False, 0); assert decoder.revision == 0;"
        "assert 'google.protobuf' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
keys = st.sampled_from(
    sorted(
        {"n", "v", "vs", "t", "s", "bn", "bt", "bv", "state", "x"}.union(
            key
            for preset in builtin_presets()
            for path in (*preset.marks, *preset.time, *preset.values, *preset.device)
            for key in path.replace("|", ".").split(".")
        )
    )
)
any_json = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner, max_size=5)
)


def check_outcome(topic, payload, dialect="auto"):
    decoder = Decoder("#", FeedOptions(dialect=dialect))
    for _ in range(2):
        try:
            events = decoder.decode(topic, payload, False, T)
        except PayloadError as error:
            events = []
            assert decoder.refused[error.reason]  # noqa: PT017
        for event in events:
            assert event.device
            if isinstance(event, Reading):
                numbers = [v for v in (event.time, *event.values.values()) if isinstance(v, float)]
                assert all(map(math.isfinite, numbers))
                assert msgspec.json.decode(msgspec.json.encode(event), type=Reading).device


ONE_OF_EACH = list({sample[0].split("/")[0]: sample for sample in SAMPLES[::-1]}.values())


@pytest.mark.parametrize("sample", ONE_OF_EACH, ids=lambda sample: sample[0].split("/")[0])
@given(data=st.data())
def test_a_damaged_sample_gives_readings_or_a_typed_error(sample, data):
    topic, payload, _ = sample
    start = data.draw(st.integers(0, len(payload)))
    end = start + data.draw(st.integers(0, 8))
    check_outcome(topic, payload[:start] + data.draw(st.binary(max_size=6)) + payload[end:])


@given(st.sampled_from(SAMPLES), any_json)
def test_any_json_on_any_known_topic_gives_readings_or_a_typed_error(sample, document):
    check_outcome(sample[0], json.dumps(document).encode())


@pytest.mark.parametrize("dialect", ["auto", "senml", "influx", "telegraf", "thingsboard"])
@given(payload=st.binary() | any_json.map(lambda document: json.dumps(document).encode()))
def test_any_bytes_give_readings_or_a_typed_error(dialect, payload):
    check_outcome("plant/a", payload, dialect)
