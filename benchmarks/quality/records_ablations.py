"""Records: what each part adds. A part is taken out of trained models, which are not refitted."""

from dataclasses import replace

import numpy as np
import pandas as pd
from msgspec import structs

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.records_explanations import AI4I_RULES, ai4i_splits
from benchmarks.quality.records_made import made_tables
from benchmarks.quality.records_tables import Split, adbench_splits, part_means
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.rows import Floats, Rows
from edgead.detect.records.model import RecordModel
from edgead.detect.records.scoring import SIGNALS
from edgead.model.bundle import Bundle
from edgead.tables.scoring import read_rows
from edgead_export.evaluation.measures import point_measures
from edgead_export.mutations import mutate

WITHOUT = {
    "edgead": None,
    "novelty alone, without the limits": (),
    "that without the encoder": ("worst_cell", "mean_cell", "misfit"),
    "that without the mixture's likelihood": ("surprise",),
    "that without the neighbours": ("distance", "isolation"),
}
FALSE_ALARMS = 0.01


def tables(run: Run) -> dict[str, str]:
    real = pd.concat(run.map(_measures, ((split,) for split in adbench_splits(run))))
    made = pd.concat(run.map(_measures, ((each.split,) for each in run.some(made_tables()))))
    rows = []
    for name, own in real.groupby("name", sort=False):
        means = part_means(own.drop(columns="name"), "adbench")
        rows.append([name, *means.auc, *means.ap, f"{means.swaps['all']:.1%}"])
    header = [f"{measure}, {part}" for measure in ("ROC AUC", "AP") for part in means.index]
    caught = made.reset_index().pivot_table("recall", "name", "index", sort=False)
    return {
        "records ablations": markdown(["", *header, "Swaps caught"], rows),
        "records made rules": markdown(
            ["", *caught], ([name, *map("{:.1%}".format, row)] for name, row in caught.iterrows())
        ),
        "records M": _pairs_table(run),
    }


def _changed(bundle: Bundle, **parts: object) -> Bundle:
    model = replace(RecordModel.unpack(bundle.group().records), **parts)
    return Bundle((replace(bundle.group(), records=model.pack()),))


def _measures(run: Run, split: Split) -> pd.DataFrame:
    bundle = split.model(run).bundle
    whole = edgead.load(bundle)
    parts = read_rows(split.test, whole.schema, ReadOptions(), LabelOptions())
    calibration, values = whole.model.calibration, np.vstack([part.values for part in parts])
    swaps, _ = mutate(whole.schema, values[~split.labels], "swapped", np.random.default_rng(0))

    def scores(rows: Floats, gone: tuple[str, ...] | None) -> Floats:
        model = bundle
        if gone is not None:  # the limits' level would not fit a novelty that lacks a part
            weights = np.where(np.isin(SIGNALS, gone), 0, calibration.novelty.weights)
            novelty = structs.replace(calibration.novelty, weights=tuple(weights.tolist()))
            changed = structs.replace(calibration, novelty=novelty, breach_tail=None)
            model = _changed(bundle, calibration=changed)
        return edgead.load(model, explain="none").score_rows(Rows(rows)).scores

    figures = []
    for name, gone in WITHOUT.items():
        own, swapped = np.split(scores(np.vstack([values, swaps]), gone), [len(values)])
        cut = np.quantile(own[~split.labels], 1 - FALSE_ALARMS)
        found = point_measures(split.labels, own, own > cut)
        figures.append(
            (name, found.roc_auc, found.average_precision, found.recall, (swapped > cut).mean())
        )
    index = [split.table] * len(figures)
    return pd.DataFrame(figures, index, ["name", "auc", "ap", "recall", "swaps"])


def _pairs_table(run: Run) -> str:
    """The share of flagged rows whose first violation is a pair of a rule that they break."""
    cases = {each.split.table: [each] for each in run.some(made_tables())}
    table, splits = ai4i_splits(run)
    rules = [
        [columns for name, columns in AI4I_RULES.items() if row[name]]
        for row in table.to_dict("records")
    ]
    cases["AI4I, with labels"] = [(s, [rules[row] for row in s.test.index]) for s in splits]
    rights = {
        name: np.hstack([_first_pairs(run, split, broken) for split, broken in each])
        for name, each in cases.items()
    }
    rows = [(name, right.shape[1], right.mean(axis=1)) for name, right in rights.items()]
    rows.append(("**mean**", None, np.mean([shares for *_, shares in rows], axis=0)))
    return markdown(
        ["", "Flagged rows", "edgead", "Without M's attention", "Without M"],
        ([name, count, *map("{:.1%}".format, shares)] for name, count, shares in rows),
    )


def _first_pairs(run: Run, split: Split, broken: list[list[set[str]]]) -> np.ndarray:
    bundle = split.model(run).bundle
    whole = edgead.load(bundle).model.associations
    even = whole._replace(matrix=np.full_like(whole.matrix, 1 / len(whole.dependence)))
    # With one count for every pair, none is avoided and none is unseen.
    blank = even._replace(support=np.ones_like(whole.support), dependence=0 * whole.dependence)
    detectors = (edgead.load(_changed(bundle, associations=each)) for each in (whole, even, blank))
    return np.array(
        [
            [
                any({*pair.columns} <= rule for pair in result.violations[:1] for rule in rules)
                for result, rules in zip(detector.score(split.test), broken, strict=True)
                if result.anomaly and rules
            ]
            for detector in detectors
        ]
    )
