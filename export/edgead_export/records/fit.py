"""Training a record model from tables, and the quick one that a stream model carries."""

import logging
from typing import Any, Literal

import numpy as np
import torch

from edgead._core import Modes
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions, split_options
from edgead.data.rows import Floats, Mask, Rows
from edgead.data.schema import Schema
from edgead.data.text import counted
from edgead.detect.records.description import expected_alarms
from edgead.detect.records.detector import without_counters
from edgead.detect.records.encoder import Arrays, EncoderSession, graph_inputs
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import Signals, share_of_rows
from edgead.model.bundle import Bundle, Encoder, Group
from edgead.tables.training import read_record_table
from edgead_export.graph import export_int8
from edgead_export.records.calibration import (
    ANY_NOVELTY,
    OWN_FAULTS,
    WRONG_CELLS,
    calibrate,
    rarity_floors,
)
from edgead_export.records.encoder import RecordEncoder, RecordOutputs
from edgead_export.records.fences import FAULTY_SHARE
from edgead_export.records.folds import cross_fit
from edgead_export.records.forest import Forest
from edgead_export.records.knowledge import build_associations, build_expectations
from edgead_export.records.learning import train_encoder
from edgead_export.records.screening import find_core, find_faults
from edgead_export.records.settings import RecordSettings
from edgead_export.records.spans import fit_spans
from edgead_export.records.vocabulary import fit_tokenizer
from edgead_export.training import as_sources, provenance, seeded

MAX_COLUMNS = 500
MIN_ROWS = 10
MAX_ROWS = 100_000
"""Of each class. More teach the model nothing new, so a larger table is sampled."""

_INTERPRETER_STEPS = 150
_INTERPRETER_CELLS = 600_000
_EXAMPLE_ROWS = 16

logger = logging.getLogger(__name__)


def fit_records(tables: object, **options: Any) -> Bundle:
    """Train on a table or a list of tables: paths, pandas, polars, Arrow or 2-D arrays.

    `options` are those of `RecordSettings`, `ReadOptions`, `LabelOptions` and `RoleOptions`.
    Without a label, all rows are taken as normal, but for a few that are grossly wrong.
    """
    settings, *parsing = split_options(
        options, RecordSettings, ReadOptions, LabelOptions, RoleOptions
    )
    if settings.false_alarms is not None:
        share_of_rows(settings.false_alarms)
    schema, as_written, without_errors = read_record_table(as_sources(tables), *parsing)
    rows = as_written if settings.all_normal else without_errors
    check_rows(rows)
    labels = np.zeros(len(rows), bool) if rows.labels is None else rows.labels
    model, faults = fit_model(schema, rows.values, labels, settings)
    if faults:
        logger.info(
            "left out as faults: %s with a value far from the others. `edgead audit` lists a "
            "table's faults; if these are none, pass --all-normal",
            counted(faults, "row"),
        )
    logger.info("%s; --false-alarms changes that", expected_alarms(model.calibration))
    return Bundle((Group("records", schema, records=model.pack()),), provenance(settings))


def fit_interpreter(schema: Schema, rows: Rows, seed: int, steps: int) -> Encoder:
    """The record encoder that names the broken pairs of a stream's anomalous samples."""
    values = rows.values if rows.labels is None else rows.values[~rows.labels]
    picked = np.random.default_rng(seed).permutation(len(values))
    values = without_counters(schema, values[picked[: _INTERPRETER_CELLS // values.shape[1]]])
    settings = RecordSettings(seed=seed, steps=min(steps, _INTERPRETER_STEPS), batch_size=64)
    model, _ = fit_model(schema, values, np.zeros(len(values), bool), settings, "interpreter")
    return model.pack()


def check_rows(rows: Rows) -> None:
    values, labels = rows.values, rows.labels
    if values.shape[1] > MAX_COLUMNS:
        raise DataError(
            f"the table has {values.shape[1]:,} input columns, and a record model takes at most "
            f"{MAX_COLUMNS}; leave some out with --ignore"
        )
    if labels is not None and len(rows) >= MIN_ROWS and labels.all() == labels.any():
        raise DataError(
            f"the label has one class only, {'anomalous' if labels.any() else 'normal'}; add rows "
            "of the other class, or leave out --label to learn from normal rows alone"
        )
    normal = values if labels is None else values[~labels]
    if len(normal) < MIN_ROWS:
        raise DataError(
            f"too few rows: training needs at least {MIN_ROWS} normal rows, and a few hundred "
            f"to do well, but has {len(normal)}; add more"
        )
    if not (np.fmin.reduce(values) < np.fmax.reduce(values)).any():
        raise DataError("every column is constant, so there is nothing to learn; add varied rows")


def fit_model(
    schema: Schema,
    values: Floats,
    labels: Mask,
    settings: RecordSettings,
    purpose: Literal["detection", "audit", "interpreter"] = "detection",
) -> tuple[RecordModel, int]:
    """The model, and how many of the rows marked normal it took for faults and did not learn."""
    rng = np.random.default_rng(settings.seed)
    quick, is_audit = purpose == "interpreter", purpose == "audit"
    # Normal rows come first, so that dealing rows out in turn gives every fold its share of both.
    classes = (rng.permutation(np.flatnonzero(labels == kind)) for kind in (False, True))
    order = np.concatenate([rows[:MAX_ROWS] for rows in classes])
    values, labels = values[order], labels[order]
    spans = fit_spans(schema, values[~labels])
    values = spans.of(values)
    faults = np.zeros(len(values), bool)
    if not (settings.all_normal or quick):
        faults[~labels] = find_faults(schema, spans, values[~labels], rng)
    # With labels, a row that is marked normal still counts as such for the threshold and the vote.
    kept = ~faults | labels.any()
    values, labels, typical = values[kept], labels[kept], ~(labels | faults)[kept]
    normal = ~labels
    tokenizer = fit_tokenizer(schema, values, values[normal])
    tokens, numbers = tokenizer.encode(values)

    if is_audit:
        typical = find_core(tokenizer, tokens, numbers)
    folds, reference = cross_fit(tokenizer, values, normal, typical, rng, quick=quick)
    with seeded(settings.seed):
        encoder = train_encoder(tokenizer, values, normal, folds, settings)
    inputs = [
        graph_inputs(Modes(*fold.reference.mixture), tokens[fold.rows], numbers[fold.rows])[0]
        for fold in folds
    ]
    graph = _export(encoder, inputs[0])
    session = EncoderSession(graph, tokenizer, reference)
    associations = build_associations(session, tokenizer, values[normal])

    # The threshold comes from the int8 graph, with references that had not seen the rows.
    dealt = np.concatenate([fold.rows for fold in folds])
    parts = [EncoderSession(graph, tokenizer, f.reference).signals(values[f.rows]) for f in folds]
    signals = Signals.joined(parts)
    if labels.any():
        evidence = np.concatenate([each["evidence"] for each in inputs])
        forest = Forest(tokenizer, tokens[dealt], evidence, labels[dealt], settings.seed)
        graph = forest.join(graph)
        signals = signals._replace(forest=forest.held_out_votes, linear=forest.linear_logits)
    calibration = calibrate(
        signals,
        labels[dealt],
        settings,
        OWN_FAULTS if is_audit else WRONG_CELLS if quick or labels.any() else ANY_NOVELTY,
        rules=len(reference.limits.limit_rules),
        # Where gross faults were found, milder ones of their kind remain.
        trimmed=(FAULTY_SHARE if is_audit else 1 - kept.mean()) / 2,
    )
    model = RecordModel(
        graph,
        calibration,
        rarity_floors(tokenizer, tokens[normal], calibration.tail),
        tokenizer,
        spans,
        reference,
        associations,
        build_expectations(encoder, tokenizer, values[normal], rng),
    )
    return model, int((~kept).sum())


def _export(encoder: RecordEncoder, inputs: Arrays) -> bytes:
    examples = {name: torch.from_numpy(array[:_EXAMPLE_ROWS]) for name, array in inputs.items()}
    axes = {name: {0: "rows"} for name in inputs}
    # Rounding the activations of so small a graph to 8 bits costs more time than it saves.
    return export_int8(encoder, examples, RecordOutputs._fields, axes, int8_compute=False)
