"""Saves what the gateway has learned about each device, and puts it back at the start.

A device is saved at each change of its incidents, when its status first moves on, now and then,
and at a clean stop. Never per message: the disk may be an SD card.
"""

import math
import time
from contextlib import suppress

from msgspec.structs import astuple

from edgead.align.routing import match_group
from edgead.data.errors import DataError
from edgead.data.results import WARMING
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed
from edgead.gateway.lanes import Model
from edgead.gateway.site import Site
from edgead.incidents.silence import SWEEP_EVERY
from edgead.mqtt.receipts import Receipts
from edgead.mqtt.redelivery import Redeliveries
from edgead.mqtt.topics import overlap
from edgead.storage.store import Store
from edgead.storage.tables import StoredDecoder, StoredDeliveries, StoredDevice

_PER_CALL = 16
"""Few enough that an alert behind them is not held up. A site that needs more to end a round in
time gets more."""


class Checkpoints:
    def __init__(self, site: Site, store: Store, receipts: Receipts, every: float) -> None:
        self._site = site
        self._store = store
        self._every = every
        self._next_round = every
        self._due: list[Device] = []
        self._revisions: dict[str, int] = {}
        self._renewals = store.renewals
        saved = store.get(StoredDeliveries, "recent")
        self.redeliveries = Redeliveries(receipts, *astuple(saved)[1:] if saved else ())
        """Saved with every device, so that no reading which a checkpoint holds is scored again."""

    def restore(self) -> None:
        for saved in self._store.read(StoredDevice):
            feeds = self._site.feeds
            named = [feed for feed in feeds if any(overlap(saved.feed, f) for f in feed.decoders)]
            if candidates := named or [
                feed for feed in feeds if saved.model and feed.model.id == saved.model
            ]:
                has_incident = saved.name in self._site.tracker.open
                self._site.registry.add(_restored(saved, candidates[0], has_incident))
            else:
                self._store.delete(StoredDevice, saved.name)
        self._site.learning.restore(self._site.devices)
        births = {each.topic_filter: each.snapshot for each in self._store.read(StoredDecoder)}
        for feed in self._site.feeds:
            for topic_filter in feed.decoders.keys() & births.keys():
                with suppress(DataError):  # the nodes' next births put it right
                    feed.decoders[topic_filter].restore(births[topic_filter])
        self._site.ledger.resume(time.time())
        self._site.expect_trained()
        self._site.record_events()

    def save_changed(self) -> None:
        for name in self._site.changed:
            if device := self._site.devices.get(name):
                self._save(device)
            else:
                self._store.delete(StoredDevice, name)
                self._site.ledger.save(name)  # a bridge or the gateway has incidents too
        self._site.changed.clear()
        self._save_deliveries()

    def save_some(self, uptime: float) -> None:
        """Go on with the regular round. Call it every SWEEP_EVERY seconds."""
        devices = self._site.devices
        self._follow_renewal()
        if not self._due:
            whole_round = uptime >= self._next_round
            if whole_round:
                self._next_round = uptime + self._every
            self._due = [
                device
                for device in devices.values()
                if (whole_round or device.status > device.saved_status) and _has_news(device)
            ]
        size = max(_PER_CALL, math.ceil(len(devices) * SWEEP_EVERY / self._every))
        batch, self._due = self._due[:size], self._due[size:]
        for device in batch:
            if devices.get(device.name) is device:
                self._save(device)
        if batch:
            self._save_deliveries()
        self._save_births()

    def save_all(self, deadline: float) -> None:
        """Devices that are not reached by `deadline` keep their last checkpoint."""
        self._follow_renewal()
        self.save_changed()
        self._save_births()
        self._site.ledger.save_waits(self._site.now)
        due = list(filter(_has_news, self._site.devices.values()))
        while due and time.monotonic() < deadline:
            for device in due[-_PER_CALL:]:
                self._save(device)
            del due[-_PER_CALL:]
            self._store.commit(durable=False)

    def _follow_renewal(self) -> None:
        """The checkpoints go with a damaged file, and are then all due."""
        if self._renewals != self._store.renewals:
            self._renewals, self._next_round, self._due = self._store.renewals, 0.0, []
            self._site.changed.update(self._site.tracker.open)
            for device in self._site.devices.values():
                device.saved_readings = 0

    def _save(self, device: Device) -> None:
        feed, name, lane = (
            device.feed,
            device.name,
            None if device.is_learned_locally else device.lane,
        )
        saved = StoredDevice(
            name,
            feed.name,
            device.model,
            device.group,
            device.established,
            device.readings,
            device.rows,
            device.usual,
            device.status,
            device.seen_at,
            *(lane.snapshot(name) if lane else (b"", b"")),
            device.nap,
            list(device.inputs),
        )
        self._store.put(saved)
        self._site.learning.save(device)
        self._site.ledger.save(name)
        device.saved_readings = device.readings
        device.saved_status = max(device.saved_status, device.status)

    def _save_deliveries(self) -> None:
        self._store.put(StoredDeliveries("recent", *self.redeliveries.saved()))

    def _save_births(self) -> None:
        for feed in self._site.feeds:
            for topic_filter, decoder in feed.decoders.items():
                if decoder.revision != self._revisions.get(topic_filter, 0):
                    self._revisions[topic_filter] = decoder.revision
                    self._store.put(StoredDecoder(topic_filter, decoder.snapshot()))


def _has_news(device: Device) -> bool:
    has_begun = device.status != WARMING or bool(device.learners)
    worth_keeping = device.established or (has_begun and device.readings > 1)
    return worth_keeping and device.readings > device.saved_readings


def _restored(saved: StoredDevice, feed: Feed, has_incident: bool) -> Device:
    device = Device(saved.name, feed=feed, established=saved.established, usual=saved.usual)
    device.readings = device.saved_readings = saved.readings
    device.seen_at, device.rows, device.counted_from = saved.seen_at, saved.rows, (0.0, saved.rows)
    device.nap, device.woke_at = saved.nap, 0.0 if saved.nap else -math.inf
    device.assign(_group_of(saved, feed.model) if saved.detector or saved.aligner else None)
    if saved.detector and has_incident and device.lane is None:  # or it would learn its fault
        device.stay_with(saved.model, saved.model_group)
    if device.lane and device.lane.restore(saved.name, (saved.aligner, saved.detector)):
        device.status = device.saved_status = saved.status
    return device


def _group_of(saved: StoredDevice, model: Model) -> int | None:
    """The group under which its checkpoint holds. The model may have been replaced meanwhile."""
    if saved.model == model.id and saved.model_group in range(len(model.lanes)):
        return saved.model_group
    group = match_group(model.groups, saved.name, saved.inputs) if saved.inputs else None
    is_same = group is not None and model.schemas[group].names == tuple(saved.inputs)
    return group if is_same else None
