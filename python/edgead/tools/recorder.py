"""`edgead record`: append what a broker's devices report to a recording."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from edgead.align.clock import DeviceClock
from edgead.align.skew import Skew
from edgead.data.cells import listing
from edgead.data.errors import PayloadError
from edgead.data.readings import Reading
from edgead.data.schema import Schema
from edgead.data.text import counted, duration
from edgead.gateway.config import Config
from edgead.mqtt.client import Message
from edgead.mqtt.connection import Connection
from edgead.mqtt.topics import overlap
from edgead.tables.formats.recording import RecordingWriter

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_SYNC_SECONDS = 5.0
_FIRST_REPORT = 10.0
_RAREST_REPORT = 3600.0
_DEVICES_SHOWN = 100
_FIELDS_KEPT = 64


@dataclass(slots=True)
class _Device:
    clock: DeviceClock = field(default_factory=DeviceClock)
    readings: int = 0
    fields: dict[str, None] = field(default_factory=dict)


class Recorder:
    """Writes the readings in messages, and keeps count of what it finds."""

    def __init__(self, config: Config, writer: RecordingWriter, schemas: Sequence[Schema]) -> None:
        self._connection = Connection(config.broker.endpoint(), config.filters)
        offer = self._connection.offer
        self._decoders = {
            topic_filter: decoder
            for feed in config.feeds
            for topic_filter, decoder in config.decoders(feed, schemas, offer).items()
        }
        recorded = writer.first_fields()
        for decoder in self._decoders.values():
            decoder.know_fields(recorded)
        self._writer = writer
        self._limits = config.limits
        self._devices: dict[str, _Device] = {}
        self._skew = Skew()
        self._passed: Counter[str] = Counter()

    def run(self, stop: threading.Event, seconds: float) -> None:
        """Record until `stop` is set or `seconds` have passed."""
        with self._connection as connection, self._writer as writer:
            log.info("recording from %s to %s; Ctrl-C stops", connection.endpoint.name, writer.path)
            start = synced = time.monotonic()
            next_report = _FIRST_REPORT
            while not stop.is_set() and (now := time.monotonic()) - start < seconds:
                self._take_all(connection.poll(_POLL_SECONDS))
                if now - synced >= _SYNC_SECONDS:
                    writer.sync()
                    synced = now
                if now - start >= next_report:
                    log.info("%s", self._totals())
                    next_report += min(2 * next_report, _RAREST_REPORT)
            self._take_all(connection.poll(0))

    def findings(self) -> list[str]:
        """A line for each device, the busiest first, and the totals."""
        busiest = sorted(self._devices.items(), key=lambda item: -item[1].readings)
        lines = [
            f"{name!r}: {counted(device.readings, 'reading')} of {listing(device.fields, 12)}"
            for name, device in busiest[:_DEVICES_SHOWN]
        ]
        return [*lines, self._totals()]

    def _take_all(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.take(message, time.time())
        if self._skew.is_stale:
            self._review_clocks(time.time())
        self._writer.flush()  # before the next poll acknowledges them

    def take(self, message: Message, now: float) -> None:
        decoder = next((d for f, d in self._decoders.items() if overlap(f, message.topic)), None)
        if decoder is None:
            return
        undecoded = decoder.refused["undecoded"]
        try:
            items = decoder.decode(message.topic, message.payload, message.retained, now)
        except PayloadError as error:
            self._pass_over(error.reason, message.topic, str(error))
            return
        for item in items:
            if not isinstance(item, Reading):
                continue
            if item.retained:
                self._pass_over("retained", message.topic, "a retained value is of unknown age")
            elif item.values:
                self._record(item, message.topic, now)
        if decoder.refused["undecoded"] > undecoded:
            self._pass_over("undecoded", message.topic, "it holds no decoded values")

    def _totals(self) -> str:
        readings = sum(device.readings for device in self._devices.values())
        counts = ", ".join(f"{count:,} {reason}" for reason, count in self._passed.most_common())
        passed = f"; passed over: {counts}" if counts else ""
        if not readings:
            return f"no readings on {listing(self._decoders)}{passed}"
        return (
            f"{counted(readings, 'reading')} from {counted(len(self._devices), 'device')}{passed}"
        )

    def _record(self, reading: Reading, topic: str, now: float) -> None:
        device = self._devices.get(reading.device)
        if device is None:
            if len(self._devices) >= self._limits.devices:
                self._pass_over("too_many_devices", topic, "the limit on devices is reached")
                return
            device = self._devices[reading.device] = _Device()
        device.readings += 1
        new = (name for name in reading.values if name not in device.fields)
        if found := list(islice(new, _FIELDS_KEPT - len(device.fields))):
            device.fields.update(dict.fromkeys(found))
            if len(self._devices) <= _DEVICES_SHOWN:
                log.info("%r reports %s", reading.device, listing(found, 12))
        if (
            reading.time
            and not reading.local
            and self._skew.hear(reading.device, reading.time, now)
        ):
            self._review_clocks(now)
        if reading.time or device.clock.claim:
            now += self._skew.correction
        placed = device.clock.time_to_record(reading, now)
        self._writer.add(reading.device, placed, reading.values)

    def _review_clocks(self, now: float) -> None:
        was_behind = self._skew.correction
        for name in self._skew.review(now):
            self._devices[name].clock = DeviceClock()
        if self._skew.correction and not was_behind:
            behind = duration(self._skew.correction)
            log.warning("this machine's clock is %s behind the devices'; theirs is kept", behind)

    def _pass_over(self, reason: str, topic: str, detail: str) -> None:
        if reason not in self._passed:
            log.warning("passing over a message on %r: %s", topic[:100], detail)
        self._passed[reason] += 1
