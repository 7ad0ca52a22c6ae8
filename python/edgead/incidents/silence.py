"""Silent incidents: a device misses its rhythm or says that it is offline. No I/O; handed the time.

Silence is timed on a clock that runs only while the gateway can hear, so that its own outage or
backlog is never blamed on a device. Devices that fall silent together share one incident.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable

from edgead.data.cells import listing
from edgead.data.readings import Liveness
from edgead.data.text import duration
from edgead.gateway.devices import ESTABLISHED_AFTER, Device
from edgead.gateway.feed import Feed
from edgead.incidents.book import Event, Incident, Tracker

MISSED_PAUSES = 3
SHORTEST = 15.0
"""Seconds. A network hiccup is no incident, however fast a device reports."""
TOGETHER = 5
"""This many silent devices have a common cause."""
OFFLINE_FOR = 2.0
_TOGETHER_WITHIN = 60.0
_UNKNOWN_RHYTHM = 60.0
_PAUSE_MEMORY = 0.999

Report = Callable[[Event, Incident, str], None]


def patience(device: Device) -> float:
    """The seconds of silence that make an incident; infinite while its rhythm is unknown."""
    setting = device.feed.config.silent_after
    if not device.established or setting is False:
        return math.inf
    if setting is not True:
        return setting
    timing = device.feed.timing(device.group)
    if device.readings < ESTABLISHED_AFTER:
        return max(SHORTEST, timing.gap, MISSED_PAUSES * device.usual) if timing else math.inf
    # Training saw more pauses than we have, unless the device has since become much faster.
    trained = timing.gap if timing and device.usual > timing.period / 10 else 0.0
    return max(SHORTEST, trained, MISSED_PAUSES * device.usual)


def expected_within(feed: Feed, devices: Iterable[Device], quiet: float) -> float:
    """How long a whole feed may be quiet. Returns early where `quiet` is plainly short enough."""
    if quiet <= SHORTEST:
        return SHORTEST
    if not isinstance(setting := feed.config.silent_after, bool):
        return setting
    own = [device for device in devices if device.feed is feed]
    if (keenest := min(map(patience, own), default=math.inf)) < math.inf:
        return max(SHORTEST, keenest)
    gaps = [schema.timing.gap for schema in feed.model.schemas if schema.timing]
    return max([_UNKNOWN_RHYTHM, *gaps, *(MISSED_PAUSES * device.usual for device in own)])


class Silence:
    def __init__(
        self, gateway: str, devices: dict[str, Device], tracker: Tracker, report: Report
    ) -> None:
        self.clock = 0.0
        self._gateway = gateway
        self._devices = devices
        self._tracker = tracker
        self._report = report
        self._missing: dict[str, set[str]] = {}
        """By incident id, the covered devices that have not been heard since."""
        self._crowd: tuple[Incident, float] | None = None
        self._lone_raises: deque[float] = deque(maxlen=TOGETHER)
        self._disconnected_for = 0.0
        self._lenient_until = 0.0

    def resume(self, incident: Incident) -> None:
        """Take over an incident that was open before a restart."""
        self._cover(incident, self._known(incident.covers))

    def clear_unmissed(self) -> None:
        """End the resumed incidents none of whose devices is known any longer."""
        for incidents in list(self._tracker.open.values()):
            for incident in [each for each in incidents if each.covers]:
                if not self._missing[incident.id]:
                    self.clear(incident, "the device is no longer in any feed of this gateway")

    def advance(self, seconds: float, connected: bool, behind: bool) -> None:
        if not connected:
            self._disconnected_for += seconds
            # After a broker's restart, devices need a moment to find it again too.
            self._lenient_until = self.clock + SHORTEST
        elif not behind:
            self._disconnected_for = 0.0
            self.clock += seconds

    def heard(self, device: Device) -> None:
        pause, device.heard, device.offline_since = self.clock - device.heard, self.clock, None
        if device.silence:
            # An outage must not become the rhythm, but a device that has slowed down is learned.
            pause = min(pause, 2 * max(device.usual, SHORTEST / MISSED_PAUSES))
            self.release(device, "it reports again")
        if pause > device.usual:
            device.usual = pause
        elif pause:
            device.usual *= _PAUSE_MEMORY

    def announce(self, liveness: Liveness) -> None:
        if liveness.retained:  # old news, repeated on every subscription
            return
        if liveness.covers is not None:
            self._announce_bridge(liveness.device, liveness.online, liveness.covers)
        elif device := self._devices.get(liveness.device):
            if liveness.online:
                device.heard, device.offline_since = self.clock, None
                self.release(device, "it says that it is online")
            elif device.offline_since is None:
                device.offline_since = self.clock

    def release(self, device: Device, why: str) -> None:
        """A device is no longer missed. Its incident ends once half of its devices are not."""
        if incident := device.silence:
            device.silence = None
            missing = self._missing[incident.id]
            missing.discard(device.name)
            if 2 * len(missing) <= len(incident.covers):
                self.clear(incident, why if len(incident.covers) == 1 else "most devices are back")

    def clear(self, incident: Incident, summary: str) -> None:
        for device in self._known(self._missing.pop(incident.id)):
            device.silence, device.heard, device.offline_since = None, self.clock, None
        if self._crowd and self._crowd[0] is incident:
            self._crowd = None
        self._report("cleared", self._tracker.remove(incident), summary)

    def sweep(self) -> None:
        """Raise what has come due. Call it about once a second."""
        self._follow_connection()
        if self._disconnected_for:
            return
        overdue, late = [], []
        for device in self._devices.values():
            quiet = self.clock - device.heard
            if device.silence or (quiet <= 1.5 * device.usual and device.offline_since is None):
                continue
            if self._is_overdue(device, quiet):
                overdue.append(device)
            elif device.offline_since is not None or quiet > patience(device) / 2:
                late.append(device)
        if overdue:
            self._raise_overdue(overdue, late)

    def _is_overdue(self, device: Device, quiet: float) -> bool:
        if device.offline_since is not None:
            return self.clock - device.offline_since >= OFFLINE_FOR
        return quiet > patience(device) and self.clock >= self._lenient_until

    def _raise_overdue(self, overdue: list[Device], late: list[Device]) -> None:
        if self._crowd:
            incident, since = self._crowd
            joining = [device for device in overdue if device.heard <= since]
            incident.covers += [device.name for device in joining]
            self._cover(incident, joining)
            overdue = [device for device in overdue if not device.silence]
        recent = sum(self.clock - at < _TOGETHER_WITHIN for at in self._lone_raises)
        together = overdue + late
        if overdue and len(together) > 1 and len(together) + recent >= TOGETHER:
            names = listing([device.name for device in together])
            summary = f"{len(together)} devices fell silent together: {names}"
            self._crowd = (self._raise(self._gateway, together, summary), self.clock)
            return
        for device in overdue:
            self._lone_raises.append(self.clock)
            summary = f"no reading for {duration(self.clock - device.heard)}"
            if device.offline_since is not None:
                summary = "it says that it is offline"
            elif device.usual:
                summary += f", expected one within {duration(device.usual)}"
            self._raise(device.name, [device], summary)

    def _announce_bridge(self, bridge: str, online: bool, covers: Iterable[str]) -> None:
        if online:
            for incident in self._tracker.find(bridge, "silent"):
                self.clear(incident, "it says that it is online")
        elif behind := [device for device in self._known(covers) if not device.silence]:
            names = listing([device.name for device in behind])
            self._raise(bridge, behind, f"it says that it is offline, and with it {names}")

    def _follow_connection(self) -> None:
        outages = [each for each in self._tracker.find(self._gateway, "silent") if not each.covers]
        if self._disconnected_for >= SHORTEST and not outages:
            self._raise(self._gateway, [], "the gateway has lost its broker and hears no device")
        elif outages and not self._disconnected_for:
            self.clear(outages[0], "the gateway has its broker again")

    def _raise(self, name: str, devices: list[Device], summary: str) -> Incident:
        incident = Incident(name, "silent", covers=[device.name for device in devices])
        self._cover(self._tracker.add(incident), devices)
        self._report("raised", incident, summary)
        return incident

    def _cover(self, incident: Incident, devices: list[Device]) -> None:
        self._missing.setdefault(incident.id, set()).update(device.name for device in devices)
        for device in devices:
            device.silence = incident

    def _known(self, names: Iterable[str]) -> list[Device]:
        return [self._devices[name] for name in names if name in self._devices]
