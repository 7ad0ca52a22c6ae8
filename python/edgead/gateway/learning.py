"""Watches what no model knows: each such device, or new field, gets a learner.

Anyone who can publish can make up devices and fields, so samples and models each have a budget.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable

import msgspec

from edgead.data.cells import fold, listing
from edgead.data.errors import DataError
from edgead.data.readings import Reading
from edgead.data.schema import Schema
from edgead.data.text import one_line
from edgead.gateway.devices import Device
from edgead.gateway.lanes import Lane
from edgead.gateway.learner import Learner, Period
from edgead.gateway.learner_store import LearnerStore
from edgead.gateway.ledger import Ledger
from edgead.incidents.alerts import ROW_KINDS
from edgead.incidents.register import Incident
from edgead.learn.stages import DAY, ENOUGH_AGE, Watch
from edgead.model.bundle import Group
from edgead.tables.infer.roles import NO_VALUES

log = logging.getLogger(__name__)

MOST_LEARNERS, MOST_FIELDS = 8, 512
"""Of one device, and of one learner."""
LARGEST_SAMPLE = 3e6
_WORK_IN_A_BATCH, _LEAST_WORK = 1e6, 2e5
"""In bytes of samples to learn from, so that a fleet which is all due at once holds up no alert."""
_RECURRING = 3
_LANE_BYTES = 100_000
"""Besides its arrays."""


class Learning:
    def __init__(self, store: LearnerStore, ledger: Ledger, megabytes: float) -> None:
        self.leaving: set[str] = set()
        """The devices that the feed's model takes over once their incidents have ended."""
        self.active: dict[Learner, Device] = {}
        """The learners that may have rows to score."""
        self.before_stage: Callable[[Device, Learner], None] = lambda _device, _learner: None
        self.after_stage: Callable[[Device], None] = lambda _device: None
        self._store, self._ledger = store, ledger
        self._budget = 1e6 * megabytes / 2
        self._learners: dict[Learner, Device] = {}
        self._sampled = self._modelled = self._work = 0.0

    def begin_batch(self) -> None:
        self._work = 0

    def see_fields(self, device: Device, names: Iterable[str]) -> list[str]:
        """Give each field that nothing watches to a learner. Returns those that find no room."""
        owners = {fold(name): each for each in device.learners for name in each.notes.fields}
        trained = (
            device.lane.detector.schema if device.lane and not device.is_learned_locally else None
        )
        columns = trained.columns if trained else ()
        known, left = {fold(each.name) for each in columns if each.reason != NO_VALUES}, []
        for name in (each for each in names if fold(each) not in known):
            learner = owners.get(fold(name)) or self._learner_with_room(device)
            if learner and len(learner.notes.fields) < MOST_FIELDS:
                learner.notes.fields.add(name)
            elif not learner or name not in learner.notes.fields:
                left.append(name)
        return left

    def push(self, device: Device, reading: Reading, now: float, correction: float) -> bool:
        """Returns whether any learner takes it as a sign of life."""
        is_taken = False
        for learner in device.learners[:]:
            own, fields = reading, learner.notes.fields
            if not fields.issuperset(reading.values):
                values = {name: v for name, v in reading.values.items() if name in fields}
                own = msgspec.structs.replace(reading, values=values)
            if own.values:
                is_taken |= self._push(device, learner, own, now, correction)
        return is_taken

    def has_all(self, device: Device, reading: Reading) -> bool:
        return all(any(n in each.notes.fields for each in device.learners) for n in reading.values)

    def arrange(self, device: Device, model: Schema | None) -> None:
        """A learner rests while a model knows its fields. A rollback then finds it as it was."""
        everyone = sorted([*device.learners, *device.resting], key=lambda each: each.number)
        device.resting = [each for each in everyone if model and each.is_replaced_by(model)]
        device.learners = [each for each in everyone if each not in device.resting]
        if model is None and not device.is_learned_locally:  # later fields make no sense alone
            self.drop(device, device.learners)
        self.drop(device, [each for each in device.resting if each.watch < Watch.ANOMALIES])
        for learner in device.resting:
            self.active.pop(learner, None)
            self._store.put(learner)

    def drop(self, device: Device, learners: Iterable[Learner]) -> None:
        for learner in list(learners):
            (device.learners if learner in device.learners else device.resting).remove(learner)
            del self._learners[learner]
            self.active.pop(learner, None)
            self._sampled -= learner.notes.sample.size
            self._modelled -= _size_of(learner.lane)
            self._store.delete(learner)

    def accept(self, device: Device, sensor: str | None) -> None:
        """What went before would outweigh the new normal in the next stage."""
        for learner in device.learners:
            is_meant = sensor is None or fold(sensor) in map(fold, learner.notes.fields)
            if is_meant and learner.watch is Watch.ANOMALIES:
                self._sampled -= learner.notes.sample.size
                learner.begin_sample_again()

    def save(self, device: Device) -> None:
        for learner in device.learners:
            self._store.put(learner)

    def restore(self, devices: dict[str, Device]) -> None:
        for learner in self._store.read(lambda name, group: devices[name].feed.lane_for(group)):
            if (device := devices.get(learner.name)) and device.feed.learns:
                self._add(device, learner)
            else:
                self._store.delete(learner)
        for device in [each for each in devices.values() if each.learners]:
            self.arrange(device, device.lane.detector.schema if device.lane else None)
            device.follow_learners()
            if device.is_learned_locally and device.group_in(device.feed.model) is not None:
                self.leaving.add(device.name)

    def _learner_with_room(self, device: Device) -> Learner | None:
        """A field that joined one which has seen enough would count as missing in all of that."""
        last = device.learners[-1] if device.learners else None
        if last and last.notes.stage.watch < Watch.ANOMALIES:
            return last
        if len(everyone := [*device.learners, *device.resting]) >= MOST_LEARNERS:
            return None
        number = max((each.number + 1 for each in everyone), default=int(device.lane is not None))
        self._add(device, learner := Learner(device.name, number))
        device.follow_learners()
        return learner

    def _add(self, device: Device, learner: Learner) -> None:
        device.learners.append(learner)
        self._learners[learner] = device
        self._sampled += learner.notes.sample.size
        self._modelled += _size_of(learner.lane)

    def _push(
        self, device: Device, learner: Learner, reading: Reading, now: float, correction: float
    ) -> bool:
        notes = learner.notes
        corrected = now + correction * bool(reading.time or notes.clock.claim)
        if not reading.retained and (time := learner.time_of(reading, corrected)) is not None:
            before = notes.sample.size
            if learner.is_due and self._work < _WORK_IN_A_BATCH:
                self._take_stage(device, learner)
            if not notes.stage.is_last and notes.sample.fit_within(self._room()):
                notes.sample.add(time, reading.values)
            self._sampled += notes.sample.size - before
        if learner.lane is None:
            return not reading.retained
        learner.lane.aligner.correction, self.active[learner] = correction, device
        is_known = any(learner.lane.detector.schema.position(n) is not None for n in reading.values)
        return learner.lane.aligner.push(reading, now) if is_known else not reading.retained

    def _room(self) -> float:
        is_short = self._sampled > self._budget
        return self._budget / len(self._learners) if is_short else LARGEST_SAMPLE

    def _take_stage(self, device: Device, learner: Learner) -> None:
        if not any(self._holds_up(each, learner) for each in self._open(device, learner)):
            self.before_stage(device, learner)
        if any(self._holds_up(each, learner) for each in self._open(device, learner)):
            return
        was, before = learner.watch, _size_of(learner.lane)
        self._work += max(learner.notes.sample.size, _LEAST_WORK)

        def lane_for(group: Group) -> Lane:
            more = _size_of(lane := device.feed.lane_for(group)) - before
            if device.established:
                self._make_room(more)
            if self._modelled + more > self._budget:
                raise DataError("there is no room for its model; raise learning.megabytes")
            return lane

        incidents = self._open(device, learner)
        tracks = (track for each in incidents for track in each.fault.tracks.values())
        dead = [track.cause.column for track in tracks if track.cause.observed is None]
        if learner.learn(self._faults(device, learner), dead, lane_for):
            for incident in (each for each in incidents if not {*dead} & {*each.columns}):
                self._ledger.tracker.close_as_learned(incident)
        self._modelled += _size_of(learner.lane) - before
        self.see_fields(device, learner.release_blank_fields())
        device.follow_learners()
        self.after_stage(device)
        if device.established and (learner.watch > was or learner.notes.problem):
            what = f"{listing(sorted(learner.notes.fields))} of " * bool(learner.number)
            log.info("%s", one_line(f"{what}{device.name}: {learner.describe()}"))

    def _make_room(self, size: float) -> None:
        """Names that have stopped or hardly begun give way to a device that keeps reporting."""
        for device in [*self._learners.values()] if self._modelled + size > self._budget else ():
            is_idle = (
                device.is_learned_locally
                and device.lane
                and (device.silence or not device.established)
            )
            if is_idle and not any(self._open(device, each) for each in device.learners):
                self.drop(device, device.learners)
                device.assign(None)
                device.fields = frozenset()
                if self._modelled + size <= self._budget:
                    return

    def _open(self, device: Device, learner: Learner) -> list[Incident]:
        return [
            each
            for each in self._ledger.tracker.open.get(device.name, ())
            if each.raised.kind in ROW_KINDS and not learner.notes.fields.isdisjoint(each.columns)
        ]

    def _holds_up(self, incident: Incident, learner: Learner) -> bool:
        """A new model would learn an open fault.

        But what began in a device's first two days is more likely a mode that it had yet to show.
        It is learned once it has lasted a day, or sooner if anomalies would else have to wait.
        """
        sample, since = learner.notes.sample, incident.fault.since or 0
        is_confirmed = incident.fault.origin in self._ledger.tracker.suppression.verdicts
        if is_confirmed or not _is_early(since, learner):
            return True
        return sample.age < ENOUGH_AGE or (
            learner.watch is Watch.ANOMALIES and (sample.time or 0) - since < DAY
        )

    def _faults(self, device: Device, learner: Learner) -> list[Period]:
        """Confirmed ones, and critical ones that are neither early nor recurring."""
        verdicts = self._ledger.tracker.suppression.verdicts
        faults = [
            (each.since or each.until, each.until)
            for each in verdicts.values()
            if (each.word, each.device) == ("confirm", device.name) and each.until
        ]
        gross: dict[str, list[Period]] = defaultdict(list)
        for past in self._ledger.past:
            ended, fault = past.cleared, past.fault
            is_own = past.device == device.name and past.kind in ROW_KINDS and past.raised.columns
            is_gross = ended and (ended.severity, ended.reason) == ("critical", "recovered")
            is_judged = fault.origin in verdicts or _is_early(fault.since or 0, learner)
            if is_own and is_gross and not is_judged:
                gross[past.raised.columns[0]].append((fault.since or 0, fault.time or 0))
        return [*faults, *(each for own in gross.values() if len(own) < _RECURRING for each in own)]


def _is_early(time: float, learner: Learner) -> bool:
    sample = learner.notes.sample
    return time < (sample.time or 0) - sample.age + ENOUGH_AGE and not learner.notes.was_accepted


def _size_of(lane: Lane | None) -> int:
    """Its device's state is held twice: as it was learned, and as it is."""
    if lane is None or (encoder := lane.detector.group.stream) is None:
        return 0
    return _LANE_BYTES + 2 * sum(array.nbytes for array in encoder.arrays.values())
