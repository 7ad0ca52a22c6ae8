"""Checks on what programs hand to `update` and `update_many`, made before any state changes."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from edgead.data import cells
from edgead.data.date_parts import joined
from edgead.data.errors import DataError
from edgead.data.rows import DEFAULT_DEVICE, Floats, Rows
from edgead.data.schema import Schema
from edgead.data.times import LATEST_SECONDS, read_in, since_1970
from edgead.data.zones import from_wall_clock

# The years 1 to 5138. Greater numbers are milliseconds or finer.
_PLAIN_SECONDS = (-6.2e10, LATEST_SECONDS)


def mapping(values: object) -> dict[str, object]:
    """From anything with `items`, such as a row of a pandas frame."""
    if not hasattr(values, "items"):
        raise DataError(f"expected a mapping of columns to values, not {type(values).__name__}")
    return dict(values.items())


def device_name(device: object) -> str:
    """Devices may be numbered, and a table's device column reads numbers as text."""
    return DEFAULT_DEVICE if device is None else str(device)


def seconds(time: object, zone: str) -> float:
    """A time without a zone is read in `zone`."""
    if isinstance(time, np.datetime64):
        return float(from_wall_clock(since_1970(time), zone))
    if isinstance(time, float | int) and _PLAIN_SECONDS[0] < time < _PLAIN_SECONDS[1]:
        return float(time)
    if cells.is_missing(time):
        return math.nan
    if (parsed := read_in(zone, time)) is None:
        raise DataError(
            f"cannot read {time!r} as a time; give seconds since 1970, a datetime or ISO 8601 text"
        )
    return parsed


def time_within(values: Mapping[str, object], schema: Schema) -> float:
    """The time that a sample carries in the model's time columns, or NaN."""
    stamp = joined(schema.time, [values.get(name) for name in schema.time])
    parsed = None if stamp is None else read_in(schema.timezone, stamp, schema.dates)
    return math.nan if parsed is None else parsed


def rows(
    schema: Schema, values: ArrayLike, devices: Sequence[str] | str, times: ArrayLike | None
) -> Rows:
    columns = schema.names
    if list(getattr(values, "columns", columns)) != list(columns):
        raise DataError(f"the frame's columns must be, in this order, {cells.listing(columns)}")
    try:
        array = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"values must be numbers, with each state as its index ({error})") from None
    if array.ndim != 2 or array.shape[1] != len(columns):
        raise DataError(f"values has shape {array.shape}; expected (rows, {len(columns)})")
    if isinstance(devices, str) or not isinstance(devices, Iterable):
        devices = device_name(devices)
    else:
        devices = list(map(str, devices.tolist() if isinstance(devices, np.ndarray) else devices))
        if len(devices) != len(array):
            raise DataError(f"there are {len(array)} rows but {len(devices)} devices")
    if times is None:
        return Rows(array, devices)
    return Rows(array, devices, _times(np.asarray(times), len(array), schema.timezone))


def _times(times: np.ndarray, count: int, zone: str) -> Floats:
    if times.shape not in ((), (count,)):
        raise DataError(f"times has shape {times.shape}; expected one time, or {count}")
    times = np.broadcast_to(times, count)
    if times.dtype.kind == "M":
        return from_wall_clock(since_1970(times), zone)
    if times.dtype.kind in "fiu" and np.all(np.abs(times) < -_PLAIN_SECONDS[0]):
        return times.astype(np.float64)
    return np.array([seconds(time, zone) for time in times.tolist()], np.float64)
