"""The Python half of check-other-cpus.

compare_scores.py FOLDER train              trains both kinds of model, and scores with them here
compare_scores.py FOLDER NAME PYTHON...     scores with that Python command, and compares
"""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from edgead_export.simulation import SCENARIOS, WEEK, simulate

KINDS = ("stream", "records")
TOLERANCE = 0.02
LEAST_AGREEMENT = 0.999


def edgead(python: list[str], *arguments: object) -> None:
    subprocess.run([*python, "-m", "edgead", *map(str, arguments)], check=True)


def score(folder: Path, name: str, python: list[str]) -> None:
    for kind in KINDS:
        output = folder / f"{kind}-{name}.jsonl"
        edgead(python, "score", folder / f"{kind}.edgead", folder / "faults.csv", "-o", output)


def train(folder: Path) -> None:
    normal = simulate(WEEK).write(folder / "normal.csv")
    # Faults drive activations to their extremes, which is where kernels saturate.
    simulate(WEEK, seed=1, scenarios=list(SCENARIOS)).write(folder / "faults.csv")
    for kind in KINDS:
        edgead([sys.executable], "train", kind, normal, "-o", folder / f"{kind}.edgead")
    score(folder, "here", [sys.executable])


def agrees(folder: Path, kind: str, name: str) -> bool:
    here, there = (
        [json.loads(line) for line in (folder / f"{kind}-{each}.jsonl").read_text().splitlines()]
        for each in ("here", name)
    )
    expected, found = (np.array([row["score"] for row in rows], float) for rows in (here, there))
    error = np.abs(found - expected) / np.maximum(1, expected)
    agreement = np.mean((error <= TOLERANCE) | (np.isnan(expected) & np.isnan(found)))
    blamed = [
        ours["causes"][0]["column"] == theirs["causes"][0]["column"]
        for ours, theirs in zip(here, there, strict=True)
        if ours["causes"] and theirs["causes"]
    ]
    print(
        f"{name}, {kind}: {agreement:.3%} of {len(here):,} scores within tolerance, largest error "
        f"{np.nanmax(error):.4f}; same first cause in {sum(blamed)} of {len(blamed)} anomalies"
    )
    return bool(agreement >= LEAST_AGREEMENT and blamed)


def main(folder: Path, name: str, *python: str) -> int:
    if name == "train":
        train(folder)
        return 0
    score(folder, name, list(python))
    verdicts = [agrees(folder, kind, name) for kind in KINDS]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
