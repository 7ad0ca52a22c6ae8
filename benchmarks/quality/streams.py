"""The public streams, with their labels kept apart from what a detector may see."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import edgead_export
from benchmarks.data import DATA
from benchmarks.quality.harness import Run, Trained
from edgead.data.errors import ConfigError
from edgead.data.rows import Mask

FAMILIES = ("ASD", "SMD", "BATADAL", "GECCO", "NAB")
PARTS = {False: "tuned on", True: "held out"}
QUICK_STEPS = 10


@dataclass(frozen=True)
class Stream:
    """One series with a fixed split."""

    folder: Path

    @property
    def family(self) -> str:
        return self.folder.parent.name.upper()

    @property
    def key(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def is_held_out(self) -> bool:
        return is_held_out(self.folder, self.folder.parent.glob("*/"))

    def train(self) -> pd.DataFrame:
        """Without labels, even where the file has some."""
        return pd.read_csv(self.folder / "train.csv.gz").drop(columns="label", errors="ignore")

    def test(self) -> tuple[pd.DataFrame, Mask]:
        table = pd.read_csv(self.folder / "test.csv.gz")
        labels = table.pop("label").to_numpy(bool)
        return table, labels

    def model(self, run: Run) -> Trained:
        """edgead with its defaults."""
        return trained(run, self.key, self.train())


def is_held_out(item: Path, among: Iterable[Path]) -> bool:
    """Every third item of a set, by name, was set aside before any parameter was chosen."""
    return sorted(among).index(item) % 3 == 2


def data_files(family: str, pattern: str) -> list[Path]:
    folder = DATA / "streams" / family.lower()
    if found := sorted(folder.glob(pattern)):
        return found
    raise ConfigError(f"{folder} holds no {pattern}; set EDGEAD_DATA to the data sets' folder")


def streams(*families: str) -> list[Stream]:
    files = (data_files(family, "*/test.csv.gz") for family in families)
    return [Stream(path.parent) for paths in files for path in paths]


def trained(run: Run, key: str, table: object, **options: Any) -> Trained:
    if run.quick:
        options["steps"] = QUICK_STEPS
    return run.model(key, lambda: edgead_export.fit_stream(table, **options))
