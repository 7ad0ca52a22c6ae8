"""Times and outside text, as they are shown to people."""

import re
from datetime import UTC, datetime
from functools import lru_cache

_LONGEST_LINE = 400
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    """Text that came from outside, made unable to forge or flood a log."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_LONGEST_LINE])


def printable(text: str) -> str:
    """Lines that hold outside text, made unable to command a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def duration(seconds: float, digits: str | None = None) -> str:
    """`digits` is a format for the amount, which is otherwise whole."""
    units = ((86_400, "days"), (3_600, "h"), (60, "min"))
    size, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds / size:{digits or ('.0f' if seconds >= 1 else '.1g')}} {unit}"


def seconds_in(period: str) -> float | None:
    """Those of "30m" or "2 days". None for what is no length of time."""
    match = re.fullmatch(r"(\d*[.,]?\d+) *([a-z]+)", period.strip().lower())
    for unit, length in _UNITS.items():
        if match and unit.startswith(match[2]):
            return float(match[1].replace(",", ".")) * length
    return None


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def utc(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


@lru_cache(1 << 14)
def natural_order(name: str) -> tuple[str, str]:
    """A key by which pump2 comes before pump10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
