"""Made tables with known rules, in whose test rows one cell of a rule comes from another row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.quality.records_tables import Split

TRAINING_ROWS, TEST_ROWS, FAULTS = 3000, 3000, 1000


class Made(NamedTuple):
    split: Split
    broken: list[list[set[str]]]
    """For each test row, the columns of each rule that it breaks."""


def _pairs(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    city, kind, is_open = (rng.integers(count, size=rows) for count in (12, 6, 2))
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(
        city=[f"city {each}" for each in city],
        country=[f"country {each // 3}" for each in city],
        valve=np.where(is_open, "open", "closed"),
        flow=is_open * rng.normal(30, 2, rows),
        kind=[f"kind {each}" for each in kind],
        size=rng.normal(10 * kind, 1.5),
    )


def _curves(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table, noise = _inputs(rows, rng), rng.normal(0, 0.02, (4, rows))
    return table.assign(
        wave=np.sin(4 * table.a) + 2 * noise[0],
        bowl=table.b**2 + noise[1],
        step=np.tanh(5 * table.c) + 2 * noise[2],
        fold=table.d.abs() + noise[3],
    )


def _many_columns(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    table, noise = _inputs(rows, rng), rng.normal(0, 0.02, (2, rows))
    return table.assign(
        total=table.a * table.b + table.c * table.d + noise[0],
        radius=np.hypot(table.e, table.f) + noise[1],
    )


def _categories(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    slopes, offsets, gains = np.random.default_rng(0).normal(size=(3, 30))
    table, noise = _inputs(rows, rng), rng.normal(0, 0.05, (2, rows))
    model, site = rng.integers(30, size=rows), rng.integers(20, size=rows)
    return table[["a", "b", "c"]].assign(
        model=[f"model {each}" for each in model],
        output=slopes[model] * table.a + offsets[model] + noise[0],
        site=[f"site {each}" for each in site],
        load=gains[site] * table.b + noise[1],
    )


def _inputs(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame(rng.uniform(-1, 1, (rows, 6)), columns=list("abcdef"))


TABLES: dict[str, tuple[Callable[[int, np.random.Generator], pd.DataFrame], list[str]]] = {
    "plain pairs": (_pairs, ["city country", "valve flow", "kind size"]),
    "curves": (_curves, ["a wave", "b bowl", "c step", "d fold"]),
    "many columns": (_many_columns, ["a b c d total", "e f radius"]),
    "a line for each category": (_categories, ["model a output", "site b load"]),
}


def made_tables() -> list[Made]:
    found = []
    for name, (make, rules) in TABLES.items():
        rng = np.random.default_rng(1)
        train, test = make(TRAINING_ROWS, rng), make(TEST_ROWS, rng)
        broken: list[list[set[str]]] = [[] for _ in range(TEST_ROWS)]
        for row in range(FAULTS):
            column = rng.choice(rule := rules[row % len(rules)].split())
            others = train[column][train[column] != test.loc[row, column]]
            test.loc[row, column], broken[row] = others.iloc[rng.integers(len(others))], [{*rule}]
        labels = np.arange(TEST_ROWS) < FAULTS
        found.append(Made(Split(name, f"made/{name}", train, test, labels), broken))
    return found
