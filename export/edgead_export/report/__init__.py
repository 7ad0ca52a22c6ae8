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
    template = environment(__name__).get_template(f"{bundle.kind}.html")
    page = template.render(
        content,
        data="standard input" if str(data) == "-" else data.name,
        model=model.name,
        model_id=bundle.id,
        detectors=detectors,
        label=labelling.label,
        measures=measures,
    )
    return page.encode(errors="replace")  # a file's name need not be valid text
