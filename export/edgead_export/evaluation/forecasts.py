"""A stream model's forecasts beside what then happened."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.rows import Floats, Mask, Rows
from edgead.data.schema import Role
from edgead.tables.alignment import series_of
from edgead.tables.scoring import place_rows
from edgead_export.evaluation.measures import forecast_errors, root_mean_square

if TYPE_CHECKING:
    from edgead.detect.stream import StreamDetector


def forecast_rmse(
    detectors: Sequence["StreamDetector"], table: object, parsing: ReadOptions, labels: Mask
) -> tuple[float, dict[str, float]]:
    """Over normal rows: of all measurements in standard deviations, and of each in its own unit."""
    pairs: dict[StreamDetector, list[tuple[Floats, Floats]]] = defaultdict(list)
    for detector, rows in device_rows(detectors, table, parsing, labels):
        assert rows.labels is not None
        normal = ~rows.labels
        pairs[detector].append((rows.values[normal], detector.forecast(rows)[0][normal]))
    by_column, standardised = {}, []
    for detector, parts in pairs.items():
        observed, forecast = map(np.concatenate, zip(*parts, strict=True))
        prefix = f"{detector.group.name}/" if len(detectors) > 1 else ""
        errors = forecast_errors(observed, forecast)
        for column, own_unit, deviations in zip(detector.schema.inputs, *errors, strict=True):
            if column.role is Role.MEASUREMENT:
                by_column[prefix + column.name] = float(own_unit)
                standardised.append(deviations)
    return root_mean_square(np.array(standardised)), by_column


def device_rows(
    detectors: Sequence["StreamDetector"], table: object, parsing: ReadOptions, labels: Mask
) -> Iterator[tuple["StreamDetector", Rows]]:
    """Each device's whole series with its labels, as its group's detector would be given it."""
    batches = defaultdict(list)
    for placed in place_rows(table, [detector.group for detector in detectors], parsing):
        if placed.group is not None:
            batches[placed.group].append(placed)
    for group, parts in batches.items():
        for _, rows in sorted(series_of(parts, labels), key=lambda series: str(series[1].devices)):
            yield detectors[group], rows
