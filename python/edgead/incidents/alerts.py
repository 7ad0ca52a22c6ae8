"""What the gateway publishes about a device. `gateway/alert.schema.json` is the contract."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal, Self, get_args

import msgspec
from msgspec.structs import asdict, replace

from edgead.data.results import Result, Value

Kind = Literal["anomaly", "drift", "stuck", "silent", "limit"]
Severity = Literal["notice", "warning", "critical"]
Reason = Literal["recovered", "accepted", "dismissed", "learned", "superseded", "retired"]
Change = Literal["raised", "cleared"]
Concern = Literal["unscored_device", "new_field", "wrong_clock", "two_values"]

ROW_KINDS: tuple[Kind, ...] = ("anomaly", "drift", "stuck")
"""Those that rows raise, and so labels can judge."""
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
VERSION = 1
MAX_LISTED_DEVICES = 100
_BRIEF_SUMMARY_LENGTH = 80


class Alert(Result, kw_only=True, frozen=True):  # type: ignore[misc]
    """The result that raised or cleared an incident."""

    version: int = VERSION
    event: Change
    id: str
    kind: Kind
    model: str | None
    """None for a silence that no single model's device accounts for."""
    gateway: str
    columns: list[str]
    """The sensors at fault."""
    devices: list[str]
    """The devices that fell silent."""
    severity: Severity = "warning"
    since: datetime | None = None
    """When the fault began, which may be before it was raised."""
    reason: Reason | None = None
    """Why it was cleared."""
    replaces: str | None = None
    """The id of the incident that it supersedes."""
    worst: dict[str, Value] = msgspec.field(default={})
    """Each sensor's worst reading so far."""
    updated: datetime | None = None
    """In a state, the time of the reading that the summary and the causes are of."""

    def brief(self) -> dict[str, object]:
        """Without its lists and details, for a broker that refuses the whole as too large."""
        lists = dict.fromkeys(("conditions", "causes", "violations", "columns", "devices"), ())
        fields = asdict(self) | lists | {"summary": self.summary[:_BRIEF_SUMMARY_LENGTH]}
        unset = [name for name in ("reason", "replaces") if fields[name] is None]
        return {k: v for k, v in fields.items() if k not in ("since", "worst", "updated", *unset)}


def successors_in(alerts: Iterable[Alert]) -> dict[str, Alert]:
    """By the id of each incident that was superseded, the alert that took its place."""
    return {each.replaces: each for each in alerts if each.replaces and each.event == "raised"}


def last_of(raised: Alert, successors: Mapping[str, Alert]) -> Alert:
    while raised.id in successors:
        raised = successors[raised.id]
    return raised


class DeviceState(msgspec.Struct, kw_only=True):
    """A device's open incidents, each as the alert that raised it, brought up to date."""

    version: int = VERSION
    device: str
    incidents: list[Alert]
    muted_until: datetime | None = None
    muted_sensors: dict[str, datetime] = {}

    def brief(self) -> dict[str, object]:
        return asdict(self) | {"incidents": [alert.brief() for alert in self.incidents]}


class Notice(msgspec.Struct, kw_only=True):
    """Something that goes unwatched, or is watched less well than it could be."""

    version: int = VERSION
    gateway: str
    time: datetime
    concern: Concern
    device: str | None
    summary: str

    def brief(self) -> Self:
        return replace(self, summary=self.summary[:_BRIEF_SUMMARY_LENGTH])
