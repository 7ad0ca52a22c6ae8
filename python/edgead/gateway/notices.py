"""What a person should know although it is no incident.

Each subject is logged and published once, however often the gateway restarts, and is among the
warnings of its health for as long as it holds.
"""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import get_args

from edgead.data.text import one_line
from edgead.incidents.alerts import Concern, Notice
from edgead.mqtt.topics import notices_topic
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from edgead.storage.tables import StoredNotice

log = logging.getLogger(__name__)

MOST_SUBJECTS = 100
"""Of one kind at a time, since anyone who can publish can make up more."""
_REMEMBERED = 2000
_LISTED = 5


class Notices:
    def __init__(self, store: Store, outbox: Outbox, gateway: str, prefix: str) -> None:
        self.current: dict[Concern, dict[str, str]] = {kind: {} for kind in get_args(Concern)}
        """The summary of each subject that holds."""
        stored = sorted(store.read(StoredNotice), key=lambda each: each.told_at)
        self._told = dict.fromkeys(each.subject for each in stored)
        self.on_notice: Callable[[Notice], None] = lambda _notice: None
        self._store = store
        self._outbox = outbox
        self._gateway = gateway
        self._topic = notices_topic(gateway, prefix)

    def tell(
        self, kind: Concern, subjects: Sequence[str], device: str | None, summary: str
    ) -> None:
        current, summary, now = self.current[kind], one_line(summary), time.time()
        room = MOST_SUBJECTS - len(current)
        subjects = [each for each in subjects if each not in current][:room]
        current.update(dict.fromkeys(subjects, summary))
        untold = [key for each in subjects if (key := f"{kind} {each}") not in self._told]
        for key in untold:
            self._told[key] = None
            self._store.put(StoredNotice(key, now))
        while len(self._told) > _REMEMBERED:
            self._forget(next(iter(self._told)))
        if untold:
            log.warning("%s", summary)
            notice = Notice(
                gateway=self._gateway,
                time=datetime.fromtimestamp(now, UTC),
                concern=kind,
                device=device,
                summary=summary,
            )
            self._outbox.add(self._topic, notice)
            self.on_notice(notice)

    def end(self, kind: Concern, subject: str) -> None:
        """It no longer holds, and is news if it comes again."""
        self.current[kind].pop(subject, None)
        self._forget(f"{kind} {subject}")

    def told(self, kind: Concern) -> list[str]:
        """The subjects, those of earlier runs too."""
        return [key.partition(" ")[2] for key in self._told if key.startswith(f"{kind} ")]

    def warnings(self) -> list[str]:
        """For any thread."""
        lines = []
        for subjects in self.current.values():
            summaries = list(dict.fromkeys(subjects.copy().values()))
            lines += summaries[:_LISTED]
            if (more := len(summaries) - _LISTED) > 0:
                at_least = "at least " * (len(subjects) >= MOST_SUBJECTS)
                lines[-1] += f" ({at_least}{more} more like it)"
        return lines

    def _forget(self, key: str) -> None:
        if key in self._told:
            del self._told[key]
            self._store.delete(StoredNotice, key)
