"""Reads sources for training: roles inferred, devices grouped, rows as a gateway sees them."""

import logging
import os
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from edgead.align.rhythm import Reports, learn_rhythm, learn_timing
from edgead.data import cells, zones
from edgead.data.errors import ConfigError, DataError
from edgead.data.marks import commonest
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.readings import Reading
from edgead.data.rows import Floats, Mask, Rows
from edgead.data.schema import Column, Role, Schema
from edgead.tables.alignment import Alignment, Placed, arrivals
from edgead.tables.chunk import TypedChunk, carried_forward
from edgead.tables.clashes import warn_of_clash
from edgead.tables.encoding import ChunkEncoder
from edgead.tables.infer.columns import read_column
from edgead.tables.infer.dates import TimeColumn
from edgead.tables.infer.names import is_time
from edgead.tables.infer.numerals import Numerals
from edgead.tables.infer.roles import given_roles, ignored_by_name
from edgead.tables.infer.totals import ends_in_totals
from edgead.tables.labels import CONFIRMED, OPEN, labels_of
from edgead.tables.reader import BATCH_ROWS, Reader
from edgead.tables.table import Cells, Chunk, as_cells, check_width, from_records, present

_SPARSE = 0.7
"""A wide table with a smaller share of its cells filled is a log of partial messages."""
ErrorValues = dict[str, list[float]]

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
    sources: Sequence[object],
    options: ReadOptions,
    labels: LabelOptions,
    roles: RoleOptions,
    timezone: str | None = None,
) -> list[DeviceGroup]:
    readers = [Reader(source, options, aside=_aside(labels)) for source in sources]
    clocks = [reader.time_column for reader in readers if reader.time_column]
    timezone = timezone or _site_zone(clocks)
    zones.changes(timezone)  # refuses what is not a zone
    for clock in clocks:
        clock.timezone = timezone
    logs = [
        log
        for reader, flags in zip(readers, _labels(readers, labels), strict=True)
        for log in _device_logs(reader, flags, options)
    ]
    keys = readers[0].series.devices if readers[0].table else []
    if len(keys) > (options.device is not None):
        logger.info(
            "devices are named by the column%s %s", "s" * (len(keys) > 1), cells.listing(keys)
        )
    given = _given_roles(roles, logs)
    groups, notes = [], dict[str, None]()
    for name, members in _grouped(logs, given).items():
        schema, errors = _schema(members, options, given, ordered=True)
        schema = msgspec.structs.replace(schema, timezone=timezone)
        notes.update(dict.fromkeys(_left_out(schema)))
        if schema.inputs:
            groups.append(group := _device_group(name, schema, members))
            group.series[:] = [_without_errors(rows, schema, errors) for rows in group.series]
    _report(notes, bool(groups), readers)
    return groups


def _site_zone(clocks: Sequence[TimeColumn]) -> str:
    zone = zones.of_site(next(filter(None, (clock.zone_hint() for clock in clocks)), None))
    if any(clock.contradicts(zone) for clock in clocks):
        logger.info("the log's times ignore summer time in %s, so they are read as UTC", zone)
        return "UTC"
    return zone


def read_records(
    sources: Sequence[object], options: ReadOptions, labels: LabelOptions, roles: RoleOptions
) -> tuple[Schema, Rows]:
    schema, _, to_learn = read_record_table(sources, options, labels, roles)
    return schema, to_learn


def read_record_table(
    sources: Sequence[object],
    options: ReadOptions,
    labels: LabelOptions,
    roles: RoleOptions,
    *,
    strict: bool = True,
) -> tuple[Schema, Rows, Rows]:
    """The schema, the rows as they are written, and the same without their error values.

    Text among numbers is an error only if `strict`.
    """
    readers = [Reader(source, options, clock=False, aside=_aside(labels)) for source in sources]
    logs = []
    for reader, flags in zip(readers, _labels(readers, labels), strict=True):
        chunk = TypedChunk.concatenate(list(reader.chunks()))
        if not reader.is_wide:
            messages = [reading.values for reading in reader.readings(chunk)]
            chunk = TypedChunk(chunk.rows, None, None, from_records(messages, reader.name))
        if ends_in_totals(chunk.columns):
            logger.info("%s: passed over the last row, which has the totals", reader.name)
            chunk, flags = chunk.take(slice(-1)), None if flags is None else flags[:-1]
        log = _typed_log("", reader, chunk, flags, chunk.columns, options)
        logs.append(replace(log, chunk=replace(chunk, columns=log.columns)))
    keys = tuple(filter(None, (options.time, options.device)))
    given = _given_roles(replace(roles, ignore=(*roles.ignore, *keys)), logs)
    schema, errors = _schema(logs, options, given, ordered=False, strict=strict)
    schema = msgspec.structs.replace(
        schema,
        time=(options.time,) if options.time else (),
        device=options.device,
    )
    _report(_left_out(schema), bool(schema.inputs), readers)
    parts, texts = list[Floats](), dict[tuple[int, int], str]()
    for log in logs:
        log.reader.require_columns(schema)
        part = ChunkEncoder(schema, log.reader.name, strict=strict).encode(log.chunk)
        start = sum(map(len, parts))
        texts |= {(start + row, column): text for (row, column), text in part.unseen.items()}
        parts.append(part.values)
    known = [log.labels for log in logs if log.labels is not None]
    rows = Rows(
        np.concatenate(parts), unseen=texts, labels=np.concatenate(known) if known else None
    )
    to_learn = replace(rows, values=rows.values.copy()) if any(errors.values()) else rows
    return schema, rows, _without_errors(to_learn, schema, errors)


def _aside(labels: LabelOptions) -> list[str]:
    return [CONFIRMED, OPEN] if labels.label is None else [labels.label]


def _labels(readers: Sequence[Reader], options: LabelOptions) -> Iterator[Mask | None]:
    """Among several sources, one without the label column is taken as all normal."""
    if not readers:
        raise ConfigError("there is nothing to train on; name at least one table")
    names = _aside(options)
    any_has = any(reader.table and any(map(reader.table.find, names)) for reader in readers)
    if options.label is None and not any_has:
        yield from (None for _ in readers)
        return
    for reader in readers:
        if (table := reader.table) and (own := [n for n in names if table.find(n) or not any_has]):
            yield np.any([labels_of(table, replace(options, label=name)) for name in own], axis=0)
        elif any_has:
            logger.info("%s has no column %r, so its rows count as normal", reader.name, names[0])
            yield np.zeros(sum(map(len, reader.chunks())), bool)
        else:
            raise DataError(f"{reader.name} is a recording, which has no labels; leave out --label")


def _device_logs(reader: Reader, labels: Mask | None, options: ReadOptions) -> Iterator[_Log]:
    whole = TypedChunk.concatenate(list(reader.ordered_chunks()))
    warn_of_clash(reader, whole)
    if whole.times is None:
        _warn_of_unread_time(reader.name, whole.columns)
    for device, rows in whole.by_device.items():
        chunk = whole if len(rows) == len(whole) else whole.take(rows)
        columns = chunk.columns if reader.is_wide else _by_name(reader, chunk)
        check_width(len(columns), reader.name)
        yield _typed_log(device, reader, chunk, labels, columns, options)


def _warn_of_unread_time(source: str, columns: Chunk) -> None:
    for name in filter(is_time, columns):
        if isinstance(cell := columns[name][0], str):
            logger.warning(
                "%s has no clock, as %.60r in column %r is not read as a time; "
                "write it like 2026-03-14 10:00:00+01:00",
                *(source, cell, name),
            )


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


def _in_batches(reader: Reader, chunk: TypedChunk) -> Iterator[tuple[TypedChunk, list[Reading]]]:
    """A reading takes many times the memory of its row, so few are kept at a time."""
    for start in range(0, len(chunk), BATCH_ROWS):
        batch = chunk.take(slice(start, start + BATCH_ROWS))
        yield batch, reader.readings(batch)


def _by_name(reader: Reader, chunk: TypedChunk) -> Chunk:
    values: dict[str, list[object]] = {}
    for _, readings in _in_batches(reader, chunk.take(chunk.in_time_order())):
        for reading in readings:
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
    logs: Sequence[_Log],
    options: ReadOptions,
    given: dict[str, Role],
    *,
    ordered: bool,
    strict: bool = True,
) -> tuple[Schema, ErrorValues]:
    series: dict[str, list[Cells]] = {}
    for log in logs:
        for name, column in log.columns.items():
            series.setdefault(_same_name(name, log, series), []).append(column)
    check_width(len(series), logs[0].reader.name)
    columns: list[Column] = []
    errors: ErrorValues = {}
    strict &= all(log.reader.is_wide for log in logs)
    for name, parts in series.items():
        mark = commonest(log.numerals.mark_of(name) for log in logs)
        found = read_column(
            name, parts, given.get(cells.fold(name)), options, mark, ordered=ordered, strict=strict
        )
        # A table of several kinds of device has blank columns that belong to the other kinds.
        if found.has_values or logs[0].chunk.devices is None:
            columns.append(found.column)
            errors[name] = found.errors
    first = logs[0].reader
    keys = first.series.devices if first.table else []
    schema = Schema(
        tuple(columns),
        time=first.layout.time,
        device=next(iter(keys), None),
        missing=tuple(options.missing),
        dates=first.dates,
        entity=first.layout.entity,
        value=first.layout.value,
        tags=tuple(keys[1:]),
        quality=tuple(first.quality.marks) if first.table else (),
    )
    return schema, errors


def _without_errors(rows: Rows, schema: Schema, errors: ErrorValues) -> Rows:
    """The model is not told of them, so they alert when they come again."""
    is_normal = True if rows.labels is None else ~rows.labels
    for index, name in enumerate(schema.names):
        if errors[name]:
            rows.values[np.isin(rows.values[:, index], errors[name]) & is_normal, index] = np.nan
    return rows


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
    reports = [_reports(log, own, schema) for log, own in zip(logs, times, strict=True)]
    schema = learn_rhythm(schema, reports)
    return DeviceGroup(name, schema, [rows for log in logs for rows in _aligned(log, schema)])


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


def _reports(log: _Log, times: Floats, schema: Schema) -> Reports:
    readings, inputs = array("q"), array("q")
    batches = (batch for _, batch in _in_batches(log.reader, log.chunk))
    for row, reading in enumerate(chain.from_iterable(batches)):
        for index in set(map(schema.position, reading.values)):
            if index is not None:
                readings.append(row)
                inputs.append(index)
    return Reports(times, np.array(readings, np.intp), np.array(inputs, np.intp))


def _aligned(log: _Log, schema: Schema) -> Iterator[Rows]:
    alignment = Alignment(0, schema, log.reader)
    for batch, readings in _in_batches(log.reader, log.chunk):
        for arrival in arrivals(batch, readings):
            alignment.push(*arrival)
    return (_series(log, placed) for placed in alignment.drain())


def _series(log: _Log, placed: Placed) -> Rows:
    labels = None if log.labels is None else placed.labels(log.labels)
    return replace(placed.rows, devices=log.device, labels=labels)
