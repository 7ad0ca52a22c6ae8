"""Why a record is flagged: which way each guilty value is off, and from what."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgead.data.results import Cause, Result
from edgead.data.rows import Floats
from edgead.explain.words import LIKE_LABELLED, expected_text, summarise, value_text
from edgead.incidents.fault import departure, is_unexpected
from edgead.web.templating import leading

_ORDINARY = 0.75
"""A value that is beyond fewer of the normal rows is neither high nor low."""


class Finding(NamedTuple):
    cause: Cause
    way: str
    """Such as "too high" or "low", if it is either."""
    words: str


def findings(result: Result, columns: Sequence[str], normal: Floats) -> list[Finding]:
    """`normal` is a sample of the rows that are not flagged."""
    return [_finding(c, normal[:, columns.index(c.column)]) for c in leading(result.causes)]


def reason(result: Result, found: Sequence[Finding]) -> str:
    """The detector's own words, unless they would state a range that its value lies in."""
    if not found or _is_off(found[0].cause):
        return result.summary
    how = LIKE_LABELLED if result.summary.startswith(LIKE_LABELLED) else "rare"
    pairs = [
        text for each in result.violations[:1] if (text := summarise([], [each])) in result.summary
    ]
    lead = f"Together these are {how}" if found[1:] else f"In this row, this is {how}"
    return f"{lead}: " + "; ".join([*(each.words for each in found), *pairs])


def _is_off(cause: Cause) -> bool:
    return not cause.expected or is_unexpected(cause)


def _finding(cause: Cause, normal: Floats) -> Finding:
    reading, value = f"{cause.column} is {value_text(cause.observed)}", cause.observed
    if away := departure(cause):
        way = "too high" if away > 0 else "too low"
        return Finding(cause, way, f"{reading}{expected_text(cause)}: {way}")
    if _is_off(cause):
        return Finding(cause, "", f"{reading}{expected_text(cause)}")
    normal = normal[np.isfinite(normal)]
    if isinstance(value, float) and len(normal):
        for way, side, beyond in (
            ("high", "above", value > normal),
            ("low", "below", value < normal),
        ):
            if (share := beyond.mean()) >= _ORDINARY:
                words = f"{reading}, {way} ({side} {min(int(100 * share), 99)}% of normal rows)"
                return Finding(cause, way, words)
    return Finding(cause, "", reading)
