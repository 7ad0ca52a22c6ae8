"""The rows that a gateway has scored, kept within a bound.

A row is written once, to the tier of the coarsest interval in which it is its device's first: an
hour, 17 minutes, 4 minutes, and so on down to less than a second. The tiers together hold every
row, and the coarser ones alone an evenly thinned log. So thinning rewrites nothing: old files of
the largest tier are deleted, and where rows come too fast the finest tiers are not written. One
more tier has all the rows round each alert, and another those of a few devices while not all fit.
"""

import logging
import shutil
from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from edgead.data.rows import Indices, Rows
from edgead.data.schema import Column, Schema
from edgead.storage.sampler import Sampler
from edgead.storage.segments import DEVICE, PLACE, SERIAL, TIME, VALUES, Block, Segment

log = logging.getLogger(__name__)

FOLDER_NAME = "history"
WRITE_EVERY = 30.0
MARGIN = 900.0
"""Seconds before and after an alert for which all of its device's rows are kept."""
RESERVE = 64e6
"""Bytes of the disk that are left to the state database."""

_DAY = 86_400
COARSEST, DETAIL, SAMPLE = 7, 8, 9
_PRECEDENCE = (0, 1, 2, 3, 5, 6, 7, 8, 4)
"""Of each tier, where not all can be written. Detail ranks just below a row a minute."""
_DAILY_SHARE, _BURST_SHARE, _SEGMENT_SHARE = 1 / 4, 1 / 16, 1 / 256
"""Of the bound: what may be written in a day, what at once, and what to one file."""
_SAMPLE_SHARE = 1 / 8
"""Of what may be written."""
_MOST_WAITING_BYTES, _MOST_HELD_BYTES = 4 << 20, 12 << 20
_MOST_DEVICES = 100_000
_PAGE = 4096


class HistoryConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    days: Annotated[int, Meta(ge=1)] = 56
    megabytes: Annotated[float, Meta(ge=1, le=1e9)] = 1000.0


class History:
    """A disk that fails never stops the caller: rows are then dropped, and `problem` says why."""

    def __init__(self, state: Path, config: HistoryConfig) -> None:
        self.problem: str | None = None
        self.written = 0
        """Bytes, since the start."""
        self.folder = state / FOLDER_NAME
        self._days, self._bound = config.days, 1e6 * config.megabytes
        self._segments: list[Segment] | None = None
        self._open: dict[int, Segment] = {}
        self._waiting: dict[int, tuple[Schema, list[Rows]]] = {}
        self._waiting_bytes = 0
        self._held: deque[tuple[float, Block, Indices]] = deque()
        """The latest blocks, their times, and their rows that are not yet in the detail tier."""
        self._alerted: dict[str, float] = {}
        self._latest: dict[tuple[str, str], tuple[int, int]] = {}
        """The second of each device's last row, and its count of rows. Fields that came later have
        rows of their own, so the key has a column too."""
        self._sampler = Sampler(_SEGMENT_SHARE * self._bound)
        self._credit = _BURST_SHARE * self._bound
        self._written_at: float | None = None
        self._batch = 0

    def add(self, schema: Schema, rows: Rows) -> None:
        """The rows must not change afterwards. All work on them waits for `write`."""
        self._waiting.setdefault(id(schema), (schema, []))[1].append(rows)
        self._waiting_bytes += rows.values.nbytes

    def unwritten(self, device: str) -> Iterator[Block]:
        """A device's rows that wait for the next write. For any thread."""
        for schema, batches in list(self._waiting.values()):
            if own := [rows for rows in batches[:] if device in rows.devices]:
                yield _joined(0, schema.inputs, own)

    def keep_detail(self, device: str, now: float) -> None:
        self._alerted[device] = now

    def write_if_due(self, now: float) -> None:
        if self._written_at is None:
            self._written_at = now
        if abs(now - self._written_at) >= WRITE_EVERY or self._waiting_bytes > _MOST_WAITING_BYTES:
            self.write(now)

    def write(self, now: float) -> None:
        elapsed, self._written_at = max(0.0, now - (self._written_at or now)), now
        earned = _DAILY_SHARE * self._bound * elapsed / _DAY
        self._credit = min(self._credit + earned, _BURST_SHARE * self._bound)
        self._sampler.add_credit(_SAMPLE_SHARE * earned)
        waiting, self._waiting, self._waiting_bytes = self._waiting.values(), {}, 0
        if not (waiting or self._alerted):
            return
        try:
            if self._segments is None:
                self._segments = Segment.all_in(self.folder)
            problem = self._store(self._segments, list(self._parts(waiting, now)), int(now // _DAY))
        except OSError as error:
            self._segments, self._open = None, {}
            problem = f"cannot write the history in {self.folder} ({error.strerror})"
        if problem and problem != self.problem:
            log.error("%s; detection and alerts go on", problem)
        self.problem = problem

    def _parts(
        self, waiting: Collection[tuple[Schema, list[Rows]]], now: float
    ) -> Iterator[tuple[int, Block, Indices]]:
        """Tiers, each with a block and those of its rows that belong there."""
        for schema, batches in waiting:
            # The clock keeps the order from one run to the next, and the count within a run.
            self._batch = max(self._batch + 1, int(1000 * now))
            block = _joined(self._batch, schema.inputs, batches)
            self._held.append((now, block, np.arange(len(block.table))))
            tiers = self._place(block)
            yield from ((t, block, np.flatnonzero(tiers == t)) for t in np.unique(tiers).tolist())
        held = deque(each for each in self._held if abs(now - each[0]) <= MARGIN + WRITE_EVERY)
        for index, (at, block, rows) in enumerate(list(held) if self._alerted else ()):
            is_near = np.array([name in self._alerted for name in block.names])[block.devices[rows]]
            if is_near.any():
                held[index] = (at, block, rows[~is_near])
                yield DETAIL, block, rows[is_near]
        size = sum(block.table.nbytes for _, block, _ in held)
        while size > _MOST_HELD_BYTES:
            size -= held.popleft()[1].table.nbytes
        self._held = held
        self._alerted = {name: at for name, at in self._alerted.items() if abs(now - at) < MARGIN}

    def _place(self, block: Block) -> Indices:
        """Number each device's rows, and return their tiers."""
        if len(self._latest) > _MOST_DEVICES:
            self._latest.clear()
        keys = [(name, block.columns[0].name) for name in block.names]
        last_seconds, counts = np.array([self._latest.get(key, (0, 0)) for key in keys]).T
        order, lengths = block.devices.argsort(kind="stable"), np.bincount(block.devices)
        seconds, firsts = block.times[order].astype(np.int64), lengths.cumsum() - lengths
        before = np.roll(seconds, 1)
        before[firsts] = last_seconds
        block.table[order, SERIAL] = np.arange(len(order)) + (counts - firsts).repeat(lengths)
        latest = zip(
            seconds[firsts + lengths - 1].tolist(), (counts + lengths).tolist(), strict=True
        )
        self._latest.update(zip(keys, latest, strict=True))
        # The highest bit in which two times differ is the longest interval that parts them.
        tiers = np.empty(len(order), np.intp)
        tiers[order] = np.minimum((np.frexp(seconds ^ before)[1] + 1) // 2, COARSEST)
        return tiers

    def _store(
        self, segments: list[Segment], parts: list[tuple[int, Block, Indices]], day: int
    ) -> str | None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        room = shutil.disk_usage(self.folder).free - RESERVE
        bound = min(self._bound, sum(map(_footprint, segments)) + max(0, room))
        is_stopped = room <= 0 and not segments
        dropped = []

        def append(tier: int, block: Block, rows: Indices) -> int:
            data = block.encode(rows)
            self._credit -= len(data)
            self._trim(segments, bound - len(data) - _PAGE)
            self._segment_for(segments, tier, day).append(data)
            self.written += len(data)
            return len(data)

        for tier, block, rows in (
            () if is_stopped else sorted(parts, key=lambda p: _PRECEDENCE[p[0]], reverse=True)
        ):
            spared = 1 - (1 + _PRECEDENCE[tier]) / len(_PRECEDENCE)
            if self._credit > spared * _BURST_SHARE * self._bound:
                append(tier, block, rows)
            elif tier != DETAIL:
                dropped.append((block, rows))
        for block, rows in self._sampler.choose(dropped):
            self._sampler.add_credit(-append(SAMPLE, block, rows))
        # Days on which the gateway ran, so that a clock which leaps ahead deletes nothing.
        kept = list(dict.fromkeys(each.day for each in reversed(segments)))[: self._days + 1]
        for segment in [each for each in segments if each.day not in kept]:
            self._delete(segments, segment)
        # Each file that is deleted makes some room, which must not end the warning.
        wanted = self._bound * (_BURST_SHARE if self.problem else _SEGMENT_SHARE)
        if room < wanted and bound < self._bound:
            return f"the disk of {self.folder} is nearly full, so the history has stopped growing"
        return None

    def _segment_for(self, segments: list[Segment], tier: int, day: int) -> Segment:
        last = self._open.get(tier)
        if last is None or last.day != day or last.size >= _SEGMENT_SHARE * self._bound:
            serial = segments[-1].serial + 1 if segments else 1
            segments.append(last := Segment(serial, day, tier, self.folder))
            self._open[tier] = last
        return last

    def _trim(self, segments: list[Segment], bound: float) -> None:
        while segments and sum(map(_footprint, segments)) > bound:
            sizes: Counter[int] = Counter()
            for segment in segments:
                sizes[segment.tier] += _footprint(segment)
            sizes[COARSEST] //= 4  # it is all that is left of the oldest days
            ((largest, _),) = sizes.most_common(1)
            # Finer rows must not outlast the coarser ones that they lie between.
            tiers = (largest,) if largest > COARSEST else range(largest + 1)
            self._delete(segments, next(each for each in segments if each.tier in tiers))

    def _delete(self, segments: list[Segment], segment: Segment) -> None:
        segment.path.unlink(missing_ok=True)
        segments.remove(segment)
        if self._open.get(segment.tier) is segment:
            del self._open[segment.tier]


def _joined(batch: int, columns: Sequence[Column], batches: list[Rows]) -> Block:
    devices = list(chain.from_iterable(rows.devices for rows in batches))
    numbers = {name: number for number, name in enumerate(dict.fromkeys(devices))}
    table = np.zeros((len(devices), VALUES + len(columns)))
    table[:, PLACE] = np.arange(len(devices))
    table[:, DEVICE] = list(map(numbers.__getitem__, devices))
    unseen, start = [], 0
    for rows in batches:
        own = table[start : start + len(rows)]
        own[:, TIME], own[:, VALUES:] = rows.times, rows.values
        unseen += [(start + row, column, text) for (row, column), text in rows.unseen.items()]
        start += len(rows)
    return Block(batch, tuple(columns), list(numbers), table, unseen)


def _footprint(segment: Segment) -> int:
    return -(-segment.size // _PAGE) * _PAGE
