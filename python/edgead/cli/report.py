"""`edgead report`."""

import logging
import re
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.control import StateOption, state_folder
from edgead.cli.flags import GroupOption, ModelArgument, RateOption, with_flags
from edgead.cli.history import TimeOption, time_span
from edgead.cli.notes import notes_once
from edgead.cli.outputs import check_output, write_output
from edgead.data.errors import ConfigError
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command()
@with_flags
@notes_once()
def report(
    model: ModelArgument,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="A table, a recording, or - for standard input."),
    ] = None,
    out: Annotated[
        Path, typer.Option("--out", "--output", "-o", help="The HTML file to write.")
    ] = Path("report.html"),
    group: GroupOption = None,
    false_alarms: RateOption = None,
    since: TimeOption = None,
    until: TimeOption = None,
    only: Annotated[list[str] | None, typer.Option(help="Only this device. Repeatable.")] = None,
    incident: Annotated[
        str | None, typer.Option(help="Only this one: its number in the report, or a gateway's id.")
    ] = None,
    state: StateOption = None,
    config: Annotated[
        Path | None,
        typer.Option(
            help="An edgead.toml: its [[alarm]] and [[sensor]], and without DATA its history."
        ),
    ] = None,
    *,
    labelling: LabelOptions,
    parsing: ReadOptions,
) -> None:
    """Show what a model finds in a table or a gateway's history, as one HTML file."""
    if (data and state) or not (data or state or config):
        raise ConfigError("give either DATA or, for a gateway's history, its --state or --config")
    check_output(out, filter(None, (model, data, config)))

    from edgead.gateway.config import read_rules
    from edgead.storage.locate import find_state
    from edgead_export.report import render_report
    from edgead_export.report.choice import Choice
    from edgead_export.report.from_history import around_incident, history_table, rules_of

    choice = Choice(only or (), *time_span(since, until))
    folder = None if data else find_state(state_folder(state, config))
    wanted = "" if incident is None else incident.strip().lower()
    if folder and re.fullmatch(r"[0-9a-f]{6,}", wanted):
        choice = around_incident(folder, wanted, choice)
    elif re.fullmatch(r"[1-9][0-9]{0,8}", wanted):
        choice = replace(choice, incident=int(wanted))
    elif incident is not None:
        raise ConfigError(
            f"--incident is {incident!r}; give its number in the report or, with --state, "
            "at least the first 6 characters of its id"
        )
    if folder:
        parsing = replace(parsing, time="time", device="device")
    rules = read_rules(config) if config else rules_of(folder)
    scoring = ScoreOptions(false_alarms=false_alarms)
    with history_table(folder, choice) if folder else nullcontext(data) as table:
        assert table is not None
        page = render_report(model, table, group, scoring, parsing, labelling, choice, rules)
    write_output(out, page)
    logger.info("wrote %s (%s KB)", out, f"{len(page) / 1000:,.0f}")
