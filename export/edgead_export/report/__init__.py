"""What a model finds in a table, as one HTML file without scripts or links to elsewhere."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from edgead.data.errors import ConfigError
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions
from edgead.detect import detectors_for
from edgead.incidents.rules import Rules
from edgead.model.bundle import Bundle
from edgead.tables.labels import read_labels
from edgead.web.templating import environment
from edgead_export.evaluation import summary
from edgead_export.report.choice import Choice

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
    choice: Choice,
    rules: Rules,
) -> bytes:
    bundle = Bundle.read(model)
    if bundle.kind != "stream" and not choice.is_whole:
        raise ConfigError("--since, --until, --only and --incident are for a stream model's report")
    detectors = detectors_for(bundle, group, scoring, labelling.label)
    labels, measures = None, []
    if labelling.label is not None:
        labels = read_labels(data, labelling, parsing)
        if choice.is_whole:
            figures = summary.evaluate(detectors, data, parsing, labelling)
            measures = list(summary.lines(figures, ""))
    # Each kind has imports that take a second.
    if bundle.kind == "stream":
        from edgead_export.report import series, streams

        held = series.HeldLog(cast("list[StreamDetector]", detectors), data, parsing, labels, rules)
        content = streams.content(held, choice) | {"choice": choice}
    else:
        from edgead_export.report import records

        content = records.content(cast("RecordDetector", detectors[0]), data, parsing, labels)
    names = {"model": model.name, "model_id": bundle.id, "label": labelling.label}
    return _page(bundle.kind, data, content, detectors=detectors, measures=measures, **names)


def render_audit(audit: "Audit", data: Path, parsing: ReadOptions) -> bytes:
    from edgead_export.report import records

    content = records.audit_content(audit, data, parsing)
    content.update(model=None, label=None, measures=[])
    return _page("records", data, content, detectors=audit.detectors[:1])


def _page(kind: str, data: Path, content: dict[str, Any], **more: Any) -> bytes:
    template = environment(__name__).get_template(f"{kind}.html")
    name = "standard input" if str(data) == "-" else data.name
    page = template.render(content, data=name, **more)
    return page.encode(errors="replace")  # a file's name need not be valid text
