"""What other threads may know about a running gateway.

The loop takes no lock and does no work for a reader. Readers copy its containers, each in one step
that the interpreter does not interrupt.
"""

import heapq
import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from edgead.data.results import STATUSES
from edgead.data.text import duration, utc
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed
from edgead.gateway.notifications import Notifier
from edgead.gateway.site import Site
from edgead.incidents.alerts import Change, Kind
from edgead.incidents.register import Incident
from edgead.incidents.silence import MISSED_PAUSES, SHORTEST, patience
from edgead.mqtt.connection import Connection
from edgead.mqtt.pace import Pacer
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from edgead.web.status import DeviceFigures, DeviceView, GatewayStatus, Health, IncidentView

STALLED_AFTER = 15.0
UNKNOWN_RHYTHM = 60.0
UNMATCHED_FOR = 900.0
MAX_UNROUTED_LISTED = 20
MAX_REFUSALS_LISTED = 5


@dataclass
class Progress:
    """Kept up by the loop. Times are monotonic."""

    started: float = field(default_factory=time.monotonic)
    turned: float = field(default_factory=time.monotonic)
    last_message: float | None = None
    messages: int = 0
    refusals: dict[str, str] = field(default_factory=dict)
    """The broker's reason, by topic, where it refuses what does not pass through the outbox."""


@dataclass
class GatewayView:
    name: str
    site: Site
    connection: Connection
    store: Store
    outbox: Outbox
    notifier: Notifier
    pace: Pacer
    progress: Progress
    device_metrics: int

    def devices(self) -> list[DeviceView]:
        """By name."""
        known = self.site.devices.copy()
        return [self._device(known[name]) for name in sorted(known)]

    def open_incidents(self) -> list[IncidentView]:
        """Newest first."""
        held = self.site.ledger.held
        return [
            IncidentView(
                i.raised, _moment(i.raised_at), None, None, i.raised.id in held, i.current()
            )
            for i in sorted(self._open(), key=lambda incident: -incident.raised_at)
        ]

    def past_incidents(self) -> list[IncidentView]:
        """The latest to have cleared, newest first."""
        return [
            IncidentView(
                e.raised, _moment(e.raised_at), e.cleared, _moment(e.cleared_at), not e.announced
            )
            for e in reversed(self.site.ledger.past.copy())
        ]

    def health(self) -> Health:
        problems, warnings = [], [self.store.problem, self.store.damage]
        if (idle := time.monotonic() - self.progress.turned) > STALLED_AFTER:
            problems.append(f"the loop has made no progress for {duration(idle)}")
        if not self.connection.connected:
            problems.append(str(self.connection.problem or "not connected to the broker"))
        refusals = [*self.outbox.refusals.copy().items(), *self.progress.refusals.copy().items()]
        for topic, reason in refusals[:MAX_REFUSALS_LISTED]:
            problems.append(f"the broker refuses our messages on {topic!r} ({reason.lower()})")
        warnings += self.notifier.problems()
        if self.site.silence.clock > UNMATCHED_FOR:
            warnings += self.site.limits.describe_unmatched()
        for feed in self.site.feeds:
            warnings.append(feed.refusal)
            if deafness := self._deafness(feed):
                problems.append(deafness)
        if self.site.history:
            warnings.append(self.site.history.problem)
        if self.pace.behind:
            warnings.append(f"behind the broker for {duration(self.pace.lag)}")
        if self.outbox.overflowed:
            warnings.append(f"{self.outbox.overflowed} messages overflowed the outbox")
        warnings += [*self.connection.shortcomings, *self.site.lookout.notices.warnings()]
        return Health(not problems, problems, [each for each in warnings if each])

    def status(self, online: bool = True) -> GatewayStatus:
        site, progress, now = self.site, self.progress, time.monotonic()
        unrouted = [item for feed in site.feeds for item in feed.model.unrouted.copy().items()]
        last = progress.last_message
        return GatewayStatus(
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
            open_incidents=dict(Counter(each.raised.kind for each in self._open())),
            outbox=len(self.outbox),
            lag=round(self.pace.lag, 3),
            last_message_age=None if last is None else round(now - last, 3),
            reconnects=max(0, self.connection.connections - 1),
        )

    def device_figures(self) -> list[DeviceFigures]:
        """Of at most `device_metrics` devices: those with incidents first, and then by name."""
        devices, incidents = self.site.devices.copy(), dict(self.site.book.open)
        names = {*incidents, *(name for name, device in devices.items() if device.established)}
        chosen = heapq.nsmallest(self.device_metrics, names, lambda n: (n not in incidents, n))
        return [
            DeviceFigures(
                name,
                next(iter(devices[name].scores[-1:] if name in devices else ()), math.nan),
                Counter(each.raised.severity for each in incidents.get(name, [])[:]),
            )
            for name in chosen
        ]

    def alert_counts(self) -> Counter[tuple[Kind, Change]]:
        return self.site.ledger.counts

    def is_state_writable(self) -> bool:
        return not self.store.problem

    def _open(self) -> list[Incident]:
        return [each for incidents in list(self.site.book.open.values()) for each in incidents[:]]

    def _device(self, device: Device) -> DeviceView:
        kinds = [each.raised.kind for each in self.site.book.open.get(device.name, [])[:]]
        status = STATUSES[device.status]
        quiet = "normal" if status == "ready" else status
        return DeviceView(
            device.name,
            "silent" if device.silence else "incident" if kinds else quiet,
            device.feed.name,
            _moment(device.seen_at),
            tuple(device.scores),
            kinds,
            _moment(self.site.ledger.mutes.of(device.name).until),
        )

    def _deafness(self, feed: Feed) -> str | None:
        """A broker grants a subscription even where its ACL lets nothing through."""
        quiet = self.site.silence.clock - feed.heard
        if quiet > _expected_within(feed, list(self.site.devices.values()), quiet):
            return (
                f"no usable reading on {feed.name!r} for {duration(quiet)}; check the topic "
                "filter, the broker's ACL and the counts of dropped messages"
            )
        return None

    def _false_alarms_per_day(self) -> float:
        clock, total = self.site.silence.clock, 0.0
        for device in list(self.site.devices.values()):
            if lane := device.lane:
                began, rows = device.counted_from
                rows_per_day = 86_400 * (device.rows - rows) / max(clock - began, 1.0)
                if device.timing:  # a model with a clock knows the pace without being told
                    rows_per_day = 86_400 / device.timing.period
                total += lane.detector.false_alarms_per_row * rows_per_day
        return float(f"{total:.3g}")


def _expected_within(feed: Feed, devices: Iterable[Device], quiet: float) -> float:
    """How long a whole feed may be quiet. Returns early where `quiet` is plainly short enough."""
    if quiet <= SHORTEST:
        return SHORTEST
    if not isinstance(setting := feed.config.silent_after, bool):
        return setting
    own = [device for device in devices if device.feed is feed]
    if (keenest := min(map(patience, own), default=math.inf)) < math.inf:
        return max(SHORTEST, keenest)
    gaps = [schema.timing.gap for schema in feed.model.schemas if schema.timing]
    return max([UNKNOWN_RHYTHM, *gaps, *(MISSED_PAUSES * device.usual for device in own)])


def _moment(seconds: float | None) -> datetime | None:
    return utc(seconds or None)
