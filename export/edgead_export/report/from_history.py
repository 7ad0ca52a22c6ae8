"""A gateway's history as the log of a report."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from edgead.data.errors import ConfigError
from edgead.detect.threshold import SECONDS
from edgead.incidents.rules import Rules
from edgead.storage.history_reader import Selection
from edgead.storage.store import peek
from edgead.storage.tables import StoredIncident, StoredRules
from edgead.tools.history import export_history
from edgead_export.report.choice import Choice

LEAD_IN = SECONDS["week"]
"""Scored before the time that is asked for, so that devices have learned their present ways."""
_AROUND = SECONDS["hour"]


@contextmanager
def history_table(state: Path, choice: Choice) -> Iterator[Path]:
    with TemporaryDirectory(prefix="edgead-") as folder:
        table = Path(folder) / "history.csv"
        span = choice.since - LEAD_IN, choice.until
        export_history(state, table, Selection(choice.devices, *span, thinned=False))
        yield table


def rules_of(state: Path | None) -> Rules:
    """Those that the gateway last ran with, if there is one."""
    return next((each.rules for each in (peek(state, StoredRules) if state else ())), Rules())


def around_incident(state: Path, start: str, choice: Choice) -> Choice:
    """The device and the time of the gateway's incident whose id begins so."""
    stored = peek(state, StoredIncident)
    origins = {each.fault.origin for each in stored if each.id.startswith(start)}
    if len(origins) != 1:
        many = "several incidents whose ids begin" if origins else "no incident whose id begins"
        raise ConfigError(f"the gateway has {many} {start}")
    own = (each for each in stored if each.fault.origin in origins)
    latest = max(own, key=lambda each: each.cleared_at or math.inf)
    began = latest.fault.since or latest.raised_at
    ended = latest.cleared_at if latest.kind == "silent" else latest.fault.time
    until = (ended or began) + _AROUND if latest.cleared else choice.until
    devices = latest.covers or latest.raised.devices or [latest.device]
    return replace(choice, devices=devices, since=began - _AROUND, until=until)
