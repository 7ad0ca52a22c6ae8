"""From messages to incident changes, for all of a gateway's feeds. It is handed the time."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from edgead.data.cells import listing
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.results import READY, WARMING, Condition, Result, Results
from edgead.explain.words import summarise
from edgead.gateway.devices import Device, Registry
from edgead.gateway.drops import Drops
from edgead.gateway.feed import Feed, Model
from edgead.gateway.homeassistant import Discovery
from edgead.gateway.ledger import Ledger
from edgead.incidents.book import Event, Incident, Tracker
from edgead.incidents.silence import Silence
from edgead.mqtt.client import Message
from edgead.mqtt.topics import overlap
from edgead.payloads.decoder import Decoder
from edgead.web.status import RECENT_SCORES

FORGET_AFTER = 30 * 86_400
_TOPICS_CACHED = 4096
_CLEARED = {
    "anomaly": "back to normal",
    "drift": "back at the trained level",
    "stuck": "moving again",
}


class Site:
    def __init__(
        self,
        name: str,
        feeds: Sequence[Feed],
        device_limit: int,
        ledger: Ledger,
        discovery: Discovery | None,
    ) -> None:
        self.feeds = feeds
        self.ledger = ledger
        self.drops = Drops()
        self.registry = Registry(device_limit, self.drops)
        self.devices = self.registry.devices
        self.tracker = Tracker(
            entry.incident for entries in ledger.open.values() for entry in entries.values()
        )
        self.silence = Silence(name, self.devices, self.tracker, self._report)
        self.rows = 0
        self.changed: set[str] = set()
        """Devices whose incidents have changed, or that are gone: to be checkpointed at once."""
        self.now = 0.0
        self._discovery = discovery
        self._reader_of = lru_cache(_TOPICS_CACHED)(self._find_reader)

    def take(self, messages: Sequence[Message], now: float) -> None:
        """Decode a batch, then score the rows that are due."""
        self.now = now
        for message in messages:
            try:
                feed, decoder = self._reader_of(message.topic)
                events = decoder.decode(message.topic, message.payload, message.retained, now)
                for event in events:
                    if isinstance(event, Reading):
                        self._take_reading(feed, event, len(message.payload) // len(events))
                    else:
                        self.silence.announce(event)
            except PayloadError as error:
                self.drops.count(error.reason, message.topic, error)
            except Exception as error:  # noqa: BLE001  (or the broker would resend it for ever)
                self.drops.count("internal_error", message.topic, error, fault=True)
        for feed in self.feeds:
            self.score(feed, now)
        for device in self.registry.surplus():
            self.drops.count("evicted", device.name, "this new device gave way to newer ones")
            self.forget(device, "the device gave way to newer ones and is forgotten")

    def score(self, feed: Feed, due_by: float = math.inf) -> None:
        for detector, rows in feed.due(due_by):
            try:
                self._take_results(feed, rows.devices, detector.score_rows(rows))
            except Exception as error:  # noqa: BLE001  (other groups and feeds go on)
                self.drops.count("internal_error", feed.name, error, fault=True)

    def sweep(self) -> None:
        """Look for what has not happened. Call it about once a second."""
        self.silence.sweep()
        self.ledger.end_mutes(self.now)
        oldest = self.silence.clock - FORGET_AFTER
        if oldest > 0:
            for device in [each for each in self.devices.values() if each.heard < oldest]:
                self.forget(device, "the device has been silent for 30 days and is forgotten")

    def swap(self, feed: Feed, model: Model) -> None:
        """Devices keep their incidents and rhythm. They warm up again unless the id is the same."""
        self.score(feed)
        for name, device in self.devices.items():
            if device.feed is not feed or (group := device.group) is None:
                continue
            snapshot = feed.model.lanes[group].snapshot(name) if model.id == feed.model.id else None
            if not (snapshot and model.lanes[group].restore(name, snapshot)):
                device.group, device.status, device.saved_status = None, WARMING, WARMING
        feed.adopt(model)

    def accept(self, name: str) -> bool:
        """Make the present state of a device its normal one. False if the name is unknown."""
        device, silences = self.devices.get(name), self.tracker.find(name, "silent")
        retired = [each for each in self.devices.values() if each.silence in silences]
        for incident in silences:
            self.silence.clear(incident, "accepted: the silence is the new normal")
        for each in retired:
            self.forget(each, "accepted: the device is retired")
        if device and device not in retired:
            if device.group is not None and (
                stream := device.feed.model.lanes[device.group].stream
            ):
                stream.accept(name)
            self._clear_scored(name, "accepted as the new normal")
            self.changed.add(name)
        return bool(device or silences)

    def forget(self, device: Device, why: str) -> None:
        name = device.name
        self._clear_scored(name, why)
        self.silence.release(device, why)
        if device.group is not None:
            device.feed.model.lanes[device.group].forget(name)
        self.registry.remove(device)
        if device.established or device.saved_readings or name in self.changed:
            self.changed.add(name)
            self.ledger.withdraw_state(name)
            if self._discovery:
                self._discovery.withdraw(name)

    def clear_orphans(self) -> None:
        """After a restart, hand silences back, and close incidents whose device is not known."""
        for name, incidents in list(self.tracker.open.items()):
            for incident in incidents:
                if incident.kind == "silent":
                    self.silence.resume(incident)
            if name not in self.devices:
                self._clear_scored(name, "the device is no longer in any feed of this gateway")
        self.silence.clear_unmissed()

    def republish(self) -> None:
        """Restore the retained messages that a broker without persistence has lost."""
        for name in self.ledger.open.keys() | self.ledger.mutes.keys():
            self.ledger.publish_state(name)
        if self._discovery:
            for device in self.devices.values():
                if device.established:
                    self._discovery.announce(device.name)

    def drop_counts(self) -> Counter[str]:
        return sum((feed.drops() for feed in self.feeds), Counter(dict(self.drops.counts)))

    def _find_reader(self, topic: str) -> tuple[Feed, Decoder]:
        for feed in self.feeds:
            for topic_filter, decoder in feed.decoders.items():
                if overlap(topic_filter, topic):
                    return feed, decoder
        raise PayloadError("no_feed", "it was queued for a filter that is no longer configured")

    def _take_reading(self, feed: Feed, reading: Reading, size: int) -> None:
        device = self.devices.get(reading.device)
        if device and device.group is not None and device.feed is feed:
            self._push(device, device.group, reading, self.now)
            return
        try:
            self._take_stranger(feed, device, reading, size)
        except PayloadError as error:  # other devices in the same message carry on
            self.drops.count(error.reason, reading.device, error)

    def _take_stranger(
        self, feed: Feed, device: Device | None, reading: Reading, size: int
    ) -> None:
        """A device that is new, or new to the feed's model."""
        name = reading.device
        if not reading.values:
            return
        if (group := feed.model.route(reading)) is None:
            raise PayloadError(
                "no_model", f"the model has no group for the columns {listing(reading.values)}"
            )
        if device and device.feed is not feed:
            raise PayloadError(
                "name_clash",
                f"the feed {device.feed.name!r} has a device of this name; "
                "give one of the feeds a device_name such as 'hall2-{2}'",
            )
        if device:
            device.group, arrivals = group, [(reading, self.now)]
        else:
            clock, is_trained = self.silence.clock, name in feed.model.trained
            device = Device(name, feed, group, is_trained, heard=clock, counted_from=(clock, 0))
            arrivals = self.registry.admit(device, reading, self.now, size)
            self._introduce(device)
        for each, arrival in arrivals:
            self._push(device, group, each, arrival)

    def _push(self, device: Device, group: int, reading: Reading, arrival: float) -> None:
        feed = device.feed
        if feed.model.lanes[group].aligner.push(reading, arrival):
            device.readings += 1
            device.seen_at = arrival
            self.silence.heard(device)
            feed.heard = device.heard
            if not device.established:
                self.registry.vouch(device)
                self._introduce(device)

    def _introduce(self, device: Device) -> None:
        if self._discovery and device.established:
            self._discovery.announce(device.name)

    def _take_results(self, feed: Feed, names: Sequence[str], results: Results) -> None:
        self.rows += len(results)
        columns = (results.scores.tolist(), results.statuses.tolist())
        for name, score, status in zip(names, *columns, strict=True):
            device = self.devices[name]
            device.scores.append(score)
            if len(device.scores) > RECENT_SCORES:
                del device.scores[0]
            device.status = status
            device.rows += 1
        for event, incident, position in self.tracker.update(results):
            result = results[position]
            result.device = name = incident.device
            result.row = self.devices[name].rows - names[position:].count(name)
            if event == "cleared":
                result.summary = _CLEARED[incident.kind]
            elif own := [each for each in result.conditions if _belongs(each, incident)]:
                result.summary = summarise((), (), own)
            self._record(event, incident, result, feed.model.id)

    def _clear_scored(self, name: str, summary: str) -> None:
        for incident in [each for each in self.tracker.open.get(name, ()) if each.kind != "silent"]:
            self._report("cleared", self.tracker.remove(incident), summary)

    def _report(self, event: Event, incident: Incident, summary: str) -> None:
        """Record a change that no row caused."""
        device = self.devices.get(incident.device)
        row, status = (device.rows, device.status) if device else (0, READY)
        result = Result.unexplained(row, self.now, incident.device, math.nan, status)
        result.summary = summary
        self._record(event, incident, result, device.feed.model.id if device else None)

    def _record(self, event: Event, incident: Incident, result: Result, model: str | None) -> None:
        self.ledger.record(event, incident, result, model, self.now)
        # A restart can only go on missing the devices that it knows.
        covered = filter(None, map(self.devices.get, incident.covers))
        self.changed.update([incident.device, *(d.name for d in covered if not d.saved_readings)])


def _belongs(condition: Condition, incident: Incident) -> bool:
    return condition.kind == incident.kind and condition.column in incident.columns
