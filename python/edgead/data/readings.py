"""What a message says, whichever dialect it said it in."""

import msgspec

FieldValue = float | int | bool | str | None
Fields = dict[str, FieldValue]


class Reading(msgspec.Struct, gc=False):
    """What one device reported at one moment."""

    device: str
    time: float | None
    """Seconds since 1970 as the payload claims them. A `DeviceClock` judges the claim."""
    values: Fields
    """None is a failed read. A name that is absent was not reported this time."""
    local: bool = False
    """Whether the time came without a zone."""
    retained: bool = False
    """Whether the broker kept it from some time past. Then it is no sample and no sign of life."""


class Liveness(msgspec.Struct, gc=False):
    """A device's own word that it is online or offline."""

    device: str
    online: bool
    covers: tuple[str, ...] | None = None
    """For a bridge or an edge node, the devices that come and go with it."""
    retained: bool = False


Decoded = Reading | Liveness


def contradiction(first: Fields, second: Fields) -> str | None:
    """Words for a field that has one value in the first and another in the second."""
    for name, value in first.items():
        other = second.get(name)
        if None not in (value, other) and value != other:
            return f"{name!r} is both {value!r:.20} and {other!r:.20}"
    return None
