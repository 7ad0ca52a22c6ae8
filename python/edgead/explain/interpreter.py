"""From the encoder's view of one row to its causes and violations."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgead.data.results import Cause, Value, Violation
from edgead.data.rows import Floats
from edgead.data.schema import Role, Schema
from edgead.explain import associations as pairs
from edgead.explain import causes as cells
from edgead.explain.knowledge import Associations, Expectations, Reference
from edgead.explain.spans import Spans
from edgead.explain.tokenizer import Tokenizer
from edgead.explain.words import LIKE_LABELLED, date_range, rounded_range, summarise

Observed = Mapping[int, Value]
"""Each column's value in the row, as the user knows it."""

_LEAST_SHARE = 0.1
"""Of a cause after the second."""
_LEAST_STRENGTH, _CLEAR_STRENGTH = 0.08, 0.3
_PREDICTED_SPREADS = 4
"""These hold 98% of a Student's t, about as much as the range that the modes give."""
_NEARLY = 0.8
"""Of the level. Beside a cell that is out of range, less is needed to believe in another."""
_UNBLAMED = 0.05
"""The blame that a broken limit's column counts as having at least."""
_CONDITION = 0.3
"""The blame of the column that a limit is kept by, beside those that it is on."""
_CLOSE_DEPENDENCE = 0.8
"""A value beyond all that training saw goes with nothing, so a stream names only such partners."""


class Interpreter:
    """Explains whichever row the arrays in `view` hold: the encoder's inputs and outputs."""

    def __init__(
        self,
        schema: Schema,
        tokenizer: Tokenizer,
        spans: Spans,
        reference: Reference,
        associations: Associations,
        expectations: Expectations,
        view: Mapping[str, NDArray[Any]],
    ) -> None:
        self._columns, self._names = schema.inputs, schema.names
        self._positions = {name: column for column, name in enumerate(schema.names)}
        self._tokenizer, self._mixture, self._expectations = (
            tokenizer,
            reference.mixture,
            expectations,
        )
        self._spans, self._anchors, self._limits = spans, spans.anchors(), reference.limits
        self._rules = [self._limits.rule(index) for index in range(len(view["surprises"]))]
        self._sizes = [len(rule.involved) for rule in self._rules]
        self._stakes = np.zeros((len(self._rules), len(self._names)))
        for stakes, rule in zip(self._stakes, self._rules, strict=True):
            stakes[list(rule.involved)] = [_CONDITION if c == rule.by else 1 for c in rule.involved]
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
        self._attention, self._surprises = view["attention"], view["surprises"]
        self._predictions = view["predictions"][1:] if "predictions" in view else None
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
        return cells.blame_cells(suspects, chances, self._logits)

    def with_votes(self, blame: Floats, kept: float) -> Floats:
        """Keep that much of `blame`, and share the rest by the columns' parts in the vote."""
        return cells.blend(blame, kept, self._votes)

    def broken_limits(self, level: float) -> list[int]:
        """The rules whose surprise reaches `level`: the simplest first, and then the furthest."""
        surprises, sizes = self._surprises.tolist(), self._sizes
        broken = [index for index, surprise in enumerate(surprises) if surprise >= level]
        if any(sizes[index] == 1 for index in broken):
            broken = [at for at, surprise in enumerate(surprises) if surprise >= _NEARLY * level]
        return sorted(broken, key=lambda at: (sizes[at], -surprises[at]))

    def with_limits(self, blame: Floats, broken: Sequence[int], kept: float) -> Floats:
        """Keep at most that much of `blame`, and give the rest to the columns of `broken` limits.

        Cells that are each out of their own range are at fault even if they agree with one
        another. A rule between columns cannot tell them apart, so it follows the blame they have.
        """
        lone = [index for index in broken if self._sizes[index] == 1]
        if len(lone) > 1:
            kept = min(kept, 1 / len(lone) ** 2)
        elif lone and not self._stakes[lone[0], blame.argmax()]:
            kept = min(kept, 0.5)  # which puts it first
        if kept == 1:
            return blame
        parts = self._stakes[lone or list(broken)].sum(axis=0) * (blame + _UNBLAMED)
        return cells.blend(blame, kept, parts.astype(np.float32))

    def causes(
        self, blame: Floats, observed: Observed, row: Floats, broken: Sequence[int], top: int
    ) -> list[Cause]:
        """`row` holds the values as they were read, and `broken` the limits that they break."""
        found: list[Cause] = []
        values = self._spans.of(row[None]).tolist()[0]
        for column in cells.largest(blame, top).tolist():
            share = blame.item(column)
            if share < _LEAST_SHARE and len(found) >= 2:
                break
            expected = self._expected(column, row, values, broken)
            found.append(Cause(self._names[column], observed[column], expected, _rounded(share)))
        return found

    def ranked_violations(
        self,
        blame: Floats,
        observed: Observed,
        top: int,
        broken: Sequence[int],
        *,
        flagged: bool,
        in_stream: bool,
    ) -> list[Violation]:
        """Unless the row is `flagged` as a record, only what M clearly lacks is a violation.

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
            _LEAST_STRENGTH if flagged else _CLEAR_STRENGTH,
        )
        listed = dict.fromkeys(self._known_pairs(blame, broken) if flagged else (), 1.0)
        for strength, first, second in ranked.tolist():
            i, j = int(first), int(second)
            if (j, i) not in listed and not (in_stream and self._is_stray(i, j, observed)):
                listed.setdefault((i, j), strength)
        return [self._violation(*pair, each, observed) for pair, each in [*listed.items()][:top]]

    def paper_violations(self, observed: Observed) -> list[Violation]:
        """The paper's whole rule set. A pair that is in it both ways round is listed once."""
        ordered = pairs.paper_rules(self._matrix, self._mean, self._tokens, self._attention)
        strengths = np.triu(np.maximum(ordered, ordered.T))
        found = [
            self._violation(i, j, strengths.item(i, j), observed)
            for i, j in np.argwhere(strengths).tolist()
        ]
        return sorted(found, key=lambda violation: -violation.strength)

    def summary(
        self,
        causes: list[Cause],
        violations: list[Violation],
        broken: Sequence[int],
        *,
        voted: bool,
    ) -> str:
        """One line, without the weaker guesses in the ranked lists. `voted` is by the labels."""
        # A labelled kind of anomaly may be made of values that are each as expected.
        if voted and _is_expected(causes[0]):
            bare = [Cause(cause.column, cause.observed, [], cause.share) for cause in causes[:2]]
            return f"{LIKE_LABELLED}: {summarise(bare, violations)}"
        if len(causes) > 1 and self._is_bystander(causes[1]):
            causes = causes[:1]
        is_known = violations and violations[0].strength == 1 and (broken or self._anchors)
        if violations and not voted and not is_known and not self._is_rule(violations[0]):
            violations = []
        return summarise(causes, violations)

    def _known_pairs(self, blame: Floats, broken: Sequence[int]) -> list[tuple[int, int]]:
        """A blamed date with the one that it follows, and the pairs of a broken limit."""
        known = []
        if self._anchors and (first := int(blame.argmax())) in self._anchors:
            known.append((first, self._anchors[first]))
        if broken:
            involved = sorted(self._rules[broken[0]].involved, key=blame.item, reverse=True)
            known += combinations(involved, 2)
        return known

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

    def _expected(
        self, column: int, row: Floats, values: list[float], broken: Sequence[int]
    ) -> Sequence[float | str]:
        if self._is_state[column]:
            return self._likely_states(column)
        ends = self._range(column, value := values[column])
        for index in [each for each in broken if column in self._rules[each].columns][:1]:
            edges = self._limits.edges(index, self._tokens)
            low, high = sorted(self._rules[index].solved(values, column, edge) for edge in edges)
            low, high = max(low, self._bounds[column][0]), min(high, self._bounds[column][1])
            is_sharper = ends[1] - ends[0] < high - low and ends[0] <= high and low <= ends[1]
            if low <= high and (not is_sharper or _within(value, ends)):
                ends = [low, high]
        if self._columns[column].dates:
            return [date_range(self._spans.dates(row, column, ends), like=row.item(column))]
        return rounded_range(*ends)

    def _range(self, column: int, value: float) -> list[float]:
        low, high = cells.expected_range(
            column,
            self._tokens.item(column),
            self._numbers.item(column),
            self._fits,
            self._deviations,
            self._spreads,
            self._mixture.log_chances,
        )
        if self._predictions is not None:  # a curved rule is sharper than the modes can draw it
            _, mean, spread = self._predictions[column].tolist()
            reach = _PREDICTED_SPREADS * spread
            # Beside a wild cell, a prediction can be sharp and yet anywhere.
            if low < mean < high and 2 * reach < high - low:
                low, high = mean - reach, mean + reach
        low, high = self._tokenizer.unsquash(column, low), self._tokenizer.unsquash(column, high)
        least, greatest = self._bounds[column]
        if low <= greatest and high >= least:
            low, high = max(low, least), min(high, greatest)
        elif _within(value, [low, high]):  # it fits a row that is out of range as a whole
            low, high = least, greatest
        return [low, high]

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
