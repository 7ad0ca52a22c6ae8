"""Recordings: decoded readings, appended a line at a time as JSON Lines or CSV.

Every line stands alone and bears the layout's version, so a recording can be cut, filtered and
joined with ordinary tools. Times are UTC, as the device's `DeviceClock` placed them.
"""

import csv
import gzip
import io
import logging
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self, TextIO

import msgspec

from edgead.data import cells, times
from edgead.data.atomic import check_writable
from edgead.data.errors import ConfigError, DataError, PayloadError
from edgead.data.readings import Fields, FieldValue, Reading
from edgead.data.text import format_time
from edgead.payloads import documents

log = logging.getLogger(__name__)

VERSION = 1
CSV_HEADER = "time,device,field,value,recording"

_LONGEST_LINE = 1 << 23
_LONGEST_TEXT = 1000
_FIRST_LINES = 20_000
_LINE_BREAKS = re.compile(r"[\r\n\0]")
_NOT_UTF8 = re.compile(r"[\udc80-\udcff]")
_UNREADABLE = (OSError, EOFError, UnicodeError, zlib.error)
_DAMAGED = (ValueError, msgspec.DecodeError, csv.Error, PayloadError, RecursionError)


class _Line(msgspec.Struct, gc=False):
    time: str
    device: str
    values: Fields
    recording: float


_parse_json = msgspec.json.Decoder(_Line, strict=False).decode


@dataclass(frozen=True)
class Recorded:
    """A recording that is held in memory."""

    name: str
    readings: Sequence[Reading]


class RecordingWriter:
    """Appends to a recording, while entered as a context manager. It keeps other writers out."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".jsonl", ".csv"):
            raise ConfigError(f"cannot record to {path}; end its name in .jsonl or .csv")
        self.path = check_writable(path)
        self._is_csv = path.suffix.lower() == ".csv"
        if self.path.exists() and self.path.stat().st_size and not self._is_ours():
            raise ConfigError(f"{path} is not as `edgead record` writes it; record to a new file")

    def __enter__(self) -> Self:
        import fcntl  # Windows lacks it, and must still read recordings

        self._file = self.path.open("a+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise ConfigError(f"{self.path} is being recorded to already; name another") from None
        if self._file.tell():
            self._mend_last_line()
        elif self._is_csv:
            self._file.write(f"{CSV_HEADER}\n".encode())
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self.sync()

    def add(self, device: str, time: float, values: Fields) -> None:
        stamp = format_time(time)
        if not self._is_csv:
            self._file.write(msgspec.json.encode(_Line(stamp, device, values, VERSION)) + b"\n")
            return
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            (stamp, _cell(device), _cell(name), _cell(value), VERSION)
            for name, value in values.items()
        )
        self._file.write(text.getvalue().encode())

    def first_fields(self) -> set[str]:
        """The field names with which the recording begins, for a session that adds to it."""
        fields: set[str] = set()
        with suppress(DataError):  # there is no such file yet, or it is damaged
            for reading in islice(read_recording(self.path), _FIRST_LINES):
                fields.update(reading.values)
        return fields

    def flush(self) -> None:
        """Make what was added safe from a kill."""
        self._file.flush()

    def sync(self) -> None:
        """Make it safe from a power cut."""
        self._file.flush()
        os.fsync(self._file.fileno())

    def _is_ours(self) -> bool:
        first = _first_line(self.path)
        return _separator(first) == "," if self._is_csv else _is_whole(first, None)

    def _mend_last_line(self) -> None:
        """End a last line that is whole, and remove one that is torn."""
        size = self._file.tell()
        self._file.seek(max(0, size - _LONGEST_LINE))
        last = self._file.read().rpartition(b"\n")[2]
        text = last.decode("utf-8-sig", "replace")
        if _separator(text) or _is_whole(text, "," if self._is_csv else None):
            self._file.write(b"\n")
        elif last:
            self._file.truncate(size - len(last))


def is_recording(path: str | os.PathLike[str]) -> bool:
    first = _first_line(path)
    return _separator(first) is not None or _is_whole(first, None)


def is_csv_recording(path: str | os.PathLike[str]) -> bool:
    return _separator(_first_line(path)) is not None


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
            line = _parse(text, separator)
            if (time := times.read(line.time)[0]) is None:
                raise ValueError(f"{line.time[:40]!r} is not an ISO 8601 time")
        except _DAMAGED as error:
            if not text.endswith("\n") and len(text) < _LONGEST_LINE:
                log.info("%s: passed over the last line, which is cut short", name)
                return
            raise DataError(
                f"line {number} of the recording {name} is damaged ({error}); mend or delete it"
            ) from None
        if line.recording > VERSION:
            raise DataError(
                f"{name} is a recording of version {line.recording:g}, newer than the {VERSION} "
                "that this edgead reads; upgrade edgead"
            )
        yield Reading(line.device, time, line.values)


def _open(path: str | os.PathLike[str]) -> TextIO:
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    # A kill can cut a character in two, which must spoil no more than its line.
    return opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape")


def _first_line(path: str | os.PathLike[str]) -> str:
    try:
        with _open(path) as file:
            return next(_filled_lines(file), (0, ""))[1]
    except _UNREADABLE:
        return ""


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


def _is_whole(text: str, separator: str | None) -> bool:
    try:
        _parse(text, separator)
    except _DAMAGED:
        return False
    return True


def _parse(text: str, separator: str | None) -> _Line:
    if not text.isascii() and _NOT_UTF8.search(text):
        raise ValueError("it is not UTF-8; save the file as UTF-8")
    if separator is None:
        try:
            return _parse_json(text)
        except msgspec.DecodeError:  # a script that edited the file may have written NaN
            return msgspec.convert(documents.parse(text.encode()), _Line, strict=False)
    row = [
        cell.strip()
        for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    ]
    version = cells.number(row[4]) if len(row) > 4 else None
    if version is None or not version >= 1:
        raise ValueError(f"it should hold {CSV_HEADER}")
    device, field, value = map(cells.plain_text, row[1:4])
    return _Line(row[0], device, {field: value or None}, version)


def _cell(value: FieldValue) -> str:
    if isinstance(value, str):
        return cells.spreadsheet_text(_LINE_BREAKS.sub(" ", value[:_LONGEST_TEXT]))
    return "" if value is None else str(value).lower()
