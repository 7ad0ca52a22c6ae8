"""`edgead mute` and `edgead accept`."""

import logging
import time
from pathlib import Path
from typing import Annotated

import typer

from edgead.data.errors import ConfigError
from edgead.data.text import seconds_in

app = typer.Typer()
log = logging.getLogger(__name__)

DeviceArgument = Annotated[str, typer.Argument(metavar="DEVICE", help="As its alerts name it.")]
StateOption = Annotated[Path | None, typer.Option(help="The gateway's state directory.")]
ConfigOption = Annotated[Path | None, typer.Option(help="The gateway's edgead.toml.")]

_LONGEST_MUTE = 366 * 86_400
_QUEUED = "no gateway has taken the command yet; it is applied as soon as one runs"


@app.command()
def mute(
    device: DeviceArgument,
    period: Annotated[str, typer.Option("--for", help="Such as 30m, 8h or 2d.")] = "1d",
    off: Annotated[bool, typer.Option("--off", help="End the mute now.")] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Hold back a device's new alerts for a while, as during maintenance."""
    from edgead.gateway.commands import send

    until = time.time() + _seconds(period)
    answer = send("mute", device, state_folder(state, config), 0.0 if off else until)
    if answer != "done":
        log.warning(_QUEUED if answer == "queued" else "the gateway has not heard of this device")
    ends = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(until))
    print(f"{device} is no longer muted" if off else f"{device} is muted until {ends}")


@app.command()
def accept(device: DeviceArgument, state: StateOption = None, config: ConfigOption = None) -> None:
    """Make a device's present level its normal one, or retire a device that is silent."""
    from edgead.gateway.commands import send

    answer = send("accept", device, state_folder(state, config))
    if answer == "unknown":
        raise ConfigError(f"the gateway knows no device {device!r}; spell it as its alerts do")
    if answer == "queued":
        log.warning(_QUEUED)
    print(f"{device} is accepted as it now is")


def state_folder(state: Path | None, config: Path | None) -> Path | None:
    if state or config is None:
        return state
    from edgead.gateway.config import read_config

    return read_config(config).state_folder


def _seconds(period: str) -> float:
    if (seconds := seconds_in(period)) and seconds <= _LONGEST_MUTE:
        return seconds
    raise ConfigError(f"cannot read {period!r} as a time of up to a year; give 30m, 8h, 2d or 1w")
