"""What a column's name suggests about it."""

import re

_PANDAS_INDEX = ("column1", "unnamed0", "indexlevel0")
_DEVICES = ("device", "machine", "host", "hostname", "asset", "node", "station", "equipment")
_QUALITY = re.compile(
    r"(?:(.*?) ?)(?:(?:opc ?|data ?)?(?:quality|qual)(?: ?(?:code|detail|flag|string))?"
    r"|status ?code|(?:is ?|\b)(?:good|valid)|data ?integrity|\b(status|q|flag))|quality (.+)"
)
INFLUX_BOOKKEEPING = ("result", "table", "_start", "_stop")


def words(name: str) -> list[str]:
    """Those of Wifi.LinkCount are wifi, link and count."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _has(name: str, *hints: str) -> bool:
    return not set(hints).isdisjoint(words(name))


def _is(name: str, *hints: str) -> bool:
    return "".join(words(name)) in hints


def is_time(name: str) -> bool:
    plain = [word for word in words(name) if word not in ("utc", "s", "ms", "us", "ns", "sec")]
    hints = ("time", "timestamp", "date", "datetime", "ts", "t", "epoch", "unix", "unixtime")
    return _is(" ".join(plain), *hints, "tstamp", "lastchanged", "lastupdated", "createdat")


def is_device(name: str) -> bool:
    return _is(name, *(kind + end for kind in _DEVICES for end in ("", "id", "name")), "deveui")


def is_entity(name: str) -> bool:
    kinds = ("entity", "sensor", "tag", "metric", "variable", "parameter", "signal", "channel")
    named = (kind + end for kind in kinds for end in ("", "id", "name"))
    return _is(name, *named, "field", "measurement", "name", "key", "topic", "tagpath", "pointname")


def is_instrument(name: str) -> bool:
    """Beside a `metric` or a `field`, such a column names the device."""
    return _has(name, "sensor", "name", "topic")


def is_value(name: str) -> bool:
    return _is(name, "value", "state", "val", "reading", "floatvalue")


def without_value(name: str) -> str:
    """What `flow`, `Flow.Value` and `flow_val` have in common."""
    parts = words(name)
    return "".join(parts[:-1] if parts and is_value(parts[-1]) else parts)


def quality_of(name: str) -> tuple[str | None, bool]:
    """What a column of quality marks would be about, and whether its name can mean nothing else."""
    match = _QUALITY.fullmatch(" ".join(words(name)))
    if match is None:
        return None, False
    return without_value(match[1] or match[3] or ""), not match[2]


def is_measurement(name: str) -> bool:
    return _is(name, "measurement", "domain")


def is_unit(name: str) -> bool:
    return _is(name, "unit", "units", "uom", "unitofmeasurement", "engunit", "engunits")


def is_place(name: str) -> bool:
    places = ("location", "site", "room", "area", "plant", "building", "floor", "zone", "line")
    others = ("measurement", "unit", "region", "rack", "slot", "well", "tags")
    named = (kind + end for kind in (*places, *others) for end in ("", "id", "name"))
    return _is(name, *named) or is_device(name) or is_entity(name)


def is_passing(name: str) -> bool:
    """Whether a column says how things stand with a device, rather than which device it is."""
    states = ("status", "state", "mode", "action", "comment", "note", "flag", "batch", "source")
    return _has(name, *states, "firmware", "version", "ip", "friendly", "icon")


def is_entity_setting(name: str) -> bool:
    """An attribute in Home Assistant that describes an entity and measures nothing."""
    return is_identifier(name) or _has(name, "name", "icon", "class", "supported", "attribution")


def is_label(name: str) -> bool:
    labels = ("label", "labels", "anomaly", "anomalous", "class", "attack", "outlier")
    others = ("changepoint", "attflag", "normalattack", "groundtruth", "confirmedfault")
    return _is(name, *labels, *(f"is{label}" for label in labels), *others)


def may_be_label(name: str) -> bool:
    """Names that a setpoint or an axis has as well, so the values decide."""
    return _is(name, "y", "target") or _has(name, "label", "anomaly", "attack", "failure", "fraud")


def is_identifier(name: str) -> bool:
    last = " ".join(words(name)[-1:])
    hints = ("id", "uid", "udi", "uuid", "guid", "serial", "mac", "seq", "sequence")
    return _is(last, *hints) or _is(name, "index", "idx", "row", "no", *_PANDAS_INDEX)


def is_description(name: str) -> bool:
    places = ("location", "site", "room", "area", "topic", "ip", "address")
    others = ("name", "model", "type", "vendor", "firmware", "version", "unit")
    return _has(name, *places, *others) or name == "_measurement"


def is_link_quality(name: str) -> bool:
    return _has(name, "rssi", "lqi", "linkquality") or "linkquality" in "".join(words(name))


def is_uptime(name: str) -> bool:
    return _has(name, "uptime")


def is_total(name: str) -> bool:
    return _has(name, "total", "energy", "kwh", "wh", "counter", "odometer", "cumulative", "pulses")


def is_switch(name: str) -> bool:
    is_status_tag = len(words(name)) > 1 and words(name)[0] == "s"
    return is_status_tag or _has(
        name, "state", "status", "on", "open", "running", "switch", "relay"
    )


def is_alarm(name: str) -> bool:
    return _has(name, "alarm", "alarms", "alert", "fault", "error", "warning", "trip", "code")


def is_count(name: str) -> bool:
    return _has(name, "count", "num", "number", "errors", "rate", "percent", "ratio")


def is_fault_count(name: str) -> bool:
    return is_alarm(name) or _has(name, "count", "errors", "faults", "failures", "trips")


def is_direction(name: str) -> bool:
    return _has(name, "direction", "dir", "winddir", "heading", "azimuth", "yaw")
