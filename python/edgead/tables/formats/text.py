"""Text files, plain or gzipped, in blocks of whole lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from edgead.data.errors import ConfigError, DataError

BLOCK_CHARS = 1 << 22
MAX_LINE_CHARS = 1 << 20

_GZIP = b"\x1f\x8b"


def starts_with(path: Path, magic: bytes | tuple[bytes, ...]) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(magic)


@contextmanager
def open_text(path: Path, name: str, encoding: str) -> Iterator[TextIO]:
    """The file with every kind of line end as a newline. Failures to read it become DataError."""
    codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    try:
        opener = gzip.open if starts_with(path, _GZIP) else open
        file = opener(path, "rt", encoding=codec)
    except LookupError:
        raise ConfigError(f"unknown encoding {encoding!r}; use one such as cp1252") from None
    try:
        with file:
            yield file
    except UnicodeError:
        raise DataError(
            f"{name} is not {encoding} text; save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"{name} is cut short or damaged ({error}); copy it again") from None


def lines(file: TextIO, name: str) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARS):
        if len(line) == MAX_LINE_CHARS:
            raise DataError(f"{name} has a line of over {MAX_LINE_CHARS:,} characters: not a table")
        yield line


def blocks(file: TextIO, name: str) -> Iterator[str]:
    while block := file.read(BLOCK_CHARS):
        yield block if block.endswith("\n") else block + next(lines(file, name), "")
