"""Statistics of a window that moves down the rows. A gateway has no SciPy to do these."""

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgead.data.rows import Indices, Mask

Ends = Literal["edge", "wrap"]


def moving_median(values: NDArray[Any], size: int, ends: Ends = "edge") -> NDArray[Any]:
    """`size` is odd."""
    return np.partition(_windows(values, size, ends), size // 2)[..., size // 2]


def moving_max(values: NDArray[Any], size: int, ends: Ends = "edge") -> NDArray[Any]:
    return np.asarray(_windows(values, size, ends).max(axis=-1))


def numbered_runs(mask: Mask) -> Indices:
    """0 outside the runs of a mask, 1 in the first, and so on."""
    return np.where(mask, np.cumsum(mask & np.diff(mask, prepend=False)), 0)


def _windows(values: NDArray[Any], size: int, ends: Ends) -> NDArray[Any]:
    margins = [(size // 2, size // 2), *[(0, 0)] * (values.ndim - 1)]
    return sliding_window_view(np.pad(values, margins, ends), size, axis=0)
