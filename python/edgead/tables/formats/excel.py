"""Workbooks."""

from collections.abc import Sequence
from pathlib import Path

from edgead.data import cells
from edgead.data.errors import DataError
from edgead.data.options import ReadOptions
from edgead.tables.infer.header import Row, find_header, is_value
from edgead.tables.table import HEAD_ROWS, Chunk, as_cells, find_name


def read_workbook(path: Path, name: str, options: ReadOptions) -> Chunk:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:  # by its contents, as standard input has no extension
            book = CalamineWorkbook.from_filelike(file)
        chosen = book.sheet_names
        if options.sheet is not None:
            chosen = [sheet for sheet in chosen if find_name(options.sheet, [sheet])]
        sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in chosen}
    except CalamineError as error:
        raise DataError(f"{name} is not a readable workbook ({error}); save it again") from None
    filled = [title for title, sheet in sheets.items() if sheet.height]
    # A sheet of notes has no more than a few numbers.
    filled = [title for title in filled if _has_values(sheets[title].to_python(nrows=50))] or filled
    if len(filled) > 1 or not chosen:
        raise DataError(
            f"{name} has the sheets {cells.listing(filled or book.sheet_names)}; "
            "pass --sheet with one of them"
        )
    rows = sheets[filled[0]].to_python(skip_empty_area=False) if filled else []
    header = find_header(rows[:HEAD_ROWS], name)
    numbered = enumerate(rows[header.start :], header.start + 1)
    body = [row for line, row in numbered if header.holds_data(row, line)]
    return {title: as_cells([row[i] for row in body]) for title, i in header.columns.items()}


def _has_values(rows: Sequence[Row]) -> bool:
    return 2 * sum(any(map(is_value, row)) for row in rows) > len(rows)
