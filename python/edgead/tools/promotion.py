"""`edgead promote` and `rollback`: a gateway's change of model, made from beside it."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from edgead.align.routing import group_to_take_over
from edgead.data.cells import listing
from edgead.data.errors import ConfigError, DataError, ModelError
from edgead.data.readings import Reading
from edgead.gateway.commands import send
from edgead.gateway.lanes import try_out
from edgead.model.bundle import Bundle, Group
from edgead.model.shelf import Entry, Shelf
from edgead.storage.history_reader import latest_rows, sampled_devices
from edgead.storage.store import in_use, peek
from edgead.storage.tables import (
    Stored,
    StoredIdentity,
    StoredIncident,
    StoredLearnedModel,
)
from edgead.tables.formats.recording import Recorded
from edgead.tools.compare import Comparison, compare
from edgead.tools.compare.trial import MOST_ROWS, chosen_devices
from edgead.tools.feedback import read_feedback

log = logging.getLogger(__name__)

FEWEST_ROWS = 200
MOST_CELLS = 4_000_000
"""Of the history, that are held in memory."""


class _Device(Stored):
    """As much of a stored device as is needed here."""

    table = "devices"
    as_json = ("inputs",)

    name: str
    feed: str
    model_group: int | None
    established: bool
    inputs: list[str]


class Outcome(NamedTuple):
    entry: Entry | None
    """None if the model was refused."""
    words: str
    comparison: Comparison | None = None


@dataclass(frozen=True)
class FeedState:
    """One feed, as the gateway's state folder shows it."""

    state: Path
    name: str
    entries: list[Entry]
    devices: list[_Device]
    """Those that are scored."""
    learned: dict[str, list[Group]]
    """By device, the models that the gateway has learned by itself."""

    @cached_property
    def model(self) -> Bundle | None:
        return Shelf(self.state).read(self.entries[-1])

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """Those that now score its devices."""
        own = (self.learned.get(d.name, [])[:1] for d in self.devices if d.model_group is None)
        return (*(self.model.groups if self.model else ()), *chain.from_iterable(own))

    @cached_property
    def unthinned(self) -> set[str]:
        """All its devices but those for which a sample of their kind stands in the history."""
        sampled = sampled_devices(self.state)
        kinds = {tuple(each.inputs) for each in self.devices if each.name in sampled}
        return {d.name for d in self.devices if d.name in sampled or tuple(d.inputs) not in kinds}

    def scorable_by(self, model: Bundle) -> list[str]:
        fits = (
            d
            for d in self.devices
            if group_to_take_over(model.groups, d.name, d.inputs) is not None
        )
        return [device.name for device in fits]


def read_feeds(state: Path) -> list[FeedState]:
    """A running gateway is first asked to write what it still holds in memory."""
    if in_use(state):
        send("save", "", state)
    filters = {each for row in peek(state, StoredIdentity) for each in row.filters}
    shelved = Shelf(state).feeds()
    if not (names := [name for name in shelved if name in filters] or list(shelved)):
        raise ConfigError(f"no gateway of this release has run with {state}; start it first")
    learned: dict[str, list[Group]] = defaultdict(list)
    for row in sorted(peek(state, StoredLearnedModel), key=lambda each: each.number):
        learned[row.device] += Bundle.from_bytes(row.model).groups
    devices = [each for each in peek(state, _Device) if each.inputs]
    return [
        FeedState(state, name, shelved[name], [d for d in devices if d.feed == name], learned)
        for name in names
    ]


def recent_readings(
    feed: FeedState, names: Collection[str], most_rows: float = math.inf
) -> dict[str, list[Reading]]:
    """By device, as many of the latest that are not thinned as memory allows."""
    columns = sum(len(device.inputs) + 1 for device in feed.devices if device.name in names)
    rows = int(min(most_rows, MOST_CELLS / max(columns, 1)))
    found = latest_rows(feed.state, names, rows) if names else {}
    return {name: [Reading(*row) for row in own] for name, own in found.items()}


def promote(model: Path, state: Path, force: bool = False, feed: str | None = None) -> Outcome:
    bundle, feeds = Bundle.read(model), read_feeds(state)
    if feed is None and len(feeds) > 1:
        best = max(feeds, key=lambda each: len(each.scorable_by(bundle)))
        feeds = [best] if best.scorable_by(bundle) else feeds
    return promote_in(_named(feeds, feed), bundle, f"promoted from {model.name}", force)


def promote_in(feed: FeedState, model: Bundle, why: str, force: bool = False) -> Outcome:
    for group in model.groups:
        try_out(group)
    outcome = Outcome(None, "It was not compared.") if force else _judged(feed, model)
    if not force and (outcome.comparison is None or outcome.comparison.verdict == "worse"):
        return outcome
    entry = Shelf(feed.state).add(feed.name, f"{why}. {outcome.words}", model.to_bytes())
    _announce(feed, entry)
    return outcome._replace(entry=entry)


def roll_back(state: Path, feed: str | None = None) -> Entry:
    """Without `feed`, that of the latest change."""
    feeds = read_feeds(state)
    chosen = _named(feeds, feed) if feed else max(feeds, key=lambda each: each.entries[-1].time)
    _announce(chosen, entry := Shelf(state).roll_back(chosen.name))
    return entry


def _judged(feed: FeedState, model: Bundle) -> Outcome:
    if feed.model and feed.model.kind != model.kind:
        return Outcome(None, f"The new model is worse: the feed needs a {feed.model.kind} model.")
    names, feedback = set(feed.scorable_by(model)), read_feedback(feed.state)
    silent = {
        name for row in peek(feed.state, StoredIncident) if not row.cleared for name in row.covers
    }
    others = [each for each in feed.devices if each.name not in names]
    lost = [
        d for d in others if d.established and d.model_group is not None and d.name not in silent
    ]
    if device := next(iter(lost if names else others), None):
        sends = f"{device.name}, which sends {listing(device.inputs)}"
        return Outcome(None, f"The new model is worse: it cannot score {sends}.")
    if model.kind != "stream":
        raise ModelError("record models are not compared; use edgead evaluate, and then --force")
    chosen = chosen_devices(sorted(names & {*feed.unthinned, *feedback.confirmed}), feedback)
    if not (readings := recent_readings(feed, chosen, 2 * MOST_ROWS)):
        raise DataError("the gateway has no history to compare on; wait for some, or use --force")
    history = Recorded("the history", in_order(readings.values()))
    found = compare(Bundle(feed.groups), model, history, feedback=feedback, unseen_only=True)
    if found.verdict != "worse" and found.new.rows < FEWEST_ROWS:
        raise DataError(
            f"the history has {found.new.rows} normal rows that neither model has learned from, "
            f"and a comparison needs {FEWEST_ROWS}; wait for more, or use --force"
        )
    return Outcome(None, found.words, found)


def in_order(devices: Iterable[Iterable[Reading]]) -> list[Reading]:
    return sorted(chain.from_iterable(devices), key=lambda reading: reading.time or 0)


def _named(feeds: list[FeedState], name: str | None) -> FeedState:
    if len(found := [each for each in feeds if name in (None, each.name)]) == 1:
        return found[0]
    raise ConfigError(f"give --feed, one of {listing(each.name for each in feeds)}")


def _announce(feed: FeedState, entry: Entry) -> None:
    """Wait until a running gateway has changed over. If it will not, the change is undone."""
    try:
        answer = send("model", feed.name, feed.state) if in_use(feed.state) else "queued"
    except ConfigError:
        Shelf(feed.state).take_back(feed.name, entry)
        raise
    if answer == "queued":
        log.info("no gateway has answered; it changes over as soon as it runs")
