"""The four ways of looking at a row, and the matrices behind those that relate channels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats
from edgead.detect.stream.model import ViewSettings

# Added to the variance of every direction, so that one that never varied is not made infinite.
_LOOSE_FLOOR = 0.03
_TIGHT_FLOOR = 3e-4


@dataclass(frozen=True)
class Recipe:
    view: ViewSettings
    pooled: float
    """Its part in the evidence that is pooled over channels."""
    margin: float
    """How far beyond training's extreme one channel must go to alarm by itself."""


# edgead.explain.residuals relies on this order.
RECIPES = (
    # The sample against the transformer's forecast.
    Recipe(ViewSettings("forecast", forecast=True), pooled=0.6, margin=1.8),
    # The channels against one another, whitened.
    Recipe(ViewSettings("joint"), pooled=0.4, margin=np.inf),
    # Each channel against what all the others imply for it. Relations as fine as this shift
    # whenever a plant is adjusted, so a lasting shift soon passes to the slow clock.
    Recipe(ViewSettings("implied", haste=6), pooled=0, margin=1.6),
    # Each channel's recent mean, for a shift that is too small to see in one sample.
    Recipe(ViewSettings("sustained", smoothing=0.07), pooled=0, margin=3.0),
)


def covariance_of(z: NDArray[np.floating]) -> Floats:
    """Of the most complete rows. A value that is missing even there counts as average."""
    gaps = np.isnan(z).sum(axis=1)
    z = np.nan_to_num(z[gaps <= np.median(gaps)]).astype(np.float64)
    z -= z.mean(axis=0)
    return np.asarray(z.T @ z / len(z))


def precision_matrix(covariance: Floats, rows: int) -> Floats:
    return _inverse_power(covariance, _TIGHT_FLOOR, rows, 1.0)


def whitening_matrix(covariance: Floats, rows: int) -> Floats:
    return _inverse_power(covariance, _LOOSE_FLOOR, rows, 0.5)


def _inverse_power(covariance: Floats, floor: float, rows: int, power: float) -> Floats:
    variances, directions = np.linalg.eigh(covariance)
    # Few rows of many channels make some directions look quieter than they are.
    floor += (len(covariance) / rows) ** 2
    return np.asarray(directions / (np.maximum(variances, 0) + floor) ** power @ directions.T)
