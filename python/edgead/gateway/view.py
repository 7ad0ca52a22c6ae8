"""What other threads may know about a running gateway.

The loop takes no lock and does no work for a reader. Readers copy its containers, each in one step
that the interpreter does not interrupt.
"""

import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

import msgspec

from edgead import __version__
from edgead.gateway.alerts import VERSION, Alert
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed
from edgead.gateway.incidents import Kind
from edgead.gateway.ledger import Entry
from edgead.gateway.mqtt import Connection
from edgead.gateway.outbox import Outbox
from edgead.gateway.pace import Pace
from edgead.gateway.silence import duration, expected_within
from edgead.gateway.site import Site
from edgead.gateway.store import Store
from edgead.result import STATUSES

STALLED_AFTER = 15.0
MAX_UNROUTED_LISTED = 20


class DeviceView(msgspec.Struct, frozen=True):
    name: str
    state: Literal["warming", "calibrating", "normal", "incident", "silent"]
    feed: str
    seen_at: datetime | None
    scores: tuple[float, ...]
    """The latest, oldest first. NaN, or null in JSON, where there was none."""
    incidents: list[Kind]
    muted_until: datetime | None


class IncidentView(msgspec.Struct, frozen=True):
    raised: Alert
    raised_at: datetime | None
    """By the gateway's clock. An alert's `time` is that of its reading."""
    cleared: Alert | None
    cleared_at: datetime | None
    muted: bool


class Health(msgspec.Struct, frozen=True):
    ok: bool
    problems: list[str]
    """Why faults may now go unreported."""
    warnings: list[str]
    """What needs attention although detection goes on."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    gateway: str
    status: Literal["online", "offline"]
    time: datetime
    edgead: str = __version__
    health: Health
    connected: bool
    uptime: float
    models: dict[str, str]
    """The id of each feed's model."""
    devices: int
    unrouted: dict[str, list[str]]
    """Some of the devices that fit no model, with their columns."""
    false_alarms_per_day: float
    """For the whole site."""
    messages: int
    rows: int
    dropped: dict[str, int]
    open_incidents: dict[Kind, int]
    outbox: int
    lag: float
    last_message_age: float | None
    reconnects: int


@dataclass
class Progress:
    """Kept up by the loop. Times are monotonic."""

    started: float = field(default_factory=time.monotonic)
    turned: float = field(default_factory=time.monotonic)
    last_message: float | None = None
    messages: int = 0


@dataclass
class View:
    name: str
    site: Site
    connection: Connection
    store: Store
    outbox: Outbox
    pace: Pace
    progress: Progress

    def devices(self) -> list[DeviceView]:
        """By name."""
        known = self.site.devices.copy()
        return [self._device(known[name]) for name in sorted(known)]

    def open_incidents(self) -> list[IncidentView]:
        """Newest first."""
        return [_incident(e) for e in sorted(self._open(), key=lambda entry: -entry.raised_at)]

    def past_incidents(self) -> list[IncidentView]:
        """The latest to have cleared, newest first."""
        return [_incident(entry) for entry in reversed(self.site.ledger.past.copy())]

    def health(self) -> Health:
        problems, warnings = [], [self.store.problem, self.store.damage]
        if (idle := time.monotonic() - self.progress.turned) > STALLED_AFTER:
            problems.append(f"the loop has made no progress for {duration(idle)}")
        if not self.connection.connected:
            problems.append(str(self.connection.problem or "not connected to the broker"))
        for topic, reason in list(self.outbox.refusals.items())[:1]:
            problems.append(f"the broker refuses our messages on {topic!r} ({reason.lower()})")
        for feed in self.site.feeds:
            warnings.append(feed.refusal)
            if deafness := self._deafness(feed):
                problems.append(deafness)
        if self.pace.behind:
            warnings.append(f"behind the broker for {duration(self.pace.lag)}")
        if self.outbox.overflowed:
            warnings.append(f"{self.outbox.overflowed} messages overflowed the outbox")
        return Health(not problems, problems, [each for each in warnings if each])

    def status(self, online: bool = True) -> Status:
        site, progress, now = self.site, self.progress, time.monotonic()
        unrouted = [item for feed in site.feeds for item in feed.model.unrouted.copy().items()]
        last = progress.last_message
        return Status(
            gateway=self.name,
            status="online" if online else "offline",
            time=datetime.now(UTC),
            health=self.health(),
            connected=self.connection.connected,
            uptime=round(now - progress.started, 1),
            models={feed.name: feed.model.id for feed in site.feeds},
            devices=len(site.devices),
            unrouted={name: sorted(seen)[:16] for name, seen in unrouted[-MAX_UNROUTED_LISTED:]},
            false_alarms_per_day=self._false_alarms_per_day(),
            messages=progress.messages,
            rows=site.rows,
            dropped=dict(site.drop_counts()),
            open_incidents=dict(Counter(entry.incident.kind for entry in self._open())),
            outbox=len(self.outbox),
            lag=round(self.pace.lag, 3),
            last_message_age=None if last is None else round(now - last, 3),
            reconnects=max(0, self.connection.connections - 1),
        )

    def _open(self) -> list[Entry]:
        by_device = list(self.site.ledger.open.values())
        return [entry for entries in by_device for entry in list(entries.values())]

    def _device(self, device: Device) -> DeviceView:
        kinds = [incident.kind for incident in self.site.tracker.open.get(device.name, [])[:]]
        status = STATUSES[device.status]
        quiet = "normal" if status == "ready" else status
        return DeviceView(
            device.name,
            "silent" if device.silence else "incident" if kinds else quiet,
            device.feed.name,
            _moment(device.seen_at),
            tuple(device.scores),
            kinds,
            _moment(self.site.ledger.mutes.get(device.name, 0.0)),
        )

    def _deafness(self, feed: Feed) -> str | None:
        """A broker grants a subscription even where its ACL lets nothing through."""
        quiet = self.site.silence.clock - feed.heard
        if quiet > expected_within(feed, list(self.site.devices.values()), quiet):
            return (
                f"no usable reading on {feed.name!r} for {duration(quiet)}; check the topic "
                "filter, the broker's ACL and the counts of dropped messages"
            )
        return None

    def _false_alarms_per_day(self) -> float:
        clock, total = self.site.silence.clock, 0.0
        for device in list(self.site.devices.values()):
            if (group := device.group) is not None:
                began, rows = device.counted_from
                rows_per_day = 86_400 * (device.rows - rows) / max(clock - began, 1.0)
                total += device.feed.model.false_alarms_per_day(group, rows_per_day)
        return float(f"{total:.3g}")


def _incident(entry: Entry) -> IncidentView:
    raised_at, cleared_at = _moment(entry.raised_at), _moment(entry.cleared_at)
    return IncidentView(entry.raised, raised_at, entry.cleared, cleared_at, not entry.announced)


def _moment(seconds: float) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
