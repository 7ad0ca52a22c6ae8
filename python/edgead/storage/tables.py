"""The rows of the state database. Each class is a table, and its first field is the key."""

from typing import ClassVar, Literal

import msgspec

from edgead.incidents.alerts import Alert, Kind, Severity
from edgead.incidents.fault import Fault
from edgead.incidents.limits import Pending
from edgead.incidents.rules import Rules
from edgead.incidents.suppression import Verdict

Action = Literal[
    "mute", "accept", "dismiss", "confirm", "undo dismiss", "undo confirm", "save", "model"
]


class Stored(msgspec.Struct):
    table: ClassVar[str]
    as_json: ClassVar[tuple[str, ...]] = ()
    """The fields whose columns hold JSON."""
    is_mirrored: ClassVar[bool] = True
    """Whether rows are also kept in memory, so that a damaged file can be made again."""


class StoredIdentity(Stored):
    table = "identity"
    as_json = ("filters",)

    role: Literal["gateway"]
    name: str
    filters: list[str]
    """Every filter that the broker may still hold for our session."""


class StoredRules(Stored):
    """Those that the gateway last ran with, for a report on its history."""

    table = "rules"
    as_json = ("rules",)

    role: Literal["gateway"]
    rules: Rules


class StoredMessage(Stored, gc=False):
    table = "outbox"

    number: int
    topic: str
    payload: bytes
    retain: bool
    brief: bytes | None
    """What to send instead if the broker finds the payload too large."""


class StoredIncident(Stored):
    table = "incidents"
    as_json = ("raised", "cleared", "columns", "covers", "fault")

    id: str
    device: str
    kind: Kind
    raised: Alert
    raised_at: float
    announced: bool
    """False if a mute held its alert back."""
    cleared: Alert | None = None
    cleared_at: float | None = None
    columns: list[str] = []
    covers: list[str] = []
    rows: int = 0
    calm: int = 0
    fault: Fault = msgspec.field(default_factory=Fault)


class StoredMute(Stored):
    table = "mutes"
    as_json = ("sensors",)

    device: str
    until: float
    """0 if only some of its sensors are muted."""
    sensors: dict[str, float] = {}


class StoredWait(Stored):
    table = "waits"
    as_json = ("pending",)

    key: str
    pending: Pending
    began_at: float
    """By the gateway's clock."""


class StoredVerdict(Stored):
    table = "verdicts"
    as_json = ("verdict",)

    id: str
    verdict: Verdict


class StoredSnapshot(Stored):
    """What a device had learned when an incident was first raised, or when it was confirmed."""

    table = "snapshots"
    is_mirrored = False

    id: str
    device: str
    taken_at: float
    detector: bytes


class StoredNotification(Stored, gc=False):
    table = "notifications"

    number: int
    destination: str
    """Where its URL is kept, never the URL."""
    device: str
    severity: Severity | None
    """None if the alert clears an incident."""
    line: str


class StoredDevice(Stored):
    table = "devices"
    as_json = ("inputs",)
    is_mirrored = False  # they are large, and come back with the next checkpoint

    name: str
    feed: str
    model: str
    model_group: int | None
    established: bool
    readings: int
    rows: int
    usual: float
    status: int
    seen_at: float
    aligner: bytes
    detector: bytes
    nap: float
    inputs: list[str]
    """The columns that it was scored on."""


class StoredLearner(Stored):
    table = "learners"
    is_mirrored = False

    key: str
    device: str
    number: int
    notes: bytes
    aligner: bytes
    detector: bytes


class StoredLearnedModel(Stored):
    table = "learned_models"
    is_mirrored = False

    key: str
    device: str
    number: int
    model: bytes


class StoredPiece(Stored, gc=False):
    """Some of the readings that a learner has collected."""

    table = "pieces"
    is_mirrored = False

    key: str
    piece: bytes


class StoredRetirement(Stored):
    """A device that training named, and that is no longer to be missed."""

    table = "retirements"

    device: str


class StoredNotice(Stored):
    table = "notices"

    subject: str
    told_at: float


class StoredDecoder(Stored):
    table = "decoders"

    topic_filter: str
    snapshot: bytes


class StoredDeliveries(Stored):
    table = "deliveries"

    span: Literal["recent"]
    fingerprints: bytes
    contents: bytes
    from_one: bool


class StoredCommand(Stored):
    table = "commands"
    is_mirrored = False

    id: str
    action: Action
    subject: str
    """A device, or the start of an incident's id."""
    until: float = 0.0
    """When a mute ends, in seconds since 1970. A time in the past ends one."""
    known: bool | None = None
    """The gateway's answer: whether it knows the subject."""
    awaited: bool = True
    """Whether the sender waits for that answer, and then removes the command."""
    sensor: str | None = None
    refusal: str | None = None
    """Why the gateway did not do it."""
