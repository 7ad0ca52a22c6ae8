"""Fences: where a quantity's normal values end, judged without its outermost twentieth."""

from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgead.data.rows import Floats, Indices
from edgead.explain.limits import Rule
from edgead.explain.tokenizer import Tokenizer, Tokens
from edgead_export.records.groups import OUTWARD, Groups
from edgead_export.records.rules import choose_rules

FAULTY_SHARE = 0.05
"""The most faults among its rows that training withstands."""

_FAR, _GAP = 16, 2
"""In scales of the tail: how far out a fence is at most, and the narrowest gap that gets one."""
_GAP_DEPTH, _INNER_PLACES = 10, 40
_STRETCH, _VALLEY_DEPTH = 8, 6
"""So many values in a row span a valley if they take that many times the room of some beyond."""
_LEAST_CAUGHT = 0.3
"""Only a tight rule may call a row faulty."""
_NEAR_ZERO = 0.1
"""Of a column's median size."""
_STRAY_SHARE, _MOST_STATES = 0.15, 40
_SIGN_REACH, _FEWEST_NEGATIVE = 4, 5


def beyond_fences(
    tokenizer: Tokenizer, values: Floats, rng: np.random.Generator
) -> Iterator[tuple[Indices, Sequence[int]]]:
    """For each number and each tight rule: the rows that lie far from the rest, and its columns."""
    tokens = tokenizer.vocabulary.lookup(values)
    for rule in choose_rules(
        tokenizer, values, _fences, rng, least_caught=_LEAST_CAUGHT, faulty=True
    ):
        rows = _outside(rule, Groups.of(rule, tokenizer, values, tokens))
        if rule.is_product:  # where every term is next to 0, a little noise makes any ratio
            terms = np.abs(values[:, rule.columns])
            rows = rows[(terms[rows] > _NEAR_ZERO * np.nanmedian(terms, axis=0)).any(axis=1)]
        yield rows, rule.involved
    yield from _stray_states(tokenizer, tokens)


def _outside(rule: Rule, groups: Groups) -> Indices:
    lows, highs = np.repeat(_fences(groups), groups.sizes, axis=0).T
    is_outside = (groups.amounts < lows) | (groups.amounts > highs)
    if len(rule.involved) == 1:
        is_outside[: _wrong_signs(groups.amounts)] = True
    rows: Indices = groups.rows[is_outside]
    return rows


@np.errstate(all="ignore")  # a group of too few rows has fences of NaN
def _fences(groups: Groups) -> Floats:
    sizes = groups.sizes
    faults = FAULTY_SHARE * sizes
    outer = np.minimum(np.ceil(faults + 2.5 * np.sqrt(faults)).astype(np.intp), sizes // 4)
    inner = np.minimum(3 * outer, sizes // 2)
    starts = groups.outermost(outer)
    scales = (starts - groups.outermost(inner)) / np.log((inner + 1) / (outer + 1))[:, None]
    # A tail that is long beside the body of its distribution goes on widening.
    spreads = groups.outermost(sizes // 4).sum(axis=1, keepdims=True) / 1.35
    scales *= np.where(spreads > groups.noise, np.maximum(scales / spreads, 1), 1)
    scales = np.maximum(np.fmax(scales, groups.pooled(scales)), groups.step)
    scales *= 1 + 2 / (inner - outer)[:, None]  # few rows may lie close by chance
    gaps, valleys = _gaps(groups, outer, _GAP * scales), _valleys(groups, outer, scales)
    return np.asarray(np.fmin.reduce([starts + _FAR * scales, gaps, valleys]) * OUTWARD)


def _gaps(groups: Groups, outer: Indices, least: Floats) -> Floats:
    """A place in the innermost wide gap among each group's `outer` values, or infinity.

    A gap is wide beside the `least`, and beside how the values just within it thin out.
    """
    ranks = np.arange(outer.max() + 1 + _STRETCH)
    amounts = groups.outermost(np.minimum(ranks, groups.sizes[:, None] // 2))
    within = sliding_window_view(amounts[:, 1:], _STRETCH, axis=1)
    thinning = within.mean(axis=3) - within[..., -1]
    gaps = amounts[:, :-_STRETCH] - within[..., 0]
    is_wide = (gaps > _GAP_DEPTH * thinning) & (gaps > least[:, None])
    is_wide &= (ranks[:-_STRETCH] < outer[:, None])[..., None]
    return np.asarray(np.where(is_wide, within[..., 0] + least[:, None], np.inf).min(axis=1))


def _valleys(groups: Groups, outer: Indices, least: Floats) -> Floats:
    """Where each group's `outer` values thin out and then crowd again, or infinity.

    A tail only ever thins out, so what crowds beyond a valley as wide as `least` is no part of it.
    """
    ranks = np.arange(outer.max() + _STRETCH + 1)
    amounts = groups.outermost(np.minimum(ranks, groups.sizes[:, None] // 2))
    far, near = amounts[:, :-_STRETCH], amounts[:, _STRETCH:]
    middles = (far + near) / 2
    # By the distance from the median, or a wide cluster far out would not seem crowded.
    widths = (far - near) / (middles - groups.outermost(groups.sizes // 2)[:, None])
    densest = np.fmin.accumulate(widths, axis=1)
    is_outer = (ranks[:-_STRETCH] <= outer[:, None])[..., None]
    # Rounded values have valleys all along, so it must also be wider than those further in.
    places = np.linspace(outer, groups.sizes // 2, _INNER_PLACES, axis=1, dtype=int)
    inner = groups.outermost(places)
    least = np.maximum(least, 2 * np.maximum(-np.diff(inner, axis=1), groups.step).max(axis=1))
    is_valley = is_outer & (widths > _VALLEY_DEPTH * densest) & (far - near > least[:, None])
    widest = np.where(is_valley, widths, 0).argmax(axis=1)[:, None]
    return np.where(is_valley.any(axis=1), np.take_along_axis(middles, widest, 1)[:, 0], np.inf)


def _stray_states(tokenizer: Tokenizer, tokens: Tokens) -> Iterator[tuple[Indices, Sequence[int]]]:
    """The rows that break a rule by which one category settles another, as a city its country."""
    states = np.flatnonzero(tokenizer.gains == 0)[:_MOST_STATES]
    codes, sizes = (tokens - tokenizer.offsets[:-1]).T, np.diff(tokenizer.offsets)
    for first, second in permutations(states, 2):
        pairs = codes[first] * sizes[second] + codes[second]
        counts = np.bincount(pairs, minlength=sizes[first] * sizes[second]).reshape(
            sizes[first], -1
        )
        is_stray = (counts < _STRAY_SHARE * counts.max(axis=1, keepdims=True)).ravel()[pairs]
        unsettled, by_chance = (
            1 - c.max(axis=-1).sum() / len(pairs) for c in (counts, counts.sum(0))
        )
        if unsettled < min(1.5 * FAULTY_SHARE, by_chance * _STRAY_SHARE):
            yield np.flatnonzero(is_stray), (first, second)


def _wrong_signs(rising: Floats) -> int:
    """How many values are negative, if they are few and are not the tail of the positive ones.

    A tail that crosses 0 reaches about as far below it as equally many values do above.
    """
    count, first_positive = (int(np.searchsorted(rising, 0, side)) for side in ("left", "right"))
    is_few = _FEWEST_NEGATIVE <= count <= 1.5 * FAULTY_SHARE * (len(rising) - first_positive)
    return count * (is_few and -rising[count // 2] > _SIGN_REACH * rising[first_positive + count])
