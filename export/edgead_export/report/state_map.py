"""A t-SNE map of the stream encoder's states, with labelled rows beside normal ones."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from edgead.data.rows import Floats, Mask
from edgead.detect.stream import StreamDetector
from edgead.detect.stream.introspection import encode
from edgead_export.report import charts
from edgead_export.report.series import Series

_MOST_NORMAL, _MOST_LABELLED = 400, 200
_FEWEST = 10


@dataclass(frozen=True)
class StateMap:
    group: str
    normal: int
    labelled: int
    chart: str


def state_map(series: list[Series]) -> StateMap | None:
    """Of the group with most labels, since two encoders' states have nothing in common."""
    labelled = Counter[StreamDetector]()
    for each in series:
        labelled[each.detector] += int(each.labels.sum())
    ((detector, _),) = labelled.most_common(1)
    states, marks = [], []
    for each, rows in _sample([each for each in series if each.detector is detector]).items():
        moments = encode(detector, each.rows, rows)
        states += [moments[row].state for row in rows]
        marks += each.labels[rows].tolist()
    if len(states) < _FEWEST or not np.ptp(states, axis=0).any():
        return None
    chart = _chart(np.array(states), np.array(marks))
    return StateMap(detector.group.name, marks.count(False), marks.count(True), chart)


def _sample(series: list[Series]) -> dict[Series, list[int]]:
    labels = np.concatenate([each.labels for each in series])
    scored = ~np.isnan(np.concatenate([each.results.scores for each in series]))
    starts = np.cumsum([0, *(len(each.rows) for each in series)])
    chance, sample = np.random.default_rng(0), defaultdict(list)
    for rows, most in ((scored & ~labels, _MOST_NORMAL), (scored & labels, _MOST_LABELLED)):
        for row in chance.permutation(np.flatnonzero(rows))[:most]:
            index = starts.searchsorted(row, side="right") - 1
            sample[series[index]].append(int(row - starts[index]))
    return sample


@charts.style()
def _chart(states: Floats, labels: Mask) -> str:
    from sklearn.manifold import TSNE  # a second's import, which only labelled logs need

    perplexity = min(30.0, (len(states) - 1) / 3)
    points = TSNE(perplexity=perplexity, max_iter=400, random_state=0).fit_transform(states)
    axes = charts.new_axes(300)
    for chosen, colour, text in (
        (~labels, charts.PALE, "normal"),
        (labels, charts.GOOD, "labelled"),
    ):
        axes.plot(*points[chosen].T, "o", color=colour, markersize=3.5, alpha=0.8, label=text)
    axes.set_axis_off()
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2, markerscale=2)
    return charts.image(axes)
