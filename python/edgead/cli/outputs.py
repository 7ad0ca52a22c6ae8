"""What a command may write over."""

from collections.abc import Iterable
from pathlib import Path

from edgead.data.errors import ConfigError


def check_not_an_input(target: Path, inputs: Iterable[Path]) -> None:
    # Standard input may be redirected from a file.
    paths = (Path("/dev/stdin") if str(path) == "-" else path for path in inputs)
    if target.is_file() and any(path.is_file() and target.samefile(path) for path in paths):
        raise ConfigError(f"{target} is one of the inputs; write to another file")
