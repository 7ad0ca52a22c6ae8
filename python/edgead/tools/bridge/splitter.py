"""Cuts a serial line's bytes into frames and lines of text, which may be mixed.

Text holds no zero, and a frame lies between two. Its magic comes second, after a COBS code.
"""

import re
from enum import Enum, auto

from edgead import _core
from edgead.payloads.frames import MAGIC

MAX_LINE_BYTES = 1 << 16
_MAX_ENCODED_BYTES = _core.FRAME_MAX_BYTES + _core.FRAME_MAX_BYTES // 254 + 1
_LINE_END = re.compile(rb"[\r\n]")


class Piece(Enum):
    FRAME = auto()
    """Decoded from COBS, but not yet checked. Empty if it was not even COBS."""
    LINE = auto()
    TAIL = auto()
    """A line whose start may be lost: the first after opening the port or after noise."""
    NOISE = auto()


Pieces = list[tuple[Piece, bytes]]


class Splitter:
    """How the bytes are divided among calls makes no difference."""

    def __init__(self) -> None:
        self._pending = b""
        self._may_be_frame = True
        self._next_line = Piece.TAIL
        self._heard = False

    def feed(self, data: bytes) -> Pieces:
        pieces: Pieces = []
        self._heard = self._heard or bool(data)
        *ended, rest = (self._pending + data).split(b"\0")
        for stretch in ended:
            frame = b""
            if self._is_frame(stretch):
                frame = _core.frame_from_wire(stretch)
                pieces.append((Piece.FRAME, frame))
            # Noise can begin like a frame, and must not swallow the lines that follow it.
            if stretch and not frame and self._take_lines(stretch, pieces):
                pieces.append((Piece.NOISE, b""))
            self._next_line = Piece.LINE if frame else Piece.TAIL
            self._may_be_frame = True
        undecided = self._may_be_frame and len(rest) < 2
        self._pending = (
            rest if undecided or self._is_frame(rest) else self._take_lines(rest, pieces)
        )
        return pieces

    def silence(self) -> Pieces:
        """The line has been quiet for longer than any sender pauses inside a frame."""
        pieces: Pieces = []
        if not self._heard:
            self._next_line = Piece.LINE
        elif self._is_frame(self._pending):
            self._pending = self._take_lines(self._pending, pieces)
        return pieces

    def _is_frame(self, stretch: bytes) -> bool:
        return self._may_be_frame and stretch[1:2] == MAGIC and len(stretch) <= _MAX_ENCODED_BYTES

    def _take_lines(self, text: bytes, pieces: Pieces) -> bytes:
        """Add the ended lines to `pieces`, and return the rest."""
        self._may_be_frame = False
        *lines, rest = _LINE_END.split(text)
        for line in lines:
            if len(line) > MAX_LINE_BYTES:
                pieces.append((Piece.NOISE, b""))
            elif line:
                pieces.append((self._next_line, line))
            self._next_line = Piece.LINE
        return rest[: MAX_LINE_BYTES + 1]
