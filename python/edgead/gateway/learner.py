"""One device's fields that no model knows, from their first reading to a model of their own."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import msgspec

from edgead.align.clock import REMEMBERED, DeviceClock
from edgead.align.rhythm import UNTIL_CHANGED
from edgead.data import zones
from edgead.data.cells import fold
from edgead.data.errors import DataError
from edgead.data.readings import Reading
from edgead.data.schema import Schema
from edgead.detect.stream.model import channel_owners
from edgead.gateway.lanes import Lane
from edgead.incidents.register import Watched
from edgead.learn.heads import fit_heads, read_device, unchanging
from edgead.learn.sample import Sample
from edgead.learn.stages import DAY, ENOUGH_AGE, Stage, Watch, is_due
from edgead.model.bundle import Bundle, Group

MOST_CHANNELS = 256
_UNEVEN = 6
"""A gap of more periods shows a device that reports when something happens."""
_WEEK = 7 * DAY

Period = tuple[float, float]


class Notes(msgspec.Struct):
    """All that a restart must keep, but for the model and the sample's pieces."""

    fields: set[str] = set()
    sample: Sample = msgspec.field(default_factory=Sample)
    clock: DeviceClock = msgspec.field(default_factory=DeviceClock)
    stage: Stage = Stage()
    was_accepted: bool = False
    """Whether its sample began again, and so is younger than it is."""
    problem: str | None = None
    """Why the last stage gave no model."""


class Learner:
    """Number 0 has a whole device. Later ones have the fields that came after."""

    def __init__(self, name: str, number: int, notes: Notes | None = None) -> None:
        self.name, self.number, self.notes = name, number, notes or Notes()
        self.model: Bundle | None = None
        self.lane: Lane | None = None
        self.watched = Watched(name)
        """What the incident tracker knows of its rows, where another detector has the device."""
        self.saved_model: Bundle | None = None
        self.saved_pieces: set[int] = set()
        self._following = self.notes.stage.following

    @property
    def watch(self) -> Watch:
        return self.notes.stage.watch if self.lane else Watch.SILENCE

    @property
    def is_due(self) -> bool:
        return is_due(self.notes.sample, self._following)

    @property
    def least_timeout(self) -> float:
        """A door that was busy for its first morning has not yet shown a night or a weekend."""
        timing = self.lane.detector.schema.timing if self.lane else None
        is_uneven = timing and timing.gap > max(_UNEVEN * timing.period, 10)
        return 3.0 * DAY if is_uneven and self.notes.stage.age < _WEEK else 0.0

    def is_replaced_by(self, model: Schema) -> bool:
        known = map(model.position, self.notes.fields)
        return self.number == 0 or any(place is not None for place in known)

    def describe(self) -> str:
        notes = self.notes
        if notes.problem and not self.lane:
            return f"watched only for silence and alarms: {notes.problem}"
        return notes.stage.describe(notes.sample)

    def time_of(self, reading: Reading, now: float) -> float | None:
        """None if it is no longer collecting. The time counts towards the next stage."""
        if self.notes.stage.is_last:
            return None
        if reading.local and reading.time is not None:
            claim = zones.from_wall_clock(reading.time, zones.of_site(None))
            reading = Reading(reading.device, claim, reading.values, local=True)
        self.notes.sample.pass_time(time := self.notes.clock.time_to_record(reading, now))
        return time

    def learn(
        self, faults: Sequence[Period], dead: Sequence[str], lane_for: Callable[[Group], Lane]
    ) -> bool:
        """Take the next stage. False if that gives no model."""
        notes, sample = self.notes, self.notes.sample
        notes.stage = stage = Stage.of(sample)
        self._following, notes.problem = stage.following, None
        readings = [Reading(self.name, *each) for each in sample.readings()]
        normal = [r for r in readings if not any(a <= (r.time or 0) <= b for a, b in faults)]
        try:
            group, snapshot = _fit(normal or readings, stage, dead)
            lane = lane_for(group)
        except DataError as error:
            notes.problem = str(error)
        else:
            lane.detector.restore(self.name, snapshot)
            _prime(lane, readings, sample)
            self.use(Bundle((group,)), lane)
        if stage.is_last and self.lane is None:  # it may yet send something of use
            notes.stage, notes.sample = Stage(), Sample(serial=sample.serial)
            self._following = notes.stage.following
        elif stage.is_last:
            sample.close()
        return notes.problem is None

    def begin_sample_again(self) -> None:
        """Its model serves until the new sample is large enough for the next stage."""
        notes = self.notes
        notes.sample = Sample(serial=notes.sample.serial, latest=notes.sample.latest)
        notes.was_accepted = True

    def release_blank_fields(self) -> set[str]:
        """Once it has its last model, those that never had a value are left to another learner."""
        schema = self.lane.detector.schema if self.lane and self.notes.stage.is_last else None
        known = {fold(each.name) for each in schema.columns} if schema else None
        blank = {name for name in self.notes.fields if known and fold(name) not in known}
        self.notes.fields -= blank
        return blank

    def use(self, model: Bundle, lane: Lane) -> None:
        self.model, self.lane = model, lane
        self.watched.use(lane.detector.schema)


def _fit(readings: list[Reading], stage: Stage, dead: Sequence[str]) -> tuple[Group, bytes]:
    with _quietly():
        device = read_device(readings)
    if (channels := len(channel_owners(device.schema))) > MOST_CHANNELS:
        raise DataError(f"it has {channels:,} numbers and state values; train a model for it")
    # Context is blamed only for sticking or going missing.
    context: Sequence[str] = device.schema.names
    if stage.watch is Watch.ANOMALIES:
        context = unchanging(device) if stage.age < ENOUGH_AGE else ()
    return fit_heads(device, context, dead)


def _prime(lane: Lane, readings: list[Reading], sample: Sample) -> None:
    """Give a new aligner the device's clock, and the values that it would be holding."""
    holds = (each.hold for each in lane.detector.schema.inputs if each.hold < UNTIL_CHANGED)
    since = (sample.time or 0) - max(holds, default=0)
    held = sum((each.time or 0) >= since for each in readings)
    lane.aligner.push(Reading(readings[0].device, None, sample.latest, retained=True), sample.time)
    for reading in readings[-max(held, REMEMBERED) :]:
        lane.aligner.push(reading, None)
    lane.aligner.flush()


@contextmanager
def _quietly() -> Iterator[None]:
    """Training's advice is for a person with a file."""
    logger = logging.getLogger("edgead.tables")
    before = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(before)
