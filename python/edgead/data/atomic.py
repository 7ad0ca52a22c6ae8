"""Output files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edgead.data.errors import ConfigError


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse an impossible destination before the work that would fill it."""
    target = Path(path).resolve()
    if target.is_dir():
        raise ConfigError(f"{path} is a folder; name a file to write")
    if not os.access(target.parent, os.W_OK):
        raise ConfigError(f"cannot write {path}: its folder is missing or read-only")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once the block has succeeded."""
    if Path(path).is_char_device() or Path(path).is_fifo():
        yield Path(path)  # /dev/null and pipes must be written to, never replaced
        return
    target = check_writable(path)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
