"""What the report of a table of records holds. Its size has a bound, whatever the table's."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.results import THRESHOLD, Result, Value
from edgead.data.rows import Floats, Mask
from edgead.tables.kept import ALL, KeptCells
from edgead.tables.scoring import place_rows
from edgead_export.report import charts
from edgead_export.report.reasons import Finding, findings, reason

if TYPE_CHECKING:
    from edgead.detect.records import RecordDetector
    from edgead_export.records.audit import Audit

ROWS_LISTED = 200
CLOSE_UPS = 15
COLUMNS_LISTED = 30
COLUMNS_MAPPED = 10
IDENTIFIERS_LISTED = 2
SHADES = 9
_MOST_NORMAL = 10_000


Verdict = Literal["flagged", "caught", "false", "missed"]


@dataclass(eq=False)
class Listed:
    result: Result
    values: Floats
    cells: dict[str, Value]
    verdict: Verdict
    detector: "RecordDetector"
    identifiers: dict[str, object] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    """By guilty column."""

    @property
    def score(self) -> float:
        return self.result.score or 0.0

    @property
    def reason(self) -> str:
        return reason(self.result, list(self.findings.values()))


@dataclass(frozen=True)
class RowCloseUp:
    row: Listed
    columns: list[str]
    attention: list[list[float]]
    """From each of `columns` to each."""
    usual: list[list[float]]
    """M for the same pairs of values."""
    violated: set[tuple[int, int]]

    def shade(self, weight: float) -> int:
        """Both maps share one scale. Its root keeps weak pairs apart from unseen ones."""
        most = max(map(max, [*self.attention, *self.usual]))
        return int(np.ceil(SHADES * np.sqrt(weight / most))) if most else 0


class _Scored(NamedTuple):
    scores: Floats
    labels: Mask | None
    listed: list[Listed]
    normal: Floats
    """A sample of the rows that are neither flagged nor labelled."""


def content(
    detector: "RecordDetector", table: object, parsing: ReadOptions, labels: Mask | None
) -> dict[str, Any]:
    return _content(detector, table, parsing, _score(detector, table, parsing, labels))


def audit_content(audit: "Audit", table: object, parsing: ReadOptions) -> dict[str, Any]:
    listed = [
        Listed(
            result,
            audit.rows.values[result.row],
            audit.rows.cells(audit.schema, result.row),
            "flagged",
            audit.detectors[audit.judges[result.row]],
        )
        for result in audit.flagged()[:ROWS_LISTED]
    ]
    scores = audit.results.scores
    scored = _Scored(scores, None, listed, audit.rows.values[scores < THRESHOLD])
    shown = _content(audit.detectors[0], table, parsing, scored)
    return shown | {"by_column": audit.faults_by_column().most_common(COLUMNS_LISTED)}


def _content(
    detector: "RecordDetector", table: object, parsing: ReadOptions, scored: _Scored
) -> dict[str, Any]:
    scores, labels, listed, normal = scored
    marks = np.zeros(len(scores), bool) if labels is None else labels
    _identify(listed, detector, table, parsing)
    for row in listed:
        found = findings(row.result, row.detector.columns, normal)
        row.findings = {each.cause.column: each for each in found}
    guilt = Counter(column for row in listed for column in row.findings)
    counts = {
        threshold: (int((scores >= threshold).sum()), int((scores[marks] >= threshold).sum()))
        for threshold in charts.THRESHOLDS
    }
    return {
        "rows": len(scores),
        "anomalies": counts[THRESHOLD][0],
        "lists": {
            verdict: (int(own.sum()), [row for row in listed if row.verdict == verdict])
            for verdict, own in _verdicts(scores, labels).items()
        },
        "guilt": guilt,
        "columns": _chosen(
            detector.columns, [name for name, _ in guilt.most_common()], COLUMNS_LISTED
        ),
        "close_ups": [_close_up(row) for row in listed[:CLOSE_UPS] if row.result.anomaly],
        "by_column": [],
        "histogram": _histogram(scores, marks),
        "curve": charts.threshold_curve("flagged rows", counts, labels is not None),
        "shades": SHADES,
    }


def _verdicts(scores: Floats, labels: Mask | None) -> dict[Verdict, Mask]:
    flagged = scores >= THRESHOLD
    if labels is None:
        return {"flagged": flagged}
    return {"caught": flagged & labels, "false": flagged & ~labels, "missed": labels & ~flagged}


def _score(
    detector: "RecordDetector", table: object, parsing: ReadOptions, labels: Mask | None
) -> _Scored:
    """The highest rows of each verdict are listed. Only one batch is held at a time."""
    scores, marks = [np.empty(0)], [np.empty(0, bool)]
    listed: dict[Verdict, list[Listed]] = defaultdict(list)
    normal, stride = np.empty((0, len(detector.columns))), 1
    for placed in place_rows(table, [detector.group], parsing):
        if placed.group is None:
            continue
        results = detector.score_rows(rows := placed.rows)
        scores.append(results.scores)
        marks.append(placed.labels(labels))
        for verdict, own in _verdicts(scores[-1], None if labels is None else marks[-1]).items():
            kept = listed[verdict]
            least = kept[-1].score if len(kept) == ROWS_LISTED else -np.inf
            higher = np.flatnonzero(own & (results.scores > least))
            order = np.argsort(-results.scores[higher], kind="stable")
            for index in higher[order[:ROWS_LISTED]].tolist():
                result, cells = results[index], rows.cells(detector.schema, index)
                result.row = int(placed.first_inputs[index])
                kept.append(Listed(result, rows.values[index].copy(), cells, verdict, detector))
            listed[verdict] = heapq.nlargest(ROWS_LISTED, kept, key=lambda row: row.score)
        normal = np.concatenate([normal, rows.values[~(results.anomalies | marks[-1])][::stride]])
        while len(normal) > _MOST_NORMAL:
            normal, stride = normal[::2], 2 * stride
    highest = sorted(chain.from_iterable(listed.values()), key=lambda row: -row.score)
    all_marks = None if labels is None else np.concatenate(marks)
    return _Scored(np.concatenate(scores), all_marks, highest, normal)


def _chosen(columns: Sequence[str], first: Sequence[str], most: int) -> list[str]:
    """At most `most` columns in the table's order, with a place for the `first` before others."""
    kept = list(dict.fromkeys([*first, *columns]))[:most]
    return [column for column in columns if column in kept]


def _identify(
    listed: list[Listed], detector: "RecordDetector", table: object, parsing: ReadOptions
) -> None:
    """Give each row its cells in the first columns that training took for identifiers."""
    kept = KeptCells(table, parsing, [ALL], [])
    known = {column.name for column in detector.schema.columns if "identifier" in column.reason}
    cells = kept.of(np.array([row.result.row for row in listed], np.intp), typed=True)
    for row, own in zip(listed, cells, strict=True):
        named = (pair for pair in zip(kept.names, own, strict=True) if pair[0] in known)
        row.identifiers = dict(islice(named, IDENTIFIERS_LISTED))


def _close_up(row: Listed) -> RowCloseUp:
    detector = row.detector
    outputs = detector.view_of(row.values)
    pairs = [violation.columns for violation in row.result.violations]
    involved = [*row.findings, *(column for pair in pairs for column in pair)]
    columns = _chosen(detector.columns, involved, COLUMNS_MAPPED)
    places = np.array([detector.columns.index(column) for column in columns])
    tokens = outputs["tokens"][places]
    shown = [[columns.index(name) for name in pair] for pair in pairs if {*pair} <= {*columns}]
    return RowCloseUp(
        row,
        columns,
        outputs["attention"][np.ix_(places + 1, places + 1)].tolist(),  # [CLS] comes first
        detector.model.associations.matrix[np.ix_(tokens, tokens)].tolist(),
        {ends for i, j in shown for ends in ((i, j), (j, i))},
    )


@charts.style()
def _histogram(scores: Floats, labels: Mask) -> str:
    axes = charts.new_axes(170)
    charts.title(axes, "rows")
    ceiling = float(np.clip(scores.max(initial=0), 2 * THRESHOLD, charts.THRESHOLDS[-1]))
    edges = np.arange(0, ceiling + 0.1, THRESHOLD / 16)
    capped = np.minimum(scores, ceiling)
    axes.stairs(np.histogram(capped, edges)[0], edges, fill=True, color=charts.PALE, label="all")
    if labels.any():
        on_labels = np.histogram(capped[labels], edges)[0]
        axes.stairs(on_labels, edges, fill=True, color=charts.GOOD, label="labelled")
        axes.legend(loc="upper right")
    axes.axvline(THRESHOLD, color=charts.FAINT, linewidth=0.8, dashes=(4, 3))
    axes.set_yscale("symlog", linthresh=1)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    axes.set_xlabel("score" if (capped == scores).all() else "score; the last bar holds all higher")
    return charts.image(axes)
