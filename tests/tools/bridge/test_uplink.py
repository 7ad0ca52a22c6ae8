import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edgead import _core
from edgead.data.errors import ConfigError
from edgead.tools.bridge.splitter import MAX_LINE_BYTES
from edgead.tools.bridge.uplink import MAX_DEVICES, Uplink
from tests.support.firmware import ESP32_BOOT

wire = _core.frame_to_wire
rows = st.lists(st.none() | st.integers(0, 13) | st.floats(width=32), max_size=16)


def uplink(columns=None):
    return Uplink("plant/{device}/data", "tty", columns)


def frames(count, values=(1.5,), device="pump1"):
    node = _core.FrameNode(device, 7, len(values))
    return [node.pack_readings(values) for _ in range(count)]


def forwarded(data, link=None):
    return [each.payload for each in (link or uplink()).feed(data)]


def printed(text, columns=None):
    """The readings in what a sketch prints some time after the port was opened."""
    link = uplink(columns)
    link.silence()
    return [json.loads(each.payload) for each in link.feed(text) + link.silence()]


def flips(data):
    for bit in range(8 * len(data)):
        yield (int.from_bytes(data) ^ 1 << bit).to_bytes(len(data))


@settings(max_examples=30)
@given(rows)
@example([0.1] * 70)  # longer than one COBS block
def test_every_bit_error_and_truncation_is_refused_and_the_next_frame_is_read(values):
    first, second = frames(2, values)
    sent = wire(first)
    assert forwarded(sent + wire(second)) == [first, second]
    # Without its closing zero alone a frame is whole, and the next one's opening zero ends it.
    cut = [*(sent[:end] for end in range(len(sent) - 1)), *(sent[n:] for n in range(2, len(sent)))]
    for damaged in (*flips(sent), *cut):
        assert forwarded(damaged + wire(second)) == [second]
    for payload in (*flips(first), *(first[:end] for end in range(len(first)))):
        with pytest.raises(ValueError, match="damaged"):
            _core.unpack_readings(payload)


@given(st.binary(max_size=600))
@example(b"\x01" * 254)
@example(b"\x01" * 254 + b"\0")
@example(b"\x01" * 508)
def test_cobs_hides_zeros_and_loses_nothing(data):
    inside = wire(data)[1:-1]
    assert 0 not in inside
    assert _core.frame_from_wire(inside) == data


@given(st.lists(st.tuples(st.binary(max_size=30), rows), max_size=5), st.integers(1, 40))
def test_noise_loses_no_frame_however_the_bytes_arrive(parts, step):
    sent = [frames(1, values, f"d{n}")[0] for n, (_, values) in enumerate(parts)]
    data = ESP32_BOOT + b"".join(
        noise + wire(frame) + b'{"a":1}\r\n' for (noise, _), frame in zip(parts, sent, strict=True)
    )
    link = uplink()
    piecemeal = [p for at in range(0, len(data), step) for p in forwarded(data[at:][:step], link)]
    assert piecemeal == forwarded(data) == [p for frame in sent for p in (frame, b'{"a":1}')]


def test_gaps_repeats_and_restarts_are_counted_by_device():
    one, other = frames(9), frames(3, device="pump/2")
    link = uplink()
    sent = [one[1], other[0], one[2], one[2], one[5], other[1], one[7], one[0], one[1]]
    topics = {each.sender.topic for each in link.feed(b"".join(map(wire, sent)))}
    assert topics == {"plant/pump1/data", "plant/pump%2F2/data"}
    counts = {"frames": 8, "repeated frames": 1, "gaps": 2, "lost frames": 3, "restarts": 1}
    assert link.counts == counts


def test_the_sequence_wraps_without_a_gap():
    sent = frames(65_539, ())
    link = uplink()
    link.feed(b"".join(map(wire, sent[65_534:65_537])))
    assert link.counts == {"frames": 3}
    link.feed(wire(sent[65_538]))
    assert link.counts["lost frames"] == 1


def test_an_echoed_alert_is_not_published():
    assert forwarded(wire(_core.FrameNode("pump1", 7).pack_alert((1, 1, 1, 0, 2.0)))) == []


def test_devices_are_limited_and_known_ones_go_on():
    link = uplink()
    link.feed(b"".join(wire(frames(1, device=f"d{n}")[0]) for n in range(MAX_DEVICES + 5)))
    assert len(link.senders) == link.counts["frames"] == MAX_DEVICES
    assert forwarded(wire(frames(2, device="d0")[1]), link)


@pytest.mark.parametrize(
    "text",
    [
        b"temp,soil\n21.5,40\n22,nan\n",
        b"temp, soil\r\n21.5, 40\r\n\r\n22,\r\n",
        b"temp,soil,\r21.5,40,\r22,nan,\r",
        b"temp;soil\n21,5;40\n22;nan\n",
        b"temp\tsoil\n21.5\t40\n22\t\n",
        b'"temp","soil"\n21.5,"40"\n22,""\n',
        b"temp:21.5,soil:40\ntemp:22\tsoil:nan\n",
        b'{"temp":21.5,"soil":40}\n{"temp":2\n{"temp":22,"soil":null}\n',
        b"Booting, please wait\ntemp,soil\nSensor ready, starting\n21.5,40\n22,nan\n",
        b"temp,soil\n21.5,40\nError,retrying\nRetry, 3\nWaiting\n5\n1,2,3\n22,nan\n",
        b"temp,soil\n21.5,40\n2\x001.5,40\n2\xf11.5,40\n22,nan\n",
        b"temp,soil\n21.5,40\n" + ESP32_BOOT + b"soil,temp\nnan,22\n",
        b"temp,soil\n21.5,40\n1," + b"1" * MAX_LINE_BYTES + b"\n22,nan\n",
    ],
    ids=lambda text: repr(text[:60]),
)
@pytest.mark.parametrize("boot", [b"", ESP32_BOOT], ids=["", "boot"])
def test_lines_as_sketches_print_them(boot, text):
    assert printed(boot + text) == [{"temp": 21.5, "soil": 40}, {"temp": 22, "soil": None}]


def test_an_empty_last_cell_is_missing_even_in_the_first_row():
    assert printed(b"temp,soil\n22,\n") == [{"temp": 22, "soil": None}]


def test_after_a_replug_the_names_last_until_another_sketch_prints_its_own():
    link = uplink()
    for text, last in [(b"a,b\n1,2\n", "b"), (b"\n1,2\n", "b"), (b"c,d\n1,2\n", "d")]:
        link.restart()
        assert json.loads(*forwarded(text, link))[last] == 2


def test_json_is_passed_on_as_it_is():
    assert forwarded(b'{"t":nan, "a":{"b":1}}\r\n') == [b'{"t":nan, "a":{"b":1}}']


def test_the_end_of_a_line_that_began_before_the_port_opened_is_no_reading():
    assert forwarded(b"1.5,40\n21.5,40\n", uplink("temp,soil")) == [b'{"temp":21.5,"soil":40.0}']


def test_given_columns_overrule_a_header():
    assert printed(b"a,b\n21.5,OPEN\n", "temp, door") == [{"temp": 21.5, "door": "OPEN"}]


def test_values_without_names_say_what_to_do(caplog):
    assert printed(b"1,2\n3,4\n") == []
    assert caplog.text.count("--columns") == 1


def test_a_line_may_name_its_device():
    sent = uplink().feed(b'device,t\n007,1\n{"device":"a/#","t":2}\n{"t":3}\n')
    assert [each.sender.topic.split("/")[1] for each in sent] == ["007", "a%2F%23", "tty"]


def test_noise_that_begins_like_a_frame_does_not_hold_lines_back():
    link = uplink()
    assert link.feed(b'\0\x05\xfa\n{"t":1}\n') == []
    assert [each.payload for each in link.silence()] == [b'{"t":1}']


@pytest.mark.parametrize("columns", ["", "a,a", "a,,b"])
def test_bad_columns_are_refused(columns):
    with pytest.raises(ConfigError, match="name each once"):
        uplink(columns)
