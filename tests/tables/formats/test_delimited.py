import csv
import gzip
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edgead.data.errors import DataError
from edgead.tables.formats import delimited, text
from tests.support.tables import (
    HEADER,
    contents,
    csv_text,
    decoded,
    expected,
    pump_rows,
    records,
    streams,
)

ROWS = pump_rows()
CLEAN = csv_text(ROWS)
NAMES, BODY = CLEAN.split("\n", 1)


def with_flow(spell, **dialect):
    return csv_text([[time, spell(flow), *rest] for time, flow, *rest in ROWS], **dialect)


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": csv_text(ROWS, delimiter=";"),
    "tabs": csv_text(ROWS, delimiter="\t"),
    "bars": csv_text(ROWS, delimiter="|"),
    "quoted": csv_text(ROWS, quoting=csv.QUOTE_ALL),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n  \n", 3) + ",,,\n",
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "separator after data only": NAMES + "\n" + BODY.replace("\n", ",\n"),
    "title": "Pump 3, March\n\n" + CLEAN,
    "padded details": "Site,North,,\nExported,2026-04-01,,\n" + CLEAN,
    "banner": ",P1,P1,P2\n" + CLEAN,
    "units": f"{NAMES}\n,l/s,,1/min\n{BODY}",
    "two files joined": CLEAN.replace("\n2026-03-13 01", f"\n{NAMES}\n2026-03-13 01"),
    "row names": NAMES + "\n" + "".join(f'"{i}",{x}\n' for i, x in enumerate(BODY.splitlines())),
    "newest first": csv_text(ROWS[::-1]),
    "other case": CLEAN.replace("OPEN", "open", 2),
    "decimal commas": with_flow(lambda x: str(x).replace(".", ","), delimiter=";"),
    "quoted decimal commas": with_flow(lambda x: str(x).replace(".", ",")),
    "thousands commas": with_flow(lambda x: f"{x:,}"),
    "thousands points": with_flow(lambda x: f"{x:_}".replace(".", ",").replace("_", ".")),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture(params=["csv", "duckdb"])
def splitter(request, monkeypatch):
    """Small files go through the small blocks and the fast splitter of large ones."""
    if request.param == "duckdb":
        monkeypatch.setattr(delimited, "_WORTH_DUCKDB", 0)
        monkeypatch.setattr(text, "BLOCK_CHARS", 400)


@pytest.mark.usefixtures("splitter")
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(saved, form):
    path = saved(SAVED_AS[form], "key=1/log[1]*.csv")
    assert contents(path) == expected(ROWS)
    assert list(streams(path)[0].schema.names) == HEADER[1:]


@pytest.mark.usefixtures("splitter")
def test_cells_that_sniffers_misread(saved):
    rows = [["#1" if i % 2 else "a,\n=b", "F", i % 5] for i in range(600)]
    rows += [["NA", "?", "null"], ["#1", "F", 1.5]]
    read = decoded(*records(saved(csv_text(rows, ["bay", "sex", "amount"]))))
    assert len(read) == 602
    assert read[-4:] == [["a, =b", "F", 3], ["#1", "F", 4], [None] * 3, ["#1", "F", 1.5]]


@pytest.mark.usefixtures("splitter")
def test_device_names_keep_their_spelling(saved):
    rows = [[device, i % 5] for i in range(100) for device in ("7", "007", "7.0")]
    (group,) = streams(saved(csv_text(rows, ["device", "level"])))
    assert [series.devices for series in group.series] == ["7", "007", "7.0"]


@pytest.mark.usefixtures("splitter")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2026-03-20 00:00:00,1", "line 32 .* has 2 cells where the header has 4"),
        ("2026-03-20 00:00:00,1,5,OPEN,3", "line 32 .* has 5 cells"),
        ('2026-03-20 00:00:00,1,"OPEN,3', "line 32 .* unclosed quote"),
        ("Total,5,,7", "row 31 .* 'Total' .* not a time"),
        ("2026-03-20 00:00:00,ERR,OPEN,3", "'flow' holds numbers, but also 'ERR'.*--missing"),
    ],
)
def test_a_bad_line_is_named(saved, line, message):
    with pytest.raises(DataError, match=message):
        streams(saved(f"{CLEAN}{line}\n{BODY}"))


def test_a_torn_last_line_keeps_only_its_whole_cells(saved, caplog):
    last = contents(saved(CLEAN + "2026-03-20 00:00:00,12.5,OP"))[-1]
    assert last[1:] == [12.5, None, None]
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        (NAMES + "\n", "no rows of data"),
        (BODY, "has no header"),
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
        ("\xb0C,b\n1,2\n".encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cut short or damaged"),
        ('a,b\n"1,234",1\n"2,345",2\n', "--decimal"),
        (",".join(f"c{i}" for i in range(2001)) + "\n", "the limit is 2,000"),
        ("x" * (2 << 20), "not a table"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_is_refused_with_its_cause(saved, content, message):
    with pytest.raises(DataError, match=message):
        streams(saved(content))


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("a;b\n1,234;7\n", {"decimal": "comma"}, [[1.234, 7]]),
        ("a;b\n1,234;7\n", {"decimal": "point"}, [[1234, 7]]),
        ("a;b\n1,234;7,5\n", {}, [[1.234, 7.5]]),
        ("a;b\n1.234;7,5\n", {}, [[1234, 7.5]]),
        ('a,b\n"1,234",7.5\n', {}, [[1234, 7.5]]),
        ("  a    b\n  7  200\n 12  300\n", {}, [[7, 200], [12, 300]]),
        ("a\n1,5\n2\n3,25\n", {}, [[1.5], [2], [3.25]]),
        ('a\n1.5\n""\n\n2\n', {}, [[1.5], [None], [2]]),
        ("0,1\n2.5,3\nERR,ERR\n", {"missing": "ERR"}, [[2.5, 3], [None, None]]),
        ("\xb0C,b\n4,2\n".encode("cp1252"), {"encoding": "cp1252"}, [[4, 2]]),
    ],
)
def test_small_tables(saved, content, options, rows):
    assert contents(saved(content), **options) == rows


def test_a_large_file_takes_the_fast_path_to_the_same_rows(saved, monkeypatch):
    rows = pump_rows(9000, timedelta(seconds=1))
    split = delimited.Delimited._split

    def head_only(self, block, *rest, **options):
        assert len(block) < 50_000
        return split(self, block, *rest, **options)

    monkeypatch.setattr(delimited.Delimited, "_split", head_only)
    assert contents(saved(csv_text(rows))) == expected(rows)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from([*'\n\n\n,,,;;" 01.-a\0{', "time", "1/2/2026", "9:30", "1,234"])))
def test_any_text_gives_rows_or_a_typed_error(saved, pieces):
    with suppress(DataError):
        assert all(len(rows) for group in streams(saved("".join(pieces))) for rows in group.series)


def outcome(path):
    try:
        return [(g.schema, [decoded(g.schema, r) for r in g.series]) for g in streams(path)]
    except DataError as error:
        return str(error)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=60)
@given(st.integers(0, 99), st.sampled_from([*',;" \n\t.-e#?\0\xa0', '""', ",,,\n", "NA", "inf"]))
def test_both_splitters_agree_on_a_damaged_file(saved, monkeypatch, place, damage):
    whole = csv_text(pump_rows(12))
    path = saved(whole[: -place - 1] + damage + whole[-place - 1 :])
    with monkeypatch.context() as patch:
        patch.setattr(delimited, "HEAD_ROWS", 6)
        by_csv = outcome(path)
        patch.setattr(delimited, "_WORTH_DUCKDB", 0)
        assert outcome(path) == by_csv
