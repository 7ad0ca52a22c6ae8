"""What becomes of the tracker's events: each goes to the store and to the outbox together."""

import logging
import math
from collections import Counter, deque
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from edgead.data.text import one_line, utc
from edgead.gateway.mutes import Mutes
from edgead.incidents.alerts import Alert, Change, DeviceState, Kind
from edgead.incidents.fault import Fault
from edgead.incidents.register import Event, Incident, Watched
from edgead.incidents.rules import Rules
from edgead.incidents.tracker import Tracker
from edgead.mqtt.topics import alerts_topic, state_topic
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from edgead.storage.tables import StoredIncident, StoredRetirement, StoredVerdict, StoredWait

log = logging.getLogger(__name__)

HISTORY = 500
REFRESH_EVERY = 5.0
"""Seconds between two states of a device whose incidents only have new readings."""
_REFRESHED_AT_ONCE = 50
_LOST = "the gateway lost its record of this incident; a fault that lasts is raised again"


class Ledger:
    """Restores the open incidents of the last run, and keeps past ones and what people said."""

    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        gateway: str,
        prefix: str,
        devices: Mapping[str, Watched],
        rules: Rules = Rules(),  # noqa: B008  (frozen)
        most_devices: float = math.inf,
    ) -> None:
        stored = sorted(store.read(StoredIncident), key=lambda e: (e.cleared_at or 0, e.raised_at))
        still_open = [each for each in stored if not each.cleared]
        incidents = (
            Incident(e.raised, e.raised_at, e.columns, e.covers, e.rows, e.calm, e.fault)
            for e in still_open
        )
        self.tracker = Tracker(gateway, devices, incidents, rules, most_devices)
        for row in store.read(StoredVerdict):
            self.tracker.suppression.add(row.verdict)
        self.tracker.suppression.changed.clear()
        self.past = deque(each for each in stored if each.cleared)
        self.mutes = Mutes(store)
        self.tracker.is_muted = self.mutes.hold
        self.held = {each.id for each in still_open if not each.announced}
        """The ids of the incidents whose alerts a mute holds back."""
        self.retired = {each.device for each in store.read(StoredRetirement)}
        """Devices that training named, and that are not to be missed."""
        self.counts: Counter[tuple[Kind, Change]] = Counter()
        self.withdrawn: deque[str] = deque(maxlen=HISTORY)
        """The latest devices whose state was deleted."""
        self.on_alert: Callable[[Alert], None] = lambda _alert: None
        """Told of each alert that goes into the outbox."""
        self._waits = {each.key: each for each in store.read(StoredWait)}
        self._shown: set[str] = set()
        self._refreshed: dict[str, float] = {}
        self._devices = devices
        self._gateway = gateway
        self._store = store
        self._outbox = outbox
        self._prefix = prefix

    def resume(self, now: float) -> None:
        """Call it once the devices are back."""
        self.tracker.set_time(now)
        self.tracker.resume()
        for wait in self._waits.values():
            self.tracker.limits.resume_wait(wait.pending, now - wait.began_at)

    def save_waits(self, now: float) -> None:
        """Of the alarms whose `for` has yet to pass. Each is written once."""
        waits = {repr((p.device, p.limit, p.since)): p for p in self.tracker.limits.pending()}
        for key in self._waits.keys() - waits.keys():
            self._store.delete(StoredWait, self._waits.pop(key).key)
        for key in waits.keys() - self._waits.keys():
            self._waits[key] = StoredWait(key, waits[key], now)
            self._store.put(self._waits[key])

    def record(self, events: Sequence[Event]) -> None:
        """An incident that stays open reaches the store with the next `save` of its device."""
        # All first: a state shows the tracker as it is now, with what later events have raised.
        raised = [event.alert for event in events if event.alert.event == "raised"]
        self.held.update(a.id for a in raised if self.mutes.hold(str(a.device), a.columns))
        told = {str(event.alert.device): event.at for event in events if self._record(event)}
        self._refreshed.update(told)
        fresh = {alert.id for alert in raised}
        for device in told:
            self.publish_state(device, as_raised=fresh)
        suppression = self.tracker.suppression
        while suppression.changed:
            if verdict := suppression.verdicts.get(origin := suppression.changed.pop()):
                self._store.put(StoredVerdict(origin, verdict))
            else:
                self._store.delete(StoredVerdict, origin)

    def _record(self, event: Event) -> bool:
        """False if a mute holds it back."""
        alert, device = event.alert, str(event.alert.device)
        is_held = alert.id in self.held
        if alert.event == "cleared":
            self._close(event)
        self.counts[alert.kind, alert.event] += 1
        words = one_line(f"{device}: {alert.summary}")
        facts = f"{alert.reason or alert.severity}, id {alert.id}"
        log.info("%s %s%s: %s (%s)", alert.event, alert.kind, " (muted)" * is_held, words, facts)
        if not is_held:
            self._announce(alert)
        return not is_held

    def _announce(self, alert: Alert) -> None:
        self._outbox.add(alerts_topic(str(alert.device), self._prefix), alert)
        self.on_alert(alert)

    def save(self, device: str) -> None:
        for incident in self.tracker.open.get(device, ()):
            row = self._row(incident.raised, incident.raised_at, incident.fault)
            row.columns, row.covers = incident.columns, incident.covers
            row.rows, row.calm = incident.rows, incident.calm
            self._store.put(row)

    def mute(self, device: str, until: float, sensor: str | None = None) -> None:
        """0 ends a mute."""
        self.mutes.change(device, until, sensor)
        self._release(device)

    def end_mutes(self, now: float) -> None:
        for device in self.mutes.expire(now):
            self._release(device)

    def _release(self, device: str) -> None:
        """Announce, as it now is, what was raised under a mute that is over."""
        for incident in self.tracker.open.get(device, ()):
            if incident.raised.id in self.held and not self.mutes.hold(device, incident.columns):
                self.held.remove(incident.raised.id)
                self._announce(incident.current())
        self.save(device)
        self.publish_state(device)

    def refresh(self, now: float) -> None:
        """Keep the states of open incidents current. Nothing is written for that."""
        moved, tracker = self.tracker.moved, self.tracker
        moved.intersection_update(tracker.open)
        self._refreshed = last = {
            name: self._refreshed.get(name, -math.inf) for name in tracker.open
        }
        due = [name for name in moved if abs(now - last[name]) >= REFRESH_EVERY]
        for device in sorted(due, key=last.__getitem__)[:_REFRESHED_AT_ONCE]:
            moved.remove(device)
            last[device] = now
            self.publish_state(device, saved=False)

    def retire(self, device: str) -> None:
        self.retired.add(device)
        self._store.put(StoredRetirement(device))

    @property
    def has_lost_track(self) -> bool:
        """Whether states may be retained of which nothing is known here."""
        return self._store.damage is not None

    def stated(self) -> set[str]:
        """The names that have a state. A device that has left may be another gateway's by now."""
        past = (e.device for e in self.past if e.device in self._devices or not e.raised.model)
        return {*self._shown, *past, *self.tracker.open, *self.mutes.by_device}

    def audit(self, retained: bytes, now: float) -> None:
        """Put right a state that the broker retains, if it shows an incident of ours that is over.

        If we know nothing of the incident, its subscribers are still waiting for its end.
        """
        for raised in _incidents_in(retained):
            device = str(raised.device)
            is_open = any(each.raised.id == raised.id for each in self.tracker.open.get(device, ()))
            if raised.gateway != self._gateway or is_open:
                continue
            if any(each.id == raised.id for each in self.past):
                self.publish_state(device)
                continue
            moment = datetime.fromtimestamp(now, UTC)
            cleared = replace(raised, event="cleared", reason="retired", summary=_LOST)
            cleared = replace(cleared, time=moment, score=None, anomaly=False, updated=None)
            raised_at = min(now, (raised.time or moment).timestamp())
            self.record([Event(cleared, now, raised, raised_at, Fault(origin=raised.id))])

    def publish_state(
        self, device: str, saved: bool = True, as_raised: Container[str] = ()
    ) -> None:
        """`as_raised` has the ids of alerts that go out along with it, and that it is to match."""
        self._shown.add(device)
        mute, incidents = self.mutes.of(device), self.tracker.open.get(device, ())
        state = DeviceState(
            device=device,
            incidents=[
                each.raised if each.raised.id in as_raised else each.current()
                for each in incidents
                if each.raised.id not in self.held
            ],
            muted_until=utc(mute.until or None),
            muted_sensors={n: datetime.fromtimestamp(end, UTC) for n, end in mute.sensors.items()},
        )
        self._outbox.add(state_topic(device, self._prefix), state, retain=True, saved=saved)

    def withdraw_state(self, device: str) -> None:
        self._shown.discard(device)
        if device not in self.withdrawn:
            self.withdrawn.append(device)
        self._outbox.add(state_topic(device, self._prefix), b"", retain=True)

    def _row(self, raised: Alert, at: float, fault: Fault) -> StoredIncident:
        facts = (raised.id, str(raised.device), raised.kind, raised, at)
        return StoredIncident(*facts, announced=raised.id not in self.held, fault=fault)

    def _close(self, event: Event) -> None:
        row = self._row(event.raised, event.raised_at, event.fault)
        row.cleared, row.cleared_at = event.alert, event.at
        self.held.discard(row.id)
        suppression, origin = self.tracker.suppression, event.fault.origin
        if event.alert.reason != "superseded" and (verdict := suppression.verdicts.get(origin)):
            verdict.until = event.fault.time
            suppression.changed.add(origin)
        self._store.put(row)
        self.past.append(row)
        while len(self.past) > HISTORY:
            self._store.delete(StoredIncident, self.past.popleft().id)


def _incidents_in(state: bytes) -> list[Alert]:
    """Without their explanations, in which JSON has made null of any infinite range."""
    bare: dict[str, list[object]] = {"conditions": [], "causes": [], "violations": []}
    try:
        shown = msgspec.json.decode(state)["incidents"]
        return msgspec.convert([each | bare for each in shown], list[Alert])
    except (ValueError, TypeError, LookupError, RecursionError):  # anyone may have written it
        return []
