"""Which rows a table marks as anomalous."""

from collections.abc import Collection

import numpy as np

from edgead.data import cells
from edgead.data.errors import ConfigError, DataError
from edgead.data.options import LabelOptions, ReadOptions
from edgead.data.rows import Mask
from edgead.tables.formats.recording import is_recording
from edgead.tables.formats.sources import locate, open_table
from edgead.tables.table import Table, distinct, size

CONFIRMED, OPEN = "confirmed_fault", "open_incident"
"""The columns in which `edgead history` marks faults. Training needs no option to heed them."""

_NORMAL = frozenset({"normal", "benign", "nominal", "healthy", "inlier", "ok", "good", "nofailure"})
_NO = _NORMAL | {"0", "no", "n", "f", "negative", "pass", "legit"}
_YES = frozenset(
    {"1", "yes", "y", "t", "positive", "anomaly", "anomalous", "abnormal", "attack", "outlier"}
    | {"fault", "faulty", "failure", "fail", "failed", "broken", "bad", "fraud", "malicious"}
)
_MAX_VALUES = 1000


def read_labels(source: object, labels: LabelOptions, options: ReadOptions) -> Mask:
    """One flag for each row of the source, in its order. A blank label is normal."""
    if (place := locate(source)) and is_recording(place[0]):
        raise DataError(f"{place[1]} is a recording, which has no labels; leave out --label")
    return labels_of(open_table(source, options), labels)


def labels_of(table: Table, options: LabelOptions) -> Mask:
    if options.label is None:
        raise ConfigError("no label column is named; pass --label")
    name = table.require(options.label, "--label")
    where = f"column {name!r} of {table.name}"
    keys: dict[str | None, int] = {None: 0}
    parts = []
    for chunk in table.chunks():
        values, codes = distinct(chunk.get(name, np.full(size(chunk), np.nan)))
        numbers = [keys.setdefault(_key(value), len(keys)) for value in values]
        if len(keys) > _MAX_VALUES:
            raise DataError(f"{where} has over {_MAX_VALUES:,} values, too many for a label")
        parts.append(np.array(numbers, np.int16)[codes])
    anomalous = _anomalous([key for key in keys if key is not None], options, where)
    return np.array([key in anomalous for key in keys])[np.concatenate(parts)]


def _key(value: object) -> str | None:
    """SWaT has "A ttack" beside "Attack"."""
    key = cells.state_key(value)
    return key and key.replace(" ", "").replace("_", "")


def _anomalous(found: list[str], options: LabelOptions, where: str) -> Collection[str]:
    if options.anomalous:
        named = set(map(_key, options.anomalous)).intersection(found)
        # One value alone is a file without anomalies; several and no match, a slip of the keys.
        if not named and len(found) > 1:
            raise DataError(
                f"{where} never holds {cells.listing(options.anomalous)}; "
                f"give --anomalous one of {cells.listing(found)}"
            )
        return {key for key in named if key}
    others = set(found) - _NO
    has_words = all(cells.number(key) is None for key in others)
    if others <= _YES or (has_words and not _NORMAL.isdisjoint(found)):
        return others
    raise DataError(
        f"it is not evident which of {cells.listing(found)} in {where} means anomalous; "
        "name it with --anomalous"
    )
