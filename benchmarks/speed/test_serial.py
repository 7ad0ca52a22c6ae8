"""A serial line's bytes to MQTT payloads, and frames to readings, per row.

The peers are what a hand-written bridge does with the standard library. They handle no noise,
check no checksum and count no gaps.
"""

import csv
import json

import numpy as np
import pytest

from edgead import _core
from edgead.data.schema import Column, Role, Schema
from edgead.payloads.decoder import Decoder
from edgead.payloads.frames import schema_id
from edgead.tools.bridge.uplink import Uplink

ROWS = 1000
READ_BYTES = 4096
WIDTHS = (1, 8, 38, 200)


class Traffic:
    def __init__(self, width):
        names = [f"sensor{number}" for number in range(width)]
        rows = np.random.default_rng(0).normal(50, 20, (ROWS, width)).round(2).tolist()
        self.schema = Schema(tuple(Column(name, Role.MEASUREMENT) for name in names))
        node = _core.FrameNode("pump1", schema_id(self.schema), width)
        self.frames = [node.pack_readings(row) for row in rows]
        self.objects = [json.dumps(dict(zip(names, row, strict=True))).encode() for row in rows]
        self.wire = {
            "frames": b"".join(map(_core.frame_to_wire, self.frames)),
            "JSON": b"".join(each + b"\r\n" for each in self.objects),
            "CSV": "".join(f"{','.join(map(str, row))}\r\n" for row in (names, *rows)).encode(),
        }


def bridge(wire):
    uplink = Uplink("plant/{device}/data", "pump1")
    reads = (wire[start : start + READ_BYTES] for start in range(0, len(wire), READ_BYTES))
    return [outgoing.payload for data in reads for outgoing in uplink.feed(data)]


def json_by_hand(wire):
    return [line for line in wire.splitlines() if json.loads(line)]


def csv_by_hand(wire):
    rows = csv.DictReader(wire.decode().splitlines())
    return [json.dumps({name: float(cell) for name, cell in row.items()}) for row in rows]


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("form", ["frames", "JSON", "CSV"])
def test_bridge(compare, form, width):
    wire = Traffic(width).wire
    peer, peer_wire, peer_name = (
        (csv_by_hand, wire["CSV"], "csv.DictReader and json.dumps")
        if form == "CSV"
        else (json_by_hand, wire["JSON"], "json.loads of each JSON line")
    )
    assert len(bridge(wire[form])) == len(peer(peer_wire)) == ROWS
    compare(
        f"bridge, {form}, {width} columns",
        ours=lambda: bridge(wire[form]),
        peer=lambda: peer(peer_wire),
        peer_name=peer_name,
        ours_items=ROWS,
        peer_items=ROWS,
    )


@pytest.mark.parametrize("width", WIDTHS)
def test_decode_frames(compare, width):
    traffic = Traffic(width)
    decode = Decoder("plant/+/data", schemas=[traffic.schema]).decode
    compare(
        f"decode, frames, {width} columns",
        ours=lambda: [decode("plant/pump1/data", frame, False, 0.0) for frame in traffic.frames],
        peer=lambda: [json.loads(each) for each in traffic.objects],
        peer_name="json.loads of the flat message",
        ours_items=ROWS,
        peer_items=ROWS,
    )
