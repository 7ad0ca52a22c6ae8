"""`mute` and `accept`. They reach a gateway through its state database, never over MQTT."""

import logging
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edgead.data.errors import ConfigError
from edgead.data.text import one_line
from edgead.storage.homes import find_states
from edgead.storage.migrations import FORMAT_VERSION, version_of
from edgead.storage.store import FILE_NAME, Store, connect, in_use, sql_row, write
from edgead.storage.tables import StoredCommand

if TYPE_CHECKING:
    from edgead.gateway.site import Site

log = logging.getLogger(__name__)

ANSWER_WITHIN = 10.0

Answer = Literal["done", "unknown", "queued"]
"""`unknown`: no gateway has heard of the device. `queued`: none has taken the command yet."""


def obey(store: Store, site: "Site") -> None:
    """The gateway's side: carry out new commands, and leave their answers for the next commit."""
    if store.has_pending(StoredCommand):  # or one whose answer is not on disk would be done twice
        return
    for command in list(store.read(StoredCommand)):
        if command.known is not None:
            continue
        name = command.device
        log.info("%s %s", command.action, one_line(name))
        if command.action == "accept":
            command.known = site.accept(name)
        else:
            command.known = name in site.devices or name in site.book.open
            site.ledger.mute(name, command.until)
        if command.awaited:
            store.put(command)
        else:
            store.delete(StoredCommand, command.id)


def send(
    action: Literal["mute", "accept"], device: str, state: Path | None, until: float = 0.0
) -> Answer:
    """Send to the gateway that keeps its state in `state`, or to all of this machine's."""
    folders = find_states(state)
    key = f"{time.time_ns()}-{secrets.token_hex(4)}"
    command = StoredCommand(key, action, device, until, awaited=in_use(folders[0]))
    answers = {_send_to(folder / FILE_NAME, command) for folder in folders}
    return "done" if True in answers else "queued" if None in answers else "unknown"


def _send_to(path: Path, command: StoredCommand) -> bool | None:
    deadline, query = time.monotonic() + ANSWER_WITHIN, "SELECT known FROM commands WHERE id = ?"
    try:
        # To migrate the file under an older gateway would make it look damaged to that one.
        with closing(sqlite3.connect(path, ANSWER_WITHIN)) as database:
            if command.awaited and 0 < version_of(database, path) < FORMAT_VERSION:
                raise ConfigError(f"an older edgead is running on {path}; restart it first")
        with closing(connect(path, ANSWER_WITHIN)) as database:
            with database:
                write(database, StoredCommand, command.id, sql_row(command))
            while command.awaited and time.monotonic() < deadline:
                time.sleep(0.05)
                for (known,) in database.execute(query, [command.id]).fetchall():
                    if known is not None:
                        with database:
                            write(database, StoredCommand, command.id, None)
                        return bool(known)
    except sqlite3.Error as error:
        raise ConfigError(
            f"cannot write to {path} ({error}); run this as the gateway's user or as root"
        ) from None
    return None
