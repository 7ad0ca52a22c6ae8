"""From the encoder's view of one row to its causes and violations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead.data.results import Cause, Value, Violation
from edgead.data.rows import Floats
from edgead.data.schema import Role, Schema
from edgead.explain import associations as pairs
from edgead.explain import causes as cells
from edgead.explain.knowledge import Associations, Expectations, Mixture
from edgead.explain.tokenizer import Tokenizer
from edgead.explain.words import rounded_range, summarise

Observed = Mapping[int, Value]
"""Each column's value in the row, as the user knows it."""

_LEAST_SHARE = 0.1
"""Of a cause after the second."""
_LEAST_STRENGTH, _CLEAR_STRENGTH = 0.1, 0.3
_CLOSE_DEPENDENCE = 0.8
"""A value beyond all that training saw goes with nothing, so a stream names only such partners."""


class Interpreter:
    """Explains whichever row the arrays in `view` hold: the encoder's inputs and outputs."""

    support_weight = 0.5
    """The log-odds that M adds against a cell whose token is in a pair that normal rows avoid."""

    def __init__(
        self,
        schema: Schema,
        tokenizer: Tokenizer,
        mixture: Mixture,
        associations: Associations,
        expectations: Expectations,
        view: Mapping[str, NDArray[Any]],
    ) -> None:
        self._columns, self._names = schema.inputs, schema.names
        self._positions = {name: column for column, name in enumerate(schema.names)}
        self._tokenizer, self._mixture, self._expectations = tokenizer, mixture, expectations
        self._offsets, self._bounds = tokenizer.offsets.tolist(), expectations.bounds.tolist()
        self._known = tokenizer.known.tolist()
        self._is_state = [column.role is Role.STATE for column in schema.inputs]

        self._matrix = associations.matrix.astype(np.float32)
        self._support, self._dependence = associations.support, associations.dependence
        self._mean = float(self._matrix[self._support > 0].mean())
        self._rows = int(self._support.diagonal()[: self._offsets[1]].sum())

        self._tokens, self._numbers = view["tokens"], view["numbers"]
        self._fits, self._deviations = view["fits"], view["deviations"]
        self._spreads, self._evidence = view["spreads"], view["evidence"]
        self._logits, self._hidden = view["heads"].reshape(-1)[1:], view["hidden"][1:]
        self._attention = view["attention"]
        self._votes = view["votes"][1:] if "votes" in view else np.zeros(0, np.float32)

    def blame(self) -> Floats:
        """Each column's share in the row's being unlike normal ones."""
        mixture, tokens = self._mixture, self._tokens
        suspects = cells.choose_suspects(self._logits, self._evidence)
        chances = cells.fault_chances(
            suspects,
            tokens,
            self._fits,
            self._deviations,
            mixture.precisions,
            self._spreads,
            mixture.log_chances,
            self._expectations.fault_logs,
        )
        return cells.blame_cells(
            suspects, chances, self._logits, tokens, self._support, self._rows, self.support_weight
        )

    def with_votes(self, blame: Floats, kept: float) -> Floats:
        """Keep that much of `blame`, and share the rest by the columns' parts in the vote."""
        return cells.blend(blame, kept, self._votes)

    def causes(self, blame: Floats, observed: Observed, top: int) -> list[Cause]:
        found: list[Cause] = []
        for column in cells.largest(blame, top).tolist():
            share = blame.item(column)
            if share < _LEAST_SHARE and len(found) >= 2:
                break
            value, is_state = observed[column], self._is_state[column]
            expected = self._likely_states(column) if is_state else self._range(column, value)
            found.append(Cause(self._names[column], value, expected, _rounded(share)))
        return found

    def ranked_violations(
        self, blame: Floats, observed: Observed, top: int, *, flagged: bool, in_stream: bool
    ) -> list[Violation]:
        """Unless the row is `flagged` as a record, only what M has clearly not seen is a violation.

        A stream's sample may be anomalous for its timing alone, with all its pairs in order.
        """
        ranked = pairs.rank_pairs(
            self._matrix,
            self._support,
            self._rows,
            self._dependence,
            self._tokens,
            self._attention,
            blame,
            min(top, len(blame) ** 2),
            0.6 if flagged else 0.0,
            0.2 if flagged and not in_stream else 0.0,
        )
        least = _LEAST_STRENGTH if flagged else _CLEAR_STRENGTH
        return [
            self._violation(int(i), int(j), strength, observed)
            for strength, i, j in ranked.tolist()
            if strength >= least and not (in_stream and self._is_stray(int(i), int(j), observed))
        ]

    def paper_violations(self, observed: Observed) -> list[Violation]:
        """The paper's whole rule set. A pair that is in it both ways round is listed once."""
        ordered = pairs.paper_rules(self._matrix, self._mean, self._tokens, self._attention)
        strengths = np.triu(np.maximum(ordered, ordered.T))
        found = [
            self._violation(i, j, strengths.item(i, j), observed)
            for i, j in np.argwhere(strengths).tolist()
        ]
        return sorted(found, key=lambda violation: -violation.strength)

    def summary(self, causes: list[Cause], violations: list[Violation], *, voted: bool) -> str:
        """One line, without the weaker guesses in the ranked lists. `voted` is by the labels."""
        # A labelled kind of anomaly may be made of values that are each as expected.
        if voted and _is_expected(causes[0]):
            bare = [Cause(cause.column, cause.observed, [], cause.share) for cause in causes[:2]]
            return f"like the labelled anomalies: {summarise(bare, violations)}"
        if len(causes) > 1 and self._is_bystander(causes[1]):
            causes = causes[:1]
        if violations and not voted and not self._is_rule(violations[0]):
            violations = []
        return summarise(causes, violations)

    def _is_bystander(self, cause: Cause) -> bool:
        """It is as expected, or it is ordinary and only a value never seen would fit the row."""
        column = self._positions[cause.column]
        least, greatest = self._bounds[column]
        match cause.expected:
            case [float(low), float(high)] if low > greatest or high < least:
                return _within(cause.observed, [least, greatest])
        return _is_expected(cause)

    def _is_rule(self, violation: Violation) -> bool:
        """Its columns depend on each other, and training saw enough to judge these values."""
        i, j = (self._positions[name] for name in violation.columns)
        first, second = violation.values
        unknown = self._is_beyond(i, first) and self._is_beyond(j, second)
        return self._dependence.item(i, j) > 0 and not unknown

    def _is_stray(self, blamed: int, partner: int, observed: Observed) -> bool:
        loose = self._dependence.item(blamed, partner) < _CLOSE_DEPENDENCE
        return loose and self._is_beyond(blamed, observed[blamed])

    def _is_beyond(self, column: int, value: Value) -> bool:
        return isinstance(value, float) and not _within(value, self._bounds[column])

    def _violation(self, i: int, j: int, strength: float, observed: Observed) -> Violation:
        return Violation(
            [self._names[i], self._names[j]], [observed[i], observed[j]], _rounded(strength)
        )

    def _range(self, column: int, value: Value) -> list[float]:
        low, high = cells.expected_range(
            column,
            self._tokens.item(column),
            self._numbers.item(column),
            self._fits,
            self._deviations,
            self._spreads,
            self._mixture.log_chances,
        )
        low, high = self._tokenizer.unsquash(column, low), self._tokenizer.unsquash(column, high)
        least, greatest = self._bounds[column]
        if low <= greatest and high >= least:
            low, high = max(low, least), min(high, greatest)
        elif _within(value, [low, high]):  # it fits a row that is out of range as a whole
            low, high = least, greatest
        return rounded_range(low, high)

    def _likely_states(self, column: int) -> list[str]:
        tokens = cells.expected_states(
            self._offsets[column],
            self._offsets[column + 1] - 2,
            self._tokens.item(column),
            self._fits,
            self._mixture.log_chances,
            self._hidden[column],
            self._expectations.state_head,
        )
        states = self._columns[column].states
        return [states[int(self._known[token])] for token in tokens.tolist()]


def _within(value: Value, ends: Sequence[Any]) -> bool:
    return isinstance(value, float) and bool(ends[0] <= value <= ends[1])


def _is_expected(cause: Cause) -> bool:
    return cause.observed in cause.expected or _within(cause.observed, cause.expected)


def _rounded(share: float) -> float:
    """To four places, several times faster than `round`."""
    return int(share * 1e4 + 0.5) / 1e4
