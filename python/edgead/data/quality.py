"""Quality marks, by which a historian says that a reading is not to be believed."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from edgead.data import cells

_USABLE = re.compile(
    r"(?:opc|ih|quality|[\W_])*"
    r"(?:good|ok|valid|normal|true|yes|uncertain|doubtful|questionable|substitut|interpolat"
    r"|initial ?value|manual|estimat|[gu]$)"
)
_BAD = re.compile(
    r"bad|invalid|fail|error|fault|stale|time.?out|not.?conn|disconn|offline|no.?data"
    r"|out.?of.?serv|^(?:not|nok|false|no|b)\b"
)
_SURE = re.compile(r"(?i)qual|good|valid|integrity")
"""Under another name, such as `status`, a mark that is not known may be an alarm worth seeing."""
_OPC_GOOD, _OPC_UNCERTAIN, _STALE = 192, 64, 500
_ALSO_USABLE = (16, 133)
"""Where 0 is good, as in AVEVA Historian: a doubtful value, and a query's first."""
_FIRST_AFTER_OUTAGE = 44
"""A good value in AVEVA Historian's QualityDetail. OPC has no such code."""


def has_opc_codes(column: str) -> bool:
    return "opc" in column.lower() or "detail" in column.lower()


def bad_marks(column: str, marks: Collection[str], usual: str) -> set[str]:
    """Of marks as `cells.state_key` gives them. Together they show whose codes they are."""
    codes = {mark: int(number) for mark in (usual, *marks) if (number := code(mark)) is not None}
    values = set(codes.values())
    is_sure = _SURE.search(column) is not None
    if any(value < 0 or value >> 30 for value in values):  # OPC UA and Ignition
        bad = {value for value in values if value < 0 or value >> 31}
    elif has_opc_codes(column) or any(value & _OPC_GOOD == _OPC_GOOD for value in values):
        bad = {value for value in values if value & 0xFF < _OPC_UNCERTAIN or value == _STALE}
        bad -= {_FIRST_AFTER_OUTAGE}
    elif not is_sure:
        bad = set()
    elif codes.get(usual) == 0:
        bad = values - {0, *_ALSO_USABLE}
    else:  # true and false, or a percentage
        bad = {0}
    # A word that is not known is bad, unless it is the one that most readings bear.
    words = (mark for mark in marks if mark not in codes and not _USABLE.match(mark))
    bad_words = {word for word in words if _BAD.search(word) or (is_sure and word != usual)}
    return bad_words | {mark for mark in marks if codes.get(mark) in bad}


def is_known(word: str) -> bool:
    return bool(_USABLE.match(word) or _BAD.search(word))


@lru_cache(maxsize=1024)
def is_bad(column: str, mark: str | None, usual: str) -> bool:
    return mark is not None and bool(bad_marks(column, [mark], usual))


def code(mark: object) -> float | None:
    if isinstance(mark, str) and mark.strip().lower().startswith("0x"):
        with suppress(ValueError):
            return int(mark, 16)
    return cells.number(mark)
