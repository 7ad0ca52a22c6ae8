"""Sparkplug B: births, aliases, report by exception, and deaths.

Data may name a metric by an alias and leave out its type. Both come from the last birth of its edge
node or device, so this dialect alone has a memory, and can save it.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from edgead.data.errors import PayloadError
from edgead.data.readings import Decoded, FieldValue, Liveness, Reading
from edgead.payloads.options import Limits
from edgead.payloads.sparkplug_pb2 import Payload

MAX_METRICS = 200_000
"""The most that all births together may declare."""

_REBIRTH_INTERVAL = 30.0
_SESSION = "bdSeq"
_HOUSEKEEPING = (_SESSION, "Node Control/", "Device Control/", "Properties/")
_SIGNED_BITS = {1: 8, 2: 16, 3: 32, 4: 64}
_DATE_TIME = 13
_REBIRTH = {"name": b"Node Control/Rebirth", "datatype": 11, "boolean_value": True}


class _Birth(msgspec.Struct, array_like=True):
    names: dict[int, str] = {}
    """By alias."""
    types: dict[str, int] = {}


class _Node(msgspec.Struct, array_like=True):
    session: int | None = None
    sequence: int | None = None
    asked: float = 0.0
    """When a rebirth was last requested."""
    births: dict[str, _Birth] = {}
    """By device name. The node's own is under its name."""


class Sparkplug:
    """Reads `spBv1.0/GROUP/KIND/NODE[/DEVICE]`, naming devices `GROUP/NODE[/DEVICE]`."""

    def __init__(self, limits: Limits, rebirth: Callable[[str, bytes], None] | None) -> None:
        self.revision = 0
        """Goes up with each birth."""
        self._limits = limits
        self._rebirth = rebirth
        self._nodes: dict[str, _Node] = {}
        self._births = self._metrics = 0

    def read(self, topic: str, payload: bytes, now: float) -> list[Decoded]:
        levels = topic.split("/")
        kind = levels[2] if len(levels) in (4, 5) else ""
        if kind[1:] not in ("BIRTH", "DATA", "DEATH"):
            return []  # a command, or a host application's state
        node_name, device = f"{levels[1]}/{levels[3]}", "/".join([levels[1], *levels[3:]])
        self._limits.check_name("device", device)
        try:
            message = Payload.FromString(payload)
        except DecodeError:
            raise PayloadError("malformed", "the payload is not Sparkplug B") from None
        self._limits.check_batch(len(message.metrics))
        node = self._node(node_name)
        if kind == "NDEATH":
            # A will from an earlier connection can arrive after the next birth.
            is_stale = node.session is not None and _session(message) not in (None, node.session)
            return [] if is_stale else [Liveness(device, False, _covered(node, device))]
        if self._has_lost_messages(node, message) and kind != "NBIRTH":
            self._ask_for_rebirth(node, node_name, now)
        if kind == "DDEATH":
            return [Liveness(device, False)]
        if kind.endswith("BIRTH"):
            return self._birth(node, device, message, is_node=kind == "NBIRTH")
        try:
            return [*self._readings(device, message, node.births.get(device) or _Birth())]
        except PayloadError:
            self._ask_for_rebirth(node, node_name, now)
            raise

    def snapshot(self) -> bytes:
        born = {name: node for name, node in self._nodes.items() if node.births}
        return msgspec.msgpack.encode(born)

    def restore(self, snapshot: bytes) -> None:
        self._nodes = msgspec.msgpack.decode(snapshot, type=dict[str, _Node])
        births = [birth for node in self._nodes.values() for birth in node.births.values()]
        self._births, self._metrics = len(births), sum(map(_size, births))
        for node in self._nodes.values():
            node.sequence = None

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            if len(self._nodes) >= 2 * self._limits.devices:  # births are limited, so half will go
                self._nodes = {key: node for key, node in self._nodes.items() if node.births}
            self._nodes[name] = _Node()
        return self._nodes[name]

    def _birth(self, node: _Node, device: str, message: Any, is_node: bool) -> list[Decoded]:
        birth = _Birth()
        for name, metric in _metrics(message.metrics, birth, self._limits.depth):
            self._limits.check_name("metric", name)
            birth.types[name] = metric.datatype
            if metric.HasField("alias"):
                birth.names[metric.alias] = name
        former = node.births.get(device)
        births = self._births + (former is None)
        metrics = self._metrics + _size(birth) - (_size(former) if former else 0)
        if births > self._limits.devices or metrics > MAX_METRICS:
            raise PayloadError("too_many_devices", "there are too many Sparkplug births to keep")
        node.births[device], self._births, self._metrics = birth, births, metrics
        self.revision += 1
        if is_node:
            node.session = _session(message)
        online = Liveness(device, True, _covered(node, device) if is_node else None)
        # A birth is the state at one moment, though each metric bears the time of its last change.
        return [online, *self._readings(device, message, birth, at_once=True)]

    def _readings(
        self, device: str, message: Any, birth: _Birth, at_once: bool = False
    ) -> list[Reading]:
        by_time: dict[int, Reading] = {}
        for name, metric in _metrics(message.metrics, birth, self._limits.depth):
            if metric.is_historical or name.startswith(_HOUSEKEEPING):
                continue
            value = _value(name, metric, metric.datatype or birth.types.get(name))
            if value is not msgspec.UNSET:
                stamp = message.timestamp if at_once else metric.timestamp or message.timestamp
                if stamp not in by_time:
                    by_time[stamp] = Reading(device, stamp / 1000 if stamp else None, {})
                by_time[stamp].values[name] = value
        return list(by_time.values())

    def _has_lost_messages(self, node: _Node, message: Any) -> bool:
        if not message.HasField("seq"):
            return False
        previous, node.sequence = node.sequence, message.seq
        return previous is not None and message.seq != (previous + 1) % 256

    def _ask_for_rebirth(self, node: _Node, node_name: str, now: float) -> None:
        if self._rebirth and abs(now - node.asked) >= _REBIRTH_INTERVAL:
            node.asked = now
            group, name = node_name.split("/")
            request = Payload(timestamp=int(now * 1000), metrics=[_REBIRTH])
            self._rebirth(f"spBv1.0/{group}/NCMD/{name}", request.SerializeToString())


def _size(birth: _Birth) -> int:
    return max(len(birth.names), len(birth.types))


def _covered(node: _Node, node_name: str) -> tuple[str, ...]:
    return tuple(device for device in node.births if device != node_name)


def _session(message: Any) -> int | None:
    for metric in message.metrics:
        if metric.name == _SESSION.encode():
            return int(metric.long_value or metric.int_value)
    return None


def _metrics(
    metrics: Any, birth: _Birth, depth: int, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Each metric with its name. A template's members are named under it."""
    if depth < 1:
        raise PayloadError("too_deep", "the Sparkplug templates are nested too deeply")
    for metric in metrics:
        if metric.name:
            name = prefix + metric.name.decode(errors="replace")
        elif metric.HasField("alias") and metric.alias in birth.names:
            name = birth.names[metric.alias]
        else:
            raise PayloadError("no_birth", _no_birth(f"alias {metric.alias}"))
        yield name, metric
        if metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _metrics(metric.template_value.metrics, birth, depth - 1, f"{name}/")


def _value(name: str, metric: Any, datatype: int | None) -> FieldValue | msgspec.UnsetType:
    """UNSET for what is no sensor's value: dates, files, data sets and templates themselves."""
    field = metric.WhichOneof("value")
    if datatype == _DATE_TIME or field == "template_value":
        return msgspec.UNSET
    if metric.is_null:
        return None
    if field is None:
        return msgspec.UNSET
    value: FieldValue | bytes = getattr(metric, field)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if type(value) is int:
        if datatype is None:
            raise PayloadError("no_birth", _no_birth(f"the sign of {name[:60]!r}"))
        if bits := _SIGNED_BITS.get(datatype):
            # Encoders differ on whether they extend the sign to the width of the field.
            half = 1 << (bits - 1)
            return (value + half) % (2 * half) - half
    return value


def _no_birth(unknown: str) -> str:
    return f"{unknown} is unknown until its device is born again; restart its node or allow rebirth"
