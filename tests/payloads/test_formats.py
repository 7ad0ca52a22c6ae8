"""SenML, line protocol and Sparkplug B, beyond what the samples show."""

import gzip
import json
import struct
import zlib
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from hypothesis import given
from hypothesis import strategies as st

from edgead.data.errors import DataError, PayloadError
from edgead.data.readings import Liveness, Reading
from edgead.mqtt.topics import overlap
from edgead.payloads.decoder import Decoder
from edgead.payloads.options import Limits
from edgead.payloads.sparkplug_pb2 import Payload
from tests.support.payloads import T, sample_messages

STORED = Path(__file__).parents[1] / "samples" / "decoder-v1.msgpack"
numbers = st.floats(-1e9, 1e9)


def read(payload, topic_filter="plant/+"):
    body = payload if isinstance(payload, str) else json.dumps(payload)
    return Decoder(topic_filter).decode("plant/gw", body.encode(), False, T)


@pytest.mark.parametrize(
    ("names", "device", "field"),
    [
        ({"n": "temp"}, "gw", "temp"),
        ({"n": "urn:dev:ow:10e2:temp"}, "urn:dev:ow:10e2", "temp"),
        ({"bn": "boiler/temp"}, "boiler", "temp"),
        ({"bn": "boiler", "n": "/3303/0/5700"}, "boiler", "3303/0/5700"),
    ],
)
def test_senml_names(names, device, field):
    assert read([{**names, "v": 1}]) == [Reading(device, None, {field: 1})]


@pytest.mark.parametrize("extra", [{"bver": 11}, {"scale_": 2}, {"v": "1"}])
def test_senml_that_may_not_be_used_is_refused(extra):
    with pytest.raises(PayloadError, match="SenML"):
        read([{"n": "a", "v": 1, **extra}])


@given(numbers, numbers, st.lists(st.tuples(numbers, numbers), min_size=1, max_size=9))
def test_senml_base_fields_carry_forward(base_value, base_sum, records):
    pack = [{"n": "x", "t": t, "v": v, "s": s} for t, (v, s) in enumerate(records)]
    assert read([{"bn": "d:", "bt": T, "bv": base_value, "bs": base_sum}, *pack]) == [
        Reading("d", T + t, {"x": base_value + v, "x.sum": base_sum + s})
        for t, (v, s) in enumerate(records)
    ]


def test_line_protocol_comments_blank_lines_and_precisions():
    lines = f"# note\r\n\r\nm a=1u {T:.0f}\r\nm a=T {T:.0f}000\n"
    assert read(lines) == [Reading("gw", T, {"a": 1}), Reading("gw", T, {"a": True})]


def test_line_protocol_names():
    assert read("m,b=2,a=1 x=1", "plant/gw")[0].device == "m/1/2"
    assert read("m,unit=gw x=1")[0].device == "gw"
    assert read("temp,room=loft value=3", "plant/gw") == [Reading("loft", None, {"temp": 3})]


@pytest.mark.parametrize("line", ["m a=1,", "m a=1 soon", "m a=yes", 'm a=1,b="open', "m a=1.5i"])
def test_broken_line_protocol_is_refused(line):
    with pytest.raises(PayloadError, match="line protocol"):
        read(line)


names = st.text("ab ,=é", min_size=1, max_size=5)
field_values = (
    st.booleans() | st.integers(-(2**63), 2**63) | numbers | st.text('ab ,="\\', max_size=6)
)


@given(names, st.dictionaries(names, field_values, min_size=1, max_size=4))
def test_line_protocol_round_trip(tag, fields):
    def name(text):
        return "".join(f"\\{c}" if c in ",= " else c for c in text)

    def value(it):
        if isinstance(it, str):
            return '"{}"'.format(it.replace("\\", "\\\\").replace('"', '\\"'))
        return f"{it}i" if type(it) is int else str(it)

    pairs = ",".join(f"{name(key)}={value(it)}" for key, it in fields.items())
    assert read(f"m,k={name(tag)} {pairs} {T:.0f}000000000") == [Reading(f"gw/{tag}", T, fields)]


class Node:
    """An edge node that talks straight to a decoder."""

    def __init__(self, **settings):
        self.decoder = Decoder("spBv1.0/#", **settings)
        self.sequence = 0

    def send(self, kind, *metrics, device="", now=T):
        message = Payload(timestamp=int(T * 1000), seq=self.sequence % 256, metrics=metrics)
        self.sequence += 1
        topic = f"spBv1.0/g/{kind}/n/{device}".rstrip("/")
        return self.decoder.decode(topic, message.SerializeToString(), False, now)


def session(number):
    return {"name": b"bdSeq", "datatype": 4, "long_value": number}


@given(st.data(), st.integers(1, 4), st.booleans())
def test_sparkplug_signed_integers_in_either_width(data, datatype, extended):
    bits = 4 << datatype
    value = data.draw(st.integers(-(1 << bits - 1), (1 << bits - 1) - 1))
    field, width = ("long_value", 64) if bits == 64 else ("int_value", 32 if extended else bits)
    node = Node()
    node.send("NBIRTH", {"name": b"x", "alias": 0, "datatype": datatype})
    assert node.send("NDATA", {"alias": 0, field: value % (1 << width)}) == [
        Reading("g/n", T, {"x": value})
    ]


def test_sparkplug_unsigned_text_templates_and_dates():
    member = {"name": b"Amps", "datatype": 10, "double_value": 2.5}
    _, reading = Node().send(
        "NBIRTH",
        {"name": b"count", "datatype": 7, "int_value": 2**32 - 1},
        {"name": b"mode", "datatype": 12, "string_value": b"auto"},
        {"name": b"since", "datatype": 13, "long_value": 1},
        {"name": b"Motor", "datatype": 19, "template_value": {"metrics": [member]}},
        {"name": b"Kind", "template_value": {"metrics": [member], "is_definition": True}},
    )
    assert reading.values == {"count": 2**32 - 1, "mode": "auto", "Motor/Amps": 2.5}


def test_sparkplug_data_without_a_birth_asks_for_one_only_if_allowed_and_not_too_often():
    asked = []
    for node in Node(), Node(rebirth=lambda *request: asked.append(request)):
        for now in T, T + 1, T + 60:
            with pytest.raises(PayloadError, match="born again"):
                node.send("DDATA", {"alias": 1, "int_value": 3}, device="d", now=now)
        assert node.decoder.refused == {"no_birth": 3}
    assert [topic for topic, _ in asked] == ["spBv1.0/g/NCMD/n"] * 2
    (metric,) = Payload.FromString(asked[0][1]).metrics
    assert (metric.name, metric.datatype, metric.boolean_value) == (
        b"Node Control/Rebirth",
        11,
        True,
    )


def test_sparkplug_asks_for_a_rebirth_after_a_lost_message_but_not_at_the_wrap():
    asked = []
    node = Node(rebirth=lambda *request: asked.append(request))
    node.send("NBIRTH")
    for _ in range(300):
        node.send("NDATA")
    assert not asked
    node.sequence += 1
    node.send("NDATA")
    assert len(asked) == 1


def test_sparkplug_deaths():
    node = Node()
    node.send("NBIRTH", session(4))
    node.send("DBIRTH", device="d")
    assert node.send("DDEATH", device="d") == [Liveness("g/n/d", False)]
    assert node.send("NDEATH", session(3)) == []
    assert node.send("NDEATH", session(4)) == [Liveness("g/n", False, ("g/n/d",))]


def test_sparkplug_births_are_limited_but_known_devices_are_born_again():
    node = Node(limits=Limits(devices=1))
    node.send("DBIRTH", device="a")
    with pytest.raises(PayloadError, match="too many"):
        node.send("DBIRTH", device="b")
    assert node.send("DBIRTH", device="a") == [Liveness("g/n/a", True)]


def test_births_and_a_bridges_devices_outlast_a_restart():
    node_birth, device_birth, data, *_ = (m for m in sample_messages() if m[0].startswith("spB"))
    before = Decoder("#")
    before.decode(*node_birth, T)
    before.decode(*device_birth, T)
    before.decode("zigbee2mqtt/plug", b'{"power":1}', False, T)
    assert before.revision == 3
    for snapshot in before.snapshot(), STORED.read_bytes():
        after = Decoder("#")
        after.restore(snapshot)
        assert after.decode(*data, T)[0].values == {"Air/Temp": -21}
        assert after.decode("zigbee2mqtt/bridge/state", b"offline", True, T)[0].covers == ("plug",)
    with pytest.raises(DataError, match="damaged"):
        after.restore(snapshot[:-3])


def test_a_program_can_load_its_own_sparkplug_schema_too():
    """Generated modules share one pool, which refuses a second file or message of a name."""
    usual = FileDescriptorProto(name="sparkplug_b.proto", package="org.eclipse.tahu.protobuf")
    bare = FileDescriptorProto(name="sparkplug.proto")
    for file in (usual, bare):
        for name in ("Payload", "Metric", "Template"):
            file.message_type.add(name=name)
        descriptor_pool.Default().AddSerializedFile(file.SerializeToString())
    assert Node().send("NBIRTH")[0].online


def feed(*filters):
    """What sends a node's numbered messages through those filters, and the commands sent back."""
    asked, decoders = [], []
    for each in filters:
        beside = decoders[0] if decoders else None
        decoders.append(Decoder(each, rebirth=lambda *ask: asked.append(ask), beside=beside))

    def send(number, topic, *metrics):
        payload = Payload(seq=number, metrics=metrics).SerializeToString()
        pairs = zip(filters, decoders, strict=True)
        decoder = next(each for topic_filter, each in pairs if overlap(topic_filter, topic))
        return decoder.decode(topic, payload, False, T)

    return send, asked


@pytest.mark.parametrize(
    ("filters", "commands"),
    [
        (["spBv1.0/g/+/n/d"], 0),
        (["spBv1.0/g/+/n/+"], 0),
        (["spBv1.0/+/DBIRTH/#", "spBv1.0/+/DDATA/#"], 0),
        (["spBv1.0/g/+/n", "spBv1.0/g/+/n/+"], 1),
        (["spBv1.0/g/+/n/#"], 1),
    ],
)
def test_sparkplug_filters_share_births_and_see_a_gap_only_if_they_hear_all(filters, commands):
    send, asked = feed(*filters)
    send(1, "spBv1.0/g/DBIRTH/n/d", {"name": b"x", "alias": 1, "datatype": 3})
    assert send(5, "spBv1.0/g/DDATA/n/d", {"alias": 1, "int_value": 7})[0].values == {"x": 7}
    assert len(asked) == commands


def test_sparkplug_asks_for_no_birth_that_it_would_not_hear():
    send, asked = feed("spBv1.0/+/DDATA/#")
    with pytest.raises(PayloadError, match="born again"):
        send(1, "spBv1.0/g/DDATA/n/d", {"alias": 1, "int_value": 7})
    assert not asked


@pytest.mark.parametrize(
    ("quality", "value"), [(192, 2.5), (0, None), (500, None), (0x8000_0204, None), (64, 2.5)]
)
def test_sparkplug_quality(quality, value):
    properties = {"keys": [b"engUnit", b"Quality"], "values": [{}, {"int_value": quality}]}
    metric = {"name": b"x", "datatype": 10, "double_value": 2.5, "properties": properties}
    assert Node().send("NDATA", metric)[0].values == {"x": value}


def test_sparkplug_arrays_are_read_and_other_contents_counted():
    node = Node()
    (reading,) = node.send(
        "NDATA",
        {"name": b"axis", "datatype": 23, "bytes_value": struct.pack("<2h", -3, 4)},
        {"name": b"vib", "datatype": 31, "bytes_value": struct.pack("<4d", 2, -2, 2, -2)},
        {"name": b"on", "datatype": 32, "bytes_value": b"\x02\0\0\0\x40"},
    )
    assert reading.values == {
        "axis.0": -3,
        "axis.1": 4,
        "vib.rms": 2,
        "vib.peak": 2,
        "on.0": False,
        "on.1": True,
    }
    assert not node.decoder.refused
    assert node.send("NDATA", {"name": b"log", "datatype": 16, "dataset_value": b"\x08\x01"}) == []
    assert node.decoder.refused == {"undecoded": 1}


@pytest.mark.parametrize("compress", [gzip.compress, zlib.compress])
def test_sparkplug_compressed_payloads(compress):
    def decode(body):
        payload = Payload(uuid=b"SPBV1.0_COMPRESSED", body=body).SerializeToString()
        return Decoder("#").decode("spBv1.0/g/NDATA/n", payload, False, T)

    inner = Payload(metrics=[{"name": b"x", "double_value": 2.5}]).SerializeToString()
    assert decode(compress(inner)) == [Reading("g/n", None, {"x": 2.5})]
    with pytest.raises(PayloadError, match="cut short"):
        decode(compress(inner)[:-6])
    with pytest.raises(PayloadError, match="unpacks to over"):
        decode(compress(bytes(2 << 20)))
