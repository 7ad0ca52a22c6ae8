"""Rows in, results out."""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from edgead.data.errors import ConfigError
from edgead.data.options import ScoreOptions, split_options
from edgead.model.bundle import Bundle, Group

if TYPE_CHECKING:
    from edgead.detect.records import RecordDetector
    from edgead.detect.stream import StreamDetector


def load(
    model: str | os.PathLike[str] | Bundle, group: str | None = None, **options: Any
) -> "StreamDetector | RecordDetector":
    """Open a model file, or a model that has just been trained.

    `group` chooses among a file's device groups. `options` are those of `ScoreOptions`.
    """
    (scoring,) = split_options(options, ScoreOptions)
    bundle = model if isinstance(model, Bundle) else Bundle.read(model)
    return detector_for(bundle.group(group), scoring)


def detectors_for(
    bundle: Bundle, group: str | None, options: ScoreOptions, label: str | None = None
) -> "list[StreamDetector | RecordDetector]":
    """One for each device group, or for the one named. None may read the `label` column."""
    groups = bundle.groups if group is None else (bundle.group(group),)
    if label is not None and any(each.schema.position(label) is not None for each in groups):
        raise ConfigError(
            f"the model reads {label!r} as an input, so it would see the answers; "
            "train again with that column as --label or --ignore"
        )
    return [detector_for(each, options) for each in groups]


def detector_for(group: Group, options: ScoreOptions) -> "StreamDetector | RecordDetector":
    options = replace(options, false_alarms=options.false_alarms or group.false_alarms)
    if group.stream:
        from edgead.detect.stream import StreamDetector

        return StreamDetector(group, options)
    from edgead.detect.records import RecordDetector

    return RecordDetector(group, options)
