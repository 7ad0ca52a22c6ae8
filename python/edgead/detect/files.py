"""Scores a whole table: one result for each of its rows, in its order."""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.results import WARMING, Results
from edgead.data.rows import Rows
from edgead.model.bundle import Group
from edgead.tables.alignment import Placed
from edgead.tables.reader import BATCH_ROWS
from edgead.tables.scoring import place_rows


class RowScorer(Protocol):
    """As much of a `Detector` as a table needs."""

    group: Group

    def fresh(self) -> Self: ...
    def score_rows(self, rows: Rows) -> Results: ...


def score_table(
    detectors: Sequence[RowScorer], table: object, options: ReadOptions
) -> Iterator[Results]:
    """Route each device to its group's detector, whose own state is left as it is.

    Readings that are aligned into one row share its result. A row that no detector reads has no
    score. There is at least one batch.
    """
    queue = _InputOrder()
    for placed, results in scored_batches(detectors, table, options):
        yield from queue.add(_for_inputs(results, placed))


def scored_batches(
    detectors: Sequence[RowScorer], table: object, options: ReadOptions
) -> Iterator[tuple[Placed, Results]]:
    """The rows that the table's lines make, each batch with its results."""
    batches = place_rows(table, [detector.group for detector in detectors], options)
    is_file = isinstance(table, str | os.PathLike)
    return score_placed(detectors, _read_ahead(batches) if is_file else batches)


def score_placed(
    detectors: Sequence[RowScorer], batches: Iterable[Placed]
) -> Iterator[tuple[Placed, Results]]:
    fresh = [detector.fresh() for detector in detectors]
    for placed in batches:
        group, rows = placed.group, placed.rows
        results = _unscored(rows) if group is None else fresh[group].score_rows(rows)
        yield placed, results if placed.times is None else replace(results, times=placed.times)


def _read_ahead(batches: Iterator[Placed]) -> Iterator[Placed]:
    """Unpacking, splitting and inference all release the GIL, so a second core can read."""
    with ThreadPoolExecutor(1) as thread:
        placed = next(batches, None)
        while placed is not None:
            coming = thread.submit(next, batches, None)
            yield placed
            placed = coming.result()


def _unscored(rows: Rows) -> Results:
    count = len(rows)
    return Results(
        scores=np.full(count, np.nan),
        statuses=np.full(count, WARMING, np.uint8),
        alarms=np.empty(count, object),
        rows=np.arange(count),
        times=np.full(count, np.nan),
        devices=[rows.devices] * count if isinstance(rows.devices, str) else rows.devices,
        detailed=np.zeros(count, bool),
        explainer=lambda index, result: None,
    )


def _for_inputs(results: Results, placed: Placed) -> Results:
    if placed.owners is not None:
        results = results.take(placed.owners)
    results = replace(results, rows=placed.inputs)
    return results.take(placed.inputs.argsort()) if (np.diff(placed.inputs) < 0).any() else results


class _InputOrder:
    """Holds results back until those of all earlier rows are in. Each batch is itself in order."""

    def __init__(self) -> None:
        self._next = 0
        self._waiting: list[Results] = []
        self._is_in = bytearray()
        """For each row from `_next` on."""

    def add(self, results: Results) -> Iterator[Results]:
        if not self._waiting and results.rows[-1] == self._next + len(results) - 1:
            self._next += len(results)
            yield results
            return
        self._waiting.append(results)
        self._is_in += bytes(max(0, results.rows[-1] - self._next + 2 - len(self._is_in)))
        np.frombuffer(self._is_in, np.uint8)[results.rows - self._next] = 1
        while ready := min(self._is_in.index(0), BATCH_ROWS):
            yield self._release(self._next, self._next + ready)
            self._next += ready
            del self._is_in[:ready]

    def _release(self, start: int, stop: int) -> Results:
        spans = ((batch, batch.rows.searchsorted([start, stop])) for batch in self._waiting)
        joined = Results.concatenate([b[first:last] for b, (first, last) in spans if first < last])
        self._waiting = [batch for batch in self._waiting if batch.rows[-1] >= stop]
        return joined.take(joined.rows.argsort())
