"""`edgead retrain`, `promote`, `rollback` and `models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgead.cli.control import ConfigOption, StateOption, state_folder
from edgead.data.text import format_time, one_line

if TYPE_CHECKING:
    from edgead.tools.promotion import Outcome

app = typer.Typer()

REFUSED = 3
"""The exit status. 1 is that of a crash."""
FeedOption = Annotated[str | None, typer.Option(help="A feed's first topic filter.")]


@app.command()
def retrain(
    steps: Annotated[int | None, typer.Option(help="The most steps. Default: as before.")] = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Train on the gateway's history, and promote the result if it is no worse."""
    folder = _folder(state, config)
    from edgead_export.retraining import retrain as run

    changes = {} if steps is None else {"steps": steps}
    if not all([_tell(outcome, feed) for feed, outcome in run(folder, **changes)]):  # noqa: C419
        raise typer.Exit(REFUSED)


@app.command()
def promote(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file.")],
    force: Annotated[bool, typer.Option("--force", help="Do not compare.")] = False,
    feed: FeedOption = None,
    state: StateOption = None,
    config: ConfigOption = None,
) -> None:
    """Make a gateway use a model, if that is no worse on its recent history."""
    from edgead.tools import promotion

    if not _tell(promotion.promote(model, _folder(state, config), force, feed)):
        raise typer.Exit(REFUSED)


@app.command()
def rollback(
    feed: FeedOption = None, state: StateOption = None, config: ConfigOption = None
) -> None:
    """Bring a gateway's previous model back."""
    from edgead.tools.promotion import roll_back

    entry = roll_back(_folder(state, config), feed)
    print(
        f"Model {entry.id} is in use again." if entry.id else "The feed is without a model again."
    )


@app.command()
def models(state: StateOption = None, config: ConfigOption = None) -> None:
    """List a gateway's last models, with when and why each came in."""
    from edgead.model.shelf import Shelf

    shelf = Shelf(_folder(state, config))
    for feed, entries in shelf.feeds().items():
        print(one_line(feed))
        for entry in reversed(entries):
            mark = "*" if entry is entries[-1] else " "
            print(one_line(f"{mark} {format_time(entry.time // 1)} {entry.id or '-'}: {entry.why}"))
        if entries and entries[-1].file:
            print(f"In use: {shelf.folder / entries[-1].file}")


def _folder(state: Path | None, config: Path | None) -> Path:
    from edgead.storage.locate import find_state

    return find_state(state_folder(state, config))


def _tell(outcome: "Outcome", feed: str | None = None) -> bool:
    print(f"{one_line(feed)}: " if feed else "", end="")
    print(outcome.comparison or one_line(outcome.words))
    print(f"Model {outcome.entry.id} is now in use." if outcome.entry else "Nothing was changed.")
    return outcome.entry is not None
