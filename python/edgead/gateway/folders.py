"""The state folder of a gateway that was given neither a folder nor a name.

Such a gateway is known by what it listens to. That changes as a site grows, so each folder has a
note of its broker and filters, and a gateway takes over the idle one that it overlaps.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, combinations, count, islice, product
from pathlib import Path

import msgspec

from edgead.data.atomic import replacing
from edgead.data.errors import EdgeadError
from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.topics import digest, overlap
from edgead.storage.store import default_root, in_use

_NOTE = "listens.json"
_MOST_GUESSES = 1024


class _Note(msgspec.Struct):
    broker: str
    filters: list[str]


def label_of(broker: BrokerOptions, filters: Sequence[str]) -> str:
    return digest(f"{broker.broker} {sorted(filters)}")[:8]


def find_folder(broker: BrokerOptions, filters: Sequence[str]) -> Path:
    root, label = default_root(), label_of(broker, filters)
    notes = dict(_notes(root))
    own = {folder: note.filters for folder, note in notes.items() if note.broker == broker.address}
    same = [folder for folder, noted in own.items() if {*noted} == {*filters}]
    if same or (root / label not in notes and _is_folder(root / label)):
        return same[0] if same else root / label
    # The folders of 0.1.0 have no note, but their names tell of the filters that they had.
    fewer = (each for n in range(len(filters) - 1, 0, -1) for each in combinations(filters, n))
    guesses = (root / label_of(broker, each) for each in islice(fewer, _MOST_GUESSES))
    for folder in chain(
        (f for f, noted in own.items() if any(overlap(*pair) for pair in product(noted, filters))),
        (f for f in guesses if f not in notes and _is_folder(f)),
    ):
        with suppress(OSError):
            if not in_use(folder):
                return folder
    names = chain([label], (f"{label}-{number}" for number in count(2)))
    return next(root / name for name in names if root / name not in notes)


def leave_note(folder: Path, broker: BrokerOptions, filters: Sequence[str]) -> None:
    # The store reports a folder that cannot be written.
    with suppress(OSError, EdgeadError), replacing(folder / _NOTE) as scratch:
        scratch.write_bytes(msgspec.json.encode(_Note(broker.address, list(filters))))


def _notes(root: Path) -> Iterator[tuple[Path, _Note]]:
    with suppress(OSError):
        for path in sorted(root.glob(f"*/{_NOTE}")):
            with suppress(OSError, ValueError):
                yield path.parent, msgspec.json.decode(path.read_bytes(), type=_Note)


def _is_folder(path: Path) -> bool:
    with suppress(OSError):
        return path.is_dir()
    return False
