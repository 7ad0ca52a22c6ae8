"""Limits that normal rows keep: on a column, or on a difference, product or ratio of a few."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats
from edgead.explain.tokenizer import Tokens

TERMS = 3
EDGE, START, SCALE, COUNT, RARITY = range(5)
"""A tail: its outermost value, where it starts, its scale, the rows which that scale rests on,
and -log of the share of rows that lie in it."""


class Rule(NamedTuple):
    """A quantity whose limits are kept. `(a, b), (1, -1)` is a - b, or a / b if `is_product`."""

    columns: tuple[int, ...]
    signs: tuple[int, ...] = (1,)
    is_product: bool = False
    by: int = -1
    """The column for each of whose tokens the quantity has limits of its own, if there is one."""

    @property
    def involved(self) -> tuple[int, ...]:
        return self.columns if self.by < 0 else (*self.columns, self.by)

    def amounts(self, columns: Sequence[Floats]) -> Floats:
        """From the values of its `columns`, in that order."""
        operations = (np.divide, np.multiply) if self.is_product else (np.subtract, np.add)
        amounts = np.asarray(float(self.is_product))
        with np.errstate(all="ignore"):
            for values, sign in zip(columns, self.signs, strict=True):
                amounts = operations[sign > 0](amounts, values)
        return amounts

    def solved(self, row: Sequence[float], column: int, amount: float) -> float:
        """The value of `column` at which the row would have that amount. NaN if there is none."""
        terms = dict(zip(self.columns, self.signs, strict=True))
        sign = terms.pop(column)
        if not self.is_product:
            return sign * (amount - sum(row[other] * its for other, its in terms.items()))
        try:
            return float((amount / math.prod(row[o] ** its for o, its in terms.items())) ** sign)
        except (ZeroDivisionError, OverflowError):
            return math.nan


class Limits(NamedTuple):
    limit_rules: NDArray[np.int64]
    """(rules, 11): TERMS columns, their signs, `is_product`, `by`, its first token, and the
    first and the number of the rule's groups."""
    limit_tails: Floats
    """(groups, 2, 5): a lower and an upper tail."""

    @classmethod
    def of(cls, rules: Sequence[Rule], tails: Sequence[Floats], offsets: Tokens) -> Self:
        packed, first = np.zeros((len(rules), 2 * TERMS + 5), np.int64), 0
        for row, rule, own in zip(packed, rules, tails, strict=True):
            row[: len(rule.columns)] = rule.columns
            row[TERMS : TERMS + len(rule.signs)] = rule.signs
            row[2 * TERMS :] = rule.is_product, rule.by, offsets[rule.by], first, len(own)
            first += len(own)
        return cls(packed, np.concatenate([np.empty((0, 2, RARITY + 1)), *tails]))

    def rule(self, index: int) -> Rule:
        row = self.limit_rules[index].tolist()
        signs = tuple(filter(None, row[TERMS : 2 * TERMS]))
        return Rule(tuple(row[: len(signs)]), signs, bool(row[2 * TERMS]), row[2 * TERMS + 1])

    def edges(self, index: int, tokens: Tokens) -> list[float]:
        """The least and the greatest amount of a rule in normal rows with those tokens."""
        by, first_token, first_group, _ = self.limit_rules[index, 2 * TERMS + 1 :].tolist()
        group = first_group + (0 if by < 0 else tokens.item(by) - first_token)
        return [self.limit_tails.item(group, side, EDGE) for side in (0, 1)]
