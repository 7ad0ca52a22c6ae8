"""Training a record model from tables, and the quick one that a stream model carries."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from edgead.bundle import Bundle, Encoder, Group
from edgead.detect.records.description import expected_alarms
from edgead.detect.records.detector import without_counters
from edgead.detect.records.encoder import EncoderSession
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import Signals, share_of_rows
from edgead.errors import DataError
from edgead.options import LabelOptions, ReadOptions, RoleOptions, split_options
from edgead.rows import Floats, Rows
from edgead.schema import Schema
from edgead.tables.training import read_records
from edgead.tokenizer import Numbers, Tokens
from edgead_export.graph import export_int8
from edgead_export.records.calibration import calibrate, rarity_floors
from edgead_export.records.encoder import Outputs, RecordEncoder
from edgead_export.records.forest import Forest
from edgead_export.records.knowledge import build_associations, build_expectations
from edgead_export.records.learning import Fold, train_encoder
from edgead_export.records.mixture import fit_mixture, plan
from edgead_export.records.settings import RecordSettings
from edgead_export.records.vocabulary import fit_tokenizer
from edgead_export.training import provenance, seeded

Labels = NDArray[np.bool_]
FoldSessions = Sequence[tuple[EncoderSession, NDArray[np.intp]]]
"""The int8 graph with each fold's mixture, and the rows which that mixture has not seen."""

MAX_COLUMNS = 500
MIN_ROWS = 10
MAX_ROWS = 100_000
"""Of each class. More teach the model nothing new, so a larger table is sampled."""

_FOLDS = 5
_INTERPRETER_STEPS = 150
_INTERPRETER_CELLS = 600_000
_EXAMPLE_ROWS = 16

logger = logging.getLogger(__name__)


def fit_records(tables: object, **options: Any) -> Bundle:
    """Train on a table or a list of tables: paths, pandas, polars, Arrow or 2-D arrays.

    `options` are those of `RecordSettings`, `ReadOptions`, `LabelOptions` and `RoleOptions`.
    Without a label, all rows are taken as normal.
    """
    settings, *reading = split_options(
        options, RecordSettings, ReadOptions, LabelOptions, RoleOptions
    )
    if settings.false_alarms is not None:
        share_of_rows(settings.false_alarms)
    is_list = isinstance(tables, list | tuple) and not any(
        isinstance(t, Mapping) for t in tables[:1]
    )
    schema, rows = read_records(tables if is_list else [tables], *reading)  # type: ignore[arg-type]
    return fit_rows(schema, rows, settings)


def fit_rows(schema: Schema, rows: Rows, settings: RecordSettings) -> Bundle:
    _check(rows)
    labels = np.zeros(len(rows), bool) if rows.labels is None else rows.labels
    model = _fit(schema, rows.values, labels, settings, quick=False)
    logger.info("%s; --false-alarms changes that", expected_alarms(model.calibration))
    return Bundle((Group("records", schema, records=model.pack()),), provenance(settings))


def fit_interpreter(schema: Schema, rows: Rows, seed: int, steps: int) -> Encoder:
    """The record encoder that names the broken pairs of a stream's anomalous samples."""
    values = rows.values if rows.labels is None else rows.values[~rows.labels]
    picked = np.random.default_rng(seed).permutation(len(values))
    values = without_counters(schema, values[picked[: _INTERPRETER_CELLS // values.shape[1]]])
    settings = RecordSettings(seed=seed, steps=min(steps, _INTERPRETER_STEPS), batch_size=64)
    return _fit(schema, values, np.zeros(len(values), bool), settings, quick=True).pack()


def _check(rows: Rows) -> None:
    values, labels = rows.values, rows.labels
    if values.shape[1] > MAX_COLUMNS:
        raise DataError(
            f"the table has {values.shape[1]:,} input columns, and a record model takes at most "
            f"{MAX_COLUMNS}; leave some out with --ignore"
        )
    if labels is not None and len(rows) >= MIN_ROWS and labels.all() == labels.any():
        raise DataError(
            f"the label has one class only: every row is {'anomalous' if labels.any() else 'normal'}"
            "; add rows of the other class, or leave out --label to learn from normal rows alone"
        )
    normal = values if labels is None else values[~labels]
    if len(normal) < MIN_ROWS:
        raise DataError(
            f"too few rows: training needs at least {MIN_ROWS} normal rows, and a few hundred to do "
            f"well, but has {len(normal)}; add more"
        )
    if not (np.fmin.reduce(values) < np.fmax.reduce(values)).any():
        raise DataError("every column is constant, so there is nothing to learn; add varied rows")


def _fit(
    schema: Schema, values: Floats, labels: Labels, settings: RecordSettings, *, quick: bool
) -> RecordModel:
    rng = np.random.default_rng(settings.seed)
    # Normal rows come first, so that dealing rows out in turn gives every fold its share of both.
    order = rng.permutation(len(values))[: 2 * MAX_ROWS]
    order = order[np.argsort(labels[order], kind="stable")]
    values, labels = values[order], labels[order]
    normal = ~labels
    tokenizer = fit_tokenizer(schema, values, values[normal])
    tokens, numbers = tokenizer.encode(values)

    modes, restarts = plan(int(normal.sum()), values.shape[1])
    turns = np.arange(len(values)) % (2 if quick else _FOLDS)
    *held_out, mixture = (
        fit_mixture(tokenizer, tokens[kept], numbers[kept], modes, 1 if quick else restarts, rng)
        for kept in [*(normal & (turns != turn) for turn in np.unique(turns)), normal]
    )
    folds = [Fold(np.flatnonzero(turns == turn), each) for turn, each in enumerate(held_out)]
    with seeded(settings.seed):
        encoder = train_encoder(tokenizer, values, labels, folds, settings)
    graph = _export(encoder, tokens, numbers, folds[0])

    session = EncoderSession(graph, mixture)
    associations = build_associations(session, tokenizer, tokens[normal], numbers[normal])
    sessions = [(EncoderSession(graph, fold.mixture), fold.rows) for fold in folds]
    signals = _out_of_fold_signals(sessions, tokens, numbers)
    if labels.any():
        evidence = _out_of_fold_evidence(sessions, tokens, numbers)
        forest = Forest(tokenizer, tokens, evidence, labels, settings.seed)
        graph, signals = forest.join(graph), signals._replace(forest=forest.held_out_votes)
    calibration = calibrate(signals, labels, settings)
    return RecordModel(
        graph,
        calibration,
        rarity_floors(tokenizer, tokens[normal], calibration.tail),
        tokenizer,
        mixture,
        associations,
        build_expectations(encoder, tokenizer, values[normal], rng),
    )


def _export(encoder: RecordEncoder, tokens: Tokens, numbers: Numbers, fold: Fold) -> bytes:
    rows = fold.rows[:_EXAMPLE_ROWS]
    inputs = {"tokens": tokens[rows], "numbers": numbers[rows], **fold.mixture._asdict()}
    return export_int8(
        encoder,
        {name: torch.from_numpy(array) for name, array in inputs.items()},
        Outputs._fields,
        {"tokens": {0: "rows"}, "numbers": {0: "rows"}},
        int8_compute=False,
    )


def _out_of_fold_signals(sessions: FoldSessions, tokens: Tokens, numbers: Numbers) -> Signals:
    parts = [session.signals(tokens[rows], numbers[rows]) for session, rows in sessions]
    order = np.concatenate([rows for _, rows in sessions]).argsort()
    return Signals(*(np.hstack(signal)[..., order] for signal in zip(*parts, strict=True)))


def _out_of_fold_evidence(sessions: FoldSessions, tokens: Tokens, numbers: Numbers) -> Numbers:
    evidence = np.zeros((*tokens.shape, 3), np.float32)
    for session, rows in sessions:
        for part, outputs in session.run(tokens[rows], numbers[rows], ["evidence"]):
            evidence[rows[part]] = outputs["evidence"]
    return evidence
