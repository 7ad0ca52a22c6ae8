"""`edgead audit`: a table's own faulty rows, worst first."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.cli.notes import notes_once
from edgead.cli.outputs import check_output, format_for, opened, write_output
from edgead.data.errors import ConfigError
from edgead.data.options import Format, ReadOptions, RoleOptions
from edgead.data.text import one_line, printable
from edgead_export.records.settings import RecordSettings

_FIELDS = ("row", "score", "anomaly", "summary", "causes", "violations")

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command()
@with_flags
@notes_once()
def audit(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A table, or - for standard input.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "--output",
            "-o",
            help="A .jsonl, .csv or .parquet file. Default: a line a row on standard output.",
        ),
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="Write JSON Lines, CSV or Parquet, whatever -o says.")
    ] = None,
    all_rows: Annotated[bool, typer.Option("--all", help="List the sound rows too.")] = False,
    report: Annotated[Path | None, typer.Option(help="An HTML report to write as well.")] = None,
    false_alarms: Annotated[
        str | None, typer.Option(help="The share of sound rows to flag. Default: 0.5%.")
    ] = None,
    steps: Annotated[int, typer.Option(help="The most training steps.")] = RecordSettings.steps,
    seed: Annotated[int, typer.Option(help="The same seed and table give the same result.")] = 0,
    *,
    parsing: ReadOptions,
    roles: RoleOptions,
) -> None:
    """Find the faulty rows of a table, worst first. It needs no model and no labels."""
    for path in filter(None, (out, report)):
        check_output(path, (table,))
    if report and report.resolve() == (out or Path("-")).resolve():
        raise ConfigError("the rows and the report would go to the same place; name two files")
    target = None if str(out) == "-" else out
    format = format_for(target, format) if out else format
    settings = RecordSettings(false_alarms=false_alarms, steps=steps, seed=seed)

    from edgead.tables.kept import ALL, KeptCells
    from edgead.tables.output import write_results
    from edgead_export.records.audit import Audit

    found = Audit.of(table, settings, parsing, roles)
    results = found.worst_first() if all_rows else found.flagged()
    if format:
        with opened(target) as file:
            kept = KeptCells(table, parsing, [ALL], [found.schema])
            write_results([results], file, format, kept, _FIELDS)
    else:
        lines = (f"row {each.row}  score {each.score:.2f}  {each.summary}" for each in results)
        sys.stdout.writelines(f"{printable(line.rstrip())}\n" for line in lines)
        sys.stdout.flush()
    logger.info("%s", found.verdict())
    for column, count in found.faults_by_column().most_common():
        logger.info("%7s  %s", f"{count:,}", one_line(column))
    if report:
        from edgead_export.report import render_audit

        write_output(report, render_audit(found, table, parsing))
        logger.info("wrote %s", report)
    elif results.anomalies.any():
        logger.info("--report FILE.html shows them with their faulty cells marked")
