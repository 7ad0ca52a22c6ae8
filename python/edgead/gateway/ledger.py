"""The record of incidents, open and past. Each change goes to the store and the outbox together."""

import logging
from collections import Counter, deque
from datetime import UTC, datetime

import msgspec

from edgead.data.results import Result
from edgead.data.text import one_line
from edgead.incidents.alerts import Alert, DeviceState
from edgead.incidents.book import Event, Incident, Kind
from edgead.mqtt.topics import alerts_topic, state_topic
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store

log = logging.getLogger(__name__)

HISTORY = 500


class Entry(msgspec.Struct):
    incident: Incident
    raised: Alert
    raised_at: float
    """By the gateway's clock. An alert's `time` is that of its reading."""
    announced: bool = False
    """False while a mute holds the alert back."""
    cleared: Alert | None = None
    cleared_at: float = 0.0


class Ledger:
    def __init__(self, store: Store, outbox: Outbox, gateway: str, prefix: str) -> None:
        self.open: dict[str, dict[str, Entry]] = {}
        """By device and incident id."""
        self.past: deque[Entry] = deque()
        self.mutes = dict(store.read("mutes", float))
        """When each muted device's alerts resume."""
        self.events: Counter[tuple[Kind, Event]] = Counter()
        self._store = store
        self._outbox = outbox
        self._gateway = gateway
        self._prefix = prefix
        entries = [entry for _, entry in store.read("incidents", Entry)]
        for entry in sorted(entries, key=lambda each: (each.cleared_at, each.raised_at)):
            if entry.cleared:
                self.past.append(entry)
            else:
                self.open.setdefault(entry.incident.device, {})[entry.incident.id] = entry

    def record(
        self, event: Event, incident: Incident, result: Result, model: str | None, now: float
    ) -> None:
        alert = Alert.of(event, incident, result, model, self._gateway)
        device = incident.device
        if event == "raised":
            entry = Entry(incident, alert, now, announced=device not in self.mutes)
            self.open.setdefault(device, {})[incident.id] = entry
        else:
            entry = self._close(incident, alert, now)
        self.events[incident.kind, event] += 1
        self._store.put("incidents", incident.id, entry)
        held = "" if entry.announced else " (muted)"
        log.info("%s %s%s: %s", event, incident.kind, held, one_line(f"{device}: {alert.summary}"))
        if entry.announced:
            self._outbox.add(alerts_topic(device, self._prefix), alert)
            self.publish_state(device)

    def save(self, device: str) -> None:
        """Keep what has changed in a device's open incidents without an event."""
        for key, entry in self.open.get(device, {}).items():
            self._store.put("incidents", key, entry)

    def mute(self, device: str, until: float) -> None:
        self.mutes[device] = until
        self._store.put("mutes", device, until)
        self.publish_state(device)

    def end_mutes(self, now: float) -> None:
        """Announce what was raised under a mute that has run out, and is still open."""
        for device in [device for device, until in self.mutes.items() if until <= now]:
            del self.mutes[device]
            self._store.delete("mutes", device)
            for entry in self.open.get(device, {}).values():
                if not entry.announced:
                    entry.announced = True
                    self._outbox.add(alerts_topic(device, self._prefix), entry.raised)
            self.save(device)
            self.publish_state(device)

    def publish_state(self, device: str) -> None:
        until = self.mutes.get(device)
        state = DeviceState(
            device=device,
            incidents=[
                each.raised for each in self.open.get(device, {}).values() if each.announced
            ],
            muted_until=datetime.fromtimestamp(until, UTC) if until else None,
        )
        self._outbox.add(state_topic(device, self._prefix), state, retain=True)

    def withdraw_state(self, device: str) -> None:
        self._outbox.add(state_topic(device, self._prefix), b"", retain=True)

    def _close(self, incident: Incident, alert: Alert, now: float) -> Entry:
        entry = self.open[incident.device].pop(incident.id)
        if not self.open[incident.device]:
            del self.open[incident.device]
        alert.columns = entry.raised.columns
        entry.cleared, entry.cleared_at = alert, now
        self.past.append(entry)
        while len(self.past) > HISTORY:
            self._store.delete("incidents", self.past.popleft().incident.id)
        return entry
