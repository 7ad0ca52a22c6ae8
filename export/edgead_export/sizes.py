"""The check that the settings of every encoder share."""

from collections.abc import Mapping
from typing import Any

from edgead.data.errors import ConfigError


def check_sizes(settings: Any, limits: Mapping[str, tuple[int, int]]) -> None:
    """`limits` holds the least and the most of the settings that have both."""
    for name, (least, most) in {**limits, "seed": (0, 2**32 - 1)}.items():
        if not least <= getattr(settings, name) <= most:
            raise ConfigError(f"{name} is {getattr(settings, name)}; use {least} to {most}")
    for name in ("width", "layers", "heads", "learning_rate", "batch_size", "steps"):
        if not getattr(settings, name) > 0:
            raise ConfigError(f"{name} is {getattr(settings, name)}; use a number above 0")
    if settings.width % settings.heads:
        raise ConfigError(
            f"{settings.heads} heads do not divide a width of {settings.width}; change either"
        )
