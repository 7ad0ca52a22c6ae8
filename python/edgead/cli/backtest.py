"""`edgead backtest`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import DataArgument, GroupOption, ModelArgument, RateOption, with_flags
from edgead.cli.notes import notes_once
from edgead.cli.outputs import check_output, write_output
from edgead.data.options import LabelOptions, ReadOptions

app = typer.Typer()


@app.command()
@with_flags
@notes_once()
def backtest(
    model: ModelArgument,
    data: DataArgument,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file for the alerts, as JSON Lines.")
    ] = None,
    group: GroupOption = None,
    false_alarms: RateOption = None,
    config: Annotated[
        Path | None, typer.Option(help="An edgead.toml, for its [[alarm]] and [[sensor]] tables.")
    ] = None,
    *,
    labelling: LabelOptions,
    parsing: ReadOptions,
) -> None:
    """Show the alerts that a gateway would have published for a log."""
    if output:
        check_output(output, filter(None, (model, data, config)))

    import msgspec

    from edgead.tools.backtest import backtest

    options = vars(labelling) | vars(parsing)
    found = backtest(model, data, group, config=config, false_alarms=false_alarms, **options)
    if output:
        write_output(output, msgspec.json.Encoder().encode_lines(found.alerts))
    print(found, file=sys.stderr if str(output) == "-" else sys.stdout)
