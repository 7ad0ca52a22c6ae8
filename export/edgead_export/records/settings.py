"""The choices of record training. Light enough for `edgead --help`."""

from dataclasses import dataclass
from typing import Annotated

from edgead_export.sizes import check_sizes


@dataclass(frozen=True, kw_only=True)
class RecordSettings:
    """The size of a record encoder and how it is trained."""

    width: Annotated[int, "The size of a token's vector."] = 32
    layers: Annotated[int, "The number of encoder layers."] = 1
    heads: Annotated[int, "The number of attention heads. It must divide the width."] = 1
    learning_rate: Annotated[float, "The peak learning rate."] = 0.03
    batch_size: Annotated[int, "The rows in each training step."] = 96
    steps: Annotated[int, "The most training steps."] = 600
    seed: Annotated[int, "The same seed and data give the same model."] = 0
    false_alarms: Annotated[
        str | None,
        "The share of normal rows to flag. Default: 0.5%, or with labels a level that suits F1.",
    ] = None
    all_normal: Annotated[bool, "Learn even the rows that look like faults as normal."] = False

    def __post_init__(self) -> None:
        check_sizes(self, limits={})
