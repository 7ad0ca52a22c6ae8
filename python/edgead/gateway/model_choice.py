"""Which model a feed is to use: that of its own file, or one that was promoted since."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from edgead.data.errors import EdgeadError
from edgead.gateway.config import FeedConfig
from edgead.model.bundle import Bundle
from edgead.model.shelf import Entry, Shelf, Source, file_name
from edgead.mqtt.topics import overlap

log = logging.getLogger(__name__)

Stamp = tuple[int, ...] | None


class Choice(NamedTuple):
    bundle: Bundle | None
    entry: Entry | None = None
    """Where it comes from the shelf."""
    source: Source = Source()
    content: bytes | None = None
    """Where it comes from the feed's own file."""


class Chooser:
    def __init__(self, feed: FeedConfig, state: Path) -> None:
        self._path = Path(feed.model) if feed.model else None
        self._name, self._filters = feed.filters[0], feed.filters
        self._shelf = Shelf(state)

    def stamps(self) -> tuple[Stamp, Stamp]:
        """They change when the choice may have."""
        return _stamp(self._path), _stamp(self._shelf.index)

    def own_file(self) -> Choice:
        if self._path is None:
            return Choice(None)
        bundle, content = Bundle.read(self._path), self._path.read_bytes()
        return Choice(bundle, None, Source(str(self._path.resolve()), file_name(content)), content)

    def choose(self) -> Choice:
        """The later change wins."""
        own, (_, entry) = self.own_file(), self._latest()
        if entry is None or entry.file == entry.source.file:
            return own._replace(entry=entry) if entry and entry.source == own.source else own
        is_older = self._path is not None and self._path.stat().st_ctime < entry.time
        if own.source.file == entry.source.file or (
            own.source.path == entry.source.path and is_older
        ):
            return Choice(self._shelf.read(entry), entry)
        return own

    def shelved(self, model: str) -> Bundle | None:
        """The model with that id, if it is on the shelf and can be read."""
        with suppress(EdgeadError):
            for entry in self._shelf.feeds().get(self._name, ()):
                if entry.id == model:
                    return self._shelf.read(entry)
        return None

    def record(self, choice: Choice) -> None:
        """Put the model that is now in use on the shelf, if it is not from there."""
        try:
            name, entry = self._latest()
            if name != self._name:
                self._shelf.rename(name, self._name)
            if choice.entry is None and not (entry and entry.source == choice.source):
                why = "the model file was replaced" if entry else "the gateway started with it"
                why = why if choice.bundle else "the gateway started without a model"
                self._shelf.add(self._name, why, choice.content, choice.source)
        except (OSError, EdgeadError) as error:
            log.warning("cannot keep the model for a later rollback: %s", error)

    def _latest(self) -> tuple[str, Entry | None]:
        """A feed's filters may have changed."""
        feeds = self._shelf.feeds()
        like = (each for each in feeds if any(overlap(each, own) for own in self._filters))
        name = self._name if self._name in feeds else next(like, self._name)
        return name, next(reversed(feeds.get(name, [])), None)


def _stamp(path: Path | None) -> Stamp:
    try:
        status = path.stat() if path else None
    except OSError:
        return None
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
