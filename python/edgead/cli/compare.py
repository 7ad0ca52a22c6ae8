"""`edgead compare`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.data.options import LabelOptions, ReadOptions

app = typer.Typer()


@app.command()
@with_flags
def compare(
    old: Annotated[Path, typer.Argument(metavar="OLD", help="The model in use.")],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The one that is to follow it.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A log. It needs no labels.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    state: Annotated[
        Path | None, typer.Option(help="A gateway's state, for what was confirmed and dismissed.")
    ] = None,
    *,
    parsing: ReadOptions,
    labels: LabelOptions,
) -> None:
    """Say which of two stream models does better on a log."""
    import msgspec

    from edgead.storage.locate import find_state
    from edgead.tools import compare as comparing
    from edgead.tools.feedback import Feedback, read_feedback

    feedback = read_feedback(find_state(state)) if state else Feedback()
    found = comparing.compare(
        old, new, data, feedback=feedback, **asdict(parsing), **asdict(labels)
    )
    print(msgspec.json.encode(found.summary()).decode() if as_json else found)
