"""Counts what the gateway passes over, and logs it without letting a flood fill the log."""

import logging
import time
from collections import Counter

from edgead.data.text import one_line

log = logging.getLogger(__name__)

_LOG_EVERY = 3600.0


class Drops:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._quiet_until: dict[str, float] = {}

    def count(self, reason: str, source: str, detail: object, is_bug: bool = False) -> None:
        """`is_bug` marks an error of our own, which is logged with its traceback."""
        self.counts[reason] += 1
        if (now := time.monotonic()) >= self._quiet_until.get(reason, 0.0):
            self._quiet_until[reason] = now + _LOG_EVERY
            log.warning(
                "passed over a message from %s: %s (more like it are counted as %s)",
                one_line(source),
                one_line(str(detail)),
                reason,
                exc_info=is_bug,
            )
