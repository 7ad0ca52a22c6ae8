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
        self._likelihood, self._sizes = outputs["likelihood"], outputs["sizes"][0]
        self._cell_logits = outputs["heads"].reshape(-1)[1:]

    def run_one(self, tokens: Tokens, numbers: Numbers) -> list[float]:
        """Fill `view` for one row, and return its novelty signals."""
        self._tokens[:], self._numbers[:] = tokens, numbers
        self._session.run_with_iobinding(self._binding)
        logits = self._cell_logits
        return [self._likelihood.item(), logits.item(logits.argmax()), *self._sizes.tolist()]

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
        rows = len(tokens)
        novelty, forest, logit = signals = Signals(np.zeros((5, rows)), *np.zeros((2, rows)))
        names = [name for name in ("likelihood", "heads", "sizes", "votes") if name in self.view]
        for part, outputs in self.run(tokens, numbers, names):
            novelty[0, part] = outputs["likelihood"].ravel()
            novelty[1, part] = outputs["heads"][:, 1:, 0].max(axis=1)
            novelty[2:, part] = outputs["sizes"].T
            logit[part] = outputs["heads"][:, 0, 0]
            if "votes" in outputs:
                forest[part] = outputs["votes"][:, 0]
        return signals
