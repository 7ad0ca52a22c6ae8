"""From a chunk of cells to the arrays that a detector reads."""

import numpy as np

from edgead.data import cells, times
from edgead.data.errors import DataError
from edgead.data.rows import DEFAULT_DEVICE, UNSEEN, ColumnEncoder, Floats, Rows
from edgead.data.schema import Role, Schema
from edgead.tables.chunk import TypedChunk, carried_forward
from edgead.tables.table import distinct, is_numeric


class ChunkEncoder:
    """Does for whole columns what RowEncoder does for one message."""

    def __init__(self, schema: Schema, source: str, *, strict: bool = True) -> None:
        """Unless `strict`, text in place of a number is missing, and is kept among the unseen."""
        self._strict = strict
        self._schema = schema
        self._source = source
        self._exact = frozenset(schema.names)
        self._encoders = [ColumnEncoder(column, schema.missing) for column in schema.inputs]
        self._missing = {cells.state_key(word) for word in schema.missing}
        self._sentinels = [n for n in map(cells.number, schema.missing) if n is not None]

    def encode(self, chunk: TypedChunk) -> Rows:
        # Filled a column at a time, then turned: several times faster than strided writes.
        values = np.full((len(self._encoders), len(chunk)), np.nan)
        unseen: dict[tuple[int, int], str] = {}
        # Where a table has both "flow" and "FLOW", the model's own spelling counts.
        names = sorted(chunk.columns, key=self._exact.__contains__)
        for index, name in {self._schema.position(name): name for name in names}.items():
            if index is None:
                continue
            column = chunk.columns[name]
            is_state = self._schema.inputs[index].role is Role.STATE
            is_date = self._schema.inputs[index].dates is not None
            if is_date and column.dtype.kind == "M":
                values[index] = times.since_1970(column)
                continue
            if is_numeric(column) and not is_state and not is_date:
                values[index] = column
                if self._sentinels:
                    values[index, np.isin(column, self._sentinels)] = np.nan
                continue
            found, codes = distinct(column)
            values[index] = np.array(list(map(self._encoders[index].encode, found)))[codes]
            if is_state:
                for row in np.flatnonzero(values[index] == UNSEEN).tolist():
                    unseen[row, index] = cells.state(found[codes[row]]) or ""
            elif texts := [at for at, value in enumerate(found) if self._is_text(index, value)]:
                places = np.flatnonzero(np.isin(codes, texts)).tolist()
                if not self._strict:
                    unseen |= {(row, index): cells.tidy(str(found[codes[row]])) for row in places}
                    continue
                row, text = chunk.rows[places[0]], found[codes[places[0]]]
                unit = self._schema.inputs[index].unit
                raise DataError(
                    f"row {row + 1} of {self._source} has {str(text)[:60]!r} in column {name!r}, "
                    f"which holds numbers{f' of {unit}' if unit else ''}; correct it, "
                    "or if it means no value, use --missing"
                )
        values[np.isinf(values)] = np.nan
        return Rows(
            np.ascontiguousarray(values.T),
            DEFAULT_DEVICE if chunk.devices is None else chunk.devices.tolist(),
            self._times(chunk),
            unseen,
        )

    def _is_text(self, index: int, value: object) -> bool:
        is_number = self._encoders[index].number(value) is not None
        return not is_number and cells.state_key(value) not in self._missing

    def _times(self, chunk: TypedChunk) -> Floats | None:
        if chunk.times is None or self._schema.timing is None or np.isnan(chunk.times).all():
            return None
        return carried_forward(chunk.times)
