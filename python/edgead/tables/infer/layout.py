"""Which columns say when, where and what, as opposed to holding values."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse, islice, takewhile

from edgead.data import cells, units
from edgead.data.date_parts import part_of
from edgead.data.errors import ConfigError, DataError
from edgead.data.options import ReadOptions
from edgead.data.schema import Schema
from edgead.tables.infer import names
from edgead.tables.infer.dates import counts_dates, holds_clock_times, holds_dates, holds_whole_days
from edgead.tables.infer.quality import long_quality, wide_quality
from edgead.tables.table import Cells, Chunk, Table, distinct, is_numeric, present

_LARGEST = {"year": 2200, "month": 12, "day": 366, "yearday": 366}
_LARGEST |= {"hour": 24, "minute": 59, "second": 60}


@dataclass(frozen=True)
class Layout:
    time: tuple[str, ...] = ()
    """The time column, or those that hold its parts."""
    device: str | None = None
    entity: str | None = None
    value: str | None = None
    """With `entity`, in a long table: each row is one reading of one sensor."""
    stand_ins: tuple[str, ...] = ()
    """Columns that hold the reading where `value` is blank, as a historian's for text does."""
    attributes: tuple[str, ...] = ()
    """Columns with further values of each row's entity."""
    quality: Mapping[str, str] = field(default_factory=dict)
    """For each column of quality marks, the one that it judges."""
    spare: tuple[str, ...] = ()
    """Columns that may yet turn out to tell devices apart."""
    kinds: tuple[str, ...] = ()
    """Columns that tell apart the fields of a device: a measurement, or a unit."""
    bookkeeping: tuple[str, ...] = ()

    @property
    def has_tags(self) -> bool:
        """Whether the table is InfluxDB's, where every spare column is a tag."""
        return bool(self.bookkeeping)

    @property
    def columns(self) -> tuple[str, ...]:
        named = filter(None, (self.device, self.entity, self.value))
        return (*self.time, *named, *self.quality, *self.bookkeeping)


def find_layout(
    table: Table, options: ReadOptions, schemas: Sequence[Schema], taken: Callable[[str], bool]
) -> Layout:
    """By the options, else as in training, else by the contents of the columns not `taken`."""
    head = table.head
    is_influx = "_time" in head and not {"table", "_field", "_measurement"}.isdisjoint(head)
    bookkeeping = names.INFLUX_BOOKKEEPING if is_influx else ()
    free = {name: column for name, column in head.items() if not taken(name)}
    free = _without(free, *bookkeeping)
    device = _named(table, options.device, "--device", (schema.device for schema in schemas))
    time = _named(table, options.time, "--time", (next(iter(s.time), None) for s in schemas))
    times = _time_columns(time, free)
    free = _without(free, *times, device)
    if not times and (options.entity or options.value):
        raise DataError(f"{table.name} has no time column, which a long table needs; pass --time")
    # A table that has a model's inputs as columns is wide.
    is_wide = any(schema.position(name) is not None for schema in schemas for name in head)
    may_be_long = bool(times) and not is_wide
    entity, value = _long_columns(table, options, schemas, free if may_be_long else {})
    if value:
        quality = dict.fromkeys(long_quality(free), value)
    else:
        quality = wide_quality(free, _without(head, *times, device, *bookkeeping))
    for mark in (mark for schema in schemas for mark in schema.quality):
        if (marks := table.find(mark.column)) and (judged := table.find(mark.judges)):
            quality[marks] = judged
    free = _without(free, entity, value, *quality)
    stand_ins = tuple(_stand_ins(free, head[value])) if value in head else ()
    free = _without(free, *stand_ins)
    kinds = tuple(name for name, column in free.items() if entity and _is_kind(name, column))
    keys = [head[name] for name in (*times, entity, *kinds) if times and name in head]
    free = _without(free, *kinds)
    is_listed = _is_home_assistant(entity, value) or (is_influx and entity is not None)
    device = device or _device_column(free, [] if is_listed else keys)
    free = {
        name: column
        for name, column in _without(free, device).items()
        if times and _may_vary(name, column)
    }
    attributes: list[str] = []
    spare: list[str] = []
    if _is_home_assistant(entity, value):
        attributes = list(filterfalse(names.is_entity_setting, free))
    elif is_listed:  # a later block may have tags of its own
        spare = [*free, *(name for name in table.names() if name not in head and not taken(name))]
    else:
        spare = [name for name in free if _may_be_tag(name, free[name], bool(entity), is_influx)]
    return Layout(
        times,
        device,
        entity,
        value,
        stand_ins=stand_ins,
        attributes=tuple(attributes),
        quality=quality,
        spare=tuple(spare),
        kinds=kinds,
        bookkeeping=bookkeeping,
    )


def _is_kind(name: str, column: Cells) -> bool:
    """A `unit` may be a pump as well as a °C."""
    if names.is_unit(name):
        return not names.is_place(name) or any(units.is_unit(str(v)) for v in distinct(column)[0])
    return names.is_measurement(name) or name == "_field"


def _without(columns: Chunk, *left_out: str | None) -> Chunk:
    return {name: column for name, column in columns.items() if name not in left_out}


def _is_home_assistant(entity: str | None, value: str | None) -> bool:
    return [names.words(name or "") for name in (entity, value)] == [["entity", "id"], ["state"]]


def _may_vary(name: str, column: Cells) -> bool:
    return not (names.is_time(name) or names.is_label(name) or holds_dates(column))


def _may_be_tag(name: str, column: Cells, is_long: bool, is_influx: bool) -> bool:
    """Most of a wide table's words are states, and not worth reading it twice for."""
    if not (is_long or is_influx or names.is_place(name)):
        return False
    numbers = [cells.number(value) for value in distinct(column)[0]]
    is_number_a_name = names.is_place(name) or (is_long and names.is_identifier(name))
    is_whole = not any(number and number % 1 > 0 for number in numbers)
    return None in numbers or (is_number_a_name and is_whole and (is_long or len(numbers) == 1))


def _stand_ins(free: Chunk, values: Cells) -> Iterator[str]:
    """Columns named like the value, that repeat it wherever both are filled."""
    for name, column in free.items():
        if name.lower().endswith("value") or "value" in names.words(name):
            both = present(column) & present(values)
            if all(map(_agree, column[both].tolist(), values[both].tolist())):
                yield name


def _agree(first: object, second: object) -> bool:
    """A number that is kept as text may be rounded."""
    one, other = cells.number(first), cells.number(second)
    return (
        first == second if one is None or other is None else math.isclose(one, other, rel_tol=1e-4)
    )


def _named(table: Table, given: str | None, flag: str, usual: Iterable[str | None]) -> str | None:
    if given is not None:
        return table.require(given, flag)
    return next(filter(None, (table.find(name) for name in usual if name)), None)


def _time_columns(chosen: str | None, free: Chunk) -> tuple[str, ...]:
    parts = _date_parts(free)
    clocks = (name for name, column in free.items() if holds_clock_times(column))
    if chosen is None:
        dated = [
            name
            for name, column in free.items()
            if holds_dates(column) or (names.is_time(name) and counts_dates(name, column))
        ]
        if dated:
            chosen = min(dated, key=lambda n: (holds_whole_days(free[n]), not names.is_time(n)))
    hours = tuple(takewhile(bool, (parts.get(part, "") for part in ("hour", "minute", "second"))))
    if "day" in parts and any((cells.number(day) or 0) > 31 for day in free[parts["day"]]):
        parts.setdefault("yearday", parts["day"])
    for form in ("year", "month", "day"), ("year", "yearday"):
        date = tuple(parts.get(part, "") for part in form)
        if all(date) and chosen in (None, *date):
            return (*date, *(hours or islice(clocks, 1)))
    if chosen is None or chosen not in free:
        return () if chosen is None else (chosen,)
    days = [
        name for name, column in free.items() if holds_dates(column) and holds_whole_days(column)
    ]
    found = list(clocks) if days else []
    if chosen in days:
        return (chosen, *(found[:1] or hours))
    return (days[0], chosen) if chosen in found else (chosen,)


def _date_parts(free: Chunk) -> dict[str, str]:
    """By the part of a time, the column that is named for it and whose values fit."""
    parts: dict[str, str] = {}
    for name, column in free.items():
        if (part := part_of(name)) is not None:
            values = [value for value in distinct(column)[0] if not cells.is_missing(value)]
            fitting = sum(_fits(part, value) for value in values)
            if values and fitting >= 0.9 * len(values):
                parts.setdefault(part, name)
    return parts


def _fits(part: str, value: object) -> bool:
    if (number := cells.number(value)) is None:
        return part == "month" and str(value).strip().isalpha()
    return 0 <= number <= _LARGEST[part] and (number % 1 == 0 or part == "second")


def _long_columns(
    table: Table, options: ReadOptions, schemas: Sequence[Schema], free: Chunk
) -> tuple[str | None, str | None]:
    for schema in schemas if free and not (options.entity or options.value) else ():
        if schema.entity in free and schema.value in free:
            return schema.entity, schema.value
    entities = [name for name in free if names.is_entity(name)]
    values = sorted(filter(names.is_value, free), key=lambda name: "state" in cells.fold(name))
    entities.sort(
        key=lambda name: (
            names.is_measurement(name),
            -len(distinct(free[name])[0]),
            names.is_instrument(name),
        )
    )
    if is_influx := {"_field", "_value"} <= free.keys():
        # A tag names the sensor where the field does not, as in what Home Assistant writes.
        tags = [name for name in entities if not name.startswith("_")]
        is_plain = free["_field"][0] == "value"
        entities = ["entity_id"] if "entity_id" in free else [*tags * is_plain, "_field"]
        values = ["_value"]
    entity = _named(table, options.entity, "--entity", entities)
    value = _named(table, options.value, "--value", values)
    if options.entity or options.value:
        if not (entity and value):
            raise ConfigError("a long table has two columns to name; pass --entity and --value")
        return entity, value
    if not (entity and value):
        return None, None
    others = _without(free, entity, value, *long_quality(free))
    others = _without(others, *_stand_ins(others, free[value]))
    is_known = is_influx or _is_home_assistant(entity, value)
    if is_known or not any(_varies_as_a_reading(name, free) for name in others):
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
