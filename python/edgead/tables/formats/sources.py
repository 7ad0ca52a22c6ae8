"""From a path, standard input or an object in memory to a Table."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import IO

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.formats.delimited import Delimited
from edgead.tables.formats.excel import read_workbook
from edgead.tables.formats.frames import Frame, open_frame
from edgead.tables.formats.influx import InfluxCsv, separator_of
from edgead.tables.formats.jsonl import JsonLines
from edgead.tables.formats.parquet import Parquet
from edgead.tables.formats.text import open_text, starts_with
from edgead.tables.table import Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def locate(source: object) -> tuple[Path, str] | None:
    """A regular file that holds the source, and its name for messages. None if it is in memory."""
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fsdecode(source)
    if name == "-":
        return Path(_kept(sys.stdin.buffer).name), "standard input"
    path = Path(name)
    if path.is_dir():
        raise DataError(f"{name} is a folder; name the files in it")
    if not os.access(path, os.R_OK):
        problem = "may not be read" if path.exists() else "does not exist"
        raise DataError(f"{name} {problem}; check the path")
    return (path if path.is_file() else Path(_kept(path).name)), name


def open_table(source: object, options: ReadOptions, names: Sequence[str] | None = None) -> Table:
    """A file's format is known by its contents. `names` are for the columns of an array."""
    if (place := locate(source)) is None:
        return open_frame(source, names)
    path, name = place
    if starts_with(path, b"PAR1\x15") or path.suffix.lower() == ".parquet":
        return Parquet(path, name)
    if starts_with(path, _WORKBOOKS):
        return Frame(read_workbook(path, name, options), name)
    with open_text(path, name, options.encoding) as file:
        start = file.read(4096)
    is_json = start.lstrip().startswith("{")
    if is_json or {".json", ".jsonl", ".ndjson"} & {suffix.lower() for suffix in path.suffixes}:
        return JsonLines(path, name, options)
    if separator := separator_of(start):
        return InfluxCsv(path, name, options, separator)
    return Delimited(path, name, options)


@cache
def _kept(pipe: IO[bytes] | Path) -> IO[bytes]:
    """A copy that lasts as long as the process, because a pipe can be read only once."""
    copy = tempfile.NamedTemporaryFile(prefix="edgead-")  # noqa: SIM115
    if isinstance(pipe, Path):
        with pipe.open("rb") as file:
            shutil.copyfileobj(file, copy)
    else:
        shutil.copyfileobj(pipe, copy)
    copy.flush()
    return copy
