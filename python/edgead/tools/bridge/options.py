"""The bridge's options. Light enough for `edgead --help`."""

from dataclasses import dataclass
from typing import Annotated

from edgead.data.errors import ConfigError
from edgead.mqtt.topics import PREFIX

_FASTEST_BAUD = 100_000_000


@dataclass(frozen=True, kw_only=True)
class BridgeOptions:
    baud: Annotated[int, "The line's speed, with 8 data bits, no parity and 1 stop bit."] = 115200
    topic: Annotated[str, "Where readings go."] = "plant/{device}/data"
    device: Annotated[
        str | None, "The device that prints JSON or CSV lines. Default: the port's name."
    ] = None
    columns: Annotated[
        str | None, "The names in CSV lines, such as temp,flow. Default: the printed header."
    ] = None
    prefix: Annotated[str, "The first level of the gateway's alert topics."] = PREFIX
    listen_only: Annotated[bool, "Write no alerts to the line."] = False

    def __post_init__(self) -> None:
        if not 0 < self.baud <= _FASTEST_BAUD:
            raise ConfigError(f"baud is {self.baud}; give the speed that the firmware sets")
