"""The steps that bring a model file from each format to the next. A released one never changes."""

import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Manifest = dict[str, Any]


def _name_thousands(manifest: Manifest, members: Mapping[str, bytes]) -> None:
    """Format 1 kept no notation. In a column that reached 1,000, a comma groups thousands."""
    for group in manifest["groups"]:
        if records := group["encoders"].get("records"):
            bounds = np.load(io.BytesIO(members[records["arrays"]["bounds"]]), allow_pickle=False)
            inputs = [each for each in group["schema"]["columns"] if each["role"] != "ignored"]
            for column, largest in zip(inputs, np.abs(bounds).max(axis=1), strict=True):
                column["thousands"] = "," if largest >= 1000 else None


def _leave_the_tracker(manifest: Manifest) -> None:
    """The encoder and the scales stay. Of the rest, only the relations serve the scorer.

    No array is dropped, because the model's id is their digest.
    """
    for group in manifest["groups"]:
        if stream := group["encoders"].get("stream"):
            settings, arrays = stream["settings"], stream["arrays"]
            alarms, _ = settings.pop("alarms"), settings.pop("tracking")
            settings["false_alarms"] = {"rate": alarms["false_alarms"], "period": alarms["period"]}
            settings["reading"]["profiles"] = profiles = settings["reading"].pop("habits")
            for column in profiles:
                column["varies"] = column.pop("flat_limit") is not None or column["step"] != 1
                del column["missing_limit"]
            renamed = {"implied.matrix": "precision"}
            stream["arrays"] = {renamed.get(name, name): path for name, path in arrays.items()}


def _weigh_no_new_signals(manifest: Manifest) -> None:
    """A record model scores as it did, without the signals and the limits that it lacks."""
    for group in manifest["groups"]:
        if records := group["encoders"].get("records"):
            records["settings"]["novelty"]["weights"] += [0] * 4
            records["settings"]["breach_tail"] = None


def _to_format_2(manifest: Manifest, members: Mapping[str, bytes]) -> None:
    _name_thousands(manifest, members)
    _leave_the_tracker(manifest)
    _weigh_no_new_signals(manifest)


STEPS: dict[int, Callable[[Manifest, Mapping[str, bytes]], None]] = {1: _to_format_2}
"""By the format that each starts from."""
FORMAT_VERSION = max(STEPS) + 1


def migrate(manifest: Manifest, members: Mapping[str, bytes]) -> None:
    """In memory: the file stays as it is."""
    while manifest["format"] < FORMAT_VERSION:
        STEPS[manifest["format"]](manifest, members)
        manifest["format"] += 1
