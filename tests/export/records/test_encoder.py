"""The transformer carries rules that a mixture cannot: curved ones, and those of many columns."""

import numpy as np
import pandas as pd
import pytest
import torch

import edgead
from edgead_export import fit_records
from edgead_export.records.encoder import Transformer
from edgead_export.records.settings import RecordSettings
from edgead_export.records.vocabulary import fit_tokenizer
from edgead_export.training import seeded
from tests.support.records import station
from tests.support.tables import records


def curved(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.uniform(-1, 1, (rows, 7)), columns=list("abcdefg"))
    noise = rng.normal(0, 0.02, (2, rows))
    return table.assign(
        wave=np.sin(4 * table.a) + noise[0], total=table.b * table.c + table.d * table.e + noise[1]
    )


@pytest.fixture(scope="module")
def detector():
    return edgead.load(fit_records(curved(2000, seed=0)))


def test_sound_rows_are_as_quiet_as_asked(detector):
    assert detector.score(curved(3000, seed=1)).anomalies.mean() < 0.012


@pytest.mark.parametrize("column", ["wave", "total"])
def test_a_value_off_its_rule_is_flagged_and_told_where_it_belongs(detector, column):
    table = curved(300, seed=2)
    truths = table[column]
    results = detector.score(table.assign(**{column: truths - 0.8 * np.sign(truths)}))
    assert results.anomalies.mean() > 0.8
    ranges = np.array(
        [
            (*cause.expected, truth)
            for result, truth in zip(results, truths, strict=True)
            for cause in result.causes
            if cause.column == column
        ]
    )
    lows, highs, truths = ranges.T
    assert len(ranges) > 200
    assert ((lows <= truths) & (truths <= highs)).mean() > 0.9
    assert np.median(highs - lows) < 0.4


def test_a_column_attends_most_to_those_that_settle_it(detector):
    rows = curved(100, seed=3).to_numpy()
    attention = np.mean([detector.view_of(row)["attention"][1:, 1:].copy() for row in rows], axis=0)
    table = pd.DataFrame(attention, detector.columns, detector.columns)
    assert table.loc["wave"].idxmax() == "a"
    assert set(table.loc["total"].nlargest(4).index) == set("bcde")


@pytest.mark.parametrize("size", [{}, {"layers": 2, "heads": 4}])
def test_a_cells_prediction_reads_the_other_cells_and_not_itself(size):
    schema, rows = records(station(50, seed=0))
    tokenizer = fit_tokenizer(schema, rows.values, rows.values)
    with seeded(0):
        transformer = Transformer(tokenizer, RecordSettings(**size)).eval()
    pair, column = rows.values[[0, 0]], schema.position("y")
    pair[1, column] += 50
    tokens, numbers = map(torch.from_numpy, tokenizer.encode(pair))
    before, after = transformer(tokens, numbers[:, :, None]).hidden[:, 1:]
    moved = (before - after).abs().amax(dim=1) > 1e-5
    assert moved.tolist() == [each != column for each in range(len(moved))]
