"""Reads the history, in chunks of many blocks. The gateway may be running meanwhile."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import attrgetter, itemgetter
from pathlib import Path

import numpy as np

from edgead.data.readings import Fields
from edgead.data.rows import Floats, Mask, decode_cell
from edgead.data.schema import Column, Role
from edgead.storage.history import FOLDER_NAME, SAMPLE
from edgead.storage.segments import DEVICE, PLACE, SERIAL, TIME, VALUES, Block, Entry, Segment

_CHUNK_BYTES, _BYTES_PER_BLOCK = 2e6, 500
_MOST_PLACES = 1 << 32

Row = tuple[str, float, Fields]
"""Its device, its time and its values."""


@dataclass(frozen=True)
class Selection:
    devices: Collection[str] = ()
    """Without any, all."""
    since: float = -math.inf
    until: float = math.inf
    thinned: bool = True
    """Whether to include the rows whose neighbours are gone. No model can use those."""


def read_history(state: Path, selection: Selection = Selection()) -> Iterator[Row]:
    """In the order of scoring."""
    for chunk in _chunks(state, selection):
        yield from _rows(_read(chunk, selection))


def latest_rows(state: Path, devices: Collection[str], most: int) -> dict[str, list[Row]]:
    """By device, at most so many of those that were not thinned."""
    found: dict[str, list[Row]] = defaultdict(list)
    for chunk in reversed(_chunks(state, Selection(devices))):
        if not (wanted := {name for name in devices if len(found[name]) < most}):
            break
        for row in reversed(_rows(_read(chunk, Selection(wanted, thinned=False)))):
            found[row[0]].append(row)
    return {name: rows[:most][::-1] for name, rows in found.items() if rows}


def survey(state: Path, selection: Selection) -> tuple[dict[str, Role], int]:
    """The columns of `read_history`, and how many rows it leaves out as thinned.

    A column that was ever a state counts as one.
    """
    roles: dict[str, Role] = {}
    left_out = 0
    for chunk in _chunks(state, selection):
        for block in _read(chunk, replace(selection, thinned=True)):
            thinned = 0 if selection.thinned else int(_is_thinned(block.table).sum())
            left_out += thinned
            for column in block.columns if thinned < len(block.table) else ():
                if roles.get(column.name) is not Role.STATE:
                    roles[column.name] = column.role
    return roles, left_out


def sampled_devices(state: Path) -> set[str]:
    """Those whose rows are kept whole, if the site is now too fast for all to be."""
    segments = Segment.all_in(state / FOLDER_NAME)
    recent = [each for each in segments if each.tier == SAMPLE and each.day >= segments[-1].day - 1]
    entries = chain.from_iterable(each.entries(-math.inf, math.inf) for each in recent[-2:])
    return {name for block in map(Entry.read, entries) if block for name in block.names}


def _chunks(state: Path, selection: Selection) -> list[list[Entry]]:
    """Of about one size, oldest first. The blocks of a batch stay together."""
    wanted = selection.since, selection.until, selection.devices
    segments = Segment.all_in(state / FOLDER_NAME)
    entries = sorted(chain.from_iterable(each.entries(*wanted) for each in segments))
    chunks: list[list[Entry]] = []
    size = math.inf
    for _, batch in groupby(entries, attrgetter("batch")):
        if size > _CHUNK_BYTES:
            chunks.append([])
            size = 0
        chunks[-1] += (own := list(batch))
        size += sum(each.length + _BYTES_PER_BLOCK for each in own)
    if size < _CHUNK_BYTES and len(chunks) > 1:  # a short one could not show what was thinned
        chunks[-2:] = [chunks[-2] + chunks[-1]]
    return chunks


def _read(chunk: list[Entry], selection: Selection) -> list[Block]:
    """A block for each set of columns. Its places give the order of all the chunk's rows."""
    by_columns: dict[tuple[Column, ...], list[tuple[int, Block]]] = defaultdict(list)
    for number, (_, batch) in enumerate(groupby(chunk, attrgetter("batch"))):
        for block in filter(None, map(Entry.read, batch)):
            by_columns[block.columns].append((number * _MOST_PLACES, block))
    return [_merged(blocks, selection) for blocks in by_columns.values()]


def _merged(blocks: Sequence[tuple[int, Block]], selection: Selection) -> Block:
    """Each block comes with what is to be added to its places."""
    table = np.concatenate([block.table for _, block in blocks])
    lengths = [len(block.table) for _, block in blocks]
    table[:, PLACE] += np.repeat([first for first, _ in blocks], lengths)
    listed = [name for _, block in blocks for name in block.names]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(listed))}
    starts = np.cumsum([0, *(len(block.names) for _, block in blocks[:-1])]).repeat(lengths)
    devices = np.array([numbers[name] for name in listed])[starts + table[:, DEVICE].astype(int)]
    table[:, DEVICE] = devices
    is_asked = np.array([not selection.devices or name in selection.devices for name in numbers])
    times = table[:, TIME]
    table = table[is_asked[devices] & (selection.since <= times) & (times <= selection.until)]
    table = table[np.unique(table[:, PLACE], return_index=True)[1]]  # a row may be in two tiers
    if not selection.thinned:
        table = table[~_is_thinned(table)]
    unseen = [(first + at, column, text) for first, b in blocks for at, column, text in b.unseen]
    return Block(0, blocks[0][1].columns, list(numbers), table, unseen)


def _is_thinned(table: Floats) -> Mask:
    """The rows that have lost a neighbour of their device, and kept none."""
    order = table[:, DEVICE].argsort(kind="stable")
    serials, is_same = table[order, SERIAL], np.diff(table[order, DEVICE]) == 0
    is_next = is_same & (np.diff(serials) == 1)
    is_apart = is_same & ~is_next & (serials[1:] > 0)  # a restart counts from 0 again
    has_kept, has_lost = np.zeros((2, len(table)), bool)
    for side in (order[:-1], order[1:]):
        has_kept[side] |= is_next
        has_lost[side] |= is_apart
    return has_lost & ~has_kept


def _rows(blocks: list[Block]) -> list[Row]:
    found: dict[float, Row] = {}
    for block in blocks:
        table, names = block.table, [column.name for column in block.columns]
        cells = zip(*map(_cells, block.columns, table[:, VALUES:].T), strict=True)
        devices = map(block.names.__getitem__, block.devices.tolist())
        values = (dict(zip(names, each, strict=True)) for each in cells)
        rows = zip(devices, block.times.tolist(), values, strict=True)
        found.update(zip(table[:, PLACE].tolist(), rows, strict=True))
        for place, column, text in block.unseen:
            if place in found:
                found[place][2][names[column]] = text
    return [row for _, row in sorted(found.items(), key=itemgetter(0))]


def _cells(column: Column, values: Floats) -> list[float | str | None]:
    if column.role is Role.STATE or not np.isfinite(values).all():
        return [decode_cell(column, value) for value in values.tolist()]
    return list(values.tolist())
