"""The public tables, and edgead's models of them, which the record sections share."""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from sklearn.model_selection import StratifiedKFold

from benchmarks.data import DATA
from benchmarks.quality.harness import Run, Trained, markdown
from benchmarks.quality.streams import PARTS, is_held_out
from edgead.data.rows import Mask
from edgead_export import fit_records

RECORDS = DATA / "records"
PAPER_TABLES = ("kdd", "thyroid", "yeast", "breastw", "ecoli", "vertebral", "glass")
FOLDS = 5


@dataclass(frozen=True)
class Split:
    """`train` has a `label` column only where the detectors may learn from it."""

    table: str
    key: str
    train: pd.DataFrame
    test: pd.DataFrame
    labels: Mask

    def model(self, run: Run) -> Trained:
        options = {"label": "label"} if "label" in self.train else {}
        steps = {"steps": 20} if run.quick else {}
        return run.model(self.key, lambda: fit_records(self.train, **options, **steps))


def adbench_splits(run: Run) -> list[Split]:
    splits = []
    for folder in run.some(sorted((RECORDS / "adbench").iterdir())):
        train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
        labels = test.pop("label").to_numpy(bool)
        splits.append(Split(folder.name, f"adbench/{folder.name}", train, test, labels))
    return splits


def paper_splits(name: str) -> list[Split]:
    return folds(name, pd.read_csv(next((RECORDS / "paper").glob(f"{name}.csv*"))))


def folds(name: str, table: pd.DataFrame) -> list[Split]:
    splitter = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    return [
        Split(
            name,
            f"labelled-records/{name}-{fold}",
            table.iloc[train],
            table.iloc[test].drop(columns="label"),
            table.label.iloc[test].to_numpy(bool),
        )
        for fold, (train, test) in enumerate(splitter.split(table, table.label))
    ]


def part_of(table: str, collection: str) -> str:
    """Every third table of `adbench` and of `paper` was set aside before anything was tuned."""
    paths = {path.name.partition(".")[0]: path for path in (RECORDS / collection).iterdir()}
    return PARTS[is_held_out(paths[table], paths.values())]


def part_means(figures: pd.DataFrame, collection: str) -> pd.DataFrame:
    """From one row per table to one for each part, and one for all."""
    parts = figures.groupby(lambda table: part_of(table, collection)).mean()
    return pd.concat([parts[::-1], figures.mean().to_frame("all").T])


def with_means(figures: pd.DataFrame, formats: Iterable[str], collection: str) -> str:
    """A Markdown table of one row per data table, then their means. A star marks the held out."""
    formats = list(formats)
    marks = {PARTS[True]: " \\*", PARTS[False]: ""}
    rows = [
        *((name + marks[part_of(name, collection)], row) for name, row in figures.iterrows()),
        *((f"**{name}**", row) for name, row in part_means(figures, collection).iterrows()),
    ]
    return markdown(
        ["", *figures.columns],
        (
            [
                name,
                *(None if pd.isna(v) else format(v, f) for v, f in zip(row, formats, strict=True)),
            ]
            for name, row in rows
        ),
    )
