"""Servers that training never saw: under a model of their fleet, and of one other machine."""

from dataclasses import replace

import numpy as np
import pandas as pd

import edgead
from benchmarks.quality.harness import Run, markdown
from benchmarks.quality.peers import Peer
from benchmarks.quality.streams import Stream, streams, trained
from edgead.data.rows import Floats
from edgead.model.bundle import Bundle
from edgead_export.evaluation.measures import point_measures


def tables(run: Run) -> dict[str, str]:
    servers = [(stream,) for stream in run.some(streams("ASD", "SMD"))]
    machines = [(stream,) for stream in run.some(streams("SMD"))]
    unseen = pd.DataFrame(run.map(_unseen_server, servers))
    means = unseen.groupby("family", sort=False).mean()
    return {
        "unseen server": markdown(
            ["", "Own model", "Unseen, from its first row", "Unseen, after its training log"],
            (
                [family, own, *(f"{ap:.3f} ({ap / own:.0%})" for ap in others)]
                for family, own, *others in means.itertuples()
            ),
        ),
        "transfer": _transfer_table(run.map(_transfer_from, machines)),
    }


def _as_unseen(model: Bundle, table: pd.DataFrame) -> Floats:
    detector = edgead.load(model, explain="none")
    return detector.score(table.assign(device="unseen"), device="device").scores


def _unseen_server(run: Run, server: Stream) -> dict[str, object]:
    others = [other for other in streams(server.family) if other != server]
    fleet_log = pd.concat(other.train().assign(device=other.key) for other in others)
    fleet = trained(run, f"{server.key}-unseen", fleet_log, device="device").bundle
    test, labels = server.test()
    scores = {
        "own": edgead.load(server.model(run).bundle, explain="none").score(test).scores,
        "cold": _as_unseen(fleet, test),
        "warm": _as_unseen(fleet, pd.concat([server.train(), test]))[-len(test) :],
    }
    return {
        "family": server.family,
        **{name: point_measures(labels, each).average_precision for name, each in scores.items()},
    }


def _transfer_from(run: Run, source: Stream) -> list[object]:
    """One row of the table: the means over every other machine."""
    targets = [target for target in streams("SMD") if target != source]
    # As if trained with its device's name, so that a device of another name calibrates itself.
    model = Bundle((replace(source.model(run).bundle.group(), devices=(source.key,)),))
    theirs = run.peer(f"{source.key}/LSTM transferred", lambda: _lstm_scores(source, targets))
    figures = []
    for target, lstm_scores in zip(targets, theirs, strict=True):
        test, labels = target.test()
        both = [point_measures(labels, each) for each in (_as_unseen(model, test), lstm_scores)]
        figures.append([*(m.average_precision for m in both), *(m.accuracy for m in both)])
        figures[-1].append(1 - labels.mean())
    return [source.folder.name, *np.mean(figures, axis=0)]


def _lstm_scores(source: Stream, targets: list[Stream]) -> list[Floats]:
    scorer = Peer("LSTM", source.train()).scorer
    peers = [Peer("LSTM", target.train(), scorer) for target in targets]
    return [
        peer.scaled(peer.parts(target.test()[0])).astype(np.float32)
        for peer, target in zip(peers, targets, strict=True)
    ]


def _transfer_table(rows: list[list[object]]) -> str:
    header = ["Trained on", "AP, edgead", "AP, LSTM"]
    header += [f"Accuracy, {name}" for name in ("edgead", "LSTM", "flagging nothing")]
    return markdown(header, [*rows, ["Mean", *np.mean([row[1:] for row in rows], axis=0)]])
