"""From payload bytes to rows, per message, beside parsing the flat message with `json` alone."""

import json
from itertools import count

import pytest

from edgead.align.aligner import Aligner
from edgead.data.schema import Column, Role, Schema, Timing
from edgead.data.text import format_time
from edgead.payloads.decoder import Decoder
from edgead.payloads.sparkplug_pb2 import Payload

START = 1773482400
MESSAGES = 4000
NAMES = [f"sensor{number}" for number in range(8)]


def values(step):
    return {name: round(20 + index + step % 97 / 7, 2) for index, name in enumerate(NAMES)}


def flat(device, time, row):
    yield f"plant/{device}/data", row


def flat_with_time(device, time, row):
    yield f"plant/{device}/data", {"time": format_time(time), **row}


def nested(device, time, row):
    yield f"plant/{device}/data", {"ts": time, "motor": row}


def zigbee2mqtt(device, time, row):
    yield f"zigbee2mqtt/{device}", {**row, "linkquality": 90}


def tasmota(device, time, row):
    yield f"tele/{device}/SENSOR", {"Time": format_time(time)[:-1], "ENERGY": row, "TempUnit": "C"}


def shelly_gen2(device, time, row):
    params = {"ts": time, "switch:0": {"id": 0, **row}}
    yield f"{device}/events/rpc", {"src": device, "method": "NotifyStatus", "params": params}


def tts(device, time, row):
    uplink = {"f_port": 2, "decoded_payload": row, "rx_metadata": [{"rssi": -97, "snr": 6.5}]}
    ids = {"end_device_ids": {"device_id": device}, "received_at": format_time(time)}
    yield f"v3/farm/devices/{device}/up", {**ids, "uplink_message": uplink}


def chirpstack(device, time, row):
    message = {"time": format_time(time), "deviceInfo": {"deviceName": device}, "object": row}
    yield f"application/1/device/{device}/event/up", message


def telegraf(device, time, row):
    yield "telegraf/gw", {"name": "m", "tags": {"unit": device}, "fields": row, "timestamp": time}


def rtl_433(device, time, row):
    yield "rtl_433/gw/events", {"time": format_time(time)[:-1], "model": device, "id": 1, **row}


def thingsboard(device, time, row):
    yield "v1/gateway/telemetry", {device: [{"ts": time * 1000, "values": row}]}


def esphome(device, time, row):
    for name, value in row.items():
        yield f"{device}/sensor/{name}/state", value


def senml(device, time, row):
    first, *rest = ({"n": name, "v": value} for name, value in row.items())
    yield "plant/senml", [{"bn": f"{device}:", "bt": time, **first}, *rest]


def influx(device, time, row):
    fields = ",".join(f"{name}={value}" for name, value in row.items())
    yield "telegraf/gw", f"m,unit={device} {fields} {time}000000000".encode()


def sparkplug(device, time, row):
    metrics = [{"alias": alias, "double_value": value} for alias, value in enumerate(row.values())]
    if time == START:
        for metric, name in zip(metrics, row, strict=True):
            metric.update(name=name.encode(), datatype=10)
    message = Payload(timestamp=time * 1000, metrics=metrics).SerializeToString()
    yield f"spBv1.0/works/{'DBIRTH' if time == START else 'DDATA'}/gw/{device}", message


def traffic(dialect, devices):
    """Every device reports once a second."""
    messages = []
    for step in count():
        for device in range(devices):
            for topic, body in dialect(f"d{device}", START + step, values(step + device)):
                payload = body if isinstance(body, bytes) else json.dumps(body).encode()
                messages.append((topic, payload, START + step + 0.01))
        if len(messages) >= max(MESSAGES, 80 * devices):  # a device's first few cost more
            break
    return messages


def pipeline(messages, merged):
    decoder = Decoder("#")
    events = decoder.decode(*messages[0][:2], False, START)
    names = NAMES if merged else events[-1].values
    columns = tuple(Column(name, Role.MEASUREMENT, hold=2.5 * merged) for name in names)
    schema = Schema(columns, Timing(1, 10, merged=merged, window=0.5 * merged))

    def run():
        aligner, rows = Aligner(schema), 0  # a used one would drop every message as a duplicate
        for start in range(0, len(messages), 50):
            for topic, payload, now in messages[start : start + 50]:
                reading = decoder.decode(topic, payload, False, now)[-1]
                aligner.push(reading, now)
            rows += len(aligner.drain(now))
        assert rows == len(messages) // (len(NAMES) if merged else 1)

    return run


OTHERS = (nested, zigbee2mqtt, tasmota, shelly_gen2, tts, chirpstack, telegraf, rtl_433)
OTHERS += (thingsboard, esphome, senml, influx, sparkplug)
CASES = [(flat, 1), (flat, 1000), (flat_with_time, 1), (flat_with_time, 1000)]
CASES += [(dialect, 50) for dialect in OTHERS]


@pytest.mark.parametrize(("dialect", "devices"), CASES)
def test_decode_and_align(compare, dialect, devices):
    messages = traffic(dialect, devices)
    payloads = [payload for _, payload, _ in traffic(flat, 1)]
    compare(
        f"decode and align, {dialect.__name__}, {devices} devices",
        ours=pipeline(messages, merged=dialect is esphome),
        peer=lambda: [json.loads(payload) for payload in payloads],
        peer_name="json.loads of the flat message",
        ours_items=len(messages),
        peer_items=len(payloads),
    )
