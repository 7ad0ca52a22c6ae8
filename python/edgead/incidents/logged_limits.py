"""The alerts that fixed limits would have raised for a log."""

import heapq
import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from edgead.data.cells import fold
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.data.results import WARMING
from edgead.data.rows import Indices
from edgead.data.schema import Column, Role, Schema
from edgead.incidents.limits import Limits
from edgead.incidents.log import GATEWAY, ScoredLog
from edgead.incidents.register import Event, Register
from edgead.incidents.rules import Limit
from edgead.tables.alignment import Arrival, arrivals
from edgead.tables.reader import Reader

logger = logging.getLogger(__name__)


def limit_events(log: ScoredLog, table: object, options: ReadOptions) -> list[Event]:
    """`log` is of the same table. It has the rules, and numbers each device's rows."""
    if not log.rules.alarms:
        return []
    register = Register(GATEWAY, log.watched(), ())
    limits, latest, lines = Limits(register, log.rules.alarms), -math.inf, dict[str, int]()

    def catch_up(name: str) -> None:
        if device := register.devices.get(name):
            rows = log.series[name]
            device.rows = _rows_before(log, rows, lines[name]) if name in lines else len(rows)
            before = rows[: device.rows][-1:]
            device.status = log.results.statuses.item(before[0]) if len(before) else WARMING

    limits.catch_up = catch_up
    for reading, now, (line,) in _arrivals(log, table, options):
        time = reading.time if now is None else now
        group, lines[reading.device] = log.groups.get(reading.device), line
        limits.hear(reading, now, time or 0.0, group.schema if group else None)
        latest = max(latest, time or latest)
    lines.clear()
    limits.sweep(latest)
    for words in limits.describe_unmatched():
        logger.warning("%s", words)
    return register.events


def _rows_before(log: ScoredLog, rows: Indices, line: int) -> int:
    """How many of a device's `rows` came before a line of the table, which may be in none."""
    if (owner := log.owners[line]) >= 0:
        return int(rows.searchsorted(owner))
    return int(np.count_nonzero(log.results.rows[rows] < line))


def _arrivals(log: ScoredLog, table: object, options: ReadOptions) -> Iterator[Arrival]:
    limits = log.rules.alarms
    schemas = [_widened(each, limits) for each in {g.schema: None for g in log.groups.values()}]
    reader, wanted = Reader(table, options, schemas), {limit.folded for limit in limits}
    for chunk in reader.ordered_chunks():
        if chunk.times is None and any(limit.seconds for limit in limits):
            raise DataError(f"{reader.name} has no times, which an alarm with `for` needs")
        if reader.is_wide:
            columns = {name: each for name, each in chunk.columns.items() if fold(name) in wanted}
            chunk = replace(chunk, columns=columns)
        yield from arrivals(chunk, reader.readings(chunk))


def _widened(schema: Schema, limits: Sequence[Limit]) -> Schema:
    """A reader passes over the columns that are no inputs."""
    others = {each.folded: each.column for each in limits if schema.position(each.column) is None}
    kept = [column for column in schema.columns if fold(column.name) not in others]
    added = [Column(name, Role.MEASUREMENT) for name in others.values()]
    return msgspec.structs.replace(schema, columns=(*kept, *added))


def with_limits(learned: list[Event], limits: list[Event]) -> list[Event]:
    """In the order of publishing."""
    has_clock = all(event.alert.time for event in (*learned, *limits))

    def place(event: Event) -> float:
        return time.timestamp() if has_clock and (time := event.alert.time) else event.alert.row

    return list(heapq.merge(sorted(limits, key=place), learned, key=place))
