"""Finds a table's columns of quality marks, and blanks the readings that they mark bad."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from edgead.data import cells
from edgead.data.quality import bad_marks, code, has_opc_codes, is_known
from edgead.data.schema import QualityMark, Schema
from edgead.tables.infer import names
from edgead.tables.table import Cells, Chunk, Table, distinct, is_numeric, size

_MOST_CODES = 8
_PLAIN_MARK = re.compile(r"good|bad|uncertain|192$|0x")

logger = logging.getLogger(__name__)


def long_quality(free: Chunk) -> list[str]:
    """The columns of a long table that hold marks."""
    found = []
    for name, column in free.items():
        stem, is_sure = names.quality_of(name)
        marks = _marks(column) if stem == "" else set()
        has_marks = any(is_known(mark) or code(mark) is not None for mark in marks)
        if stem == "" and (is_sure or has_marks) and _are_few(marks):
            found.append(name)
    return found


def wide_quality(free: Chunk, columns: Collection[str]) -> dict[str, str]:
    """For each of the `free` columns that holds marks, the one of `columns` that it judges.

    `flow quality` judges `flow` or `flow value`, and a plain `quality` the only other column.
    """
    stems = {names.without_value(name): name for name in columns}
    found = {}
    for name, column in free.items():
        stem, _ = names.quality_of(name)
        if stem is None:
            continue
        others = [other for other in columns if other != name]
        judged = others[0] if stem == "" and len(others) == 1 else stems.get(stem)
        # Here a quality or a status is as likely to be measured, so its values must show it.
        marks = _marks(column)
        has_marks = any(_PLAIN_MARK.match(mark) for mark in marks)
        are_known = all(is_known(mark) or code(mark) is not None for mark in marks)
        if judged and has_marks and are_known and _are_few(marks):
            found[name] = judged
    return found


def _marks(column: Cells) -> set[str]:
    return set(filter(None, map(cells.state_key, distinct(column)[0])))


def _are_few(marks: Collection[str]) -> bool:
    codes = [number for mark in marks if (number := code(mark)) is not None]
    return all(number % 1 == 0 for number in codes) and len(codes) <= _MOST_CODES


class Quality:
    def __init__(self, table: Table, columns: Mapping[str, str], schemas: Sequence[Schema]) -> None:
        """Training's good marks tell those of a file that has only bad ones."""
        self._columns = columns
        self._bad: dict[str, set[str]] = {}
        self.marks: list[QualityMark] = []
        trained = {mark.column: mark.good for schema in schemas for mark in schema.quality}
        counts = {name: Counter[str]() for name in columns}
        for chunk in table.chunks() if columns else ():
            for name in counts.keys() & chunk.keys():
                marks, codes = distinct(chunk[name])
                for mark, count in zip(marks, np.bincount(codes).tolist(), strict=True):
                    if (key := cells.state_key(mark)) is not None:
                        counts[name][key] += count
        for name, found in counts.items():
            has_detail = not has_opc_codes(name) and any(map(has_opc_codes, columns))
            usual = trained.get(name) or ("0" if has_detail and "192" not in found else None)
            commonest = [mark for mark, _ in found.most_common()]
            bad = self._bad[name] = bad_marks(name, found, usual or next(iter(commonest), ""))
            if good := next((mark for mark in commonest if mark not in bad), None):
                self.marks.append(QualityMark(name, columns[name], good))
            if bad:
                logger.info(
                    "%s: %s readings are missing, as column %r marks them %s",
                    *(table.name, f"{sum(found[mark] for mark in bad):,}", name),
                    cells.listing(sorted(bad), 4),
                )

    def applied(self, chunk: Chunk) -> Chunk:
        chunk = dict(chunk)
        for name, judged in self._columns.items():
            if self._bad[name] and name in chunk and judged in chunk:
                marks, codes = distinct(chunk[name])
                is_bad = np.array([cells.state_key(m) in self._bad[name] for m in marks])[codes]
                blank = np.full(size(chunk), np.nan if is_numeric(chunk[judged]) else None)
                chunk[judged] = np.where(is_bad, blank, chunk[judged])
        return chunk
