"""What the gateway publishes about a device. `alert.schema.json` is the contract for `Alert`."""

from datetime import datetime
from typing import Self

import msgspec
from msgspec.structs import asdict, replace

from edgead.data.results import Result
from edgead.incidents.book import Event, Incident, Kind

VERSION = 1
MAX_LISTED_DEVICES = 100
_BRIEF_SUMMARY_LENGTH = 120


class Alert(Result, kw_only=True):
    """The result that raised or cleared an incident."""

    version: int = VERSION
    event: Event
    id: str
    kind: Kind
    model: str | None
    """None for a silence that no single model's device accounts for."""
    gateway: str
    columns: list[str]
    """The sensors that drift or are stuck."""
    devices: list[str]
    """The devices that fell silent."""

    @classmethod
    def of(
        cls, event: Event, incident: Incident, result: Result, model: str | None, gateway: str
    ) -> Self:
        return cls(
            **asdict(result),
            event=event,
            id=incident.id,
            kind=incident.kind,
            model=model,
            gateway=gateway,
            columns=list(incident.columns),
            devices=incident.covers[:MAX_LISTED_DEVICES],
        )

    def brief(self) -> Self:
        """Without its lists, for a broker that refuses the whole as too large."""
        lists = dict.fromkeys(("conditions", "causes", "violations", "columns", "devices"), ())
        return replace(self, summary=self.summary[:_BRIEF_SUMMARY_LENGTH], **lists)


class DeviceState(msgspec.Struct, kw_only=True):
    """A device's open incidents, each as the alert that raised it."""

    version: int = VERSION
    device: str
    incidents: list[Alert]
    muted_until: datetime | None = None

    def brief(self) -> Self:
        return replace(self, incidents=[alert.brief() for alert in self.incidents])
