"""Parquet."""

from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

from edgead.data.errors import DataError
from edgead.tables.formats import database
from edgead.tables.table import HEAD_ROWS, Chunk, Table, chunk_rows, column_names, size

_ROW_NUMBER = "file_row_number"


class Parquet(Table):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(name)
        self._path = database.literal(path)
        self._connection = database.connect()

    def sample(self) -> Chunk:
        return self._read(0, HEAD_ROWS)

    def chunks(self, text: Collection[str] = ()) -> Iterator[Chunk]:
        # A row group is decoded from its start for each chunk in it, so chunks are large.
        start, step = 0, 8 * chunk_rows(max(len(self.head), 32))
        while size(chunk := self._read(start, step)):
            yield chunk
            start += step

    def _read(self, start: int, count: int) -> Chunk:
        import duckdb

        try:
            read = partial(self._connection.read_parquet, self._path, hive_partitioning=False)
            names = column_names(read().columns, self.name)
            kinds = zip(names, map(str, read().types), strict=True)
            self.zones = {name: "UTC" for name, kind in kinds if kind.endswith("WITH TIME ZONE")}
            if _ROW_NUMBER in map(str.lower, names):  # slower, as no row group can be skipped
                rows = read().limit(count, start)
            else:
                last = start + count - 1
                rows = read(file_row_number=True).filter(
                    f"{_ROW_NUMBER} between {start} and {last}"
                )
            return dict(zip(names, database.fetch(rows), strict=False))
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise DataError(
                f"{self.name} is not readable Parquet ({cause}); copy it again"
            ) from None
