"""Keeps what a batch of scored rows leaves behind, and turns it into explanations on demand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgead.data.options import ScoreOptions
from edgead.data.results import THRESHOLD, Alarm, Cause, Condition, Result, Sensor, Violation
from edgead.data.rows import Floats, Indices, Rows, Singles, decode_cell
from edgead.data.schema import Schema
from edgead.detect.stream.model import StreamModel, Transform, channel_owners, first_channels
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import parameters as names
from edgead.detect.stream.scorer import work
from edgead.explain.evidence import Evidence, cause_of, rank_causes
from edgead.explain.words import summarise

FindViolations = Callable[[Rows, Floats], list[list[Violation]]]

_SIDES = np.array([[0], [-1], [1]])
LEAST_EXPLAINED = {"all": 0.0, "anomalies": THRESHOLD, "none": np.inf}
_KINDS: dict[int, Literal["drift", "stuck"]] = {
    names.DRIFT: "drift",
    names.DWELL: "stuck",
    names.FLAT: "stuck",
    names.MISSING: "stuck",
}
_MANNERS = {
    names.SHIFT: "has moved away from what the other sensors imply",
    names.DRIFT: "has drifted from what the other sensors imply",
    names.NOISE: "is far more erratic than usual",
    names.RARITY: "stays at values that it seldom has",
    names.SHAPE: "follows a pattern that it has not shown before",
    names.CYCLING: "is short cycling: it switches far more often than usual",
    names.DWELL: "has gone far longer than ever before without switching",
}
_SLIGHTLY_OFF = "is unusual, though this reading alone is in range"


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
        if result.score is not None and result.score >= LEAST_EXPLAINED[self.options.explain]:
            (evidence, row), cells = self.evidence[index], self._cells(index)
            result.causes = rank_causes(self.schema, cells, evidence, row, self.options)
            if result.anomaly:
                (result.violations,) = self.find_violations(cells, evidence.shares[row : row + 1])
            for cause in result.causes[:2]:
                channel = evidence.first_channels[self.schema.names.index(cause.column)]
                statistic, fits = evidence.statistics.item(row, channel), _is_in_range(cause)
                if result.anomaly and (fits or statistic in (names.CYCLING, names.DWELL)):
                    if statistic >= names.FLAT and result.conditions:
                        continue  # its condition says it
                    manners[cause.column] = _MANNERS.get(statistic, _SLIGHTLY_OFF)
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


def _is_in_range(cause: Cause) -> bool:
    if isinstance(cause.observed, float) and not isinstance(cause.expected[0], str):
        return bool(cause.expected[0] <= cause.observed <= float(cause.expected[1]))
    return cause.observed in cause.expected


class Explainer:
    """Reads a scored batch before the next overwrites it, and knows each device's alarms."""

    def __init__(self, model: StreamModel, pipeline: Pipeline, options: ScoreOptions) -> None:
        self._schema, self._batch, self._scored = model.schema, pipeline.batch, pipeline.scored
        self._owners = channel_owners(model.schema)
        self._firsts = first_channels(model.schema)
        self._logged = np.flatnonzero(model.by_channel("transform") == Transform.LOGARITHM)
        self._unsigned = ~model.by_channel("signed")
        self._least_score = LEAST_EXPLAINED[options.explain]
        self.alarms: dict[int, tuple[Alarm, ...]] = {}
        """By slot, oldest first."""

    def has_details(self, score: float, flags: int) -> bool:
        return bool(flags) or score >= self._least_score

    def record(self, span: slice, details: Details) -> None:
        scored, rows = self._scored, span.stop - span.start
        flags = scored.flags[:rows]
        if (marked := np.flatnonzero(flags)).size:
            cases = zip(
                marked.tolist(), flags[marked].tolist(), scored.slots[marked].tolist(), strict=True
            )
            for row, flag, slot in cases:
                if flag & work.CHANGED:
                    self.alarms[slot] = self._renewed(self.alarms.get(slot, ()), row)
                details.alarms[span.start + row] = self.alarms[slot]
        if (explained := np.flatnonzero(flags | (scored.scores[:rows] >= self._least_score))).size:
            evidence = self.evidence(explained)
            for position, row in enumerate(explained.tolist()):
                details.evidence[span.start + row] = evidence, position

    def evidence(self, rows: Indices) -> Evidence:
        batch, found = self._batch, self._scored.findings[rows].transpose(1, 0, 2)
        blame, excesses = np.maximum.reduceat(
            found[[work.BLAME, work.EXCESS]], self._firsts, axis=2
        )
        expected = self._band(rows, found[work.EXPECTED], found[work.HALF_WIDTH])
        return Evidence(
            batch.values[rows],
            blame / np.maximum(blame.sum(axis=1, keepdims=True, dtype=np.float64), 1e-30),
            expected[:, 1:],
            np.abs(batch.z[rows] - found[work.EXPECTED]) > found[work.HALF_WIDTH],
            found[work.KINDS].astype(np.intp),
            excesses,
            self._band(rows, found[work.FORECAST], found[work.FORECAST_HALF_WIDTH]),
            self._firsts,
        )

    def _band(self, rows: Indices, centres: Singles, half_widths: Singles) -> Floats:
        """(rows, 3, channels): centre, low and high in the user's units."""
        z = centres[:, None] + half_widths[:, None] * _SIDES
        band: Floats = self._batch.origins[rows, None] + self._batch.units[rows, None] * z
        if self._logged.size:
            band[..., self._logged] = np.exp(band[..., self._logged].clip(max=700))
        # No range reaches below zero, unless the device lives there, as a freezer among rooms does.
        centre, low, high = band.transpose(1, 0, 2)
        low[self._unsigned & (low < 0) & (centre + high > 0)] = 0
        return band

    def _renewed(self, before: tuple[Alarm, ...], row: int) -> tuple[Alarm, ...]:
        found = self._scored.findings[row]
        now: dict[str, Alarm] = {}
        for channel in np.argsort(-found[work.BLAME], kind="stable").tolist():
            if raised_by := int(found[work.ALARMS, channel]):
                index = self._owners[channel]
                column, value = self._schema.inputs[index], self._batch.values.item(row, index)
                kind = _KINDS.get(raised_by - 1) or "anomaly"
                earlier = round(found.item(work.ROWS_BEFORE, channel))
                alarm = Alarm(kind, column.name, decode_cell(column, value), earlier)
                now.setdefault(column.name, alarm)
        lasting = [(old, now.pop(old.column)) for old in before if old.column in now]
        return (*(old if old.kind == new.kind else new for old, new in lasting), *now.values())
