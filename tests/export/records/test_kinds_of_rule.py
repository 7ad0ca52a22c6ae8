"""What tables really hold: dates, signs, bounds, rates, and categories with their own numbers."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.data.rows import ColumnEncoder
from edgead_export import fit_records
from tests.support.records import PRICES, PRODUCTS, orders
from tests.support.tables import records

ORDER = {
    "ordered": "2025-03-14",
    "shipped": "2025-03-17",
    "product": PRODUCTS[50],
    "price": PRICES[50],
    "km": 20,
    "hours": 0.4,
    "tip": 55,
    "percent": 50,
}


@pytest.fixture(scope="module")
def detector():
    return edgead.load(fit_records(orders(3000, seed=0), steps=100))


@pytest.mark.parametrize("year", [2020, 2025, 2030])
def test_orders_of_other_years_are_as_quiet_as_asked(detector, year):
    assert detector.score(orders(3000, seed=1, year=year)).anomalies.mean() < 0.01


@pytest.mark.parametrize(
    ("column", "value", "said"),
    [
        ("shipped", "2024-08-26", "shipped is 2024-08-26, expected 2025-03-15 to 2025-03-19"),
        ("shipped", "2025-03-13", "shipped=2025-03-13 does not go with ordered=2025-03-14"),
        ("shipped", "2025-03-24", "shipped is 2025-03-24"),
        ("shipped", "soon", "shipped is missing"),
        ("ordered", "1970-01-01", "ordered is 1970-01-01"),
        ("ordered", "2205-03-14", "ordered is 2205-03-14"),
        ("tip", -20, "tip is -20"),
        ("percent", 105, "percent is 105, expected 0 to 100"),
    ],
)
def test_a_wrong_cell_is_flagged_and_named(detector, column, value, said):
    assert not detector.score_one(ORDER).anomaly
    result = detector.score_one({**ORDER, column: value})
    assert result.anomaly
    assert result.causes[0].column == column
    assert said in result.summary


@pytest.mark.parametrize("factor", [3, 0.5])
def test_each_product_has_its_own_price(detector, factor):
    table = orders(200, seed=2)
    results = detector.score(table.assign(price=table.price * factor))
    assert results.anomalies.mean() > 0.95
    result = detector.score_one({**ORDER, "price": PRICES[50] * factor})
    low, high = next(each.expected for each in result.causes if each.column == "price")
    assert 0.9 * PRICES[50] < low < PRICES[50] < high < 1.1 * PRICES[50]
    assert set(result.violations[0].columns) == {"price", "product"}


def test_a_rate_is_kept_over_short_and_long_distances(detector):
    table = orders(200, seed=2)
    results = detector.score(table.assign(hours=table.km / 150))
    assert results.anomalies.all()
    assert np.mean([set(each.violations[0].columns) == {"km", "hours"} for each in results]) > 0.9


def test_a_date_is_the_same_however_it_comes(detector):
    forms = (pd.Timestamp, np.datetime64, lambda text: f"{text}T01:00+01:00")
    rows = [{**ORDER, **{c: form(ORDER[c]) for c in ("ordered", "shipped")}} for form in forms]
    scores = [detector.score_one(row).score for row in rows]
    scores += [detector.score(pd.DataFrame([row])).scores[0] for row in rows]
    assert scores == pytest.approx([detector.score_one(ORDER).score] * 6)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"])
def test_a_scored_table_has_its_own_order_of_day_and_month(detector, form):
    table = orders(200, seed=3)
    spelled = {c: pd.to_datetime(table[c]).dt.strftime(form) for c in ("ordered", "shipped")}
    assert detector.score(table.assign(**spelled)).scores == pytest.approx(
        detector.score(table).scores
    )


def test_scored_dates_of_unclear_order_are_refused(detector):
    table = pd.DataFrame([ORDER | {"ordered": "07/11/2025", "shipped": "10/11/2025"}])
    with pytest.raises(edgead.DataError, match="--dates dmy"):
        detector.score(table)
    assert not detector.score(table, dates="dmy").anomalies[0]


@pytest.mark.parametrize(
    ("days", "options", "order"),
    [((3, 25), {}, "dmy"), ((3, 9), {}, None), ((3, 9), {"dates": "mdy"}, "mdy")],
)
def test_the_order_of_day_and_month_is_never_guessed(days, options, order):
    table = {"sent": [f"{day:02}/04/2025" for day in days] * 5, "x": np.arange(10.0) ** 2}
    sent = records(table, **options)[0].columns[0]
    assert sent.dates == order
    assert ("--dates" in sent.reason) == (order is None)


def test_a_rows_own_time_is_checked_but_need_not_be_there():
    table = orders(300, seed=0)[["ordered", "km", "hours"]].rename(columns={"ordered": "time"})
    detector, row = edgead.load(fit_records(table, steps=10)), {"km": 20, "hours": 0.4}
    assert not detector.score_one(row).anomaly
    assert not detector.score([row]).anomalies.any()
    (result,) = detector.score([{"time": "1970-01-01", **row}])
    assert (result.causes[0].column, result.time.year) == ("time", 1970)


@pytest.mark.parametrize(
    "written",
    [
        lambda seconds: timedelta(seconds=seconds),
        lambda seconds: f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
        lambda seconds: str(pd.Timedelta(seconds=seconds)),
    ],
)
def test_durations_are_read_as_seconds(written):
    seconds = np.random.default_rng(0).integers(60, 200_000, 50).tolist()
    schema, rows = records({"took": np.array(list(map(written, seconds)), object)})
    assert rows.values[:, 0].tolist() == seconds
    assert ColumnEncoder(schema.inputs[0]).encode("1:30") == 5400


def test_a_cell_beyond_its_own_bound_is_blamed_first():
    table = orders(1500, seed=0).assign(count=np.arange(1500) % 9 + 1)
    table["total"] = table.price * table["count"]
    results = edgead.load(fit_records(table, steps=60)).score(table[:30].assign(total=-5.0))
    assert {result.causes[0].column for result in results} == {"total"}
