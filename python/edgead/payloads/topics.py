"""Topic filters, the patterns of presets, and the device names that come of them."""

import re
from dataclasses import dataclass
from functools import cache

from edgead.data.errors import ConfigError, PayloadError

MAX_LEVELS = 32
MAX_LENGTH = 1024

_SHARED = re.compile(r"^\$share/[^/]+/")
_CAPTURE = re.compile(r"\{(device|field|kind)(?:=([^{}]+))?\}")
_GROUP_NAME = re.compile(r"\(\?P<\w+>")
_LEVEL_NUMBER = re.compile(r"\{(\d+)\}")


def check_filter(topic_filter: str) -> str:
    """Return an MQTT topic filter, or raise ConfigError if a broker would refuse it."""
    levels = topic_filter.split("/")
    mixed = any(len(level) > 1 and ("+" in level or "#" in level) for level in levels)
    sendable = topic_filter.isprintable() and 0 < len(topic_filter) <= MAX_LENGTH
    if mixed or "#" in levels[:-1] or not sendable:
        raise ConfigError(
            f"{topic_filter!r} is not a topic filter; + stands for one whole level and # for all "
            "the last ones, as in 'plant/+/data' or 'plant/#'"
        )
    return topic_filter


def levels_of(topic_filter: str) -> list[str]:
    return _SHARED.sub("", topic_filter).split("/")


def delivers(topic_filter: str, topic: str) -> bool:
    """Whether a filter brings every message of a topic. A shared one brings only some."""
    wanted, levels = topic_filter.split("/"), topic.split("/")
    if wanted[-1] == "#":
        wanted, levels = wanted[:-1], levels[: len(wanted) - 1]
    return len(wanted) == len(levels) and all(
        each in ("+", level) for each, level in zip(wanted, levels, strict=True)
    )


@dataclass(frozen=True, slots=True)
class Address:
    """What a topic says about the values that come on it."""

    device: str
    field: str = ""
    wildcards: tuple[str, ...] = ()
    """The levels that the filter's wildcards matched."""
    kind: str = ""
    """What tells the field from others of its name, such as `switch` and `sensor`."""


class Namer:
    """Names devices by the levels that a filter's wildcards matched, or by a user's template."""

    def __init__(self, topic_filter: str, template: str | None = None) -> None:
        levels = levels_of(check_filter(topic_filter))
        self._is_wild = [level in ("+", "#") for level in levels]
        self._is_wild += [levels[-1] == "#"] * MAX_LEVELS
        self._template = template
        if template is not None:
            numbers = [int(number) for number in _LEVEL_NUMBER.findall(template)]
            most = MAX_LEVELS if levels[-1] == "#" else len(levels)
            stray = "{" in _LEVEL_NUMBER.sub("", template)
            if not template or stray or not all(1 <= number <= most for number in numbers):
                raise ConfigError(
                    f"device name {template!r} does not fit the filter {topic_filter!r}; "
                    f"write its levels as {{1}} to {{{most}}}"
                )

    def address(self, topic: str, pattern: str = "#") -> Address | None:
        """Read a topic by a preset's pattern. None if it has another shape."""
        match = compile_pattern(pattern).fullmatch(f"{topic}/")
        if match is None:
            return None
        levels = topic.split("/")
        found = match.groupdict()
        stem = levels[: found["stem"].count("/")] if "stem" in found else levels
        if group := next((name for name in found if name.startswith("kind")), None):
            stem = levels[: topic.count("/", 0, match.start(group))]
        wildcards = tuple(level for level, wild in zip(stem, self._is_wild, strict=False) if wild)
        device, field, kind = (
            "".join(text for name, text in found.items() if name.startswith(capture))[:-1]
            for capture in ("device", "field", "kind")
        )
        if self._template is not None:
            padded = ["", *levels, *[""] * MAX_LEVELS]
            device = _LEVEL_NUMBER.sub(lambda number: padded[int(number[1])], self._template)
        device = device or "/".join(wildcards) or "/".join(stem) or topic
        return Address(device, field.replace("/", "."), wildcards, kind)


def check_topic(topic: str) -> None:
    if len(topic) > MAX_LENGTH or topic.count("/") >= MAX_LEVELS:
        raise PayloadError(
            "name_too_long", f"the topic has over {MAX_LENGTH} characters or {MAX_LEVELS} levels"
        )


@cache
def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression for a topic with a slash appended, so that every level ends in one.

    A level of a pattern is `+`, `#` (any number of levels, anywhere), or words with `*` and `|`.
    `{device}`, `{field}` and `{kind}` capture one level, and `{device=#}` or `{field=a|b*}` what
    follows the sign. Without `{device}`, the levels before `{kind}` name the device, or else
    those under a leading `#`.
    """
    parts = []
    for index, level in enumerate(pattern.split("/")):
        if capture := _CAPTURE.fullmatch(level):
            shape = "(?:[^/]*/)+" if capture[2] == "#" else _level(capture[2] or "+")
            parts.append(f"(?P<{capture[1]}{index}>{shape})")
        elif "{" in level or "}" in level:
            raise ConfigError(
                f"{level!r} in {pattern!r} is neither {{device}}, {{field}} nor {{kind}}"
            )
        elif level == "#":
            parts.append("(?:[^/]*/)*" if index else "(?P<stem>(?:[^/]*/)*)")
        else:
            parts.append(_level(level))
    return re.compile("".join(parts))


@cache
def compile_any(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """One expression for them all, without captures, to rule out a whole preset at once."""
    uncaptured = (_GROUP_NAME.sub("(?:", compile_pattern(pattern).pattern) for pattern in patterns)
    return re.compile("|".join(uncaptured))


def _level(words: str) -> str:
    choices = ("*" if words == "+" else words).split("|")
    return "(?:{})/".format("|".join(re.escape(word).replace(r"\*", "[^/]*") for word in choices))
