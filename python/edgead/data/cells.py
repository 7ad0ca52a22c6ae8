"""The rules for one cell, shared by files and live messages."""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import islice
from typing import Literal, SupportsFloat

DecimalMark = Literal[".", ","]

MISSING_WORDS = frozenset(
    {"", "-", "--", "?", "na", "n/a", "nan", "-nan", "nat", "<na>", "none", "null", "\\n"}
    | {"unavailable", "unknown", "inf", "+inf", "-inf", "infinity", "-infinity"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}
)

_SPELLED = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{groups} '\u2019]\d{{3}})+)([{mark}]\d+)?(e[-+]?\d+)?"
    )
    for mark, groups in ((".", ","), (",", "."))
}
_BOOLEANS = {"true": "1", "false": "0"}


def tidy(text: str) -> str:
    """Text without stray spaces, its accents composed."""
    if not text.isascii():  # half of a surrogate pair could not be written out again
        text = unicodedata.normalize("NFC", text).encode(errors="replace").decode()
    return " ".join(text.replace("\0", "").split())


def fold(text: str) -> str:
    """The form in which names and words are compared: case and stray spaces do not count."""
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Names or values for a message: quoted, and cut short where they are many or long."""
    shown = [repr(str(item)[:60]) for item in islice(items, limit + 1)]
    return ", ".join(shown[:limit] + ["..."] * (len(shown) > limit))


def is_missing(value: object) -> bool:
    if isinstance(value, str):
        return fold(value) in MISSING_WORDS
    return value is None or (hasattr(value, "__float__") and math.isnan(_finite(value)))


def is_none(value: object) -> bool:
    """Whether it is the word None: missing among numbers, but a state among words."""
    return isinstance(value, str) and value.strip().lower() == "none"


def number(value: object) -> float | None:
    """The cell as a number: NaN if it is missing or infinite, None if it is something else.

    A lone comma or point is a decimal mark. A table can tell from other cells whether it is.
    """
    if not isinstance(value, str):
        if hasattr(value, "__float__"):
            return _finite(value)
        return math.nan if value is None else None
    if "_" not in value:  # Python would read the identifier 10_1 as a number
        try:
            return _finite(float(value))
        except ValueError:
            pass
    text = fold(value).replace("\N{MINUS SIGN}", "-")
    if text in MISSING_WORDS:
        return math.nan
    text = _BOOLEANS.get(text, text)
    spelled = spelled_number(text, ",")
    return spelled_number(text, ".") if spelled is None else spelled


def spelled_number(text: str, mark: DecimalMark) -> float | None:
    """Read `text` with that decimal mark, the other one or a space grouping thousands."""
    if not _SPELLED[mark].fullmatch(text):
        return None
    return _finite(float(re.sub(rf"[^-+\de{mark}]", "", text).replace(",", ".")))


def state(value: object) -> str | None:
    """The cell as the name of a state, or None if it is missing. 1, 1.0 and "1.00" are all "1"."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str) and fold(value) in _BOOLEANS:
        return fold(value)
    amount = number(value)
    if amount is None:
        return tidy(str(value))
    return None if math.isnan(amount) else f"{amount + 0.0:.15g}"


def state_key(value: object) -> str | None:
    """Equal for every spelling of one state: "Open" and " OPEN.", or True, "true" and 1.0."""
    name = state(value)
    return None if name is None else _BOOLEANS.get(name) or fold(name).rstrip(".")


def spreadsheet_text(text: str) -> str:
    """Text for a CSV cell, with an apostrophe first where a spreadsheet would see a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else text


def plain_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and spreadsheet_text(cell[1:]) == cell else cell


def _finite(value: SupportsFloat) -> float:
    try:
        amount = float(value)
    except (OverflowError, TypeError, ValueError):  # a huge integer, or an array
        return math.nan
    return amount if math.isfinite(amount) else math.nan
