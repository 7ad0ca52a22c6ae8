"""What one Sparkplug B payload and its metrics hold, given their types."""

import math
import struct
import zlib
from typing import Any

from google.protobuf.message import DecodeError

from edgead.data.errors import PayloadError
from edgead.data.readings import Fields, FieldValue
from edgead.payloads.documents import array_items
from edgead.payloads.options import Limits
from edgead.payloads.sparkplug_pb2 import Payload

_COMPRESSED = b"SPBV1.0_COMPRESSED"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_DATES = (13, 34)
_ARRAY_ITEMS = dict(enumerate("bhiqBHIQfd", 22))
"""By data type, the `struct` code of an array's items."""
_BOOLEAN_ARRAY = 32
_CHANNELS, _MOST_FLAGS = 3, 64
_STALE = 500


def parse(payload: bytes, limits: Limits) -> Any:
    try:
        message = Payload.FromString(payload)
        if message.uuid != _COMPRESSED:
            return message
        inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        body = inflater.decompress(message.body, limits.payload_bytes + 1)
        if len(body) > limits.payload_bytes:
            raise PayloadError("too_large", f"it unpacks to over {limits.payload_bytes} bytes")
        if not inflater.eof:
            raise PayloadError("malformed", "the compressed Sparkplug payload is cut short")
        inner = Payload.FromString(body)
    except (DecodeError, zlib.error):
        raise PayloadError("malformed", "the payload is not Sparkplug B") from None
    if message.HasField("seq") and not inner.HasField("seq"):
        inner.seq = message.seq
    return inner


def values_of(name: str, metric: Any, datatype: int | None) -> Fields | None:
    """Empty for dates and templates themselves. None for files, data sets and the like."""
    field = metric.WhichOneof("value")
    if datatype in _DATES or field == "template_value":
        return {}
    is_missing = metric.is_null or (metric.HasField("properties") and _is_bad(metric.properties))
    if field in ("bytes_value", "dataset_value"):
        if (items := _array(name, metric.bytes_value, datatype)) is None:
            return None
        return {f"{name}.{key}": None if is_missing else _finite(v) for key, v in items.items()}
    if is_missing:
        return {} if datatype in _ARRAY_ITEMS or datatype == _BOOLEAN_ARRAY else {name: None}
    return {} if field is None else {name: _scalar(name, getattr(metric, field), datatype)}


def no_birth(unknown: str) -> PayloadError:
    remedy = "restart its node or allow rebirth"
    return PayloadError(
        "no_birth", f"{unknown} is unknown until its device is born again; {remedy}"
    )


def _is_bad(properties: Any) -> bool:
    for key, value in zip(properties.keys, properties.values, strict=False):
        if key.lower() == b"quality" and value.WhichOneof("value"):
            code = (value.int_value or value.long_value) & 0xFFFF_FFFF
            # The standard has 0, 192 and 500. Ignition's top bits are 01 for uncertain, 1x for bad.
            return bool(code < 64 or (code >= _STALE and code >> 30 != 1))
    return False


def _scalar(name: str, value: FieldValue | bytes, datatype: int | None) -> FieldValue:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if type(value) is int:
        if datatype is None:
            raise no_birth(f"the sign of {name[:60]!r}")
        if bits := _SIGNED_BITS.get(datatype):
            # Encoders differ on whether they extend the sign to the width of the field.
            half = 1 << (bits - 1)
            return (value + half) % (2 * half) - half
    return _finite(value)


def _array(name: str, packed: bytes, datatype: int | None) -> Fields | None:
    if datatype is None:
        raise no_birth(f"the type of {name[:60]!r}")
    if datatype == _BOOLEAN_ARRAY:
        count, bits = int.from_bytes(packed[:4], "little"), packed[4:]
        if count > min(_MOST_FLAGS, 8 * len(bits)):
            return None
        return {str(i): bool(bits[i // 8] & 0x80 >> i % 8) for i in range(count)}
    code = _ARRAY_ITEMS.get(datatype)
    if code is None or len(packed) % struct.calcsize(f"<{code}"):
        return None
    return array_items([item for (item,) in struct.iter_unpack(f"<{code}", packed)], _CHANNELS)


def _finite(value: FieldValue) -> FieldValue:
    return None if isinstance(value, float) and not math.isfinite(value) else value
