"""Measure, print the tables, and write them into their marked places in docs/quality.md."""

import logging
import re
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.quality.harness import ROOT, Run
from edgead.data.atomic import replacing

PAGE = ROOT / "docs" / "quality.md"

# Each is a module with `tables(run: Run) -> dict[str, str]`: Markdown by the name of its place.
SECTIONS = (
    "sites",
    "unaided",
    "tsb_ad",
    "families",
    "skab",
    "blame",
    "ablations",
    "scenarios",
    "equipment",
    "transfer",
    "labelled",
    "records_detection",
    "records_audit",
    "records_unseen",
    "records_explanations",
    "records_ablations",
)


def fill(page: str, place: str, table: str) -> str:
    """Replace what stands between `<!-- place -->` and the next `<!-- end -->`."""
    marked = re.search(rf"<!-- {re.escape(place)} -->\n(.*?)<!-- end -->", page, re.DOTALL)
    if marked is None:
        raise ValueError(f"{PAGE} has no place marked {place!r}")
    return f"{page[: marked.start(1)]}\n{table}\n\n{page[marked.end(1) :]}"


def main(
    sections: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(SECTIONS)}. Default: all.")
    ] = None,
    jobs: Annotated[int, typer.Option(help="Models to train and score at once.")] = 1,
    retrain: Annotated[bool, typer.Option("--retrain", help="Train edgead's models anew.")] = False,
    quick: Annotated[
        bool, typer.Option("--quick", help="Only check that the sections run; write no docs.")
    ] = False,
    cache: Annotated[Path, typer.Option(help="Keeps peers' scores and models.")] = Run.cache,
) -> None:
    """Measure edgead and its peers, and write the tables into docs/quality.md."""
    if unknown := set(sections or ()) - set(SECTIONS):
        raise typer.BadParameter(f"there is no section {min(unknown)!r}")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("benchmarks").setLevel(logging.INFO)
    run = Run(cache, jobs, retrain, quick)
    for section in sections or SECTIONS:
        for place, table in import_module(f"benchmarks.quality.{section}").tables(run).items():
            print(f"\n{place}\n\n{table}", flush=True)
            page = fill(PAGE.read_text(encoding="utf-8"), place, table)
            if not quick:
                with replacing(PAGE) as scratch:
                    scratch.write_text(page, encoding="utf-8")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
