"""The devices that a gateway follows, and which newcomers get a place among them.

Anyone who can publish can make up names. So a device counts as established only if training saw
it or it has kept reporting. Others give way when room runs out, and while they are many, a
newcomer's first reading waits in a small room of its own until a second one follows.
"""

from array import array
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count, islice

from edgead.align.routing import group_to_take_over
from edgead.data.cells import listing
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.results import WARMING
from edgead.data.schema import Column
from edgead.gateway.drops import Drops
from edgead.gateway.feed import Feed
from edgead.gateway.lanes import Lane, Model
from edgead.gateway.learner import Learner
from edgead.incidents.register import Watched
from edgead.learn.stages import Watch

_CROWD = 1000
_WAITING_BYTES = 2 << 20


@dataclass(slots=True, eq=False, kw_only=True)
class Device(Watched):
    feed: Feed
    group: int | None = None
    """Its group in the feed's model, once that is known."""
    lane: Lane | None = None
    """That group's, unless it has stayed with a former model or is learned by itself."""
    learners: list[Learner] = field(default_factory=list)
    resting: list[Learner] = field(default_factory=list)
    """The learners whose fields the model has taken over."""
    counted_from: tuple[float, int] = (0.0, 0)
    """The clock and `rows` when this process met it, from which its pace is reckoned."""
    seen_at: float = 0.0
    """Seconds since 1970."""
    row_time: float = 0.0
    """That of its latest row, by the clock of its readings."""
    scores: "array[float]" = field(default_factory=lambda: array("f"))
    """The latest, oldest first. A deque of floats would take five times the memory."""
    fields: frozenset[str] = frozenset()
    """The names that it has sent since the start."""
    latest: Reading | None = None
    """All that it has said of the last moment that it stamped."""
    saved_readings: int = 0
    saved_status: int = WARMING
    """The furthest status that a checkpoint has held."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.lane.detector.schema.names if self.lane else ()

    @property
    def is_learned_locally(self) -> bool:
        return bool(self.learners) and self.learners[0].number == 0

    @property
    def is_young(self) -> bool:
        """Whether it is learned locally, and not yet watched for anomalies."""
        return any(each.number == 0 and each.watch < Watch.ANOMALIES for each in self.learners[:1])

    @property
    def is_unsaved(self) -> bool:
        """Whether it is scored, and no checkpoint shows that."""
        return bool(self.lane) and not self.saved_readings

    @property
    def lanes(self) -> list[Lane]:
        """Its own, and then those of the fields that came later."""
        later = (each.lane for each in self.learners if each.number)
        return [lane for lane in (self.lane, *later) if lane]

    @property
    def columns(self) -> tuple[Column, ...]:
        return tuple(column for lane in self.lanes for column in lane.detector.schema.inputs)

    def group_in(self, model: Model) -> int | None:
        """The group of another model that can score what this device sends."""
        return group_to_take_over(model.groups, self.name, self.inputs, self.fields)

    def assign(self, group: int | None) -> None:
        """Give it its group in the feed's present model."""
        self.group, self.model = group, self.feed.model.id
        self.lane = None if group is None else self.feed.model.lanes[group]
        own = self.lane.detector.group if self.lane else self.feed.model.trained.get(self.name)
        self.use(own.schema if own else None)
        self.silent_after, self.least_timeout = self.feed.config.silent_after, 0.0
        self.follow_learners()

    def stay_with(self, model: str, group: int | None) -> None:
        """Give it its group in a former model, if the feed still has that on its shelf."""
        if group is not None and (lane := self.feed.former_lane(model, group)):
            self.group, self.model = group, model
            self.lane = self.feed.former_lanes[self.name] = lane
            self.use(lane.detector.schema)

    def follow_learners(self) -> None:
        if self.is_learned_locally and (first := self.learners[0]).model and first.lane:
            self.lane, self.model = first.lane, first.model.id
            self.least_timeout = first.least_timeout
            self.use(first.lane.detector.schema)
        later = [each.watched for each in self.learners if each.number]
        names = frozenset(column.name for column in self.columns) if later else frozenset()
        for each in (self, *later):
            each.elsewhere = names.difference(each.schema.names if each.schema else ())

    def describe_watch(self) -> str:
        """Empty if a model knows all of it."""
        return ". ".join(
            f"{f'{listing(sorted(each.notes.fields))}: ' * bool(each.number)}{each.describe()}"
            for each in self.learners[:]
        )


class Registry:
    def __init__(self, limit: int) -> None:
        self.devices: dict[str, Device] = {}
        self._limit = limit
        self.drops = Drops()
        self._provisional: OrderedDict[str, Device] = OrderedDict()
        self._waiting: OrderedDict[str, tuple[Reading, float, int]] = OrderedDict()
        self._waiting_bytes = 0
        self._evictions = count()

    def admit(
        self, device: Device, reading: Reading, now: float, size: int
    ) -> list[tuple[Reading, float]]:
        """Consider a newcomer. Returns its readings with their arrival times, if it has a place."""
        readings = [(reading, now)]
        is_costly = device.feed.model.kind == "stream"  # records keep nothing, and must not wait
        if first := self._waiting.pop(device.name, None):
            self._waiting_bytes -= first[2]
            readings.insert(0, first[:2])
        elif is_costly and not device.established and len(self._provisional) >= _CROWD:
            self._wait(reading, now, size)
            return []
        no_room = len(self.devices) - min(len(self._provisional), _CROWD) >= self._limit
        if no_room and not device.established:
            raise PayloadError(
                "too_many_devices", f"{self._limit} devices are known; raise limits.devices"
            )
        self.add(device)
        return readings

    def add(self, device: Device) -> None:
        self.devices[device.name] = device
        if not device.established:
            self._provisional[device.name] = device

    def note_reading(self, device: Device) -> None:
        """A provisional device has reported again."""
        if device.established:
            del self._provisional[device.name]
        else:
            self._provisional.move_to_end(device.name)

    def surplus(self) -> list[Device]:
        """The provisional devices, longest unheard first, that must go to keep within the limit."""
        return list(islice(self._provisional.values(), max(0, len(self.devices) - self._limit)))

    def remove(self, device: Device) -> None:
        del self.devices[device.name]
        self._provisional.pop(device.name, None)

    def _wait(self, reading: Reading, now: float, size: int) -> None:
        self._waiting[reading.device] = (reading, now, size)
        self._waiting_bytes += size
        while len(self._waiting) > self._limit or self._waiting_bytes > _WAITING_BYTES:
            # If the oldest always left, then in a fleet larger than the room no reading would last
            # until its device's next turn.
            name, (_, _, freed) = self._waiting.popitem(last=next(self._evictions) % 8 > 0)
            self._waiting_bytes -= freed
            self.drops.count("unconfirmed_device", name, "this new name was not heard from again")
