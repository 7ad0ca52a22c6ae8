"""Sparkplug B: births, aliases, report by exception, and deaths.

Data may name a metric by an alias and leave out its type. Both come from the last birth of its edge
node or device, so this dialect alone has a memory, and can save it.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from edgead.data.errors import PayloadError
from edgead.data.readings import Decoded, Liveness, Reading
from edgead.payloads.options import Limits
from edgead.payloads.sparkplug_pb2 import Payload
from edgead.payloads.sparkplug_values import no_birth, parse, values_of
from edgead.payloads.topics import delivers

MAX_METRICS = 200_000
"""The most that all births together may declare."""

_REBIRTH_INTERVAL = 30.0
_SESSION = "bdSeq"
_HOUSEKEEPING = (_SESSION, "Node Control/", "Device Control/", "Properties/")
_NUMBERED = ("NDATA/{}", "DBIRTH/{}/+", "DDATA/{}/+", "DDEATH/{}/+")
"""What one `seq` counts after a node's birth. A gap means a loss only to who hears it all."""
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

    def __init__(
        self, limits: Limits, rebirth: Callable[[str, bytes], None] | None, filters: Sequence[str]
    ) -> None:
        self.revision = 0
        """Goes up with each birth."""
        self._limits = limits
        self._rebirth = rebirth
        self._filters = filters
        self._nodes: dict[str, _Node] = {}
        self._births = self._metrics = 0

    def read(self, topic: str, payload: bytes, now: float, refused: Counter[str]) -> list[Decoded]:
        """A message with a value that cannot be read is counted in `refused`."""
        levels = topic.split("/")
        kind = levels[2] if len(levels) in (4, 5) else ""
        if kind[1:] not in ("BIRTH", "DATA", "DEATH"):
            return []  # a command, or a host application's state
        node_name, device = f"{levels[1]}/{levels[3]}", "/".join([levels[1], *levels[3:]])
        self._limits.check_name("device", device)
        message = parse(payload, self._limits)
        self._limits.check_batch(len(message.metrics))
        node = self._node(node_name)
        if kind == "NDEATH":
            # A will from an earlier connection can arrive after the next birth.
            is_stale = node.session is not None and _session(message) not in (None, node.session)
            return [] if is_stale else [Liveness(device, False, _covered(node, device))]
        is_gap = self._has_lost_messages(node, message) and kind != "NBIRTH"
        if is_gap and self._rebirth and self._hears(node_name, *_NUMBERED):
            self._ask_for_rebirth(node, node_name, now)
        if kind == "DDEATH":
            return [Liveness(device, False)]
        if kind.endswith("BIRTH"):
            online = self._birth(node, device, message, is_node=kind == "NBIRTH")
            # A birth is the state at one moment, though each metric bears its last change's time.
            birth = node.births[device]
            return [online, *self._readings(device, message, birth, refused, at_once=True)]
        try:
            return [*self._readings(device, message, node.births.get(device) or _Birth(), refused)]
        except PayloadError:
            if self._hears(node_name, "/".join([f"{kind[0]}BIRTH", "{}", *levels[4:]])):
                self._ask_for_rebirth(node, node_name, now)
            raise

    def snapshot(self) -> bytes:
        born = {name: node for name, node in self._nodes.items() if node.births}
        return msgspec.msgpack.encode(born)

    def restore(self, snapshot: bytes) -> None:
        """Each filter of a feed may have saved births of its own, so they add up."""
        for name, saved in msgspec.msgpack.decode(snapshot, type=dict[str, _Node]).items():
            node = self._nodes.setdefault(name, saved)
            node.births.update(saved.births)
            node.session = saved.session if node.session is None else node.session
            node.sequence = None
        births = [birth for node in self._nodes.values() for birth in node.births.values()]
        self._births, self._metrics = len(births), sum(map(_size, births))

    def _node(self, name: str) -> _Node:
        if name not in self._nodes:
            if len(self._nodes) >= 2 * self._limits.devices:  # births are limited, so half will go
                self._nodes = {key: node for key, node in self._nodes.items() if node.births}
            self._nodes[name] = _Node()
        return self._nodes[name]

    def _birth(self, node: _Node, device: str, message: Any, is_node: bool) -> Liveness:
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
        return Liveness(device, True, _covered(node, device) if is_node else None)

    def _readings(
        self, device: str, message: Any, birth: _Birth, refused: Counter[str], at_once: bool = False
    ) -> list[Reading]:
        by_time: dict[int, Reading] = {}
        has_unread = False
        for name, metric in _metrics(message.metrics, birth, self._limits.depth):
            if metric.is_historical or name.startswith(_HOUSEKEEPING):
                continue
            values = values_of(name, metric, metric.datatype or birth.types.get(name))
            has_unread |= values is None
            if values:
                stamp = message.timestamp if at_once else metric.timestamp or message.timestamp
                if stamp not in by_time:
                    by_time[stamp] = Reading(device, stamp / 1000 if stamp else None, {})
                by_time[stamp].values.update(values)
        if has_unread:
            refused["undecoded"] += 1
        return list(by_time.values())

    def _hears(self, node_name: str, *topics: str) -> bool:
        """Whether the feed's filters bring these, each written as `KIND/{}[/DEVICE]`."""
        group, name = node_name.split("/")
        whole = (f"spBv1.0/{group}/{topic.replace('{}', name, 1)}" for topic in topics)
        return all(any(delivers(each, topic) for each in self._filters) for topic in whole)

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
            raise no_birth(f"alias {metric.alias}")
        yield name, metric
        if metric.HasField("template_value") and not metric.template_value.is_definition:
            yield from _metrics(metric.template_value.metrics, birth, depth - 1, f"{name}/")
