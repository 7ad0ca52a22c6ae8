"""A log as each device's scored series."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.results import Results
from edgead.data.rows import Floats, Mask, Rows
from edgead.detect.stream import StreamDetector
from edgead.tables.alignment import Placed, series_of
from edgead.tables.scoring import place_rows

_ROWS_PER_SNAPSHOT = 5000


@dataclass(frozen=True, eq=False)
class Series:
    """One device's rows in the order in which they were scored."""

    device: str
    detector: StreamDetector
    rows: Rows
    results: Results
    """Their `rows` are the log's, from 0."""
    labels: Mask
    snapshots: dict[int, bytes]
    """Of the detector along the way, each by the row that came next."""

    @cached_property
    def has_clock(self) -> bool:
        return not np.isnan(self.results.times).any()

    @cached_property
    def axis(self) -> Floats:
        """Where each row is drawn: at its time, or without a clock at its row number."""
        return self.results.times if self.has_clock else self.results.rows.astype(np.float64)

    @cached_property
    def peak(self) -> float:
        """NaN if no row has a score."""
        return float(np.fmax.reduce(self.results.scores))


def score_series(
    detectors: Sequence[StreamDetector], table: object, parsing: ReadOptions, labels: Mask | None
) -> tuple[list[Series], int]:
    """Also returns the number of the table's rows that no group of the model reads."""
    batches: dict[int, list[Placed]] = defaultdict(list)
    unread = 0
    for placed in place_rows(table, [detector.group for detector in detectors], parsing):
        if placed.group is None:
            unread += len(placed.inputs)
        else:
            batches[placed.group].append(placed)
    found = (_split(detectors[group], batches.pop(group), labels) for group in sorted(batches))
    return [series for of_group in found for series in of_group], unread


def _split(
    detector: StreamDetector, batches: list[Placed], labels: Mask | None
) -> Iterator[Series]:
    results, snapshots = _score(detector.fresh(), batches)
    for own, rows in series_of(batches, labels):
        name, rows.times = str(rows.devices), results.times[own]
        saved = {int(own.searchsorted(at)): taken[name] for at, taken in snapshots if name in taken}
        yield Series(name, detector, rows, results.take(own), np.asarray(rows.labels), saved)


def _score(
    detector: StreamDetector, batches: list[Placed]
) -> tuple[Results, list[tuple[int, dict[str, bytes]]]]:
    """Also returns, for now and then, the rows scored so far and every device's snapshot."""
    parts, snapshots, done, saved = [], [], 0, 0
    for placed in batches:
        results = detector.score_rows(placed.rows)
        times = results.times if placed.times is None else placed.times
        parts.append(replace(results, rows=placed.first_inputs, times=times))
        done += len(results)
        if done - saved >= _ROWS_PER_SNAPSHOT * len(devices := detector.devices):
            snapshots.append((saved := done, {name: detector.snapshot(name) for name in devices}))
    return Results.concatenate(parts), snapshots
