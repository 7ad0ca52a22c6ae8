"""Silent incidents: a device misses its rhythm or says that it is offline.

Silence is timed on a clock that runs only while the gateway can hear, so that its own outage or
backlog is never blamed on a device. Devices that fall silent together share one incident.

A device on a battery says that it is offline before each sleep. So that word is taken at once only
from one that has been awake for long, or from a bridge. Otherwise the rhythm decides.
"""

import math
from collections import deque
from collections.abc import Iterable

from edgead.data.cells import listing
from edgead.data.readings import Liveness
from edgead.data.text import duration
from edgead.incidents.alerts import Reason
from edgead.incidents.fault import Fault
from edgead.incidents.register import Incident, Register, Watched

ESTABLISHED_AFTER = 20
SWEEP_EVERY = 0.5
MISSED_PAUSES = 3
SHORTEST = 15.0
"""Seconds. A network hiccup is no incident, however fast a device reports."""
TOGETHER = 5
"""This many silent devices have a common cause."""
OFFLINE_FOR = 2.0
BRIEF_WAKE = 300.0
_TOGETHER_WITHIN = 60.0
_PAUSE_MEMORY = 0.999
_BURST = 1.0
_REPLAYED = 1e-3
"""The pause between readings of long ago, whose stamps say nothing of when the next is due."""
_DAY = 86_400.0


def timeout_of(device: Watched, unknown: float = math.inf) -> float:
    """The seconds of silence that make an incident. `unknown` stands in for an unknown rhythm."""
    setting = device.silent_after
    if not (device.established or device.asleep) or setting is False:
        return math.inf
    if setting is not True:
        return setting
    timing = device.timing
    if device.readings >= ESTABLISHED_AFTER and device.usual:
        # Training saw more pauses than we have, unless the device has since become much faster.
        least = timing.gap if timing and device.usual > timing.period / 10 else 0.0
    elif timing:
        least = timing.gap
    elif device.asleep:
        least = 0.0 if device.nap else _DAY
    else:
        least = unknown
    return max(SHORTEST, least, device.least_timeout, MISSED_PAUSES * device.usual)


def _deadline(device: Watched) -> float:
    """When it will be missed. Never, if it is missed already."""
    return math.inf if device.silence else device.heard + timeout_of(device)


class Silence:
    def __init__(self, register: Register) -> None:
        self.clock = 0.0
        self._register = register
        self._gateway, self._devices = register.gateway, register.devices
        self._crowd: tuple[Incident, float] | None = None
        self._lone_raises: deque[float] = deque(maxlen=TOGETHER)
        self._disconnected_for = 0.0
        self._lenient_until = -math.inf
        self._next_due: float | None = None
        self._presumed: dict[str, float] | None = None

    def resume(self, why_unknown: str) -> None:
        """Take over the incidents from before a restart, and end those of no known device."""
        for name in list(self._register.open):
            for incident in self._register.find(name, "silent"):
                self._cover(incident, self._known(incident.covers))
                if incident.covers and not incident.unheard:
                    self.clear(incident, "retired", why_unknown)
                elif not incident.covers and name != self._gateway:
                    self.clear(incident, "retired", "the gateway has another name now")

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
        if self._next_due is None:
            for each in self._devices.values():
                each.heard = arrival
            self.clock, self._next_due = arrival, min(map(_deadline, self._devices.values()))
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

    def hear(self, device: Watched, stamp: float | None = None) -> None:
        """A reading has come from the device. `stamp` is the time that it claims."""
        clock = self.clock
        device.readings += 1
        if device.readings == 1:
            device.heard = device.first_heard = clock
        elif device.readings >= ESTABLISHED_AFTER:
            device.established = True
        pause = clock - device.heard
        if device.silence or device.offline_since is not None:
            pause = self._mark_back(device, "it reports again")
        device.heard = clock
        if not device.usual and clock - device.first_heard < _BURST:
            pause = 0.0  # a backlog has no rhythm
        if stamp is not None:
            step, device.stamp = stamp - device.stamp, stamp
            if step > 2 * pause:
                pause = self._pause_in_backlog(device, step, pause)
            elif step > 0:
                device.step = 0.0
        if pause > device.usual:
            device.usual = pause
        elif pause:
            device.usual *= _PAUSE_MEMORY

    def announce(self, liveness: Liveness, is_relayed: bool = False) -> None:
        """`is_relayed`: it is a bridge's finding about the device, not the device's own word."""
        if liveness.retained:  # old news, repeated on every subscription
            return
        if liveness.covers is not None:
            self._announce_bridge(liveness.device, liveness.online, liveness.covers)
        elif (device := self._devices.get(liveness.device)) is None:
            return
        elif liveness.online:
            # To be online is not to report, or a device that only reboots would never be missed.
            was_missed = device.silence is not None
            pause = self._mark_back(device, "it says that it is online")
            device.woke_at = self.clock
            if was_missed:
                device.heard, device.usual = self.clock, max(device.usual, pause)
        elif device.offline_since is None:
            is_brief = self.clock - device.woke_at < max(BRIEF_WAKE, device.usual)
            may_sleep = is_brief or device.readings < ESTABLISHED_AFTER
            device.asleep = may_sleep and not is_relayed and device.silent_after is not False
            device.offline_since = self.clock

    def release(self, device: Watched, reason: Reason, why: str) -> None:
        """A device is no longer missed. Its incident ends once half of its devices are not."""
        if incident := device.silence:
            device.silence = None
            incident.unheard.discard(device.name)
            if 2 * len(incident.unheard) <= len(incident.covers):
                is_shared = len(incident.covers) > 1 and reason == "recovered"
                self.clear(incident, reason, "most devices are back" if is_shared else why)

    def clear(self, incident: Incident, reason: Reason, summary: str) -> None:
        for device in self._known(incident.unheard):
            device.silence, device.heard = None, self.clock
            device.offline_since, device.asleep = None, False
        if self._crowd and self._crowd[0] is incident:
            self._crowd = None
        self._register.clear(incident, reason, summary)

    def sweep(self) -> None:
        """Raise what has come due. Call it every SWEEP_EVERY seconds."""
        self._follow_connection()
        if self._disconnected_for:
            return
        overdue: list[Watched] = []
        late: list[Watched] = []
        self._presumed = None
        for device in self._devices.values():
            quiet = self.clock - device.heard
            gone_since = None if device.asleep else device.offline_since
            if device.silence or (quiet <= 1.5 * device.usual and gone_since is None):
                continue
            if gone_since is not None:
                (overdue if self.clock - gone_since >= OFFLINE_FOR else late).append(device)
            elif quiet > (limit := self._timeout_of(device)) and self.clock >= self._lenient_until:
                overdue.append(device)
            elif quiet > limit / 2:
                late.append(device)
        if overdue:
            self._raise_overdue(overdue, late)

    def _timeout_of(self, device: Watched) -> float:
        """Where neither the device nor its model shows a rhythm, the slowest of its peers does."""
        if (own := timeout_of(device)) < math.inf or not device.established:
            return own
        if self._presumed is None:
            self._presumed = {}
            for peer in self._devices.values():
                if (known := timeout_of(peer)) < math.inf:
                    self._presumed[peer.model] = max(known, self._presumed.get(peer.model, 0.0))
        return timeout_of(device, self._presumed.get(device.model, _DAY))

    def _mark_back(self, device: Watched, why: str) -> float:
        """It is back. Returns how much of its pause to take for its rhythm."""
        pause = self.clock - device.heard
        is_usual = False
        if device.offline_since is not None:
            is_usual = abs(pause - device.nap) <= pause / 10
            device.nap, device.woke_at = pause, self.clock
            device.offline_since, device.asleep = None, False
        if device.silence and not is_usual:
            # An outage must not become the rhythm, but a device that has slowed down is learned.
            pause = min(pause, 2 * max(device.usual, SHORTEST / MISSED_PAUSES))
        self.release(device, "recovered", why)
        return pause

    def _pause_in_backlog(self, device: Watched, step: float, pause: float) -> float:
        """Readings that come faster than they were taken have the rhythm of their stamps."""
        if abs(device.stamp - self._register.now) > _DAY:
            return max(pause, _REPLAYED)
        if step < _BURST:
            return pause
        # One long step is an outage. Two in a row are the rhythm.
        sustained, device.step = min(step, device.step), step
        return max(pause, sustained)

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
            quiet = duration(self.clock - device.heard)
            summary = f"no reading for {quiet}"
            if device.offline_since is not None:
                summary = f"{summary}, and " * device.asleep + "it says that it is offline"
            elif not device.readings:
                summary = f"training knew it, but it has sent no reading in {quiet}"
            elif device.usual:
                summary += f", expected one within {duration(device.usual)}"
            self._raise(device.name, [device], summary)

    def _announce_bridge(self, bridge: str, online: bool, covers: Iterable[str]) -> None:
        if online:
            for incident in self._register.find(bridge, "silent"):
                self.clear(incident, "recovered", "it says that it is online")
        elif behind := [device for device in self._known(covers) if not device.silence]:
            names = listing([device.name for device in behind])
            self._raise(bridge, behind, f"it says that it is offline, and with it {names}")

    def _follow_connection(self) -> None:
        outages = [each for each in self._register.find(self._gateway, "silent") if not each.covers]
        if self._disconnected_for >= SHORTEST and not outages:
            self._raise(self._gateway, [], "the gateway has lost its broker and hears no device")
        elif outages and not self._disconnected_for:
            self.clear(outages[0], "recovered", "the gateway has its broker again")

    def _raise(self, name: str, devices: list[Watched], summary: str) -> Incident:
        result = self._register.without_row(name, summary)
        quiet = min((self.clock - each.heard for each in devices), default=self._disconnected_for)
        fault = Fault(self._register.now - quiet, self._register.now)
        names = [each.name for each in devices]
        incident = self._register.add("silent", "warning", result, fault, covers=names)
        self._cover(incident, devices)
        return incident

    def _cover(self, incident: Incident, devices: list[Watched]) -> None:
        incident.unheard.update(device.name for device in devices)
        for device in devices:
            device.silence, device.missed_at = incident, device.readings

    def _known(self, names: Iterable[str]) -> list[Watched]:
        return [self._devices[name] for name in names if name in self._devices]
