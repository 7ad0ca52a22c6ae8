"""`edgead inspect`: what a model or a table holds, and how each column is read."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edgead.cli.flags import with_flags
from edgead.data.cells import listing
from edgead.data.errors import ConfigError
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions, ScoreOptions
from edgead.data.text import counted, duration, moment, printable

if TYPE_CHECKING:
    from edgead.data.rows import Floats, Rows
    from edgead.data.schema import Column, Schema
    from edgead.model.bundle import Bundle

app = typer.Typer()


@app.command()
@with_flags
def inspect(
    path: Annotated[
        Path, typer.Argument(metavar="MODEL|DATA", help="A model file, a table or a recording.")
    ],
    records: Annotated[
        bool, typer.Option("--records", help="Read a table as `train records` would.")
    ] = False,
    c_header: Annotated[
        bool, typer.Option("--c-header", help="Print a model's columns as a header for firmware.")
    ] = False,
    group: Annotated[str | None, typer.Option(help="Show only this device group.")] = None,
    *,
    parsing: ReadOptions,
    labels: LabelOptions,
    roles: RoleOptions,
) -> None:
    """Show what a model or a table holds, and how each column is read."""
    from edgead.model.bundle import Bundle

    if c_header:
        from edgead.payloads.frames import c_header as header_for

        print(header_for(Bundle.read(path).group(group).schema), end="")
    elif _is_model(path):
        print(printable("\n".join(_model(Bundle.read(path), group))))
    elif records:
        from edgead.tables.training import read_records

        schema, rows = read_records([path], parsing, labels, roles)
        print("\n".join(_data(schema, [rows])))
    else:
        from edgead.tables.training import read_streams

        groups = read_streams([path], parsing, labels, roles)
        if not (shown := [each for each in groups if group in (None, each.name)]):
            raise ConfigError(f"there is no group {group!r}; try {listing(g.name for g in groups)}")
        sections = (
            [_title(g.name, [str(r.devices) for r in g.series]), *_data(g.schema, g.series)]
            for g in shown
        )
        print("\n\n".join("\n".join(lines) for lines in sections))


def _is_model(path: Path) -> bool:
    """A workbook is a zip file too, but a model's first member is its manifest."""
    if path.suffix.lower() == ".edgead" or not path.is_file():
        return path.suffix.lower() == ".edgead"
    with path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and b"manifest.json" in start


def _model(bundle: "Bundle", only: str | None) -> Iterator[str]:
    from edgead.detect import detector_for

    yield f"{bundle.kind} model {bundle.id}"
    for key, value in bundle.provenance.items():
        pairs = value.items() if isinstance(value, dict) else None
        yield f"  {key}: {', '.join(f'{k}={v}' for k, v in pairs) if pairs else value}"
    for group in bundle.groups if only is None else [bundle.group(only)]:
        if group.stream:
            yield ""
            yield _title(group.name, group.devices)
            yield from _layout(group.schema)
        yield from _columns(group.schema, None)
        yield ""
        yield from detector_for(group, ScoreOptions()).describe()


def _data(schema: "Schema", series: "Sequence[Rows]") -> Iterator[str]:
    import numpy as np

    yield f"  rows: {sum(map(len, series)):,}"
    if times := [rows.times for rows in series if rows.times is not None]:
        ends = min(map(np.min, times)), max(map(np.max, times))
        first, last = (moment(datetime.fromtimestamp(end, UTC)) for end in ends)
        yield f"  span: {first} to {last} UTC"
    if marked := [rows.labels for rows in series if rows.labels is not None]:
        yield f"  labelled anomalous: {sum(int(labels.sum()) for labels in marked):,}"
    yield from _layout(schema)
    yield from _columns(schema, np.concatenate([rows.values for rows in series]))


def _title(group: str, devices: Sequence[str]) -> str:
    names = dict.fromkeys(devices)
    return f"group {group!r}: {counted(len(names), 'device')} ({listing(names)})"


def _layout(schema: "Schema") -> Iterator[str]:
    if schema.time:
        yield f"  time: {listing(schema.time)}" + (f", {schema.dates}" if schema.dates else "")
    if schema.device:
        yield f"  device: {listing([schema.device, *schema.tags])}"
    if schema.missing:
        yield f"  also missing: {listing(schema.missing)}"
    if (timing := schema.timing) is None:
        yield "  timing: no clock"
    else:
        made = "several readings make a row" if timing.merged else "each message is a row"
        period, gap = duration(timing.period, ".4g"), duration(timing.gap, ".4g")
        yield f"  timing: a row every {period}, a gap after {gap}; {made}"


def _columns(schema: "Schema", values: "Floats | None") -> Iterator[str]:
    table = [("column", "role", "why", "values")]
    for column in schema.columns:
        index = schema.position(column.name)
        cells = None if values is None or index is None else values[:, index]
        name = column.name if column.name.isprintable() else repr(column.name)
        table.append((name, column.role.value, column.reason, "; ".join(_facts(column, cells))))
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    yield ""
    for row in table:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def _facts(column: "Column", cells: "Floats | None") -> Iterator[str]:
    import numpy as np

    from edgead.align.rhythm import UNTIL_CHANGED
    from edgead.data.times import written

    known = None if cells is None else cells[np.isfinite(cells)]
    if column.states:
        yield listing(column.states, 5)
    elif known is not None and len(known) and column.dates:
        yield f"{written(known.min())} to {written(known.max())}"
    elif known is not None and len(known):
        yield f"{known.min():g} to {known.max():g}"
    if column.unit:
        yield f"in {column.unit!r}"
    if cells is not None and known is not None and len(known) < len(cells):
        yield f"{len(cells) - len(known):,} missing"
    if column.hold:
        yield "held " + (
            "until it changes" if column.hold >= UNTIL_CHANGED else duration(column.hold, ".4g")
        )
