"""Running the record encoder, on one row with little overhead or on many."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead._core import LimitChecker, Modes, Neighbours
from edgead.data.rows import Floats, Singles
from edgead.detect.records.scoring import Signals
from edgead.detect.session import open_session
from edgead.explain.knowledge import Reference
from edgead.explain.tokenizer import Tokenizer, Tokens

Arrays = dict[str, NDArray[Any]]

EVIDENCE = 3
"""Per cell: how much better its row fits without it, its deviation, and its number."""
NEIGHBOUR_SIGNALS = 2
NEAREST = 3

_SCORED_OUTPUTS = ("heads", "predictions", "votes", "linear_logit")
_MISFIT = 0
"""Its place among a cell's `predictions`, before the mean and the spread."""
_CELLS_PER_PASS, _ATTENTION_PER_RUN = 1 << 16, 1 << 17
"""Batches are cut so that their cells, and the graph's attention, stay in the processor's cache."""


def graph_inputs(modes: Modes, tokens: Tokens, numbers: Singles) -> tuple[Arrays, Floats]:
    """What the graph reads of some rows, and the mixture's signals: (rows, 1 + EVIDENCE)."""
    evidence = np.empty((*tokens.shape, EVIDENCE), np.float32)
    signals = np.empty((len(tokens), 1 + EVIDENCE))
    modes.weigh(tokens, numbers, evidence, signals)
    return {"tokens": tokens, "numbers": numbers[:, :, None], "evidence": evidence}, signals


def neighbours_among(
    points: NDArray[np.float16], tokenizer: Tokenizer, nearest: int = NEAREST
) -> Neighbours:
    return Neighbours(points.astype(np.float32), tokenizer.gains == 0, nearest)


class EncoderSession:
    """The tokenizer, the reference and the graph, whose outputs `edgead_export.records` defines."""

    def __init__(self, graph: bytes, tokenizer: Tokenizer, reference: Reference) -> None:
        mixture, points, limits = reference
        self._session = open_session(graph)
        self._tokenizer, self._modes = tokenizer, Modes(*mixture)
        self._neighbours = neighbours_among(points, tokenizer) if len(points) else None
        self._checker = LimitChecker(*limits, len(tokenizer.gains))
        self._distances = np.zeros((1, NEIGHBOUR_SIGNALS))
        self._surprises = np.zeros((1, len(limits.limit_rules)))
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
        self.view["surprises"] = self._surprises[0]
        self._evidence, self._cell_logits = inputs["evidence"], self.view["heads"][1:, 0]
        # The graph of a model of format 1 predicts no numbers.
        self._misfits = self.view.get("predictions", np.zeros((1, 1)))[:, _MISFIT]

    def run_one(self, values: Floats) -> tuple[list[float], float]:
        """Fill `view` from `values`, (1, columns). Returns the row's SIGNALS, and its breach."""
        tokens, numbers = self._tokens, self._numbers
        self._tokenizer.encode_into(values, tokens, numbers)
        self._modes.weigh(tokens, numbers, self._evidence, self._signals)
        self._session.run_with_iobinding(self._binding)
        if self._neighbours:
            self._neighbours.weigh(tokens, numbers, self._distances)
        logits = self._cell_logits.tolist()
        signals = [
            max(logits),
            *self._signals.tolist()[0],
            sum(logits) / len(logits),
            *self._distances.tolist()[0],
            max(self._misfits.tolist()) ** 2,
        ]
        return signals, self._checker.check(values, tokens, self._surprises)

    def inputs(self, values: Floats) -> Arrays:
        return graph_inputs(self._modes, *self._tokenizer.encode(values))[0]

    def run(self, inputs: Arrays, names: Sequence[str]) -> Iterator[tuple[slice, list[Singles]]]:
        """The outputs named, for one part of the `inputs` after another."""
        rows, columns = inputs["tokens"].shape
        size = max(1, _ATTENTION_PER_RUN // (columns + 1) ** 2)
        for start in range(0, rows, size):
            part = slice(start, start + size)
            yield part, self._session.run(names, {name: a[part] for name, a in inputs.items()})

    def signals(self, values: Floats, floors: Floats | None = None) -> Signals:
        """`floors` gives each token's least score."""
        size = max(1, _CELLS_PER_PASS // values.shape[1])
        starts = range(0, max(len(values), 1), size)
        return Signals.joined([self._signals_of(values[at : at + size], floors) for at in starts])

    def _signals_of(self, values: Floats, floors: Floats | None) -> Signals:
        rows, (tokens, numbers) = len(values), self._tokenizer.encode(values)
        inputs, by_modes = graph_inputs(self._modes, tokens, numbers)
        names = [name for name in _SCORED_OUTPUTS if name in self.view]
        found = {name: np.empty((rows, *self.view[name].shape)) for name in names}
        for part, outputs in self.run(inputs, names):
            for whole, output in zip(found.values(), outputs, strict=True):
                whole[part] = output
        distances = np.zeros((rows, NEIGHBOUR_SIGNALS))
        if self._neighbours:
            self._neighbours.weigh(tokens, numbers, distances)
        surprises = np.empty((rows, self._surprises.shape[1]))
        self._checker.check(values, tokens, surprises)
        logits, zeros = found["heads"][:, 1:, 0], np.zeros(rows)
        misfit = found["predictions"][..., _MISFIT].max(1) ** 2 if "predictions" in found else zeros
        return Signals(
            np.vstack([logits.max(axis=1), by_modes.T, logits.mean(axis=1), distances.T, misfit]),
            breach=surprises.max(axis=1, initial=0),
            floor=zeros if floors is None else floors[tokens].max(axis=1),
            forest=found["votes"][:, 0] if "votes" in found else zeros,
            linear=found["linear_logit"][:, 0] if "votes" in found else zeros,
            logit=found["heads"][:, 0, 0],
        )
