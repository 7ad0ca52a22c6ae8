import re
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgead import _core
from edgead.data.errors import ModelError, PayloadError
from edgead.data.readings import Reading
from edgead.data.schema import Column, Role, Schema, Timing
from edgead.payloads.decoder import Decoder
from edgead.payloads.frames import c_header, cause_id, schema_id
from tests.support.firmware import STRICT_C, need, run

FLOW = Column("flow", Role.MEASUREMENT)
VALVE = Column("valve", Role.STATE, states=("CLOSED", "OPEN"))
LITRES = Column("litres", Role.COUNTER)
SCHEMA = Schema((FLOW, Column("rssi", Role.IGNORED), VALVE, Column("t", Role.MEASUREMENT), LITRES))


def pack(*values, schema=SCHEMA, time=None, device="pump1"):
    return _core.FrameNode(device, schema_id(schema), len(values)).pack_readings(values, time)


def decode(payload, schemas=(SCHEMA,)):
    (reading,) = Decoder("plant/+/data", schemas=schemas).decode("plant/x/data", payload, False, 0)
    return reading


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


def pack_by_the_page(schema, device, values, time):
    """A slow twin of the C packer, written from docs/frame.md."""
    name = device.encode()
    frame = struct.pack("<BBIHB", 0xFA, 0x11 if time else 0x10, schema, 0, len(name)) + name
    frame += struct.pack("<IH", *time) if time else b""
    types, body = 0, b""
    for column, value in enumerate(values):
        if value is not None:
            code, layout = {int: (1, "<H"), float: (2, "<f"), tuple: (3, "<iB")}[type(value)]
            types |= code << 2 * column
            body += struct.pack(layout, *(value if code == 3 else [value]))
    type_map = types.to_bytes((len(values) + 3) // 4, "little")
    return sealed(frame + bytes([len(values)]) + type_map + body)


cells = st.one_of(
    st.none(),
    st.integers(0, 0xFFFF),
    st.floats(width=32, allow_nan=False),
    st.tuples(st.integers(-(2**31), 2**31 - 1), st.integers(0, 9)),
)


@given(
    st.integers(0, 2**32 - 1),
    st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=8),
    st.lists(cells, max_size=20),
    st.none() | st.tuples(st.integers(0, 2**32 - 1), st.integers(0, 999)),
)
@example(1, "x" * 32, [(-1, 9)] * 255, (1, 2))
def test_the_library_follows_the_specification(schema, device, values, time):
    frame = pack_by_the_page(schema, device, values, time)
    assert _core.FrameNode(device, schema, len(values)).pack_readings(values, time) == frame
    expected = [
        float(str(np.float32(each)))
        if isinstance(each, float)
        else float(f"{each[0]}e-{each[1]}")
        if isinstance(each, tuple)
        else each
        for each in values
    ]
    seconds = time and time[0] + time[1] / 1000
    assert _core.unpack_readings(frame) == (schema, device, seconds, expected)


def test_the_frame_in_the_specification_is_still_read():
    page = (Path(__file__).parents[2] / "docs/frame.md").read_text()
    stored, on_the_line = (
        bytes.fromhex(each) for each in re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    )
    assert decode(stored) == Reading(
        "pump1", None, {"flow": 21.3, "valve": "OPEN", "litres": 1234.5}
    )
    assert _core.frame_to_wire(stored) == on_the_line


def test_a_frame_brings_its_device_its_time_and_the_columns_that_it_has():
    frame = pack(None, 0, 0.1, (2_000_000_001, 3), time=(1_800_000_000, 250), device="Süd/1")
    values = {"valve": "CLOSED", "t": 0.1, "litres": 2_000_000.001}
    assert decode(frame) == Reading("Süd/1", 1_800_000_000.25, values)


def test_a_state_beyond_the_models_is_unseen_not_misread():
    assert decode(pack(None, 2, None, None)).values == {"valve": "unknown state 2"}


@pytest.mark.parametrize(
    "columns",
    [
        (VALVE, FLOW),
        (Column("Flow rate", Role.MEASUREMENT), VALVE),
        (FLOW, Column("valve", Role.STATE, states=("OPEN", "CLOSED"))),
    ],
)
def test_a_frame_for_another_schema_is_refused_by_name(columns):
    ours, theirs = Schema((FLOW, VALVE)), Schema(columns)
    frame = pack(None, None, schema=theirs)
    names = f"'pump1'.*0x{schema_id(theirs):08X}.*0x{schema_id(ours):08X}.*--c-header"
    with pytest.raises(PayloadError, match=names) as refusal:
        decode(frame, [ours])
    assert refusal.value.reason == "unknown_schema"
    assert decode(frame, [ours, theirs]).device == "pump1"


def test_retraining_on_the_same_columns_keeps_the_schema_id():
    litres = Column("litres", Role.MEASUREMENT, reason="seldom rises", hold=9.0)
    retrained = Schema((FLOW, Column("id", Role.IGNORED), litres), Timing(1.0, 5.0), ("time",))
    assert schema_id(retrained) == schema_id(Schema((FLOW, LITRES)))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pack(1.0, 1, 1.0, 1.0)[:-1], "damaged or cut short"),
        (pack(1.0, 1, 1.0), "3 columns"),
        (pack(1, 1, 1.0, 1.0), "'flow' is a number"),
        (sealed(b"\xfa\x20 of a later version"), "another version"),
        (sealed(pack(1.0, 1, 1.0, 1.0)[:-4].replace(b"pump", b"\xffump")), "utf-8"),
        (_core.FrameNode("pump1", schema_id(SCHEMA)).pack_alert((1, 1, 1, 0, 2.0)), "an alert"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_unusable_frame_says_why(frame, message):
    with pytest.raises(PayloadError, match=message):
        decode(frame)


AWKWARD = [
    *("flow", "Flow", "flow 2", "flow_2", "flöw", "温度", "压力", "5", "-5", "+5", "__", "S"),
    *("*/ int x; /*", "a\n#error", "a\r#error", "end\\", "end??/", "a\u2028b", "\u202eevil", "\0"),
    *("x" * 300, "x" * 301, "a_b", "a", "b_c", "c"),
]


@settings(max_examples=15)
@given(st.lists(st.text(st.characters(codec="utf-8")), min_size=1, max_size=6, unique=True))
@example(AWKWARD)
def test_any_names_give_a_header_of_distinct_constants(tmp_path_factory, names):
    schema = Schema(tuple(Column(name, Role.STATE, states=tuple(names)) for name in names))
    header = c_header(schema)
    constants = re.findall(r"^#define (\w+) ", header, re.MULTILINE | re.ASCII)
    numbers = range(len(names))
    expected = [schema_id(schema), len(names), *numbers, *[*numbers] * len(names)]
    expected += map(cause_id, names)
    assert len({constant[:63] for constant in constants}) == len(expected)

    # The compiler must see each constant, at its value, and no other code.
    folder = tmp_path_factory.mktemp("header")
    (folder / "model.h").write_text(header, encoding="utf-8")
    (folder / "use.c").write_text(f'#include "model.h"\n{" ".join(constants)}\n')
    seen = run(need("cc"), *STRICT_C, "-E", "-P", folder / "use.c").split()
    assert [int(each.removesuffix("UL"), 0) for each in seen] == expected


def test_constants_read_like_their_columns():
    gear = Column("Getriebe Öl (°C)", Role.STATE, states=("-1", "1"))
    header = c_header(Schema((FLOW, Column("rssi", Role.IGNORED), gear)))
    assert "#define EDGEAD_COLUMN_GETRIEBE_OL_C 1 " in header
    assert "#define EDGEAD_STATE_GETRIEBE_OL_C_MINUS_1 0 " in header


def test_a_model_too_wide_for_a_frame_is_refused():
    wide = Schema(tuple(Column(f"s{n}", Role.MEASUREMENT) for n in range(256)))
    with pytest.raises(ModelError, match=r"256 columns.*255"):
        c_header(wide)
