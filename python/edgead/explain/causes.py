"""Which cells of a row are at fault, and what the rest of the row says they should have been.

The mixture's view of the row is `fits` (modes), and `deviations` and `spreads` (modes, columns).
"""

import math

import numpy as np

from edgead.data.rows import Floats, Singles
from edgead.explain.associations import Integers
from edgead.explain.jit import kernel

_SUSPECTS = 8
_NEGLIGIBLE = 12.0
"""In log-likelihood, below the best explanation."""
_SECOND_FAULT = 0.4
"""The odds, beforehand, of some second cell being at fault too."""
_RANGE_SPREADS = 2.5
_MOST_STATES = 5
_LIKELY_STATE = math.log(5)
"""Below the likeliest."""


@kernel("i8[::1](f8[::1], i8)")
def largest(values: Floats, count: int) -> Integers:
    """The places of the `count` largest values, largest first."""
    places = np.zeros(min(count, len(values)) + 1, np.int64)
    for index in range(len(values)):
        place = min(index, len(places) - 1)
        while place and values[index] > values[places[place - 1]]:
            places[place] = places[place - 1]
            place -= 1
        places[place] = index
    return places[:-1]


@kernel("i8[::1](f4[::1], f4[:,::1])")
def choose_suspects(logits: Singles, evidence: Singles) -> Integers:
    """The few cells worth a closer look, by the critic and by how the row fits without each."""
    hints = np.empty(len(logits))
    for column in range(len(logits)):
        hints[column] = logits[column] + evidence[column, 0]
    return largest(hints, _SUSPECTS)


@kernel("f8[::1](i8[::1], i8[::1], f4[::1], f4[:,::1], f4[:,:,::1], f4[:,::1], f4[:,::1], f4[::1])")
def fault_chances(
    suspects: Integers,
    tokens: Integers,
    fits: Singles,
    deviations: Singles,
    precisions: Singles,
    spreads: Singles,
    log_chances: Singles,
    fault_logs: Singles,
) -> Floats:
    """Each suspect's chance of being at fault, over all explanations by one or two of them.

    An explanation's weight is the likelihood of the row without those cells, times that of a fault
    showing their values. Two faults hide each other from a search by single cells.
    """
    count, second_fault = len(suspects), math.log(_SECOND_FAULT / len(tokens))
    logs = np.empty((len(fits), count, count))
    lones = np.empty((len(fits), count))
    for mode in range(len(fits)):
        for a in range(count):
            i = suspects[a]
            lone = fault_logs[tokens[i]] - log_chances[tokens[i], mode] + math.log(spreads[mode, i])
            lones[mode, a], first = lone, float(deviations[mode, i])
            logs[mode, a, a] = fits[mode] + lone + first * first / 2
            for b in range(a):
                j = suspects[b]
                second = float(deviations[mode, j])
                tie = float(precisions[mode, i, j]) * spreads[mode, i] * spreads[mode, j]
                free = max(1 - tie * tie, 1e-6)
                gain = (first * first + second * second - 2 * tie * first * second) / (2 * free)
                logs[mode, a, b] = fits[mode] + lone + lones[mode, b] + gain + second_fault
                logs[mode, b, a] = -np.inf
    best = logs.max()
    chances, total = np.zeros(count), 0.0
    for mode in range(len(fits)):
        for a in range(count):
            for b in range(a + 1):
                if logs[mode, a, b] > best - _NEGLIGIBLE:
                    weight = math.exp(logs[mode, a, b] - best)
                    if a != b:
                        i, j = suspects[a], suspects[b]
                        tie = float(precisions[mode, i, j]) * spreads[mode, i] * spreads[mode, j]
                        weight /= math.sqrt(max(1 - tie * tie, 1e-6))
                        chances[b] += weight
                    chances[a] += weight
                    total += weight
    for a in range(count):
        chances[a] /= total
    return chances


@kernel("f8[::1](i8[::1], f8[::1], f4[::1])")
def blame_cells(suspects: Integers, chances: Floats, logits: Singles) -> Floats:
    """Each column's share of the blame: the mixture's odds and the critic's, joined."""
    blame, total = np.zeros(len(logits)), 1e-300
    for place in range(len(suspects)):
        i = suspects[place]
        odds = math.log((chances[place] + 0.002) / (1.002 - chances[place]))
        blame[i] = 1 / (1 + math.exp(-0.6 * odds - 0.4 * logits[i]))
        total += blame[i]
    for i in suspects:
        blame[i] /= total
    return blame


@kernel("f8[::1](f8[::1], f8, f4[::1])")
def blend(blame: Floats, kept: float, parts: Singles) -> Floats:
    """`kept` of the blame, and the rest in proportion to the positive `parts`, if there are any."""
    blended, total = np.empty(len(blame)), 0.0
    for part in parts:
        total += max(part, 0.0)
    for column in range(len(blame)):
        share = max(parts[column], 0.0) / total if total else blame[column]
        blended[column] = kept * blame[column] + (1 - kept) * share
    return blended


@kernel("UniTuple(f8, 2)(i8, i8, f8, f4[::1], f4[:,::1], f4[:,::1], f4[:,::1])")
def expected_range(
    column: int,
    token: int,
    number: float,
    fits: Singles,
    deviations: Singles,
    spreads: Singles,
    log_chances: Singles,
) -> tuple[float, float]:
    """Where the rest of the row puts a number.

    Likely modes on the far side of the number are left out: a range across it would say nothing.
    """
    logs = np.empty(len(fits))
    for mode in range(len(fits)):
        gain = float(deviations[mode, column]) ** 2 / 2 + math.log(spreads[mode, column])
        logs[mode] = fits[mode] + gain - log_chances[token, mode]
    best = logs.argmax()
    total = first = second = 0.0
    for mode in range(len(fits)):
        deviation, spread = float(deviations[mode, column]), float(spreads[mode, column])
        across = deviation * deviations[best, column] < -_RANGE_SPREADS * abs(
            deviations[best, column]
        )
        if logs[mode] > logs[best] - 2.5 and not across:
            weight, centre = math.exp(logs[mode] - logs[best]), number - deviation * spread
            total += weight
            first += weight * centre
            second += weight * (centre * centre + spread * spread)
    mean = first / total
    reach = _RANGE_SPREADS * math.sqrt(max(second / total - mean * mean, 0.0))
    return mean - reach, mean + reach


@kernel("i8[::1](i8, i8, i8, f4[::1], f4[:,::1], f4[::1], f4[:,::1])")
def expected_states(
    first: int,
    end: int,
    own: int,
    fits: Singles,
    log_chances: Singles,
    hidden: Singles,
    head: Singles,
) -> Integers:
    """The likeliest few of the tokens from `first` to `end`, for a cell whose token is `own`.

    By the geometric mean of the mixture's chance and the state head's, which ends in its bias.
    """
    logs, joined = np.empty(len(fits)), np.zeros(end - first)
    for mode in range(len(fits)):
        logs[mode] = fits[mode] - log_chances[own, mode]
    best = logs.max()
    for mode in range(len(fits)):
        if logs[mode] > best - _NEGLIGIBLE:
            for token in range(first, end):
                joined[token - first] += math.exp(logs[mode] - best + log_chances[token, mode])
    for token in range(first, end):
        by_head = float(head[token, -1])
        for place in range(len(hidden)):
            by_head += head[token, place] * hidden[place]
        joined[token - first] = (by_head + math.log(joined[token - first])) / 2
    likely, count = largest(joined, _MOST_STATES), 0
    while count < len(likely) and joined[likely[count]] > joined[likely[0]] - _LIKELY_STATE:
        count += 1
    for place in range(count):
        likely[place] += first
    return likely[:count]
