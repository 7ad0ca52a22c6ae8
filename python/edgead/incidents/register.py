"""The one place that holds open incidents. Each raising and each clearing leaves an event."""

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import asdict

from edgead.data.results import READY, WARMING, Result
from edgead.data.schema import Timing
from edgead.incidents.alerts import MAX_LISTED_DEVICES, Alert, Change, Kind


class Incident(msgspec.Struct, eq=False):
    raised: Alert
    raised_at: float
    """By the gateway's clock. An alert's `time` is that of its reading."""
    columns: list[str]
    """The sensors that still drift or are stuck."""
    covers: list[str]
    """The devices whose silence it stands for."""
    rows: int = 0
    """Rows since the one that raised it."""
    calm: int = 0
    """The latest rows in a row that scored low enough to clear it."""
    unheard: set[str] = set()
    """The covered devices that have not reported since."""


class Event(msgspec.Struct, frozen=True):
    """An incident was raised or cleared."""

    alert: Alert
    at: float
    raised: Alert
    """The alert that began the incident: `alert` itself, unless that ends it."""
    raised_at: float


@dataclass(slots=True, eq=False)
class Watched:
    """What the book knows of a device."""

    name: str
    model: str = ""
    timing: Timing | None = None
    silent_after: float | bool = True
    """Seconds; or True for its own rhythm; or False for only when it says that it is offline."""
    established: bool = False
    """Whether training saw it or it has kept reporting. No other device is missed."""
    readings: int = 0
    rows: int = 0
    status: int = WARMING
    heard: float = 0.0
    """On the clock of `Silence`, which runs only while the gateway can hear."""
    usual: float = 0.0
    """The longest of its recent pauses, in seconds."""
    first_heard: float = 0.0
    stamp: float = math.inf
    """The time that its last dated reading claimed."""
    step: float = 0.0
    """Between the stamps of its last readings, if they came faster than they were taken."""
    offline_since: float | None = None
    asleep: bool = False
    """Whether its word that it is offline may only mean that it sleeps until its next reading."""
    woke_at: float = -math.inf
    nap: float = 0.0
    """The last pause in which it was offline."""
    silence: Incident | None = None


class Register:
    def __init__(
        self, gateway: str, devices: Mapping[str, Watched], incidents: Iterable[Incident]
    ) -> None:
        self.gateway = gateway
        self.devices = devices
        self.now = 0.0
        self.events: list[Event] = []
        self.open: dict[str, list[Incident]] = {}
        """By device, oldest first. A device without incidents has no entry."""
        for incident in incidents:
            self.open.setdefault(str(incident.raised.device), []).append(incident)

    def find(self, device: str, kind: Kind) -> list[Incident]:
        return [each for each in self.open.get(device, ()) if each.raised.kind == kind]

    def add(
        self, kind: Kind, result: Result, columns: Iterable[str] = (), covers: Iterable[str] = ()
    ) -> Incident:
        columns, covers = list(columns), list(covers)
        alert = self._alert("raised", secrets.token_hex(12), kind, result, columns[:], covers)
        incident = Incident(alert, self.now, columns, covers)
        self.open.setdefault(str(alert.device), []).append(incident)
        self.events.append(Event(alert, self.now, alert, self.now))
        return incident

    def clear(self, incident: Incident, summary: str, result: Result | None = None) -> None:
        """`result` is that of the row which ends the incident, if a row does."""
        raised, name = incident.raised, str(incident.raised.device)
        self.open[name].remove(incident)
        if not self.open[name]:
            del self.open[name]
        result = result or self.without_row(name)
        result.summary = summary
        alert = self._alert(
            "cleared", raised.id, raised.kind, result, raised.columns, incident.covers
        )
        self.events.append(Event(alert, self.now, raised, incident.raised_at))

    def without_row(self, name: str, summary: str = "") -> Result:
        """What an alert says of a device, a bridge or the gateway when no row caused it."""
        device = self.devices.get(name)
        row, status = (device.rows, device.status) if device else (0, READY)
        result = Result.unexplained(row, self.now, name, math.nan, status)
        result.summary = summary
        return result

    def _alert(
        self,
        change: Change,
        identifier: str,
        kind: Kind,
        result: Result,
        columns: list[str],
        covers: list[str],
    ) -> Alert:
        device = self.devices.get(str(result.device))
        return Alert(
            **asdict(result),
            event=change,
            id=identifier,
            kind=kind,
            model=device.model if device else None,
            gateway=self.gateway,
            columns=columns,
            devices=covers[:MAX_LISTED_DEVICES],
        )
