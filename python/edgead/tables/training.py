"""Reads sources for training: roles inferred, devices grouped, rows as a gateway sees them."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from edgead.align.rhythm import learn_rhythm, learn_timing
from edgead.data import cells
from edgead.data.errors import ConfigError, DataError
from edgead.data.marks import commonest, thousands_of
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.readings import Reading
from edgead.data.rows import Mask, Rows
from edgead.data.schema import Column, Role, Schema
from edgead.tables.alignment import Alignment, Placed, arrivals
from edgead.tables.chunk import TypedChunk, carried_forward
from edgead.tables.infer.numerals import Numerals
from edgead.tables.infer.roles import Profile, given_roles, ignored_by_name, infer_column
from edgead.tables.labels import labels_of
from edgead.tables.reader import Reader
from edgead.tables.table import Cells, Chunk, as_cells, check_width, from_records, present

_SPARSE = 0.7
"""A wide table with a smaller share of its cells filled is a log of partial messages."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class DeviceGroup:
    """Devices that report the same columns, and so share an encoder."""

    name: str
    schema: Schema
    series: list[Rows]
    """One for each source and device, in time order."""


@dataclass(frozen=True)
class _Log:
    """What one device reported in one source."""

    device: str
    reader: Reader
    chunk: TypedChunk
    labels: Mask | None
    """For every row of the source."""
    columns: Chunk
    """Each column's values in order. Only in a wide table do they line up as rows."""
    numerals: Numerals

    def filled(self) -> list[str]:
        return [name for name, column in self.columns.items() if present(column).any()]


def read_streams(
    sources: Sequence[object], options: ReadOptions, labels: LabelOptions, roles: RoleOptions
) -> list[DeviceGroup]:
    readers = [Reader(source, options, aside=_aside(labels)) for source in sources]
    logs = [
        log
        for reader, flags in zip(readers, _labels(readers, labels), strict=True)
        for log in _device_logs(reader, flags, options)
    ]
    if (device := readers[0].layout.device) and options.device is None:
        logger.info("devices are named by the column %r", device)
    given = _given_roles(roles, logs)
    groups, notes = [], dict[str, None]()
    for name, members in _grouped(logs, given).items():
        schema = _schema(members, options, given, ordered=True)
        notes.update(dict.fromkeys(_left_out(schema)))
        if schema.inputs:
            groups.append(_device_group(name, schema, members))
    _report(notes, bool(groups), readers)
    return groups


def read_records(
    sources: Sequence[object], options: ReadOptions, labels: LabelOptions, roles: RoleOptions
) -> tuple[Schema, Rows]:
    readers = [Reader(source, options, clock=False, aside=_aside(labels)) for source in sources]
    logs = []
    for reader, flags in zip(readers, _labels(readers, labels), strict=True):
        chunk = TypedChunk.concatenate(list(reader.chunks()))
        if not reader.is_wide:
            messages = [reading.values for reading in reader.readings(chunk)]
            chunk = TypedChunk(chunk.rows, None, None, from_records(messages, reader.name))
        log = _typed_log("", reader, chunk, flags, chunk.columns, options)
        logs.append(replace(log, chunk=replace(chunk, columns=log.columns)))
    keys = tuple(filter(None, (options.time, options.device)))
    given = _given_roles(replace(roles, ignore=(*roles.ignore, *keys)), logs)
    schema = msgspec.structs.replace(
        _schema(logs, options, given, ordered=False),
        time=(options.time,) if options.time else (),
        device=options.device,
    )
    _report(_left_out(schema), bool(schema.inputs), readers)
    parts = [_encoded(log, schema).values for log in logs]
    known = [log.labels for log in logs if log.labels is not None]
    return schema, Rows(np.concatenate(parts), labels=np.concatenate(known) if known else None)


def _aside(labels: LabelOptions) -> list[str]:
    return [labels.label] if labels.label else []


def _labels(readers: Sequence[Reader], options: LabelOptions) -> Iterator[Mask | None]:
    """Among several sources, one without the label column is taken as all normal."""
    if not readers:
        raise ConfigError("there is nothing to train on; name at least one table")
    if (label := options.label) is None:
        yield from (None for _ in readers)
        return
    any_has = any(reader.table and reader.table.find(label) for reader in readers)
    for reader in readers:
        if reader.table and (reader.table.find(label) or not any_has):
            yield labels_of(reader.table, options)
        elif any_has:
            logger.info("%s has no column %r, so its rows count as normal", reader.name, label)
            yield np.zeros(sum(map(len, reader.chunks())), bool)
        else:
            raise DataError(f"{reader.name} is a recording, which has no labels; leave out --label")


def _device_logs(reader: Reader, labels: Mask | None, options: ReadOptions) -> Iterator[_Log]:
    whole = TypedChunk.concatenate(list(reader.ordered_chunks()))
    if reader.is_wide and whole.is_shuffled():
        whole = whole.take(whole.in_time_order())
    for device, rows in whole.by_device().items():
        chunk = whole if len(rows) == len(whole) else whole.take(rows)
        columns = chunk.columns if reader.is_wide else _by_name(reader.readings(chunk))
        check_width(len(columns), reader.name)
        yield _typed_log(device, reader, chunk, labels, columns, options)


def _typed_log(
    device: str,
    reader: Reader,
    chunk: TypedChunk,
    labels: Mask | None,
    columns: Chunk,
    options: ReadOptions,
) -> _Log:
    if reader.table is not None:
        return _Log(device, reader, chunk, labels, columns, reader.numerals)
    numerals = Numerals(columns, reader.name, options)  # a recording keeps numbers as they came
    columns = {name: numerals.read(name, column) for name, column in columns.items()}
    return _Log(device, reader, chunk, labels, columns, numerals)


def _by_name(readings: Iterable[Reading]) -> Chunk:
    values: dict[str, list[object]] = {}
    for reading in sorted(readings, key=lambda reading: reading.time or 0.0):
        for name, value in reading.values.items():
            values.setdefault(name, []).append(value)
    return {name: as_cells(column) for name, column in values.items()}


def _given_roles(options: RoleOptions, logs: Sequence[_Log]) -> dict[str, Role]:
    given = given_roles(options)
    names = dict.fromkeys(name for log in logs for name in log.columns)
    # To ignore a column that is no input anyway, such as the time, is no mistake.
    others = {name for log in logs if log.reader.table for name in log.reader.table.head}
    if unknown := given.keys() - set(map(cells.fold, [*names, *others])):
        raise DataError(
            f"there is no column {min(unknown)!r} to give a role to; "
            f"the columns are {cells.listing(names, 60)}"
        )
    return given


def _grouped(logs: Sequence[_Log], given: dict[str, Role]) -> dict[str, list[_Log]]:
    """The logs of each group, by its name."""

    def inputs(log: _Log) -> frozenset[str]:
        roles = ((name, given.get(cells.fold(name))) for name in log.filled())
        return frozenset(
            cells.fold(name)
            for name, role in roles
            if role is not Role.IGNORED and (role or not ignored_by_name(name))
        )

    # A device keeps its group from file to file, though a sensor may be out in one of them.
    devices: dict[str, list[tuple[set[str], list[_Log]]]] = {}
    for log in logs:
        own, kinds = inputs(log), devices.setdefault(log.device, [])
        for columns, members in kinds:
            if log.chunk.devices is not None or 2 * len(own & columns) >= len(own | columns):
                columns.update(own)
                members.append(log)
                break
        else:
            kinds.append((set(own), [log]))
    groups: dict[frozenset[str], list[_Log]] = {}
    for kinds in devices.values():
        for columns, members in kinds:
            groups.setdefault(frozenset(columns), []).extend(members)
    named: dict[str, list[_Log]] = {}
    for members in groups.values():
        name = _group_name(members, len(groups))
        named[f"{name} {len(named) + 1}" if name in named else name] = members
    return named


def _group_name(logs: Sequence[_Log], groups: int) -> str:
    if logs[0].chunk.devices is None and groups > 1:
        return Path(logs[0].reader.name).name.partition(".")[0]
    devices = list(dict.fromkeys(log.device for log in logs))
    shared = os.path.commonprefix(devices)  # noqa: RUF071  (names, not paths)
    shared = shared.rstrip("0123456789").strip(" -_./")
    return shared if len(devices) > 1 and len(shared) > 2 else devices[0]


def _schema(
    logs: Sequence[_Log], options: ReadOptions, given: dict[str, Role], *, ordered: bool
) -> Schema:
    series: dict[str, list[Cells]] = {}
    for log in logs:
        for name, column in log.columns.items():
            series.setdefault(_same_name(name, log, series), []).append(column)
    check_width(len(series), logs[0].reader.name)
    columns: list[Column] = []
    for name, parts in series.items():
        profile = Profile(name, parts, options.missing)
        role, strict = given.get(cells.fold(name)), all(log.reader.is_wide for log in logs)
        # A table of several kinds of device has blank columns that belong to the other kinds.
        if profile.cells or logs[0].chunk.devices is None:
            inferred = infer_column(profile, role, ordered=ordered, strict=strict)
            mark = commonest(log.numerals.mark_of(name) for log in logs)
            thousands = thousands_of(mark, np.abs(profile.numbers).max(initial=0))
            columns.append(msgspec.structs.replace(inferred, thousands=thousands))
    first = logs[0].reader
    return Schema(
        tuple(columns),
        time=first.layout.time,
        device=first.layout.device,
        missing=tuple(options.missing),
        dates=first.dates,
        entity=first.layout.entity,
        value=first.layout.value,
    )


def _same_name(name: str, log: _Log, known: dict[str, list[Cells]]) -> str:
    """How another source spelled this column. In one wide table, T and t are two columns."""
    if name in known:
        return name
    folded = cells.fold(name)
    others = (other for other in known if other not in log.columns or not log.reader.is_wide)
    return next((other for other in others if cells.fold(other) == folded), name)


def _left_out(schema: Schema) -> list[str]:
    return [f"{c.name!r} ({c.reason})" for c in schema.columns if c.role is Role.IGNORED]


def _report(left_out: Iterable[str], has_inputs: bool, readers: Sequence[Reader]) -> None:
    note = ", ".join(left_out)
    if not has_inputs:
        raise DataError(
            f"{readers[0].name} has no column to learn from; left out: {note or 'all are blank'}. "
            "Check its separator, or keep a column with --measurement or --state"
        )
    if note:
        logger.info("left out: %s", note)


def _device_group(name: str, schema: Schema, logs: Sequence[_Log]) -> DeviceGroup:
    times = [carried_forward(log.chunk.times) for log in logs if log.chunk.times is not None]
    times = [part for part in times if np.isfinite(part).all()]
    if 0 < len(times) < len(logs):
        raise DataError(
            "some tables or devices have times and some have none; add the missing ones"
        )
    if not times or all(_has_whole_rows(log, schema) for log in logs):
        schema = msgspec.structs.replace(schema, timing=learn_timing(times) if times else None)
        return DeviceGroup(name, schema, [_encoded(log, schema) for log in logs])
    messages = [log.reader.readings(log.chunk) for log in logs]
    carried = [_carried(readings, schema) for readings in messages]
    schema = learn_rhythm(schema, list(zip(times, carried, strict=True)))
    series = [_aligned(log, readings, schema) for log, readings in zip(logs, messages, strict=True)]
    return DeviceGroup(name, schema, [rows for each in series for rows in each])


def _has_whole_rows(log: _Log, schema: Schema) -> bool:
    if not log.reader.is_wide:
        return False
    inputs = (column for name, column in log.columns.items() if schema.position(name) is not None)
    shares = [share for column in inputs if (share := present(column).mean())]
    return not shares or bool(np.mean(shares) >= _SPARSE)


def _encoded(log: _Log, schema: Schema) -> Rows:
    log.reader.require_columns(schema)
    placed = Alignment(0, schema, log.reader).take_wide(replace(log.chunk, devices=None))
    return _series(log, next(placed))


def _carried(readings: Sequence[Reading], schema: Schema) -> Mask:
    carried = np.zeros((len(readings), len(schema.inputs)), bool)
    for row, reading in enumerate(readings):
        for name in reading.values:
            if (index := schema.position(name)) is not None:
                carried[row, index] = True
    return carried


def _aligned(log: _Log, readings: Sequence[Reading], schema: Schema) -> Iterator[Rows]:
    alignment = Alignment(0, schema, log.reader)
    for arrival in arrivals(log.chunk, readings):
        alignment.push(*arrival)
    return (_series(log, placed) for placed in alignment.drain())


def _series(log: _Log, placed: Placed) -> Rows:
    labels = None if log.labels is None else placed.labels(log.labels)
    return replace(placed.rows, devices=log.device, labels=labels)
