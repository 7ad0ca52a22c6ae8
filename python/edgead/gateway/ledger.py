"""What becomes of the book's events: each goes to the store and to the outbox together."""

import logging
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from edgead.data.text import one_line
from edgead.incidents.alerts import Alert, Change, DeviceState, Kind
from edgead.incidents.book import Book
from edgead.incidents.register import Event, Incident, Watched
from edgead.mqtt.topics import alerts_topic, state_topic
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from edgead.storage.tables import StoredIncident, StoredMute, StoredRetirement

log = logging.getLogger(__name__)

HISTORY = 500
_LOST = "the gateway lost its record of this incident; a fault that lasts is raised again"


class Ledger:
    """Opens the book where the last run left it, and keeps its past, mutes and retirements."""

    def __init__(
        self,
        store: Store,
        outbox: Outbox,
        gateway: str,
        prefix: str,
        devices: Mapping[str, Watched],
    ) -> None:
        stored = sorted(store.read(StoredIncident), key=lambda e: (e.cleared_at or 0, e.raised_at))
        still_open = [each for each in stored if not each.cleared]
        incidents = (
            Incident(each.raised, each.raised_at, each.columns, each.covers, each.rows, each.calm)
            for each in still_open
        )
        self.book = Book(gateway, devices, incidents)
        self.past = deque(each for each in stored if each.cleared)
        self.mutes = {mute.device: mute.until for mute in store.read(StoredMute)}
        """When each muted device's alerts resume."""
        self.held = {each.id for each in still_open if not each.announced}
        """The ids of the incidents whose alerts a mute holds back."""
        self.retired = {each.device for each in store.read(StoredRetirement)}
        """Devices that training named, and that are not to be missed."""
        self.counts: Counter[tuple[Kind, Change]] = Counter()
        self.withdrawn: deque[str] = deque(maxlen=HISTORY)
        """The latest devices whose state was deleted."""
        self._shown: set[str] = set()
        self._devices = devices
        self._gateway = gateway
        self._store = store
        self._outbox = outbox
        self._prefix = prefix

    def record(self, events: Sequence[Event]) -> None:
        """An incident that stays open reaches the store with the next `save` of its device."""
        # All first: a state shows the book as it is now, with what later events have raised.
        raised = (event.alert for event in events if event.alert.event == "raised")
        self.held.update(alert.id for alert in raised if alert.device in self.mutes)
        for event in events:
            self._record(event)

    def _record(self, event: Event) -> None:
        alert, device = event.alert, str(event.alert.device)
        is_held = alert.id in self.held
        if alert.event == "cleared":
            self._close(event)
        self.counts[alert.kind, alert.event] += 1
        words = one_line(f"{device}: {alert.summary}")
        log.info("%s %s%s: %s", alert.event, alert.kind, " (muted)" * is_held, words)
        if not is_held:
            self._outbox.add(alerts_topic(device, self._prefix), alert)
            self.publish_state(device)

    def save(self, device: str) -> None:
        for incident in self.book.open.get(device, ()):
            row = self._row(incident.raised, incident.raised_at)
            row.columns, row.covers = incident.columns, incident.covers
            row.rows, row.calm = incident.rows, incident.calm
            self._store.put(row)

    def mute(self, device: str, until: float) -> None:
        self.mutes[device] = until
        self._store.put(StoredMute(device, until))
        self.publish_state(device)

    def end_mutes(self, now: float) -> None:
        """Announce what was raised under a mute that has run out, and is still open."""
        for device in [device for device, until in self.mutes.items() if until <= now]:
            del self.mutes[device]
            self._store.delete(StoredMute, device)
            for incident in self.book.open.get(device, ()):
                if incident.raised.id in self.held:
                    self.held.remove(incident.raised.id)
                    self._outbox.add(alerts_topic(device, self._prefix), incident.raised)
            self.save(device)
            self.publish_state(device)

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
        return {*self._shown, *past, *self.book.open, *self.mutes}

    def audit(self, retained: bytes, now: float) -> None:
        """Put right a state that the broker retains, if it shows an incident of ours that is over.

        If we know nothing of the incident, its subscribers are still waiting for its end.
        """
        for raised in _incidents_in(retained):
            device = str(raised.device)
            is_open = any(each.raised.id == raised.id for each in self.book.open.get(device, ()))
            if raised.gateway != self._gateway or is_open:
                continue
            if any(each.id == raised.id for each in self.past):
                self.publish_state(device)
                continue
            moment = datetime.fromtimestamp(now, UTC)
            cleared = replace(
                raised, event="cleared", time=moment, score=None, anomaly=False, summary=_LOST
            )
            self._record(Event(cleared, now, raised, min(now, (raised.time or moment).timestamp())))

    def publish_state(self, device: str) -> None:
        self._shown.add(device)
        until, raised = self.mutes.get(device), [i.raised for i in self.book.open.get(device, ())]
        state = DeviceState(
            device=device,
            incidents=[alert for alert in raised if alert.id not in self.held],
            muted_until=datetime.fromtimestamp(until, UTC) if until else None,
        )
        self._outbox.add(state_topic(device, self._prefix), state, retain=True)

    def withdraw_state(self, device: str) -> None:
        self._shown.discard(device)
        if device not in self.withdrawn:
            self.withdrawn.append(device)
        self._outbox.add(state_topic(device, self._prefix), b"", retain=True)

    def _row(self, raised: Alert, at: float) -> StoredIncident:
        is_announced = raised.id not in self.held
        return StoredIncident(raised.id, str(raised.device), raised.kind, raised, at, is_announced)

    def _close(self, event: Event) -> None:
        row = self._row(event.raised, event.raised_at)
        row.cleared, row.cleared_at = event.alert, event.at
        self.held.discard(row.id)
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
