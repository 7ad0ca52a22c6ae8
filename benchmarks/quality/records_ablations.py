"""Records: what each part adds. A part is taken out of trained models, which are not refitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec import structs

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.records_explanations import AI4I_RULES, ai4i_splits
from benchmarks.quality.records_tables import Split, adbench_splits, part_means
from edgead.data.rows import Rows
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import SIGNALS
from edgead.model.bundle import Bundle
from edgead_export.evaluation.measures import point_measures
from edgead_export.mutations import mutate

WITHOUT = {
    "edgead": (),
    "without the limits": ("limits",),
    "also without the transformer": ("worst_cell", "mean_cell"),
    "also without the mixture's own signals": ("surprise", "relief"),
    "also without the neighbours": ("distance", "isolation"),
}
MUTANT_RATE = 0.02
RELATED = [{"city", "country"}, {"valve", "flow"}, {"x", "curve"}, {"kind", "size"}]


def tables(run: Run) -> dict[str, str]:
    figures = pd.concat(run.map(_measures, ((split,) for split in adbench_splits(run))))
    rows = []
    for name, own in figures.groupby("name", sort=False):
        means = part_means(own.drop(columns="name"), "adbench")
        rows.append([name, *means.auc, *means.ap, f"{means.swaps['all']:.1%}"])
    header = [f"{measure}, {part}" for measure in ("ROC AUC", "AP") for part in means.index]
    return {
        "records ablations": markdown(["", *header, "Swaps caught"], rows),
        "records M": _pairs_table(run),
    }


def _changed(bundle: Bundle, **parts: object) -> Bundle:
    model = replace(RecordModel.unpack(bundle.group().records), **parts)
    return Bundle((replace(bundle.group(), records=model.pack()),))


def _measures(run: Run, split: Split) -> pd.DataFrame:
    bundle = split.model(run).bundle
    whole = edgead.load(bundle)
    calibration, values = whole.model.calibration, split.test[whole.columns].to_numpy(float)
    swaps, _ = mutate(whole.schema, values[~split.labels], "swapped", np.random.default_rng(0))
    figures = []
    for name, gone in WITHOUT.items():
        weights = np.where(np.isin(SIGNALS, gone), 0, calibration.novelty.weights)
        detector = edgead.load(
            _changed(
                bundle,
                calibration=structs.replace(
                    calibration,
                    novelty=structs.replace(calibration.novelty, weights=tuple(weights.tolist())),
                    # The others' levels no longer fit, so they are compared without the limits.
                    breach_tail=None if gone else calibration.breach_tail,
                ),
            )
        )
        scores = detector.score_rows(Rows(values)).scores
        cut = np.quantile(scores[~split.labels], 1 - MUTANT_RATE)
        measures = point_measures(split.labels, scores)
        caught = (detector.score_rows(Rows(swaps)).scores > cut).mean()
        figures.append((name, measures.roc_auc, measures.average_precision, caught))
    index = [split.table] * len(figures)
    return pd.DataFrame(figures, index, ["name", "auc", "ap", "swaps"])


def _known_rules(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Four RELATED pairs, and four columns that depend on nothing."""
    city, kind, is_open = (rng.integers(count, size=rows) for count in (12, 6, 2))
    x = rng.uniform(-3, 3, rows)
    return pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(
        city=[f"city {each}" for each in city],
        country=[f"country {each // 3}" for each in city],
        valve=np.where(is_open, "open", "closed"),
        flow=is_open * rng.normal(30, 2, rows),
        x=x,
        curve=np.sin(x) + rng.normal(0, 0.05, rows),
        kind=[f"kind {each}" for each in kind],
        size=rng.normal(10 * kind, 1.5),
    )


def _pairs_table(run: Run) -> str:
    """The share of flagged rows whose first violation is a pair of a rule that they break."""
    rng = np.random.default_rng(0)
    made = _known_rules(3000, rng)
    test, truths = _known_rules(2000, rng), [RELATED[row % len(RELATED)] for row in range(2000)]
    for row, pair in enumerate(truths):
        column = rng.choice(sorted(pair))
        test.loc[row, column] = made.loc[row, column]
    made_split = Split("made", "known-rules", made, test, np.ones(len(test), bool))
    table, splits = ai4i_splits(run)
    rules = [
        [columns for name, columns in AI4I_RULES.items() if row[name]]
        for row in table.to_dict("records")
    ]
    cases = {
        "A made table, one cell swapped": [(made_split, [[pair] for pair in truths])],
        "AI4I, with labels": [(s, [rules[row] for row in s.test.index]) for s in splits],
    }
    rows = []
    for name, each in cases.items():
        right = np.hstack([_first_pairs(run, split, broken) for split, broken in each])
        rows.append([name, right.shape[1], *(f"{share:.1%}" for share in right.mean(axis=1))])
    return markdown(["", "Flagged rows", "edgead", "Without M's attention", "Without M"], rows)


def _first_pairs(run: Run, split: Split, broken: list[list[set[str]]]) -> np.ndarray:
    bundle = split.model(run).bundle
    whole = edgead.load(bundle).model.associations
    even = whole._replace(matrix=np.full_like(whole.matrix, 1 / len(whole.dependence)))
    # With one count for every pair, none is avoided and none is unseen.
    blank = even._replace(support=np.ones_like(whole.support), dependence=0 * whole.dependence)
    return np.array(
        [
            [
                any({*pair.columns} <= rule for pair in result.violations[:1] for rule in rules)
                for result, rules in zip(detector.score(split.test), broken, strict=True)
                if result.anomaly and rules
            ]
            for each in (whole, even, blank)
            if (detector := edgead.load(_changed(bundle, associations=each)))
        ]
    )
