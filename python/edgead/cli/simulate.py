"""`edgead simulate`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from edgead.data.atomic import check_writable
from edgead.data.errors import ConfigError

app = typer.Typer()
log = logging.getLogger(__name__)


@app.command()
def simulate(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DATA", help="A .csv or .jsonl file.")
    ],
    rows: Annotated[int, typer.Option(help="Rows for each device, one a minute.")] = 10_080,
    devices: Annotated[int, typer.Option(help="How many stations to simulate.")] = 1,
    scenario: Annotated[
        list[str] | None,
        typer.Option(help="spike, zero, frozen, missing or drift. Repeatable. Default: each once."),
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(help="The sensor at fault. Default: a random one each time.")
    ] = None,
    clean: Annotated[bool, typer.Option("--clean", help="No faults: a log to train on.")] = False,
    seed: Annotated[int, typer.Option(help="The same seed gives the same log.")] = 0,
) -> None:
    """Write the log of a made-up pump station, with labelled faults."""
    from edgead_export import simulation

    if clean and (scenario or sensor):
        raise ConfigError("--clean means no faults; leave out either it or --scenario and --sensor")
    check_writable(output)
    scenarios = [] if clean else scenario or list(simulation.SCENARIOS)
    plant = simulation.simulate(
        rows, seed=seed, scenarios=scenarios, column=sensor, devices=devices
    )
    plant.write(output)
    log.info("wrote %s rows to %s", f"{len(plant):,}", output)
    for fault in plant.faults:
        first, last = fault.rows[0], fault.rows[-1]
        print(f"rows {first} to {last}: {fault.device} {fault.column} {fault.scenario}")
