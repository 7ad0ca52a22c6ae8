"""DuckDB, kept from guessing, from reading patterns in names and from fetching extensions."""

import glob
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from edgead.data.errors import ConfigError
from edgead.tables.table import Cells

if TYPE_CHECKING:
    import duckdb


def connect() -> "duckdb.DuckDBPyConnection":
    import duckdb  # takes longer to load than a small file takes to score

    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )
    connection.execute("set enable_progress_bar = false")
    return connection


def literal(path: Path) -> str:
    """A path as DuckDB reads it: local, and not a pattern."""
    return glob.escape(str(path.resolve()))


def lines_to_parquet(lines: Path, types: Mapping[str, str], target: Path) -> None:
    """`lines` is a file of JSON Lines, and `types` has the SQL type of each of its keys."""
    import duckdb

    try:
        connect().read_json(
            literal(lines), columns=dict(types), format="newline_delimited", hive_partitioning=False
        ).write_parquet(str(target.absolute()))
    except duckdb.IOException as error:
        raise ConfigError(
            f"cannot write Parquet ({error}); free space in {target.parent}"
        ) from None


def fetch(relation: "duckdb.DuckDBPyRelation") -> list[Cells]:
    return [_unmasked(np.asanyarray(column)) for column in relation.fetchnumpy().values()]


def _unmasked(column: NDArray[Any]) -> Cells:
    if not isinstance(column, np.ma.MaskedArray):
        return column
    filled = column.data if column.dtype.kind in "fM" else column.data.astype(object)
    filled[np.ma.getmaskarray(column)] = None
    return filled
