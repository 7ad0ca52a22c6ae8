"""Which further columns tell a table's series apart, and the names that come of them.

An export often lists one series after another, so its first rows do not show its tags. Where a
table has columns that might be tags, all of it is read once to see.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from edgead.data import cells
from edgead.data.rows import DEFAULT_DEVICE, Floats, Indices
from edgead.data.schema import Schema
from edgead.tables.infer import names
from edgead.tables.infer.dates import TimeColumn
from edgead.tables.infer.layout import Layout
from edgead.tables.table import Cells, Chunk, Table, distinct, size

_ROWS_PER_VALUE = 3
_TAKES_TURNS, _TAG_TAKES_TURNS = 0.45, 0.05
"""The share of a sensor's readings at which a column changes, if it names concurrent series."""


@dataclass(frozen=True)
class _Coded:
    codes: Indices
    texts: list[str]


class Series:
    """Names each row's device and, in a long table, its field."""

    def __init__(
        self, table: Table, layout: Layout, time: TimeColumn | None, schemas: Sequence[Schema]
    ) -> None:
        self._layout = layout
        self._knows: Callable[[str], bool] = lambda name: any(
            schema.position(name) is not None for schema in schemas
        )
        trained = (table.find(name) for schema in schemas for name in schema.tags)
        self.devices = list(dict.fromkeys(filter(None, (layout.device, *trained))))
        """The columns whose values, joined, name the device."""
        self._kinds = layout.kinds
        self._clashing: dict[str, list[str]] = {}
        """For a name that several series of one device share, the columns that differ."""
        self._fields: dict[tuple[str, ...], str] = {}
        tags = [name for name in layout.spare if name not in self.devices]
        if time and (tags or self._kinds):
            self._survey(table, time, tags)

    @property
    def columns(self) -> list[str]:
        return [*self.devices, *filter(None, [self._layout.entity]), *self._kinds]

    def devices_of(self, chunk: Chunk) -> Cells | None:
        if not self.devices:
            return None
        keys, codes = _combinations(chunk, self.devices)
        return np.array(["/".join(filter(None, k)) or DEFAULT_DEVICE for k in keys], object)[codes]

    def fields_of(self, chunk: Chunk) -> Cells:
        assert self._layout.entity is not None
        keys, codes = _combinations(chunk, [self._layout.entity, *self._kinds])
        for key in keys:
            if key not in self._fields:
                self._fields[key] = self._field(*key)
        return np.array([self._fields[key] for key in keys], object)[codes]

    def _field(self, entity: str, *kinds: str) -> str:
        """The name that the model knows, or else the shortest that no other series has."""
        short, by_column = _short(entity, kinds), dict(zip(self._kinds, kinds, strict=True))

        def full(columns: Sequence[str]) -> str:
            parts = {n: text for n in columns if (text := by_column[n]) not in ("", "value", short)}
            before = [text for name, text in parts.items() if names.is_measurement(name)]
            after = [text for name, text in parts.items() if not names.is_measurement(name)]
            return ".".join([*before, short, *after])

        own = full(self._clashing.get(short, ()))
        others = [full(self._kinds), *(full([name]) for name in self._kinds)]
        choices = [own] * (own != short) + [name for name in others if name != short]
        return next(filter(self._knows, [*choices, own, entity if own == short else own]), own)

    def _survey(self, table: Table, time: TimeColumn, tags: list[str]) -> None:
        entity = self._layout.entity
        times, coded = _read(table, time, [*self.columns, *tags])
        rows = len(times)
        devices = _joint([coded[name].codes for name in self.devices], rows)
        fields = _joint([coded[name].codes for name in (entity, *self._kinds) if name], rows)
        for name in sorted(tags, key=lambda name: not names.is_place(name)):
            series = _joint([devices, fields], rows)
            if self._is_tag(name, coded[name], series, times):
                self.devices.append(name)
                devices = _joint([devices, coded[name].codes], rows)
        if entity and self._kinds:
            found = defaultdict(list)
            for row in np.unique(_joint([devices, fields], rows), return_index=True)[1].tolist():
                first, *kinds = (
                    coded[n].texts[coded[n].codes[row]] for n in (entity, *self._kinds)
                )
                found[devices[row], _short(first, kinds)].append(kinds)
            for (_, short), rivals in found.items():
                for name, texts in zip(self._kinds, zip(*rivals, strict=True), strict=True):
                    # A blank is that of a failed reading. Case counts only in a unit: mW, MW.
                    known = self._clashing.setdefault(short, [])
                    keys = set(texts if names.is_unit(name) else map(cells.state_key, texts))
                    if len(keys - {"", None}) > 1 and name not in known:
                        known.append(name)

    def _is_tag(self, name: str, column: _Coded, series: Indices, times: Floats) -> bool:
        """Whether a column splits what would be one series into several."""
        order = np.lexsort((times, series))
        is_same = np.diff(series[order]) == 0
        changes = (np.diff(column.codes[order]) != 0) & is_same
        if not changes.any() or len(column.texts) * _ROWS_PER_VALUE > len(times):
            return False
        is_tag = self._layout.has_tags or names.is_place(name)
        if is_tag and self._layout.entity and not names.is_passing(name):
            return True
        share = changes.sum() / is_same.sum()
        if is_tag:
            return bool(share >= _TAG_TAKES_TURNS)
        at_once = changes & (np.diff(times[order]) == 0)
        if at_once.sum() >= _TAG_TAKES_TURNS * is_same.sum():
            return True
        return bool(share >= _TAKES_TURNS) and not names.is_passing(name)


def _short(entity: str, kinds: Sequence[str]) -> str:
    """A field that is just `value` takes its measurement's name, as in line protocol."""
    return next((text for text in (entity, *kinds) if text not in ("", "value")), entity)


def _texts(chunk: Chunk, name: str) -> _Coded:
    values, codes = distinct(chunk[name] if name in chunk else np.full(size(chunk), None))
    spelled = (value if isinstance(value, str | int) else cells.state(value) for value in values)
    return _Coded(codes, ["" if cells.is_missing(t) else cells.tidy(str(t)) for t in spelled])


def _combinations(chunk: Chunk, columns: Sequence[str]) -> tuple[list[tuple[str, ...]], Indices]:
    """The different texts that those columns hold together, and each row's index among them."""
    coded = [_texts(chunk, name) for name in columns]
    if len(coded) == 1:
        return [(text,) for text in coded[0].texts], coded[0].codes
    codes = _joint([each.codes for each in coded], size(chunk))
    firsts = np.unique(codes, return_index=True)[1].tolist()
    return [tuple(each.texts[each.codes[row]] for each in coded) for row in firsts], codes


def _joint(columns: Sequence[Indices], rows: int) -> Indices:
    joint = np.zeros(rows, np.intp)
    for codes in columns:
        joint = np.unique(joint * (codes.max() + 1) + codes, return_inverse=True)[1]
    return joint


def _read(table: Table, time: TimeColumn, columns: list[str]) -> tuple[Floats, dict[str, _Coded]]:
    indices: dict[str, dict[str, int]] = {name: {} for name in columns}
    parts: dict[str, list[Indices]] = {name: [] for name in columns}
    times = []
    for chunk in table.chunks([*columns, *time.text_columns]):
        times.append(time.read(chunk, 0, strict=False))
        for name, index in indices.items():
            own = _texts(chunk, name)
            numbers = [index.setdefault(text, len(index)) for text in own.texts]
            parts[name].append(np.array(numbers)[own.codes])
    coded = {name: _Coded(np.concatenate(parts[name]), list(indices[name])) for name in indices}
    return np.concatenate(times), coded
