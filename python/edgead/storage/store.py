"""The state database: SQLite, written a commit at a time.

A disk that is full, read-only or damaged never stops the gateway. Changes wait in memory, `problem`
says why, and they are written once the disk allows it.
"""

import fcntl
import json
import logging
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
from platformdirs import user_state_path

from edgead.data.errors import ConfigError
from edgead.storage.migrations import FORMAT_VERSION, as_json, migrate, version_of
from edgead.storage.tables import Stored

log = logging.getLogger(__name__)

FILE_NAME = "state.db"
RETRY_AFTER = 5.0
_BUSY_TIMEOUT = 0.2
_CACHED_PAGES = 64
_LOG_LIMIT_BYTES = 8 << 20
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

T = TypeVar("T", bound=Stored)
SqlRow = list[object]


def default_root() -> Path:
    """Holds a folder for each gateway that was given no state directory."""
    return user_state_path("edgead")


def connect(path: Path, timeout: float = _BUSY_TIMEOUT) -> sqlite3.Connection:
    """Open or create a state database, and bring it to the present format."""
    database = sqlite3.connect(path, timeout, check_same_thread=False)
    try:
        version_of(database, path)  # a newer file is left as it is
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(f"PRAGMA journal_size_limit = {_LOG_LIMIT_BYTES}")
        database.execute(f"PRAGMA cache_size = {_CACHED_PAGES}")
        migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def sql_row(row: Stored) -> SqlRow:
    fields = msgspec.structs.asdict(row).items()
    return [as_json(v) if name in row.as_json and v is not None else v for name, v in fields]


def _from_sql(kind: type[T], row: Sequence[Any]) -> T:
    fields = dict(zip(kind.__struct_fields__, row, strict=True))
    fields.update({name: json.loads(fields[name]) for name in kind.as_json if fields[name]})
    return msgspec.convert(fields, kind, strict=False)


def write(
    database: sqlite3.Connection, kind: type[Stored], key: object, row: SqlRow | None
) -> None:
    """None deletes the row of that key."""
    names = kind.__struct_fields__
    if row is None:
        database.execute(f"DELETE FROM {kind.table} WHERE {names[0]} = ?", [key])
    else:
        marks = ",".join("?" * len(row))
        database.execute(f"REPLACE INTO {kind.table} ({','.join(names)}) VALUES ({marks})", row)


class Store:
    """One gateway's state. Nothing is written before `commit`."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.problem: str | None = None
        """Why changes are not reaching the disk."""
        self.damage: str | None = None
        """What was found damaged and passed over since the start."""
        self.renewals = 0
        """How often a new file was begun in place of a damaged one."""
        self._database: sqlite3.Connection | None = None
        self._frozen: sqlite3.Connection | None = None
        self._lock: IO[bytes] | None = None
        self._retry_at = 0.0
        self._pending: dict[tuple[type[Stored], object], SqlRow | None] = {}
        self._mirror: dict[tuple[type[Stored], object], SqlRow | None] = {}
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

    def get(self, kind: type[T], key: str) -> T | None:
        """One row, whether or not it has been committed."""
        if (kind, key) in self._pending:
            return _from_sql(kind, row) if (row := self._pending[kind, key]) else None
        return next(iter([*self.read(kind, key)]), None)

    def read(self, kind: type[T], key: str | None = None) -> Iterator[T]:
        """What is on disk, by key. A row that cannot be read is reported and removed."""
        if (database := self._database or self._frozen) is None:
            return
        names, keys = kind.__struct_fields__, [] if key is None else [key]
        ending = f"WHERE {names[0]} = ?" if keys else "ORDER BY 1"
        try:
            for row in database.execute(
                f"SELECT {','.join(names)} FROM {kind.table} {ending}", keys
            ):
                self._mirror[kind, row[0]] = list(row) if kind.is_mirrored else None
                try:
                    yield _from_sql(kind, row)
                except (ValueError, TypeError):
                    self._report_damage(f"an entry among its {kind.table} is passed over")
                    self.delete(kind, row[0])
        except sqlite3.Error as error:
            self._fail(error)

    def has_pending(self, kind: type[Stored]) -> bool:
        return any(entry[0] is kind for entry in self._pending)

    def put(self, row: Stored) -> None:
        cells = sql_row(row)
        self._pending[type(row), cells[0]] = cells

    def delete(self, kind: type[Stored], key: object) -> None:
        if (kind, key) in self._mirror:
            self._pending[kind, key] = None
        else:
            self._pending.pop((kind, key), None)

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
                for (kind, key), row in self._pending.items():
                    write(database, kind, key, row)
        except (sqlite3.Error, OSError, ConfigError) as error:
            self._fail(error)
            return
        for entry, value in self._pending.items():
            if value is None:
                self._mirror.pop(entry, None)
            else:
                self._mirror[entry] = value if entry[0].is_mirrored else None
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
        # It holds readings. SQLite gives its log the same mode.
        with suppress(FileExistsError):  # to close it again would drop this process's locks on it
            self.path.touch(0o600, exist_ok=False)
        with suppress(OSError):
            self.path.chmod(self.path.stat().st_mode & 0o700)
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
        """A copy in memory, for a file that cannot be written and so cannot be migrated."""
        uri = f"{self.path.absolute().as_uri()}?immutable=1&mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True)) as fixed:
            fixed.backup(copy := sqlite3.connect(":memory:", check_same_thread=False))
            migrate(copy, self.path)
            return copy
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
        self.renewals += 1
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


def peek(folder: Path, kind: type[T]) -> list[T]:
    """A table's rows, for another process than the gateway. An older format may lack it."""
    names, uri = kind.__struct_fields__, f"{(folder / FILE_NAME).absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            if version_of(database, folder / FILE_NAME) < FORMAT_VERSION:
                return []
            rows = database.execute(f"SELECT {','.join(names)} FROM {kind.table}")
            return [_from_sql(kind, row) for row in rows]
    except (sqlite3.Error, ValueError, TypeError) as error:
        log.warning("cannot read the %s in %s (%s)", kind.table, folder / FILE_NAME, error)
        return []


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
