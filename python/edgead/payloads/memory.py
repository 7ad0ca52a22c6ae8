"""What a feed's earlier messages have shown. Its filters share it, and a restart keeps it."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from edgead.data.errors import DataError
from edgead.data.readings import Reading
from edgead.payloads.options import Limits
from edgead.payloads.preset import Preset
from edgead.payloads.series import Owners, SeriesNames

if TYPE_CHECKING:
    from edgead.payloads.sparkplug import Sparkplug

SNAPSHOT_VERSION = 1


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    senders: dict[str, set[str]]
    births: bytes | None
    bridged: dict[str, dict[str, str]] = {}
    entities: dict[str, str] = {}
    fields: Owners = {}
    devices: Owners = {}


class FeedMemory:
    def __init__(self, limits: Limits, rebirth: Callable[[str, bytes], None] | None) -> None:
        self.filters: list[str] = []
        self.series = SeriesNames()
        self.entities: dict[str, str] = {}
        """The topic of each entity's own value, by the levels that its attributes share."""
        self._limits = limits
        self._rebirth = rebirth
        self._senders: defaultdict[str, set[str]] = defaultdict(set)
        """By preset, the devices that have sent JSON."""
        self._bridged: defaultdict[str, dict[str, str]] = defaultdict(dict)
        """By preset and device, a topic on which it was heard."""
        self._devices_noted = 0
        self._latest_fields: dict[str, frozenset[str]] = {}
        self._sparkplug: Sparkplug | None = None

    @property
    def sparkplug(self) -> "Sparkplug":
        if self._sparkplug is None:
            from edgead.payloads.sparkplug import Sparkplug  # protobuf's memory is spared till now

            self._sparkplug = Sparkplug(self._limits, self._rebirth, self.filters)
        return self._sparkplug

    @property
    def revision(self) -> int:
        births = self._sparkplug.revision if self._sparkplug else 0
        return births + self._devices_noted + len(self.entities) + self.series.count

    def snapshot(self) -> bytes:
        births, series = self._sparkplug.snapshot() if self._sparkplug else None, self.series
        learned = self._bridged, self.entities, series.fields, series.devices
        return msgspec.msgpack.encode(_Snapshot(SNAPSHOT_VERSION, self._senders, births, *learned))

    def restore(self, snapshot: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
            if saved.version != SNAPSHOT_VERSION:
                raise DataError("the saved state of a feed is of another version")
            if saved.births is not None:
                self.sparkplug.restore(saved.births)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DataError(f"the saved state of a feed is damaged ({error})") from None
        for preset, senders in saved.senders.items():
            self._senders[preset] |= senders
        for preset, topics in saved.bridged.items():
            self._bridged[preset] |= topics
        self.entities |= saved.entities
        self.series.restore(saved.fields, saved.devices)

    def note_entity(self, parent: str, topic: str) -> bool:
        """True the first time."""
        is_new = parent not in self.entities and len(self.entities) < self._limits.devices
        if is_new:
            self.entities[parent] = topic
        return is_new

    def note_bridged(self, preset: Preset, device: str, topic: str) -> None:
        topics = self._bridged[preset.name]
        if device not in topics and len(topics) < self._limits.devices:
            topics[device] = topic
            self._devices_noted += 1

    def behind(self, preset: Preset, bridge_topic: str) -> tuple[str, ...]:
        """The devices of that bridge, as a site may have several of a kind."""
        root = bridge_topic.rpartition("/")[0].removesuffix("/bridge") + "/"
        topics = dict.fromkeys(self._senders[preset.name], root) | self._bridged[preset.name]
        own = [device for device, topic in topics.items() if topic.startswith(root)]
        # A user's own preset may keep its bridge's topic anywhere.
        return tuple(sorted(own if own or "{device" in "".join(preset.bridge) else topics))

    def has_sent_json(self, preset: Preset, device: str) -> bool:
        """Whether a topic for one of the device's fields would only repeat its JSON."""
        return preset.echoes and device in self._senders[preset.name]

    def is_news(self, preset: Preset, reading: Reading, topic: str, is_part: bool) -> bool:
        """Take note of a JSON message. False if it repeats a part of its device's whole one."""
        if is_part:
            if self.has_sent_json(preset, reading.device):
                return False
        elif preset.echoes and self._is_endpoint(reading):
            return False
        else:
            self._note_sender(preset, reading, topic)
        self.note_bridged(preset, reading.device, topic)
        return True

    def _note_sender(self, preset: Preset, reading: Reading, topic: str) -> None:
        device, senders = reading.device, self._senders[preset.name]
        if device not in senders and len(senders) < self._limits.devices:
            senders.add(device)
            self._bridged[preset.name][device] = topic
            self._devices_noted += 1
        if device in senders:
            self._latest_fields[device] = frozenset(reading.values)

    def _is_endpoint(self, reading: Reading) -> bool:
        """As `state` from `switch/left` is, once `switch` has sent `state_left`."""
        parent, _, endpoint = reading.device.rpartition("/")
        fields = self._latest_fields.get(parent, frozenset())
        return bool(reading.values) and all(f"{n}_{endpoint}" in fields for n in reading.values)
