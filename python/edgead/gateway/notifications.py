"""Tells people of alerts, through Apprise.

What is to be told is committed with its alert, and stays on disk until it has been delivered. Each
destination is written to from a thread of its own, so that none holds up scoring or another.
"""

import logging
import os
import re
import threading
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Future, wait
from itertools import accumulate, count
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgead.data.cells import listing
from edgead.data.errors import ConfigError
from edgead.data.text import counted, moment, one_line
from edgead.incidents.alerts import SEVERITIES, Alert, Notice, Severity
from edgead.incidents.rules import Text
from edgead.incidents.severity import is_more_severe
from edgead.storage.store import Store
from edgead.storage.tables import StoredNotification

log = logging.getLogger(__name__)

CAPACITY = 20_000
"""For each destination."""
GATHER_FOR = 1.0
"""Seconds for which the first alert after a lull waits for others."""
LONGEST_PAUSE = 60.0
"""Between messages. The pause doubles up to this while alerts keep coming, or sending fails."""
LISTED = 20
SHOWN_OF_ID = 8
_USABLE_SHARE = 0.8
"""Of a service's limit. Escaping makes a text longer."""
_LONGEST_TITLE = 100
_TONES = {"critical": "failure", "warning": "warning", "notice": "info", None: "success"}
_MENTION = re.compile(r"(?<=@)|(?<=<)(?=[!#])")
"""Where a chat service would take a device's words for a call to its members."""


class NotifyConfig(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A `[[notify]]` table. Its URL is a secret, and so is kept elsewhere."""

    url_file: Text | None = None
    url_variable: Text | None = None
    severity: Severity = "warning"

    def __post_init__(self) -> None:
        if (self.url_file is None) == (self.url_variable is None):
            raise ConfigError("give either url_file or url_variable, which holds an Apprise URL")

    @property
    def name(self) -> str:
        return self.url_file or f"${self.url_variable}"

    def read_url(self) -> str:
        if self.url_file is None:
            if not (url := os.environ.get(self.url_variable or "")):
                raise ConfigError("the variable that url_variable names is not set")
            return url.strip()
        try:
            return Path(self.url_file).read_text("utf-8-sig").strip()
        except (OSError, UnicodeError) as error:
            # The path is not repeated: it may be a URL that was put in the wrong place.
            problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise ConfigError(f"cannot read url_file: {problem}") from None


class Note(NamedTuple):
    title: str
    body: str
    tone: str
    """One of Apprise's types."""


class Destination:
    def __init__(self, number: int, config: NotifyConfig) -> None:
        import apprise

        # Both log URLs, and what a server answered.
        for name in ("apprise", "urllib3"):
            logging.getLogger(name).addHandler(logging.NullHandler())
            logging.getLogger(name).propagate = False
        self.config, self.label = config, f"notify[{number}]"
        self._apprise = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
        try:
            is_usable = self._apprise.add(config.read_url()) and len(self._apprise) == 1
        except ConfigError as error:
            raise ConfigError(f"{self.label}: {error}") from None
        if not is_usable:
            raise ConfigError(
                f"{self.label}: {config.name} should hold one Apprise URL, such as "
                "ntfys://HOST/TOPIC, and nothing else"
            )
        self.room = int(_USABLE_SHARE * self._apprise[0].body_maxlen)
        """The characters of a message. A service would refuse a longer one for ever."""

    def send(self, note: Note) -> bool:
        """Blocks until the service has answered."""
        title, body = (_MENTION.sub("\N{ZERO WIDTH SPACE}", text) for text in note[:2])
        try:
            return bool(self._apprise.notify(body, title, note.tone, body_format="text"))
        except Exception:  # noqa: BLE001  (its words may hold the URL)
            return False


def load_destinations(configs: Sequence[NotifyConfig]) -> list[Destination]:
    return [Destination(number, config) for number, config in enumerate(configs, 1)]


class _Queue:
    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.waiting: dict[int, StoredNotification] = {}
        self.sending: tuple[list[int], Future[bool]] | None = None
        self.pause = 0.0
        self.due = 0.0
        self.has_failed = False
        self.overflowed = 0


class Notifier:
    def __init__(self, store: Store, gateway: str, destinations: Sequence[Destination]) -> None:
        self._store = store
        self._gateway = gateway
        self._queues = {_key(each.config): _Queue(each) for each in destinations}
        stored = list(store.read(StoredNotification))
        self._numbers = count(max((each.number for each in stored), default=0) + 1)
        for entry in stored:
            if queue := self._queues.get(entry.destination):
                queue.waiting[entry.number] = entry
            else:
                store.delete(StoredNotification, entry.number)
        if orphans := sum(each.destination not in self._queues for each in stored):
            log.warning("dropped %s whose [[notify]] is gone", counted(orphans, "notification"))

    def __len__(self) -> int:
        return sum(len(queue.waiting) for queue in self._queues.values())

    def add(self, alert: Alert) -> None:
        """Takes effect on disk with the store's next commit, which must come before `deliver`."""
        if alert.reason != "superseded":  # or its successor says so
            self._add(str(alert.device), alert.severity, _line(alert), alert.event == "raised")

    def add_notice(self, notice: Notice) -> None:
        self._add(notice.device or self._gateway, "notice", f"[notice] {notice.summary}")

    def _add(self, device: str, severity: Severity, line: str, is_open: bool = True) -> None:
        for key, queue in self._queues.items():
            if not is_more_severe(queue.destination.config.severity, severity):
                shown = severity if is_open else None
                entry = StoredNotification(next(self._numbers), key, device, shown, line)
                queue.waiting[entry.number] = entry
                self._store.put(entry)
                if len(queue.waiting) > CAPACITY:
                    self._remove(queue, next(iter(queue.waiting)))
                    queue.overflowed += 1

    def deliver(self, now: float) -> None:
        """Never waits. `now` is monotonic."""
        for queue in self._queues.values():
            if queue.sending and queue.sending[1].done():
                self._settle(queue, *queue.sending, now)
            if queue.sending or now < queue.due:
                continue
            if not queue.waiting:
                queue.pause = 0.0
            elif not queue.pause:
                queue.pause, queue.due = GATHER_FOR, now + GATHER_FOR
            else:
                note = _folded(self._gateway, list(queue.waiting.values()), queue.destination.room)
                queue.sending = (list(queue.waiting), _in_background(queue.destination, note))

    def finish(self, timeout: float) -> None:
        """Wait for what is on its way, or the next start would send it again."""
        queues = self._queues.values()
        wait([queue.sending[1] for queue in queues if queue.sending], timeout)
        for queue in queues:
            if queue.sending and queue.sending[1].done():
                self._settle(queue, *queue.sending, now=0.0)

    def problems(self) -> list[str]:
        """For any thread."""
        lines = []
        for queue in self._queues.values():
            label, waiting = queue.destination.label, counted(len(queue.waiting), "alert")
            lines += [f"{label} does not get through, with {waiting} to tell"] * queue.has_failed
            lines += [f"{queue.overflowed} alerts overflowed {label}"] * bool(queue.overflowed)
        return lines

    def _settle(self, queue: _Queue, numbers: list[int], sent: Future[bool], now: float) -> None:
        has_failed, label = not sent.result(), queue.destination.label
        if has_failed != queue.has_failed:
            words = "does not get through; trying again" if has_failed else "gets through again"
            log.warning("%s %s", label, words)
        queue.sending, queue.has_failed = None, has_failed
        queue.pause = min(2 * queue.pause, LONGEST_PAUSE)
        queue.due = now + queue.pause
        for number in () if has_failed else numbers:
            self._remove(queue, number)

    def _remove(self, queue: _Queue, number: int) -> None:
        queue.waiting.pop(number, None)
        self._store.delete(StoredNotification, number)


def _key(config: NotifyConfig) -> str:
    """The same from whichever folder the gateway is started."""
    return str(Path(config.url_file).absolute()) if config.url_file else config.name


def _in_background(destination: Destination, note: Note) -> Future[bool]:
    """Not in a pool, whose threads would keep a stopping gateway waiting for a slow server."""
    sent: Future[bool] = Future()
    threading.Thread(target=lambda: sent.set_result(destination.send(note)), daemon=True).start()
    return sent


def _line(alert: Alert) -> str:
    state = alert.severity if alert.event == "raised" else alert.reason
    when = f"{moment(alert.time)} UTC, " if alert.time else ""
    words = one_line(f"{alert.device}: {alert.summary}")
    return f"[{state}] {words} ({when}id {alert.id[:SHOWN_OF_ID]})"


def _folded(gateway: str, entries: list[StoredNotification], room: int) -> Note:
    """The most severe are listed, in the order in which they came, and the rest are counted."""
    ranked = sorted(entries, key=lambda e: -SEVERITIES.index(e.severity) if e.severity else 1)
    counts = Counter(entry.severity or "cleared" for entry in ranked)
    words = ", ".join(f"{number:,} {state}" for state, number in counts.items())
    if len(entries) == 1:
        words = f"{entries[0].device} {next(iter(counts))}"
    title = one_line(f"{gateway}: {words}")[: min(room // 3, _LONGEST_TITLE)]
    room -= len(title)  # some services have it as the first line
    ends = accumulate(len(entry.line) + 1 for entry in ranked[:LISTED])
    listed = max(1, sum(end <= room * 0.9 for end in ends))
    lines = [entry.line for entry in sorted(ranked[:listed], key=lambda entry: entry.number)]
    if rest := dict.fromkeys(entry.device for entry in ranked[listed:]):
        lines.append(f"and {len(ranked) - listed:,} more, of {listing(rest, LISTED)}")
    return Note(title, "\n".join(lines)[:room], _TONES[ranked[0].severity])
