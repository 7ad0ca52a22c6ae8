"""Mutation analysis: break two cells of normal rows, and see whether the detector names them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from edgead.data.errors import ConfigError, DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.results import Result
from edgead.data.rows import Floats, Indices, Rows
from edgead.data.schema import Role, Schema
from edgead.detect.base import Detector
from edgead.detect.records import RecordDetector
from edgead.tables.scoring import read_rows

KINDS = ("in_range", "swapped")
MUTANTS = 1000
_MOST_ROWS = 50_000
_TRIES = 200


def mutation_analysis(
    detector: Detector, table: object, parsing: ReadOptions, labels: LabelOptions, seed: int = 0
) -> dict[str, Any]:
    """The false-alarm rate on the table's normal rows, and `measure` for each kind of mutation."""
    if not isinstance(detector, RecordDetector):
        raise ConfigError(
            "--mutations needs a records model; train one with `edgead train records`"
        )
    rng = np.random.default_rng(seed)
    normal = normal_rows(detector.schema, table, parsing, labels, rng)
    flagged = detector.score_rows(Rows(normal)).anomalies
    report: dict[str, Any] = {"normal_rows": len(normal), "false_alarm_rate": float(flagged.mean())}
    for kind in KINDS:
        report[kind] = measure(detector, *mutate(detector.schema, normal, kind, rng))
    return report


def normal_rows(
    schema: Schema,
    table: object,
    parsing: ReadOptions,
    labels: LabelOptions,
    rng: np.random.Generator,
) -> Floats:
    """All of them, or an even sample of a large table's."""
    sample, keys = np.empty((0, len(schema.inputs))), np.empty(0)
    for rows in read_rows(table, schema, parsing, labels):
        normal = rows.values if rows.labels is None else rows.values[~rows.labels]
        keys = np.append(keys, rng.random(len(normal)))
        kept = np.argsort(keys)[:_MOST_ROWS]
        sample, keys = np.vstack([sample, normal])[kept], keys[kept]
    return sample


def mutate(
    schema: Schema, normal: Floats, kind: str, rng: np.random.Generator
) -> tuple[Floats, Indices]:
    """Mutants, and the two columns of each that differ from the row it was made from.

    An `in_range` value is drawn evenly from its column's range or states. A `swapped` one comes
    from another row, so that it is ordinary and only its relations are broken.
    """
    lows, highs = np.fmin.reduce(normal, initial=np.inf), np.fmax.reduce(normal, initial=-np.inf)
    varied = np.flatnonzero(lows < highs)
    if len(varied) < 2:
        raise DataError("mutation analysis needs normal rows in which two or more columns vary")
    is_state = np.array([column.role is Role.STATE for column in schema.inputs])
    mutants = normal[rng.integers(len(normal), size=MUTANTS)]
    pairs = np.zeros((MUTANTS, 2), np.intp)
    pending = np.arange(MUTANTS)
    for _ in range(_TRIES):  # a draw that leaves a cell as it was is no mutation
        columns = varied[rng.random((len(pending), len(varied))).argsort(axis=1)[:, :2]]
        if kind == "swapped":
            new = normal[rng.integers(len(normal), size=columns.shape), columns]
        else:
            new = rng.uniform(lows[columns], (highs + is_state)[columns])
            new = np.where(is_state[columns], np.floor(new), new)
        done = (np.isfinite(new) & (new != mutants[pending[:, None], columns])).all(axis=1)
        mutants[pending[done, None], columns[done]] = new[done]
        pairs[pending[done]] = columns[done]
        pending = pending[~done]
    return np.delete(mutants, pending, axis=0), np.delete(pairs, pending, axis=0)


def measure(detector: RecordDetector, mutants: Floats, pairs: Indices) -> dict[str, Any]:
    """Shares of the mutants, but for the precision, which is of the flagged ones' first causes.

    `score_1`: flagged. `score_2`: flagged, with both mutated columns named in the violations.
    `score_2_paper_rules`: flagged, with the mutated pair itself in the paper's rule set.
    """
    options = replace(detector.options, explain="anomalies", top=max(2, detector.options.top))
    ranked, paper = (
        RecordDetector(detector.group, replace(options, rules=rules)).score_rows(Rows(mutants))
        for rules in ("ranked", "paper")
    )
    flagged = np.flatnonzero(ranked.anomalies)
    results = list(ranked.take(flagged))
    truths = [{detector.columns[column] for column in pair} for pair in pairs[flagged].tolist()]
    named = in_rules = 0
    for truth, result, by_paper in zip(truths, results, paper.take(flagged), strict=True):
        named += truth <= {column for each in result.violations for column in each.columns}
        in_rules += any(truth == set(each.columns) for each in by_paper.violations)
    count = max(len(mutants), 1)
    return {
        "mutants": len(mutants),
        "score_1": len(flagged) / count,
        "score_2": named / count,
        "score_2_paper_rules": in_rules / count,
        "top_two_precision": top_two_precision(results, truths),
    }


def top_two_precision(results: Sequence[Result], truths: Sequence[set[str]]) -> float | None:
    right = sum(
        cause.column in truth
        for result, truth in zip(results, truths, strict=True)
        for cause in result.causes[:2]
    )
    return right / (2 * len(results)) if results else None
