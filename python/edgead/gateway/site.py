"""From messages to incident changes, for all of a gateway's feeds. It is handed the time."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from edgead.data.cells import fold, listing
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.rows import Rows
from edgead.data.schema import Schema
from edgead.detect.base import Detector
from edgead.gateway.devices import Device, Registry
from edgead.gateway.diagnostics import Diagnostics
from edgead.gateway.feed import Feed
from edgead.gateway.homeassistant import Discovery
from edgead.gateway.learner import Learner
from edgead.gateway.learning import Learning
from edgead.gateway.ledger import Ledger
from edgead.gateway.unlearning import Unlearning
from edgead.incidents.register import Watched
from edgead.mqtt.client import Message
from edgead.mqtt.topics import matcher
from edgead.payloads.decoder import Decoder
from edgead.storage.history import History
from edgead.web.status import RECENT_SCORES

FORGET_AFTER = 30 * 86_400
_RELAYS = re.compile(r"^spBv1\.0/|(^|/)zigbee2mqtt[^/]*/")
"""Topics on which it is a bridge that says whether a device is online."""


class Site:
    def __init__(
        self,
        feeds: Sequence[Feed],
        registry: Registry,
        ledger: Ledger,
        diagnostics: Diagnostics,
        discovery: Discovery | None,
        history: History | None,
        unlearning: Unlearning,
        learning: Learning,
    ) -> None:
        self.feeds = feeds
        self.ledger, self.tracker, self.silence = ledger, ledger.tracker, ledger.tracker.silence
        self.registry, self.devices, self.drops = registry, registry.devices, registry.drops
        self.diagnostics, self.skew = diagnostics, diagnostics.skew
        self.history, self.unlearning = history, unlearning
        self.learning = learning
        learning.before_stage, learning.after_stage = self._score_learned, self._has_learned
        self.rows = 0
        self.changed: set[str] = set()
        """Devices whose incidents have changed, or that are gone: to be checkpointed at once."""
        self.now = 0.0
        self.limits = self.tracker.limits
        self.limits.catch_up = self._catch_up
        self._discovery = discovery
        self._readers = [(feed, decoder) for feed in feeds for decoder in feed.decoders.values()]
        self._match = matcher(each for feed in feeds for each in feed.decoders).fullmatch

    def take(self, messages: Sequence[Message], now: float) -> None:
        """Decode a batch, then score the rows that are due."""
        self.now = now
        self.tracker.set_time(now)
        self.learning.begin_batch()
        for message in messages:
            try:
                feed, decoder = self._reader_of(message.topic)
                items = decoder.decode(message.topic, message.payload, message.retained, now)
                for item in items:
                    if isinstance(item, Reading):
                        self._take_reading(feed, item, len(message.payload) // len(items))
                    else:
                        self.silence.announce(item, bool(_RELAYS.search(message.topic)))
            except PayloadError as error:
                self.drops.count(error.reason, message.topic, error)
            except Exception as error:  # noqa: BLE001  (or the broker would resend it for ever)
                self.drops.count("internal_error", message.topic, error, is_bug=True)
        for feed in self.feeds:
            self.score(feed, now)
        for device in self.registry.surplus():
            self.drops.count("evicted", device.name, "this new device gave way to newer ones")
            self.forget(device, "the device gave way to newer ones and is forgotten")

    def score(self, feed: Feed, due_by: float = math.inf) -> None:
        for detector, rows in feed.due(due_by):
            self._score_rows(feed, detector, rows)
        for learner, device in [*self.learning.active.items()]:
            if device.feed is feed:
                self._score_learned(device, learner, due_by)
        self.record_events()

    def record_events(self) -> None:
        self.unlearning.follow(events := self.tracker.drain())
        self.ledger.record(events)
        for event in events:
            name = str(event.alert.device)
            if self.history:
                self.history.keep_detail(name, self.now)
            if event.alert.kind == "limit":
                self._introduce_unscored(name)
            # A restart can only go on missing the devices that it knows.
            covers = (each for i in self.tracker.open.get(name, ()) for each in i.covers)
            covered = filter(None, map(self.devices.get, covers))
            self.changed.update([name, *(d.name for d in covered if not d.saved_readings)])

    def sweep(self) -> None:
        """Look for what has not happened. Call it every SWEEP_EVERY seconds."""
        self.silence.sweep()
        self.limits.sweep(self.silence.clock)
        self.record_events()
        self.ledger.save_waits(self.now)
        self.ledger.end_mutes(self.now)
        self.ledger.refresh(self.now)
        if self.skew.is_stale:
            self.review_clocks()
        oldest = self.silence.clock - FORGET_AFTER
        if oldest > 0:
            for device in [each for each in self.devices.values() if each.heard < oldest]:
                self.forget(device, "the device has been silent for 30 days and is forgotten")

    def expect_trained(self) -> None:
        """Follow the devices that training named, so that one which never speaks is missed."""
        expected: dict[str, Feed] = {}
        for feed in self.feeds:
            if feed.model.kind == "stream":
                for name in filter(feed.config.may_name, feed.model.trained):
                    expected.setdefault(name, feed)
        for device in [d for d in self.devices.values() if not d.readings and not d.lane]:
            if device.name not in expected:
                self.forget(device, "the model no longer names this device")
        for name in sorted(expected.keys() - self.devices.keys() - self.ledger.retired):
            device = Device(name, feed=expected[name], established=True, heard=self.silence.clock)
            device.assign(None)
            self.registry.add(device)
            self._introduce(device)

    def review_clocks(self) -> None:
        for name in self.diagnostics.review_clocks(self.now):
            for lane in self.devices[name].lanes:
                lane.aligner.distrust_clock(name)
        for feed in self.feeds:
            for lane in feed.lanes:
                lane.aligner.correction = self.skew.correction

    def knows(self, name: str, sensor: str | None = None) -> bool:
        device, columns = self.devices.get(name), self.limits.columns_of(name)
        if sensor is None:
            return device is not None or name in self.tracker.open or bool(columns)
        return fold(sensor) in map(
            fold, [*columns, *(c.name for c in (device.columns if device else ()))]
        )

    def accept(self, name: str, sensor: str | None = None) -> bool:
        """Make the present state of a device or a sensor its normal one. False if it is unknown."""
        if not self.knows(name, sensor):
            return False
        if sensor is not None:
            self.tracker.accept_sensor(name, sensor)
        for retired in self.tracker.accept(name) if sensor is None else ():
            self.forget(self.devices[retired], "accepted: the device is retired")
        if device := self.devices.get(name):
            for _, detector in device.lanes:
                if sensor is None or fold(sensor) in map(fold, detector.columns):
                    detector.accept(name, sensor)
            self.learning.accept(device, sensor)
            self.unlearning.forget(name)
            self.changed.add(name)
        self.record_events()
        return True

    def forget(self, device: Device, why: str) -> None:
        name = device.name
        self.tracker.forget(device, why)
        self.record_events()
        if device.lane:
            device.lane.forget(name)
        device.feed.former_lanes.pop(name, None)
        self.learning.drop(device, [*device.learners, *device.resting])
        self.learning.leaving.discard(name)
        self.registry.remove(device)
        if device.rows:
            self.unlearning.forget(name)
        self.skew.forget(name)
        if name in device.feed.model.trained:
            self.ledger.retire(name)
        if device.established or device.saved_readings or name in self.changed:
            self.changed.add(name)
            self._withdraw(name)

    def republish(self) -> None:
        """Put right what is retained. A broker may have lost it, or gone back to an old save."""
        for name in self.ledger.stated():
            self.ledger.publish_state(name)
        for name in [name for name in self.ledger.withdrawn if name not in self.devices]:
            self._withdraw(name)
        for device in self.devices.values():
            self._introduce(device)
        for name, incidents in self.tracker.open.items():
            if any(each.raised.kind == "limit" for each in incidents):
                self._introduce_unscored(name)

    def drop_counts(self) -> Counter[str]:
        return sum((feed.drops() for feed in self.feeds), Counter(dict(self.drops.counts)))

    def _reader_of(self, topic: str) -> tuple[Feed, Decoder]:
        if (match := self._match(topic)) and match.lastindex:
            return self._readers[match.lastindex - 1]
        raise PayloadError("no_feed", "it was queued for a filter that is no longer configured")

    def _take_reading(self, feed: Feed, reading: Reading, size: int) -> None:
        device = self.devices.get(reading.device)
        if (
            device
            and device.lane
            and device.feed is feed
            and not (device.learners and device.is_young)
        ):
            self._push(device, reading, self.now)
            return
        try:
            is_taken = self._take_unassigned(feed, device, reading, size)
        except PayloadError as error:  # other devices in the same message carry on
            self.drops.count(error.reason, reading.device, error)
            self.diagnostics.note_unscored(reading, f"is not scored: {error}")
            is_taken = False
        if self.limits and not is_taken and not (device and device.lane):
            self._check_limits(feed, None, reading)

    def _check_limits(self, feed: Feed, schema: Schema | None, reading: Reading) -> None:
        now = self.now + self.skew.correction * (reading.time is not None)
        if self.limits.hear(reading, now, self.silence.clock, schema):
            feed.heard = self.silence.clock

    def _catch_up(self, name: str) -> None:
        """Score a device's earlier rows, whose alerts must come before that of a limit."""
        if device := self.devices.get(name):
            self.score(device.feed, self.now)

    def _take_unassigned(
        self, feed: Feed, device: Device | None, reading: Reading, size: int
    ) -> bool:
        """A device that is new, or new to the feed's model. False if its reading must wait."""
        name = reading.device
        if not reading.values:
            return False
        if (group := feed.model.route(reading)) is None:
            if not feed.learns:
                why = f"the model has no group for the columns {listing(reading.values)}"
                raise PayloadError("no_model", why)
            if reading.retained and device is None:  # such as a setting, or a device long gone
                return False
        if device and not device.readings and not device.lane:  # it was only expected
            device.feed, device.counted_from = feed, (self.silence.clock, 0)
        elif device and device.feed is not feed:
            raise PayloadError(
                "name_clash",
                f"the feed {device.feed.name!r} has a device of this name; "
                "give one of the feeds a device_name such as 'hall2-{2}'",
            )
        arrivals = [(reading, self.now)]
        if device is None:
            device = Device(name, feed=feed, established=name in feed.model.trained)
            device.heard, device.counted_from = self.silence.clock, (self.silence.clock, 0)
            arrivals = self.registry.admit(device, reading, self.now, size)
            self._introduce(device)
        if group is not None:
            self._hand_over(device, group)
        elif not device.learners:
            device.assign(None)
        for each, arrival in arrivals:
            self._push(device, each, arrival)
        if group is None and feed.model.groups:
            self.diagnostics.note_unscored(
                reading, "fits no model, so the gateway learns it by itself"
            )
        return bool(arrivals)

    def _hand_over(self, device: Device, group: int) -> None:
        """One that sends in pieces may have fitted no group until now."""
        self.learning.arrange(device, device.feed.model.schemas[group])
        device.assign(group)
        device.fields = frozenset()
        self.diagnostics.note_scored(device.name)

    def _push(self, device: Device, reading: Reading, arrival: float) -> None:
        feed, stamp, lane = device.feed, reading.time, device.lane
        if not device.fields.issuperset(reading.values):
            self.diagnostics.see_fields(device, reading.values)
            if feed.learns and (left := self.learning.see_fields(device, reading.values)):
                self.diagnostics.note_too_many_fields(device.name, left)
        if stamp is not None and not reading.retained:
            self.diagnostics.see_moment(device, reading)
        is_vote = stamp is not None and not (reading.local or reading.retained)
        if is_vote and self.skew.hear(device.name, stamp or 0.0, arrival):
            self.review_clocks()
        if self.limits:
            self._check_limits(feed, lane.detector.schema if lane else None, reading)
        is_taken = False
        if device.learners:
            is_taken = self.learning.push(device, reading, arrival, self.skew.correction)
            is_theirs = device.is_learned_locally or self.learning.has_all(device, reading)
            lane = None if is_theirs else lane
        if (lane and lane.aligner.push(reading, arrival)) or is_taken:
            device.seen_at, is_provisional = arrival, not device.established
            self.silence.hear(device, stamp)
            feed.heard = device.heard
            if is_provisional:
                self.registry.note_reading(device)
                self._introduce(device)

    def _withdraw(self, name: str) -> None:
        self.ledger.withdraw_state(name)
        if self._discovery:
            self._discovery.withdraw(name)

    def _introduce(self, device: Device) -> None:
        if device.established and self._discovery:
            self._discovery.announce(device.name)
        elif device.established and self.ledger.has_lost_track:
            self.ledger.publish_state(device.name)

    def _introduce_unscored(self, name: str) -> None:
        """A device that fits no model is announced once it has a limit's incident."""
        if self._discovery and not (name in self.devices and self.devices[name].established):
            self._discovery.announce(name)

    def _score_learned(self, device: Device, learner: Learner, due_by: float | None = None) -> None:
        if lane := learner.lane:
            if len(rows := lane.aligner.drain(self.now if due_by is None else due_by)):
                part = learner.watched if learner.number else None
                self._score_rows(device.feed, lane.detector, rows, part)
            if not lane.aligner.is_waiting:
                self.learning.active.pop(learner, None)

    def _has_learned(self, device: Device) -> None:
        self.record_events()
        self.unlearning.forget(device.name)
        self.changed.add(device.name)
        if device.lane is None and device.established:
            self.diagnostics.note_unlearnable(device.name, device.describe_watch())
        elif not device.feed.model.groups:
            self.diagnostics.note_scored(device.name)
        if device.is_learned_locally and device.group_in(device.feed.model) is not None:
            self.learning.leaving.add(device.name)

    def _score_rows(
        self, feed: Feed, detector: Detector, rows: Rows, part: Watched | None = None
    ) -> None:
        self.unlearning.mark_sensors()
        if self.history:
            self.history.add(detector.schema, rows)
        try:
            results = detector.score_rows(rows)
            self.tracker.take(results, part)
        except Exception as error:  # noqa: BLE001  (other groups and feeds go on)
            self.drops.count("internal_error", feed.name, error, is_bug=True)
            return
        self.rows += len(results)
        scored = zip(rows.devices, results.scores.tolist(), results.times.tolist(), strict=True)
        for name, score, time in () if part else scored:
            device = self.devices[name]
            device.row_time, scores = time, device.scores
            scores.append(score)
            if len(scores) > RECENT_SCORES:
                del scores[0]
