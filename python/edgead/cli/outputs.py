"""What a command may write over."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import typer

from edgead.data.atomic import check_writable, replacing
from edgead.data.errors import ConfigError
from edgead.data.options import Format

FORMATS: dict[str, Format] = {".jsonl": "jsonl", ".csv": "csv", ".parquet": "parquet"}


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


def format_for(target: Path | None, given: Format | None) -> Format:
    """As given, or else by the name of the file. A pipe or a device gets JSON Lines."""
    if given or target is None or (target.exists() and not target.is_file()):
        return given or "jsonl"
    if target.suffix.lower() not in FORMATS:
        raise ConfigError(f"{target} names no format; end it in .jsonl, .csv or .parquet")
    return FORMATS[target.suffix.lower()]


@contextmanager
def opened(target: Path | None) -> Iterator[IO[bytes]]:
    """A file that is replaced only once it is whole, or else standard output."""
    if target is None:
        yield sys.stdout.buffer
        return
    with replacing(target) as scratch, scratch.open("wb") as file:
        yield file


def write_output(target: Path, content: bytes) -> None:
    if str(target) == "-":
        typer.echo(content, nl=False)
        return
    with replacing(target) as scratch:
        scratch.write_bytes(content)
