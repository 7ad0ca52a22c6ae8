"""From verdicts on rows to incidents: one `raised` and one `cleared` for each. No I/O, no clock.

An anomaly is raised by the first anomalous row, and cleared by CLEAR_AFTER rows in a row that
score under CLEAR_BELOW. A drift or stuck incident lasts until none of its sensors has that
condition. Sensors that gain it within JOIN_WITHIN rows of the raising join; later ones raise
their own, so that an old incident never hides a new fault.
"""

import secrets
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import msgspec

from edgead.data.results import CHANGED, DRIFT, READY, STUCK, THRESHOLD, Results
from edgead.data.rows import DEFAULT_DEVICE

Kind = Literal["anomaly", "drift", "stuck", "silent"]
Event = Literal["raised", "cleared"]

CLEAR_AFTER = 10
CLEAR_BELOW = 0.8
JOIN_WITHIN = 100

_CONDITION_FLAGS: dict[Kind, int] = {"drift": DRIFT, "stuck": STUCK}


class Incident(msgspec.Struct, eq=False):
    device: str
    kind: Kind
    columns: list[str] = []
    """The sensors that drift or are stuck."""
    covers: list[str] = []
    """The devices whose silence this incident stands for."""
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(12))
    rows: int = 0
    """Rows since the one that raised it."""
    calm: int = 0
    """The latest rows in a row that scored under CLEAR_BELOW."""


class Change(NamedTuple):
    event: Event
    incident: Incident
    position: int
    """Where in its batch the row that caused the change is; `results[position]` explains it."""


class Tracker:
    """The open incidents of any number of devices."""

    def __init__(self, incidents: Iterable[Incident] = ()) -> None:
        self.open: dict[str, list[Incident]] = {}
        """By device. A device without incidents has no entry."""
        for incident in incidents:
            self.add(incident)

    def add(self, incident: Incident) -> Incident:
        self.open.setdefault(incident.device, []).append(incident)
        return incident

    def remove(self, incident: Incident) -> Incident:
        self.open[incident.device].remove(incident)
        if not self.open[incident.device]:
            del self.open[incident.device]
        return incident

    def find(self, device: str, kind: Kind) -> list[Incident]:
        return [incident for incident in self.open.get(device, ()) if incident.kind == kind]

    def update(self, results: Results) -> list[Change]:
        """Take the next batch of results. How rows are split into batches makes no difference."""
        notable = results.anomalies | (results.flags != 0)
        troubled = self.open
        if not notable.any() and troubled.keys().isdisjoint((*results.devices, DEFAULT_DEVICE)):
            return []
        changes: list[Change] = []
        for position, (name, look) in enumerate(
            zip(results.devices, notable.tolist(), strict=True)
        ):
            device = DEFAULT_DEVICE if name is None else name
            if look or device in troubled:
                changes += (
                    Change(event, incident, position)
                    for event, incident in self._step(device, results, position)
                )
        return changes

    def _step(self, device: str, results: Results, at: int) -> Iterator[tuple[Event, Incident]]:
        score, flags = results.scores.item(at), results.flags.item(at)
        anomaly, tracked_flags = None, 0
        for incident in self.open.get(device, ()):
            incident.rows += 1
            tracked_flags |= _CONDITION_FLAGS.get(incident.kind, 0)
            if incident.kind == "anomaly":
                anomaly = incident
        # A row without a score, NaN, fails every comparison and so leaves an anomaly as it is.
        if anomaly is None:
            if score >= THRESHOLD:
                yield "raised", self.add(Incident(device, "anomaly"))
        elif score >= CLEAR_BELOW:
            anomaly.calm = 0
        elif score < CLEAR_BELOW:
            anomaly.calm += 1
            if anomaly.calm >= CLEAR_AFTER:
                yield "cleared", self.remove(anomaly)
        # Flags differ without CHANGED after a restart or a new model. A detector that is still
        # settling may not have found a condition yet, which is no reason to clear it.
        settled = results.statuses.item(at) == READY
        if flags & CHANGED or flags & ~tracked_flags or (settled and flags != tracked_flags):
            conditions = results[at].conditions
            for kind in _CONDITION_FLAGS:
                columns = [each.column for each in conditions if each.kind == kind]
                yield from self._follow(device, kind, columns)

    def _follow(
        self, device: str, kind: Kind, columns: list[str]
    ) -> Iterator[tuple[Event, Incident]]:
        for incident in self.find(device, kind):
            incident.columns = [column for column in incident.columns if column in columns]
            if not incident.columns:
                yield "cleared", self.remove(incident)
        incidents = self.find(device, kind)
        known = {column for incident in incidents for column in incident.columns}
        if new := [column for column in columns if column not in known]:
            if incidents and incidents[-1].rows <= JOIN_WITHIN:
                incidents[-1].columns += new
            else:
                yield "raised", self.add(Incident(device, kind, new))
