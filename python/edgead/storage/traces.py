"""One device's rows from the history, for a chart: as many as a bounded effort gives.

The coarsest tier is read first, then all rows round alerts, and then finer tiers for as long as
the effort allows.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from edgead.data.rows import UNSEEN, Floats, Rows
from edgead.data.schema import Column, Role
from edgead.storage.history import COARSEST, DETAIL, History
from edgead.storage.segments import DEVICE, TIME, VALUES, Block, Entry, Segment

ENOUGH_ROWS = 1000
EFFORT = 24e6
"""In bytes to unpack."""
_EFFORT_PER_BLOCK = 4000
_GOLDEN = 0.6180339887498949
"""Picks evenly, and never in step with the turns in which devices report."""
_DAY = 86_400


def read_trace(
    history: History,
    device: str,
    columns: Sequence[Column],
    span: tuple[float, float],
    written: tuple[float, float],
) -> Rows:
    """The rows whose times are in `span`, in order. For any thread.

    They reached the gateway within `written`, by its own clock.
    """

    def tables(blocks: Iterable[Block | None]) -> list[Floats]:
        return [_table(each, device, columns, span) for each in blocks if each]

    # These first, for they may be on disk a moment later.
    found = [np.empty((0, 1 + len(columns))), *tables(history.unwritten(device))]
    days = range(int(written[0] // _DAY), int(written[1] // _DAY) + 2)
    segments = [each for each in Segment.all_in(history.folder) if each.day in days]
    effort, evenly_spread = EFFORT, 0
    for tier in (COARSEST, DETAIL, *reversed(range(COARSEST))):
        recent = _since(written[0], [each for each in segments if each.tier == tier])
        entries = (entry for each in recent for entry in each.entries(*span, [device]))
        chosen = _affordable(entries, effort, is_needed=not evenly_spread and tier != DETAIL)
        if chosen is not None:
            effort -= _cost(chosen)
            found += (own := tables(map(Entry.read, chosen)))
            evenly_spread += sum(map(len, own)) * (tier != DETAIL)
        if tier != DETAIL and (chosen is None or evenly_spread >= ENOUGH_ROWS):
            break
    table = np.concatenate(found)
    table = table[table[:, 0].argsort(kind="stable")]
    times, firsts = np.unique(table[:, 0], return_index=True)
    # Fields that came later have rows of their own.
    return Rows(
        np.fmax.reduceat(table[:, 1:], firsts) if len(times) else table[:, 1:], device, times
    )


def _since(written: float, segments: list[Segment]) -> Iterator[Segment]:
    for segment in reversed(segments):
        yield segment
        if segment.begun_at() < written:
            return


def _affordable(entries: Iterator[Entry], effort: float, is_needed: bool) -> list[Entry] | None:
    """All of a tier, or none. Of the first that has rows, an even share will do."""
    if is_needed:
        every = list(entries)
        share = max(effort, EFFORT / 4) / (_cost(every) or 1)
        return [entry for number, entry in enumerate(every) if number * _GOLDEN % 1 < share]
    some = list(islice(entries, int(max(effort, 0) // _EFFORT_PER_BLOCK) + 1))
    return some if _cost(some) <= effort else None


def _cost(entries: Sequence[Entry]) -> float:
    return sum(entry.length + _EFFORT_PER_BLOCK for entry in entries)


def _table(
    block: Block, device: str, columns: Sequence[Column], span: tuple[float, float]
) -> Floats:
    """Each row's time and its cells in `columns`. An earlier model may have had others."""
    if device not in block.names:
        return np.empty((0, 1 + len(columns)))
    times = block.times
    is_own = block.table[:, DEVICE] == block.names.index(device)
    rows = block.table[is_own & (span[0] <= times) & (times <= span[1])]
    table = np.full((len(rows), 1 + len(columns)), np.nan)
    table[:, 0] = rows[:, TIME]
    stored = {column.name: (at, column) for at, column in enumerate(block.columns, VALUES)}
    for place, column in enumerate(columns, 1):
        at, then = stored.get(column.name, (0, None))
        if then and (then.role is Role.STATE) == (column.role is Role.STATE):
            cells = rows[:, at]
            table[:, place] = cells if then.states == column.states else _as(column, then, cells)
    return table


def _as(now: Column, then: Column, cells: Floats) -> Floats:
    indices = [now.states.index(s) if s in now.states else UNSEEN for s in then.states]
    known = np.array([*indices, UNSEEN])[np.nan_to_num(cells).astype(np.intp)]
    return np.where(np.isnan(cells), np.nan, known)
