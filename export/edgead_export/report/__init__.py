"""What a model finds in a table, as one HTML file without scripts or links to elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions
from edgead.detect import detectors_for
from edgead.model.bundle import Bundle
from edgead.tables.labels import read_labels
from edgead.web.templating import environment
from edgead_export.evaluation import summary
from edgead_export.report import charts, records, streams

if TYPE_CHECKING:
    from edgead.detect.records import RecordDetector
    from edgead.detect.stream import StreamDetector
    from edgead_export.records.audit import Audit


def render_report(
    model: Path,
    data: Path,
    group: str | None,
    scoring: ScoreOptions,
    parsing: ReadOptions,
    labelling: LabelOptions,
) -> bytes:
    bundle = Bundle.read(model)
    detectors = detectors_for(bundle, group, scoring, labelling.label)
    labels, measures = None, []
    if labelling.label is not None:
        measures = list(summary.lines(summary.evaluate(detectors, data, parsing, labelling), ""))
        labels = read_labels(data, labelling, parsing)
    content: dict[str, Any]
    with charts.style():
        if bundle.kind == "stream":
            content = streams.content(
                cast("list[StreamDetector]", detectors), data, parsing, labels
            )
        else:
            content = records.content(cast("RecordDetector", detectors[0]), data, parsing, labels)
    names = {"model": model.name, "model_id": bundle.id, "label": labelling.label}
    return _page(bundle.kind, data, content, detectors=detectors, measures=measures, **names)


def render_audit(audit: "Audit", data: Path, parsing: ReadOptions) -> bytes:
    with charts.style():
        content = records.audit_content(audit, data, parsing)
    return _page("records", data, content, detectors=audit.detectors[:1], model=None, label=None)


def _page(kind: str, data: Path, content: dict[str, Any], **more: Any) -> bytes:
    template = environment(__name__).get_template(f"{kind}.html")
    name = "standard input" if str(data) == "-" else data.name
    page = template.render(content, data=name, **more)
    return page.encode(errors="replace")  # a file's name need not be valid text
