"""`edgead history`: a gateway's stored rows as one table, with a column for each sensor."""

import csv
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec

from edgead.data.atomic import replacing
from edgead.data.cells import listing, spreadsheet_text
from edgead.data.errors import ConfigError, DataError
from edgead.data.readings import Fields
from edgead.data.schema import Role
from edgead.data.text import format_time
from edgead.storage.history_reader import Selection, read_history, survey
from edgead.tables.formats import database
from edgead.tables.labels import CONFIRMED, OPEN
from edgead.tools.feedback import read_feedback

SUFFIXES = (".csv", ".jsonl", ".parquet")

Types = Mapping[str, str]
"""Each column's SQL type, in the order of the table."""


class Exported(NamedTuple):
    rows: int
    devices: int
    labelled: int
    """The rows of confirmed or open faults."""
    thinned: int
    """The rows that were left out."""


def export_history(state: Path, target: Path, selection: Selection) -> Exported:
    if (suffix := target.suffix.lower()) not in SUFFIXES:
        raise ConfigError(f"cannot write {target}; end its name in one of {', '.join(SUFFIXES)}")
    roles, thinned = survey(state, selection)
    feedback = read_feedback(state)
    known = {CONFIRMED: feedback.confirmed, OPEN: feedback.open}
    faults = {_free_name(label, roles): periods for label, periods in known.items() if periods}
    time, device = (_free_name(name, roles) for name in ("time", "device"))
    types = {time: "TIMESTAMPTZ", device: "VARCHAR"}
    types |= {name: "VARCHAR" if role is Role.STATE else "DOUBLE" for name, role in roles.items()}
    types |= dict.fromkeys(faults, "INTEGER")
    count, labelled, seen = 0, 0, set[str]()

    def lines() -> Iterator[Fields]:
        nonlocal count, labelled
        for name, moment, values in read_history(state, selection):
            count += 1
            seen.add(name)
            is_fault = False
            for label, periods in faults.items():
                is_within = name in periods and any(a <= moment <= b for a, b in periods[name])
                values[label], is_fault = int(is_within), is_fault or is_within
            labelled += is_fault
            yield {time: format_time(moment), device: name, **values}
        absent = [name for name in selection.devices if name not in seen]
        if thinned and (absent or not count):
            whose = f" of {listing(absent)}" * bool(absent)
            raise DataError(
                f"the history has only thinned rows{whose} in that time, which no model can use; "
                "edgead history --thinned writes them"
            )
        if absent:
            raise DataError(f"the history has no such rows of {listing(absent)}; check the name")
        if not count:
            raise DataError(f"the history in {state} has no rows, or none of that time")

    with replacing(target) as scratch:
        {".csv": _csv, ".jsonl": _jsonl, ".parquet": _parquet}[suffix](lines(), types, scratch)
    return Exported(count, len(seen), labelled, thinned)


def _free_name(name: str, sensors: Collection[str]) -> str:
    return _free_name(f"{name}_", sensors) if name in map(str.lower, sensors) else name


def _csv(lines: Iterable[Fields], types: Types, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(spreadsheet_text, types))
        for line in lines:
            cells = map(line.get, types)
            writer.writerow([spreadsheet_text(c) if isinstance(c, str) else c for c in cells])


def _jsonl(lines: Iterable[Fields], _types: Types, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(line) + b"\n" for line in lines)


def _parquet(lines: Iterable[Fields], types: Types, path: Path) -> None:
    if len({name.lower() for name in types}) < len(types):
        raise ConfigError("two columns differ only in case; write CSV or JSON Lines")
    # Beside the target, since the usual folder for scratch files may be held in memory.
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".edgead-") as scratch:
        _jsonl(lines, types, Path(scratch.name))
        database.lines_to_parquet(Path(scratch.name), types, path)
