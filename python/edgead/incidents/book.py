"""The incident book: results and the time go in, and events come out.

An anomaly is raised by the first anomalous row, and cleared by CLEAR_AFTER rows in a row that
score under CLEAR_BELOW. A drift or stuck incident lasts until none of its sensors has that
condition. Sensors that gain it within JOIN_WITHIN rows of the raising join; later ones raise
their own, so that an old incident never hides a new fault. `Silence` has the rules for the rest.
"""

from collections.abc import Iterable, Iterator, Mapping

from edgead.data.results import CHANGED, DRIFT, READY, STUCK, THRESHOLD, Result, Results
from edgead.data.rows import DEFAULT_DEVICE
from edgead.explain.words import summarise
from edgead.incidents.alerts import Kind
from edgead.incidents.register import Event, Incident, Register, Watched
from edgead.incidents.silence import Silence

CLEAR_AFTER = 10
CLEAR_BELOW = 0.8
JOIN_WITHIN = 100

_CONDITION_FLAGS: dict[Kind, int] = {"drift": DRIFT, "stuck": STUCK}
_RECOVERED = {"drift": "back at the trained level", "stuck": "moving again"}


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
        arrays = (results.scores.tolist(), results.statuses.tolist(), results.flags.tolist())
        for at, (name, score, status, flags) in enumerate(
            zip(results.devices, *arrays, strict=True)
        ):
            yield (device := self._devices[DEFAULT_DEVICE if name is None else name])
            device.status = status
            if flags or score >= THRESHOLD or device.name in self.open:
                self._step(device, results, at, score, flags)
            device.rows += 1

    def _step(self, device: Watched, results: Results, at: int, score: float, flags: int) -> None:
        anomaly, open_flags = None, 0
        for incident in self.open.get(device.name, ()):
            incident.rows += 1
            open_flags |= _CONDITION_FLAGS.get(incident.raised.kind, 0)
            if incident.raised.kind == "anomaly":
                anomaly = incident
        # A row without a score, NaN, fails every comparison and so leaves an anomaly as it is.
        if anomaly is None:
            if score >= THRESHOLD:
                self._register.add("anomaly", _result(device, results, at))
        elif score >= CLEAR_BELOW:
            anomaly.calm = 0
        elif score < CLEAR_BELOW:
            anomaly.calm += 1
            if anomaly.calm >= CLEAR_AFTER:
                self._register.clear(anomaly, "back to normal", _result(device, results, at))
        # Flags differ without CHANGED after a restart or a new model. A detector that is still
        # settling may not have found a condition yet, which is no reason to clear it.
        settled = device.status == READY
        if flags & CHANGED or flags & ~open_flags or (settled and flags != open_flags):
            result = _result(device, results, at)
            for kind in _CONDITION_FLAGS:
                self._follow_conditions(device.name, kind, result)

    def _follow_conditions(self, name: str, kind: Kind, result: Result) -> None:
        present = {each.column: each for each in result.conditions if each.kind == kind}
        for incident in self._register.find(name, kind):
            incident.columns = [column for column in incident.columns if column in present]
            if not incident.columns:
                self._register.clear(incident, _RECOVERED[kind], result)
        incidents = self._register.find(name, kind)
        known = {column for incident in incidents for column in incident.columns}
        if new := [column for column in present if column not in known]:
            if incidents and incidents[-1].rows <= JOIN_WITHIN:
                incidents[-1].columns += new
            else:
                result.summary = summarise((), (), [present[column] for column in new])
                self._register.add(kind, result, new)


def _result(device: Watched, results: Results, at: int) -> Result:
    result = results[at]
    result.device, result.row = device.name, device.rows
    return result
