"""Training a stream model from sensor logs."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from edgead import _core
from edgead.data.cells import listing
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions, split_options
from edgead.data.parallel import ParallelOptions, run_tasks
from edgead.data.rows import Mask, Rows
from edgead.data.schema import Role
from edgead.detect.stream.false_alarms import FalseAlarms
from edgead.detect.stream.model import Settings, Shape, StreamModel, channel_owners
from edgead.detect.threshold import Rate
from edgead.learn.calibration import calibrate, default_rate
from edgead.learn.log import MAX_CHANNELS, Normalised, TrainingLog
from edgead.learn.screening import screened
from edgead.model.bundle import Bundle, Group
from edgead.tables.table import find_name
from edgead.tables.training import DeviceGroup, read_streams
from edgead_export.records.fit import fit_interpreter
from edgead_export.stream.learning import learn
from edgead_export.stream.settings import StreamSettings
from edgead_export.training import as_sources, provenance

MIN_ROWS = 100

logger = logging.getLogger(__name__)


def fit_stream(tables: object, **options: Any) -> Bundle:
    """Train on a table or a list of tables: paths, pandas, polars, Arrow or 2-D arrays.

    `options` are those of `StreamSettings`, `ReadOptions`, `LabelOptions`, `RoleOptions` and
    `ParallelOptions`. Devices that report the same columns share an encoder.
    """
    settings, parallel, reading, labels, roles = split_options(
        options, StreamSettings, ParallelOptions, ReadOptions, LabelOptions, RoleOptions
    )
    if settings.false_alarms is not None:
        Rate.parse(settings.false_alarms)
    groups = read_streams(as_sources(tables), reading, labels, roles, settings.timezone)
    _check_named(settings, groups)
    return Bundle(fit_groups(groups, settings, parallel), provenance(settings))


def fit_groups(
    groups: list[DeviceGroup],
    settings: StreamSettings,
    parallel: ParallelOptions = ParallelOptions(),  # noqa: B008  (frozen)
) -> tuple[Group, ...]:
    trained = run_tasks(partial(fit_group, settings=settings), _trainable(groups), parallel)
    for group, notes in trained:
        for note in notes:
            logger.info("%s%s", f"{group.name!r}: " if len(trained) > 1 else "", note)
    return tuple(group for group, _ in trained)


def fit_group(group: DeviceGroup, settings: StreamSettings) -> tuple[Group, list[str]]:
    """One group's model, and what its user should know about it."""
    log = TrainingLog.of(group.schema, group.series)
    context, angles = (_named(given, group) for given in (settings.context, settings.angle))
    log = replace(log, context=context, angles=angles)
    model, left_out = fit_model(log, settings)
    normal = Rows(log.values[~left_out])
    interpreter = None
    if len(group.schema.inputs) > 1:
        interpreter = fit_interpreter(group.schema, normal, settings.seed, settings.steps)
    notes = [*model.describe_columns(), *model.settings.false_alarms.describe()]
    if faults := np.count_nonzero(left_out & ~log.labels):
        notes.insert(0, f"{faults:,} of {len(log):,} rows look like faults and were left out.")
    return Group(group.name, group.schema, log.devices, model.encoder(), interpreter), notes


def fit_model(log: TrainingLog, settings: StreamSettings) -> tuple[StreamModel, Mask]:
    """The calibrated model, and the rows that it did not take as normal."""
    timing = log.schema.timing
    rate = settings.false_alarms or default_rate(timing, len(log))
    false_alarms = FalseAlarms(rate, timing.period if timing else None)
    false_alarms.per_row()  # refuses a rate that this log cannot use
    log, seen, left_out = screened(log)
    _check_pieces(log, seen)
    shape = Shape(settings.window, settings.width, settings.layers, settings.heads)
    graph, positions = learn(log, seen, log.state_channels, shape, settings)
    arrays = seen.arrays | {"positions": positions}
    own = Settings(shape, seen.reading, false_alarms, span=log.span)
    model = StreamModel(log.schema, graph, own, arrays)
    return calibrate(model, log, left_out), left_out


def _check_pieces(log: TrainingLog, seen: Normalised) -> None:
    scorable = (seen.ages == _core.WARM_UP_ROWS) & ~log.labels & ~np.isnan(seen.z).all(axis=1)
    if np.count_nonzero(scorable) < MIN_ROWS // 2:
        raise DataError(
            "the log is broken into pieces too short to learn from: only "
            f"{scorable.sum()} normal rows have {_core.WARM_UP_ROWS} others before them; "
            "check --device and --time, or train on these rows as records"
        )


def _named(given: Sequence[str], group: DeviceGroup) -> set[str]:
    places = map(group.schema.position, given)
    return {group.schema.names[place] for place in places if place is not None}


def _check_named(settings: StreamSettings, groups: list[DeviceGroup]) -> None:
    columns = [column for group in groups for column in group.schema.inputs]
    numbers = [column for column in columns if column.role is Role.MEASUREMENT]
    for option, given, fitting in (
        ("context", settings.context, columns),
        ("angle", settings.angle, numbers),
    ):
        known = dict.fromkeys(column.name for column in fitting)
        if unknown := [name for name in given if find_name(name, known) is None]:
            raise DataError(f"--{option} is {unknown[0]!r}; use one of {listing(known, 60)}")
    if any(len(_named(settings.context, g)) == len(g.schema.inputs) for g in groups):
        raise DataError("every column of a device is --context, which leaves nothing to watch")


def _trainable(groups: list[DeviceGroup]) -> list[DeviceGroup]:
    """A recording may hold a device that hardly spoke, which must not stop the others."""
    for group in groups:
        if (channels := len(channel_owners(group.schema))) > MAX_CHANNELS:
            raise DataError(
                f"the log has {channels:,} numbers and state values to a row, and a stream model "
                f"takes at most {MAX_CHANNELS:,}; leave some columns out with --ignore"
            )
    rows = {group.name: sum(map(_normal_rows, group.series)) for group in groups}
    if (most := max(rows.values())) < MIN_ROWS:
        raise DataError(
            f"the log is too short: it has {most} normal rows, and training needs {MIN_ROWS} "
            "(a few thousand to do well); record for longer"
        )
    for name, count in rows.items():
        if count < MIN_ROWS:
            logger.info("left out %r: it has %d rows, and training needs %d", name, count, MIN_ROWS)
    return [group for group in groups if rows[group.name] >= MIN_ROWS]


def _normal_rows(rows: Rows) -> int:
    return len(rows) if rows.labels is None else int(np.count_nonzero(~rows.labels))
