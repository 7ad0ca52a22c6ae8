"""One bare value per topic, as ESPHome and Shelly Gen1 send, and the words of liveness."""

import math
import re

from edgead.data import cells
from edgead.data.errors import PayloadError
from edgead.data.readings import FieldValue

MAX_LENGTH = 255
"""Home Assistant's limit on a state, which firmware written for it keeps to."""

_BOOLEANS = {"true": True, "false": False}
_ONLINE = {"online": True, "offline": False, "connect": True, "disconnect": False}
_ONLINE_FLAGS = {**_BOOLEANS, "1": True, "0": False}
_FLAG_TOPICS = ("online", "availability")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


def read_value(payload: bytes, may_be_none: bool = False) -> FieldValue:
    """`None` is a failed read, unless the field `may_be_none` as one of its states."""
    text = _text(payload)
    if text is None:
        raise PayloadError("malformed", "the payload is in no known format")
    if (flag := _BOOLEANS.get(text.lower())) is not None:
        return flag
    if may_be_none and cells.is_none(text):
        return text
    amount = cells.number(text)
    if amount is None or "," in text:  # what a comma means is for the schema to say
        return text
    return None if math.isnan(amount) else amount


def read_liveness(said: object, topic: str) -> bool | None:
    """Whether a bare word or `{"state": word}` means online. None if it is about something else."""
    last_level = topic.rpartition("/")[2]
    if isinstance(said, dict):
        said = said.get("state", said.get("status")) if len(said) == 1 else None
    elif isinstance(said, bytes):
        said = _text(said)
    word = str(said).lower()
    if word in _ONLINE_FLAGS and last_level in _FLAG_TOPICS:
        return _ONLINE_FLAGS[word]
    return _ONLINE.get(word, _ONLINE.get(last_level) if "connect" in last_level else None)


def _text(payload: bytes) -> str | None:
    try:
        text = payload.decode().strip(' \t\r\n\0"')
    except UnicodeDecodeError:
        return None
    return None if len(text) > MAX_LENGTH or _CONTROL.search(text) else text
