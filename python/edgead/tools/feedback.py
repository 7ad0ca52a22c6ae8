"""When a gateway's devices had faults, as far as it and its users know."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgead.incidents.alerts import ROW_KINDS
from edgead.storage.store import peek
from edgead.storage.tables import StoredIncident, StoredVerdict

Period = tuple[float, float]
"""From and to, both included."""
Periods = Mapping[str, Sequence[Period]]
"""By device."""


@dataclass(frozen=True)
class Feedback:
    confirmed: Periods = field(default_factory=dict)
    dismissed: Periods = field(default_factory=dict)
    open: Periods = field(default_factory=dict)

    def faults(self, device: str) -> list[Period]:
        return [*self.confirmed.get(device, ()), *self.open.get(device, ())]


def read_feedback(state: Path) -> Feedback:
    found: dict[str, dict[str, list[Period]]] = defaultdict(lambda: defaultdict(list))
    for verdict in (row.verdict for row in peek(state, StoredVerdict)):
        if verdict.since is not None:
            found[verdict.word][verdict.device].append((verdict.since, verdict.until or math.inf))
    for row in peek(state, StoredIncident):
        if not row.cleared and row.kind in ROW_KINDS and row.fault.since is not None:
            found["open"][row.device].append((row.fault.since, math.inf))
    return Feedback(*(dict(found[word]) for word in ("confirm", "dismiss", "open")))
