"""JSON Lines."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.formats.text import blocks, lines, open_text
from edgead.tables.table import HEAD_ROWS, Chunk, Table, as_cells, from_records

_OBJECTS = msgspec.json.Decoder(dict[str, Any])


class JsonLines(Table):
    """An object a line. Nested values get dotted names, as they do in live messages."""

    def __init__(self, path: Path, name: str, options: ReadOptions) -> None:
        super().__init__(name)
        self._path = path
        self._encoding = options.encoding

    def sample(self) -> Chunk:
        with open_text(self._path, self.name, self._encoding) as file:
            return self._parse("".join(islice(lines(file, self.name), HEAD_ROWS)), 0)

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        with open_text(self._path, self.name, self._encoding) as file:
            line = 0
            for block in blocks(file, self.name):
                if chunk := self._parse_like_head(block) or self._parse(block, line):
                    yield chunk
                line += block.count("\n")

    def _parse(self, block: str, lines_before: int) -> Chunk:
        try:
            records = _OBJECTS.decode_lines(block)
        except (msgspec.DecodeError, RecursionError):
            numbered = enumerate(block.split("\n"), lines_before + 1)
            records = [self._line(line, number) for number, line in numbered if line.strip()]
        return from_records(list(map(_flattened, records)), self.name)

    def _parse_like_head(self, block: str) -> Chunk | None:
        """Builds no dict for a row, if all are flat and have no keys but the first rows'."""
        try:
            rows = map(msgspec.structs.astuple, self._flat_objects.decode_lines(block))
        except (ValueError, RecursionError):
            return None
        return dict(zip(self.head, map(as_cells, zip(*rows, strict=True)), strict=False))

    @cached_property
    def _flat_objects(self) -> msgspec.json.Decoder[Any]:
        keys = {f"c{index}": name for index, name in enumerate(self.head)}
        fields = [(field, float | int | bool | str | None, None) for field in keys]
        row = msgspec.defstruct("Row", fields, rename=keys, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(row)

    def _line(self, line: str, number: int) -> dict[str, Any]:
        import json  # unlike msgspec, it reads the bare NaN that Python programs write

        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise DataError(
                f"line {number} of {self.name} is not a whole JSON object: {line[:60]!r}; "
                "JSON Lines has one object on each line"
            )
        return record


def _flattened(record: dict[str, object]) -> dict[str, object]:
    if {dict, list}.isdisjoint(map(type, record.values())):
        return record
    flat, pending = {}, list(reversed(record.items()))
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            pending += reversed([(f"{name}.{key}", item) for key, item in items])
        else:
            flat[name] = value
    return flat
