"""The choices of stream training. Light enough for `edgead --help`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from edgead_export.sizes import check_sizes

_LIMITS = {"window": (2, 2048), "width": (4, 1024), "layers": (1, 24), "heads": (1, 64)}
_LIMITS |= {"batch_size": (1, 4096), "steps": (1, 10**7)}


@dataclass(frozen=True, kw_only=True)
class StreamSettings:
    """The size of a stream encoder and how it is trained."""

    window: Annotated[int, "The samples that attention looks back over."] = 100
    width: Annotated[int, "The size of a sample's vector."] = 32
    layers: Annotated[int, "The number of encoder layers."] = 1
    heads: Annotated[int, "The number of attention heads. It must divide the width."] = 4
    learning_rate: Annotated[float, "The peak learning rate."] = 0.008
    batch_size: Annotated[int, "The windows in each training step."] = 8
    steps: Annotated[int, "The most training steps."] = 1000
    seed: Annotated[int, "The same seed and data give the same model."] = 0
    false_alarms: Annotated[
        str | None,
        "The false alarms to allow each device, such as 1/week or 0.5% of rows. "
        "Default: 1/week, or 0.5% without a clock.",
    ] = None
    context: Annotated[
        Sequence[str], "A column that explains others and is not itself watched, such as weather."
    ] = ()
    angle: Annotated[Sequence[str], "A column that wraps round, such as a wind direction."] = ()
    timezone: Annotated[
        str | None,
        "The site's time zone, such as Europe/Berlin. Default: the log's, or this computer's.",
    ] = None

    def __post_init__(self) -> None:
        check_sizes(self, _LIMITS)
