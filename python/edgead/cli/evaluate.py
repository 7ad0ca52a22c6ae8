"""`edgead evaluate`."""

from typing import Annotated

import typer

from edgead.cli.flags import DataArgument, GroupOption, ModelArgument, RateOption, with_flags
from edgead.cli.notes import notes_once
from edgead.data.errors import ConfigError
from edgead.data.options import LabelOptions, ReadOptions, ScoreOptions

app = typer.Typer()


@app.command()
@with_flags
@notes_once()
def evaluate(
    model: ModelArgument,
    data: DataArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    mutations: Annotated[
        bool,
        typer.Option("--mutations", help="Test a records model on altered rows. Needs no label."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="The seed of --mutations.")] = 0,
    group: GroupOption = None,
    false_alarms: RateOption = None,
    *,
    labelling: LabelOptions,
    parsing: ReadOptions,
) -> None:
    """Measure how well a model finds the labelled anomalies of a table."""
    if labelling.label is None and not mutations:
        raise ConfigError("name the column that marks anomalous rows with --label")

    import msgspec

    from edgead.detect import detectors_for
    from edgead.model.bundle import Bundle
    from edgead_export.evaluation import summary

    scoring = ScoreOptions(explain="anomalies" if mutations else "none", false_alarms=false_alarms)
    detectors = detectors_for(Bundle.read(model), group, scoring, labelling.label)
    figures = {}
    if mutations:
        from edgead_export.mutations import mutation_analysis

        figures["mutations"] = mutation_analysis(detectors[0], data, parsing, labelling, seed)
    if labelling.label is not None:
        figures = summary.evaluate(detectors, data, parsing, labelling) | figures
    print(msgspec.json.encode(figures).decode() if as_json else summary.as_text(figures))
