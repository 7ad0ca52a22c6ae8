"""`edgead train stream` and `edgead train records`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from edgead.cli.flags import with_flags
from edgead.cli.outputs import check_output
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.parallel import ParallelOptions
from edgead_export.records.settings import RecordSettings
from edgead_export.stream.settings import StreamSettings

app = typer.Typer()
train = typer.Typer(help="Learn what is normal from a site's own data.", no_args_is_help=True)
app.add_typer(train, name="train")

Sources = Annotated[list[Path], typer.Argument(metavar="DATA...", help="Tables or recordings.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]


@train.command()
@with_flags
def stream(
    data: Sources,
    output: Output,
    *,
    parsing: ReadOptions,
    labels: LabelOptions,
    roles: RoleOptions,
    settings: StreamSettings,
    parallel: ParallelOptions,
) -> None:
    """Train on sensor logs, whose rows follow one another in time."""
    check_output(output, data)
    from edgead_export.stream.fit import fit_stream

    fit_stream(data, **_merged(parsing, labels, roles, settings, parallel)).save(output)


@train.command()
@with_flags
def records(
    data: Sources,
    output: Output,
    *,
    parsing: ReadOptions,
    labels: LabelOptions,
    roles: RoleOptions,
    settings: RecordSettings,
) -> None:
    """Train on tables whose rows stand each by itself."""
    check_output(output, data)
    from edgead_export.records.fit import fit_records

    fit_records(data, **_merged(parsing, labels, roles, settings)).save(output)


def _merged(*options: Any) -> dict[str, Any]:
    return {name: value for each in options for name, value in asdict(each).items()}
