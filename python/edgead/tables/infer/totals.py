"""Finds the row of totals that spreadsheets put under a table."""

import numpy as np

from edgead.tables.table import Cells, Chunk

_FEWEST_TERMS = 10
_ROUNDING = 1e-4


def ends_in_totals(columns: Chunk) -> bool:
    return any(map(_ends_in_sum, columns.values()))


def _ends_in_sum(column: Cells) -> bool:
    if column.dtype.kind not in "fiu" or not len(column):
        return False
    terms, last = column[:-1][np.isfinite(column[:-1])].astype(np.float64), float(column[-1])
    # Where the terms cancel, as in a ledger, a last value can match their sum by chance.
    is_apart = np.count_nonzero(terms) >= _FEWEST_TERMS and abs(last) > np.abs(terms).max()
    return bool(is_apart and abs(terms.sum() / last - 1) < _ROUNDING)
