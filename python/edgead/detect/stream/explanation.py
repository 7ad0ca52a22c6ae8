"""Keeps what a block of scored rows leaves behind, and turns it into explanations on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgead.data.options import ScoreOptions
from edgead.data.results import THRESHOLD, Alarm, Condition, Result, Sensor, Violation
from edgead.data.rows import Floats, Indices, Rows, decode_cell
from edgead.data.schema import Schema
from edgead.detect.stream.model import StreamModel, channel_owners
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import kernels
from edgead.detect.stream.scorer import parameters as names
from edgead.explain.evidence import Evidence, cause_of, rank_causes
from edgead.explain.words import summarise

FindViolations = Callable[[Rows, Floats], list[list[Violation]]]

_LEAST_EXPLAINED = {"all": 0.0, "anomalies": THRESHOLD, "none": np.inf}
_KINDS: dict[int, Literal["drift", "stuck"]] = {
    names.DRIFT: "drift",
    names.FLAT: "stuck",
    names.MISSING: "stuck",
}
_MANNERS = {
    names.SHIFT: "has moved away from what the other sensors imply",
    names.LEVEL: "is far from its usual level",
    names.NOISE: "is far more erratic than usual",
    names.SHAPE: "follows a pattern that it has not shown before",
}


@dataclass(slots=True)
class Details:
    """What is known about some rows of a batch, by their index in it."""

    schema: Schema
    options: ScoreOptions
    find_violations: FindViolations
    alarms: NDArray[np.object_]
    unseen: dict[tuple[int, int], str]
    evidence: dict[int, tuple[Evidence, int]] = field(default_factory=dict)

    def explain(self, index: int, result: Result) -> None:
        lasting = (alarm for alarm in self.alarms[index] if alarm.kind != "anomaly")
        result.conditions = [Condition(each.kind, each.column, each.observed) for each in lasting]
        told, manners = [], {}
        if result.score is not None and result.score >= _LEAST_EXPLAINED[self.options.explain]:
            (evidence, row), cells = self.evidence[index], self._cells(index)
            result.causes = rank_causes(self.schema, cells, evidence, row, self.options)
            if result.anomaly:
                (result.violations,) = self.find_violations(cells, evidence.shares[row : row + 1])
            for cause in result.causes[:2]:
                channel = evidence.first_channels[self.schema.names.index(cause.column)]
                statistic = evidence.statistics.item(row, channel)
                if result.anomaly and not evidence.strained[row, channel]:
                    if statistic in _KINDS and result.conditions:
                        continue  # its condition says it
                    manners[cause.column] = _MANNERS.get(statistic, "")
                told.append(cause)
        result.summary = summarise(told, result.violations, result.conditions, manners)

    def sensors(self, index: int) -> list[Sensor]:
        if not self.alarms[index]:
            return []
        (evidence, row), cells = self.evidence[index], self._cells(index)
        columns = (self.schema.names.index(alarm.column) for alarm in self.alarms[index])
        return [
            (cause_of(self.schema, cells, evidence, row, at), evidence.excesses.item(row, at))
            for at in columns
        ]

    def _cells(self, index: int) -> Rows:
        evidence, row = self.evidence[index]
        columns = range(len(self.schema.inputs)) if self.unseen else ()
        unseen = {(0, c): self.unseen[index, c] for c in columns if (index, c) in self.unseen}
        return Rows(evidence.values[row : row + 1], unseen=unseen)


class Witness:
    """Reads a scored block before the next overwrites it, and knows each device's alarms."""

    def __init__(self, model: StreamModel, pipeline: Pipeline, options: ScoreOptions) -> None:
        self._schema, self._batch, self._block = model.schema, pipeline.batch, pipeline.block
        self._owners = channel_owners(model.schema)
        self._firsts = np.searchsorted(self._owners, np.arange(len(model.schema.inputs)))
        habits = model.settings.reading.habits
        self._floors = np.array([-np.inf if each.signed else 0.0 for each in habits])
        self._least_score = _LEAST_EXPLAINED[options.explain]
        self.alarms: dict[int, tuple[Alarm, ...]] = {}
        """By slot, oldest first."""

    def has_details(self, score: float, flags: int) -> bool:
        return bool(flags) or score >= self._least_score

    def record(self, span: slice, details: Details) -> None:
        block, rows = self._block, span.stop - span.start
        flags = block.flags[:rows]
        if (marked := np.flatnonzero(flags)).size:
            cases = zip(
                marked.tolist(), flags[marked].tolist(), block.slots[marked].tolist(), strict=True
            )
            for row, flag, slot in cases:
                if flag & kernels.CHANGED:
                    self.alarms[slot] = self._renewed(self.alarms.get(slot, ()), row)
                details.alarms[span.start + row] = self.alarms[slot]
        if (explained := np.flatnonzero(flags | (block.scores[:rows] >= self._least_score))).size:
            evidence = self.evidence(explained)
            for position, row in enumerate(explained.tolist()):
                details.evidence[span.start + row] = evidence, position

    def evidence(self, rows: Indices) -> Evidence:
        batch, found = self._batch, self._block.findings[rows].transpose(1, 0, 2)
        origins, units = batch.origins[rows], batch.units[rows]
        blame = np.maximum.reduceat(found[kernels.BLAME], self._firsts, axis=1).astype(np.float64)
        return Evidence(
            batch.values[rows],
            blame / np.maximum(blame.sum(axis=1, keepdims=True), 1e-30),
            origins + units * found[kernels.EXPECTED],
            units * found[kernels.REACH],
            np.abs(batch.z[rows] - found[kernels.EXPECTED]) > found[kernels.REACH],
            found[kernels.KINDS].astype(np.intp),
            origins + units * found[kernels.FORECAST],
            units * found[kernels.FORECAST_REACH],
            self._firsts,
            (np.nan_to_num(np.fmax.reduceat(abs(batch.z[rows]), self._firsts, 1)) - 3).clip(0) / 6,
            self._floors,
        )

    def _renewed(self, before: tuple[Alarm, ...], row: int) -> tuple[Alarm, ...]:
        found = self._block.findings[row]
        now: dict[str, Alarm] = {}
        for channel in np.argsort(-found[kernels.BLAME], kind="stable").tolist():
            if raised_by := int(found[kernels.ALARMS, channel]):
                index = self._owners[channel]
                column, value = self._schema.inputs[index], self._batch.values.item(row, index)
                kind = _KINDS.get(raised_by - 1) or "anomaly"
                now.setdefault(column.name, Alarm(kind, column.name, decode_cell(column, value)))
        lasting = [(old, now.pop(old.column)) for old in before if old.column in now]
        return (*(old if old.kind == new.kind else new for old, new in lasting), *now.values())
