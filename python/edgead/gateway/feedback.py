"""`dismiss` and `confirm`, as the gateway carries them out."""

from collections.abc import Iterable
from typing import Literal

from edgead.data.errors import ConfigError
from edgead.gateway.site import Site
from edgead.gateway.unlearning import UNLEARN_WITHIN
from edgead.incidents.alerts import ROW_KINDS, Alert
from edgead.incidents.fault import Fault
from edgead.incidents.suppression import Verdict, patterns_of

_INSTEAD = {
    "silent": "a silence has no pattern; mute the device, or retire it with accept",
    "limit": "an [[alarm]] raised it; change that, or mute the sensor",
}


def judge(site: Site, word: Literal["dismiss", "confirm"], start: str) -> bool:
    """Returns whether an incident's id begins with `start`. ConfigError says why it is refused."""
    known = _known(site)
    origin = _origin_of(start, [(fault.origin, raised.id) for raised, fault in known])
    if origin is None:
        return False
    chain = [(raised, fault) for raised, fault in known if fault.origin == origin]
    (raised, fault), tracker = chain[-1], site.tracker
    name, ids = str(raised.device), list(dict.fromkeys([origin, *(a.id for a, _ in chain)]))
    incident = next((each for each in tracker.open.get(name, ()) if each.raised is raised), None)
    before = tracker.suppression.verdicts.get(origin)
    if before and before.word == word:
        return True
    verdict = Verdict(word, name, ids, chain[0][1].since, None if incident else fault.time)
    if word == "confirm":
        tracker.suppression.add(verdict)
        _unlearn(site, verdict, raised)
    elif raised.kind in _INSTEAD or not fault.tracks:
        why = _INSTEAD.get(raised.kind, "no sensor's readings are kept with it")
        raise ConfigError(f"incident {raised.id} cannot be dismissed: {why}")
    else:
        _take_back(site, origin)
        verdict.patterns = patterns_of(fault)
        tracker.dismiss(verdict, incident)
    site.record_events()
    return True


def undo(site: Site, word: Literal["dismiss", "confirm"], start: str) -> bool:
    """Returns whether there was such a word on that incident."""
    suppression = site.tracker.suppression
    said = {origin: each.ids for origin, each in suppression.verdicts.items() if each.word == word}
    ids = [(origin, each) for origin, own in said.items() for each in own]
    ids += [(fault.origin, raised.id) for raised, fault in _known(site) if fault.origin in said]
    if origin := _origin_of(start, ids):
        _take_back(site, origin)
        site.record_events()
    return origin is not None


def _unlearn(site: Site, verdict: Verdict, raised: Alert) -> None:
    ended = next((each for each in site.ledger.past if each.id == raised.id), None)
    if raised.kind not in ROW_KINDS or (
        ended and site.now - (ended.cleared_at or 0) > UNLEARN_WITHIN
    ):
        return
    was_learned = ended and ended.cleared and ended.cleared.reason == "learned"
    site.unlearning.unlearn(verdict, raised.columns if was_learned else [], site.now)
    site.unlearning.discount(verdict.device, 1)
    verdict.is_discounted = True
    site.changed.add(verdict.device)


def _take_back(site: Site, origin: str) -> None:
    if verdict := site.tracker.suppression.verdicts.get(origin):
        site.tracker.suppression.remove(origin)
        site.unlearning.restore(verdict, site.now)
        site.unlearning.discount(verdict.device, -verdict.is_discounted)
        site.changed.add(verdict.device)


def _known(site: Site) -> list[tuple[Alert, Fault]]:
    """An incident comes after those that it has superseded."""
    still_open = (each for incidents in site.tracker.open.values() for each in incidents)
    past = [(each.raised, each.fault) for each in site.ledger.past]
    return [*past, *((each.raised, each.fault) for each in still_open)]


def _origin_of(start: str, ids: Iterable[tuple[str, str]]) -> str | None:
    found = {origin for origin, each in ids if each.startswith(start)}
    if len(found) > 1:
        raise ConfigError(f"several incidents have an id that begins {start!r}; give more of it")
    return next(iter(found), None)
