"""The steps that bring a state database from each format to the next.

Step N makes format N, and a new database takes them all. A released step is never changed.
"""

import json
import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from edgead.data.errors import ConfigError

log = logging.getLogger(__name__)

_COLUMNS_2 = {
    "identity": "role TEXT PRIMARY KEY, name TEXT, filters TEXT",
    "outbox": "number INTEGER PRIMARY KEY, topic TEXT, payload BLOB, retain INTEGER, brief BLOB",
    "incidents": """id TEXT PRIMARY KEY, device TEXT, kind TEXT, raised TEXT, raised_at REAL,
        announced INTEGER, cleared TEXT, cleared_at REAL, columns TEXT, covers TEXT,
        rows INTEGER, calm INTEGER, fault TEXT""",
    "mutes": "device TEXT PRIMARY KEY, until REAL, sensors TEXT",
    "devices": """name TEXT PRIMARY KEY, feed TEXT, model TEXT, model_group INTEGER,
        established INTEGER, readings INTEGER, rows INTEGER, usual REAL, status INTEGER,
        seen_at REAL, aligner BLOB, detector BLOB, nap REAL, inputs TEXT""",
    "decoders": "topic_filter TEXT PRIMARY KEY, snapshot BLOB",
    "deliveries": "span TEXT PRIMARY KEY, fingerprints BLOB, contents BLOB, from_one INTEGER",
    "commands": """id TEXT PRIMARY KEY, action TEXT, subject TEXT, until REAL, known INTEGER,
        awaited INTEGER, sensor TEXT, refusal TEXT""",
}
_NEW_TABLES_2 = {
    "retirements": "device TEXT PRIMARY KEY",
    "learners": """key TEXT PRIMARY KEY, device TEXT, number INTEGER, notes BLOB, aligner BLOB,
        detector BLOB""",
    "learned_models": "key TEXT PRIMARY KEY, device TEXT, number INTEGER, model BLOB",
    "pieces": "key TEXT PRIMARY KEY, piece BLOB",
    "notices": "subject TEXT PRIMARY KEY, told_at REAL",
    "verdicts": "id TEXT PRIMARY KEY, verdict TEXT",
    "waits": "key TEXT PRIMARY KEY, pending TEXT, began_at REAL",
    "rules": "role TEXT PRIMARY KEY, rules TEXT",
    "snapshots": "id TEXT PRIMARY KEY, device TEXT, taken_at REAL, detector BLOB",
    "notifications": """number INTEGER PRIMARY KEY, destination TEXT, device TEXT, severity TEXT,
        line TEXT""",
}
_NEW_FIELDS_2: dict[str, list[object]] = {
    "devices": [0.0, []],
    "deliveries": [b"", True],
    "mutes": [{}],
    "commands": [None, None],
}
_NAMES_1 = {name: name for name in _COLUMNS_2} | {"decoders": "births", "deliveries": "repeats"}
_DAMAGED_ENTRY = (
    *(msgspec.DecodeError, LookupError, TypeError, ValueError, AttributeError, OverflowError),
    *(sqlite3.IntegrityError, sqlite3.ProgrammingError),  # it does not fit the new columns
)


def _keys_and_values(database: sqlite3.Connection) -> None:
    for table in _NAMES_1.values():
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value)")


def _a_column_for_each_field(database: sqlite3.Connection) -> None:
    for table, columns in _COLUMNS_2.items():
        database.execute(f"ALTER TABLE {_NAMES_1[table]} RENAME TO former")
        database.execute(f"CREATE TABLE {table} ({columns})")
        insert = f"INSERT INTO {table} VALUES ({','.join('?' for _ in columns.split(','))})"
        for key, value in database.execute("SELECT * FROM former"):
            try:
                database.execute(insert, [key, *_fields_1(table, msgspec.msgpack.decode(value))])
            except _DAMAGED_ENTRY:
                log.error("a damaged entry among the stored %s is passed over", table)
        database.execute("DROP TABLE former")
    for table, columns in _NEW_TABLES_2.items():
        database.execute(f"CREATE TABLE {table} ({columns})")


def _fields_1(table: str, value: Any) -> list[object]:
    """A MessagePack value of format 1, whose fields are in the order of the new columns."""
    if table == "incidents":
        own, cleared = value["incident"], value["cleared"]
        fields = [own["device"], own["kind"], value["raised"], value["raised_at"]]
        fields += [value["announced"], cleared, cleared and value["cleared_at"]]
        fields += [own[name] for name in ("columns", "covers", "rows", "calm")]
        fields.append({"origin": value["raised"]["id"], "since": value["raised_at"]})
    elif table == "devices":
        *fields, snapshots = value.values()
        fields += snapshots
    else:
        fields = list(value.values()) if isinstance(value, dict) else [value]
    fields += _NEW_FIELDS_2.get(table, [])
    return [as_json(each) if isinstance(each, dict | list) else each for each in fields]


def as_json(value: object) -> str:
    """Unlike msgspec's, this JSON can hold the infinite ranges that a wild reading leaves."""
    return json.dumps(msgspec.to_builtins(value))


STEPS: tuple[Callable[[sqlite3.Connection], None], ...] = (
    _keys_and_values,
    _a_column_for_each_field,
)
FORMAT_VERSION = len(STEPS)


def version_of(database: sqlite3.Connection, path: Path) -> int:
    """Raises ConfigError if the database is of a newer format."""
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that "
            "this edgead reads; upgrade edgead, or name another folder with --state"
        )
    return version


def migrate(database: sqlite3.Connection, path: Path) -> None:
    """In one transaction, so that a kill or a full disk leaves the old format whole."""
    if version_of(database, path) < FORMAT_VERSION:
        with database:
            database.execute("BEGIN IMMEDIATE")
            for step in STEPS[version_of(database, path) :]:
                step(database)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
