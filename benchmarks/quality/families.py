"""Five families of public streams, without labels: edgead and its peers."""

from functools import partial

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.peers import PEERS, Scored, peer_scores
from benchmarks.quality.streams import FAMILIES, PARTS, Stream, streams
from edgead.data.options import ReadOptions
from edgead.data.rows import Mask
from edgead.incidents.log import ScoredLog
from edgead_export.evaluation.measures import event_measures, point_measures
from edgead_export.evaluation.summary import false_incidents

Figures = dict[str, object]


def tables(run: Run) -> dict[str, str]:
    cases = [(stream,) for stream in run.some(streams(*FAMILIES))]
    figures = pd.DataFrame(row for rows in run.map(_measure, cases) for row in rows)
    means = figures.groupby(["detector", "family"], sort=False).mean()

    def by_family(measure: str, form: str) -> str:
        grid = means[measure].unstack(sort=False)
        grid["Mean"] = grid.mean(axis=1)
        rows = ([name, *(format(value, form) for value in row)] for name, row in grid.iterrows())
        return markdown(["", *grid.columns], rows)

    return {
        "average precision": by_family("ap", ".3f"),
        "f1c": by_family("f1c", ".3f"),
        "normal rows flagged": by_family("false", ".1%"),
        "point recall": by_family("recall", ".3f"),
        "families held out": _parts_table(figures[figures.detector == "edgead"]),
        "false incidents": _incident_table(figures[figures.detector == "edgead"]),
        "training time": by_family("seconds", ".1f"),
    }


def _measure(run: Run, stream: Stream) -> list[Figures]:
    train, (test, labels) = stream.train(), stream.test()
    model = stream.model(run)
    log = ScoredLog.score([edgead.load(model.bundle, explain="none")], test, ReadOptions())
    results = log.results.take(log.owners)
    ours = {
        **_figures("edgead", stream, labels, Scored(results.scores, model.seconds)),
        **false_incidents(log, log.row_labels(labels)),
        "normal": (~labels).sum(),
        "under_condition": results.alarms[~labels].astype(bool).mean(),
        "unscored": np.isnan(results.scores).sum(),
    }
    peers = {
        name: run.peer(f"{stream.key}/{name}", partial(peer_scores, name, train, test))
        for name in PEERS
    }
    return [ours, *(_figures(name, stream, labels, scored) for name, scored in peers.items())]


def _figures(detector: str, stream: Stream, labels: Mask, scored: Scored) -> Figures:
    points = point_measures(labels, scored.scores)
    return {
        "detector": detector,
        "family": stream.family,
        "held_out": stream.is_held_out,
        "ap": points.average_precision,
        "f1c": event_measures(labels, scored.scores >= 1).f1c,
        "false": points.false_alarm_rate,
        "recall": points.recall,
        "seconds": scored.training_seconds,
    }


def _parts_table(ours: pd.DataFrame) -> str:
    means = ours.groupby(["family", "held_out"], sort=False)[["ap", "f1c", "false"]].mean()
    return markdown(
        ["", "Part", "AP", "F1c", "Normal rows flagged"],
        (
            [family, PARTS[held_out], ap, f1c, f"{false:.1%}"]
            for (family, held_out), ap, f1c, false in means.itertuples()
        ),
    )


def _incident_table(ours: pd.DataFrame) -> str:
    counts = ["normal", "anomaly", "drift", "stuck"]
    return markdown(
        [
            "",
            "Normal rows",
            *(f"`{kind}`" for kind in counts[1:]),
            "Normal rows with an incident open",
            "Rows without a score",
        ],
        (
            [
                family,
                *(f"{total:,.0f}" for total in series[counts].sum()),
                f"{series.under_condition.mean():.1%}",
                f"{series.unscored.sum():,.0f}",
            ]
            for family, series in ours.groupby("family", sort=False)
        ),
    )
