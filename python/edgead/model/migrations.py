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


STEPS: dict[int, Callable[[Manifest, Mapping[str, bytes]], None]] = {1: _name_thousands}
"""By the format that each starts from."""
FORMAT_VERSION = max(STEPS) + 1


def migrate(manifest: Manifest, members: Mapping[str, bytes]) -> None:
    """In memory: the file stays as it is."""
    while manifest["format"] < FORMAT_VERSION:
        STEPS[manifest["format"]](manifest, members)
        manifest["format"] += 1
