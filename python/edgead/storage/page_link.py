"""The address of the live page with its token, in a file that only the gateway's user can read."""

import logging
import os
from contextlib import suppress
from pathlib import Path

from edgead.data.errors import ConfigError
from edgead.storage.store import in_use

log = logging.getLogger(__name__)

FILE_NAME = "page-link"


def leave_page_link(state: Path, link: str | None) -> None:
    """None takes it away."""
    path = state / FILE_NAME
    with suppress(OSError):
        path.unlink()
    if link is None:
        return
    try:
        # A file that is there already may be one that others can read.
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(link)
    except OSError as error:
        log.warning("cannot write %s (%s), so the live page is read-only", path, error.strerror)


def read_page_link(state: Path) -> str:
    try:
        if not in_use(state):
            raise ConfigError(f"no gateway is running on {state}")
        return (state / FILE_NAME).read_text()
    except FileNotFoundError:
        raise ConfigError(
            f"the gateway on {state} has left no link; see that its http is not off"
        ) from None
    except PermissionError:
        raise ConfigError(
            f"cannot read {state}; run this as the gateway's user or as root"
        ) from None
