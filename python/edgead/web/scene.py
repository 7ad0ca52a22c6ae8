"""A gateway's devices and incidents at one moment, in the order in which they deserve attention."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from edgead.data.text import natural_order
from edgead.incidents.alerts import SEVERITIES
from edgead.web.cards import Card
from edgead.web.status import DeviceView, GatewayStatus, IncidentView, Observable

STATES = {
    "incident": "incident",
    "silent": "silent",
    "unheard": "not heard",
    "unscored": "no model",
    "learning": "learning",
    "warming": "warming up",
    "calibrating": "calibrating",
    "normal": "normal",
}
"""With the words that the page uses."""
FILTERS = STATES | {"muted": "muted"}


class Tile(NamedTuple):
    """A device, or a name that fits no model."""

    name: str
    state: str
    view: DeviceView | None
    sends: list[str] | None = None
    """The columns that no model reads."""

    @property
    def is_muted(self) -> bool:
        return bool(self.view and (self.view.muted_until or self.view.muted_sensors))

    def passes(self, wanted: str) -> bool:
        return self.is_muted if wanted == "muted" else wanted == self.state


class Item(NamedTuple):
    card: Card
    view: IncidentView


@dataclass(frozen=True)
class Scene:
    """Taken at one time, so that devices and incidents agree, and shared among readers."""

    tiles: dict[str, Tile]
    open: list[Item]
    past: list[Item]
    status: GatewayStatus

    @classmethod
    def of(cls, view: Observable) -> Self:
        now_open, past, status = view.open_incidents(), view.past_incidents(), view.status()
        tiles = {
            name: Tile(name, "unscored", None, sends) for name, sends in view.unrouted().items()
        }
        for device in view.devices():
            if device.seen_at or device.name not in tiles:
                is_doubtful = not (device.is_heard or device.incidents or device.state == "silent")
                state = "unheard" if is_doubtful else device.state
                tiles[device.name] = Tile(device.name, state, device)
        ranks = {state: rank for rank, state in enumerate(STATES)}
        ordered = sorted(tiles.values(), key=lambda t: (ranks[t.state], natural_order(t.name)))
        now_open.sort(key=lambda each: -SEVERITIES.index(each.raised.severity))
        now = status.time.timestamp()
        over = [each for each in past if each.cleared and not _goes_on(each)]
        ids = {each.raised.id for each in over}  # it may have cleared between the two questions
        present = [_item(each, now) for each in now_open if each.raised.id not in ids]
        # A fault that was confirmed after it was learned is raised again, and stays one card.
        shown, ended = {item.card.id for item in present}, []
        for item in (_item(each, now) for each in over):
            ended += [item] * (item.card.id not in shown)
            shown.add(item.card.id)
        return cls({tile.name: tile for tile in ordered}, present, ended, status)


def _goes_on(incident: IncidentView) -> bool:
    return incident.cleared is not None and incident.cleared.reason == "superseded"


def _item(incident: IncidentView, now: float) -> Item:
    alert, cleared, fault = incident.current or incident.raised, incident.cleared, incident.fault
    began = alert.since or alert.time or incident.raised_at
    if alert.kind == "silent" or fault.time is None or not fault.tracks:
        last = incident.cleared_at.timestamp() if incident.cleared_at else now
        if alert.kind != "silent" and began and incident.raised_at:  # by the readings' clock
            last += (alert.time or began).timestamp() - incident.raised_at.timestamp()
    else:
        last = fault.time
    start = began.timestamp() if began else last
    return Item(Card(alert, cleared, fault, start, last, is_present=not cleared), incident)
