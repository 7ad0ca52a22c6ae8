"""The models that a gateway has used, kept in its state folder with when and why each came in.

One small file says which is in use. It is replaced whole, and only after the model that it names
is on disk, so a kill at any moment leaves one whole model.
"""

import fcntl
import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edgead.data.atomic import replacing
from edgead.data.errors import ConfigError, ModelError
from edgead.model.bundle import Bundle

FOLDER_NAME = "models"
VERSION = 1
KEPT = 5
"""For each feed, the changes that are remembered."""
_FILE_NAME = re.compile(r"[0-9a-f]{16}\.edgead")


class Source(msgspec.Struct, frozen=True):
    """The model file that a feed's settings name. Both are empty if they name none."""

    path: str = ""
    file: str = ""
    """The name that its content has on the shelf."""


class Entry(msgspec.Struct, frozen=True):
    """One change of model."""

    number: int
    time: float
    why: str
    id: str = ""
    file: str = ""
    """Empty where the feed had no model."""
    source: Source = Source()
    previous: int | None = None
    """The entry that a rollback brings back."""


class _Index(msgspec.Struct):
    version: int = VERSION
    feeds: dict[str, list[Entry]] = {}


def file_name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:16]}.edgead"


class Shelf:
    """Feeds are known by their first topic filter."""

    def __init__(self, state: Path) -> None:
        self.folder = state / FOLDER_NAME
        self.index = self.folder / "index.json"

    def feeds(self) -> dict[str, list[Entry]]:
        """Each one's changes, oldest first."""
        try:
            index = msgspec.json.decode(self.index.read_bytes(), type=_Index)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise ModelError(f"cannot read {self.index} ({error}); mend or delete it") from None
        if index.version > VERSION:
            raise ModelError(f"{self.index} is of a newer format; upgrade edgead")
        return index.feeds

    def read(self, entry: Entry) -> Bundle | None:
        return Bundle.read(self.folder / entry.file) if entry.file else None

    def add(self, feed: str, why: str, model: bytes | None, source: Source | None = None) -> Entry:
        """Make a model the feed's present one. Without `source`, its own file is as it was."""
        with self._changing(feed) as entries:
            entry = _next(entries, why)
            if model is not None:
                entry = replace(entry, id=Bundle.from_bytes(model).id, file=file_name(model))
                with replacing(self.folder / entry.file) as scratch:
                    scratch.write_bytes(model)
            entries.append(entry if source is None else replace(entry, source=source))
        return entries[-1]

    def roll_back(self, feed: str) -> Entry:
        """Bring back the model before the present one. A second time goes further back."""
        with self._changing(feed) as entries:
            wanted = entries[-1].previous if entries else None
            if (former := next((e for e in entries if e.number == wanted), None)) is None:
                raise ConfigError("there is no earlier model to go back to")
            self.read(former)  # refuses one that is damaged
            entry = _next(entries, f"rolled back from {entries[-1].id or 'no model'}")
            entries.append(replace(entry, id=former.id, file=former.file, previous=former.previous))
        return entries[-1]

    def take_back(self, feed: str, entry: Entry) -> None:
        """Undo a change that the gateway has refused."""
        with self._changing(feed) as entries:
            entries.remove(entry)

    def rename(self, former: str, feed: str) -> None:
        """For a feed whose filters have changed."""
        with self._changing(feed) as entries:
            entries[:] = self.feeds()[former]

    @contextmanager
    def _changing(self, feed: str) -> Iterator[list[Entry]]:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            feeds = self.feeds()
            yield (entries := feeds.setdefault(feed, []))
            feeds[feed] = _worth_keeping(entries)
            os.fsync(handle)
            with replacing(self.index) as scratch:
                scratch.write_bytes(msgspec.json.format(msgspec.json.encode(_Index(feeds=feeds))))
            os.fsync(handle)
            used = {entry.file for own in feeds.values() for entry in own}
            for path in self.folder.iterdir():  # with what a kill has left behind
                if path.name not in used and _FILE_NAME.search(path.name):
                    path.unlink()
        finally:
            os.close(handle)


def _next(entries: list[Entry], why: str) -> Entry:
    if not entries:
        return Entry(1, time.time(), why)
    last = entries[-1]
    return Entry(last.number + 1, time.time(), why, source=last.source, previous=last.number)


def _worth_keeping(entries: list[Entry]) -> list[Entry]:
    """The latest, and those that as many rollbacks would reach."""
    by_number, kept = {entry.number: entry for entry in entries}, set(entries[-KEPT:])
    entry: Entry | None = entries[-1]
    for _ in range(KEPT):
        if entry:
            kept.add(entry)
            entry = by_number.get(entry.previous or 0)
    return [each for each in entries if each in kept]
