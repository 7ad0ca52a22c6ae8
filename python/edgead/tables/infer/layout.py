"""Which columns say when, where and what, as opposed to holding values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from edgead.data import cells
from edgead.data.errors import ConfigError, DataError
from edgead.data.options import ReadOptions
from edgead.data.schema import Schema
from edgead.tables.infer import names
from edgead.tables.infer.dates import counts_dates, holds_clock_times, holds_dates, holds_whole_days
from edgead.tables.table import Cells, Chunk, Table, distinct, is_numeric, present


@dataclass(frozen=True)
class Layout:
    time: tuple[str, ...] = ()
    """The time column, or the date and time columns."""
    device: str | None = None
    entity: str | None = None
    value: str | None = None
    """With `entity`, in a long table: each row is one reading of one sensor."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.time, *filter(None, (self.device, self.entity, self.value)))


def find_layout(
    table: Table, options: ReadOptions, schemas: Sequence[Schema], taken: Callable[[str], bool]
) -> Layout:
    """By the options, else as in training, else by the contents of the columns not `taken`."""
    free = {name: column for name, column in table.head.items() if not taken(name)}
    device = _named(table, options.device, "--device", (schema.device for schema in schemas))
    time = _named(table, options.time, "--time", (next(iter(s.time), None) for s in schemas))
    times = _time_columns(time, free)
    free = {name: column for name, column in free.items() if name not in (*times, device)}
    if not times and (options.entity or options.value):
        raise DataError(f"{table.name} has no time column, which a long table needs; pass --time")
    # A table that has a model's inputs as columns is wide.
    is_wide = any(schema.position(name) is not None for schema in schemas for name in table.head)
    may_be_long = bool(times) and not is_wide
    entity, value = _long_columns(table, options, schemas, free if may_be_long else {})
    free = {name: column for name, column in free.items() if name not in (entity, value)}
    keys = [table.head[name] for name in (*times, entity) if times and name in table.head]
    return Layout(times, device or _device_column(free, keys), entity, value)


def _named(table: Table, given: str | None, flag: str, usual: Iterable[str | None]) -> str | None:
    if given is not None:
        return table.require(given, flag)
    return next(filter(None, (table.find(name) for name in usual if name)), None)


def _time_columns(chosen: str | None, free: Chunk) -> tuple[str, ...]:
    if chosen is None:
        dated = [
            name
            for name, column in free.items()
            if holds_dates(column) or (names.is_time(name) and counts_dates(name, column))
        ]
        if not dated:
            return ()
        chosen = min(dated, key=lambda n: (holds_whole_days(free[n]), not names.is_time(n)))
    if chosen not in free:
        return (chosen,)
    days = [
        name for name, column in free.items() if holds_dates(column) and holds_whole_days(column)
    ]
    clocks = [name for name, column in free.items() if days and holds_clock_times(column)]
    if chosen in days and clocks:
        return chosen, clocks[0]
    return (days[0], chosen) if chosen in clocks else (chosen,)


def _long_columns(
    table: Table, options: ReadOptions, schemas: Sequence[Schema], free: Chunk
) -> tuple[str | None, str | None]:
    for schema in schemas if free and not (options.entity or options.value) else ():
        if schema.entity in free and schema.value in free:
            return schema.entity, schema.value
    entities = [name for name in free if names.is_entity(name)]
    values = sorted(filter(names.is_value, free), key=lambda name: "state" in cells.fold(name))
    # InfluxDB has a measurement and a field; the column with more names is the sensor.
    entities.sort(key=lambda name: -len(distinct(free[name])[0]))
    entity = _named(table, options.entity, "--entity", entities)
    value = _named(table, options.value, "--value", values)
    if options.entity or options.value:
        if not (entity and value):
            raise ConfigError("a long table has two columns to name; pass --entity and --value")
        return entity, value
    others = (name for name in free if name not in (entity, value))
    if entity and value and not any(_varies_as_a_reading(name, free) for name in others):
        return entity, value
    return None, None


def _varies_as_a_reading(name: str, free: Chunk) -> bool:
    if names.is_identifier(name) or names.is_device(name) or names.is_label(name):
        return False
    values = [value for value in distinct(free[name])[0] if not cells.is_missing(value)]
    return len(values) > 3 and all(cells.number(value) is not None for value in values)


def _device_column(free: Chunk, keys: list[Cells]) -> str | None:
    """The column named like a device, or the one that tells apart rows of the same time."""
    for name in filter(names.is_device, free):
        numbers = (cells.number(value) for value in distinct(free[name])[0])
        if present(free[name]).any() and not any(n and n % 1 > 0 for n in numbers):
            return name
    codes = [distinct(column)[1].tolist() for column in keys]
    others = (distinct(column)[1].tolist() for column in free.values())
    rows = len(set(zip(*codes, *others, strict=True)))  # a row that is repeated counts once
    if not codes or len(set(zip(*codes, strict=True))) > 0.6 * rows:
        return None
    for name, column in free.items():
        values, own = distinct(column)
        is_name = not is_numeric(column) and cells.number(values[0]) is None
        repeats = 2 * len(values) <= len(own)
        is_key = len(set(zip(*codes, own.tolist(), strict=True))) > 0.98 * rows
        if (is_name or names.is_identifier(name) or names.is_entity(name)) and repeats and is_key:
            return name
    return None
