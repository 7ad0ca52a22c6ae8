"""From the gateway's alerts to bytes for the devices on a serial line.

Nothing on the line is acknowledged, so each alert also says which kinds of incident are open, and
devices that send frames are told so again every few seconds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

import msgspec

from edgead import _core
from edgead.incidents.alerts import Change, Kind
from edgead.payloads.frames import cause_id
from edgead.tools.bridge.uplink import Sender

REPEAT_SECONDS = 5.0
_MOST_STANDINGS = 100_000

# As in firmware_bridge/src/edgead.h.
_EVENTS = {"status": 0, "raised": 1, "cleared": 2}
_KINDS: dict[Kind, int] = {"anomaly": 1, "drift": 2, "stuck": 4, "silent": 8, "limit": 16}


class _Cause(msgspec.Struct):
    column: str


class _Alert(msgspec.Struct):
    """Only what a device is told, so that a newer gateway's alerts still reach it."""

    device: str
    event: Change
    id: str
    kind: Kind
    reason: str | None = None
    replaces: str | None = None
    score: float | None = None
    causes: list[_Cause] = []
    columns: list[str] = []

    @property
    def column(self) -> str | None:
        blamed = [cause.column for cause in self.causes] if self.kind == "anomaly" else self.columns
        return blamed[0] if blamed else None


class _State(msgspec.Struct):
    device: str
    incidents: list[_Alert]


@dataclass(slots=True)
class _Standing:
    """What the gateway has said of one device, and what we have passed on."""

    open: dict[str, _Alert] = field(default_factory=dict)
    told: list[Kind] | None = None
    told_at: float = -math.inf
    restarts: int = 0

    @property
    def kinds(self) -> list[Kind]:
        return [kind for kind in _KINDS if any(a.kind == kind for a in self.open.values())]


class Downlink:
    def __init__(self, senders: Mapping[str, Sender], prefix: str) -> None:
        self.filters = (f"{prefix}/alerts/+", f"{prefix}/state/+")
        self._senders = senders
        # Of the whole site, since a retained state comes before its device is first heard.
        self._standings: dict[str, _Standing] = {}
        self._nodes: dict[str, tuple[int, _core.FrameNode]] = {}

    def receive(self, topic: str, payload: bytes, now: float) -> bytes:
        """What to write for a message on `filters`. Raises msgspec.DecodeError if it is garbled."""
        *_, branch, device = topic.split("/")
        if branch == "state":
            # The gateway withdraws the state of a device that it has forgotten.
            withdrawn = _State(unquote(device), [])
            return self._adopt(
                msgspec.json.decode(payload, type=_State) if payload else withdrawn, now
            )
        alert = msgspec.json.decode(payload, type=_Alert)
        if alert.reason == "superseded":  # the fault goes on, and the next alert says how
            return b""
        standing = self._standing(alert.device)
        if alert.event == "raised":
            standing.open.pop(alert.replaces or "", None)
            standing.open[alert.id] = alert
        else:
            standing.open.pop(alert.id, None)
        sender = self._senders.get(alert.device)
        return self._tell(sender, standing, alert.event, alert, now) if sender else b""

    def answer(self, sender: Sender, now: float) -> bytes:
        """What to write to a device that has just sent, which is when a shared bus is free."""
        standing = self._standings.get(sender.name)
        if standing is None:  # no word from the gateway is not the same as all clear
            return b""
        due = sender.schema is not None and now - standing.told_at >= REPEAT_SECONDS
        unaware = standing.told is None or standing.restarts != sender.restarts
        return self._status(sender, standing, now) if due or unaware else b""

    def restart(self) -> None:
        """The port was opened again, and no device can be assumed to know anything."""
        for standing in self._standings.values():
            standing.told = None

    def _standing(self, device: str) -> _Standing:
        if len(self._standings) < _MOST_STANDINGS or device in self._senders:
            return self._standings.setdefault(device, _Standing())
        return self._standings.get(device, _Standing())

    def _adopt(self, state: _State, now: float) -> bytes:
        standing = self._standing(state.device)
        standing.open = {alert.id: alert for alert in state.incidents}
        sender = self._senders.get(state.device)
        changed = standing.kinds != standing.told
        return self._status(sender, standing, now) if sender and changed else b""

    def _status(self, sender: Sender, standing: _Standing, now: float) -> bytes:
        first = min(standing.open.values(), key=lambda alert: _KINDS[alert.kind], default=None)
        return self._tell(sender, standing, "status", first, now)

    def _tell(
        self,
        sender: Sender,
        standing: _Standing,
        event: Change | Literal["status"],
        alert: _Alert | None,
        now: float,
    ) -> bytes:
        kinds = standing.kinds
        standing.told, standing.told_at, standing.restarts = kinds, now, sender.restarts
        kind, column, score = (alert.kind, alert.column, alert.score) if alert else (None,) * 3
        if sender.schema is None:
            fields = {"event": event, "kind": kind, "open": kinds, "cause": column, "score": score}
            return msgspec.json.encode({"device": sender.name, **fields}) + b"\n"
        schema, node = self._nodes.get(sender.name, (None, None))
        if node is None or schema != sender.schema:
            node = _core.FrameNode(sender.name, sender.schema)
            self._nodes[sender.name] = sender.schema, node
        frame = node.pack_alert(
            (
                _EVENTS[event],
                _KINDS[kind] if kind else 0,
                sum(_KINDS[each] for each in kinds),
                cause_id(column) if column else 0,
                score or 0.0,
            )
        )
        return _core.frame_to_wire(frame)
