"""Which rows of a site that is too fast for its history are kept whole, for retraining.

An encoder learns from rows at their true pace. So a few devices of each kind keep all their rows,
for as long at a stretch as their share of the history allows.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from edgead.data.rows import Indices
from edgead.storage.segments import Block

_MOST_OF_A_KIND, _MOST_IN_ALL = 8, 32


class Sampler:
    """`stretch` is the bytes that are written before it pauses until it has earned them again."""

    def __init__(self, stretch: float) -> None:
        self._stretch = self._credit = stretch
        self._is_on = True

    def add_credit(self, size: float) -> None:
        """Negative for what was written."""
        self._credit = min(self._credit + size, self._stretch)
        self._is_on = self._credit > 0 if self._is_on else self._credit == self._stretch

    def choose(self, dropped: Sequence[tuple[Block, Indices]]) -> Iterator[tuple[Block, Indices]]:
        """Given the rows that found no room, all the rows of some of their devices."""
        kinds: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for block, rows in dropped if self._is_on else ():
            own = np.unique(block.devices[rows]).tolist()
            kinds[tuple(c.name for c in block.columns)].update(map(block.names.__getitem__, own))
        count = max(1, min(_MOST_OF_A_KIND, _MOST_IN_ALL // max(len(kinds), 1)))
        chosen = {name for names in kinds.values() for name in sorted(names, key=_rank)[:count]}
        for block in {block.batch: block for block, _ in dropped}.values():
            is_chosen = np.array([name in chosen for name in block.names])
            if is_chosen.any():
                yield block, np.flatnonzero(is_chosen[block.devices])


def _rank(device: str) -> int:
    """The same from one write and one run to the next, and unlike the order of names."""
    return zlib.crc32(device.encode(errors="replace"))
