import csv
import gzip
from pathlib import Path

import pytest

from edgead.data import cells
from edgead.data.errors import ConfigError, DataError
from edgead.tables.formats.recording import RecordingWriter, is_recording, read_recording
from tests.support.payloads import T

SAMPLES = Path(__file__).parents[2] / "samples"
READINGS = [
    ("cellar/sump pump", T, {"power": -412.5, "state": "ON", "dry": False}),
    ('=kühl, "raum"', T + 0.25, {"humidity": None, "@note": "+2 ajar"}),
]
CELLS = [
    (device, time, name, cells.state(value))
    for device, time, values in READINGS
    for name, value in values.items()
]


@pytest.fixture(params=["jsonl", "csv"])
def stored(request):
    return SAMPLES / f"recording-v1.{request.param}"


@pytest.fixture
def path(stored, tmp_path):
    return tmp_path / stored.name


def write(path, readings=READINGS):
    with RecordingWriter(path) as writer:
        for reading in readings:
            writer.add(*reading)


def read(path):
    assert is_recording(path)
    return [
        (reading.device, reading.time, name, cells.state(value))
        for reading in read_recording(path)
        for name, value in reading.values.items()
    ]


def test_the_stored_layout_is_read_and_is_what_is_written(stored, path):
    write(path, READINGS[:1])
    write(path, READINGS[1:])
    assert path.read_bytes() == stored.read_bytes()
    assert read(stored) == CELLS


def test_text_stays_text_in_a_spreadsheet():
    assert ',"\'=kühl, ""raum""",\'@note,\'+2 ajar,' in (SAMPLES / "recording-v1.csv").read_text()


def test_a_kill_at_any_byte_of_a_line_costs_only_that_line(stored, path):
    whole = stored.read_bytes()
    for size in range(whole.index(b"\n"), len(whole)):
        path.write_bytes(whole[:size])
        survivors = read(path)
        assert survivors == CELLS[: len(survivors)]
        assert len(list(read_recording(path))) >= whole[:size].count(b"\n") - 1
        write(path, READINGS[:1])
        assert read(path) == survivors + CELLS[:3]


def test_zeros_left_by_a_power_cut_are_removed(stored, path):
    path.write_bytes(stored.read_bytes() + bytes(4096))
    assert read(path) == CELLS
    write(path)
    assert read(path) == CELLS * 2


def test_joined_compressed_and_resaved_recordings(stored, path):
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(stored.read_bytes() * 2))
    path.write_bytes(b"\xef\xbb\xbf" + stored.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert (read(packed), read(path)) == (CELLS * 2, CELLS)


def test_a_recording_that_a_script_or_a_spreadsheet_rewrote(stored, path):
    text = stored.read_text().replace("null", "NaN").replace(":1}", ":1.0}")
    if path.suffix == ".csv":
        with path.open("w") as file:
            rows = csv.reader(text.replace("-412.5", '"-412,5"').splitlines())
            csv.writer(file, delimiter=";", quoting=csv.QUOTE_ALL).writerows(rows)
    else:
        path.write_text(text)
    assert read(path) == CELLS


def test_damage_in_the_middle_names_the_line(stored, path):
    first, rest = stored.read_bytes().split(b"\n", 1)
    path.write_bytes(first + b"\noops\n" + rest)
    with pytest.raises(DataError, match=r"line 2 .* mend or delete"):
        read(path)


def test_another_encoding_is_refused_rather_than_garbled(stored, path):
    path.write_bytes(stored.read_text().encode("cp1252"))
    with pytest.raises(DataError, match="save the file as UTF-8"):
        read(path)


def test_a_newer_version_is_refused(stored, path):
    path.write_bytes(stored.read_bytes().replace(b":1}", b":2}").replace(b",1\n", b",2\n"))
    with pytest.raises(DataError, match="upgrade edgead"):
        read(path)


def test_another_file_is_never_appended_to(path):
    path.write_text('{"time": 1, "device": "a", "flow": 2}')
    assert not is_recording(path)
    with pytest.raises(ConfigError, match="record to a new file"):
        write(path)
    assert path.read_text().endswith("2}")


def test_a_second_writer_is_kept_out(path):
    with RecordingWriter(path), pytest.raises(ConfigError, match="already"):
        write(path)
