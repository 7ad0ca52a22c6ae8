"""Topic filters, and the topics that the gateway publishes on."""

import hashlib
import re
from collections.abc import Iterable
from itertools import zip_longest

from edgead.payloads.topics import levels_of

PREFIX = "edgead"
MAX_LEVEL_LENGTH = 200

_UNSAFE = re.compile(r"[/+#%]|^\$")


def alerts_topic(device: str, prefix: str = PREFIX) -> str:
    return f"{prefix}/alerts/{level(device)}"


def state_topic(device: str, prefix: str = PREFIX) -> str:
    return f"{prefix}/state/{level(device)}"


def status_topic(gateway: str, prefix: str = PREFIX) -> str:
    return f"{prefix}/status/{level(gateway)}"


def notices_topic(gateway: str, prefix: str = PREFIX) -> str:
    return f"{prefix}/notices/{level(gateway)}"


def overlap(first: str, second: str) -> bool:
    """Whether some topic matches both filters. Either may also be a plain topic."""
    for one, other in zip_longest(levels_of(first), levels_of(second)):
        if "#" in (one, other):
            return True
        if one is None or other is None or (one != other and "+" not in (one, other)):
            return False
    return True


def matcher(filters: Iterable[str]) -> re.Pattern[str]:
    """For `fullmatch` on a topic. Its `lastindex` is the first filter that matches, from 1."""

    def pattern(topic_filter: str) -> str:
        levels = ("[^/]*" if each == "+" else re.escape(each) for each in levels_of(topic_filter))
        return "/".join(levels).replace("/\\#", "(?:/.*)?").replace("\\#", ".*")

    return re.compile("|".join(f"({pattern(each)})" for each in filters), re.DOTALL)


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
