"""A change of model: whether the new one may take over, and what each device takes with it.

Under the same columns a device keeps all that it has learned. Under others it begins afresh, and
would take a present fault for its normal state. So one with a fault stays with the former model
until the fault is over.
"""

from edgead.data.cells import listing
from edgead.data.results import WARMING
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed, Lane, Model
from edgead.gateway.site import Site


def follow_models(site: Site, asked: bool) -> None:
    """Change to each feed's new model, as soon as it can score the devices that are reporting."""
    for feed in site.feeds:
        feed.look_for_successor(asked)
        if model := feed.successor:
            own = [each for each in site.devices.values() if each.feed is feed]
            if why := _objection(model, own):
                feed.refuse(why)
            else:
                _take_over(site, feed, model, own)
        if feed.former_lanes:
            stayed = [site.devices[name] for name in feed.former_lanes]
            if ready := [each for each in stayed if not _must_stay(site, each)]:
                _move(site, feed, ready)


def _objection(model: Model, devices: list[Device]) -> str | None:
    scored = [each for each in devices if each.lane]
    for device in [each for each in scored if each.established and not each.silence] or scored:
        if device.group_in(model) is None:
            return f"it cannot score {device.name}, which sends {listing(device.inputs)}"
    return None


def _take_over(site: Site, feed: Feed, model: Model, devices: list[Device]) -> None:
    site.score(feed)
    feed.adopt(model)
    _move(site, feed, devices)
    site.review_clocks()
    site.expect_trained()


def _move(site: Site, feed: Feed, devices: list[Device]) -> None:
    for device in devices:
        name, former, heir = device.name, device.lane, _heir(device)
        if not (former and heir and heir.inherit(name, former)):
            if former and _must_stay(site, device):
                feed.former_lanes[name] = former
                continue
            device.status = device.saved_status = WARMING
        feed.former_lanes.pop(name, None)
        device.assign(device.group_in(feed.model))
        if former:
            former.forget(name)
    site.lookout.follow_model(site.devices.values())


def _heir(device: Device) -> Lane | None:
    model = device.feed.model
    return None if (group := device.group_in(model)) is None else model.lanes[group]


def _must_stay(site: Site, device: Device) -> bool:
    """Whether it has an open incident about a column that the new model would learn."""
    if (heir := _heir(device)) is None or device.feed.model.kind != "stream":
        return False
    return any(
        heir.detector.schema.position(column) is not None
        for incident in site.book.open.get(device.name, ())
        if incident.raised.kind != "limit"
        for column in incident.columns or [cause.column for cause in incident.raised.causes[:1]]
    )
