"""Notices what would go unwatched in silence: devices, fields, wrong clocks and merged series."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from edgead.align.clock import EARLIEST
from edgead.align.skew import Skew
from edgead.data.cells import fold, listing
from edgead.data.readings import Reading, contradiction
from edgead.data.text import duration, format_time
from edgead.gateway.devices import Device
from edgead.gateway.notices import Notices

_MOST_UNSCORED = 1000
_MOST_FIELDS = 4096
_OWN_CLOCK = ""


class Diagnostics:
    def __init__(self, notices: Notices) -> None:
        self.notices = notices
        self.skew = Skew()
        self._unscored: OrderedDict[str, set[int]] = OrderedDict()

    def note_unscored(self, reading: Reading, words: str) -> None:
        """Told of once it repeats itself. Till then it may be sending in pieces, or be made up."""
        name, shape = reading.device, hash(min(reading.values))
        shapes = self._unscored.setdefault(name, set())
        if shape in shapes:
            self.notices.tell("unscored_device", [name], name, f"{name} {words}")
        elif len(shapes) < _MOST_FIELDS and not reading.retained:
            shapes.add(shape)
        if len(self._unscored) > _MOST_UNSCORED:
            self._unscored.popitem(last=False)

    def note_unlearnable(self, name: str, words: str) -> None:
        self.notices.tell("unscored_device", [name], name, f"{name} is {words}")

    def note_scored(self, name: str) -> None:
        self._unscored.pop(name, None)
        self.notices.end("unscored_device", name)

    def see_fields(self, device: Device, names: Iterable[str]) -> None:
        """A field is told of once for its feed, however many devices bring it."""
        new = frozenset(names)
        device.fields = _shared(new | device.fields if len(device.fields) < _MOST_FIELDS else new)
        if device.lane is None or device.is_learned_locally:
            return
        known = {fold(column.name) for column in device.lane.detector.schema.columns}
        told, feed = self.notices.current["new_field"], device.feed.name
        unknown = {f"{feed} {name}": name for name in sorted(new) if fold(name) not in known}
        if untold := {subject: name for subject, name in unknown.items() if subject not in told}:
            summary = (
                f"{device.name} sends {listing(untold.values())}, which the model does not know"
            )
            learned, unwatched = (
                ", so the gateway learns it",
                " and so does not watch; train it again",
            )
            summary += learned if device.feed.learns else unwatched
            self.notices.tell("new_field", list(untold), device.name, summary)

    def note_too_many_fields(self, name: str, fields: list[str]) -> None:
        summary = f"{name} has brought too many new fields to learn {listing(fields)}; retrain"
        self.notices.tell("new_field", [f"{name} has too many"], name, summary)

    def see_moment(self, device: Device, reading: Reading) -> None:
        """Two values of one field at one time are a sign of series that were merged."""
        before, device.latest = device.latest, reading
        if before is None or before.time != reading.time or len(before.values) > _MOST_FIELDS:
            return
        device.latest = replace(reading, values=before.values | reading.values)
        # A fast device may stamp whole seconds, and a clock that was never set says nothing.
        is_exact = device.timing and not device.timing.is_subsecond
        is_dated = (time := reading.time or 0.0) >= EARLIEST
        if is_exact and is_dated and (words := contradiction(before.values, reading.values)):
            summary = (
                f"{device.name}: {words} at {format_time(time)}. Unless its clock has stopped, "
                "several devices may share one name: check the filter and device_name"
            )
            self.notices.tell("two_values", [device.name], device.name, summary)

    def follow_model(self, devices: Iterable[Device]) -> None:
        """What the former model did not know, this one may."""
        self.notices.current["new_field"].clear()
        for device in devices:
            self.see_fields(device, device.fields)

    def review_clocks(self, now: float) -> list[str]:
        """Returns the devices whose clocks were believed, and no longer are."""
        distrusted, skew, notices = self.skew.review(now), self.skew, self.notices
        wrong = {*skew.wrong, *[_OWN_CLOCK] * bool(skew.behind)}
        judged = (
            each
            for each in notices.told("wrong_clock")
            if (skew.is_confirmed if each == _OWN_CLOCK else skew.has_voted(each))
        )
        for subject in {*notices.current["wrong_clock"], *judged} - wrong:
            notices.end("wrong_clock", subject)
        if skew.behind:
            summary = (
                f"the gateway's clock is {_relation(-skew.behind)} that of its devices, whose "
                "times are kept; set whichever is wrong"
            )
            notices.tell("wrong_clock", [_OWN_CLOCK], None, summary)
        for name, lead in skew.wrong.items():
            others = "the other devices'" if skew.behind else "the gateway's"
            state = f"is {_relation(lead)} {others}; set whichever is wrong"
            if now + skew.behind + lead < EARLIEST:
                state = "was never set, so its readings are timed by their arrival"
            notices.tell("wrong_clock", [name], name, f"the clock of {name} {state}")
        return distrusted


def _relation(lead: float) -> str:
    return f"{duration(abs(lead))} {'ahead of' if lead > 0 else 'behind'}"


@lru_cache(256)
def _shared(fields: frozenset[str]) -> frozenset[str]:
    """One set for all the devices that send the same fields."""
    return fields
