"""Times and outside text, as they are shown to people."""

from datetime import UTC, datetime

_LONGEST_LINE = 400


def one_line(text: str) -> str:
    """Text that came from outside, made unable to forge or flood a log."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:_LONGEST_LINE])


def duration(seconds: float, digits: str | None = None) -> str:
    """`digits` is a format for the amount, which is otherwise whole."""
    units = ((86_400, "days"), (3_600, "h"), (60, "min"))
    size, unit = next((pair for pair in units if seconds >= 2 * pair[0]), (1, "s"))
    return f"{seconds / size:{digits or ('.0f' if seconds >= 1 else '.1g')}} {unit}"


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S}"


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
