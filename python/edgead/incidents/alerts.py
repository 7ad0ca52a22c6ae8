"""What the gateway publishes about a device. `gateway/alert.schema.json` is the contract."""

from datetime import datetime
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from edgead.data.results import Result

Kind = Literal["anomaly", "drift", "stuck", "silent"]
Change = Literal["raised", "cleared"]
Concern = Literal["unscored_device", "new_field", "wrong_clock", "two_values"]

ROW_KINDS: tuple[Kind, ...] = ("anomaly", "drift", "stuck")
"""Those that rows raise, and so labels can judge."""
VERSION = 1
MAX_LISTED_DEVICES = 100
_BRIEF_SUMMARY_LENGTH = 120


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
    """The sensors that drift or are stuck."""
    devices: list[str]
    """The devices that fell silent."""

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
