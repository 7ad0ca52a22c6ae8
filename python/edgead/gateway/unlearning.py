"""Brings a person's word on an incident to the device's detector.

A fault is confirmed hours or days after it began, when a mild one has been partly learned. So what
a device knew at the raising of each incident is kept for a while, and can be gone back to.
"""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edgead.detect.base import Detector
from edgead.gateway.devices import Device
from edgead.incidents.alerts import ROW_KINDS
from edgead.incidents.register import Event
from edgead.incidents.suppression import Verdict
from edgead.incidents.tracker import Tracker
from edgead.storage.store import Store
from edgead.storage.tables import StoredOnset

UNLEARN_WITHIN = 7 * 86_400
"""Seconds after an incident has ended. To go further back would unlearn too much of the season."""
MOST_BYTES, MOST_FOR_A_DEVICE = 64e6, 20
_REOPENS_WITHIN = 200
"""Rows in which a fault that has been unlearned raises its alarm again."""


class _Onset(NamedTuple):
    raised_at: float
    device: str
    size: int


class Unlearning:
    def __init__(self, store: Store, tracker: Tracker, devices: Mapping[str, Device]) -> None:
        self._store = store
        self._book = tracker
        self._devices = devices
        stored = {
            e.id: _Onset(e.raised_at, e.device, len(e.detector)) for e in store.read(StoredOnset)
        }
        self._onsets = {origin: stored[origin] for origin in sorted(stored, key=stored.__getitem__)}
        """By the first id of their incident, oldest first."""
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
            if self._book.suppression.reopen(alert, event.fault):
                detector.discount(name, incidents=1)
            else:
                self._keep(StoredOnset(alert.id, name, event.at, detector.snapshot(name)))

    def mark_sensors(self) -> None:
        """Tell the detectors what has been said of their alarms. Call it before they score."""
        suppression = self._book.suppression
        faulty, harmless = self._book.confirmed_sensors(), suppression.passing_sensors()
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

    def unlearn(self, verdict: Verdict, learned: list[str]) -> None:
        """`learned` has the sensors of an incident that was closed for that reason."""
        name, origin = verdict.device, verdict.ids[0]
        onset = next((each for each in self._store.read(StoredOnset) if each.id == origin), None)
        if onset is None or origin not in self._onsets or not (detector := self._detector(name)):
            return
        detector.unlearn(name, onset.detector)
        own = self._origins_of(name)
        for later in own[own.index(origin) + 1 :]:  # what it knew by then has this fault in it
            self._keep(StoredOnset(later, name, self._onsets[later].raised_at, onset.detector))
        if learned:
            verdict.reopens = (self._devices[name].rows + _REOPENS_WITHIN, learned)
            for incident in self._book.open.get(name, ()):
                self._book.suppression.reopen(incident.raised, incident.fault)

    def forget(self, name: str) -> None:
        """There is no going back behind this moment."""
        for origin in self._origins_of(name):
            self._drop(origin)

    def _detector(self, name: str) -> Detector | None:
        device = self._devices.get(name)
        return device.lane.detector if device and device.lane else None

    def _origins_of(self, name: str) -> list[str]:
        return [origin for origin, each in self._onsets.items() if each.device == name]

    def _keep(self, onset: StoredOnset) -> None:
        self._onsets[onset.id] = _Onset(onset.raised_at, onset.device, len(onset.detector))
        self._store.put(onset)
        for origin in self._origins_of(onset.device)[:-MOST_FOR_A_DEVICE]:
            self._drop(origin)
        while sum(each.size for each in self._onsets.values()) > MOST_BYTES:
            self._drop(next(iter(self._onsets)))

    def _drop(self, origin: str) -> None:
        del self._onsets[origin]
        self._store.delete(StoredOnset, origin)
