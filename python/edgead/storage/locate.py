"""Where this machine's gateways keep their state, so that a command need not be told."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from edgead.data.errors import ConfigError
from edgead.storage.store import FILE_NAME, default_root, in_use

SERVICE_STATE = Path("/var/lib/edgead")
"""That of `deploy/edgead.service`, which can leave no link."""
_LINK = "%at-"
"""No folder that is named after a gateway begins so."""


def leave_link(folder: Path) -> None:
    """Point from the user's default place to a state folder elsewhere."""
    root, folder = default_root(), folder.resolve()
    with suppress(OSError):
        if folder.parent != root.resolve():
            root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for link in [each for each in root.glob(f"{_LINK}*") if not os.path.exists(each)]:  # noqa: PTH110
                link.unlink()
            name = hashlib.sha256(os.fsencode(folder)).hexdigest()[:8]
            (root / f"{_LINK}{name}").symlink_to(folder)


def find_states(state: Path | None) -> list[Path]:
    """`state` itself. Without it, the folders of the gateways that run, or else of all."""
    places = [state] if state else [*sorted(default_root().glob("*")), SERVICE_STATE]
    # Unlike pathlib's, these tests do not raise on a folder that is another user's.
    folders = [each.resolve() for each in places if os.path.isfile(each / FILE_NAME)]  # noqa: PTH113
    if folders := list(dict.fromkeys(folders)):
        return list(filter(in_use, folders)) or folders
    if os.path.lexists(last := places[-1]) and not os.access(last, os.X_OK):
        raise ConfigError(f"cannot read {last}; run this as the gateway's user or as root")
    raise ConfigError(
        f"no gateway keeps its state in {state or default_root()}; "
        "give the --state or --config that it runs with"
    )


def find_state(state: Path | None) -> Path:
    first, *others = folders = find_states(state)
    if others:
        listed = ", ".join(map(str, folders))
        raise ConfigError(f"several gateways keep their state here; give --state, one of {listed}")
    return first
