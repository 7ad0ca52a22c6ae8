"""Topic filters, and the topics that the gateway publishes on."""

import hashlib
import re
from itertools import zip_longest

from edgead.errors import ConfigError

MAX_LEVEL_LENGTH = 200

_UNSAFE = re.compile(r"[/+#%]|^\$")


def check_filter(topic_filter: str) -> str:
    levels = topic_filter.split("/")
    misplaced = "#" in levels[:-1] or any(
        level not in ("+", "#") and {"+", "#"} & set(level) for level in levels
    )
    if misplaced or not topic_filter.isprintable() or not 0 < len(topic_filter.encode()) < 1 << 16:
        raise ConfigError(
            f"{topic_filter!r} is not a topic filter; + stands for one whole level and # for all "
            "the last ones, as in 'plant/+/data' or 'plant/#'"
        )
    return topic_filter


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both filters. Either may also be a plain topic."""
    for one, other in zip_longest(first.split("/"), second.split("/")):
        if "#" in (one, other):
            return True
        if one is None or other is None or (one != other and "+" not in (one, other)):
            return False
    return True


def level(name: str) -> str:
    """A name as one topic level without wildcards. Two names never give the same level.

    What is unsafe is percent-encoded, so `urllib.parse.unquote` gives the name back.
    """
    text = "".join(
        character if character.isprintable() else _percent(character)
        for character in _UNSAFE.sub(lambda match: _percent(match[0]), name)
    )
    if text and len(text) <= MAX_LEVEL_LENGTH:
        return text
    # No encoded name holds "%%", so a shortened one cannot meet it.
    return f"{text[:100]}%%{digest(name)}"


def digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]


def _percent(character: str) -> str:
    return "".join(f"%{byte:02X}" for byte in character.encode(errors="surrogatepass"))
