"""The incident tracker: results and the time go in, and events come out.

An incident belongs to a fault. It is raised when a detector's alarm on a sensor begins, and lasts
until none of its sensors has one. Alarms that begin within JOIN_WITHIN rows of the raising join;
later ones raise their own, so that an old incident never hides a new fault. One that grows more
severe is raised anew. Where a detector keeps no alarms, as for records, an anomalous row raises an
incident and calm rows clear it. `Silence` and `Limits` have the rules for the other kinds.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from edgead.data.cells import fold, listing
from edgead.data.results import (
    CLEAR_AFTER,
    JOIN_WITHIN,
    THRESHOLD,
    WARMING,
    Alarm,
    Cause,
    Result,
    Results,
)
from edgead.data.rows import DEFAULT_DEVICE
from edgead.explain.words import value_text
from edgead.incidents.alerts import ROW_KINDS, Kind, Reason
from edgead.incidents.fault import Fault, Track
from edgead.incidents.limits import Limits
from edgead.incidents.register import Event, Incident, Register, Watched
from edgead.incidents.rules import Rules
from edgead.incidents.severity import UNSEEN_STATE, is_more_severe, weigh
from edgead.incidents.silence import Silence
from edgead.incidents.suppression import Suppression, Verdict
from edgead.incidents.wording import of_some, tell

CLEAR_BELOW = 0.8

_ACCEPTED = "accepted as the new normal"
_RECOVERED = {"anomaly": "back to normal", "drift": "no longer drifting", "stuck": "moving again"}


class _Row:
    """One row of a batch, with its alarmed sensors."""

    def __init__(self, device: Watched, results: Results, at: int, alarms: Sequence[Alarm] | None):
        self.device = device
        self.score: float = results.scores.item(at)
        self.time: float | None = None if math.isnan(time := results.times.item(at)) else time
        self.place = float(device.rows) if self.time is None else self.time
        self.alarms = {alarm.column: alarm for alarm in alarms or ()}
        self._sensors = {each[0].column: each for each in results.alarmed(at)} if alarms else {}
        self._results, self._at = results, at

    def reading(self, column: str) -> tuple[Kind, Cause, float]:
        """The arguments of `Track.see`."""
        alarm = self.alarms[column]
        cause, excess = self._sensors.get(column) or (Cause(column, alarm.observed, [], 0.0), 0.0)
        schema = self.device.schema
        if isinstance(cause.observed, str) and schema:
            states = schema.inputs[schema.names.index(column)].states
            excess = 0.0 if cause.observed in states else UNSEEN_STATE
        return alarm.kind, cause, excess

    def onset(self, column: str) -> tuple[Track, float | None]:
        """A sensor's alarm as if it were new, and when its fault began."""
        kind, cause, excess = self.reading(column)
        (track := Track(kind, cause)).see(kind, cause, excess)
        timing = self.device.timing
        before = self.alarms[column].rows_before * timing.period if timing else 0.0
        return track, None if self.time is None else self.time - before

    def seconds_since(self, time: float | None) -> float:
        """A gap counts as one row."""
        timing = self.device.timing
        if timing and time is not None and self.time is not None and self.time - time <= timing.gap:
            return max(0.0, self.time - time)
        return self.device.period

    def result(self) -> Result:
        result = self._results[self._at]
        result.device, result.row = self.device.name, self.device.rows
        return result

    def about(self, fault: Fault, columns: list[str]) -> Result:
        """The result, less what the device's other incidents account for."""
        result, others = self.result(), self.alarms.keys() - set(columns)
        bystanders = [cause for cause in result.causes if cause.column not in self.alarms]
        result.violations = [v for v in result.violations if others.isdisjoint(v.columns)]
        result.summary = tell(fault, columns, result, is_alone=not others)
        result.causes = [*(fault.tracks[column].cause for column in columns), *bystanders]
        return result


class Tracker:
    """The incidents of `devices`, which the caller keeps. `incidents` were open before."""

    def __init__(
        self,
        gateway: str,
        devices: Mapping[str, Watched],
        incidents: Iterable[Incident] = (),
        rules: Rules = Rules(),  # noqa: B008  (frozen)
        most_devices: float = math.inf,
    ) -> None:
        self._register = Register(gateway, devices, incidents)
        self._devices = devices
        self.open: Mapping[str, list[Incident]] = self._register.open
        self.moved = self._register.moved
        self.silence = Silence(self._register)
        self.limits = Limits(self._register, rules.alarms, most_devices)
        self.suppression = Suppression(rules)
        self.is_muted: Callable[[str, Collection[str]], bool] = lambda _device, _columns: False
        """Muted sensors share no incident with others, and theirs are not superseded."""

    def set_time(self, now: float) -> None:
        self._register.now = now

    def drain(self) -> list[Event]:
        """The events since the last call, in order."""
        events, self._register.events = self._register.events, []
        return events

    def take(self, results: Results, part: Watched | None = None) -> None:
        """The next results. How rows are split into batches makes no difference.

        They are of a `part` of a device, if some of its columns have a detector of their own.
        """
        for _ in self._follow(results, part):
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
            self.silence.clear(incident, "accepted", "accepted: the silence is the new normal")
        if name not in retired:
            self._clear_sensors(name, "accepted", _ACCEPTED)
        return retired

    def accept_sensor(self, name: str, sensor: str) -> None:
        """Its incidents go on if other sensors are at fault in them."""
        for incident in [*self._scored(name), *self._register.find(name, "limit")]:
            others = [column for column in incident.columns if fold(column) != fold(sensor)]
            if others:
                incident.columns = others
            elif incident.columns:
                self._register.clear(incident, "accepted", f"{incident.columns[0]} is {_ACCEPTED}")
        self.limits.forget_sensor(name, sensor)
        self.moved.add(name)

    def confirmed_sensors(self) -> dict[str, list[str]]:
        """By device, the sensors of the open incidents that a person has confirmed."""
        found: dict[str, list[str]] = {}
        for origin, verdict in self.suppression.verdicts.items():
            if verdict.word == "confirm":
                for incident in self.open.get(verdict.device, ()):
                    if incident.fault.origin == origin:
                        found.setdefault(verdict.device, []).extend(incident.columns)
        return found

    def dismiss(self, verdict: Verdict, incident: Incident | None) -> None:
        """`incident` is the one that the verdict is on, if it is still open."""
        for pattern in verdict.patterns:
            if incident and pattern.column in incident.columns:  # the rest of it belongs to it
                pattern.unfinished = (
                    incident.fault.tracks[pattern.column],
                    incident.raised.severity,
                )
        self.suppression.add(verdict)
        if incident:
            self._register.clear(incident, "dismissed", "dismissed: this is normal")

    def close_as_learned(self, incident: Incident) -> None:
        words = f"what {listing(incident.columns)} showed from so early on is now taken as usual"
        self._register.clear(incident, "learned", words)

    def forget(self, device: Watched, why: str) -> None:
        self._clear_sensors(device.name, "retired", why)
        self.silence.release(device, "retired", why)

    def resume(self) -> None:
        """After a restart, once the devices are back: end the incidents of those that are not."""
        why = "the device is no longer in any feed of this gateway"
        for name in self.open.keys() - self._devices.keys():
            for incident in self._scored(name):
                self._register.clear(incident, "retired", why)
        self.limits.resume()
        self.silence.resume(why)

    def _scored(self, name: str) -> list[Incident]:
        return [each for each in self.open.get(name, ()) if each.raised.kind in ROW_KINDS]

    def _clear_sensors(self, name: str, reason: Reason, why: str) -> None:
        for incident in [*self._scored(name), *self._register.find(name, "limit")]:
            self._register.clear(incident, reason, why)
        self.limits.forget(name)
        self.suppression.end_episodes(name)

    def _follow(self, results: Results, part: Watched | None = None) -> Iterator[Watched]:
        """Yields each row's device just before the row counts."""
        arrays = (results.scores.tolist(), results.statuses.tolist(), results.alarms.tolist())
        suppressed = self.suppression.episodes
        for at, (name, score, status, alarms) in enumerate(
            zip(results.devices, *arrays, strict=True)
        ):
            yield (device := part or self._devices[DEFAULT_DEVICE if name is None else name])
            device.status = status
            if (
                alarms
                or score >= THRESHOLD
                or device.name in self.open
                or device.name in suppressed
            ):
                self._step(_Row(device, results, at, alarms), keeps_alarms=alarms is not None)
            device.rows += 1

    def _step(self, row: _Row, keeps_alarms: bool) -> None:
        name, new = row.device.name, dict(row.alarms)
        own = (each for each in self._scored(name) if row.device.elsewhere.isdisjoint(each.columns))
        going_on = [each for each in own if self._goes_on(each, row, new)]
        if new or name in self.suppression.episodes:
            onsets = self.suppression.sift(row.device, map(row.onset, new), row.time)
            for is_muted in (False, True) if onsets else ():
                alike = [each for each in onsets if self.is_muted(name, each.tracks) == is_muted]
                peers = [each for each in going_on if self.is_muted(name, each.columns) == is_muted]
                self._admit(row, alike, peers[-1] if peers else None)
        elif not (keeps_alarms or going_on) and row.score >= THRESHOLD:
            self._register.add("anomaly", "warning", row.result(), Fault(row.time, row.time))
        for incident in going_on:
            self._keep_current(incident, row)

    def _goes_on(self, incident: Incident, row: _Row, new: dict[str, Alarm]) -> bool:
        """Takes its own alarms out of `new`, or else clears it."""
        incident.rows += 1
        if incident.columns:
            kept = [column for column in incident.columns if new.pop(column, None)]
            for column in kept:
                incident.fault.see(*row.reading(column))
            # A device that warms up anew may not have found its fault again yet.
            has_ended = not kept and row.device.status != WARMING
            incident.columns = kept or incident.columns
        else:  # NaN, for a row without a score, fails both comparisons
            is_calm = row.score < CLEAR_BELOW
            incident.calm = 0 if row.score >= CLEAR_BELOW else incident.calm + is_calm
            has_ended = incident.calm >= CLEAR_AFTER and not new
        if has_ended:
            reason, words = _ending(incident)
            if reason == "recovered":
                others = (c for each in self.open[row.device.name] for c in each.columns)
                words = of_some(words, incident.raised.columns, {*others} - {*incident.columns})
            self._register.clear(incident, reason, words, row.result())
        return not has_ended

    def _admit(self, row: _Row, onsets: list[Fault], latest: Incident | None) -> None:
        """The worst alarm comes first, and gives a new incident its kind and its words."""
        tracks = {column: track for each in onsets for column, track in each.tracks.items()}
        if latest and (latest.rows <= JOIN_WITHIN or not latest.columns):
            for column, track in tracks.items():
                if latest.fault.tracks.setdefault(column, track) is not track:  # it has relapsed
                    latest.fault.see(*row.reading(column))
            latest.columns += tracks
        elif columns := list(tracks):
            since = min((each.since for each in onsets if each.since is not None), default=None)
            fault, kind = Fault(since, row.time, tracks), row.alarms[columns[0]].kind
            fault.note(row.place, columns, is_flagged=True)
            severity = weigh(fault, columns, 0.0, row.device.counters)
            self._register.add(kind, severity, row.about(fault, columns), fault, columns)

    def _keep_current(self, incident: Incident, row: _Row) -> None:
        fault, name = incident.fault, row.device.name
        seconds, fault.time = row.seconds_since(fault.time), row.time
        if not (columns := [column for column in incident.columns if column in row.alarms]):
            return
        self.moved.add(name)
        fault.note(row.place, columns, row.score >= THRESHOLD)
        severity = weigh(fault, columns, seconds, row.device.counters)
        if is_more_severe(severity, incident.raised.severity) and not self.is_muted(name, columns):
            incident.columns = sorted(columns, key=lambda column: -fault.tracks[column].excess)
            self._register.supersede(incident, severity, row.about(fault, incident.columns))


def _ending(incident: Incident) -> tuple[Reason, str]:
    """The sensor that led it may have been learned while others were still alarmed."""
    for column in [*incident.raised.columns[:1], *incident.columns]:
        if (track := incident.fault.tracks.get(column)) and not track.is_back:
            value = value_text(track.cause.observed)
            return "learned", f"{column} has stayed at about {value}, which is now taken as usual"
    return "recovered", _RECOVERED[incident.raised.kind]
