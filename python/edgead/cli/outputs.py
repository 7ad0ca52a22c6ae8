"""What a command may write over."""

from collections.abc import Iterable
from pathlib import Path

import typer

from edgead.data.atomic import check_writable, replacing
from edgead.data.errors import ConfigError


def check_not_an_input(target: Path, inputs: Iterable[Path]) -> None:
    # Standard input may be redirected from a file.
    paths = (Path("/dev/stdin") if str(path) == "-" else path for path in inputs)
    if target.is_file() and any(path.is_file() and target.samefile(path) for path in paths):
        raise ConfigError(f"{target} is one of the inputs; write to another file")


def check_output(target: Path, inputs: Iterable[Path]) -> None:
    """Before the work that would fill it."""
    if str(target) != "-" and (target.is_dir() or not target.exists()):
        check_writable(target)
    check_not_an_input(target, inputs)


def write_output(target: Path, content: bytes) -> None:
    if str(target) == "-":
        typer.echo(content, nl=False)
        return
    with replacing(target) as scratch:
        scratch.write_bytes(content)
