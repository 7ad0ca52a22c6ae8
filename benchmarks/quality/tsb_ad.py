"""Series of TSB-AD by its own protocol and measure, beside the figures that it publishes."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import edgead
from benchmarks.data import DATA
from benchmarks.quality.harness import Run, Trained, markdown
from benchmarks.quality.streams import PARTS, is_held_out, trained
from edgead.data.rows import Mask

FOLDER = DATA / "tsb-ad"
KINDS = {"M": "Multivariate", "U": "Univariate"}


@dataclass(frozen=True)
class Series:
    path: Path
    family: str
    is_held_out: bool

    def test(self) -> tuple[pd.DataFrame, Mask]:
        """The whole file, the rows that train included."""
        table = pd.read_csv(self.path)
        labels = table.pop(table.columns[-1]).to_numpy(bool)
        return table, labels

    def train(self) -> pd.DataFrame:
        return self.test()[0][: int(re.findall(r"_tr_(\d+)", self.path.name)[0])]

    def model(self, run: Run) -> Trained:
        return trained(run, f"tsb-ad/{self.path.stem}", self.train())


def all_series() -> list[Series]:
    found = []
    for part, files in pd.read_csv(FOLDER / "published.csv").groupby("part").file:
        paths = [FOLDER / f"{name}.gz" for name in files]
        found += [Series(path, KINDS[part], is_held_out(path, paths)) for path in paths]
    return found


def tables(run: Run) -> dict[str, str]:
    series = run.some(all_series())
    table = pd.read_csv(FOLDER / "published.csv", index_col="file").drop(columns="part")
    table = table.loc[[each.path.stem for each in series]]
    table["edgead"] = run.map(_measure, [(each,) for each in series])
    rows = []
    for family in dict.fromkeys(each.family for each in series):
        for part in ("all", *PARTS.values()):
            chosen = [s.family == family and part in ("all", PARTS[s.is_held_out]) for s in series]
            if any(chosen):
                rows.append([family, part, sum(chosen), *_figures(table[chosen].mean().dropna())])
    header = ["", "Part", "Series", "edgead", "Rank", "TSPulse, fine-tuned", "Best published"]
    return {"tsb-ad": markdown(header, rows)}


def _figures(means: pd.Series) -> list[object]:
    ours, others = means["edgead"], means.drop("edgead")
    rank = f"{1 + (others > ours).sum()} of {len(means)}"
    pulse = others.filter(like="TSPulse FT").max()
    return [ours, rank, pulse, f"{others.max():.3f} ({others.idxmax()})"]


def _measure(run: Run, series: Series) -> float:
    # Installed by hand, as docs/quality.md says: the package pins an old torch.
    from TSB_AD.evaluation.basic_metrics import generate_curve
    from TSB_AD.utils.slidingWindows import find_length_rank

    table, labels = series.test()
    scores = edgead.load(series.model(run).bundle, explain="none").score(table).scores
    window = find_length_rank(table.iloc[:, :1].to_numpy(float), rank=1)
    return float(generate_curve(labels.astype(int), np.nan_to_num(scores), window)[-1])
