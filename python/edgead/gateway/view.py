"""What other threads may know about a running gateway.

The loop takes no lock and does no work for a reader. Readers copy its containers, each in one step
that the interpreter does not interrupt.
"""

import heapq
import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import numpy as np

from edgead.data.errors import DataError
from edgead.data.results import STATUSES
from edgead.data.rows import Rows
from edgead.data.schema import Column
from edgead.data.text import duration, utc
from edgead.detect.stream import StreamDetector
from edgead.gateway.commands import send
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed
from edgead.gateway.notifications import Notifier
from edgead.gateway.site import Site
from edgead.incidents.alerts import Change, Kind
from edgead.incidents.fault import Fault
from edgead.incidents.register import Incident
from edgead.incidents.silence import MISSED_PAUSES, SHORTEST, timeout_of
from edgead.mqtt.connection import Connection
from edgead.mqtt.pace import Pacer
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from edgead.storage.tables import Action
from edgead.storage.traces import read_trace
from edgead.web.status import (
    DeviceDetail,
    DeviceFigures,
    DeviceView,
    GatewayStatus,
    Health,
    IncidentView,
)

STALLED_AFTER = 15.0
UNKNOWN_RHYTHM = 60.0
UNMATCHED_FOR = 900.0
MAX_UNROUTED_LISTED = 20
MAX_REFUSALS_LISTED = 5
MAX_LEARNING_LISTED = 50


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

    @property
    def state_folder(self) -> Path:
        return self.store.path.parent.absolute()

    def devices(self) -> list[DeviceView]:
        """By name."""
        known = self.site.devices.copy()
        return [self._device(known[name]) for name in sorted(known)]

    def unrouted(self) -> dict[str, list[str]]:
        """The latest devices that fit no model, with some of their columns."""
        found = (item for feed in self.site.feeds for item in feed.model.unrouted.copy().items())
        return {name: sorted(columns)[:16] for name, columns in found}

    def detail(self, name: str) -> DeviceDetail | None:
        device = self.site.devices.get(name)
        if device is None or device.schema is None:
            return None
        period = device.timing.period if device.timing else device.usual or device.period
        now = time.time() + _lead(device)
        detector = lane.detector if (lane := device.lane) else None
        wear = detector.wear(name) if isinstance(detector, StreamDetector) else {}
        columns = device.columns or device.schema.inputs
        return DeviceDetail(columns, period, now, bool(self.site.history), wear)

    def trace(
        self, name: str, columns: Sequence[Column], since: float, until: float, by: float | None
    ) -> Rows:
        """A device's rows of that time, which had all come `by` then on the gateway's clock."""
        device, history = self.site.devices.get(name), self.site.history
        if device and history:
            written = since - max(0.0, _lead(device)), by or max(time.time(), self.site.now)
            with suppress(OSError, DataError):  # a failing disk must not take the page with it
                return read_trace(history, name, columns, (since, until), written)
        return Rows(np.empty((0, len(columns))), name, np.empty(0))

    def command(self, action: Action, subject: str, until: float, sensor: str | None) -> str:
        """It goes the way of the command line's, and so waits for the loop's answer."""
        return send(action, subject, self.state_folder, until, sensor)

    def open_incidents(self) -> list[IncidentView]:
        """Newest first."""
        held = self.site.ledger.held
        return [
            IncidentView(
                i.raised,
                _moment(i.raised_at),
                None,
                None,
                i.raised.id in held,
                i.fault,
                self._verdict(i.fault),
                i.current(),
            )
            for i in sorted(self._open(), key=lambda incident: -incident.raised_at)
        ]

    def past_incidents(self) -> list[IncidentView]:
        """The latest to have cleared, newest first."""
        return [
            IncidentView(
                e.raised,
                _moment(e.raised_at),
                e.cleared,
                _moment(e.cleared_at),
                not e.announced,
                e.fault,
                self._verdict(e.fault),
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
            if no_readings := self._no_readings(feed):
                problems.append(no_readings)
        if self.site.history:
            warnings.append(self.site.history.problem)
        if self.pace.behind:
            warnings.append(f"behind the broker for {duration(self.pace.lag)}")
        if self.outbox.overflowed:
            warnings.append(f"{self.outbox.overflowed} messages overflowed the outbox")
        warnings += [*self.connection.shortcomings, *self.site.diagnostics.notices.warnings()]
        return Health(not problems, problems, [each for each in warnings if each])

    def status(self, online: bool = True) -> GatewayStatus:
        site, progress, now = self.site, self.progress, time.monotonic()
        last = progress.last_message
        return GatewayStatus(
            gateway=self.name,
            status="online" if online else "offline",
            time=datetime.now(UTC),
            health=self.health(),
            connected=self.connection.connected,
            uptime=round(now - progress.started, 1),
            models={feed.name: feed.model.id for feed in site.feeds if feed.model.id},
            learning=self._learning(),
            devices=len(site.devices),
            unrouted=dict(list(self.unrouted().items())[-MAX_UNROUTED_LISTED:]),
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
        devices, incidents = self.site.devices.copy(), dict(self.site.tracker.open)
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
        return [
            each for incidents in list(self.site.tracker.open.values()) for each in incidents[:]
        ]

    def _verdict(self, fault: Fault) -> Literal["dismiss", "confirm"] | None:
        verdict = self.site.tracker.suppression.verdicts.get(fault.origin)
        return verdict.word if verdict else None

    def _device(self, device: Device) -> DeviceView:
        mute = self.site.ledger.mutes.of(device.name)
        is_due = device.seen_at and self.site.now - device.seen_at <= timeout_of(device)
        kinds = [each.raised.kind for each in self.site.tracker.open.get(device.name, [])[:]]
        status = STATUSES[device.status]
        quiet = "learning" if device.is_young else "normal" if status == "ready" else status
        return DeviceView(
            device.name,
            "silent" if device.silence else "incident" if kinds else quiet,
            device.feed.name,
            _moment(device.seen_at),
            tuple(device.scores),
            kinds,
            _moment(mute.until),
            list(mute.sensors),
            bool(self.connection.connected and is_due and device.readings > device.missed_at),
            device.describe_watch(),
        )

    def _learning(self) -> dict[str, str]:
        """Those that have shown least come first."""
        devices = (each for each in list(self.site.devices.values()) if each.learners)
        some = heapq.nsmallest(MAX_LEARNING_LISTED, devices, lambda d: (not d.established, d.rows))
        return {device.name: device.describe_watch() for device in some}

    def _no_readings(self, feed: Feed) -> str | None:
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
    if (keenest := min(map(timeout_of, own), default=math.inf)) < math.inf:
        return max(SHORTEST, keenest)
    gaps = [schema.timing.gap for schema in feed.model.schemas if schema.timing]
    return max([UNKNOWN_RHYTHM, *gaps, *(MISSED_PAUSES * device.usual for device in own)])


def _lead(device: Device) -> float:
    """How far the times of its rows are ahead of their arrival."""
    return device.row_time - device.seen_at if device.row_time > 0 else 0.0


def _moment(seconds: float | None) -> datetime | None:
    return utc(seconds or None)
