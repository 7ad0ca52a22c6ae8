"""Times and outside text, as they are shown to people."""

from datetime import UTC, datetime

_LONGEST_LINE = 400


def one_line(text: str) -> str:
    """Text that came from outside, made unable to forge or flood a log."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_LONGEST_LINE])


def duration(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else f"{seconds:.1g} s"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
