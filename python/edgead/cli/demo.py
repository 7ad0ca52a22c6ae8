"""`edgead demo`."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.stopping import stop_signal

app = typer.Typer()


@app.command()
def demo(
    keep_running: Annotated[
        bool, typer.Option("--keep-running", help="Go on sending readings until Ctrl-C.")
    ] = False,
    speed: Annotated[float, typer.Option(min=0.01, help="Simulated minutes a second.")] = 100,
) -> None:
    """Simulate a plant, train on it, start a broker and a gateway, and show live alerts."""
    from rich.console import Console

    from edgead_export.demo import show_alerts, train_model

    logging.getLogger("edgead.gateway").setLevel(logging.WARNING)  # it would log each alert again
    console = Console(highlight=False, markup=False, soft_wrap=True)
    with tempfile.TemporaryDirectory(prefix="edgead-") as folder:
        model = train_model(Path(folder), console)
        with stop_signal() as stop:
            show_alerts(model, console, stop, speed=speed, keep_running=keep_running)
