"""The filters that a connection asks for, one to a packet.

Brokers limit the filters in a SUBSCRIBE, and some answer a forbidden one by hanging up. Asked for
one at a time, every filter fits, and the one at fault is known.
"""

from collections import Counter, deque
from collections.abc import Sequence

from paho.mqtt.reasoncodes import ReasonCode

from edgead.mqtt.endpoint import BrokerRefusal, Link
from edgead.payloads.topics import check_filter

_HANGUPS_TO_REFUSE = 2
_REMEDY = "allow this user to read it in the broker's ACL"


class Subscriptions:
    """`retained_filter` is read, if the broker allows, until `stop_reading_retained`."""

    def __init__(
        self, broker: str, filters: Sequence[str], stale: Sequence[str], retained_filter: str | None
    ) -> None:
        self.downgraded = False
        """Whether the broker granted only QoS 0."""
        self._broker = broker
        self._filters = [check_filter(each) for each in filters]
        self._stale = stale
        self._retained_filter = None if retained_filter in filters else retained_filter
        self._is_reading_retained = False
        self._unanswered: deque[str] = deque()
        self._hangups: Counter[str] = Counter()

    @property
    def complete(self) -> bool:
        return not self._unanswered

    def begin(self, link: Link) -> None:
        """Raises BrokerRefusal if a filter is known not to be had."""
        self._unanswered.clear()
        self.downgraded = self._is_reading_retained = False
        for each in self._filters:
            if not link.wildcards and {"+", "#"} & set(each):
                raise self._refusal(each, "it has no wildcards", "name each topic in full")
            if self._hangups[each] >= _HANGUPS_TO_REFUSE:
                del self._hangups[each]
                raise self._refusal(each, "it hangs up")
        for each in self._stale:
            link.client.unsubscribe(each)
        self._unanswered.extend(self._filters)
        if (
            self._retained_filter
            and link.wildcards
            and self._hangups[self._retained_filter] < _HANGUPS_TO_REFUSE
        ):
            self._unanswered.append(self._retained_filter)
        self._ask(link)

    def answer(self, link: Link, reason: ReasonCode) -> None:
        """Raises BrokerRefusal if the broker will not grant a filter that is needed."""
        if not self._unanswered:
            return
        asked = self._unanswered.popleft()
        del self._hangups[asked]
        if asked == self._retained_filter:
            self._is_reading_retained = not reason.is_failure
        elif reason.is_failure:
            self._unanswered.clear()
            raise self._refusal(asked, str(reason).lower())
        elif not reason.value:
            self.downgraded = True
        self._ask(link)

    def hung_up(self) -> None:
        if self._unanswered:
            self._hangups[self._unanswered[0]] += 1

    def clear_suspects(self) -> None:
        """The broker itself was away, so no filter was the cause."""
        self._hangups.clear()

    def stop_reading_retained(self, link: Link) -> None:
        if self._is_reading_retained and self._retained_filter:
            self._is_reading_retained = False
            link.client.unsubscribe(self._retained_filter)

    def _ask(self, link: Link) -> None:
        if self._unanswered:
            # At QoS 1, many retained messages could crowd readings out of the broker's queue.
            link.client.subscribe(
                self._unanswered[0], int(self._unanswered[0] != self._retained_filter)
            )

    def _refusal(self, topic_filter: str, reason: str, remedy: str = _REMEDY) -> BrokerRefusal:
        return BrokerRefusal(
            f"{self._broker} refused the subscription to {topic_filter!r} ({reason}); {remedy}"
        )
