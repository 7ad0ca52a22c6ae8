"""A gateway's history as the log of a report."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgead.data.errors import ConfigError
from edgead.detect.threshold import SECONDS
from edgead.storage.store import peek
from edgead.storage.tables import StoredIncident
from edgead.tools.history import export_history
from edgead_export.report.choice import Choice

LEAD_IN = SECONDS["week"]
"""Scored before the time that is asked for, so that devices have learned their present ways."""
_AROUND = SECONDS["hour"]


@contextmanager
def history_table(state: Path, choice: Choice) -> Iterator[Path]:
    with TemporaryDirectory(prefix="edgead-") as folder:
        table = Path(folder) / "history.csv"
        export_history(state, table, choice.devices, choice.since - LEAD_IN, choice.until)
        yield table


def around_incident(state: Path, start: str, choice: Choice) -> Choice:
    """The device and the time of the gateway's incident whose id begins so."""
    found = [each for each in peek(state, StoredIncident) if each.id.startswith(start)]
    if len(found) != 1:
        many = "several incidents whose ids begin" if found else "no incident whose id begins"
        raise ConfigError(f"the gateway has {many} {start}")
    (incident,) = found
    began = incident.course.since or incident.raised_at
    until = (incident.course.time or began) + _AROUND if incident.cleared else choice.until
    devices = incident.covers or [incident.device]
    return replace(choice, devices=devices, since=began - _AROUND, until=until)
