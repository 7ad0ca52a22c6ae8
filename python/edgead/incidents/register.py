"""The one place that holds open incidents. Each raising and each clearing leaves an event."""

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import msgspec
from msgspec.structs import asdict, replace

from edgead.data.results import READY, WARMING, Result, Value
from edgead.data.schema import Role, Schema, Timing
from edgead.data.text import moment, utc
from edgead.incidents.alerts import MAX_LISTED_DEVICES, Alert, Kind, Reason, Severity
from edgead.incidents.fault import Fault
from edgead.incidents.wording import describe

_USUAL_PERIOD = 60.0


class Incident(msgspec.Struct, eq=False):
    raised: Alert
    raised_at: float
    """By the gateway's clock. An alert's `time` is that of its reading."""
    columns: list[str]
    """The sensors that are still at fault."""
    covers: list[str]
    """The devices whose silence it stands for."""
    rows: int = 0
    """Rows since the one that raised it."""
    calm: int = 0
    """The latest rows in a row that scored low enough to clear it."""
    fault: Fault = msgspec.field(default_factory=Fault)
    unheard: set[str] = set()
    """The covered devices that have not reported since."""

    def current(self) -> Alert:
        """The alert that raised it, with the present facts. For any thread."""
        fault, raised = self.fault, self.raised
        if raised.since and self.covers == [raised.device]:
            return replace(raised, summary=f"no reading since {moment(raised.since)} UTC")
        columns = [column for column in self.columns[:] if column in fault.tracks]
        if not columns or (updated := utc(fault.time)) == raised.time is not None:
            return raised
        return replace(
            raised,
            summary=describe(fault, columns),
            causes=[fault.tracks[column].cause for column in columns],
            columns=columns,
            worst=_worst(fault),
            updated=updated,
        )


class Event(msgspec.Struct, frozen=True):
    """An incident was raised or cleared."""

    alert: Alert
    at: float
    raised: Alert
    """The alert that began the incident: `alert` itself, unless that ends it."""
    raised_at: float
    fault: Fault


@dataclass(slots=True, eq=False)
class Watched:
    """What the tracker knows of a device."""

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
    missed_at: int = -1
    """Its `readings` when a silence last covered it. That may have cleared without it."""
    schema: Schema | None = None
    counters: tuple[str, ...] = ()
    elsewhere: frozenset[str] = frozenset()
    """Its columns that another detector scores."""
    least_timeout: float = 0.0
    """Seconds, for one that has not yet shown its longest pauses."""

    @property
    def period(self) -> float:
        """The seconds that a row stands for. Without a clock, a minute, as for the detector."""
        return self.timing.period if self.timing else _USUAL_PERIOD

    def use(self, schema: Schema | None) -> None:
        self.schema, self.timing = schema, schema.timing if schema else None
        inputs = schema.inputs if schema else ()
        self.counters = tuple(column.name for column in inputs if column.role is Role.COUNTER)


class Register:
    def __init__(
        self, gateway: str, devices: Mapping[str, Watched], incidents: Iterable[Incident]
    ) -> None:
        self.gateway = gateway
        self.devices = devices
        self.now = 0.0
        self.events: list[Event] = []
        self.moved: set[str] = set()
        """The devices whose open incidents have had a reading. For the caller to empty."""
        self.open: dict[str, list[Incident]] = {}
        """By device, oldest first. A device without incidents has no entry."""
        for incident in incidents:
            self.open.setdefault(str(incident.raised.device), []).append(incident)

    def find(self, device: str, kind: Kind) -> list[Incident]:
        return [each for each in self.open.get(device, ()) if each.raised.kind == kind]

    def add(
        self,
        kind: Kind,
        severity: Severity,
        result: Result,
        fault: Fault,
        columns: Iterable[str] = (),
        covers: Iterable[str] = (),
    ) -> Incident:
        columns, covers = list(columns), list(covers)
        alert = self._raise(kind, severity, result, fault, columns, covers)
        incident = Incident(alert, self.now, columns, covers, fault=fault)
        self.open.setdefault(str(alert.device), []).append(incident)
        return incident

    def supersede(self, incident: Incident, severity: Severity, result: Result) -> None:
        """Clear an incident that has grown worse, and raise it anew."""
        before = incident.raised
        self._end(incident, "superseded", f"now {severity}: {result.summary}", result)
        facts = (incident.fault, incident.columns, incident.covers)
        is_stuck = incident.fault.tracks[incident.columns[0]].kind == "stuck"
        kind = "stuck" if is_stuck else before.kind
        incident.raised = self._raise(kind, severity, result, *facts, replaces=before.id)
        incident.raised_at = self.now

    def clear(
        self, incident: Incident, reason: Reason, summary: str, result: Result | None = None
    ) -> None:
        """`result` is that of the row which ends the incident, if a row does."""
        name = str(incident.raised.device)
        self.open[name].remove(incident)
        if not self.open[name]:
            del self.open[name]
        self._end(incident, reason, summary, result or self.without_row(name))

    def without_row(self, name: str, summary: str = "", fault: Fault | None = None) -> Result:
        """What an alert says when no scored row caused it. A `fault` gives its time and causes."""
        device = self.devices.get(name)
        row, status = (device.rows, device.status) if device else (0, READY)
        result = Result.unexplained(row, self.now, name, math.nan, status)
        result.summary = summary
        if fault:
            result.time = utc(fault.time)
            result.causes = [track.cause for track in fault.tracks.values()]
        return result

    def _raise(
        self,
        kind: Kind,
        severity: Severity,
        result: Result,
        fault: Fault,
        columns: list[str],
        covers: list[str],
        replaces: str | None = None,
    ) -> Alert:
        alert = Alert(
            **asdict(result),
            event="raised",
            id=secrets.token_hex(12),
            kind=kind,
            model=self._model_of(result),
            gateway=self.gateway,
            columns=columns[:],
            devices=covers[:MAX_LISTED_DEVICES],
            severity=severity,
            since=utc(fault.since),
            replaces=replaces,
            worst=_worst(fault),
        )
        fault.origin = fault.origin or alert.id
        self.events.append(Event(alert, self.now, alert, self.now, fault))
        return alert

    def _end(self, incident: Incident, reason: Reason, summary: str, result: Result) -> None:
        raised, fault = incident.raised, incident.fault
        own = [fault.tracks[name].cause for name in raised.columns if name in fault.tracks]
        alert = replace(
            raised,
            **asdict(result) | {"summary": summary, "causes": own or result.causes},
            event="cleared",
            model=self._model_of(result),
            gateway=self.gateway,
            devices=incident.covers[:MAX_LISTED_DEVICES],
            reason=reason,
            worst=_worst(fault),
        )
        self.events.append(Event(alert, self.now, raised, incident.raised_at, fault))

    def _model_of(self, result: Result) -> str | None:
        device = self.devices.get(str(result.device))
        return device.model if device and device.schema else None


def _worst(fault: Fault) -> dict[str, Value]:
    return {column: track.worst for column, track in fault.tracks.copy().items()}
