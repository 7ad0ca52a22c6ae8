"""The lines that sketches print: JSON objects, CSV, and the Serial Plotter's name:value pairs.

Boot messages and other chatter share the line, and must become neither readings nor a header.
"""

import csv
import logging
import math
import re

from edgead.data import cells
from edgead.data.errors import ConfigError, PayloadError
from edgead.payloads.documents import parse

log = logging.getLogger(__name__)

LineValues = dict[str, object]

_PAIR = re.compile(r"([^\s:,]+): ?([-+]?[\d.]+(?:[eE][-+]?\d+)?|nan)(?:[\s,]+|$)")
_PAIRS = re.compile(f"(?:{_PAIR.pattern})++")


class LineReader:
    def __init__(self, columns: str | None = None) -> None:
        self._fixed = columns is not None
        self._names = [] if columns is None else _split(columns)
        if self._fixed and not _are_distinct(self._names):
            raise ConfigError(f"columns is {columns!r}; name each once, as in temp,flow")
        self._headers: dict[int, list[str]] = {}
        """By width, the likeliest header among the lines since the last row."""
        self._starts_with_number = False
        self._settled = False
        """Whether a row has been read since the port was opened."""
        self._warned = False

    def restart(self) -> None:
        """The port was opened again, perhaps to another sketch."""
        self._settled = False
        self._headers.clear()

    def read(self, text: str, whole: bool) -> LineValues | None:
        """A line's fields, or None if it is no reading. Unless `whole`, its start may be lost."""
        if text.startswith("{"):
            return _object(text)
        if ":" in text and _PAIRS.fullmatch(text):
            pairs = _PAIR.findall(text) if whole else ()
            return {name: _value(value) for name, value in pairs} or None
        try:
            row = _split(text)
        except csv.Error:
            return None
        if len(row) > 1 and not row[-1] and len(row) not in (len(self._names), *self._headers):
            row.pop()  # a loop that prints a separator after every cell
        values = _values(row)
        if all(isinstance(value, str) or not cell for cell, value in zip(row, values, strict=True)):
            self._consider_header(row)
            return None
        return self._name(row, values) if whole else None

    def _consider_header(self, names: list[str]) -> None:
        if self._fixed or not _are_distinct(names) or any(":" in name for name in names):
            return
        # Chatter has more spaces than names do.
        rival = self._headers.get(len(names), names)
        self._headers[len(names)] = min(names, rival, key=lambda each: "".join(each).count(" "))

    def _name(self, row: list[str], values: list[object]) -> LineValues | None:
        if (header := self._headers.get(len(row))) and self._is_better(header):
            log.info("reading CSV lines as %s; if wrong, give --columns", cells.listing(header))
            self._names, self._starts_with_number = header, False
        if len(row) != len(self._names):
            self._warn_unnamed(len(row))
            return None
        if not isinstance(values[0], str):
            self._starts_with_number |= values[0] is not None
        elif self._starts_with_number:  # as in "Retrying, 3"
            return None
        self._headers.clear()
        self._settled = True
        fields = dict(zip(self._names, values, strict=True))
        if "device" in fields:  # a name, even if it is 007
            fields["device"] = row[self._names.index("device")]
        return fields

    def _is_better(self, header: list[str]) -> bool:
        """Once rows have been read, "Sensor failed, retrying" must not rename their columns."""
        related = not set(header).isdisjoint(self._names)
        wider = len(header) > len(self._names)
        return header != self._names and (related or wider or not self._settled)

    def _warn_unnamed(self, width: int) -> None:
        if width > 1 and not self._settled and not self._warned:
            self._warned = True
            log.warning(
                "passing over CSV lines of %d values, for which there are %d names; reset the "
                "board so that it prints its header, or name them with --columns",
                width,
                len(self._names),
            )


def _object(text: str) -> LineValues | None:
    try:
        document = parse(text.encode())
    except PayloadError:
        return None
    return document if isinstance(document, dict) else None


def _split(text: str) -> list[str]:
    separator = "\t" if "\t" in text else ";" if ";" in text else ","
    if '"' in text:
        row = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        row = text.split(separator)
    return [*map(str.strip, row)]


def _values(row: list[str]) -> list[object]:
    try:
        return [*map(float, row)]  # the usual row; NaN becomes null in JSON
    except ValueError:
        return [_value(cell) for cell in row]


def _value(cell: str) -> object:
    amount = cells.number(cell)
    return cell if amount is None else None if math.isnan(amount) else amount


def _are_distinct(names: list[str]) -> bool:
    return all(names) and len(set(names)) == len(names)
