"""`mute` and `accept`. They reach a gateway through its state database, never over MQTT."""

import logging
import secrets
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import msgspec

from edgead.data.errors import ConfigError
from edgead.data.text import one_line
from edgead.storage.store import FILE_NAME, Store, connect, default_home, in_use

if TYPE_CHECKING:
    from edgead.gateway.site import Site

log = logging.getLogger(__name__)

ANSWER_WITHIN = 10.0

Answer = Literal["done", "unknown", "queued"]
"""`unknown`: no gateway has heard of the device. `queued`: none has taken the command yet."""


class Command(msgspec.Struct):
    action: Literal["mute", "accept"]
    device: str
    until: float = 0.0
    """When a mute ends, in seconds since 1970. A time in the past ends one."""
    known: bool | None = None
    """The gateway's answer: whether it knows the device."""
    awaited: bool = True
    """Whether the sender waits for that answer, and then removes the command."""


def obey(store: Store, site: "Site") -> None:
    """The gateway's side: carry out new commands, and leave their answers for the next commit."""
    if store.has_pending("commands"):  # or one whose answer is not on disk would be done twice
        return
    for key, command in list(store.read("commands", Command)):
        if command.known is not None:
            continue
        name = command.device
        log.info("%s %s", command.action, one_line(name))
        if command.action == "accept":
            command.known = site.accept(name)
        else:
            command.known = name in site.devices or name in site.ledger.open
            site.ledger.mute(name, command.until)
        if command.awaited:
            store.put("commands", key, command)
        else:
            store.delete("commands", key)


def send(command: Command, state: Path | None) -> Answer:
    """Send to the gateway that keeps its state in `state`, or to all that use the default."""
    home = state or default_home()
    paths = [home / FILE_NAME] if state else sorted(home.glob(f"*/{FILE_NAME}"))
    if not (paths := [path for path in paths if path.is_file()]):
        raise ConfigError(
            f"no gateway keeps its state in {home}; give the --state or --config that it runs with"
        )
    running = [path for path in paths if in_use(path.parent)]
    command.awaited = bool(running)
    answers = {_send_to(path, command) for path in running or paths}
    return "done" if True in answers else "queued" if None in answers else "unknown"


def _send_to(path: Path, command: Command) -> bool | None:
    key = f"{time.time_ns()}-{secrets.token_hex(4)}"
    deadline = time.monotonic() + ANSWER_WITHIN
    try:
        with closing(connect(path, ANSWER_WITHIN)) as database:
            with database:
                value = msgspec.msgpack.encode(command)
                database.execute("INSERT INTO commands VALUES (?, ?)", [key, value])
            while command.awaited and time.monotonic() < deadline:
                time.sleep(0.05)
                for (value,) in database.execute("SELECT value FROM commands WHERE key = ?", [key]):
                    if (known := msgspec.msgpack.decode(value, type=Command).known) is not None:
                        with database:
                            database.execute("DELETE FROM commands WHERE key = ?", [key])
                        return known
    except sqlite3.Error as error:
        raise ConfigError(
            f"cannot write to {path} ({error}); run this as the gateway's user or as root"
        ) from None
    return None
