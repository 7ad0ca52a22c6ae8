"""From a serial line's bytes to MQTT messages, with a count of all that is lost on the way."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from edgead import _core
from edgead.mqtt.topics import level
from edgead.tools.bridge.lines import LineReader
from edgead.tools.bridge.splitter import Piece, Pieces, Splitter
from edgead.tools.replay import check_template

log = logging.getLogger(__name__)

MAX_DEVICES = 1000
_LAST_SEQUENCE = 0xFFFF  # and then 1 again; 0 marks a restart


@dataclass(slots=True)
class Sender:
    """A device that has been heard on the line."""

    name: str
    topic: str
    schema: int | None = None
    """None if it prints lines."""
    sequence: int | None = None
    restarts: int = 0


class Outgoing(NamedTuple):
    sender: Sender
    payload: bytes


class Uplink:
    def __init__(self, topic: str, device: str, columns: str | None = None) -> None:
        """`device` is the sender of the lines that do not name one."""
        check_template(topic)
        self.senders: dict[str, Sender] = {}
        self.counts: Counter[str] = Counter()
        self._topic = topic
        self._device = level(device)
        self._splitter = Splitter()
        self._lines = LineReader(columns)

    def feed(self, data: bytes) -> list[Outgoing]:
        return self._forward(self._splitter.feed(data))

    def silence(self) -> list[Outgoing]:
        return self._forward(self._splitter.silence())

    def restart(self) -> None:
        """The port was opened again, so what came before does not join what comes next."""
        self._splitter = Splitter()
        self._lines.restart()

    def _forward(self, pieces: Pieces) -> list[Outgoing]:
        read = (
            self._frame(data) if piece is Piece.FRAME else self._line(data, piece is Piece.LINE)
            for piece, data in pieces
        )
        return [outgoing for outgoing in read if outgoing]

    def _frame(self, frame: bytes) -> Outgoing | None:
        try:
            schema, device, sequence, is_alert = _core.frame_header(frame)
        except ValueError as error:
            self.counts["refused frames"] += 1
            if self.counts["refused frames"] == 1:
                log.warning("passing over a frame: %s", error)
            return None
        # A two-wire bus echoes our own alerts.
        if is_alert or not (
            sender := self.senders.get(device) or self._admit(device, level(device))
        ):
            return None
        last = sender.sequence
        if last is not None:
            skipped = (sequence - last - 1) % _LAST_SEQUENCE
            if sequence == last != 0:
                self.counts["repeated frames"] += 1
                return None
            if sequence == 0 or skipped > _LAST_SEQUENCE // 2:
                sender.restarts += 1
                self.counts["restarts"] += 1
            elif skipped:
                self.counts["gaps"] += 1
                self.counts["lost frames"] += skipped
        sender.schema, sender.sequence = schema, sequence
        self.counts["frames"] += 1
        return Outgoing(sender, frame)

    def _line(self, line: bytes, whole: bool) -> Outgoing | None:
        try:
            text = line.decode().strip(" ")
        except UnicodeDecodeError:
            text = ""
        fields = self._lines.read(text, whole) if text else None
        if not fields:
            self.counts["other lines"] += 1
            return None
        # The gateway names the sender of a line by its topic.
        named = fields.get("device")
        device = level(named) if named and isinstance(named, str) else self._device
        if not (sender := self.senders.get(device) or self._admit(device, device)):
            return None
        sender.schema = None
        self.counts["lines"] += 1
        return Outgoing(sender, line if text[0] == "{" else msgspec.json.encode(fields))

    def _admit(self, device: str, topic_level: str) -> Sender | None:
        if len(self.senders) == MAX_DEVICES:
            self.counts[f"readings of devices beyond {MAX_DEVICES}"] += 1
            return None
        sender = Sender(device, self._topic.replace("{device}", topic_level))
        log.info("publishing the readings of %r on %s", device, sender.topic)
        self.senders[device] = sender
        return sender
