import json
import math
from typing import get_args

import msgspec
import pytest
from msgspec.structs import asdict, replace

from edgead import _core
from edgead.data.results import READY, Cause, Result
from edgead.incidents.alerts import Alert, DeviceState, Kind
from edgead.mqtt.topics import alerts_topic, state_topic
from edgead.payloads.frames import cause_id
from edgead.tools.bridge.downlink import REPEAT_SECONDS, Downlink
from edgead.tools.bridge.uplink import Sender
from tests.support.firmware import alerts_in

STATUS, RAISED, CLEARED = range(3)
ANOMALY, DRIFT = 1, 2
FLOW, LEVEL = cause_id("flow"), cause_id("level")
DEVICE = "hall/pump1"


def alert(event, kind, score=3.5, device=DEVICE):
    result = Result.unexplained(0, math.nan, device, score, READY)
    result.causes = [Cause("flow", 2.1, [30.0, 32.0], 0.9)]
    columns = ["level"] if kind == "drift" else []
    about = {"model": "model", "gateway": "gateway", "columns": columns, "devices": []}
    return Alert(**asdict(result), event=event, id=kind, kind=kind, **about)


class Line:
    def __init__(self, schema=7):
        self.sender = Sender(DEVICE, "", schema)
        self.senders = {DEVICE: self.sender}
        self.downlink = Downlink(self.senders, "edgead")

    def event(self, message):
        topic = alerts_topic(message.device)
        return self.read(self.downlink.receive(topic, msgspec.json.encode(message), 0))

    def state(self, *incidents):
        state = msgspec.json.encode(DeviceState(device=DEVICE, incidents=list(incidents)))
        return self.read(self.downlink.receive(state_topic(DEVICE), state, 0))

    def answer(self, now):
        return self.read(self.downlink.answer(self.sender, now))

    def read(self, wire):
        if self.sender.schema is None:
            return [json.loads(line) for line in wire.splitlines()]
        return alerts_in(wire, _core.FrameNode(DEVICE, self.sender.schema))


def test_each_alert_says_what_is_still_open():
    line = Line()
    assert line.event(alert("raised", "drift", 0.5)) == [(RAISED, DRIFT, DRIFT, LEVEL, 0.5)]
    assert line.event(alert("raised", "anomaly")) == [(RAISED, ANOMALY, 3, FLOW, 3.5)]
    assert line.state(alert("raised", "drift"), alert("raised", "anomaly")) == []
    assert line.event(alert("cleared", "anomaly", math.nan)) == [(CLEARED, ANOMALY, DRIFT, FLOW, 0)]
    assert line.event(alert("raised", "anomaly", device="elsewhere")) == []


def test_the_status_is_repeated_in_case_it_was_lost():
    line = Line()
    line.event(alert("raised", "anomaly"))
    assert line.answer(REPEAT_SECONDS - 1) == []
    assert line.answer(REPEAT_SECONDS) == [(STATUS, ANOMALY, ANOMALY, FLOW, 3.5)]
    line.event(alert("cleared", "anomaly"))
    assert line.answer(REPEAT_SECONDS) == [(STATUS, 0, 0, 0, 0)]


def test_no_word_from_the_gateway_is_not_an_all_clear():
    assert Line().answer(1000) == []


def test_a_device_learns_of_an_incident_when_first_heard_and_after_a_restart():
    line = Line()
    line.senders.clear()
    assert line.state(alert("raised", "drift"), alert("raised", "anomaly")) == []
    line.senders[DEVICE] = line.sender
    assert line.answer(0) == [(STATUS, ANOMALY, 3, FLOW, 3.5)]
    assert line.answer(1) == []
    line.sender.restarts, line.sender.schema = 1, 8
    assert line.answer(1) == [(STATUS, ANOMALY, 3, FLOW, 3.5)]


@pytest.mark.parametrize("withdrawn", [False, True])
def test_the_retained_state_makes_up_for_a_missed_clear(withdrawn):
    line = Line()
    line.event(alert("raised", "anomaly"))
    told = (
        line.read(line.downlink.receive(state_topic(DEVICE), b"", 0)) if withdrawn else line.state()
    )
    assert told == [(STATUS, 0, 0, 0, 0)]


def test_a_sketch_that_prints_lines_is_sent_one_line_per_change():
    line = Line(schema=None)
    (told,) = line.event(alert("raised", "anomaly"))
    fields = {"event": "raised", "kind": "anomaly", "open": ["anomaly"], "cause": "flow"}
    assert told == {"device": DEVICE, **fields, "score": 3.5}
    assert line.answer(1000) == []


@pytest.mark.parametrize("kind", get_args(Kind))
def test_every_kind_has_a_bit_of_its_own(kind):
    bit = 1 << get_args(Kind).index(kind)
    assert Line().event(alert("raised", kind))[0][:3] == (RAISED, bit, bit)
    assert Line(schema=None).state(alert("raised", kind))[0]["open"] == [kind]


def test_a_fault_that_grows_worse_is_never_told_as_over():
    line = Line()
    line.event(alert("raised", "drift"))
    assert line.event(replace(alert("cleared", "drift"), reason="superseded")) == []
    worse = replace(alert("raised", "anomaly"), replaces="drift")
    assert line.event(worse) == [(RAISED, ANOMALY, ANOMALY, FLOW, 3.5)]
