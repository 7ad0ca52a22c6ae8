"""How much of each device a log shows, and in words what it could not show."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

import numpy as np

from edgead.align.rhythm import learn_timing
from edgead.data.cells import listing
from edgead.data.results import CALIBRATING
from edgead.data.rows import DEFAULT_DEVICE
from edgead.data.text import counted, duration, moment, natural_order
from edgead_export.report.series import Series

_GAPS_NAMED = 3
_NOTABLE_WARM_UP = 0.01


@dataclass(frozen=True)
class Coverage:
    series: Series
    rows: int
    unscored: int
    calibrating: int
    gaps: list[tuple[float, float]]
    """The length and the start of each, the longest first."""
    blank: list[str]
    """The sensors without any reading."""

    @classmethod
    def of(cls, series: Series, low: float, high: float) -> Self:
        """Between two times, which are NaN without a clock."""
        rows, gaps = np.arange(len(series.rows)), []
        if series.has_clock:
            rows = series.between(low, high)
            if timing := series.detector.schema.timing or learn_timing([series.places]):
                steps = np.diff(times := np.concatenate([[low], series.places[rows], [high]]))
                long = np.flatnonzero(steps > timing.gap)
                gaps = sorted(zip(steps[long].tolist(), times[long].tolist(), strict=True))[::-1]
        is_blank = np.isnan(series.rows.values[rows]).all(axis=0) & (len(rows) > 0)
        return cls(
            series,
            len(rows),
            int(np.isnan(series.results.scores[rows]).sum()),
            int((series.results.statuses[rows] == CALIBRATING).sum()),
            gaps,
            [series.detector.columns[index] for index in np.flatnonzero(is_blank)],
        )

    @property
    def missing(self) -> float:
        return sum(length for length, _ in self.gaps)


def blind_spots(devices: Sequence[Coverage], unread: int, absent: Sequence[str]) -> Iterator[str]:
    """`unread` counts the table's lines that made no row. `absent` are trained devices."""
    rows, unscored = sum(each.rows for each in devices), sum(each.unscored for each in devices)
    if unscored == rows:
        yield "No row has a score, because no device has enough rows in a row to warm up."
    yield from _gaps(devices)
    if young := [each for each in devices if each.calibrating]:
        share = sum(each.calibrating for each in young) / sum(each.rows for each in young)
        yield (
            f"{counted(len(young), 'device')} that training did not see ({listing(_names(young))}) "
            f"spent {share:.0%} of the time calibrating, when a fault may be learned as normal."
        )
    if absent:
        yield f"Training knew {listing(absent)}, of which the log has no row."
    if blank := list(dict.fromkeys(name for each in devices for name in each.blank)):
        where = counted(sum(bool(each.blank) for each in devices), "device")
        yield f"There is no reading of {listing(blank)}" + f" on {where}" * (len(devices) > 1) + "."
    if unread:
        yield f"{counted(unread, 'line')} of the log fit no group of the model, or came too late."
    if _NOTABLE_WARM_UP * rows < unscored < rows:
        yield f"{counted(unscored, 'row')} have no score, being the first or just after a gap."


def _names(devices: Sequence[Coverage]) -> list[str]:
    return sorted((each.series.device for each in devices), key=natural_order)


def _gaps(devices: Sequence[Coverage]) -> Iterator[str]:
    gaps = sorted((*gap, each.series.device) for each in devices for gap in each.gaps)[::-1]
    for length, start, device in gaps[:_GAPS_NAMED]:
        whose = "" if device == DEFAULT_DEVICE else f" of {device}"
        amount = f"{length / 3600:,.0f} h" if 2 <= length / 3600 < 100 else duration(length)
        yield f"{amount}{whose} are missing, from {moment(datetime.fromtimestamp(start, UTC))}."
    if rest := gaps[_GAPS_NAMED:]:
        total = duration(sum(length for length, _, _ in rest))
        yield f"Another {total} are missing, in {counted(len(rest), 'gap')}."
