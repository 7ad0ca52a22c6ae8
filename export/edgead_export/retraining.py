"""`edgead retrain`: new encoders from a gateway's history, promoted if they are no worse."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edgead.align.routing import group_to_take_over
from edgead.data.cells import listing
from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.readings import Reading
from edgead.data.schema import Role, Schema
from edgead.data.text import one_line
from edgead.detect.stream.model import Settings
from edgead.learn.log import HELD_BACK
from edgead.model.bundle import Bundle, Group
from edgead.tables.formats.recording import Recorded
from edgead.tables.training import read_streams
from edgead.tools.compare.series import within
from edgead.tools.feedback import Feedback, read_feedback
from edgead.tools.promotion import (
    FeedState,
    Outcome,
    in_order,
    promote_in,
    read_feeds,
    recent_readings,
)
from edgead_export.stream.fit import fit_groups
from edgead_export.stream.settings import StreamSettings
from edgead_export.training import provenance

log = logging.getLogger(__name__)


def retrain(state: Path, **changes: Any) -> Iterator[tuple[str, Outcome]]:
    """For each feed of streams. `changes` are to the `StreamSettings` of its present model."""
    feeds = [f for f in read_feeds(state) if f.groups and all(group.stream for group in f.groups)]
    if not feeds:
        raise DataError("the gateway scores no stream yet, so there is nothing to train on")
    for feed in feeds:
        model = train_on_history(feed, read_feedback(state), **changes)
        yield feed.name, promote_in(feed, model, "retrained from the history")


def train_on_history(feed: FeedState, feedback: Feedback, **changes: Any) -> Bundle:
    """The latest rows are left for the comparison. A group that cannot be trained is kept."""
    before = feed.model.provenance.get("settings", {}) if feed.model else {}
    known = {field.name for field in fields(StreamSettings)}
    settings = StreamSettings(**{k: v for k, v in before.items() if k in known} | changes)
    readings = recent_readings(feed, feed.unthinned)
    groups: list[Group] = []
    kept: list[Group] = []
    problem = "the history has no rows"
    for former, names in _kinds(feed):
        normal = [_normal(in_order([readings.get(name, ())]), feedback) for name in names]
        try:
            extras = [g.schema for name in names for g in feed.learned.get(name, ())]
            groups += _trained(former, extras, normal, settings)
        except DataError as error:
            problem = one_line(f"{listing(names)} cannot be trained on: {error}")
            log.warning("%s", problem)
            kept += [former] * bool(feed.model and any(former is g for g in feed.model.groups))
    if not groups:
        raise DataError(problem)
    groups += kept
    names = [group.name for group in groups]
    numbered = (
        replace(group, name=f"{group.name} {number}") if names.count(group.name) > 1 else group
        for number, group in enumerate(groups, 1)
    )
    return Bundle(tuple(numbered), provenance(settings))


def _kinds(feed: FeedState) -> list[tuple[Group, list[str]]]:
    """The devices that are to share an encoder, and the group that scores the first of them."""
    found: dict[object, tuple[Group, list[str]]] = {}
    for device in feed.devices:
        if (index := group_to_take_over(feed.groups, device.name, device.inputs)) is not None:
            own = feed.learned.get(device.name) if device.model_group is None else None
            group = own[0] if own else feed.groups[index]
            key = _likeness(group.schema) if group.stream and not group.stream.graph else index
            found.setdefault(key, (group, []))[1].append(device.name)
    return list(found.values())


def _likeness(schema: Schema) -> object:
    columns = frozenset((each.name, each.role, each.hold > 0) for each in schema.inputs)
    return columns, schema.timing and (schema.timing.merged, round(math.log2(schema.timing.period)))


def _normal(readings: list[Reading], feedback: Feedback) -> list[Reading]:
    times = np.array([each.time for each in readings], float)
    is_normal = ~within(times, feedback.faults(readings[0].device) if readings else ())
    chosen = np.flatnonzero(is_normal)
    return [readings[index] for index in chosen[: int((1 - HELD_BACK) * len(chosen))]]


def _trained(
    former: Group, extras: Sequence[Schema], devices: list[list[Reading]], settings: StreamSettings
) -> Sequence[Group]:
    schema, source = former.schema, in_order(devices)
    present = {name for reading in source for name in reading.values}
    roles: dict[str, list[str]] = defaultdict(list)
    for column in schema.inputs:
        if column.name in present and (column.reason == "by option" or column.role is Role.STATE):
            roles[column.role.value].append(column.name)
    options = ReadOptions(), LabelOptions(), RoleOptions(**roles)
    groups = read_streams([Recorded("the history", source)], *options, schema.timezone)
    groups = [replace(each, schema=_as_live(each.schema, schema, extras)) for each in groups]
    assert former.stream is not None
    rate = former.false_alarms or former.stream.settings_as(Settings).false_alarms.rate
    return fit_groups(groups, replace(settings, false_alarms=rate))


def _as_live(found: Schema, former: Schema, extras: Sequence[Schema]) -> Schema:
    """The history has rows. How messages make them is known only from the models in use."""
    known = {column.name: column for schema in (*extras, former) for column in schema.columns}
    columns = {name: each for name, each in known.items() if each.role is Role.IGNORED}
    for column in found.columns:
        old = known.get(column.name, column)
        hold = max(column.hold, old.hold) * (column.role is not Role.COUNTER)
        notation = {"thousands": old.thousands, "unit": old.unit}
        columns[column.name] = msgspec.structs.replace(column, hold=hold, **notation)
    timing = found.timing
    if timing and (live := former.timing):
        timing = msgspec.structs.replace(
            timing,
            gap=max(timing.gap, live.gap),
            lateness=live.lateness,
            merged=timing.merged or live.merged,
            window=max(timing.window, live.window),
        )
    return msgspec.structs.replace(former, columns=tuple(columns.values()), timing=timing)
