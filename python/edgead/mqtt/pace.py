"""How long the loop rests between batches, and how far behind the broker it is."""

from typing import NamedTuple

BEHIND_AFTER = 1.0


class _Tick(NamedTuple):
    rest: float
    """Seconds of rest after a small batch. Gathering messages costs less than waking for each."""
    full: int
    """A batch of this size may be all that the broker lets us have unacknowledged."""


# MQTT 3.1.1 cannot ask for a wider window than the usual 20 messages.
_TICKS = {"5": _Tick(0.020, 64), "3.1.1": _Tick(0.010, 20)}


class Pacer:
    def __init__(self, now: float) -> None:
        self.lag = 0.0
        """Seconds since the broker last had nothing more for us. No reading has waited longer."""
        self._caught_up_at = now
        self._was_full = False

    @property
    def behind(self) -> bool:
        return self.lag > BEHIND_AFTER

    def rest_after(self, batch: int, heavy: bool, version: str, now: float) -> float:
        """`heavy` says that the batch was cut short by its bytes."""
        rest, full = _TICKS[version]
        is_full = heavy or batch >= full
        # One small batch may be the broker catching its breath. A second, after a rest, is not.
        if not (is_full or self._was_full):
            self._caught_up_at = now
        self._was_full, self.lag = is_full, now - self._caught_up_at
        return 0.0 if is_full or not batch else rest * (1 - batch / full)
