"""Records: whether explanations name the cells and the rules that were really broken."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown, timed
from benchmarks.quality.records_tables import (
    PAPER_TABLES,
    RECORDS,
    Split,
    adbench_splits,
    folds,
    paper_splits,
    part_of,
    with_means,
)
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.rows import Floats, Rows
from edgead.detect.records.encoder import EncoderSession
from edgead_export.mutations import KINDS, mutate, mutation_analysis, normal_rows, top_two_precision
from edgead_export.records.knowledge import build_associations

# Table V of Homayouni et al.: mutation scores 1 and 2, and the seconds to build M.
TABLE_V = {
    "kdd": (0.7545, 0.7381, 474.6),
    "thyroid": (0.8098, 0.7935, 166.0),
    "yeast": (0.8235, 0.8235, 47.73),
    "breastw": (0.8182, 0.8182, 23.0),
    "ecoli": (0.9, 0.9, 10.0),
    "vertebral": (1.0, 1.0, 5.76),
    "glass": (0.7143, 0.7143, 6.13),
}

AIR, PROCESS = "Air temperature [K]", "Process temperature [K]"
SPEED, TORQUE, WEAR = "Rotational speed [rpm]", "Torque [Nm]", "Tool wear [min]"
AI4I_RULES = {"HDF": {AIR, PROCESS, SPEED}, "PWF": {TORQUE, SPEED}, "OSF": {WEAR, TORQUE, "Type"}}


def tables(run: Run) -> dict[str, str]:
    blame = pd.concat(run.map(_blame, ((split,) for split in adbench_splits(run))))
    splits = ((split,) for name in run.some(PAPER_TABLES[::-1]) for split in paper_splits(name))
    mutations = pd.DataFrame(run.map(_mutation_scores, splits)[::-1])
    mutations = mutations.groupby("table", sort=False).mean()
    return {
        "records blame": _blame_table(blame),
        "records table V": with_means(
            mutations, (".2f" if "M, s" in name else ".1%" for name in mutations), "paper"
        ),
        "records AI4I": _ai4i(run),
    }


def _normal(detector: edgead.RecordDetector, table: pd.DataFrame) -> Floats:
    rng = np.random.default_rng(0)
    return normal_rows(detector.schema, table, ReadOptions(), LabelOptions(), rng)


def _blame(run: Run, split: Split) -> pd.DataFrame:
    """Each method's precision in its first two columns, on the mutants that edgead flags."""
    bundle = split.model(run).bundle
    detector, by_paper = edgead.load(bundle), edgead.load(bundle, rules="paper")
    normal = _normal(detector, split.test[~split.labels])
    training = _normal(detector, split.train)
    figures = []
    for kind in KINDS:
        mutants, pairs = mutate(detector.schema, normal, kind, np.random.default_rng(0))
        flagged = detector.score_rows(Rows(mutants)).anomalies
        rows, pairs = Rows(mutants[flagged]), pairs[flagged]
        truths = [{detector.columns[column] for column in pair} for pair in pairs]
        z_scores = np.abs(rows.values - training.mean(axis=0)) / (training.std(axis=0) + 1e-12)
        counts = np.zeros(rows.values.shape)
        for index, result in enumerate(by_paper.score_rows(rows)):
            named = Counter(column for each in result.violations for column in each.columns)
            counts[index] = [named[column] for column in detector.columns]
        methods = {
            "edgead": top_two_precision(detector.score_rows(rows), truths),
            "largest z-scores": _precision(z_scores, pairs),
            "most pairs in the paper's Eq. 4": _precision(counts, pairs),
            "chance": 2 / len(detector.columns),
        }
        figures += [(kind, name, value, len(rows)) for name, value in methods.items()]
    return pd.DataFrame(figures, columns=["kind", "method", "precision", "flagged"]).assign(
        part=part_of(split.table, "adbench")
    )


def _blame_table(blame: pd.DataFrame) -> str:
    """Pooled too, because the mean gives a table with two flagged mutants a full say."""
    rows = []
    ours = blame[blame.method == "edgead"]
    blame = pd.concat([blame, ours.assign(method="edgead, " + ours.part)])
    for method, figures in blame.dropna().groupby("method", sort=False):
        kinds = [figures[figures.kind == kind] for kind in KINDS]
        means = [float(each.precision.mean()) for each in kinds]
        pooled = [float(np.average(each.precision, weights=each.flagged)) for each in kinds]
        rows.append([method, *means, *pooled])
    header = ["", "In range", "Swapped", "In range, pooled", "Swapped, pooled"]
    return markdown(header, rows)


def _precision(blame: Floats, pairs: np.ndarray) -> float:
    ties = np.random.default_rng(0).random(blame.shape) * 1e-9
    first_two = np.argsort(-blame + ties, axis=1)[:, :2, None]
    return (first_two == pairs[:, None]).any(axis=2).mean() if len(pairs) else np.nan


def _mutation_scores(run: Run, split: Split) -> dict[str, object]:
    bundle = split.model(run).bundle
    detector = edgead.load(bundle, false_alarms="2%")
    report, by_default = (
        mutation_analysis(each, split.test[~split.labels], ReadOptions(), LabelOptions())
        for each in (detector, edgead.load(bundle))
    )
    model = detector.model
    normal = _normal(detector, split.train.query("label == 0"))
    session = EncoderSession(model.graph, model.tokenizer, model.reference)
    in_range, paper = report["in_range"], TABLE_V[split.table]
    return {
        "table": split.table,
        "Score 1": in_range["score_1"],
        "Paper's score 1": paper[0],
        "Score 2": in_range["score_2"],
        "Score 2 by Eq. 4": in_range["score_2_paper_rules"],
        "Paper's score 2": paper[1],
        "Score 1, swapped": report["swapped"]["score_1"],
        "Normal rows flagged": report["false_alarm_rate"],
        "Top-two precision": in_range["top_two_precision"],
        "Score 1, default rate": by_default["in_range"]["score_1"],
        "Flagged, default rate": by_default["false_alarm_rate"],
        "M, s": timed(lambda: build_associations(session, model.tokenizer, normal))[1],
        "Paper's M, s": paper[2],
    }


def ai4i_splits(run: Run) -> tuple[pd.DataFrame, Sequence[Split]]:
    table = pd.read_csv(RECORDS / "ai4i2020.csv")
    inputs = table[["Type", AIR, PROCESS, SPEED, TORQUE, WEAR]]
    return table, run.some(folds("ai4i", inputs.assign(label=table["Machine failure"])))


def _ai4i(run: Run) -> str:
    table, splits = ai4i_splits(run)
    cases = [(split, labelled) for labelled in (True, False) for split in splits]
    found = pd.concat(run.map(_ai4i_fold, cases)).join(table[list(AI4I_RULES)])
    rows = []
    for labelled, part in found.groupby("labelled", sort=False):
        rightly = pd.DataFrame(
            {rule: part[rule].eq(1) & part[f"names {rule}"] for rule in AI4I_RULES}
        )
        kinds = {rule: (part[rule] == 1, rightly[rule]) for rule in AI4I_RULES}
        kinds["all three"] = (part[list(AI4I_RULES)].any(axis=1), rightly.any(axis=1))
        kinds["none"] = (table["Machine failure"][part.index] == 0, None)
        for kind, (failed, right) in kinds.items():
            flagged = failed & part.flagged
            share = f"{right[flagged].mean():.1%}" if flagged.any() and right is not None else None
            training = "with labels" if labelled else "on normal rows"
            rows.append(
                [training, kind, failed.sum(), f"{flagged.sum() / failed.sum():.1%}", share]
            )
    return markdown(["Trained", "Failure", "Rows", "Flagged", "True pair in the first three"], rows)


def _ai4i_fold(run: Run, split: Split, labelled: bool) -> pd.DataFrame:
    if labelled:
        bundle = split.model(run).bundle
    else:
        normal = split.train.query("label == 0").drop(columns="label")
        bundle = (
            Split("ai4i", f"{split.key}-normal", normal, split.test, split.labels).model(run).bundle
        )
    rows = [
        {"flagged": result.anomaly}
        | {
            f"names {rule}": any(set(each.columns) <= columns for each in result.violations[:3])
            for rule, columns in AI4I_RULES.items()
        }
        for result in edgead.load(bundle, false_alarms=None if labelled else "1%").score(split.test)
    ]
    return pd.DataFrame(rows, index=split.test.index).assign(labelled=labelled)
