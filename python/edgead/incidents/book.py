"""The incident book: results and the time go in, and events come out.

An incident belongs to a fault. It is raised when a detector's alarm on a sensor begins, and lasts
until none of its sensors has one. Alarms that begin within JOIN_WITHIN rows of the raising join;
later ones raise their own, so that an old incident never hides a new fault. Where a detector keeps
no alarms, as for records, an anomalous row raises an incident and calm rows clear it. `Silence` has
the rules for the rest.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from edgead.data.results import (
    CLEAR_AFTER,
    JOIN_WITHIN,
    THRESHOLD,
    WARMING,
    Alarm,
    Condition,
    Result,
    Results,
)
from edgead.data.rows import DEFAULT_DEVICE
from edgead.explain.words import summarise
from edgead.incidents.register import Event, Incident, Register, Watched
from edgead.incidents.silence import Silence

CLEAR_BELOW = 0.8

_RECOVERED = {"anomaly": "back to normal", "drift": "no longer drifting", "stuck": "moving again"}


class Book:
    """The incidents of `devices`, which the caller keeps. `incidents` were open before."""

    def __init__(
        self, gateway: str, devices: Mapping[str, Watched], incidents: Iterable[Incident] = ()
    ) -> None:
        self._register = Register(gateway, devices, incidents)
        self._devices = devices
        self.open: Mapping[str, list[Incident]] = self._register.open
        self.silence = Silence(self._register)

    def set_time(self, now: float) -> None:
        self._register.now = now

    def drain(self) -> list[Event]:
        """The events since the last call, in order."""
        events, self._register.events = self._register.events, []
        return events

    def take(self, results: Results) -> None:
        """The next results. How rows are split into batches makes no difference."""
        for _ in self._follow(results):
            pass

    def replay(self, results: Results, arrivals: Iterable[float]) -> None:
        """As `take`, with each row heard at its arrival, and the silences that fall between."""
        for device, arrival in zip(self._follow(results), arrivals, strict=True):
            self.silence.hear_at(device, arrival)

    def accept(self, name: str) -> list[str]:
        """End a device's incidents at a person's word. Returns the devices that this retires."""
        retired = []
        for incident in self._register.find(name, "silent"):
            retired += sorted(incident.unheard)
            self.silence.clear(incident, "accepted: the silence is the new normal")
        if name not in retired:
            self._clear_scored(name, "accepted as the new normal")
        return retired

    def forget(self, device: Watched, why: str) -> None:
        self._clear_scored(device.name, why)
        self.silence.release(device, why)

    def resume(self) -> None:
        """After a restart, once the devices are back: end the incidents of those that are not."""
        why = "the device is no longer in any feed of this gateway"
        for name in self.open.keys() - self._devices.keys():
            self._clear_scored(name, why)
        self.silence.resume(why)

    def _clear_scored(self, name: str, why: str) -> None:
        for incident in list(self.open.get(name, ())):
            if incident.raised.kind != "silent":
                self._register.clear(incident, why)

    def _follow(self, results: Results) -> Iterator[Watched]:
        """Yields each row's device just before the row counts."""
        arrays = (results.scores.tolist(), results.statuses.tolist(), results.alarms.tolist())
        for at, (name, score, status, alarms) in enumerate(
            zip(results.devices, *arrays, strict=True)
        ):
            yield (device := self._devices[DEFAULT_DEVICE if name is None else name])
            device.status = status
            if alarms or score >= THRESHOLD or device.name in self.open:
                self._step(device, results, at, score, alarms)
            device.rows += 1

    def _step(
        self,
        device: Watched,
        results: Results,
        at: int,
        score: float,
        alarms: Sequence[Alarm] | None,
    ) -> None:
        new = {alarm.column: alarm for alarm in alarms or ()}
        latest = None
        for incident in list(self.open.get(device.name, ())):
            if incident.raised.kind == "silent":
                continue
            incident.rows += 1
            if incident.columns:
                kept = [column for column in incident.columns if new.pop(column, None)]
                # A device that warms up anew may not have found its fault again yet.
                has_ended = not kept and device.status != WARMING
                incident.columns = kept or incident.columns
            else:  # NaN, for a row without a score, fails both comparisons
                incident.calm = 0 if score >= CLEAR_BELOW else incident.calm + (score < CLEAR_BELOW)
                has_ended = incident.calm >= CLEAR_AFTER and not new
            if has_ended:
                words = _RECOVERED[incident.raised.kind]
                self._register.clear(incident, words, _result(device, results, at))
            else:
                latest = incident
        if latest and (latest.rows <= JOIN_WITHIN or not latest.columns):
            latest.columns += new
        elif new or (alarms is None and score >= THRESHOLD):
            self._raise(_result(device, results, at), list(new.values()))

    def _raise(self, result: Result, alarms: list[Alarm]) -> None:
        """The worst alarm comes first, and gives the incident its kind and its words."""
        kind = alarms[0].kind if alarms else "anomaly"
        if kind != "anomaly":
            own = [Condition(kind, a.column, a.observed) for a in alarms if a.kind == kind]
            result.summary = summarise((), (), own)
        self._register.add(kind, result, [alarm.column for alarm in alarms])


def _result(device: Watched, results: Results, at: int) -> Result:
    result = results[at]
    result.device, result.row = device.name, device.rows
    return result
