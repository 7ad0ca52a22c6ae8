"""Choosing the quantities whose limits are worth keeping: those that made-up faults break."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations, islice

import numpy as np

from edgead.data.rows import Floats, Mask
from edgead.explain.limits import Rule
from edgead.explain.tokenizer import Tokenizer, Tokens
from edgead_export.records.groups import Groups

Bounds = Callable[[Groups], Floats]
"""Gives the lower and the upper bound of each group, (groups, 2)."""

_MOST_ROWS = 8000
_MOST_TRIED = 300
"""Of each family of rules. A narrow table has fewer; of a wide one's, the likeliest are tried."""
_MOST_CHOSEN = 32
_PARTNERS = 4
_MOSTLY = 0.9
_FEWEST_CAUGHT = 6
_CAUGHT_FOR_A_FALSE_ALARM, _PRIOR_FALSE_ALARMS = 5, 2


def choose_rules(
    tokenizer: Tokenizer,
    values: Floats,
    bounds_of: Bounds,
    rng: np.random.Generator,
    *,
    least_caught: float,
    faulty: bool,
) -> list[Rule]:
    """Each number by itself, then in turn the rule that catches the most faults still uncaught.

    A fault is one cell swapped in from another row. A rule must add the share `least_caught` of
    them, and let pass rows that its bounds were not fitted on. `values` may be `faulty` themselves.
    """
    values = values[:_MOST_ROWS]
    tokens, rows = tokenizer.vocabulary.lookup(values), np.arange(len(values))
    donors, least = rng.permutation(rows), max(_FEWEST_CAUGHT, least_caught * len(rows))
    catches, false_alarms = {}, dict[Rule, int]()
    for rule in _candidates(tokenizer, values, faulty):
        bounds = bounds_of(Groups.of(rule, tokenizer, values[::2], tokens[::2]))
        is_outside = partial(_is_outside, rule, bounds, tokenizer, values, tokens, donors)
        caught = {column: is_outside(column) for column in rule.involved}
        alarms = false_alarms[rule] = 2 * int(np.count_nonzero(is_outside(None)[1::2]))
        most = max(int(np.count_nonzero(each)) for each in caught.values())
        if most >= least and most >= _CAUGHT_FOR_A_FALSE_ALARM * (alarms + _PRIOR_FALSE_ALARMS):
            catches[rule] = caught
    chosen: list[Rule] = []
    uncaught = np.ones(values.T.shape, bool)

    def gain(rule: Rule) -> float:
        counts = [np.count_nonzero(rows & uncaught[c]) for c, rows in catches[rule].items()]
        # Some of them are caught by chance, as sound rows are. Faulty rows are no false alarms.
        return sum(counts) / len(counts) - (0 if faulty else 2 * false_alarms[rule])

    while len(chosen) < _MOST_CHOSEN:
        gains = {rule: its for rule in catches if (its := gain(rule)) >= least}
        if not gains:
            break
        catches = {rule: catches[rule] for rule in gains}
        # Limits for each range of a number can mimic a plain rule, but only in coarse steps.
        plain = [rule for rule in gains if rule.by < 0 or not tokenizer.gains[rule.by]]
        chosen.append(best := max(plain or gains, key=gains.__getitem__))
        for column, now_caught in catches.pop(best).items():
            uncaught[column] &= ~now_caught
    return [Rule((column,)) for column in np.flatnonzero(tokenizer.gains).tolist()] + chosen


def _is_outside(
    rule: Rule,
    bounds: Floats,
    tokenizer: Tokenizer,
    values: Floats,
    tokens: Tokens,
    donors: Tokens,
    swapped: int | None,
) -> Mask:
    amounts = rule.amounts([values[donors if c == swapped else ..., c] for c in rule.columns])
    if rule.by >= 0:
        by = tokens[donors if rule.by == swapped else ..., rule.by]
        bounds = bounds[by - tokenizer.offsets[rule.by]]
    outside: Mask = (amounts < bounds[:, 0]) | (amounts > bounds[:, 1])
    return outside


def _candidates(tokenizer: Tokenizer, values: Floats, faulty: bool) -> Iterator[Rule]:
    varies = np.fmin.reduce(values) < np.fmax.reduce(values)
    numbers = np.flatnonzero(varies & (tokenizer.gains != 0)).tolist()
    states = np.flatnonzero(varies & (tokenizer.gains == 0)).tolist()
    states.sort(key=lambda column: -np.diff(tokenizer.offsets)[column])
    present = np.isfinite(values).sum(axis=0)
    may_multiply, may_divide = (
        signs.sum(axis=0) >= (_MOSTLY if faulty else 1) * present
        for signs in (values >= 0, values > 0)
    )

    def is_sound(rule: Rule) -> bool:
        terms = zip(rule.columns, rule.signs, strict=True)
        return not rule.is_product or all(
            (may_multiply if sign > 0 else may_divide)[column] for column, sign in terms
        )

    def first(rules: Iterator[Rule]) -> list[Rule]:
        return list(islice(filter(is_sound, rules), _MOST_TRIED))

    closeness = _closeness(tokenizer.encode(values)[1].astype(np.float64))
    related = sorted(combinations(numbers, 2), key=lambda pair: -closeness[pair])
    pairs = first(rule for pair in related for rule in _of_pair(*pair, may_divide))
    yield from pairs
    yield from first(Rule((column,), by=by) for by in states for column in numbers)
    yield from first(rule._replace(by=by) for rule in pairs for by in states)
    yield from first(
        Rule((column, *partners), (1, -1, -1), is_product)
        for column in sorted(numbers, key=lambda column: -closeness[column].max())
        for partners in combinations(
            sorted(set(numbers) - {column}, key=lambda other: -closeness[column, other])[
                :_PARTNERS
            ],
            2,
        )
        for is_product in (False, True)
    )
    if not faulty and len(pairs) * (len(numbers) - 2) <= _MOST_TRIED:
        yield from (r._replace(by=by) for r in pairs for by in numbers if by not in r.columns)


def _of_pair(first: int, second: int, may_divide: Mask) -> Iterator[Rule]:
    yield Rule((first, second), (1, -1))
    yield Rule((first, second) if may_divide[second] else (second, first), (1, -1), True)
    yield Rule((first, second), (1, 1), True)


def _closeness(numbers: Floats) -> Floats:
    """The size of each pair's correlation, and 0 on the diagonal."""
    centred = numbers - numbers.mean(axis=0)
    units = centred / (np.linalg.norm(centred, axis=0) + 1e-12)
    closeness: Floats = np.abs(units.T @ units) * (1 - np.eye(numbers.shape[1]))
    return closeness
