"""Brings dismissals and confirmations to the device's detector.

A fault is confirmed hours or days after it began, when a mild one has been partly learned. So a
snapshot of the device is kept from the raising of each incident, to roll back to, and one from each
confirmation, to undo that.
"""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edgead.detect.base import Detector
from edgead.gateway.devices import Device
from edgead.incidents.alerts import ROW_KINDS
from edgead.incidents.register import Event
from edgead.incidents.suppression import Verdict
from edgead.incidents.tracker import Tracker
from edgead.storage.store import Store
from edgead.storage.tables import StoredSnapshot

UNLEARN_WITHIN = 7 * 86_400
"""Seconds after an incident has ended. To go further back would unlearn too much of the season."""
MOST_BYTES, MOST_FOR_A_DEVICE = 64e6, 20
_CONFIRMED = " confirmed"
"""After an incident's id, it names the snapshot from its confirmation."""
_REOPENS_WITHIN = 200
"""Rows in which a fault that has been unlearned raises its alarm again."""


class _Kept(NamedTuple):
    taken_at: float
    device: str
    size: int


class Unlearning:
    def __init__(self, store: Store, tracker: Tracker, devices: Mapping[str, Device]) -> None:
        self._store = store
        self._tracker = tracker
        self._devices = devices
        stored = {
            e.id: _Kept(e.taken_at, e.device, len(e.detector)) for e in store.read(StoredSnapshot)
        }
        self._kept = dict(sorted(stored.items(), key=lambda item: (item[1].taken_at, len(item[0]))))
        """Oldest first."""
        self._kept_out: set[str] = set()

    def follow(self, events: Iterable[Event]) -> None:
        """Call it before the ledger records them."""
        for event in events:
            alert, name = event.alert, str(event.alert.device)
            is_new = alert.event == "raised" and not alert.replaces and alert.kind in ROW_KINDS
            if not (is_new and alert.columns and (detector := self._detector(name))):
                continue
            if alert.columns[0] not in detector.columns:  # a field that came later
                continue
            if self._tracker.suppression.reopen(alert, event.fault):
                detector.discount(name, incidents=1)
            else:
                self._keep(StoredSnapshot(alert.id, name, event.at, detector.snapshot(name)))

    def mark_sensors(self) -> None:
        """Tell the detectors what has been said of their alarms. Call it before they score."""
        suppression = self._tracker.suppression
        faulty, harmless = self._tracker.confirmed_sensors(), suppression.passing_sensors()
        before, self._kept_out = self._kept_out, {*faulty, *harmless}
        for name in before | self._kept_out:
            for _, detector in self._devices[name].lanes if name in self._devices else ():
                own = ({*each.get(name, ())} & {*detector.columns} for each in (faulty, harmless))
                detector.keep_out(name, *own)
        while suppression.spared:
            self.discount(*suppression.spared.popitem())

    def discount(self, name: str, incidents: int) -> None:
        if detector := self._detector(name):
            detector.discount(name, incidents)

    def unlearn(self, verdict: Verdict, learned: list[str], now: float) -> None:
        """`learned` has the sensors of an incident that was closed for that reason."""
        name, origin = verdict.device, verdict.ids[0]
        if origin not in self._kept or not (detector := self._detector(name)):
            return
        present = StoredSnapshot(origin + _CONFIRMED, name, now, detector.snapshot(name))
        self._roll_back(detector, origin)
        self._keep(present)
        if learned:
            verdict.reopens = (self._devices[name].rows + _REOPENS_WITHIN, learned)
            for incident in self._tracker.open.get(name, ()):
                self._tracker.suppression.reopen(incident.raised, incident.fault)

    def restore(self, verdict: Verdict, now: float) -> None:
        """Undo `unlearn`, unless the device has by now learned for longer than that took away."""
        origin, key = verdict.ids[0], verdict.ids[0] + _CONFIRMED
        if confirmed := self._kept.get(key):
            raised_at = self._kept[origin].taken_at if origin in self._kept else -math.inf
            is_worth_it = confirmed.taken_at - raised_at >= now - confirmed.taken_at
            if is_worth_it and (detector := self._detector(verdict.device)):
                self._roll_back(detector, key)
            self._drop(key)

    def forget(self, name: str) -> None:
        """There is no going back behind this moment."""
        for key in self._keys_of(name):
            self._drop(key)

    def _roll_back(self, detector: Detector, key: str) -> None:
        """A snapshot from between another fault's raising and its confirmation has that in it."""
        name = self._kept[key].device
        order = {each: place for place, each in enumerate(self._keys_of(name))}
        for other in reversed(order):
            if order[other] < order[key] < order.get(other + _CONFIRMED, -1):
                key = other
        if snapshot := self._store.get(StoredSnapshot, key):
            detector.unlearn(name, snapshot.detector)

    def _detector(self, name: str) -> Detector | None:
        device = self._devices.get(name)
        return device.lane.detector if device and device.lane else None

    def _keys_of(self, name: str) -> list[str]:
        return [key for key, each in self._kept.items() if each.device == name]

    def _keep(self, snapshot: StoredSnapshot) -> None:
        self._kept[snapshot.id] = _Kept(snapshot.taken_at, snapshot.device, len(snapshot.detector))
        self._store.put(snapshot)
        for key in self._keys_of(snapshot.device)[:-MOST_FOR_A_DEVICE]:
            self._drop(key)
        while sum(each.size for each in self._kept.values()) > MOST_BYTES:
            self._drop(next(iter(self._kept)))

    def _drop(self, key: str) -> None:
        del self._kept[key]
        self._store.delete(StoredSnapshot, key)
