"""An ambiguous number is the same in a file, in a message and in `update`."""

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.align.aligner import Aligner
from edgead.data.options import ReadOptions
from edgead.data.readings import Reading
from edgead.data.rows import RowEncoder
from edgead.tables.scoring import read_rows
from tests.support.tables import streams


def schema_of(power, other):
    (group,) = streams(pd.DataFrame({"power": power * 20, "other": other * 20}))
    return group.schema


@pytest.mark.parametrize(
    ("trained", "sent", "expected"),
    [
        ((["980", "1,100"], ["0.5", "2.5"]), ("1,200", "2"), 1200),
        (([980, 1100], [0.5, 2.5]), ("1,200", "2"), 1200),
        ((["980", "1.100"], ["0,5", "2,5"]), ("1.200", "2"), 1200),
        ((["0,980", "1,100"], ["3", "4"]), ("1,200", "2"), 1.2),
        ((["0,980", "1,100"], ["3", "4"]), ("1.200", "2"), 1.2),
        (([980, 1100], [0.5, 2.5]), ("1,200", "2,5"), 1.2),  # the source's own word comes first
        (([20, 30], [0.5, 2.5]), ("1,200", 2.5), 1200),
    ],
)
def test_a_file_and_a_message_agree(trained, sent, expected, tmp_path):
    schema, values = schema_of(*trained), dict(zip(("power", "other"), sent, strict=True))
    pd.DataFrame([values] * 3).to_csv(tmp_path / "log.csv", index=False)
    (from_file,) = read_rows(tmp_path / "log.csv", schema, ReadOptions())
    (aligner := Aligner(schema)).push(Reading("a", None, values), 0.0)
    RowEncoder(schema).encode(values, row := np.empty(2))
    assert from_file.values[0, 0] == aligner.flush().values[0, 0] == row[0] == expected


def test_a_device_is_read_by_what_it_has_shown_itself_and_across_a_restart():
    schema = schema_of([980, 1100], [0.5, 2.5])
    before, after = Aligner(schema), Aligner(schema)
    before.push(Reading("a", None, {"power": "0,998", "other": 2}), 0.0)
    after.restore("a", before.snapshot("a"))
    for device in "ab":
        after.push(Reading(device, None, {"power": "1,200", "other": 2}), 1.0)
    assert after.flush().values[:, 0].tolist() == [1.2, 1200]


def test_a_file_that_nothing_settles_is_refused():
    table = {"power": ["1,200"], "other": ["2"]}
    with pytest.raises(edgead.DataError, match="--decimal"):
        list(read_rows(table, schema_of([20, 30], [3, 4]), ReadOptions()))
