"""A stream model's forecasts beside what then happened."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from edgead.data.options import ReadOptions
from edgead.data.rows import Floats, Mask, Rows
from edgead.data.schema import Role
from edgead.tables.alignment import labelled
from edgead.tables.scoring import place_rows
from edgead_export.evaluation.measures import forecast_errors, root_mean_square

if TYPE_CHECKING:
    from edgead.detect.stream import StreamDetector


def forecast_rmse(
    detectors: Sequence["StreamDetector"], table: object, reading: ReadOptions, labels: Mask
) -> tuple[float, dict[str, float]]:
    """Over normal rows: of all measurements in standard deviations, and of each in its own unit."""
    pairs: dict[StreamDetector, list[tuple[Floats, Floats]]] = defaultdict(list)
    for detector, rows in device_rows(detectors, table, reading, labels):
        assert rows.labels is not None
        pairs[detector].append(
            (rows.values[~rows.labels], detector.forecast(rows)[0][~rows.labels])
        )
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
    detectors: Sequence["StreamDetector"], table: object, reading: ReadOptions, labels: Mask
) -> Iterator[tuple["StreamDetector", Rows]]:
    """Each device's whole series with its labels, as its group's detector would be given it."""
    batches = defaultdict(list)
    for placed in place_rows(table, [detector.group for detector in detectors], reading):
        if placed.group is not None:
            batches[placed.group].append(labelled(placed, labels))
    for group, parts in batches.items():
        values = np.concatenate([rows.values for rows in parts])
        marks = np.concatenate([rows.labels for rows in parts if rows.labels is not None])
        times = [rows.times for rows in parts if rows.times is not None]
        clock = np.concatenate(times) if times else None
        devices = np.concatenate([np.broadcast_to(rows.devices, len(rows)) for rows in parts])
        order = devices.argsort(kind="stable")
        names, starts = np.unique(devices[order], return_index=True)
        for name, own in zip(names.tolist(), np.split(order, starts[1:]), strict=True):
            own_times = None if clock is None else clock[own]
            yield detectors[group], Rows(values[own], name, own_times, labels=marks[own])
