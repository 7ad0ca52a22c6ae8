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
    rows: Annotated[int, typer.Option(help="Rows for each device.")] = 10_080,
    equipment: Annotated[
        str | None, typer.Option(help="fridge, meter or building, in place of the pump station.")
    ] = None,
    devices: Annotated[int, typer.Option(help="How many stations to simulate.")] = 1,
    scenario: Annotated[
        list[str] | None,
        typer.Option(
            help="spike, zero, frozen, missing or drift. Repeatable. Default: each once. "
            "With --equipment, one of its own faults."
        ),
    ] = None,
    sensor: Annotated[
        str | None, typer.Option(help="The sensor at fault. Default: a random one each time.")
    ] = None,
    clean: Annotated[bool, typer.Option("--clean", help="No faults: a log to train on.")] = False,
    after: Annotated[
        int, typer.Option(min=0, max=36_500, help="Start so many days later, to follow a log.")
    ] = 0,
    seed: Annotated[int, typer.Option(help="The same seed gives the same log.")] = 0,
) -> None:
    """Write the log of a made-up pump station or other equipment, with labelled faults."""
    import numpy as np

    from edgead_export import simulation
    from edgead_export.equipment import EQUIPMENT, simulate_equipment

    if clean and (scenario or sensor):
        raise ConfigError("--clean means no faults; leave out either it or --scenario and --sensor")
    check_writable(output)
    start = simulation.START + np.timedelta64(after, "D")
    if equipment is None:
        scenarios = [] if clean else scenario or list(simulation.SCENARIOS)
        plant = simulation.simulate(
            rows, seed=seed, scenarios=scenarios, column=sensor, devices=devices, start=start
        )
    elif sensor or devices != 1 or len(scenario or ()) > 1:
        raise ConfigError("--equipment takes one --scenario, and neither --sensor nor --devices")
    else:
        known = EQUIPMENT[equipment].faults if equipment in EQUIPMENT and not clean else ()
        plant = simulate_equipment(
            equipment, rows, seed=seed, fault=next(iter(scenario or known), None), start=start
        )
    plant.write(output)
    log.info("wrote %s rows to %s", f"{len(plant):,}", output)
    for fault in plant.faults:
        first, last = fault.rows[0], fault.rows[-1]
        print(f"rows {first} to {last}: {fault.device} {fault.column} {fault.scenario}")
