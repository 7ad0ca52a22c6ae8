"""Time zones that are written by name."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_ABBREVIATIONS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "mdt",
    -5: "est",
    -4: "edt",
    -3: "brt art",
    0: "wet",
    1: "cet mez west bst wat",
    2: "cest mesz eet sast cat",
    3: "eest msk eat trt",
    5: "pkt",
    7: "ict wib",
    8: "hkt sgt awst myt pht",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
HOURS = {name: hours for hours, names in _ABBREVIATIONS.items() for name in names.split()}
"""Ahead of UTC. CST, IST and AST each stand for several zones, and so are not here."""

_ABBREVIATION = rf"[a-z]{{2,4}}t|{'|'.join(HOURS)}"
_NAMED = re.compile(
    rf"(.*\d:\d\d.*?) ?[\[( ](?!gmt)({_ABBREVIATION}|[a-z]+(?:/[-+\w]+){{1,2}})[\])]?",
    re.IGNORECASE,
)


def split(text: str) -> tuple[str, str] | None:
    """A time without the name of its zone, and that name."""
    match = _NAMED.fullmatch(" ".join(text.split()))
    return (match[1], match[2]) if match else None


def offset(name: str, local_seconds: float) -> float | None:
    """Seconds ahead of UTC at that local time. None for a name that does not settle it."""
    if name.lower() in HOURS:
        return HOURS[name.lower()] * 3600
    if (zone := _zone(name)) is None:
        return None
    ahead = zone.utcoffset(datetime.fromtimestamp(local_seconds, UTC).replace(tzinfo=None))
    return None if ahead is None else ahead.total_seconds()


@lru_cache(maxsize=64)
def _zone(name: str) -> ZoneInfo | None:
    try:
        return ZoneInfo(name) if "/" in name else None
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return None
