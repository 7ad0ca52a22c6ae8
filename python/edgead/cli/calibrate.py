"""`edgead calibrate`."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from edgead.cli.flags import ModelArgument

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command()
def calibrate(
    model: ModelArgument,
    false_alarms: Annotated[str, typer.Option(help="Such as 1/week, or 0.5% of rows.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: rewrite MODEL.")
    ] = None,
) -> None:
    """Change a model's false-alarm rate without training again."""
    from edgead.data.options import ScoreOptions
    from edgead.detect import detector_for
    from edgead.model.bundle import Bundle

    bundle = Bundle.read(model)
    groups = tuple(replace(group, false_alarms=false_alarms) for group in bundle.groups)
    detectors = [detector_for(group, ScoreOptions()) for group in groups]
    Bundle(groups, bundle.provenance).save(output or model)
    for detector in detectors:
        for line in detector.expectation():
            logger.info("%s%s", f"{detector.group.name!r}: " if len(groups) > 1 else "", line)
