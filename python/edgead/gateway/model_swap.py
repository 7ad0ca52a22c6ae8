"""A change of model: whether the new one may take over, and what each device takes with it.

Under the same columns a device keeps all that it has learned. Under others it begins afresh, and
would take a present fault for its normal state. So one with a fault stays with the former model
until the fault is over.
"""

from edgead.data.cells import listing
from edgead.data.results import WARMING
from edgead.gateway.devices import Device
from edgead.gateway.feed import Feed
from edgead.gateway.lanes import Lane, Model
from edgead.gateway.site import Site


def follow_models(site: Site, asked: bool) -> None:
    """Change to each feed's new model, as soon as it can score the devices that are reporting."""
    for feed in site.feeds:
        feed.look_for_new_model(asked)
        if model := feed.new_model:
            own = [each for each in site.devices.values() if each.feed is feed]
            if not feed.is_new_model_promoted and (why := _objection(model, own)):
                feed.refuse(why)
            else:
                _take_over(site, feed, model, own)
        waiting = (site.devices[name] for name in {*feed.former_lanes, *site.learning.leaving})
        if ready := [each for each in waiting if each.feed is feed and not _must_stay(site, each)]:
            _move(site, feed, ready)


def _objection(model: Model, devices: list[Device]) -> str | None:
    scored = [each for each in devices if each.lane and not each.is_learned_locally]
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
        name, former, new_lane = device.name, device.lane, _new_lane(device)
        if device.is_learned_locally and new_lane is None:
            site.learning.leaving.discard(name)
            continue
        is_inherited = former and new_lane and new_lane.inherit(name, former)
        if former and not is_inherited and _must_stay(site, device):
            if device.is_learned_locally:
                site.learning.leaving.add(name)
            else:
                feed.former_lanes[name] = former
            continue
        if not is_inherited:
            device.status = device.saved_status = WARMING
        feed.former_lanes.pop(name, None)
        site.learning.leaving.discard(name)
        group = device.group_in(feed.model)
        if former and not device.is_learned_locally:
            former.forget(name)
        if device.learners or device.resting:
            site.learning.arrange(device, new_lane.detector.schema if new_lane else None)
            site.changed.add(name)
        device.assign(group)
        if new_lane and feed.learns:
            site.learning.see_fields(device, device.fields)
        elif feed.learns:
            device.fields = frozenset()
    site.diagnostics.follow_model(site.devices.values())


def _new_lane(device: Device) -> Lane | None:
    model = device.feed.model
    return None if (group := device.group_in(model)) is None else model.lanes[group]


def _must_stay(site: Site, device: Device) -> bool:
    """Whether it has an open incident about a column that would be learned anew."""
    new_lane, feed = _new_lane(device), device.feed
    if feed.model.kind != "stream" or not (new_lane or feed.learns):
        return False
    return any(
        new_lane is None or new_lane.detector.schema.position(column) is not None
        for incident in site.tracker.open.get(device.name, ())
        if incident.raised.kind != "limit"
        for column in incident.columns or [cause.column for cause in incident.raised.causes[:1]]
    )
