"""Recordings: decoded readings, appended a line at a time as JSON Lines or CSV.

Every line stands alone and bears the layout's version, so a recording can be cut, filtered and
joined with ordinary tools. Times are UTC, as the device's `Clock` placed them.
"""

import csv
import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

import msgspec

from edgead import cells
from edgead.errors import DataError
from edgead.feeds.readings import Reading, Value, Values

log = logging.getLogger(__name__)

VERSION = 1
CSV_HEADER = "time,device,field,value,recording"
SUFFIXES = (".jsonl", ".csv")

_LONGEST_LINE = 1 << 23
_LONGEST_TEXT = 1000
_LINE_BREAKS = re.compile(r"[\r\n\0]")
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error)


class _Line(msgspec.Struct, gc=False):
    time: str
    device: str
    values: Values
    recording: int


_parse_line = msgspec.json.Decoder(_Line).decode


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z")


def jsonl_line(device: str, time: float, values: Values) -> bytes:
    return msgspec.json.encode(_Line(format_time(time), device, values, VERSION)) + b"\n"


def csv_lines(device: str, time: float, values: Values) -> bytes:
    text, stamp = io.StringIO(), format_time(time)
    csv.writer(text, lineterminator="\n").writerows(
        (stamp, _cell(device), _cell(name), _cell(value), VERSION) for name, value in values.items()
    )
    return text.getvalue().encode()


def is_recording(path: str | os.PathLike[str]) -> bool:
    try:
        with _open(path) as file:
            first = next(_filled_lines(file), (0, ""))[1].strip()
        if first.startswith("{"):
            _parse_line(first)
            return True
    except (*_UNREADABLE, msgspec.DecodeError, RecursionError):
        return False
    return _separator(first) is not None


def read_recording(path: str | os.PathLike[str]) -> Iterator[Reading]:
    """A reading for each line. A last line that a kill cut short is passed over."""
    try:
        with _open(path) as file:
            yield from _readings(file, str(path))
    except _UNREADABLE as error:
        raise DataError(f"cannot read the recording {path}: {error}") from None


def _readings(file: TextIO, name: str) -> Iterator[Reading]:
    separator = None
    for number, text in _filled_lines(file):
        if not text.endswith(("1\n", "}\n")) and (found := _separator(text)):
            separator = found  # recordings that were joined have a header each
            continue
        try:
            line = _parse_csv(text, separator) if separator else _parse_line(text)
            if (time := cells.time(line.time)) is None:
                raise ValueError(f"{line.time[:40]!r} is not an ISO 8601 time")
        except (ValueError, csv.Error, RecursionError) as error:
            if not text.endswith("\n") and len(text) < _LONGEST_LINE:
                log.info("%s: passed over the last line, which is cut short", name)
                return
            raise DataError(
                f"line {number} of the recording {name} is damaged ({error}); mend or delete it"
            ) from None
        if line.recording > VERSION:
            raise DataError(
                f"{name} is a recording of version {line.recording}, newer than the {VERSION} "
                "that this edgead reads; upgrade edgead"
            )
        yield Reading(line.device, time, line.values)


def _open(path: str | os.PathLike[str]) -> TextIO:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    # A kill can cut a character in two, which must spoil no more than its line.
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


def _filled_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    lines = enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1)
    return ((number, text) for number, text in lines if text.strip(" ,;\t\n\0"))


def _separator(header: str) -> str | None:
    """A spreadsheet may have saved the file with its own separator and quotes."""
    names = cells.fold(header.replace("\t", "|")).replace('"', "").replace(" ", "")
    for separator in ",;|":
        if names.rstrip(separator) == CSV_HEADER.replace(",", separator):
            return "\t" if "\t" in header else separator
    return None


def _parse_csv(text: str, separator: str) -> _Line:
    time, device, name, value, version, *_ = next(csv.reader([text], delimiter=separator))
    return _Line(time, _text(device), {_text(name): _text(value) or None}, int(version))


def _cell(value: Value) -> str:
    if isinstance(value, str):
        return cells.spreadsheet_text(_LINE_BREAKS.sub(" ", value[:_LONGEST_TEXT]))
    return "" if value is None else str(value).lower()


def _text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and cells.spreadsheet_text(cell[1:]) == cell else cell
