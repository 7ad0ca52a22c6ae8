"""Numbers that are written with their unit, such as `20.1 °C`, in files and messages alike."""

import math
import re
from collections import Counter
from collections.abc import Mapping

from edgead.data import cells, marks
from edgead.data.schema import Thousands

_QUANTITY = re.compile(
    r"([$€£¥]?) ?([-+\N{MINUS SIGN}]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?) ?"
    r"((?:[^\W\d_]|[%‰°℃℉$€£¥])[^\s,;:]{0,11}(?: [CF])?)?"
)
_PREFIXES = {"n": 1e-9, "µ": 1e-6, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "c": 1e-2, "": 1.0}
_PREFIXES |= {"h": 1e2, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}
_SCALED = re.compile(
    rf"({'|'.join(_PREFIXES)})(W|Wh|V|VA|var|VAr|A|Ah|Hz|Pa|bar|J|N|Nm|Ω|B|B/s|b/s|bps|g|m|s|[lL](?:/\w+)?)"
)
_OTHERS = re.compile(
    r"(?i).*[°%/²³].*|(deg\w*|celsius|fahrenheit) ?[cf]?|[cfk]|psi|rpm|pp[mb]|lu?x|db\w?"
)
_FEW = 20
DURATION = "h:mm:ss"
"""The unit of a column of durations, which are read as seconds."""
_DURATION = re.compile(r"(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:\.\d{1,9})?))?")


def is_unit(text: str) -> bool:
    return bool(_SCALED.fullmatch(text) or _OTHERS.fullmatch(text))


def split(value: object) -> tuple[str, str] | None:
    """The number as it is written, and the unit."""
    if not isinstance(value, str) or len(value) > 60:
        return None
    match = _QUANTITY.fullmatch(cells.tidy(value))
    if not match or bool(match[1]) == bool(match[3]) or cells.number(match[2]) is None:
        return None
    return match[2], match[1] or match[3]


def read(value: object, unit: str, thousands: Thousands) -> float | None:
    """The cell as a number of `unit`. None if it is text, or in a unit that is no multiple."""
    if unit == DURATION:
        return seconds(value)
    if (parts := split(value)) is None or (factor := _factor(parts[1], unit)) is None:
        return None
    number = amount(parts[0], thousands)
    return None if number is None else float(f"{number * factor:.15g}")


def seconds(value: object) -> float | None:
    """Of a duration, as a spreadsheet, pandas or a person writes it."""
    if not (match := _DURATION.fullmatch(str(value).strip())):
        return None
    days, hours, minutes, rest = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + rest


def amount(text: str, thousands: Thousands) -> float | None:
    is_open = marks.is_ambiguous(text)
    return marks.read_ambiguous(text, None, thousands) if is_open else cells.number(text)


def unit_of(words: Mapping[str, int]) -> str | None:
    """The unit of most of these counted cells, unless they are more like the codes 3A and 4G."""
    quantities = {word: parts for word in words if (parts := split(word))}
    units = Counter[str]()
    for word, (_, unit) in quantities.items():
        units[unit] += words[word]
    if 2 * units.total() <= sum(words.values()):
        return None
    unit = units.most_common(1)[0][0]
    has_symbol = not unit.isalnum() or not unit.isascii()
    is_apart = " " in next(iter(quantities)) and len(units) == 1 and len(quantities) > 2
    is_measured = (
        has_symbol
        or is_apart
        or (len(quantities) > _FEW and len(units) <= 3)
        or any(math.fmod(cells.number(text) or 0, 1) for text, _ in quantities.values())
        or (is_unit(unit) and (len(unit) > 1 or len(units) == 1))
    )
    return unit if is_measured else None


def _factor(written: str, unit: str) -> float | None:
    if written == unit:
        return 1.0
    ours, theirs = _SCALED.fullmatch(unit), _SCALED.fullmatch(written)
    if ours and theirs and ours[2] == theirs[2]:
        return _PREFIXES[theirs[1]] / _PREFIXES[ours[1]]
    # Case tells mW from MW, and so counts wherever there is a prefix to tell.
    is_same = cells.fold(written).replace(" ", "") == cells.fold(unit).replace(" ", "")
    return 1.0 if is_same else None
