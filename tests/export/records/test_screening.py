"""Faults among the training rows are left out, and rare but honest rows are not."""

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead_export import fit_records
from edgead_export.records.screening import find_faults
from edgead_export.records.spans import fit_spans
from tests.support.records import orders, station
from tests.support.tables import records

ROWS = 2000


def parts(seed):
    rng = np.random.default_rng(seed)
    size, city, (a, b) = (
        rng.lognormal(2, 0.3, ROWS),
        rng.integers(12, size=ROWS),
        rng.normal(50, 10, (2, ROWS)),
    )
    return pd.DataFrame(
        {
            **{name: size * rng.normal(1, 0.02, ROWS) for name in "xyz"},
            "weight": size**3 * rng.normal(1, 0.05, ROWS),
            "alone": rng.lognormal(3, 0.3, ROWS),
            "a": a,
            "b": b,
            "mix": a + 2 * b + rng.normal(size=ROWS),
            "city": [f"city {each}" for each in city],
            "country": [f"country {each // 3}" for each in city],
        }
    )


def found_in(table):
    schema, rows = records(table)
    spans = fit_spans(schema, rows.values)
    return find_faults(schema, spans, spans.of(rows.values), np.random.default_rng(0))


FAULTS = {
    "slipped decimals": (parts, lambda t: {"weight": t.weight * 10}),
    "slips in a column by itself": (parts, lambda t: {"alone": t.alone * 10}),
    "zeros for unknown sizes": (parts, lambda t: dict.fromkeys("xyz", 0.0)),
    "zeros in a column by itself": (parts, lambda t: {"alone": 0.0}),
    "one error value": (parts, lambda t: {"a": 777.0}),
    "an error value within range": (parts, lambda t: {"weight": 999.0}),
    "a rule of three columns": (parts, lambda t: {"mix": t.mix + 15}),
    "the wrong country": (
        parts,
        lambda t: {"country": t.country.map(lambda c: f"country {(int(c[-1]) + 1) % 4}")},
    ),
    "wrong signs": (orders, lambda t: {"tip": -t.tip}),
    "wrong prices": (orders, lambda t: {"price": t.price * 3}),
    "unset clocks": (orders, lambda t: {"ordered": pd.Timestamp(0)}),
    "shipped before ordered": (orders, lambda t: {"shipped": t.ordered - pd.Timedelta(days=30)}),
}


@pytest.mark.parametrize("share", [0.01, 0.045])
@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_found_also_when_they_repeat(name, share):
    make, fault = FAULTS[name]
    table = parts(seed=0) if make is parts else orders(ROWS, seed=0)
    is_faulty = np.random.default_rng(1).random(ROWS) < share
    found = found_in(table.mask(pd.Series(is_faulty), table.assign(**fault(table)), axis=0))
    assert found[is_faulty].mean() > 0.85
    assert found[~is_faulty].mean() < 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.normal(size=shape),
        lambda rng, shape: rng.lognormal(0, 1.5, shape),
        lambda rng, shape: rng.standard_t(3, shape),
        lambda rng, shape: rng.poisson(2, shape),
        lambda rng, shape: rng.lognormal(5, 1, shape) * (rng.random(shape) < 0.03),
        lambda rng, shape: rng.normal(0, 2, shape).round(1).round(rng.integers(2)),
    ],
)
def test_long_tails_counts_and_mostly_zero_columns_hold_no_faults(draw, seed):
    values = draw(np.random.default_rng(seed), (ROWS, 3))
    assert found_in(pd.DataFrame(values, columns=list("abc"))).mean() < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_noise_on_values_next_to_zero_breaks_no_ratio(seed):
    assert found_in(station(600, seed)[["x", "y", "kind"]]).sum() <= 1


@pytest.mark.parametrize("seed", range(6))
def test_a_price_list_holds_no_faults(seed):
    rng = np.random.default_rng(seed)
    product, count = rng.integers(12, size=ROWS), rng.integers(1, 10, ROWS)
    price = np.exp(rng.uniform(1, 5, 12)).round(2)[product]
    names = [f"product {each}" for each in product]
    table = pd.DataFrame({"product": names, "price": price, "count": count, "total": price * count})
    assert not found_in(table).any()


def test_faults_of_one_kind_do_not_hide_another():
    table = parts(seed=0)
    table.loc[:39, ["x", "y", "z"]] = 0
    table.loc[40:69, "weight"] /= 10
    table.loc[70:99, "mix"] = 99.9
    found = found_in(table)
    assert found[:100].mean() > 0.95
    assert found[100:].mean() < 0.005


def test_a_category_of_one_row_is_no_fault_and_excuses_none():
    table = parts(seed=0).assign(note="")
    table.loc[:9, "note"] = [f"note {each}" for each in "abcdefghij"]
    table.loc[:2, "weight"] *= 10
    assert np.flatnonzero(found_in(table)).tolist() == [0, 1, 2]


def test_a_value_that_is_often_rounded_to_is_no_error_value():
    table = parts(seed=0)
    table.loc[(table.a - 50).abs() < 0.4, "a"] = 50.0
    assert not found_in(table).any()


@pytest.mark.parametrize("share", [0.02, 0.07])
def test_a_rare_pair_of_states_may_have_numbers_of_its_own(share):
    rng = np.random.default_rng(0)
    mode = rng.choice(3, ROWS, p=[(1 - share) / 2, (1 - share) / 2, share])
    usual = np.array([[0, 2, 0, 0.2], [31, 4, 12, 2.5], [0, 5.8, 7, 5.6]])
    table = pd.DataFrame(rng.normal(usual[mode], 0.05), columns=list("abcd"))
    table = table.assign(
        pump=np.where(mode, "on", "off"), valve=np.where(mode == 1, "open", "shut")
    )
    assert not found_in(table)[mode == 2].any()


def test_a_rare_category_may_have_numbers_of_its_own():
    table = parts(seed=0)
    table.loc[:59, "city"] = "port"
    table.loc[:59, "alone"] *= 30
    assert not found_in(table)[:60].any()


def test_rows_that_differ_in_their_sound_cells_too_are_a_kind_apart():
    table = pd.DataFrame(np.random.default_rng(0).normal(20, 1, (ROWS, 4)), columns=list("abcd"))
    table[:60] += [-20, 1.5, -1.5, 0]
    assert found_in(table)[:60].mean() < 0.2


def test_repeated_faults_are_flagged_and_blamed_unless_all_is_said_to_be_normal(caplog):
    table = parts(seed=0)
    table.loc[:79, ["x", "y", "z"]] = 0
    with caplog.at_level("INFO", "edgead_export"):
        results = edgead.load(fit_records(table, steps=30)).score(table)
    assert "--all-normal" in caplog.text
    assert results.anomalies[:80].all()
    assert results.anomalies[80:].mean() < 0.01
    assert all({each.column for each in r.causes[:3]} == set("xyz") for r in results[:80])
    trusting = edgead.load(fit_records(table, steps=30, all_normal=True))
    assert trusting.score(table).anomalies[:80].mean() < 0.2
