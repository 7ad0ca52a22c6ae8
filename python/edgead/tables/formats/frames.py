"""Tables that are in memory already. They are known by their methods, so no library is imported."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from edgead.data.errors import DataError
from edgead.tables.table import (
    Cells,
    Chunk,
    Table,
    as_cells,
    chunk_rows,
    column_names,
    from_records,
    size,
)

NAME = "the table"


class Frame(Table):
    def __init__(self, columns: Chunk, name: str = NAME) -> None:
        super().__init__(name)
        self._columns = columns

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        step = chunk_rows(len(self._columns))
        for start in range(0, size(self._columns), step):
            yield {name: column[start : start + step] for name, column in self._columns.items()}


def as_array(source: object) -> Cells | None:
    """A table without column names as a 2-D array. None for any other kind of source."""
    if isinstance(source, list | tuple) and source and not isinstance(source[0], Mapping):
        try:
            source = np.array(source, np.float64)
        except (TypeError, ValueError):
            source = np.array(source, object)
    if not isinstance(source, np.ndarray) or source.dtype.names:
        return None
    if source.ndim not in (1, 2):
        raise DataError(f"the array has shape {source.shape}; give it rows and columns")
    if isinstance(source, np.ma.MaskedArray):
        source = np.ma.filled(source.astype(np.float64), np.nan)
    return np.asarray(source[:, None] if source.ndim == 1 else source)


def open_frame(source: Any, names: Sequence[str] | None = None) -> Frame:
    """`names` are given to the columns of an array, which are otherwise x0, x1 and so on."""
    if (array := as_array(source)) is not None:
        if names is not None:
            check_array_width(array, names)
        return _frame(names or [f"x{i}" for i in range(array.shape[1])], list(array.T))
    if isinstance(source, list | tuple):
        return Frame(from_records(source, NAME))
    if isinstance(source, Mapping):
        return _frame(list(source), list(source.values()))
    if isinstance(source, np.ndarray):
        return open_frame({name: source[name] for name in source.dtype.names or ()})
    if hasattr(source, "to_frame"):  # a Series
        source = source.to_frame()
    if hasattr(source, "iloc"):
        return _from_pandas(source)
    if hasattr(source, "get_columns"):  # polars
        zones = [getattr(kind, "time_zone", None) for kind in source.dtypes]
        return _frame(source.columns, [column.to_numpy() for column in source.get_columns()], zones)
    if hasattr(source, "column_names"):  # Arrow
        zones = [getattr(column.type, "tz", None) for column in source.columns]
        return _frame(source.column_names, list(map(_from_arrow, source.columns)), zones)
    raise DataError(
        f"cannot read a {type(source).__name__} as a table; pass a path, "
        "a pandas, polars or Arrow table, a mapping of columns, or an array"
    )


def check_array_width(array: Cells, names: Sequence[str]) -> None:
    if array.shape[1] != len(names):
        raise DataError(
            f"the array has {array.shape[1]} columns and the model reads {len(names)}; "
            "pass those of detector.columns, in that order"
        )


def _frame(header: Sequence[object], columns: Sequence[Any], zones: Sequence[object] = ()) -> Frame:
    names = column_names(header, NAME)
    arrays = [as_cells(c) if isinstance(c, list | tuple) else np.asarray(c) for c in columns]
    if any(array.ndim != 1 or len(array) != len(arrays[0]) for array in arrays):
        raise DataError("the table's columns must be sequences of the same length")
    frame = Frame({name: _plain(array) for name, array in zip(names, arrays, strict=True)})
    frame.zones = {name: str(zone) for name, zone in zip(names, zones, strict=False) if zone}
    return frame


def _plain(array: Cells) -> Cells:
    if array.dtype.kind == "m":
        return np.asarray(array / np.timedelta64(1, "s"))
    if array.dtype.kind == "c":
        raise DataError("the table holds complex numbers; pass their parts as columns")
    return array if array.dtype.kind in "fiubMO" else array.astype(str).astype(object)


def _from_pandas(frame: Any) -> Frame:
    index = frame.index
    if index.dtype.kind == "M" or any(name not in (None, *frame.columns) for name in index.names):
        frame = frame.reset_index(allow_duplicates=True)
    columns = []
    for _, series in frame.items():  # noqa: PERF102  (a DataFrame, not a dict)
        if series.dtype.kind == "M" and series.dt.tz is not None:
            series = series.dt.tz_convert(None)
        column = np.asarray(series)
        columns.append(series.to_numpy(object, na_value=None) if column.dtype == object else column)
    return _frame(list(frame.columns), columns, [getattr(k, "tz", None) for k in frame.dtypes])


def _from_arrow(column: Any) -> Any:
    if hasattr(column.type, "value_type") and hasattr(column.type, "index_type"):
        column = column.cast(column.type.value_type)  # a dictionary would lose its nulls
    return column.to_numpy(zero_copy_only=False)
