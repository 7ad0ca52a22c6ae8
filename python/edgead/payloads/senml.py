"""SenML packs in JSON (RFC 8428)."""

import math
import re
from typing import Any

import msgspec

from edgead.data.errors import PayloadError
from edgead.data.readings import FieldValue, Reading
from edgead.payloads.series import SeriesNames, Sourced

_VERSION = 10
_FIRST_ABSOLUTE_TIME = 2**28
_SEPARATORS = ":/._-"
_LAST_SEGMENT = re.compile(r"(.*[:/])?(.*)", re.DOTALL)


class _Record(msgspec.Struct):
    bn: str | None = None
    bt: float | None = None
    bu: str | None = None
    bv: float | None = None
    bs: float | None = None
    bver: int = _VERSION
    n: str = ""
    u: str | None = None
    t: float = 0.0
    v: float | msgspec.UnsetType | None = msgspec.UNSET
    vs: str | None = None
    vb: bool | None = None
    s: float | None = None


def recognises(document: object) -> bool:
    first = document[0] if document and isinstance(document, list) else None
    return isinstance(first, dict) and (
        not first.keys().isdisjoint(("bn", "bt", "bver"))
        or ("n" in first and not first.keys().isdisjoint(("v", "vs", "vb", "vd", "s")))
    )


def read_pack(document: Any, device: str, now: float, names: SeriesNames) -> list[Reading]:
    """A reading per base name and time. `device` names the records that have no base name."""
    parts: list[Sourced] = []
    base_name, base_unit, base_time, base_value, base_sum = "", "", 0.0, 0.0, 0.0
    for record in _records(document):
        base_name = base_name if record.bn is None else record.bn
        base_unit = base_unit if record.bu is None else record.bu
        base_time = base_time if record.bt is None else record.bt
        base_value = base_value if record.bv is None else record.bv
        base_sum = base_sum if record.bs is None else record.bs
        owner, field = _split(base_name, record.n)
        if values := _values(record, field, base_value, base_sum):
            part = Reading(owner or device, _absolute(base_time + record.t, now), values)
            parts.append((part, record.u or base_unit))
    readings: dict[tuple[str, float | None], Reading] = {}
    for part in names.keep_apart(parts, source_last=True):
        readings.setdefault((part.device, part.time), part).values.update(part.values)
    return list(readings.values())


def _records(document: Any) -> list[_Record]:
    try:
        records = msgspec.convert(document, list[_Record])
    except msgspec.ValidationError as error:
        raise PayloadError("malformed", f"the payload is not SenML: {error}") from None
    # The RFC forbids using a pack of a later version, or one with an unknown label that ends in _.
    if any(record.bver > _VERSION for record in records) or any(
        label.endswith("_") for record in document for label in record
    ):
        raise PayloadError("malformed", "the SenML pack needs an extension of RFC 8428")
    return records


def _split(base_name: str, name: str) -> tuple[str, str]:
    """The device and the field. Where one part is the whole name, its end is the field."""
    if not (base_name and name):
        parts = _LAST_SEGMENT.match((base_name + name).rstrip(_SEPARATORS))
        assert parts is not None
        base_name, name = parts[1] or "", parts[2]
    return base_name.rstrip(_SEPARATORS), name.lstrip(_SEPARATORS) or "value"


def _values(
    record: _Record, field: str, base_value: float, base_sum: float
) -> dict[str, FieldValue]:
    values: dict[str, FieldValue] = {}
    if record.v is not msgspec.UNSET:
        values[field] = None if record.v is None else _finite(base_value + record.v)
    elif record.vs is not None or record.vb is not None:
        values[field] = record.vb if record.vs is None else record.vs
    if record.s is not None:
        values[f"{field}.sum"] = _finite(base_sum + record.s)
    return values


def _absolute(time: float, now: float) -> float | None:
    if time == 0:  # "roughly now"
        return None
    return _finite(time if time >= _FIRST_ABSOLUTE_TIME else now + time)


def _finite(amount: float) -> float | None:
    return amount if math.isfinite(amount) else None
