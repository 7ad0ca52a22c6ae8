"""What each topic carries, worked out once from the presets."""

from collections.abc import Sequence
from dataclasses import dataclass

from edgead.payloads.documents import DocumentReader
from edgead.payloads.topics import Address, Namer


@dataclass(frozen=True, slots=True)
class Source:
    """A preset's claim on a topic."""

    reader: DocumentReader
    address: Address


@dataclass(slots=True)
class Channel:
    """One topic. The payload's form chooses among the sources; with none, it is passed over."""

    liveness: Source | None = None
    is_bridge: bool = False
    document: Source | None = None
    value: Source | None = None
    is_attribute: bool = False
    """Whether `value` is an entity's attribute, where a list holds only its choices."""
    is_flat: bool = False
    """Whether its last message was flat JSON of no preset, so that the next is likely to be."""


def find_channel(topic: str, readers: Sequence[DocumentReader], namer: Namer) -> Channel:
    """The first preset to know the topic decides. Later ones only read forms that it does not."""

    def claim(reader: DocumentReader, patterns: Sequence[str]) -> Source | None:
        for pattern in patterns:
            if address := namer.address(topic, pattern):
                return Source(reader, address)
        return None

    channel = Channel()
    for reader in readers:
        if not reader.knows_topic(f"{topic}/"):
            continue
        preset = reader.preset
        if not (channel.document or channel.value):
            if channel.liveness is None:
                bridge = claim(reader, preset.bridge)
                channel.liveness = bridge or claim(reader, preset.liveness)
                channel.is_bridge = bridge is not None
            if claim(reader, preset.skip):
                break
        channel.document = channel.document or claim(reader, preset.topics)
        channel.value = channel.value or claim(reader, preset.value_topics)
        if not (channel.document or channel.value):
            channel.value = claim(reader, preset.attribute_topics)
            channel.is_attribute = channel.value is not None
    return channel
