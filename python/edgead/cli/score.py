"""`edgead score`: one result for each row of a table."""

import logging
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgead.cli.flags import GroupOption, ModelArgument, with_flags
from edgead.cli.notes import notes_once
from edgead.cli.outputs import FORMATS, check_not_an_input, format_for, opened
from edgead.data.atomic import check_writable
from edgead.data.errors import ConfigError
from edgead.data.options import Format, ReadOptions, ScoreOptions
from edgead.data.parallel import ParallelOptions, run_tasks

if TYPE_CHECKING:
    from edgead.data.results import Results
    from edgead.model.bundle import Group

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command()
@with_flags
@notes_once()
def score(
    model: ModelArgument,
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Tables, recordings, or - for standard input."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "--output",
            "-o",
            help="A .jsonl, .csv or .parquet file; a folder for several. Default: standard output.",
        ),
    ] = None,
    format: Annotated[
        Format | None, typer.Option(help="The format, where -o does not say. Default: jsonl.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A column to write beside each result, or * for all. Repeatable."),
    ] = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Write only anomalous rows.")] = False,
    group: GroupOption = None,
    *,
    scoring: ScoreOptions,
    parsing: ReadOptions,
    parallel: ParallelOptions,
) -> None:
    """Score each row of a table, and explain the anomalous ones."""
    from edgead.model.bundle import Bundle

    bundle = Bundle.read(model)
    groups = bundle.groups if group is None else (bundle.group(group),)
    tasks = _tasks(data, None if str(out) == "-" else out, format)
    for _, target, _ in tasks:
        if target:
            check_not_an_input(target, (model, *data))
    if parallel.jobs != 1 or parallel.scheduler:
        if any(str(source) == "-" or target is None for source, target, _ in tasks):
            parallel = ParallelOptions()  # standard input and output belong to this process
        else:  # a worker has its own working folder
            tasks = [(s.absolute(), t and t.absolute(), kind) for s, t, kind in tasks]
    work = partial(_score_file, groups, scoring, parsing, keep or [], flagged)
    counts = run_tasks(work, tasks, parallel)
    for source, (rows, anomalies) in zip(data, counts, strict=True):
        logger.info("%s: %s of %s rows are anomalous", source, f"{anomalies:,}", f"{rows:,}")


def _tasks(
    data: list[Path], out: Path | None, format: Format | None
) -> list[tuple[Path, Path | None, Format]]:
    """Each source with the file that it goes to, and that file's format."""
    if len(data) == 1 and not (out and out.is_dir()):
        if out and (out.is_file() or not out.exists()):
            check_writable(out)
        return [(data[0], out, format_for(out, format))]
    if out is None or out.is_file() or (not out.is_dir() and out.suffix.lower() in FORMATS):
        raise ConfigError("several tables give several result files; name a folder with -o")
    format = format or "jsonl"
    sources = [Path(os.path.abspath(source)) for source in data]  # noqa: PTH100  (keeps links)
    root = os.path.commonpath([source.parent for source in sources])
    targets = [
        (out / str(source.relative_to(root)).removesuffix(".gz")).with_suffix(f".{format}")
        for source in sources
    ]
    if len(set(targets)) < len(targets):
        shared = next(target for target in targets if targets.count(target) > 1)
        raise ConfigError(f"two tables would both be written to {shared}; rename one")
    return [(source, target, format) for source, target in zip(data, targets, strict=True)]


def _score_file(
    groups: "tuple[Group, ...]",
    scoring: ScoreOptions,
    parsing: ReadOptions,
    keep: list[str],
    flagged_only: bool,
    task: tuple[Path, Path | None, Format],
) -> tuple[int, int]:
    """Returns the number of rows and of anomalies."""
    from edgead.detect import detector_for
    from edgead.detect.files import score_table
    from edgead.tables.kept import KeptCells
    from edgead.tables.output import write_results

    source, target, format = task
    detectors = [detector_for(group, scoring) for group in groups]
    rows = anomalies = 0

    def counted() -> "Iterator[Results]":
        nonlocal rows, anomalies
        for batch in score_table(detectors, source, parsing):
            rows += len(batch)
            anomalies += int(batch.anomalies.sum())
            yield batch.take(batch.anomalies.nonzero()[0]) if flagged_only else batch

    kept = KeptCells(source, parsing, keep, [group.schema for group in groups]) if keep else None
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
    with opened(target) as file:
        write_results(counted(), file, format, kept)
    return rows, anomalies
