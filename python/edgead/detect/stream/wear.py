"""How far each sensor of a device has moved since training."""

from typing import NamedTuple

from edgead.data.schema import Role
from edgead.detect.stream.model import StreamModel, Transform, first_channels
from edgead.detect.stream.pipeline import Pipeline
from edgead.detect.stream.scorer import state as at


class Wear(NamedTuple):
    """The mean error of a device's first relations on all that it remembers. Up is positive."""

    deviations: float
    """In the sensor's standard deviations."""
    amount: float | None
    """In its own unit, unless it is judged by ratios, rates or a schedule."""


def wear_of(model: StreamModel, pipeline: Pipeline, slot: int) -> dict[str, Wear]:
    """Of the sensors that are numbers. Empty while a new device is finding its first relations."""
    own, device = pipeline.state.of(slot), pipeline.normaliser.device(slot)
    if not own.device[at.HAS_REFERENCE]:
        return {}
    means = own.sums / max(own.sums[-1], 1)
    errors = means[: own.channel.shape[1]] - means @ own.reference_weights
    amounts = errors * device.scales / own.channel[at.GAIN]
    is_plain = model.by_channel("transform") == Transform.NONE
    is_plain[model.scheduled(device.schedule)] = False
    return {
        column.name: Wear(errors.item(j), amounts.item(j) if is_plain[j] else None)
        for column, j in zip(model.schema.inputs, first_channels(model.schema), strict=True)
        if column.role is not Role.STATE
    }
