"""From a topic and its payload to readings, in whichever dialect they are."""

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import msgspec
from msgspec.structs import replace

from edgead.data import cells
from edgead.data.errors import ConfigError, PayloadError
from edgead.data.readings import Decoded, Liveness, Reading
from edgead.data.schema import Schema
from edgead.payloads import bare, documents, influx, senml
from edgead.payloads.channels import Channel, Source, find_channel
from edgead.payloads.documents import DocumentReader
from edgead.payloads.flat import Envelope, is_flat, parse_flat
from edgead.payloads.frames import Frames
from edgead.payloads.memory import FeedMemory
from edgead.payloads.options import FeedOptions, Limits
from edgead.payloads.preset import Preset, builtin_presets
from edgead.payloads.topics import Namer, check_topic

FORMATS = ("json", "value", "senml", "influx", "sparkplug")
MAX_CHANNELS = 32_768

_LONGEST_TOPIC_KEPT = 160
_SPARKPLUG_PREFIX = "spBv1.0/"
_JSON_STARTS = (b"{", b"[")
_BEFORE_JSON = b" \t\r\n\xef\xbb\xbf"


class Decoder:
    """Reads the messages of one topic filter.

    `schemas` are those of the models, for their time and device columns and for binary frames.
    `rebirth(topic, payload)`, if given, publishes a request for a Sparkplug node's births.
    `beside` is the decoder of another filter of the same feed, whose memory this one shares.
    """

    def __init__(
        self,
        topic_filter: str,
        options: FeedOptions = FeedOptions(),  # noqa: B008
        *,
        presets: Sequence[Preset] = (),
        limits: Limits = Limits(),  # noqa: B008
        schemas: Sequence[Schema] = (),
        own_prefix: str = "edgead",
        rebirth: Callable[[str, bytes], None] | None = None,
        beside: "Decoder | None" = None,
    ) -> None:
        self.refused: Counter[str] = Counter()
        """The messages that were unusable, by reason."""
        self._namer = Namer(topic_filter, options.device_name)
        self._dialect = options.dialect
        self._limits = limits
        self._memory: FeedMemory = beside._memory if beside else FeedMemory(limits, rebirth)
        self._memory.filters.append(topic_filter)
        chosen = _choose(options.dialect, presets)
        self._readers = [DocumentReader(preset, limits, self._memory.series) for preset in chosen]
        self._generic = self._readers[-1]
        self._marked = [reader for reader in self._readers if reader.preset.marks]
        self._may_be_flat = self._dialect != "senml" and not any(p.marks for p in presets)
        self._topic_names = options.device_name is not None or bool({"+", "#"} & set(topic_filter))
        own = ("alerts", "state", "status", "notices")
        self._own_topics = tuple(f"{own_prefix}/{kind}/" for kind in own)
        self._channels: dict[str, Channel] = {}
        self.use_schemas(schemas)

    def use_schemas(self, schemas: Sequence[Schema]) -> None:
        """Follow a change of models, keeping all that was learned about the feed."""
        self._envelope = Envelope(schemas)
        self._frames = Frames(schemas)
        inputs = [column for schema in schemas for column in schema.inputs]
        self._may_be_none = {c.name for c in inputs if any(map(cells.is_none, c.states))}
        self.know_fields(column.name for schema in schemas for column in schema.columns)

    def know_fields(self, names: Iterable[str]) -> None:
        """Go on with the names that a model or a recording has for fields that clash."""
        self._memory.series.know(names)

    def decode(self, topic: str, payload: bytes, retained: bool, now: float) -> list[Decoded]:
        """What one message says: nothing, if it is a command, housekeeping or our own output."""
        try:
            channel = self._channels.get(topic) or self._open(topic)
            if channel.is_flat and not retained and (reading := self._flat(channel, payload)):
                return [reading]
            items = self._read(channel, topic, payload, now)
            for item in items:
                self._check(item)
                item.retained = retained
        except PayloadError as error:
            self.refused[error.reason] += 1
            raise
        if len(items) > 1:
            items.sort(key=_in_order)
        return items

    @property
    def revision(self) -> int:
        """Changes whenever `snapshot` has something new. 0 while there is nothing to keep."""
        return self._memory.revision

    def snapshot(self) -> bytes:
        return self._memory.snapshot()

    def restore(self, snapshot: bytes) -> None:
        self._memory.restore(snapshot)

    def _open(self, topic: str) -> Channel:
        check_topic(topic)
        is_own = topic.startswith(self._own_topics)
        channel = Channel() if is_own else find_channel(topic, self._readers, self._namer)
        if channel.document:
            self._join_entity(channel, topic)
        if len(self._channels) >= MAX_CHANNELS:
            self._channels.clear()
        if len(topic) <= _LONGEST_TOPIC_KEPT:
            self._channels[topic] = channel
        return channel

    def _join_entity(self, channel: Channel, topic: str) -> None:
        """A topic beside an entity's own, which no preset knows, is an attribute of that entity."""
        parent, _, name = topic.rpartition("/")
        if channel.value is None or channel.is_attribute:
            return
        if channel.value.reader.preset.attribute_topics:
            if self._memory.note_entity(parent, topic):
                self._channels.clear()  # its attributes may have come first
            return
        own = self._memory.entities.get(parent) if channel.value.reader is self._generic else None
        if entity := own and find_channel(own, self._readers, self._namer).value:
            address = dataclasses.replace(entity.address, field=f"{entity.address.field}.{name}")
            channel.value, channel.is_attribute = Source(entity.reader, address), True
            channel.liveness = None

    def _flat(self, channel: Channel, payload: bytes) -> Reading | None:
        """The quick way through for the usual message. None if this one needs the long way."""
        limits, size = self._limits, len(payload)
        if size > limits.payload_bytes or channel.document is None:
            return None
        try:
            values = parse_flat(payload)
        except (msgspec.DecodeError, UnicodeError):
            return None
        # A lone field may be a word of liveness.
        if not (1 if channel.liveness else 0) < len(values) <= limits.fields:
            return None
        if size > limits.name_length and max(map(len, values)) > limits.name_length:
            return None
        reading = Reading(channel.document.address.device, None, values)
        self._envelope.open(reading, self._topic_names)
        return reading if len(reading.device) <= limits.name_length else None

    def _read(self, channel: Channel, topic: str, payload: bytes, now: float) -> list[Decoded]:
        if not (channel.document or channel.liveness):
            return []
        if len(payload) > self._limits.payload_bytes:
            raise PayloadError(
                "too_large", f"the payload has over {self._limits.payload_bytes} bytes"
            )
        if not payload:
            if channel.value and channel.value.reader.preset.empty_is_missing:
                return self._read_value(channel.value, topic, payload)
            raise PayloadError("empty", "the payload is empty")
        if topic.startswith(_SPARKPLUG_PREFIX) and self._dialect in ("auto", "sparkplug"):
            return self._memory.sparkplug.read(topic, payload, now, self.refused)
        is_json = payload.lstrip(_BEFORE_JSON).startswith(_JSON_STARTS)
        content = documents.parse(payload) if is_json else payload
        if item := self._liveness(channel, topic, content):
            return [item]
        if channel.document is None or (channel.is_attribute and isinstance(content, list)):
            return []
        if is_json:
            return [*self._read_json(channel, channel.document, topic, content, now)]
        return self._read_other(channel, channel.document, topic, payload, now)

    def _liveness(self, channel: Channel, topic: str, content: object) -> Liveness | None:
        source = channel.liveness
        if source is None or (online := bare.read_liveness(content, topic)) is None:
            return None
        covers = self._memory.behind(source.reader.preset, topic) if channel.is_bridge else None
        return Liveness(source.reader.device(content, source.address), online, covers)

    def _read_json(
        self, channel: Channel, source: Source, topic: str, document: object, now: float
    ) -> list[Reading]:
        reader, address = source.reader, source.address
        if reader is self._generic:
            if self._dialect == "senml" or (self._dialect == "auto" and senml.recognises(document)):
                self._limits.check_batch(len(document) if isinstance(document, list) else 0)
                return senml.read_pack(document, address.device, now, self._memory.series)
            reader = next((each for each in self._marked if each.recognises(document)), reader)
        readings = reader.read(document, address, self._envelope.order)
        # A preset that reads the whole message finds nothing only where all is housekeeping.
        is_expected = reader is self._generic or "" not in reader.preset.values
        if is_expected and not any(reading.values for reading in readings):
            self.refused["undecoded"] += 1
        if reader is self._generic:
            channel.is_flat = self._may_be_flat and is_flat(document)
            return [self._envelope.open(reading, self._topic_names) for reading in readings]
        if reader.preset.bridge or reader.preset.echoes:
            for reading in readings:
                self._check(reading)
            is_part = bool(address.field)
            return [r for r in readings if self._memory.is_news(reader.preset, r, topic, is_part)]
        return readings

    def _read_other(
        self, channel: Channel, source: Source, topic: str, payload: bytes, now: float
    ) -> list[Decoded]:
        if self._frames.recognises(payload):
            return self._frames.decode(source.address.device, payload, now)
        is_unclaimed = channel.value is None or channel.value.reader is self._generic
        if self._dialect == "influx" or (
            self._dialect == "auto" and is_unclaimed and influx.recognises(payload)
        ):
            self._limits.check_batch(payload.count(b"\n"))
            return [*influx.read_lines(payload, source.address, self._memory.series)]
        if channel.value is None or channel.is_flat or self._dialect in ("json", "senml"):
            raise PayloadError("malformed", "the payload is not a JSON object")
        return self._read_value(channel.value, topic, payload)

    def _read_value(self, source: Source, topic: str, payload: bytes) -> list[Decoded]:
        reader, address, memory = source.reader, source.address, self._memory
        preset = reader.preset
        if reader.field_name(address.field) is None or memory.has_sent_json(preset, address.device):
            return []
        value = bare.read_value(payload, address.field in self._may_be_none)
        reading = Reading(address.device, None, {address.field: value})
        if preset.bridge:
            self._check(reading)
            memory.note_bridged(preset, reading.device, topic)
        if address.kind:
            memory.series.keep_apart([(reading, address.kind)])
        return [reading]

    def _check(self, item: Decoded) -> None:
        limits = self._limits
        limits.check_name("device", item.device)
        if isinstance(item, Reading) and len(item.values) > limits.fields:
            raise PayloadError("too_many_fields", f"the payload has over {limits.fields} fields")


def _in_order(item: Decoded) -> float:
    """Liveness first, then readings by their time, the undated ones last."""
    if isinstance(item, Liveness):
        return -math.inf
    return math.inf if item.time is None else item.time


def _choose(dialect: str, own: Sequence[Preset]) -> list[Preset]:
    """The presets to try, in order. The last is always the generic one."""
    *builtin, generic = builtin_presets()
    replaced = {preset.name for preset in own}
    presets = [*own, *(preset for preset in builtin if preset.name not in replaced)]
    if dialect == "auto":
        return [*presets, generic]
    if dialect in FORMATS:
        return [replace(generic, skip=())]
    for preset in presets:
        if preset.name == dialect:
            # On topics of other shapes, it still knows where the values are.
            anywhere = replace(preset, topics=("#",), liveness=generic.liveness, skip=generic.skip)
            return [preset, anywhere, generic]
    known = ", ".join(["auto", *FORMATS, *(preset.name for preset in presets)])
    raise ConfigError(f"there is no dialect {dialect!r}; use one of {known}")
