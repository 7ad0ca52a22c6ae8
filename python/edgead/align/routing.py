"""Which of a model's device groups scores a device."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import islice

from edgead.data.cells import fold
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.schema import Schema
from edgead.model.bundle import Group
from edgead.payloads.options import Limits

MAX_UNROUTED = 1000
_OTHER_COLUMNS_LISTED = 16
_NAME_SHOWN = 80


def match_group(groups: Sequence[Group], device: str, columns: Iterable[str]) -> int | None:
    """The group trained on that device, or else the one whose columns are most like these.

    Any other device must send over half of a group's inputs: a shared `battery` is not enough.
    """
    names = set(map(fold, columns))
    best, best_likeness = None, 0.0
    for index, group in enumerate(groups):
        inputs, known = _names(group.schema)
        if device in group.devices and not names.isdisjoint(inputs):
            return index
        likeness = len(names & known) / len(names | known)
        if 2 * len(names & inputs) > len(inputs) and likeness > best_likeness:
            best, best_likeness = index, likeness
    return best


def group_to_take_over(
    groups: Sequence[Group], device: str, inputs: Collection[str], fields: Iterable[str] = ()
) -> int | None:
    """The group that can take over a device which is scored on `inputs`, and has sent `fields`."""
    sent = {*inputs, *fields}
    if not inputs or (group := match_group(groups, device, sent)) is None:
        return None
    # A group takes the devices that it was trained on even if they share a single column.
    schema = groups[group].schema
    shared = len({schema.position(name) for name in sent} - {None})
    return group if 2 * shared > len(schema.inputs) or shared >= len(inputs) else None


class Router:
    """Routes each device once, as soon as its readings have shown what it is."""

    def __init__(self, groups: Sequence[Group], limits: Limits = Limits()) -> None:  # noqa: B008
        self.unrouted: dict[str, set[str]] = {}
        """The latest devices that fit no group, with some of their columns."""
        self._groups = groups
        self._limit = limits.devices
        self._routes: dict[str, int] = {}
        self._trained = {device for group in groups for device in group.devices}
        self._known = frozenset().union(*(_names(group.schema)[1] for group in groups))

    def route(self, reading: Reading) -> int | None:
        index = self._routes.get(reading.device)
        return self._find(reading) if index is None else index

    def forget(self, device: str) -> None:
        self._routes.pop(device, None)
        self.unrouted.pop(device, None)

    def _find(self, reading: Reading) -> int | None:
        device = reading.device
        is_trained = device in self._trained
        if len(self._routes) >= self._limit and not is_trained:
            raise PayloadError("too_many_devices", f"there are {self._limit} devices already")
        seen = self.unrouted.pop(device, set())
        names = set(map(fold, reading.values))
        has_come_round = not seen.isdisjoint(names)
        seen |= names & self._known
        room = max(0, _OTHER_COLUMNS_LISTED - len(seen - self._known))
        seen.update(name[:_NAME_SHOWN] for name in islice(sorted(names - seen), room))
        index = match_group(self._groups, device, seen)
        if index is not None and (is_trained or has_come_round or self._is_final(index, seen)):
            self._routes[device] = index
            return index
        if len(self.unrouted) >= MAX_UNROUTED:
            del self.unrouted[next(iter(self.unrouted))]
        self.unrouted[device] = seen
        return None

    def _is_final(self, chosen: int, seen: set[str]) -> bool:
        """Whether no group that reports piecemeal could still turn out to fit better."""
        return not any(
            index != chosen
            and group.schema.timing is not None
            and group.schema.timing.merged
            and seen & self._known <= _names(group.schema)[1]
            for index, group in enumerate(self._groups)
        )


@lru_cache(maxsize=1024)
def _names(schema: Schema) -> tuple[frozenset[str], frozenset[str]]:
    """The folded names of a schema's inputs, and of all its columns."""
    every = frozenset(fold(column.name) for column in schema.columns)
    return frozenset(map(fold, schema.names)), every
