"""Running the record encoder, on one row with little overhead or on many."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead._core import Modes
from edgead.data.rows import Floats, Singles
from edgead.detect.records.scoring import Signals
from edgead.detect.session import open_session
from edgead.explain.knowledge import Mixture
from edgead.explain.tokenizer import Tokenizer, Tokens

Arrays = dict[str, NDArray[Any]]

EVIDENCE = 3
"""Per cell: how much better its row fits without it, its deviation, and its number."""

_ATTENTION_PER_RUN = 1 << 16
"""Batches are cut so that their attention weights stay in the processor's cache."""


def graph_inputs(modes: Modes, tokens: Tokens, numbers: Singles) -> tuple[Arrays, Floats]:
    """What the graph reads of some rows, and the mixture's signals: (rows, 1 + EVIDENCE)."""
    evidence = np.empty((*tokens.shape, EVIDENCE), np.float32)
    signals = np.empty((len(tokens), 1 + EVIDENCE))
    modes.weigh(tokens, numbers, evidence, signals)
    return {"tokens": tokens, "numbers": numbers[:, :, None], "evidence": evidence}, signals


class EncoderSession:
    """The tokenizer, the mixture and the graph, whose outputs `edgead_export.records` defines."""

    def __init__(self, graph: bytes, tokenizer: Tokenizer, mixture: Mixture) -> None:
        self._session = open_session(graph)
        self._tokenizer, self._modes = tokenizer, Modes(*mixture)
        self._tokens, self._numbers = tokenizer.encode(tokenizer.centres[None])
        inputs, self._signals = graph_inputs(self._modes, self._tokens, self._numbers)
        names = [output.name for output in self._session.get_outputs()]
        outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
        self._binding = self._session.io_binding()
        for name, array in inputs.items():
            self._binding.bind_cpu_input(name, array)
        for name, array in outputs.items():
            self._binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        self.view: Arrays = {name: array[0] for name, array in (inputs | outputs).items()}
        """All about the row of the last `run_one`, which writes these arrays in place."""
        self.view["fits"] = self._modes.fits
        self.view["deviations"] = self._modes.deviations.reshape(mixture.means.shape)
        self.view["spreads"] = self._modes.spreads.reshape(mixture.means.shape)
        self._evidence, self._cell_logits = inputs["evidence"], self.view["heads"][1:, 0]

    def run_one(self, values: Floats) -> list[float]:
        """Fill `view` from `values`, (1, columns), and return the row's novelty signals."""
        self._tokenizer.encode_into(values, self._tokens, self._numbers)
        self._modes.weigh(self._tokens, self._numbers, self._evidence, self._signals)
        self._session.run_with_iobinding(self._binding)
        return [max(self._cell_logits.tolist()), *self._signals.tolist()[0]]

    def run(self, values: Floats, names: Sequence[str]) -> Iterator[tuple[slice, Arrays]]:
        """For one part of the rows after another: the inputs, `signals`, and the outputs named."""
        size = max(1, _ATTENTION_PER_RUN // (values.shape[1] + 1) ** 2)
        for start in range(0, len(values), size):
            part = slice(start, start + size)
            inputs, signals = graph_inputs(self._modes, *self._tokenizer.encode(values[part]))
            outputs = dict(zip(names, self._session.run(names, inputs), strict=True))
            yield part, {**inputs, "signals": signals, **outputs}

    def signals(self, values: Floats, floors: Floats | None = None) -> Signals:
        """`floors` gives each token's least score."""
        rows = len(values)
        signals = Signals(np.zeros((2 + EVIDENCE, rows)), *np.zeros((4, rows)))
        for part, found in self.run(
            values, [name for name in ("heads", "votes", "linear_logit") if name in self.view]
        ):
            signals.novelty[0, part] = found["heads"][:, 1:, 0].max(axis=1)
            signals.novelty[1:, part] = found["signals"].T
            signals.logit[part] = found["heads"][:, 0, 0]
            if floors is not None:
                signals.floor[part] = floors[found["tokens"]].max(axis=1)
            if "votes" in found:
                signals.forest[part] = found["votes"][:, 0]
                signals.linear[part] = found["linear_logit"][:, 0]
        return signals
