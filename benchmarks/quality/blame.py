"""Whether the sensors that a data set's authors blame for an incident are those named first."""

from collections import Counter

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.peers import Standardiser
from benchmarks.quality.streams import PARTS, Stream, streams


def tables(run: Run) -> dict[str, str]:
    cases = [(stream,) for stream in run.some(streams("ASD", "SMD"))]
    incidents = pd.DataFrame(row for rows in run.map(_measure, cases) for row in rows)
    by_part = incidents.assign(family=incidents.family + ", " + incidents.part)
    means = pd.concat([incidents, by_part]).drop(columns="part").groupby("family").mean().T
    return {"blame": markdown(["", *means.columns], means.itertuples())}


def _measure(run: Run, stream: Stream) -> list[dict[str, object]]:
    test, _ = stream.test()
    detector = edgead.load(stream.model(run).bundle, explain="all", top=test.shape[1])
    results = detector.score(test)
    deviations = pd.DataFrame(abs(Standardiser(stream.train())(test)), columns=test.columns)
    measured = []
    for first, last, names in pd.read_csv(stream.folder / "causes.csv").itertuples(index=False):
        culprits = set(names.split())
        shares: Counter[str] = Counter()
        for result in results[first : last + 1]:
            shares.update({cause.column: cause.share for cause in result.causes})
        peak = results[first + int(np.nan_to_num(results.scores[first : last + 1]).argmax())]
        at_peak = Counter({cause.column: cause.share for cause in peak.causes})
        largest = Counter(deviations[first : last + 1].mean().to_dict())
        measured.append(
            {
                "family": stream.family,
                "part": PARTS[stream.is_held_out],
                "edgead, at the highest score": _share_in_top(culprits, at_peak),
                "edgead, mean of all rows": _share_in_top(culprits, shares),
                "Largest z-score": _share_in_top(culprits, largest),
                "Chance": len(culprits) / test.shape[1],
            }
        )
    return measured


def _share_in_top(culprits: set[str], blame: Counter[str]) -> float:
    return sum(name in culprits for name, _ in blame.most_common(len(culprits))) / len(culprits)
