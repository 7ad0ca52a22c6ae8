"""`edgead report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import DataArgument, ModelArgument, with_flags
from edgead.cli.notes import notes_once
from edgead.cli.outputs import check_not_an_input
from edgead.data.atomic import check_writable, replacing
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command()
@with_flags
@notes_once()
def report(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[
        Path, typer.Option("--out", "--output", "-o", help="The HTML file to write.")
    ] = Path("report.html"),
    group: Annotated[
        str | None, typer.Option(help="Use only this device group of the model.")
    ] = None,
    false_alarms: Annotated[
        str | None, typer.Option(help="Report at this rate, such as 1/week. Default: as trained.")
    ] = None,
    *,
    labelling: LabelOptions,
    reading: ReadOptions,
) -> None:
    """Show what a model finds in a table, as one HTML file that works offline."""
    if out.is_dir() or not out.exists():
        check_writable(out)
    check_not_an_input(out, (model, data))

    from edgead_export.report import render_report

    scoring = ScoreOptions(false_alarms=false_alarms)
    page = render_report(model, data, group, scoring, reading, labelling)
    if str(out) == "-":
        typer.echo(page)
        return
    with replacing(out) as scratch:
        scratch.write_bytes(page)
    logger.info("wrote %s (%s KB)", out, f"{len(page) / 1000:,.0f}")
