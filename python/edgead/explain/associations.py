"""M, the normal attention between each pair of tokens, and a row's comparison with it.

Equation numbers are those of Homayouni et al., "Anomaly Detection and Interpretation from Tabular
Data Using Transformer Architecture". A row's attention is (1 + columns, 1 + columns), with
[CLS] first.
"""

import numpy as np
from numpy.typing import NDArray

from edgead.data.rows import Floats, Singles
from edgead.explain.jit import kernel

Integers = NDArray[np.int64]
Counts = NDArray[np.uint16]


@kernel("void(f8[:,::1], u2[:,::1], i8[:,::1], f4[:,:,::1])")
def accumulate(sums: Floats, support: Counts, tokens: Integers, attention: Singles) -> None:
    """Eq. 1 before its division: add normal rows to each token pair's attention and support."""
    rows, columns = tokens.shape
    for row in range(rows):
        for i in range(columns):
            for j in range(columns):
                sums[tokens[row, i], tokens[row, j]] += attention[row, i + 1, j + 1]
                support[tokens[row, i], tokens[row, j]] += 1


@kernel("f8[:,::1](f4[:,::1], f8, i8[::1], f4[:,::1])")
def paper_rules(matrix: Singles, mean: float, tokens: Integers, attention: Singles) -> Floats:
    """Eq. 3 and 4: above 0 for the attended pairs whose M is below its mean, by how far below."""
    columns = len(tokens)
    strengths = np.zeros((columns, columns))
    for i in range(columns):
        for j in range(columns):
            usual = matrix[tokens[i], tokens[j]]
            if i != j and attention[i + 1, j + 1] > 0 and usual < mean:
                strengths[i, j] = 1 - usual / mean
    return strengths


@kernel("f8(u2[:,::1], i8, i8, i8)")
def avoidance(support: Counts, rows: int, first: int, second: int) -> float:
    """From 0 to 1: how much rarer two tokens are together than they would be by chance."""
    by_chance = float(support[first, first]) * float(support[second, second]) / rows
    shortfall = by_chance - float(support[first, second])
    return max(0.0, shortfall - np.sqrt(by_chance)) / (by_chance + 1)


@kernel("f8[:,::1](f4[:,::1], u2[:,::1], i8, f8[:,::1], i8[::1], f4[:,::1], f8[::1], i8, f8,f8,f8)")
def rank_pairs(
    matrix: Singles,
    support: Counts,
    rows: int,
    dependence: Floats,
    tokens: Integers,
    attention: Singles,
    blame: Floats,
    top: int,
    if_related: float,
    regardless: float,
    least: float,
) -> Floats:
    """Up to `top` rows of strength, blamed column and its partner, strongest first.

    A pair is strong when a blamed cell is in it, when normal rows avoid it or it is unseen between
    columns that depend on each other, and when it draws more attention than M says it usually does.
    That both cells are blamed counts `if_related`, as when a rule is finer than the tokens, or
    `regardless`, as when two values are rare together in columns that are independent.
    A pair needs the strength `least`. That of a cell's further pairs then halves with each, so that
    one cell does not crowd out another.
    """
    best = np.zeros((top + 1, 3))
    most, strengths = blame.max(), np.zeros(len(tokens))
    for i in range(len(tokens)):
        if not blame[i] > 0.1 * most:
            continue
        for j in range(len(tokens)):
            strengths[j] = 0
            if blame[j] > blame[i] or (blame[j] == blame[i] and j <= i):
                continue
            a, b = tokens[i], tokens[j]
            unseen = dependence[i, j] ** 2 / (1 + float(support[a, b]))
            both = np.sqrt(blame[j] / most) * (regardless + if_related * dependence[i, j])
            broken = 1 - (1 - avoidance(support, rows, a, b)) * (1 - unseen) * (1 - both)
            drawn = attention[i + 1, j + 1] + attention[j + 1, i + 1] + 1e-9
            excess = drawn / (drawn + matrix[a, b] + matrix[b, a])
            strengths[j] = np.sqrt(blame[i] / most) * broken * (0.6 + 0.4 * excess)
        for turn in range(top):
            j = int(strengths.argmax())
            if not strengths[j] >= least:
                break
            strength, strengths[j] = strengths[j] / 2.0**turn, 0
            place = top
            while place and strength > best[place - 1, 0]:
                for field in range(3):
                    best[place, field] = best[place - 1, field]
                place -= 1
            best[place, 0], best[place, 1], best[place, 2] = strength, i, j
    found = 0
    while found < top and best[found, 0] > 0:
        found += 1
    return best[:found]
