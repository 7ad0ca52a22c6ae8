"""The binary frames of firmware_bridge, and the C header that firmware needs to pack them.

A frame numbers its columns and states, so it can be read only with the schema that it names.
The bytes are the business of the C library; docs/frame.md specifies them.
"""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence

import msgspec

from edgead import _core
from edgead.data.cells import listing
from edgead.data.errors import ModelError, PayloadError
from edgead.data.readings import Decoded, FieldValue, Reading
from edgead.data.schema import Column, Role, Schema

MAGIC = bytes([_core.FRAME_MAGIC])

# C99 tells names apart by 63 characters, which must also hold a prefix and a number.
_LONGEST_WORD = 40


def schema_id(schema: Schema) -> int:
    """Changes just when a column's or a state's number would; retraining alone keeps it."""
    return zlib.crc32(msgspec.json.encode([(each.name, each.states) for each in schema.inputs]))


def cause_id(column: str) -> int:
    """How an alert names a column. From the name alone, since the bridge has no model."""
    return zlib.crc32(column.encode())


class Frames:
    """The payload dialect. A frame names its own device, whatever its topic."""

    def __init__(self, schemas: Iterable[Schema]) -> None:
        self._schemas = {schema_id(schema): schema for schema in schemas}

    @staticmethod
    def recognises(payload: bytes) -> bool:
        return payload.startswith(MAGIC)

    def decode(self, device: str, payload: bytes, now: float) -> list[Decoded]:
        try:
            identifier, device, time, cells = _core.unpack_readings(payload)
        except ValueError as error:
            raise PayloadError("malformed", str(error)) from None
        schema = self._schemas.get(identifier)
        if schema is None or len(cells) != len(schema.inputs):
            raise self._refusal(device, identifier, len(cells))
        values: dict[str, FieldValue] = {
            column.name: _state(column, cell) if type(cell) is int else cell
            for column, cell in zip(schema.inputs, cells, strict=True)
            if cell is not None
        }
        return [Reading(device, time, values)]

    def _refusal(self, device: str, identifier: int, columns: int) -> PayloadError:
        known = ", ".join(
            f"0x{each:08X} with {len(schema.inputs)} columns"
            for each, schema in self._schemas.items()
        )
        remedy = (
            f"but the model has {known}; build its firmware again with the header from "
            "`edgead inspect MODEL --c-header`"
            if known
            else "which only its model can name; give that model"
        )
        sent = f"{device!r} sends frames of schema 0x{identifier:08X} with {columns} columns"
        return PayloadError("unknown_schema", f"{sent}, {remedy}")


def _state(column: Column, index: int) -> str:
    if column.role is not Role.STATE:
        raise PayloadError(
            "malformed", f"{column.name!r} is a number, but the firmware puts it as a state"
        )
    return column.states[index] if index < len(column.states) else f"unknown state {index}"


def c_header(schema: Schema) -> str:
    """The schema's id and its column, cause and state constants, as the text of a C header."""
    columns = schema.inputs
    if len(columns) > _core.FRAME_MAX_COLUMNS:
        raise ModelError(
            f"the model has {len(columns)} columns, but a frame holds {_core.FRAME_MAX_COLUMNS}; "
            "train with fewer, or send JSON"
        )
    words = _distinct([_word(column.name) or str(index) for index, column in enumerate(columns)])
    named = list(zip(words, columns, strict=True))
    sections = {
        "From `edgead inspect MODEL --c-header`. Print it again after training again.": [
            "// clang-format off",
            "#pragma once",
            "",
            f"#define EDGEAD_SCHEMA 0x{schema_id(schema):08X}UL",
            f"#define EDGEAD_COLUMNS {len(columns)}",
        ],
        "The `column` of edgead_put_float, edgead_put_decimal and edgead_put_state.": [
            f"{_define(f'COLUMN_{word}', index, column.name)}, a {column.role}"
            for index, (word, column) in enumerate(named)
        ],
        "The `state` of edgead_put_state.": _state_constants(named),
        "The `cause` of an alert.": [
            f"#define EDGEAD_CAUSE_{word} 0x{cause_id(column.name):08X}UL" for word, column in named
        ],
    }
    return "\n".join(
        "\n".join([f"// {title}", *lines, ""]) for title, lines in sections.items() if lines
    )


def _state_constants(named: list[tuple[str, Column]]) -> list[str]:
    states = [(word, *state) for word, column in named for state in enumerate(column.states)]
    words = _distinct([f"{word}_{_word(state) or index}" for word, index, state in states])
    return [
        _define(f"STATE_{word}", index, state)
        for word, (_, index, state) in zip(words, states, strict=True)
    ]


def _define(word: str, number: int, text: str) -> str:
    # Quoting escapes line breaks, and keeps a backslash from ending the comment's line.
    return f"#define EDGEAD_{word} {number}  // {listing([text])}"


def _word(text: str) -> str:
    """Users' text as part of a C name. Empty if it has no Latin letter or digit."""
    latin = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    signed = re.sub(r"^-(?=\d)", "minus ", latin)
    return "_".join(re.findall(r"[A-Z0-9]+", signed.upper()))


def _distinct(words: Sequence[str]) -> list[str]:
    """Shorten words, and number each repeat with a number that takes no other word's place."""
    words = [word[:_LONGEST_WORD].rstrip("_") for word in words]
    taken = set(words)
    last_number: dict[str, int] = {}
    distinct = []
    for word in words:
        name = word
        if word in last_number:
            while name in taken:
                last_number[word] += 1
                name = f"{word}_{last_number[word]}"
            taken.add(name)
        last_number.setdefault(word, 1)
        distinct.append(name)
    return distinct
