"""A person's commands. They reach a gateway through its state database, never over MQTT."""

import logging
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from edgead.data.errors import ConfigError
from edgead.data.text import one_line
from edgead.storage.locate import find_states
from edgead.storage.migrations import FORMAT_VERSION, version_of
from edgead.storage.store import FILE_NAME, Store, connect, in_use, sql_row, write
from edgead.storage.tables import Action, StoredCommand

if TYPE_CHECKING:
    from edgead.gateway.site import Site

log = logging.getLogger(__name__)

ANSWER_WITHIN = 10.0

Answer = Literal["done", "unknown", "queued"]
"""`unknown`: no gateway has heard of its subject. `queued`: none has taken the command yet."""


def apply_commands(store: Store, site: "Site") -> None:
    """The gateway's side: carry out new commands, and leave their answers for the next commit."""
    if store.has_pending(StoredCommand):  # or one whose answer is not on disk would be done twice
        return
    for command in list(store.read(StoredCommand)):
        if command.known is not None:
            continue
        try:
            command.known = _carry_out(command, site)
        except ConfigError as error:
            command.known, command.refusal = False, str(error)
        outcome = "" if command.known else f": {command.refusal or 'it is not known here'}"
        log.info("%s", one_line(f"{command.action} {command.subject}{outcome}"))
        if command.awaited:
            store.put(command)
        else:
            store.delete(StoredCommand, command.id)


def _carry_out(command: StoredCommand, site: "Site") -> bool:
    from edgead.gateway.feedback import judge, undo
    from edgead.gateway.model_swap import follow_models

    name, sensor = command.subject, command.sensor
    match command.action:
        case "accept":
            return site.accept(name, sensor)
        case "save":
            site.changed.update(name for name, each in site.devices.items() if each.is_unsaved)
            if site.history:
                site.history.write(site.now)
            return True
        case "model":
            follow_models(site, asked=True)
            if refusal := next((feed.refusal for feed in site.feeds if feed.name == name), None):
                raise ConfigError(refusal)
            return True
        case "mute":
            site.ledger.mute(name, command.until, sensor)
            return site.knows(name, sensor)
        case "dismiss" | "confirm":
            return judge(site, command.action, name)
        case _:
            return undo(site, "dismiss" if command.action == "undo dismiss" else "confirm", name)


def send(
    action: Action, subject: str, state: Path | None, until: float = 0.0, sensor: str | None = None
) -> Answer:
    """Send to the gateway that keeps its state in `state`, or to all of this machine's."""
    folders, key = find_states(state), f"{time.time_ns()}-{secrets.token_hex(4)}"
    command = StoredCommand(key, action, subject, until, awaited=in_use(folders[0]), sensor=sensor)
    answers = {_send_to(folder / FILE_NAME, command) for folder in folders}
    return "done" if True in answers else "queued" if None in answers else "unknown"


def _send_to(path: Path, command: StoredCommand) -> bool | None:
    deadline = time.monotonic() + ANSWER_WITHIN
    query = "SELECT known, refusal FROM commands WHERE id = ? AND known IS NOT NULL"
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
                for known, refusal in database.execute(query, [command.id]).fetchall():
                    with database:
                        write(database, StoredCommand, command.id, None)
                    if refusal:
                        raise ConfigError(refusal)
                    return bool(known)
    except sqlite3.Error as error:
        raise ConfigError(
            f"cannot write to {path} ({error}); run this as the gateway's user or as root"
        ) from None
    return None
