"""Silent incidents: a device misses its rhythm or says that it is offline.

Silence is timed on a clock that runs only while the gateway can hear, so that its own outage or
backlog is never blamed on a device. Devices that fall silent together share one incident.
"""

import math
from collections import deque
from collections.abc import Iterable

from edgead.data.cells import listing
from edgead.data.readings import Liveness
from edgead.data.text import duration
from edgead.incidents.register import Incident, Register, Watched

ESTABLISHED_AFTER = 20
SWEEP_EVERY = 0.5
MISSED_PAUSES = 3
SHORTEST = 15.0
"""Seconds. A network hiccup is no incident, however fast a device reports."""
TOGETHER = 5
"""This many silent devices have a common cause."""
OFFLINE_FOR = 2.0
_TOGETHER_WITHIN = 60.0
_PAUSE_MEMORY = 0.999


def patience(device: Watched) -> float:
    """The seconds of silence that make an incident; infinite while its rhythm is unknown."""
    setting = device.silent_after
    if not device.established or setting is False:
        return math.inf
    if setting is not True:
        return setting
    timing = device.timing
    if device.readings < ESTABLISHED_AFTER:
        return max(SHORTEST, timing.gap, MISSED_PAUSES * device.usual) if timing else math.inf
    # Training saw more pauses than we have, unless the device has since become much faster.
    trained = timing.gap if timing and device.usual > timing.period / 10 else 0.0
    return max(SHORTEST, trained, MISSED_PAUSES * device.usual)


def _deadline(device: Watched) -> float:
    """When it will be missed. Never, if it is missed already or has yet to report."""
    return math.inf if device.silence or not device.readings else device.heard + patience(device)


class Silence:
    def __init__(self, register: Register) -> None:
        self.clock = 0.0
        self._register = register
        self._gateway, self._devices = register.gateway, register.devices
        self._crowd: tuple[Incident, float] | None = None
        self._lone_raises: deque[float] = deque(maxlen=TOGETHER)
        self._disconnected_for = 0.0
        self._lenient_until = -math.inf
        self._next_due = math.inf

    def resume(self, why_unknown: str) -> None:
        """Take over the incidents from before a restart, and end those of no known device."""
        for name in list(self._register.open):
            for incident in self._register.find(name, "silent"):
                self._cover(incident, self._known(incident.covers))
                if incident.covers and not incident.unheard:
                    self.clear(incident, why_unknown)

    def advance(self, seconds: float, connected: bool, behind: bool) -> None:
        if not connected:
            self._disconnected_for += seconds
            # After a broker's restart, devices need a moment to find it again too.
            self._lenient_until = self.clock + SHORTEST
        elif not behind:
            self._disconnected_for = 0.0
            self.clock += seconds

    def hear_at(self, device: Watched, arrival: float) -> None:
        """For a log, whose times are the only clock. Makes the sweeps that would find something."""
        while self._next_due < arrival - SWEEP_EVERY:
            sweep = (max(self._next_due, self.clock) // SWEEP_EVERY + 1) * SWEEP_EVERY
            self._next_due = min(map(_deadline, self._devices.values()))
            if self._next_due < sweep:
                self.clock = self._register.now = max(sweep, self.clock)
                self.sweep()
                self._next_due = max(sweep, min(map(_deadline, self._devices.values())))
        self.clock = self._register.now = arrival
        self.hear(device)
        self._next_due = min(self._next_due, _deadline(device))

    def hear(self, device: Watched) -> None:
        """A reading has come from the device."""
        device.readings += 1
        if device.readings == 1:
            device.heard = self.clock
        elif device.readings >= ESTABLISHED_AFTER:
            device.established = True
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

    def release(self, device: Watched, why: str) -> None:
        """A device is no longer missed. Its incident ends once half of its devices are not."""
        if incident := device.silence:
            device.silence = None
            incident.unheard.discard(device.name)
            if 2 * len(incident.unheard) <= len(incident.covers):
                self.clear(incident, why if len(incident.covers) == 1 else "most devices are back")

    def clear(self, incident: Incident, summary: str) -> None:
        for device in self._known(incident.unheard):
            device.silence, device.heard, device.offline_since = None, self.clock, None
        if self._crowd and self._crowd[0] is incident:
            self._crowd = None
        self._register.clear(incident, summary)

    def sweep(self) -> None:
        """Raise what has come due. Call it every SWEEP_EVERY seconds."""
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

    def _is_overdue(self, device: Watched, quiet: float) -> bool:
        if device.offline_since is not None:
            return self.clock - device.offline_since >= OFFLINE_FOR
        return quiet > patience(device) and self.clock >= self._lenient_until

    def _raise_overdue(self, overdue: list[Watched], late: list[Watched]) -> None:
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
            for incident in self._register.find(bridge, "silent"):
                self.clear(incident, "it says that it is online")
        elif behind := [device for device in self._known(covers) if not device.silence]:
            names = listing([device.name for device in behind])
            self._raise(bridge, behind, f"it says that it is offline, and with it {names}")

    def _follow_connection(self) -> None:
        outages = [each for each in self._register.find(self._gateway, "silent") if not each.covers]
        if self._disconnected_for >= SHORTEST and not outages:
            self._raise(self._gateway, [], "the gateway has lost its broker and hears no device")
        elif outages and not self._disconnected_for:
            self.clear(outages[0], "the gateway has its broker again")

    def _raise(self, name: str, devices: list[Watched], summary: str) -> Incident:
        result = self._register.without_row(name, summary)
        incident = self._register.add("silent", result, covers=[each.name for each in devices])
        self._cover(incident, devices)
        return incident

    def _cover(self, incident: Incident, devices: list[Watched]) -> None:
        incident.unheard.update(device.name for device in devices)
        for device in devices:
            device.silence = incident

    def _known(self, names: Iterable[str]) -> list[Watched]:
        return [self._devices[name] for name in names if name in self._devices]
