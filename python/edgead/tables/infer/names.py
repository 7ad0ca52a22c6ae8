"""What a column's name suggests about it."""

import re

_PANDAS_INDEX = ("column1", "unnamed0", "indexlevel0")
_DEVICES = ("device", "machine", "host", "hostname", "asset", "node", "station", "equipment")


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
    return _is(" ".join(plain), *hints, "lastchanged", "lastupdated", "createdat")


def is_device(name: str) -> bool:
    return _is(name, *(kind + end for kind in _DEVICES for end in ("", "id", "name")), "deveui")


def is_entity(name: str) -> bool:
    kinds = ("entity", "sensor", "tag", "metric", "variable", "parameter", "signal", "channel")
    named = (kind + end for kind in kinds for end in ("", "id", "name"))
    return _is(name, *named, "field", "measurement", "name", "key", "topic")


def is_value(name: str) -> bool:
    return _is(name, "value", "state", "val", "reading")


def is_label(name: str) -> bool:
    labels = ("label", "labels", "anomaly", "anomalous", "class", "attack", "outlier")
    others = ("changepoint", "attflag", "normalattack", "groundtruth")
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
    return _has(name, *places, "name", "model", "type", "vendor", "firmware", "version", "unit")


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


def is_count(name: str) -> bool:
    return _has(name, "count", "num", "number", "errors", "rate", "percent", "ratio")
