"""InfluxDB line protocol."""

import math
import re

from edgead.data import times
from edgead.data.errors import PayloadError
from edgead.data.readings import FieldValue, Reading
from edgead.payloads.series import SeriesNames, Sourced
from edgead.payloads.topics import Address

# Every repeat is possessive, so that a line that fails does so in linear time.
_MEASUREMENT = r"(?:[^\\, ]++|\\.)++"
_NAME = r"(?:[^\\,= ]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\.)*+"|[^", ]++'
_FIELD = rf"{_NAME}=(?:{_VALUE})"
_LINE = re.compile(
    rf"({_MEASUREMENT})((?:,{_NAME}={_NAME})*+) ++({_FIELD}(?:,{_FIELD})*+)(?: ++(-?\d{{1,19}}))?"
)
_PAIR = re.compile(rf"({_NAME})=({_VALUE})")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_START = re.compile(rf"\s*+(?:#.*+\s*+)*+{_MEASUREMENT}(?:,{_NAME}={_NAME})*+ ++{_FIELD}".encode())
_ESCAPED_IN_NAME = re.compile(r"\\([,= ])")
_ESCAPED_IN_STRING = re.compile(r'\\(["\\])')
_BOOLEANS = {
    **dict.fromkeys(("t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("f", "F", "false", "False", "FALSE"), False),
}


def recognises(payload: bytes) -> bool:
    return b"=" in payload and _START.match(payload) is not None


def read_lines(payload: bytes, address: Address, names: SeriesNames) -> list[Reading]:
    try:
        lines = [line.strip() for line in payload.decode().split("\n")]
        points = [_point(line, address, names) for line in lines if line and line[0] != "#"]
    except ValueError as error:
        raise PayloadError("malformed", f"the payload is not line protocol: {error}") from None
    return names.keep_apart(points)


def _point(line: str, address: Address, names: SeriesNames) -> Sourced:
    point = _LINE.fullmatch(line)
    if point is None:
        raise ValueError(f"{line[:60]!r} is not a measurement with its fields")
    measurement, stamp = _unescape(point[1]), point[4]
    tags = {_unescape(key): _unescape(value) for key, value in _TAG.findall(point[2])}
    values = {_unescape(name): _value(text) for name, text in _PAIR.findall(point[3])}
    if values.keys() == {"value"}:  # the convention of one measurement per quantity
        values, stem = {measurement: values["value"]}, address.wildcards
    else:
        stem = address.wildcards or (measurement,)
    # Writers choose their precision and the line does not say which, so its size must.
    time = times.read(int(stamp))[0] if stamp else None
    device = names.device(stem, tags, measurement) or address.device
    return Reading(device, time, values), measurement


def _value(text: str) -> FieldValue:
    if text[0] == '"':
        return _ESCAPED_IN_STRING.sub(r"\1", text[1:-1])
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if text[-1] in "iu":
        return int(text[:-1])
    amount = float(text)
    return amount if math.isfinite(amount) else None


def _unescape(name: str) -> str:
    return _ESCAPED_IN_NAME.sub(r"\1", name) if "\\" in name else name
