"""The state database: a few tables of keys and values in SQLite, written a commit at a time.

A disk that is full, read-only or damaged never stops the gateway. Changes wait in memory, `problem`
says why, and they are written once the disk allows it.
"""

import fcntl
import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal, TypeVar, get_args

import msgspec
from platformdirs import user_state_path

from edgead.data.errors import ConfigError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
FILE_NAME = "state.db"
RETRY_AFTER = 5.0
_BUSY_TIMEOUT = 0.2
_CACHED_PAGES = 64
_LOG_LIMIT_BYTES = 8 << 20
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

Table = Literal[
    "identity", "outbox", "incidents", "mutes", "devices", "births", "repeats", "commands"
]
TABLES: tuple[Table, ...] = get_args(Table)
# The rest are small, and are also kept in memory so that a damaged file can be made again.
# Devices come back with their next checkpoint.
_UNMIRRORED = ("devices", "commands")

T = TypeVar("T")


def default_home() -> Path:
    """Holds a folder for each gateway that was given no state directory."""
    return user_state_path("edgead")


def connect(path: Path, timeout: float = _BUSY_TIMEOUT) -> sqlite3.Connection:
    """Open or create a state database. Raises ConfigError if it is of a newer format."""
    database = sqlite3.connect(path, timeout, check_same_thread=False)
    try:
        version = _version(database, path)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA journal_size_limit = {_LOG_LIMIT_BYTES}")
        database.execute(f"PRAGMA cache_size = {_CACHED_PAGES}")
        if version == 0:
            for table in TABLES:
                database.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} (key TEXT PRIMARY KEY, value)"
                )
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    except BaseException:
        database.close()
        raise
    return database


def _version(database: sqlite3.Connection, path: Path) -> int:
    version: int = database.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise ConfigError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that "
            "this edgead reads; upgrade edgead, or name another folder with --state"
        )
    return version


class Store:
    """One gateway's state. Values are msgspec types. Nothing is written before `commit`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.problem: str | None = None
        """Why changes are not reaching the disk."""
        self.damage: str | None = None
        """What was found damaged and passed over since the start."""
        self._database: sqlite3.Connection | None = None
        self._frozen: sqlite3.Connection | None = None
        self._lock: IO[bytes] | None = None
        self._retry_at = 0.0
        self._pending: dict[tuple[Table, str], bytes | None] = {}
        self._mirror: dict[tuple[Table, str], bytes | None] = {}
        """Every key on disk, with its value unless its table is unmirrored."""
        for _ in range(2):  # the second time on a new file, if the first was damaged
            try:
                self._open()
                break
            except (sqlite3.Error, OSError) as error:
                self._fail(error)
        if self._database:
            self.problem, self._retry_at = None, 0.0
        else:
            self._frozen = self._open_frozen()

    def read(self, table: Table, kind: type[T]) -> Iterator[tuple[str, T]]:
        """What is on disk, by key. A value that cannot be read is reported and removed."""
        if (database := self._database or self._frozen) is None:
            return
        try:
            for key, value in database.execute(f"SELECT * FROM {table} ORDER BY key"):
                self._mirror[table, key] = None if table in _UNMIRRORED else value
                try:
                    yield key, msgspec.msgpack.decode(value, type=kind)
                except (msgspec.DecodeError, TypeError, UnicodeError):
                    self._report_damage(f"an entry among its {table} is passed over")
                    self.delete(table, key)
        except sqlite3.Error as error:
            self._fail(error)

    def has_pending(self, table: Table) -> bool:
        return any(entry[0] == table for entry in self._pending)

    def put(self, table: Table, key: str, value: object) -> None:
        self._pending[table, key] = msgspec.msgpack.encode(value)

    def delete(self, table: Table, key: str) -> None:
        if (table, key) in self._mirror:
            self._pending[table, key] = None
        else:
            self._pending.pop((table, key), None)

    def commit(self, durable: bool = True, insist: bool = False) -> None:
        """Write all changes or none. After a failure, it tries only now and then unless told to.

        Any commit outlives the process. A `durable` one waits for the disk, and outlives its power.
        """
        if not self._pending or (time.monotonic() < self._retry_at and not insist):
            return
        try:
            database = self._database or self._open()
            database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            with database:
                for (table, key), value in self._pending.items():
                    if value is None:
                        database.execute(f"DELETE FROM {table} WHERE key = ?", [key])
                    else:
                        database.execute(f"REPLACE INTO {table} VALUES (?, ?)", [key, value])
        except (sqlite3.Error, OSError, ConfigError) as error:
            self._fail(error)
            return
        for entry, value in self._pending.items():
            if value is None:
                self._mirror.pop(entry, None)
            else:
                self._mirror[entry] = None if entry[0] in _UNMIRRORED else value
        self._pending.clear()
        if self.problem:
            log.info("%s can be written again", self.path)
            self.problem = None

    def close(self) -> None:
        for resource in (self._database, self._frozen, self._lock):
            if resource:
                resource.close()
        self._database = self._frozen = self._lock = None

    def _open(self) -> sqlite3.Connection:
        if self._lock is None:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = _take_lock(self.path.parent)
        database = connect(self.path)
        try:
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's check")
        except sqlite3.Error:
            database.close()
            raise
        self._database = database
        return database

    def _open_frozen(self) -> sqlite3.Connection | None:
        """Even to read, SQLite wants to write beside a database, unless told that it is fixed."""
        uri = f"{self.path.absolute().as_uri()}?immutable=1&mode=ro"
        with suppress(sqlite3.Error):
            database = sqlite3.connect(uri, uri=True, check_same_thread=False)
            return database if _version(database, self.path) else None
        return None

    def _fail(self, error: Exception) -> None:
        self._retry_at = time.monotonic() + RETRY_AFTER
        code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        if isinstance(error, sqlite3.DatabaseError) and code in _DAMAGE_CODES:
            self._set_aside(error)
            return
        if code == sqlite3.SQLITE_BUSY:  # `edgead mute` has it for a moment
            self._retry_at = 0.0
        problem = f"cannot write {self.path} ({error})"
        if problem != self.problem:
            log.error(
                "%s; detection and alerts go on, but a restart would forget open incidents. "
                "Free some space, or name a writable folder with --state",
                problem,
            )
        self.problem = problem

    def _set_aside(self, error: Exception) -> None:
        if self._database:
            self._database.close()
        self._database = self._frozen = None
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").replace(f"{self.path}.damaged{suffix}")
        self._report_damage(f"{error}; it is kept as {FILE_NAME}.damaged and a new one is begun")
        kept = {entry: value for entry, value in self._mirror.items() if value is not None}
        self._pending, self._mirror, self._retry_at = kept | self._pending, {}, 0.0

    def _report_damage(self, detail: str) -> None:
        damage = f"{self.path} was damaged: {detail}"
        if damage != self.damage:
            log.error("%s", damage)
        self.damage = damage


def in_use(folder: Path) -> bool:
    """Whether a running gateway keeps its state in `folder`."""
    try:
        _take_lock(folder).close()
    except ConfigError:
        return True
    return False


def _take_lock(folder: Path) -> IO[bytes]:
    lock = (folder / "lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise ConfigError(
            f"another gateway is running with the state in {folder}; "
            "stop it, or give this one a --state of its own"
        ) from None
    return lock
