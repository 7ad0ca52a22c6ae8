"""`edgead history`."""

import logging
import math
import time
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.control import ConfigOption, StateOption, state_folder
from edgead.data.errors import ConfigError
from edgead.data.text import counted, seconds_in

app = typer.Typer()
log = logging.getLogger(__name__)

TimeOption = Annotated[
    str | None, typer.Option(help="A time, in UTC unless it has a zone, or an age such as 2d.")
]


@app.command()
def history(
    output: Annotated[Path, typer.Option("--output", "-o", help="A .csv, .jsonl or .parquet.")],
    device: Annotated[list[str] | None, typer.Option(help="Only this one. Repeatable.")] = None,
    since: TimeOption = None,
    until: TimeOption = None,
    thinned: Annotated[
        bool, typer.Option("--thinned", help="Also the rows of thinned stretches.")
    ] = False,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the readings that a gateway has kept, as a table for train and report."""
    from edgead.storage.history_reader import Selection
    from edgead.storage.locate import find_state
    from edgead.tools.history import export_history

    selection = Selection(device or (), *time_span(since, until), thinned)
    found = export_history(find_state(state_folder(state, config)), output, selection)
    log.info(
        "wrote %s of %s to %s", counted(found.rows, "row"), counted(found.devices, "device"), output
    )
    if found.thinned:
        log.info(
            "left out %s of thinned stretches; --thinned adds them", counted(found.thinned, "row")
        )
    if found.labelled:
        rows = counted(found.labelled, "row")
        log.info(
            "%s are of confirmed or open faults, which training keeps out of what is normal", rows
        )


def time_span(since: str | None, until: str | None) -> tuple[float, float]:
    return _moment(since) if since else -math.inf, _moment(until) if until else math.inf


def _moment(text: str) -> float:
    from edgead.data import times

    if (age := seconds_in(text)) is not None:
        return time.time() - age
    if (moment := times.read(text)[0]) is None:
        raise ConfigError(f"cannot read {text!r} as a time; give 2026-03-14T10:00, or 2d")
    return moment
