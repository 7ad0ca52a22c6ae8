"""What the report of a table of records holds. Its size has a bound, whatever the table's."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.results import THRESHOLD, Result, Value
from edgead.data.rows import Floats, Mask
from edgead.tables.kept import ALL, KeptCells
from edgead.tables.scoring import place_rows
from edgead.web.templating import leading
from edgead_export.report import charts

if TYPE_CHECKING:
    from edgead.detect.records import RecordDetector
    from edgead_export.records.audit import Audit

ROWS_LISTED = 200
CLOSE_UPS = 15
COLUMNS_LISTED = 30
COLUMNS_MAPPED = 10
IDENTIFIERS_LISTED = 2
SHADES = 9


@dataclass(frozen=True)
class Flagged:
    result: Result
    values: Floats
    cells: dict[str, Value]
    is_labelled: bool
    detector: "RecordDetector"

    @property
    def guilt(self) -> dict[str, float]:
        return {cause.column: cause.share for cause in leading(self.result.causes)}


@dataclass(frozen=True)
class RowCloseUp:
    row: Flagged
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


def content(
    detector: "RecordDetector", table: object, parsing: ReadOptions, labels: Mask | None
) -> dict[str, Any]:
    scores, marks, flagged = _score(detector, table, parsing, labels)
    return _content(detector, table, parsing, scores, marks, flagged, labels is not None)


def audit_content(audit: "Audit", table: object, parsing: ReadOptions) -> dict[str, Any]:
    flagged = [
        Flagged(
            result,
            audit.rows.values[result.row],
            audit.rows.cells(audit.schema, result.row),
            False,
            audit.detectors[audit.judges[result.row]],
        )
        for result in audit.flagged()[:ROWS_LISTED]
    ]
    scores, marks = audit.results.scores, np.zeros(len(audit.rows), bool)
    shown = _content(audit.detectors[0], table, parsing, scores, marks, flagged, False)
    return shown | {"by_column": audit.faults_by_column().most_common(COLUMNS_LISTED)}


def _content(
    detector: "RecordDetector",
    table: object,
    parsing: ReadOptions,
    scores: Floats,
    marks: Mask,
    flagged: list[Flagged],
    has_labels: bool,
) -> dict[str, Any]:
    guilt = Counter[str]()
    for row in flagged:
        guilt.update(row.guilt.keys())
    counts = {
        threshold: (int((scores >= threshold).sum()), int((scores[marks] >= threshold).sum()))
        for threshold in charts.THRESHOLDS
    }
    return {
        "rows": len(scores),
        "anomalies": counts[THRESHOLD][0],
        "flagged": flagged,
        "guilt": guilt,
        "columns": _chosen(
            detector.columns, [name for name, _ in guilt.most_common()], COLUMNS_LISTED
        ),
        "close_ups": [_close_up(row) for row in flagged[:CLOSE_UPS]],
        "identifiers": _identifiers(detector, table, parsing, flagged),
        "by_column": [],
        "histogram": _histogram(scores, marks),
        "curve": charts.threshold_curve("flagged rows", counts, has_labels),
        "shades": SHADES,
    }


def _score(
    detector: "RecordDetector", table: object, parsing: ReadOptions, labels: Mask | None
) -> tuple[Floats, Mask, list[Flagged]]:
    """All scores and labels, and the highest flagged rows. Only one batch is held at a time."""
    scores, marks = [np.empty(0)], [np.empty(0, bool)]
    flagged: list[Flagged] = []
    for placed in place_rows(table, [detector.group], parsing):
        if placed.group is None:
            continue
        results = detector.score_rows(rows := placed.rows)
        scores.append(results.scores)
        marks.append(placed.labels(labels))
        least = flagged[-1].result.score if len(flagged) == ROWS_LISTED else THRESHOLD
        highest = np.argsort(-results.scores, kind="stable")[:ROWS_LISTED]
        for index in highest[results.scores[highest] >= (least or THRESHOLD)].tolist():
            result = results[index]
            result.row = int(placed.first_inputs[index])
            cells = rows.cells(detector.schema, index)
            flagged.append(
                Flagged(result, rows.values[index].copy(), cells, bool(marks[-1][index]), detector)
            )
        flagged = heapq.nlargest(ROWS_LISTED, flagged, key=lambda row: row.result.score or 0.0)
    return np.concatenate(scores), np.concatenate(marks), flagged


def _chosen(columns: Sequence[str], first: Sequence[str], most: int) -> list[str]:
    """At most `most` columns in the table's order, with a place for the `first` before others."""
    kept = list(dict.fromkeys([*first, *columns]))[:most]
    return [column for column in columns if column in kept]


def _identifiers(
    detector: "RecordDetector", table: object, parsing: ReadOptions, flagged: list[Flagged]
) -> dict[str, tuple[Any, ...]]:
    """The flagged rows' cells in the first columns that training took for identifiers."""
    kept = KeptCells(table, parsing, [ALL], [])
    known = {column.name for column in detector.schema.columns if "identifier" in column.reason}
    cells = kept.of(np.array([row.result.row for row in flagged], np.intp), typed=True)
    columns = zip(kept.names, zip(*cells, strict=True), strict=False)
    return dict([(name, column) for name, column in columns if name in known][:IDENTIFIERS_LISTED])


def _close_up(row: Flagged) -> RowCloseUp:
    detector = row.detector
    outputs = detector.view_of(row.values)
    pairs = [violation.columns for violation in row.result.violations]
    involved = [*row.guilt, *(column for pair in pairs for column in pair)]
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


def _histogram(scores: Floats, labels: Mask) -> str:
    (axes,) = charts.panels(charts.NARROW, [170])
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
