"""Dates as a record model reads them. Later rows have later dates, so a date alone says little."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats

DAY = 86400.0


class Spans(NamedTuple):
    """A date that follows another becomes the days since that one, its anchor.

    Any other becomes the days by which it lies outside a wide window, and so is 0 in a normal row.
    """

    date_columns: NDArray[np.int64]
    """(dates,)"""
    date_anchors: NDArray[np.int64]
    """(dates,): each one's anchor as a place among the dates, or -1."""
    date_windows: Floats
    """(dates, 2): the earliest and the latest plausible date."""
    date_fills: Floats
    """(dates, 2): what stands in for a blank date, and for a span whose anchor is unusable."""

    def of(self, values: Floats) -> Floats:
        """`values`, with days in place of dates."""
        if not len(self.date_columns):
            return values
        dates, anchors = values[:, self.date_columns], self.date_anchors
        outside = dates - np.clip(dates, *self.date_windows.T)
        days = np.where(anchors < 0, outside, dates - dates[:, anchors]) / DAY
        # A wrong anchor is blamed by itself, and must not put the dates after it in the wrong too.
        days = np.where((anchors >= 0) & (outside[:, anchors] != 0), self.date_fills[:, 1], days)
        values = values.copy()
        values[:, self.date_columns] = np.where(np.isfinite(dates), days, self.date_fills[:, 0])
        return values

    def anchors(self) -> dict[int, int]:
        """The anchor's column, for each column that has one."""
        columns = self.date_columns.tolist()
        pairs = zip(columns, self.date_anchors.tolist(), strict=True)
        return {column: columns[anchor] for column, anchor in pairs if anchor >= 0}

    def dates(self, row: Floats, column: int, days: list[float]) -> list[float]:
        """A range of the column's `days` as dates again, given the row as it was read."""
        place = self.date_columns.tolist().index(column)
        anchor = self.date_anchors[place]
        if anchor < 0 or not np.isfinite(start := row[self.date_columns[anchor]]):
            return list(self.date_windows[place])
        return [start + each * DAY for each in days]


NO_SPANS = Spans(np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, 2)), np.empty((0, 2)))
