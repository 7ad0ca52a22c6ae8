"""Models that have heads but no encoder, and heads that are learned anew under an encoder."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from edgead.data.errors import DataError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.readings import Reading
from edgead.data.rows import Rows
from edgead.detect.stream import snapshots
from edgead.detect.stream.false_alarms import FalseAlarms
from edgead.detect.stream.model import NO_ENCODER, Settings, StreamModel, channel_owners
from edgead.detect.stream.scorer.parameters import MISSING, Parameters
from edgead.detect.stream.scorer.state import SPAN
from edgead.learn.calibration import calibrate, calibrate_with_pipeline, default_rate
from edgead.learn.log import TrainingLog
from edgead.learn.screening import screened
from edgead.model.bundle import Group
from edgead.tables.formats.recording import Recorded
from edgead.tables.training import DeviceGroup, read_streams

_YOUNG = Parameters(first_blocks=4)
"""With short blocks, what a device does once a day would be missing from its usual peaks."""


def read_device(readings: Sequence[Reading]) -> DeviceGroup:
    """Its roles and rhythm, as training infers them. No one is there to mend an unusable field."""
    try:
        return _read(readings)
    except DataError:
        names = {name for each in readings for name in each.values}
        return _read(readings, [name for name in names if not _is_usable(name, readings)])


def _read(readings: Sequence[Reading], ignore: Sequence[str] = ()) -> DeviceGroup:
    source = Recorded("the device", readings)
    return read_streams([source], ReadOptions(), LabelOptions(), RoleOptions(ignore=ignore))[0]


def _is_usable(name: str, readings: Sequence[Reading]) -> bool:
    own = (each for each in readings if name in each.values)
    try:
        _read([Reading(each.device, each.time, {name: each.values[name]}) for each in own])
    except DataError:
        return False
    return True


def unchanging(device: DeviceGroup) -> list[str]:
    """The columns that have had one value, or none."""
    values = np.concatenate([rows.values for rows in device.series])
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    return list(compress(device.schema.names, ~varies))


def fit_heads(
    device: DeviceGroup, context: Collection[str], dead: Collection[str] = ()
) -> tuple[Group, bytes]:
    """One device's model, and the snapshot from which it goes on after its last row.

    That a `dead` column is missing does not become normal.
    """
    schema, timing = device.schema, device.schema.timing
    log, seen, left_out = screened(replace(TrainingLog.of(schema, device.series), context=context))
    false_alarms = FalseAlarms(default_rate(timing, math.inf), timing.period if timing else None)
    settings = Settings(NO_ENCODER, seen.reading, false_alarms, _YOUNG, span=log.span)
    model, pipeline = calibrate_with_pipeline(
        StreamModel(schema, b"", settings, seen.arrays), log, left_out
    )
    is_dead = np.isin(schema.names, list(dead))[channel_owners(schema)]
    missing = pipeline.state.baselines[0, :, MISSING]
    missing[:, is_dead], missing[SPAN, is_dead] = 0, _YOUNG.missing.least_span
    group = Group(device.name, schema, log.devices, model.encoder())
    return group, snapshots.save(model, pipeline, 0, ())


def relearned(group: Group, rows: Rows) -> Group:
    """The group as if these rows were all that one of its devices had shown."""
    assert group.stream is not None
    owner = group.devices.index(str(rows.devices)) if group.devices else 0
    log = replace(TrainingLog.of(group.schema, [rows]), owners=np.array([owner]))
    model = calibrate(StreamModel.of(group.schema, group.stream), log, log.labels)
    return replace(group, stream=model.encoder())
