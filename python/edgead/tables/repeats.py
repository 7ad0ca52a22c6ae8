"""A wide table's repeated rows are passed over, as the gateway's aligner passes them over."""

from collections.abc import Iterator

import numpy as np

from edgead.data.rows import Rows
from edgead.data.schema import Timing
from edgead.tables.table import Indices

EARLIER = -1
"""The place of a row that repeats one of the batch before."""

_ROWS_REMEMBERED = 128


class Repeats:
    """Knows a row again by its device, time and values."""

    def __init__(self, timing: Timing | None) -> None:
        self._timing = timing
        self._recent: dict[object, int] = {}
        self._latest = -np.inf

    def sift(self, rows: Rows) -> tuple[Rows, Indices | None]:
        """The new rows, and if any others are left out, the place of every row among the new."""
        if rows.times is None or self._timing is None:
            return rows, None
        moves_on = (np.diff(rows.times, prepend=self._latest) > 0).all()
        self._latest = max(self._latest, rows.times.max())
        first = self._recent
        self._recent = dict.fromkeys(_keys(rows, slice(-_ROWS_REMEMBERED, None)), EARLIER)
        if moves_on:
            return rows, None
        own = np.arange(len(rows))
        firsts = [first.setdefault(key, row) for row, key in enumerate(_keys(rows, slice(None)))]
        originals = np.where(self._timing.is_subsecond & (rows.times % 1 == 0), own, firsts)
        kept = np.flatnonzero(originals == own)
        if len(kept) == len(rows):
            return rows, None
        return _take(rows, kept), np.where(originals < 0, EARLIER, kept.searchsorted(originals))


def _keys(rows: Rows, span: slice) -> Iterator[object]:
    assert rows.times is not None
    times = rows.times[span].tolist()
    devices = [rows.devices] * len(times) if isinstance(rows.devices, str) else rows.devices[span]
    contents = rows.values[span].view(f"V{rows.values[0].nbytes}").ravel().tolist()
    return zip(devices, times, contents, strict=True)


def _take(rows: Rows, kept: Indices) -> Rows:
    assert rows.times is not None
    places = {row: place for place, row in enumerate(kept.tolist())}
    return Rows(
        rows.values[kept],
        rows.devices if isinstance(rows.devices, str) else [rows.devices[row] for row in places],
        rows.times[kept],
        {(places[row], col): text for (row, col), text in rows.unseen.items() if row in places},
    )
