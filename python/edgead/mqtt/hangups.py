"""Finds the topics on which a broker hangs up, so that they do not cost us the connection.

MQTT 3.1.1 has no way to refuse a message. A broker either discards it or closes the connection, as
some also do under MQTT 5. Whatever was unconfirmed is then a suspect, and is sent alone. If the
broker hangs up again, that topic is set aside, for longer each time.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

FIRST_WAIT = 30.0
LONGEST_WAIT = 900.0
_MAKE_A_BRANCH = 3
"""Topics under one parent, after which the parent is taken to be what is forbidden."""


class _Ban(NamedTuple):
    wait: float
    until: float
    from_size: int


class Hangups:
    def __init__(self) -> None:
        self.suspects: set[str] = set()
        self.largest = 0
        """The largest message that the broker has taken. No smaller one was refused for size."""
        self._bans: dict[str, _Ban] = {}
        self._branch_until: dict[str, float] = {}
        self._banned_under: Counter[str] = Counter()
        self._open_branches: set[str] = set()

    def is_proof(self, unconfirmed: Collection[str]) -> bool:
        """The broker hung up on these topics. Returns whether that leaves no doubt."""
        was_tried_alone = len(unconfirmed) == 1 and self.suspects.issuperset(unconfirmed)
        self.suspects.update(unconfirmed)
        return was_tried_alone

    def clear_suspects(self) -> None:
        """The broker itself was away, so no message was the cause."""
        self.suspects &= self._bans.keys()

    def ban(self, topic: str, size: int, now: float) -> None:
        former, branch = self._bans.get(topic), _branch(topic)
        wait = min(2 * former.wait, LONGEST_WAIT) if former else FIRST_WAIT
        may_be_too_large = size > self.largest and former is None
        self._bans[topic] = _Ban(wait, now + wait, size // 2 if may_be_too_large else 0)
        self._banned_under[branch] += former is None
        if self._banned_under[branch] >= _MAKE_A_BRANCH and branch not in self._open_branches:
            self._branch_until[branch] = now + FIRST_WAIT

    def is_banned(self, topic: str, size: int, now: float) -> bool:
        if not self._bans:
            return False
        ban = self._bans.get(topic)
        is_own = ban is not None and now < ban.until and size >= ban.from_size
        return is_own or now < self._branch_until.get(_branch(topic), 0.0)

    def accepted(self, topic: str, size: int) -> None:
        self.largest = max(self.largest, size)
        self.suspects.discard(topic)
        self._bans.pop(topic, None)
        self._open_branches.add(_branch(topic))


def _branch(topic: str) -> str:
    """Such as `edgead/state`. Home Assistant's topics have their own name one level earlier."""
    return topic.removesuffix("/config").rpartition("/")[0]
