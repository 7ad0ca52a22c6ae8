"""A trained record model, and its form in the model file."""

from dataclasses import dataclass, fields
from typing import Self

import msgspec

from edgead.data.errors import ModelError
from edgead.data.rows import Floats
from edgead.detect.records.scoring import Calibration
from edgead.explain.knowledge import Associations, Expectations, Mixture
from edgead.explain.tokenizer import Tokenizer
from edgead.model.bundle import Encoder

_TOKENIZER_FIELDS = tuple(field.name for field in fields(Tokenizer))


@dataclass(frozen=True)
class RecordModel:
    graph: bytes
    calibration: Calibration
    floors: Floats
    """(tokens,): the least novelty of a row that holds the token."""
    tokenizer: Tokenizer
    mixture: Mixture
    associations: Associations
    expectations: Expectations

    def pack(self) -> Encoder:
        arrays = {name: getattr(self.tokenizer, name) for name in _TOKENIZER_FIELDS}
        arrays["floors"] = self.floors
        for part in (self.mixture, self.associations, self.expectations):
            arrays.update(part._asdict())
        return Encoder(self.graph, msgspec.to_builtins(self.calibration), arrays)

    @classmethod
    def unpack(cls, encoder: Encoder) -> Self:
        take = encoder.arrays.__getitem__
        try:
            return cls(
                encoder.graph,
                encoder.settings_as(Calibration),
                take("floors"),
                Tokenizer(*map(take, _TOKENIZER_FIELDS)),
                Mixture(*map(take, Mixture._fields)),
                Associations(*map(take, Associations._fields)),
                Expectations(*map(take, Expectations._fields)),
            )
        except KeyError as error:
            raise ModelError(f"the model lacks its array {error}; train again") from None
