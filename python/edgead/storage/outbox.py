"""Messages that must reach the broker. Each stays on disk until the broker has accepted it."""

import logging
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Protocol

import msgspec

from edgead.incidents.alerts import Alert, DeviceState, Notice
from edgead.storage.store import Store
from edgead.storage.tables import StoredMessage

log = logging.getLogger(__name__)

CAPACITY = 20_000
RETRY_AFTER = 30.0
AT_RISK_FOR = 120.0
"""Seconds that a broker may take to save a message, and we to find that it has lost its power."""
_HANDED_OVER = 100


class Publisher(Protocol):
    """A connection to the broker. `outcome` is told None, or the reason for a refusal."""

    connected: bool

    @property
    def backlog(self) -> int: ...
    def recall(self) -> None: ...
    def publish(
        self,
        topic: str,
        payload: bytes,
        retain: bool,
        outcome: Callable[[str | None], None],
        brief: bytes | None,
    ) -> None: ...


class Outbox:
    """Delivers in order. A topic that the broker refuses waits without holding up the others."""

    def __init__(self, store: Store, connection: Publisher) -> None:
        self.overflowed = 0
        """Messages given up because CAPACITY newer ones were waiting."""
        self.has_news = False
        """Whether a message was added since the last `deliver`."""
        self.refusals: dict[str, str] = {}
        """The broker's reason for each topic that it last refused."""
        self._store = store
        self._connection = connection
        self._entries = OrderedDict((each.number, each) for each in store.read(StoredMessage))
        self._numbers = count(max(self._entries, default=0) + 1)
        self._unsent = OrderedDict.fromkeys(self._entries)
        self._retained = {entry.topic: key for key, entry in self._entries.items() if entry.retain}
        self._held_topics: set[str] = set()
        self._held: list[int] = []
        self._retry_at = 0.0
        self._accepted: deque[tuple[float, StoredMessage]] = deque(maxlen=CAPACITY)

    def __len__(self) -> int:
        return len(self._entries)

    def add(
        self,
        topic: str,
        content: Alert | DeviceState | Notice | bytes,
        retain: bool = False,
        saved: bool = True,
    ) -> None:
        """Takes effect on disk with the store's next commit, which must come before `deliver`.

        What a restart would publish anyway need not be `saved`.
        """
        key, encode = next(self._numbers), msgspec.json.encode
        if isinstance(content, bytes):
            entry = StoredMessage(key, topic, content, retain, None)
        else:
            entry = StoredMessage(key, topic, encode(content), retain, encode(content.brief()))
        if retain:  # only the latest matters
            self._remove(self._retained.get(topic, 0))
            self._retained[topic] = key
        self._entries[key], self._unsent[key] = entry, None
        if saved:
            self.has_news = True
            self._store.put(entry)
        if len(self._entries) > CAPACITY:
            self._remove(next(iter(self._entries)))
            self.overflowed += 1

    def take_back(self) -> None:
        """Call it between connections if the broker may have died with the latest alerts unsaved.

        They are sent again, ahead of all that came after them.
        """
        if not self._accepted:
            return
        for _, entry in self._accepted:
            self._entries[entry.number] = entry
            self._store.put(entry)
        self._accepted.clear()
        self._connection.recall()
        self._entries = OrderedDict(sorted(self._entries.items()))
        self._unsent = OrderedDict.fromkeys(self._entries)
        self._held, self._held_topics, self.has_news = [], set(), True

    def deliver(self) -> None:
        self.has_news = False
        if self._held and time.monotonic() >= self._retry_at:
            self._unsent = OrderedDict.fromkeys(sorted([*self._held, *self._unsent]))
            self._held, self._held_topics = [], set()
        connection, accepted = self._connection, self._accepted
        while accepted and connection.connected and accepted[0][0] < time.monotonic():
            accepted.popleft()
        while self._unsent and connection.connected and connection.backlog < _HANDED_OVER:
            key, _ = self._unsent.popitem(last=False)
            if (entry := self._entries.get(key)) is None:
                continue
            if entry.topic in self._held_topics:
                self._held.append(key)
            else:
                outcome = partial(self._settle, key)
                connection.publish(entry.topic, entry.payload, entry.retain, outcome, entry.brief)

    def _settle(self, key: int, refusal: str | None) -> None:
        if (entry := self._entries.get(key)) is None:
            return
        if refusal is None:
            self._remove(key)
            if not entry.retain:
                self._accepted.append((time.monotonic() + AT_RISK_FOR, entry))
            return
        if not self.refusals:
            log.error(
                "the broker refuses our messages on %r (%s), so they wait in the outbox; "
                "check its ACL and its packet limit",
                entry.topic,
                refusal.lower(),
            )
        self.refusals[entry.topic] = refusal
        if not self._held:  # or a stream of new refusals would put the retry off for ever
            self._retry_at = time.monotonic() + RETRY_AFTER
        self._held_topics.add(entry.topic)
        self._held.append(key)

    def _remove(self, key: int) -> None:
        if entry := self._entries.pop(key, None):
            self._unsent.pop(key, None)
            self.refusals.pop(entry.topic, None)
            if entry.retain:
                del self._retained[entry.topic]
            self._store.delete(StoredMessage, key)
