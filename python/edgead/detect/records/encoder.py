"""Running the record encoder's graph, on one row with little overhead or on many."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead.detect.records.scoring import Signals
from edgead.detect.session import open_session
from edgead.explain.knowledge import Mixture
from edgead.tokenizer import Numbers, Tokens

Arrays = dict[str, NDArray[Any]]

_ATTENTION_PER_RUN = 1 << 16
"""Batches are cut so that their attention weights stay in the processor's cache."""


class EncoderSession:
    """The graph with its mixture. Its outputs are listed in `edgead_export.records.encoder`."""

    def __init__(self, graph: bytes, mixture: Mixture) -> None:
        self._session = open_session(graph)
        self._mixture = mixture._asdict()
        self._tokens = np.zeros((1, mixture.means.shape[-1]), np.int64)
        self._numbers = np.zeros(self._tokens.shape, np.float32)
        inputs = {"tokens": self._tokens, "numbers": self._numbers, **self._mixture}
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
        self._binding = self._session.io_binding()
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        self.view: Arrays = inputs | outputs
        """The inputs and outputs of the last `run_one`, which writes these arrays in place."""

    def run_one(self, tokens: Tokens, numbers: Numbers) -> None:
        self._tokens[:], self._numbers[:] = tokens, numbers
        self._session.run_with_iobinding(self._binding)

    def run(
        self, tokens: Tokens, numbers: Numbers, names: Sequence[str]
    ) -> Iterator[tuple[slice, Arrays]]:
        """The outputs of those names, for one part of the rows after another."""
        size = max(1, _ATTENTION_PER_RUN // (tokens.shape[1] + 1) ** 2)
        for start in range(0, len(tokens), size):
            part = slice(start, start + size)
            inputs = {"tokens": tokens[part], "numbers": numbers[part], **self._mixture}
            yield part, dict(zip(names, self._session.run(names, inputs), strict=True))

    def signals(self, tokens: Tokens, numbers: Numbers) -> Signals:
        signals = Signals(*np.zeros((len(Signals._fields), len(tokens))))
        names = [name for name in ("likelihood", "heads", "votes") if name in self.view]
        for part, outputs in self.run(tokens, numbers, names):
            signals.likelihood[part] = outputs["likelihood"].ravel()
            signals.suspicion[part] = outputs["heads"][:, 1:, 0].max(axis=1)
            signals.logit[part] = outputs["heads"][:, 0, 0]
            if "votes" in outputs:
                signals.forest[part] = outputs["votes"][:, 0]
        return signals
