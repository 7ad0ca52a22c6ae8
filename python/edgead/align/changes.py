"""Tells a device that reports only what changed from one whose rows have blanks."""

from edgead.align.rhythm import LARGEST_PIECE
from edgead.data.rows import Reported
from edgead.data.schema import Role, Schema

WATCHED = 8  # a detector's warm-up, so that no score rests on the wrong reading
_TELLING = 3


class ChangeWatch:
    """Follows a device's first messages. One that reports changes never repeats a value."""

    def __init__(self, schema: Schema) -> None:
        self.last: Reported = {}
        """Each column's latest value."""
        self._width = len(schema.inputs)
        self._states = {i for i, column in enumerate(schema.inputs) if column.role is Role.STATE}
        self._messages = self._pieces = 0

    def reports_changes(self, cells: Reported) -> bool | None:
        """Take the next message. None while it is too early to say."""
        self._messages += 1
        if self._messages > WATCHED or any(self.last.get(i) == v for i, v in cells.items()):
            return False
        lacks_states = bool(self._states) and self._states.isdisjoint(cells)
        if self.last and (lacks_states or len(cells) <= LARGEST_PIECE * self._width):
            self._pieces += 1
        self.last.update(cells)
        return True if self._pieces >= _TELLING else None
