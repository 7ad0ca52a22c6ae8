"""Auditing a table: each row is judged by a model that was trained on other rows of it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions, ScoreOptions, split_options
from edgead.data.results import THRESHOLD, Cause, Explainer, Result, Results
from edgead.data.rows import Indices, Rows
from edgead.data.schema import Schema
from edgead.data.text import counted
from edgead.detect.records import RecordDetector
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import share_of_rows
from edgead.detect.threshold import Tail
from edgead.explain.words import summarise
from edgead.model.bundle import Group
from edgead.tables.training import read_record_table
from edgead_export.records.fit import MAX_ROWS, MIN_ROWS, check_rows, fit_model
from edgead_export.records.screening import find_faults
from edgead_export.records.settings import RecordSettings
from edgead_export.records.spans import fit_spans

_PARTS = 3
_FEWEST_ROWS = 2 * MIN_ROWS


def audit_records(table: object, **options: Any) -> Results:
    """A result for every row of `table`, worst first. `rows` says where each stands in the table.

    `options` are those of `RecordSettings`, `ReadOptions` and `RoleOptions`.
    """
    given = split_options(options, RecordSettings, ReadOptions, RoleOptions)
    return Audit.of(table, *given).worst_first()


@dataclass(frozen=True)
class Audit:
    schema: Schema
    rows: Rows
    results: Results
    """In the table's order."""
    detectors: list[RecordDetector]
    judges: Indices
    """For each row, the detector that has not learned it."""

    @classmethod
    def of(
        cls, table: object, settings: RecordSettings, parsing: ReadOptions, roles: RoleOptions
    ) -> Self:
        if settings.false_alarms is not None:
            share_of_rows(settings.false_alarms)
        schema, rows, to_learn = read_record_table(
            [table], parsing, LabelOptions(), roles, strict=False
        )
        if len(rows) < _FEWEST_ROWS:
            raise DataError(
                f"too few rows: an audit needs at least {_FEWEST_ROWS}, and a few hundred to do "
                f"well, but the table has {len(rows)}"
            )
        check_rows(to_learn)
        rng = np.random.default_rng(settings.seed)
        order = rng.permutation(len(rows))
        judges, gross = order.argsort() % _PARTS, np.zeros(len(rows), bool)
        # Where categories are many, only the whole table has enough of each to show its faults.
        spans = fit_spans(schema, sample := to_learn.values[order[:MAX_ROWS]])
        gross[order[:MAX_ROWS]] = find_faults(schema, spans, spans.of(sample), rng)
        gross[[row for row, _ in rows.unseen]] = True
        others = (to_learn.values[(judges != part) & ~gross] for part in range(_PARTS))
        settings = replace(settings, all_normal=True)
        models = [
            fit_model(schema, each, np.zeros(len(each), bool), settings, "audit")[0]
            for each in others
        ]
        detectors = [
            RecordDetector(
                Group("records", schema, records=model.pack()), ScoreOptions(explain="all")
            )
            for model in _with_one_threshold(models)
        ]
        parts = [d.score_rows(Rows(rows.values[judges == at])) for at, d in enumerate(detectors)]
        results = Results.concatenate(parts).take(np.argsort(judges, kind="stable").argsort())
        scores = np.maximum(results.scores, gross * (THRESHOLD + results.scores / 10))
        results = replace(
            results,
            scores=scores,
            detailed=scores >= THRESHOLD,
            rows=np.arange(len(rows)),
            explainer=_naming_text(results.explainer, schema, rows),
        )
        return cls(schema, rows, results, detectors, judges)

    def worst_first(self) -> Results:
        return self.results.take(np.argsort(-self.results.scores, kind="stable"))

    def flagged(self) -> Results:
        return self.worst_first()[: int(self.results.anomalies.sum())]

    def faults_by_column(self) -> Counter[str]:
        """Each flagged row counts for the column that is most to blame."""
        return Counter(result.causes[0].column for result in self.flagged())

    def verdict(self) -> str:
        flagged, rows = int(self.results.anomalies.sum()), len(self.results)
        by_chance = round(rows * self.detectors[0].false_alarms_per_row)
        return (
            f"{flagged:,} of {counted(rows, 'row')} flagged; "
            f"a sound table of this size would have about {by_chance:,}"
        )


def _naming_text(explainer: Explainer, schema: Schema, rows: Rows) -> Explainer:
    """To a model, text in place of a number is a blank, which may be usual in its column."""

    def explain(row: int, result: Result) -> None:
        names = enumerate(schema.names)
        texts = {name: text for at, name in names if (text := rows.unseen.get((row, at)))}
        if not texts:
            explainer(row, result)
            return
        result.causes = [Cause(name, t, ["a number"], 1 / len(texts)) for name, t in texts.items()]
        result.summary = summarise(result.causes, [])

    return explain


def _with_one_threshold(models: list[RecordModel]) -> list[RecordModel]:
    """Each model's own threshold is a little off by chance, which would shuffle the ranking."""
    tails = [model.calibration.tail for model in models]
    tail = Tail(tails[0].rates, np.mean([each.levels for each in tails], axis=0).tolist())
    return [
        replace(
            model,
            calibration=msgspec.structs.replace(model.calibration, tail=tail),
            floors=np.interp(model.floors, [0, *own.levels[::-1]], [0, *tail.levels[::-1]]),
        )
        for model, own in zip(models, tails, strict=True)
    ]
