import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import msgpack
from msgspec.structs import replace

from edgead.data.results import Cause
from edgead.storage import migrations
from edgead.storage.store import FILE_NAME, Store, _take_lock
from edgead.storage.tables import Stored, StoredIncident
from tests.support.disks import full_disk

SAMPLES = Path(__file__).parents[1] / "samples"
KINDS = Stored.__subclasses__()


@pytest.fixture
def released(tmp_path):
    shutil.copy(SAMPLES / "0.1.0/state.db", tmp_path / FILE_NAME)
    return tmp_path


def everything(folder):
    with closing(Store(folder)) as store:
        found = {kind.table: list(store.read(kind)) for kind in KINDS}
        assert store.damage is None
    return found


def ask(folder, query):
    with closing(sqlite3.connect(folder / FILE_NAME)) as database:
        return database.execute(query).fetchall()


def test_the_tables_have_the_columns_of_their_classes(tmp_path):
    everything(tmp_path)
    for kind in KINDS:
        columns = ask(tmp_path, f"SELECT name FROM pragma_table_info('{kind.table}')")
        assert tuple(name for (name,) in columns) == kind.__struct_fields__


def test_every_entry_of_format_1_becomes_a_row(released):
    tables = ask(released, "SELECT name FROM sqlite_master WHERE type = 'table'")
    entries = sum(len(ask(released, f"SELECT * FROM {name}")) for (name,) in tables)
    assert sum(map(len, everything(released).values())) == entries
    assert ask(released, "SELECT kind FROM incidents WHERE cleared_at IS NULL")


def test_the_stored_sample_of_the_present_format_opens_whole(released, tmp_path_factory):
    shutil.copy(SAMPLES / "state-2.db", (folder := tmp_path_factory.mktemp("2")) / FILE_NAME)
    assert everything(folder) == everything(released)


def test_on_a_full_disk_the_old_format_is_read_and_left_whole(released):
    with full_disk():
        found = everything(released)
    assert ask(released, "PRAGMA user_version") == [(1,)]
    assert found == everything(released)


def test_a_step_that_fails_changes_nothing(released, monkeypatch):
    before = ask(released, "SELECT * FROM incidents")
    monkeypatch.setattr(migrations, "as_json", lambda value: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Store(released)
    assert ask(released, "SELECT * FROM incidents") == before


def test_a_command_does_not_migrate_the_state_under_an_older_gateway(released, cli):
    with _take_lock(released):
        assert "restart it first" in cli("mute", "a", "--state", released).err
    assert ask(released, "PRAGMA user_version") == [(1,)]


def test_an_alert_with_an_infinite_range_is_kept(released):
    row = everything(released)["incidents"][0]
    row.raised = replace(row.raised, causes=[Cause("flow", 1e308, [-math.inf, math.inf], 1.0)])
    with closing(Store(released)) as store:
        store.put(row)
        store.commit()
        assert row in store.read(StoredIncident)


@pytest.mark.parametrize(
    ("table", "key", "value"),
    [
        ("mutes", "x", {"too": 1, "many": 2}),
        ("mutes", "x", 2**64 - 1),
        ("outbox", "x", {"topic": "t", "payload": b"", "retain": False, "brief": None}),
    ],
)
def test_an_entry_that_does_not_fit_costs_no_other(released, tmp_path_factory, table, key, value):
    shutil.copy(released / FILE_NAME, (damaged := tmp_path_factory.mktemp("damaged")) / FILE_NAME)
    with closing(sqlite3.connect(damaged / FILE_NAME)) as database, database:
        database.execute(f"INSERT INTO {table} VALUES (?, ?)", [key, msgpack.encode(value)])
    assert everything(damaged) == everything(released)
