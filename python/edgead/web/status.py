"""What a gateway shows of itself: on the page, in the metrics and on its status topic."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Protocol, Self

import msgspec
from msgspec.structs import replace

from edgead import __version__
from edgead.data.rows import Rows
from edgead.data.schema import Column
from edgead.detect.stream.wear import Wear
from edgead.incidents.alerts import VERSION, Alert, Change, Kind, Severity
from edgead.incidents.fault import Fault
from edgead.storage.tables import Action

RECENT_SCORES = 100


class DeviceView(msgspec.Struct, frozen=True):
    name: str
    state: Literal["learning", "warming", "calibrating", "normal", "incident", "silent"]
    feed: str
    seen_at: datetime | None
    scores: tuple[float, ...]
    """The latest, oldest first. NaN, or null in JSON, where there was none."""
    incidents: list[Kind]
    muted_until: datetime | None
    muted_sensors: list[str]
    is_heard: bool
    """False if its readings are overdue, though it may not have been missed yet."""
    watch: str
    """If the gateway learns any of it by itself: what it is watched for, and what comes next."""


class DeviceDetail(msgspec.Struct, frozen=True):
    columns: tuple[Column, ...]
    period: float
    now: float
    """By the clock of its readings."""
    has_history: bool
    wear: dict[str, Wear]


class IncidentView(msgspec.Struct, frozen=True):
    raised: Alert
    raised_at: datetime | None
    """By the gateway's clock. An alert's `time` is that of its reading."""
    cleared: Alert | None
    cleared_at: datetime | None
    muted: bool
    fault: Fault
    verdict: Literal["dismiss", "confirm"] | None
    current: Alert | None = None
    """While it is open, `raised` with the present facts."""


class DeviceFigures(msgspec.Struct, frozen=True):
    name: str
    score: float
    """The latest. NaN if there is none."""
    open_incidents: Counter[Severity]


class Health(msgspec.Struct, frozen=True):
    ok: bool
    problems: list[str]
    """Why faults may now go unreported."""
    warnings: list[str]
    """What needs attention although detection goes on."""


class GatewayStatus(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    gateway: str
    status: Literal["online", "offline"]
    time: datetime
    edgead: str = __version__
    health: Health
    connected: bool
    uptime: float
    models: dict[str, str]
    """The id of each feed's model."""
    learning: dict[str, str]
    """Some of the devices that the gateway learns by itself, and what each is watched for."""
    devices: int
    unrouted: dict[str, list[str]]
    """Some of the devices that fit no model, with their columns."""
    false_alarms_per_day: float
    """For the whole site."""
    messages: int
    rows: int
    dropped: dict[str, int]
    open_incidents: dict[Kind, int]
    outbox: int
    lag: float
    last_message_age: float | None
    reconnects: int

    def brief(self) -> Self:
        """Without its lists, for a broker that refuses the whole as too large."""
        return replace(
            self, health=Health(self.health.ok, [], []), models={}, unrouted={}, learning={}
        )


class Observable(Protocol):
    """A running gateway, as the server's threads may see it."""

    @property
    def state_folder(self) -> Path: ...
    def devices(self) -> list[DeviceView]: ...
    def unrouted(self) -> dict[str, list[str]]: ...
    def detail(self, name: str) -> DeviceDetail | None: ...
    def trace(
        self, name: str, columns: Sequence[Column], since: float, until: float, by: float | None
    ) -> Rows: ...
    def command(self, action: Action, subject: str, until: float, sensor: str | None) -> str: ...
    def open_incidents(self) -> list[IncidentView]: ...
    def past_incidents(self) -> list[IncidentView]: ...
    def device_figures(self) -> list[DeviceFigures]: ...
    def health(self) -> Health: ...
    def status(self) -> GatewayStatus: ...
    def alert_counts(self) -> Counter[tuple[Kind, Change]]: ...
    def is_state_writable(self) -> bool: ...
