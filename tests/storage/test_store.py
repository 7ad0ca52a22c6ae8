import sqlite3
from contextlib import closing

import pytest

from edgead.data.errors import ConfigError
from edgead.storage.migrations import FORMAT_VERSION
from edgead.storage.store import FILE_NAME, Store
from edgead.storage.tables import StoredMute
from tests.support.disks import full_disk


def mutes_in(store):
    return {mute.device: mute.until for mute in store.read(StoredMute)}


def contents(folder):
    with closing(Store(folder)) as store:
        return mutes_in(store)


def fill(folder, **values):
    with closing(Store(folder)) as store:
        for key, value in values.items():
            store.put(StoredMute(key, value))
        store.commit()


def test_only_what_was_committed_is_kept(tmp_path):
    fill(tmp_path, a=1.0, b=2.0)
    with closing(Store(tmp_path)) as store:
        assert mutes_in(store) == {"a": 1, "b": 2}
        store.delete(StoredMute, "a")
        store.commit()
        store.put(StoredMute("c", 3.0))
    assert contents(tmp_path) == {"b": 2}


def test_changes_wait_out_a_full_disk(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.put(StoredMute("a", 1.0))
        with full_disk():
            store.commit()
        assert "cannot write" in store.problem
        store.commit(insist=True)
        assert store.problem is None
    assert contents(tmp_path) == {"a": 1}


def test_a_start_on_a_full_disk_still_reads_the_state(tmp_path):
    fill(tmp_path, a=1.0)
    with full_disk():
        found = contents(tmp_path)
    assert found == {"a": 1}


@pytest.mark.parametrize("offset", [0, 4096, 30_000])
def test_a_damaged_file_is_reported_and_set_aside(tmp_path, offset):
    fill(tmp_path, a=1.0)
    with (tmp_path / FILE_NAME).open("r+b") as file:
        file.seek(offset)
        file.write(b"\xa5" * 8192)
    with closing(Store(tmp_path)) as store:
        assert "was damaged" in store.damage
        store.put(StoredMute("b", 2.0))
        store.commit()
    assert contents(tmp_path) == {"b": 2}
    assert (tmp_path / f"{FILE_NAME}.damaged").exists()


def test_a_file_damaged_while_in_use_is_made_again_from_memory(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.put(StoredMute("a", 1.0))
        store.commit()
        with closing(sqlite3.connect(store.path)) as other:
            other.execute("DROP TABLE mutes")
        store.put(StoredMute("b", 2.0))
        store.commit()
        assert store.damage
        store.commit()
    assert contents(tmp_path) == {"a": 1, "b": 2}


def test_one_unreadable_entry_costs_no_other(tmp_path):
    fill(tmp_path, a="not a time", b=2.0)
    assert contents(tmp_path) == {"b": 2}


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    fill(tmp_path, a=1.0)
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as database:
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = (tmp_path / FILE_NAME).read_bytes()
    with pytest.raises(ConfigError, match="upgrade edgead"):
        Store(tmp_path)
    assert (tmp_path / FILE_NAME).read_bytes() == before


def test_two_gateways_cannot_share_a_folder(tmp_path):
    with closing(Store(tmp_path)), pytest.raises(ConfigError, match="another gateway is running"):
        Store(tmp_path)
