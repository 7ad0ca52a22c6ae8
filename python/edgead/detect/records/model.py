"""A trained record model, and its form in the model file."""

from dataclasses import dataclass, fields
from typing import Self

import msgspec
import numpy as np

from edgead.data.errors import ModelError
from edgead.data.rows import Floats
from edgead.detect.records.scoring import Calibration
from edgead.explain.knowledge import NO_POINTS, Associations, Expectations, Mixture, Reference
from edgead.explain.limits import Limits
from edgead.explain.spans import NO_SPANS, Spans
from edgead.explain.tokenizer import Tokenizer
from edgead.model.bundle import Encoder

_TOKENIZER_FIELDS = tuple(field.name for field in fields(Tokenizer))
_NOTHING = {
    **NO_SPANS._asdict(),
    **Limits.of([], [], np.empty(0, np.int64))._asdict(),
    "points": NO_POINTS,
}
"""For a model of format 1. Its migration cannot add arrays, because its id is their digest."""


@dataclass(frozen=True)
class RecordModel:
    graph: bytes
    calibration: Calibration
    floors: Floats
    """(tokens,): the least novelty of a row that holds the token."""
    tokenizer: Tokenizer
    spans: Spans
    reference: Reference
    associations: Associations
    expectations: Expectations

    def pack(self) -> Encoder:
        arrays = {name: getattr(self.tokenizer, name) for name in _TOKENIZER_FIELDS}
        mixture, points, limits = self.reference
        arrays.update(floors=self.floors, points=points)
        for part in (self.spans, mixture, limits, self.associations, self.expectations):
            arrays.update(part._asdict())
        return Encoder(self.graph, msgspec.to_builtins(self.calibration), arrays)

    @classmethod
    def unpack(cls, encoder: Encoder) -> Self:
        take = (_NOTHING | encoder.arrays).__getitem__
        try:
            return cls(
                encoder.graph,
                encoder.settings_as(Calibration),
                take("floors"),
                Tokenizer(*map(take, _TOKENIZER_FIELDS)),
                Spans(*map(take, Spans._fields)),
                Reference(
                    Mixture(*map(take, Mixture._fields)),
                    take("points"),
                    Limits(*map(take, Limits._fields)),
                ),
                Associations(*map(take, Associations._fields)),
                Expectations(*map(take, Expectations._fields)),
            )
        except KeyError as error:
            raise ModelError(f"the model lacks its array {error}; train again") from None
