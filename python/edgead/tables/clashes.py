"""Says so when a field has two values at one time, which is a sign of series that were merged."""

import logging

import numpy as np

from edgead.data.readings import contradiction
from edgead.data.rows import Indices
from edgead.data.text import format_time
from edgead.tables.chunk import TypedChunk
from edgead.tables.reader import Reader
from edgead.tables.table import distinct

logger = logging.getLogger(__name__)


def warn_of_clash(reader: Reader, chunk: TypedChunk) -> bool:
    """Whether the chunk has one."""
    for pair in _simultaneous(reader, chunk):
        first, second = reader.readings(chunk.take(pair))
        if words := contradiction(first.values, second.values):
            assert chunk.claims is not None
            logger.warning(
                "%s: %s at %s, in rows %d and %d. %s",
                *(reader.name, words, format_time(chunk.claims[pair[0]])),
                *(chunk.rows[pair] + 1),
                "Unless a clock was set back, several series may be merged: "
                "if a column tells them apart, pass --device"
                if reader.table
                else "Several devices may share one name: check the filter and --device-name",
            )
            return True
    return False


def _simultaneous(reader: Reader, chunk: TypedChunk) -> Indices:
    """Some pairs of rows that have the same device and time, and might have the same field."""
    none, times = np.empty((0, 2), np.intp), chunk.claims
    if times is None or (np.diff(times) > 0).all():
        return none
    if reader.is_wide and all((np.diff(times[own]) > 0).all() for own in chunk.by_device.values()):
        return none
    keys = [
        times,
        *(distinct(c)[1] for c in (chunk.devices, reader.fields(chunk)) if c is not None),
    ]
    order = np.lexsort(keys)
    firsts = np.flatnonzero(np.all([np.diff(key[order]) == 0 for key in keys], axis=0))
    firsts = firsts[:: len(firsts) // 64 + 1]
    return np.column_stack([order[firsts], order[firsts + 1]])
