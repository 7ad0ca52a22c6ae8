"""Finding the faults among the rows that are to be learned as normal.

A fault that repeats would get a mode of its own, and pass as normal ever after. So the search
starts from the core of the table, and admits the other rows as far as they join on to it.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import maximum_filter
from scipy.stats import rankdata

from edgead._core import Modes
from edgead.data.rows import Floats, Indices, Mask, Singles
from edgead.data.schema import Schema
from edgead.detect.records.encoder import graph_inputs
from edgead.explain.spans import Spans
from edgead.explain.tokenizer import Tokenizer, Tokens
from edgead_export.records.fences import FAULTY_SHARE, beyond_fences
from edgead_export.records.mixture import MOST_MODES, fit_mixture
from edgead_export.records.neighbours import remoteness
from edgead_export.records.vocabulary import fit_tokenizer

_CORE_SHARE = 1 - 2 * FAULTY_SHARE
_AUDIT_CORE_SHARE = 0.75
_CORE_MODES = (1, 4, 8)
"""So few that none is spared for a twentieth of the rows."""
_ADMISSIONS = 3
_CLEAR_RELIEF, _GROSS_RELIEF = 10, 50
"""In log-likelihood: as of a cell 4.5 and 10 standard deviations from what is expected. A row
between the two is no fault, but the search does not learn from it."""
_ROWS_PER_COLUMN = 10
"""With fewer, any row that a mixture was not fitted on looks wrong to it."""
_SPIKE_HEIGHT, _AROUND = 4, 5
"""A spike has that many times the rows of any of so many values on each side of it."""
_WIDE_RATIO = 3
_LARGEST_SHIFT = 0.25
_SMALLEST_CATEGORY = 4
"""One of fewer rows, such as a one-off note, counts as if sound rows filled it up to this."""
_MOST_LEFT_OUT = 1.5 * FAULTY_SHARE


def find_core(tokenizer: Tokenizer, tokens: Tokens, numbers: Singles) -> Mask:
    """All rows but the most remote, among which are any small clusters."""
    return _least(
        remoteness(tokenizer, tokens, numbers), np.zeros(len(tokens), bool), _AUDIT_CORE_SHARE
    )


def find_faults(schema: Schema, spans: Spans, values: Floats, rng: np.random.Generator) -> Mask:
    """The rows with a cell that is grossly wrong, by itself or given the rest of its row."""
    tokenizer = fit_tokenizer(schema, values, values)
    tokens, numbers = tokenizer.encode(values)
    # In a column that seldom leaves one value, every other value would look gross.
    low, high = np.quantile(np.nan_to_num(values, nan=np.inf), [0.25, 0.75], 0, method="nearest")
    is_flat = (low == high) & np.isfinite(low) & (tokenizer.gains != 0)
    places = rankdata(numbers, axis=0) / (len(values) + 1) - 0.5
    unflat = np.where(is_flat & (values == low), np.nan, values)
    findings = list(beyond_fences(tokenizer, unflat, rng))
    fenced = _faults(tokenizer, tokens, places, findings)
    fenced |= (np.abs(values[:, spans.date_columns[spans.date_anchors < 0]]) > 0).any(axis=1)

    if len(values) < _ROWS_PER_COLUMN * values.shape[1]:
        return ~_all_but(fenced, np.zeros(len(values)))
    straight = _straightened(values, tokenizer.gains != 0)
    tokenizer = fit_tokenizer(schema, straight, straight)
    tokens, numbers = tokenizer.encode(straight)

    def reliefs_beside(kept: Mask, modes: int = MOST_MODES) -> Floats:
        """How much better each row would fit the `kept` ones without each of its numbers."""
        mixture = fit_mixture(tokenizer, tokens[kept], numbers[kept], rng, modes, lenient=True)
        evidence = graph_inputs(Modes(*mixture), tokens, numbers)[0]["evidence"]
        return np.asarray(np.sinh(evidence[..., 0]) * (tokenizer.is_number[tokens] & ~is_flat))

    spikes, suspects = list(_spikes(values, tokenizer.gains != 0)), fenced.copy()
    for _, rows in spikes:
        suspects[rows] = True
    kept = _least(remoteness(tokenizer, tokens, numbers), suspects, _CORE_SHARE)
    for modes in _CORE_MODES:
        kept = _least(reliefs_beside(kept, modes).max(axis=1), suspects, _CORE_SHARE)

    def with_beyond(known: Mask, reliefs: Floats, least: float) -> Mask:
        found = [(np.flatnonzero((r > least) & ~known), [c]) for c, r in enumerate(reliefs.T)]
        return known | _faults(tokenizer, tokens, places, found)

    # With caution: a few faults that slipped in would win a mode, and the rest would follow.
    for _ in range(_ADMISSIONS):
        worst = (reliefs := reliefs_beside(kept)).max(axis=1)
        codes = [(rows, [c]) for c, rows in spikes if _is_contradicted(reliefs[rows, c])]
        faults = fenced | _faults(tokenizer, tokens, places, codes)
        kept = _all_but(with_beyond(faults, reliefs, _CLEAR_RELIEF), worst)
    faults = with_beyond(faults, reliefs, _GROSS_RELIEF)
    # A rare pair of states that has numbers of its own is a mode of work, as a rare category is.
    for rows, columns in findings:
        if len(rows) > _SMALLEST_CATEGORY and not tokenizer.gains[list(columns)].any():
            faults[rows] &= np.median(worst[rows]) < _GROSS_RELIEF
    return ~_all_but(faults, worst)


def _spikes(values: Floats, is_number: Mask) -> Iterator[tuple[int, Indices]]:
    """The column and the rows of each rare value that repeats far more than those around it."""
    for column in np.flatnonzero(is_number).tolist():
        distinct, counts = np.unique(values[:, column], return_counts=True)
        around = maximum_filter(
            counts, footprint=np.arange(-_AROUND, _AROUND + 1) != 0, mode="constant", cval=1
        )
        is_spike = (counts > _SPIKE_HEIGHT * around) & (counts < _MOST_LEFT_OUT * len(values))
        for value in distinct[is_spike & np.isfinite(distinct)]:
            yield column, np.flatnonzero(values[:, column] == value)


def _is_contradicted(reliefs: Floats) -> bool:
    """An error value within its column's range fits some of its rows by chance, but not all."""
    return bool(np.quantile(reliefs, 0.75) > _CLEAR_RELIEF)


def _all_but(faults: Mask, reliefs: Floats) -> Mask:
    """Of too many faults, the mildest are kept."""
    return ~faults | _least(reliefs, faults, 1 - _MOST_LEFT_OUT)


def _straightened(values: Floats, is_number: Mask) -> Floats:
    """Amounts that span magnitudes as logarithms, in which a slipped decimal is always as far."""
    with warnings.catch_warnings(action="ignore"):  # of a column that is all blank
        low, high = np.nanquantile(values, [2 * FAULTY_SHARE, _CORE_SHARE], axis=0)
    straight, wide = values.copy(), is_number & (low > 0) & (high > _WIDE_RATIO * low)
    straight[:, wide] = np.arcsinh(_WIDE_RATIO * values[:, wide] / low[wide])
    return straight


def _least(scores: Floats, last: Mask, share: float) -> Mask:
    """That share of the rows with the least scores. Those in `last` come after all others."""
    least = np.zeros(len(scores), bool)
    least[np.lexsort((scores, last))[: int(np.ceil(share * len(scores)))]] = True
    return least


def _faults(
    tokenizer: Tokenizer,
    tokens: Tokens,
    places: Floats,
    findings: Sequence[tuple[Indices, Sequence[int]]],
) -> Mask:
    """Those of the rows found whose other cells do not account for the columns found in them.

    Faults strike rows at random. Rows that differ in their sound cells too, by their `places` in
    each column's order, are a kind apart. So are those that make up most of a category.
    """
    suspects, faults = np.zeros(tokens.shape, bool), np.zeros(len(tokens), bool)
    for rows, columns in findings:
        suspects[rows[:, None], np.array(columns)] = True
    for rows in (rows for rows, _ in findings if len(rows)):
        sound = suspects[rows].mean(axis=0) < 0.5
        differs = np.abs(places[rows].mean(axis=0)) > max(_LARGEST_SHIFT, 1 / np.sqrt(len(rows)))
        faults[rows] |= (sound & differs).sum() < 2  # one may have been computed from the fault
    states = tokens[:, tokenizer.gains == 0]
    among, overall = (
        np.bincount(each.ravel(), minlength=len(tokenizer.known))
        for each in (states[faults], states)
    )
    faults &= ~(2 * among > np.maximum(overall, _SMALLEST_CATEGORY))[states].any(axis=1)
    return faults
