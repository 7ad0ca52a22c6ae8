"""`edgead mute`, `accept`, `dismiss`, `confirm` and `page`."""

import logging
import re
import time
from pathlib import Path
from typing import Annotated, Literal

import typer

from edgead.data.errors import ConfigError
from edgead.data.text import seconds_in

app = typer.Typer()
log = logging.getLogger(__name__)

DeviceArgument = Annotated[str, typer.Argument(metavar="DEVICE", help="As its alerts name it.")]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help="An incident's id, or its start.")]
SensorOption = Annotated[str | None, typer.Option(help="Only this column of the device.")]
UndoOption = Annotated[bool, typer.Option("--undo", help="Take it back.")]
StateOption = Annotated[Path | None, typer.Option(help="The gateway's state directory.")]
ConfigOption = Annotated[Path | None, typer.Option(help="The gateway's edgead.toml.")]

_LONGEST_MUTE = 366 * 86_400
_QUEUED = "no gateway has taken the command yet; it is applied as soon as one runs"


@app.command()
def mute(
    device: DeviceArgument,
    sensor: SensorOption = None,
    period: Annotated[str, typer.Option("--for", help="Such as 30m, 8h or 2d.")] = "1d",
    off: Annotated[bool, typer.Option("--off", help="End the mute now.")] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Hold back a device's new alerts for a while, as during maintenance."""
    from edgead.gateway.commands import send

    until = time.time() + _seconds(period)
    answer = send("mute", device, state_folder(state, config), 0.0 if off else until, sensor)
    if answer != "done":
        unknown = f"the gateway has not heard of this {'device' if sensor is None else 'sensor'}"
        log.warning(_QUEUED if answer == "queued" else unknown)
    what = _named(device, sensor)
    ends = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(until))
    print(f"{what} is no longer muted" if off else f"{what} is muted until {ends}")


@app.command()
def accept(
    device: DeviceArgument,
    sensor: SensorOption = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a device's present level its normal one, or retire a device that is silent."""
    from edgead.gateway.commands import send

    answer = send("accept", device, state_folder(state, config), sensor=sensor)
    if answer == "unknown":
        which = "device" if sensor is None else f"sensor {sensor!r} of"
        raise ConfigError(f"the gateway knows no {which} {device!r}; spell it as its alerts do")
    if answer == "queued":
        log.warning(_QUEUED)
    print(f"{_named(device, sensor)} is accepted as it now is")


@app.command()
def dismiss(
    incident: IdArgument,
    undo: UndoOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Say that an incident was normal, so that the same pattern does not alert again."""
    _judge("dismiss", incident, undo, state_folder(state, config))


@app.command()
def confirm(
    incident: IdArgument,
    undo: UndoOption = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Say that an incident was a real fault, so that it is never learned as normal."""
    _judge("confirm", incident, undo, state_folder(state, config))


@app.command()
def page(state: StateOption = None, config: ConfigOption = None) -> None:
    """Print the link with which the live page can mute, accept, dismiss and confirm."""
    from edgead.storage.locate import find_state
    from edgead.storage.page_link import read_page_link

    print(read_page_link(find_state(state_folder(state, config))))


def _judge(word: Literal["dismiss", "confirm"], given: str, undo: bool, state: Path | None) -> None:
    from edgead.gateway.commands import send

    if not re.fullmatch(r"[0-9a-f]{6,}", start := given.strip().lower()):
        raise ConfigError(f"{given!r} is no id; give at least the first 6 characters of an alert's")
    if undo:
        answer = send("undo dismiss" if word == "dismiss" else "undo confirm", start, state)
    else:
        answer = send(word, start, state)
    if answer == "unknown":
        among = f"{word}ed" if undo else "open or recent"
        raise ConfigError(f"the gateway has no {among} incident with the id {start}")
    if answer == "queued":
        log.warning(_QUEUED)
    else:
        print(f"incident {start} is {'no longer ' * undo}{word}ed")


def state_folder(state: Path | None, config: Path | None) -> Path | None:
    if state or config is None:
        return state
    from edgead.gateway.config import read_config

    return read_config(config).state_folder


def _named(device: str, sensor: str | None) -> str:
    return device if sensor is None else f"{sensor} of {device}"


def _seconds(period: str) -> float:
    if (seconds := seconds_in(period)) and seconds <= _LONGEST_MUTE:
        return seconds
    raise ConfigError(f"cannot read {period!r} as a time of up to a year; give 30m, 8h, 2d or 1w")
