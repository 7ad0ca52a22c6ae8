"""Keeps what a block of scored rows leaves behind, and turns it into explanations on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from edgead import _core
from edgead.data.options import ScoreOptions
from edgead.data.results import CHANGED, THRESHOLD, Condition, Result, Value, Violation
from edgead.data.rows import Floats, Rows, decode_cell
from edgead.data.schema import Schema
from edgead.detect.stream.model import StreamModel, channel_owners
from edgead.explain.residuals import Evidence, rank_causes, weigh
from edgead.explain.words import summarise

FindViolations = Callable[[Rows, Floats], list[list[Violation]]]


@dataclass(slots=True)
class Details:
    """What is known about some rows of a batch, by their index in it."""

    schema: Schema
    options: ScoreOptions
    find_violations: FindViolations
    conditions: dict[int, list[Condition]] = field(default_factory=dict)
    evidence: dict[int, tuple[Evidence, int]] = field(default_factory=dict)
    unseen: dict[tuple[int, int], str] = field(default_factory=dict)

    def explain(self, index: int, result: Result) -> None:
        result.conditions = list(self.conditions.get(index, ()))
        if index in self.evidence:
            evidence, row = self.evidence[index]
            columns = range(len(self.schema.inputs)) if self.unseen else ()
            unseen = {(0, c): self.unseen[index, c] for c in columns if (index, c) in self.unseen}
            cells = Rows(evidence.values[row : row + 1], unseen=unseen)
            result.causes = rank_causes(self.schema, cells, evidence, row, self.options)
            if result.anomaly:
                (result.violations,) = self.find_violations(cells, evidence.shares[row : row + 1])
        result.summary = summarise(result.causes, result.violations, result.conditions)


class Witness:
    """Reads a scored block before the next overwrites it, and knows each device's conditions."""

    def __init__(self, model: StreamModel, batch: _core.Batch, options: ScoreOptions) -> None:
        self._schema, self._batch = model.schema, batch
        self._owners = channel_owners(model.schema)
        habits = model.settings.reading.habits
        self._floors = np.array([-np.inf if each.signed else 0.0 for each in habits])
        self._least_score = {"all": 0.0, "anomalies": THRESHOLD, "none": np.inf}[options.explain]
        self.conditions: dict[int, list[Condition]] = {}
        """By slot, oldest first."""

    def has_details(self, score: float, flags: int) -> bool:
        return bool(flags) or score >= self._least_score

    def record(self, span: slice, details: Details) -> None:
        rows = span.stop - span.start
        batch = self._batch
        flags = batch.flags[:rows]
        if (marked := np.flatnonzero(flags)).size:
            cases = zip(
                marked.tolist(), flags[marked].tolist(), batch.slots[marked].tolist(), strict=True
            )
            for row, flag, slot in cases:
                if flag & CHANGED:
                    self.conditions[slot] = self._renewed(self.conditions.get(slot, []), row)
                details.conditions[span.start + row] = self.conditions[slot]
        if (explained := np.flatnonzero(batch.scores[:rows] >= self._least_score)).size:
            evidence = self.evidence(explained)
            for position, row in enumerate(explained.tolist()):
                details.evidence[span.start + row] = evidence, position

    def evidence(self, rows: NDArray[np.intp]) -> Evidence:
        batch = self._batch
        by_view = (len(rows), -1, len(self._owners))
        return weigh(
            values=batch.values[rows],
            z=batch.z[rows],
            means=batch.means[rows],
            residuals=batch.residuals[rows].reshape(by_view),
            scales=batch.scales[rows].reshape(by_view),
            origins=batch.origins[rows],
            units=batch.units[rows],
            owners=self._owners,
            floors=self._floors,
        )

    def _renewed(self, before: list[Condition], row: int) -> list[Condition]:
        drifting = self._batch.drifting[row]
        strongest = np.argsort(-drifting, kind="stable")[: np.count_nonzero(drifting)]
        stuck = self._owners[np.flatnonzero(self._batch.stuck[row])]
        found = [
            *(Condition("stuck", *self._cell(row, column)) for column in stuck),
            *(Condition("drift", *self._cell(row, column)) for column in self._owners[strongest]),
        ]
        now = {(each.kind, each.column): each for each in found}
        lasting = [each for each in before if now.pop((each.kind, each.column), None)]
        return [*lasting, *now.values()]

    def _cell(self, row: int, index: np.intp) -> tuple[str, Value]:
        column = self._schema.inputs[index]
        return column.name, decode_cell(column, float(self._batch.values[row, index]))
