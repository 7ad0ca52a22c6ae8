"""Presets: where a kind of firmware keeps its device, time and values."""

from functools import cache
from importlib.resources import files

import msgspec

from edgead.data.errors import ConfigError
from edgead.payloads.topics import compile_pattern

Texts = tuple[str, ...]


class Preset(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One `[[preset]]` table, built in or from a user's config. A path is keys joined by dots."""

    name: str

    topics: Texts = ()
    """Patterns of the topics that carry JSON. A `{field}` in one prefixes the names."""
    value_topics: Texts = ()
    """Those that carry one bare value, named by `{field}`."""
    attribute_topics: Texts = ()
    """Those of an entity's attributes. With any, so is every topic beside a value topic."""
    echoes: bool = False
    """Whether topics with a `{field}` only repeat the JSON, for a device that sends both."""
    empty_is_missing: bool = False
    """Whether an empty payload on a value topic is a missing value."""
    liveness: Texts = ()
    """Those that say whether a device is online."""
    bridge: Texts = ()
    """Those that say whether the bridge to all of the preset's devices is online."""
    skip: Texts = ()
    """Those that carry commands, logs or settings."""
    marks: Texts = ()
    """Paths that together give the format away, on whatever topic it comes."""

    batch: str | None = None
    """The path of a list of messages, or `*` where each key is a device that holds such a list."""
    device: Texts = ()
    """Paths whose values, joined, name the device. `a|b` is the first that is there."""
    measurement: str | None = None
    """The path of the name that tells apart fields of one name, such as `mem` and `swap`."""
    time: Texts = ()
    """Paths of the time. The first that is there counts."""
    values: Texts = ("",)
    """Paths of the object that holds the values. The first that is there counts."""
    ignore: Texts = ()
    """Names, with `*`, of fields that are housekeeping."""
    channels: int = 3
    """An array up to this long is a field per item. A longer one is a waveform."""

    @property
    def patterns(self) -> Texts:
        values = self.topics + self.value_topics + self.attribute_topics
        return values + self.liveness + self.bridge + self.skip

    def __post_init__(self) -> None:
        for pattern in self.patterns:
            compile_pattern(pattern)
        for pattern in self.value_topics + self.attribute_topics:
            if "{field" not in pattern:
                raise ConfigError(
                    f"the value topic {pattern!r} needs a {{field}} to name its value"
                )


@cache
def builtin_presets() -> tuple[Preset, ...]:
    text = files("edgead.payloads").joinpath("presets.toml").read_bytes()
    return msgspec.toml.decode(text, type=dict[str, tuple[Preset, ...]])["preset"]
