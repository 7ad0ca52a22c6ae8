"""From readings to rows. Files and the live gateway all pass through here."""

import math
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import count
from zlib import crc32

import msgspec
import numpy as np

from edgead.align.changes import WATCHED, ChangeWatch
from edgead.align.clock import EARLIEST, REMEMBERED, DeviceClock
from edgead.align.merger import Held, Merger, Part
from edgead.align.rhythm import UNTIL_CHANGED, assume_piecemeal
from edgead.data.errors import DataError
from edgead.data.readings import Reading
from edgead.data.rows import Indices, RowEncoder, Rows, ShownMarks, contents_of
from edgead.data.schema import Role, Schema
from edgead.data.zones import from_wall_clock

SNAPSHOT_VERSION = 1
MAX_STATE_LENGTH = 100


class _Device:
    __slots__ = ("clock", "marks", "merger", "time", "watch")

    def __init__(self, clock: DeviceClock) -> None:
        self.clock = clock
        self.marks: ShownMarks = {}
        self.merger: Merger | None = None
        self.watch: ChangeWatch | None = None
        self.time = -math.inf


class _Snapshot(msgspec.Struct, array_like=True):
    version: int
    clock: DeviceClock
    time: float
    held: Held | None
    on_change: bool = False
    marks: ShownMarks = {}


class Aligner:
    """Makes the rows of one device group. It keeps a little for each device until `forget`."""

    def __init__(self, schema: Schema) -> None:
        self.dropped: Counter[str] = Counter()
        """The readings that made no row, by reason."""
        self.tickets: list[Sequence[int]] = []
        """For each row last returned, the tickets of the readings that went into it."""
        self.correction = 0.0
        """Seconds to add to `now` for devices that have a clock, where the gateway's is behind."""
        self._schema = schema
        self._timing = schema.timing
        self._width = len(schema.inputs)
        self._expects_whole_rows = bool(schema.timing) and not schema.holds_or_merges
        if schema.timing and self._expects_whole_rows:
            schema = assume_piecemeal(schema, schema.timing)
        self._merge_timing = schema.timing
        self._holds = [column.hold for column in schema.inputs]
        self._lasting_holds = [hold and UNTIL_CHANGED for hold in self._holds]
        """For a device that turns out to report only changes."""
        self._counters = [i for i, c in enumerate(schema.inputs) if c.role is Role.COUNTER]
        self._encoder = RowEncoder(schema)
        self._pack = struct.Struct(f"{self._width}d").pack
        self._row_bytes = bytearray(8 * self._width)
        self._row = np.frombuffer(self._row_bytes)
        self._serials = count()
        self._devices: dict[str, _Device] = {}
        self._waiting: dict[str, float] = {}
        self._next_due = math.inf
        self._start_batch()

    def push(self, reading: Reading, now: float | None, tickets: Sequence[int] = ()) -> bool:
        """Take a reading that arrived at `now`. False if it goes into no row.

        With `now` None, as for most rows of a log, the reading's own time is trusted.
        `tickets` come back in `self.tickets`.
        """
        if not reading.values:
            return False
        device = self._devices.get(reading.device)
        if device is None:
            known = sum(self._schema.position(name) is not None for name in reading.values)
            if not known:
                return self._drop("unknown_columns")
            # With a time and half of the columns, it is more likely a table's row with blanks.
            in_pieces = 2 * known + (reading.time is not None) <= self._width
            device = self._admit(reading.device, in_pieces)
            if self._expects_whole_rows and (known > 1 or not in_pieces):
                device.watch = ChangeWatch(self._schema)
        if device.watch is not None and not reading.retained:
            self._watch(device, device.watch, reading)
        if device.merger is not None:
            return self._push_part(device, device.merger, reading, now, tickets)
        if reading.retained:
            return False
        try:
            unseen = self._encoder.encode(reading.values, self._row, device.marks)
        except DataError:
            return self._drop("unknown_columns")
        return self._push_row(device, reading, now, unseen, tickets)

    def sends_whole_rows(self, name: str) -> bool:
        """Whether it is settled that each of a device's readings is a row."""
        device = self._devices.get(name)
        return device is not None and device.watch is None and device.merger is None

    def push_encoded(
        self,
        reading: Reading,
        row: bytes,
        unseen: dict[int, str],
        now: float | None,
        tickets: Sequence[int],
    ) -> bool:
        """As `push`, for a device that `sends_whole_rows` and values that are encoded already."""
        self._row_bytes[:] = row
        return self._push_row(self._devices[reading.device], reading, now, unseen, tickets)

    def has_finished(self, tickets: Sequence[int]) -> bool:
        """Whether the latest row holds this very list, which can then grow until it is drained."""
        return self._tickets.get(len(self._times) - 1) is tickets

    def lets_pass(self, rows: Rows, by_device: Mapping[str, Indices]) -> bool:
        """Take a log's rows at once if `push` would return each as it is. Else take none."""
        assert rows.times is not None
        for name, own in by_device.items():
            if device := self._devices.get(name):
                is_whole, last = self.sends_whole_rows(name), max(device.time, device.clock.claim)
            else:
                is_full = len(own) > WATCHED and not np.isnan(rows.values[own[:WATCHED]]).any()
                is_whole, last = is_full and self._expects_whole_rows, -math.inf
            if not (is_whole and (np.diff(rows.times[own], prepend=last) > 0).all()):
                return False
        for name, own in by_device.items():
            device = self._devices.get(name) or self._admit(name, in_pieces=False)
            latest = own[-REMEMBERED:]
            claims = rows.times[latest].tolist()
            device.clock.remember(claims, map(crc32, contents_of(rows.values[latest])))
            device.time = device.clock.trust(claims[-1])
        return True

    def drain(self, now: float) -> Rows:
        """The rows that are finished by `now`."""
        if now >= self._next_due:
            for name in [name for name, due in self._waiting.items() if due <= now]:
                if merger := self._devices[name].merger:
                    merger.expire(now)
                    self._note_due(name, merger)
            self._next_due = min(self._waiting.values(), default=math.inf)
        values = np.frombuffer(self._values).reshape(len(self._times), self._width)
        rows = Rows(values, self._names, np.array(self._times), self._unseen)
        self.tickets = [self._tickets.get(i, []) for i in range(len(rows))] if self._tickets else []
        self._start_batch()
        return rows

    @property
    def is_waiting(self) -> bool:
        """Whether a later `drain` has rows to finish."""
        return bool(self._waiting)

    def flush(self) -> Rows:
        """All rows, finished or not: the input is at its end."""
        return self.drain(math.inf)

    def forget(self, device: str) -> None:
        self._devices.pop(device, None)
        self._waiting.pop(device, None)

    def distrust_clock(self, device: str) -> None:
        """Judge the device's next stamp as if it were its first."""
        if state := self._devices.get(device):
            state.clock = DeviceClock.of(self._timing)

    def snapshot(self, device: str) -> bytes:
        """What a restart must keep: the device's clock, recent readings and held values."""
        state = self._devices.get(device) or _Device(DeviceClock.of(self._timing))
        held, time = (state.merger.held, state.merger.time) if state.merger else (None, state.time)
        on_change = bool(state.merger and state.merger.holds is self._lasting_holds)
        return msgspec.msgpack.encode(
            _Snapshot(SNAPSHOT_VERSION, state.clock, time, held, on_change, state.marks)
        )

    def restore(self, device: str, snapshot: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(snapshot, type=_Snapshot)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise DataError(f"the saved readings of {device!r} are damaged ({error})") from None
        held, width = saved.held, self._width
        fits = held is None or (
            len(held.values) == len(held.times) == width and held.unseen.keys() <= set(range(width))
        )
        if saved.version != SNAPSHOT_VERSION or not fits:
            raise DataError(f"the saved readings of {device!r} are of another version or model")
        self.forget(device)
        state = self._admit(device, in_pieces=held is not None)
        # The limits are those of this model, which may be another than the snapshot's.
        saved.clock.tolerance, saved.clock.gap = state.clock.tolerance, state.clock.gap
        state.clock, state.time, state.marks = saved.clock, saved.time, saved.marks
        if state.merger and held:
            state.merger.held, state.merger.time = held, saved.time
            state.merger.holds = self._lasting_holds if saved.on_change else self._holds

    def _admit(self, name: str, in_pieces: bool) -> _Device:
        device = self._devices[name] = _Device(DeviceClock.of(self._timing))
        if in_pieces or self._schema.holds_or_merges:
            device.merger = self._new_merger(name)
        return device

    def _new_merger(self, name: str) -> Merger | None:
        timing = self._merge_timing
        return Merger(timing, self._holds, partial(self._append_merged, name)) if timing else None

    def _watch(self, device: _Device, watch: ChangeWatch, reading: Reading) -> None:
        on_change = watch.reports_changes(
            self._encoder.encode_part(reading.values, device.marks)[0]
        )
        if on_change is None:
            return
        device.watch = None
        if on_change and (merger := device.merger or self._new_merger(reading.device)):
            device.merger, merger.holds = merger, self._lasting_holds
            merger.time = max(merger.time, device.time)
            merger.seed(watch.last, {}, 0.0)

    def _push_row(
        self,
        device: _Device,
        reading: Reading,
        now: float | None,
        unseen: dict[int, str],
        tickets: Sequence[int],
    ) -> bool:
        clock = device.clock
        is_stale = bool(self._counters) and now is not None and clock.is_late(reading.time)
        time = self._place(clock, reading, now, self._row_bytes)
        if time is None:
            return self._drop("duplicate")
        if self._timing and (is_stale or 0 < device.time - time <= clock.tolerance):
            # A late row is still scored, but its old totals would look like a counter's reset.
            self._row[self._counters] = math.nan
            time = max(time, device.time)
        device.time = time
        self._append(reading.device, time, self._row_bytes, unseen, tickets)
        return True

    def _place(
        self, clock: DeviceClock, reading: Reading, now: float | None, content: bytes | bytearray
    ) -> float | None:
        """The reading's time, or None if it has been here before."""
        claim = reading.time
        if reading.local and claim is not None:
            claim = from_wall_clock(claim, self._schema.timezone)
        if self.correction and now is not None and (claim or clock.claim):
            now += self.correction
        if claim is not None and (now is None or claim >= EARLIEST):
            is_repeat = clock.is_repeat(claim, crc32(content), now)
            if is_repeat and not self._may_recur(clock, claim, reading.local, now):
                return None
        return clock.trust(claim) if now is None else clock.place(claim, now, reading.local)

    def _may_recur(self, clock: DeviceClock, claim: float, local: bool, now: float | None) -> bool:
        """Whether two readings can rightly have the same time and content."""
        if self._timing and self._timing.is_subsecond and claim == clock.claim and claim % 1 == 0:
            return True  # a fast device that stamps whole seconds
        return local and now is not None and clock.has_fallen_back(claim, now)

    def _push_part(
        self,
        device: _Device,
        merger: Merger,
        reading: Reading,
        now: float | None,
        tickets: Sequence[int],
    ) -> bool:
        clock = device.clock
        encoded, unseen = self._encoder.encode_part(reading.values, device.marks)
        if unseen:
            unseen = {column: text[:MAX_STATE_LENGTH] for column, text in unseen.items()}
        if reading.retained:
            lasting = {i: v for i, v in encoded.items() if self._holds[i] >= UNTIL_CHANGED}
            merger.seed(lasting, unseen, now or 0.0)
            return False
        if not encoded:
            return self._drop("unknown_columns")
        content = b"" if reading.time is None else msgspec.msgpack.encode(encoded)
        time = self._place(clock, reading, now, content)
        if time is None or merger.is_echo(time, encoded):
            return self._drop("duplicate")
        if time < merger.time - clock.tolerance:
            merger.rewind()
        elif time < merger.time and not (encoded := merger.still_news(time, encoded)):
            return self._drop("late")
        # Readings that claim the same time are ordered by column, and undated ones as they came.
        rank = -1 if reading.time is None else min(encoded)
        due = (time if now is None else now) + merger.wait
        merger.add(Part(time, rank, next(self._serials), due, encoded, unseen, tickets))
        self._note_due(reading.device, merger)
        return True

    def _note_due(self, name: str, merger: Merger) -> None:
        if (due := merger.due) < math.inf:
            self._waiting[name] = due
            self._next_due = min(self._next_due, due)
        else:
            self._waiting.pop(name, None)

    def _append_merged(
        self, name: str, time: float, row: list[float], unseen: dict[int, str], tickets: list[int]
    ) -> None:
        self._append(name, time, self._pack(*row), unseen, tickets)

    def _append(
        self,
        name: str,
        time: float,
        row: bytes | bytearray,
        unseen: dict[int, str],
        tickets: Sequence[int],
    ) -> None:
        if tickets:
            self._tickets[len(self._times)] = tickets
        if unseen:
            for column, text in unseen.items():
                self._unseen[len(self._times), column] = text[:MAX_STATE_LENGTH]
        self._values += row
        self._names.append(name)
        self._times.append(time)

    def _start_batch(self) -> None:
        self._values = bytearray()
        self._names: list[str] = []
        self._times: list[float] = []
        self._unseen: dict[tuple[int, int], str] = {}
        self._tickets: dict[int, Sequence[int]] = {}

    def _drop(self, reason: str) -> bool:
        self.dropped[reason] += 1
        return False
