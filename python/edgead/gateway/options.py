"""The flags of `edgead run`. Light enough for `edgead --help`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated


@dataclass(frozen=True, kw_only=True)
class GatewayOptions:
    """The keys of `edgead.toml` that a gateway with one feed is likely to need."""

    topic: Annotated[Sequence[str], "A topic filter, such as 'plant/+/data'."] = ()
    state: Annotated[str | None, "A folder for the state. Default: the user's."] = None
    name: Annotated[str | None, "This gateway's name, unique on its broker."] = None
    http: Annotated[str | None, "PORT, HOST:PORT or off. Default: 127.0.0.1:8710."] = None
    false_alarms: Annotated[str | None, "Such as 1/week or 0.5%. Default: as trained."] = None
    home_assistant: Annotated[bool, "Announce devices to Home Assistant."] = False
    no_history: Annotated[bool, "Keep no readings on disk."] = False
