"""Time zones: those that are written by name, the site's own, and when their clocks change."""

import re
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Literal, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import NDArray

from edgead.data.errors import ConfigError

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

Seconds = TypeVar("Seconds", float, NDArray[np.float64])

Hint = str | tuple[float, float] | None
"""A zone's name, or a time and the offset that was written with it."""

_LIKELIEST = """Europe/Berlin Europe/London Europe/Athens America/New_York America/Chicago
    America/Denver America/Los_Angeles America/Anchorage Australia/Sydney Australia/Adelaide
    Pacific/Auckland Asia/Kolkata Asia/Kathmandu Asia/Tehran Asia/Yangon""".split()  # noqa: SIM905
_WRITTEN_OFFSET = re.compile(r":\d\d.*?([-+])(\d\d?):?(\d\d)?$")
_WEEK = 7 * 86_400
_KNOWN_YEARS = range(631_152_000, 3_155_760_000, _WEEK)  # from 1990 to 2070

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


@lru_cache(maxsize=16)
def changes(name: str) -> tuple[list[float], list[float]]:
    """When a zone's clocks change, and its offset before the first change and after each."""
    if name == "UTC":
        return [], [0.0]
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ConfigError(f"{name!r} is not a time zone; name one like Europe/Berlin") from None

    def ahead(time: int) -> float:
        return (datetime.fromtimestamp(time, zone).utcoffset() or timedelta()).total_seconds()

    times, offsets = list[float](), [ahead(_KNOWN_YEARS[0])]
    for week in _KNOWN_YEARS:
        if (later := ahead(week + _WEEK)) != offsets[-1]:
            minutes = range(week, week + _WEEK + 1, 60)
            times.append(minutes[bisect_left(minutes, True, key=lambda at: ahead(at) == later)])
            offsets.append(later)
    return times, offsets


def from_wall_clock(seconds: Seconds, name: str) -> Seconds:
    """From what a zone's clocks show to UTC. The hour that comes twice is taken as the first."""
    if name == "UTC":
        return seconds
    times, offsets = _changes_by_wall_clock(name)
    ahead: Any = offsets[np.searchsorted(times, seconds, side="right")]
    return seconds - (ahead if np.ndim(ahead) else float(ahead))


@lru_cache(maxsize=16)
def _changes_by_wall_clock(name: str) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    times, offsets = map(np.array, changes(name))
    return times + offsets[:-1], offsets


def runs_through_a_change(seconds: NDArray[np.float64], name: str) -> bool:
    """Whether times without a zone have the hour that the zone's clocks skip in spring."""
    starts, offsets = _changes_by_wall_clock(name)
    seconds = np.sort(seconds)
    ends = starts + np.diff(offsets)
    # A row on one end alone proves nothing: some logs name an hour by its start, some by its end.
    sides: tuple[Literal["left", "right"], ...] = ("left", "right")
    within = [
        seconds.searchsorted(ends, side) > seconds.searchsorted(starts, side) for side in sides
    ]
    return bool(np.all(within, axis=0).any())


def hint(text: str, seconds: float | None) -> Hint:
    """From a time as it is written, and as it was read. UTC says nothing of where a site is."""
    name = (split(text) or ("", ""))[1]
    if _zone(name):
        return None if name.startswith("Etc/U") else name
    ahead = HOURS.get(name.lower(), 0) * 3600
    if match := _WRITTEN_OFFSET.search(text.strip()):
        sign, hours, minutes = match.groups("0")
        ahead = int(sign + hours) * 3600 + int(sign + minutes) * 60
    return (seconds, ahead) if ahead and seconds is not None else None


def of_site(clue: Hint) -> str:
    """This computer's zone, unless the log shows that the site is elsewhere."""
    if isinstance(clue, str):
        return clue
    import tzlocal

    try:
        here = tzlocal.get_localzone_name() or "UTC"
    except ZoneInfoNotFoundError:  # TZ holds a rule, and no zone's name
        here = "UTC"
    here = "UTC" if here.endswith("UTC") else here
    if clue is None:
        return here
    time, ahead = clue
    for name in (here, *_LIKELIEST):
        times, offsets = changes(name)
        if offsets[bisect_right(times, time)] == ahead:
            return name
    return (
        f"Etc/GMT{-ahead / 3600:+.0f}" if ahead % 3600 == 0 and -12 <= ahead / 3600 <= 14 else here
    )
