"""`edgead report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import DataArgument, GroupOption, ModelArgument, RateOption, with_flags
from edgead.cli.notes import notes_once
from edgead.cli.outputs import check_output, write_output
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
    group: GroupOption = None,
    false_alarms: RateOption = None,
    *,
    labelling: LabelOptions,
    parsing: ReadOptions,
) -> None:
    """Show what a model finds in a table, as one HTML file that works offline."""
    check_output(out, (model, data))

    from edgead_export.report import render_report

    scoring = ScoreOptions(false_alarms=false_alarms)
    page = render_report(model, data, group, scoring, parsing, labelling)
    write_output(out, page)
    logger.info("wrote %s (%s KB)", out, f"{len(page) / 1000:,.0f}")
