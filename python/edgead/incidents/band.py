"""What a sensor read during an incident and what was expected of it, in bounded memory."""

import struct

import msgspec
import numpy as np

from edgead.data.results import Cause
from edgead.data.rows import Floats

MOST_POINTS = 256
_POINT = struct.Struct("<4d")


class Band(msgspec.Struct):
    """Of each `stride` rows it keeps the one that is furthest off. Any thread may `read` it."""

    points: bytes = b""
    rows: int = 0
    stride: int = 1

    def add(self, place: float, cause: Cause) -> None:
        """A state or a missing reading leaves no point."""
        match cause.observed, cause.expected:
            case float() as value, [float() as low, float() as high]:
                point = _POINT.pack(place, value, low, high)
            case _:
                return
        size, points = _POINT.size, self.points
        if self.rows == MOST_POINTS * self.stride:
            each = [points[at : at + size] for at in range(0, len(points), size)]
            points = b"".join(map(_further, each[::2], each[1::2]))
            self.stride *= 2
        if self.rows % self.stride:
            points, point = points[:-size], _further(points[-size:], point)
        self.points, self.rows = points + point, self.rows + 1

    def read(self) -> Floats:
        """(points, 4): the place, the reading, and the low and high that were expected."""
        return np.frombuffer(self.points, "<f8").reshape(-1, 4)


def _further(earlier: bytes, later: bytes) -> bytes:
    def distance(point: bytes) -> float:
        _, value, low, high = _POINT.unpack(point)
        return float(max(0.0, low - value, value - high))

    return max(later, earlier, key=distance)
