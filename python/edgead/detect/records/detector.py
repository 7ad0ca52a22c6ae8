"""The record detector: each row is judged alone, and explained by the rest of itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from edgead.data.errors import DataError, ModelError
from edgead.data.options import ScoreOptions
from edgead.data.results import READY, THRESHOLD, Result, Results, Value, Violation
from edgead.data.rows import DEFAULT_DEVICE, Floats, RowEncoder, Rows
from edgead.data.schema import Role, Schema
from edgead.detect.base import Detector
from edgead.detect.records.description import describe, expected_alarms
from edgead.detect.records.encoder import Arrays, EncoderSession
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import breach_score
from edgead.model.bundle import Group

if TYPE_CHECKING:
    from edgead.explain.interpreter import Interpreter


class RecordDetector(Detector):
    """Keeps no state: a row's score is the same alone or in any batch."""

    def __init__(self, group: Group, options: ScoreOptions) -> None:
        super().__init__(group, options)
        if group.records is None:
            raise ModelError(f"the group {group.name!r} has no record encoder; train again")
        self.model = RecordModel.unpack(group.records)
        self._novelty, self._votes = self.model.calibration.novelty, self.model.calibration.votes
        # Beside a stream encoder, the false-alarm rate is the stream detector's.
        self._asked = None if group.stream else options.false_alarms
        self._levels = self.model.calibration.levels(self._asked)
        self._session = EncoderSession(self.model.graph, self.model.tokenizer, self.model.reference)
        self._floored = frozenset(np.flatnonzero(self.model.floors).tolist())
        self._row_encoder = RowEncoder(self.schema)
        self._row = Rows(np.empty((1, len(self.columns))))

    def score_one(self, values: Mapping[str, object]) -> Result:
        """Score a mapping of column names to values. Absent columns count as blank."""
        if not hasattr(values, "items"):  # a pandas row is no Mapping, but serves as one
            raise DataError(f"expected a mapping of columns to values, not {type(values).__name__}")
        row = self._row
        unseen = self._row_encoder.encode(values, row.values[0])
        parts = self._run_one(row.values)
        score = max(parts)
        result = Result(0, None, None, score, score >= THRESHOLD, "ready")
        explain = self.options.explain
        if explain == "all" or (result.anomaly and explain == "anomalies"):
            row.unseen = {(0, column): text for column, text in unseen.items()}
            self._explain(result, _Cells(self.schema, row, 0), parts)
        return result

    def score_rows(self, rows: Rows) -> Results:
        count = len(rows)
        scores = self._scores(rows.values)
        explain = self.options.explain
        detailed = (
            scores >= THRESHOLD if explain == "anomalies" else np.full(count, explain == "all")
        )
        kept = replace(rows, values=rows.values.copy()) if detailed.any() else None

        def explainer(index: int, result: Result) -> None:
            assert kept is not None
            parts = self._run_one(kept.values[index : index + 1])
            self._explain(result, _Cells(self.schema, kept, index), parts)

        device = None if rows.devices == DEFAULT_DEVICE else rows.devices
        return Results(
            scores=scores,
            statuses=np.full(count, READY, np.uint8),
            alarms=np.empty(count, object),
            rows=np.arange(count),
            times=np.full(count, np.nan) if rows.times is None else rows.times,
            devices=[device] * count if device is None or isinstance(device, str) else device,
            detailed=detailed,
            explainer=explainer,
        )

    def violations(self, rows: Rows, blame: Floats) -> list[list[Violation]]:
        """Each row's broken pairs, given its columns' blame. The most blamed column's lead."""
        values = without_counters(self.schema, rows.values)
        blame = np.ascontiguousarray(np.where(self._is_counter, 0.0, blame), np.float64)
        found = []
        for index in range(len(rows)):
            novelty = self._run_one(values[index : index + 1]).novelty
            observed = _Cells(self.schema, rows, index)
            pairs = self._violations(blame[index], observed, novelty >= THRESHOLD)
            first = self.columns[blame[index].argmax()]
            found.append(sorted(pairs, key=lambda pair: first not in pair.columns))
        return found

    def view_of(self, row: Floats) -> Arrays:
        """The encoder's inputs and outputs for one row. They last until another row is scored."""
        self._run_one(row[None])
        return self._session.view

    def fresh(self) -> Self:
        return self

    def snapshot(self, device: str) -> bytes:
        return b""

    def restore(self, device: str, snapshot: bytes) -> None:
        if snapshot:
            raise DataError("a device's saved state does not fit this model, which keeps none")

    def accept(self, device: str, column: str | None = None) -> None:
        """Nothing is held about a device, so nothing changes."""

    def forget(self, device: str) -> None:
        """Nothing is held about a device."""

    def describe(self) -> list[str]:
        return describe(self.schema, self.model, self._asked, scores=self.group.stream is None)

    def expectation(self) -> list[str]:
        return [expected_alarms(self.model.calibration, self._asked)]

    @property
    def false_alarms_per_row(self) -> float:
        return self.model.calibration.rate(self._levels)

    @cached_property
    def interpreter(self) -> "Interpreter":
        """Loads numba, which scoring alone does not need."""
        from edgead.explain.interpreter import Interpreter

        model = self.model
        return Interpreter(
            self.schema,
            model.tokenizer,
            model.spans,
            model.reference,
            model.associations,
            model.expectations,
            self._session.view,
        )

    @cached_property
    def _is_counter(self) -> list[bool]:
        return _counters(self.schema)

    def _run_one(self, values: Floats) -> "_Parts":
        """One row's outputs stay in the session's view."""
        view, levels = self._session.view, self._levels
        signals, breach = self._session.run_one(self.model.spans.of(values))
        novelty = self._novelty(signals)
        if not self._floored.isdisjoint(tokens := view["tokens"].tolist()):
            novelty = max(novelty, float(self.model.floors[tokens].max()))
        vote = 0.0
        if self._votes is not None:
            vote = self._votes.vote(
                view["votes"].item(0), view["linear_logit"].item(), view["heads"].item(0)
            )
        breach = breach_score(breach / levels.breach)
        return _Parts(novelty / levels.novelty, breach, vote / levels.vote)

    def _scores(self, values: Floats) -> Floats:
        if len(values) == 1:
            return np.array([max(self._run_one(values))])
        signals = self._session.signals(self.model.spans.of(values), self.model.floors)
        return self.model.calibration.scores(signals, self._levels)

    def _explain(self, result: Result, observed: "_Cells", parts: "_Parts") -> None:
        interpreter, (novelty, breach, vote) = self.interpreter, parts
        blame, row = interpreter.blame(), observed.row
        broken = interpreter.broken_limits(self._levels.breach) if breach >= THRESHOLD else []
        if voted := vote > max(novelty, breach):
            blame = interpreter.with_votes(blame, (max(novelty, breach) / vote) ** 2 / 2)
        elif broken:
            blame = interpreter.with_limits(blame, broken, min(novelty, THRESHOLD) ** 2)
        result.causes = interpreter.causes(blame, observed, row, broken, self.options.top)
        result.violations = self._violations(blame, observed, result.anomaly, broken)
        result.summary = interpreter.summary(
            result.causes, result.violations, broken, voted=result.anomaly and voted
        )

    def _violations(
        self, blame: Floats, observed: "_Cells", flagged: bool, broken: Sequence[int] = ()
    ) -> list[Violation]:
        if self.options.rules == "paper":
            return self.interpreter.paper_violations(observed)
        return self.interpreter.ranked_violations(
            blame,
            observed,
            self.options.top,
            broken,
            flagged=flagged,
            in_stream=bool(self.group.stream),
        )


class _Parts(NamedTuple):
    """A row's score is the largest of these."""

    novelty: float
    breach: float
    vote: float


class _Cells(dict[int, Value]):
    """One row's values as the user knows them. Only the few that are named get decoded."""

    def __init__(self, schema: Schema, rows: Rows, row: int) -> None:
        self._schema, self._rows, self._row = schema, rows, row
        self.row: Floats = rows.values[row]

    def __missing__(self, column: int) -> Value:
        value = self[column] = self._rows.cell(self._schema, self._row, column)
        return value


def without_counters(schema: Schema, values: Floats) -> Floats:
    """In a stream, a running total soon leaves all that training saw, so it is in no pair."""
    return np.where(_counters(schema), np.nan, values)


def _counters(schema: Schema) -> list[bool]:
    return [column.role is Role.COUNTER for column in schema.inputs]
