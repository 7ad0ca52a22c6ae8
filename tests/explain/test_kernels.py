"""Each compiled kernel against a slow, obvious twin, and the paper's equations on a worked case."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import multivariate_normal

from edgead._core import LimitChecker, Modes, Neighbours
from edgead.detect.records.encoder import graph_inputs
from edgead.explain import associations, causes
from edgead.explain.limits import COUNT, RARITY, SCALE, START, Limits, Rule

COLUMNS, CHOICES, MODES = 4, 3, 3
SIZE = COLUMNS * CHOICES


def singles(array):
    return np.ascontiguousarray(array, np.float32)


@pytest.fixture(params=range(5))
def rng(request):
    return np.random.default_rng(request.param)


def random_rows(rng, rows):
    tokens = rng.integers(CHOICES, size=(rows, COLUMNS)) + CHOICES * np.arange(COLUMNS)
    tokens[:, 1] = tokens[:, 0] + CHOICES  # a rule, so that some pairs are never seen
    logits = rng.normal(size=(rows, COLUMNS + 1, COLUMNS + 1))
    return tokens, singles(softmax(logits, axis=2))


def build(tokens, attention, size=SIZE):
    sums, support = np.zeros((size, size)), np.zeros((size, size), np.uint16)
    associations.accumulate(sums, support, tokens, attention)
    return singles(sums / np.maximum(support, 1)), support


def slow_avoidance(support, rows, a, b):
    by_chance = int(support[a, a]) * int(support[b, b]) / rows
    return max(0, by_chance - support[a, b] - by_chance**0.5) / (by_chance + 1)


def test_the_papers_equations_on_a_case_worked_by_hand():
    male, female, not_pregnant, pregnant = range(4)

    def attention(forward, back):
        """[CLS] comes first."""
        return singles([[1, 0, 0], [0, 1 - forward, forward], [0, back, 1 - back]])

    tokens = np.array([[male, not_pregnant], [male, not_pregnant], [female, pregnant]])
    weights = np.stack([attention(0.5, 0.9), attention(0.7, 0.7), attention(0.2, 0.6)])
    matrix, support = build(tokens, weights, size=4)
    by_hand = [[0.4, 0, 0.6, 0], [0, 0.8, 0, 0.2], [0.8, 0, 0.2, 0], [0, 0.6, 0, 0.4]]  # Eq. 1
    np.testing.assert_allclose(matrix, by_hand, atol=1e-6)
    assert matrix[support > 0].mean() == pytest.approx(0.5)

    def rules(row, weights):
        return np.argwhere(associations.paper_rules(matrix, 0.5, np.array(row), weights)).tolist()

    assert rules([male, pregnant], attention(0.3, 0.3)) == [[0, 1], [1, 0]]  # never seen: M is 0
    assert rules([male, pregnant], attention(0.3, 0.0)) == [[0, 1]]  # Eq. 3: unattended
    assert rules([male, not_pregnant], attention(0.3, 0.3)) == []  # 0.6 and 0.8
    assert rules([female, pregnant], attention(0.3, 0.3)) == [[0, 1]]  # Eq. 4: 0.2, though normal


def test_m_is_the_mean_attention_of_each_token_pair(rng):
    tokens, attention = random_rows(rng, 30)
    matrix, support = build(tokens, attention)
    for a, b in itertools.product(range(SIZE), repeat=2):
        i, j = a // CHOICES, b // CHOICES
        seen = attention[(tokens[:, i] == a) & (tokens[:, j] == b), i + 1, j + 1]
        assert support[a, b] == len(seen)
        assert matrix[a, b] == pytest.approx(seen.mean() if len(seen) else 0, abs=1e-6)


def test_paper_rules(rng):
    matrix, _ = build(*random_rows(rng, 30))
    (tokens,), (attention,) = random_rows(rng, 1)
    slow = np.maximum(1 - matrix[np.ix_(tokens, tokens)] / 0.2, 0) * (1 - np.eye(COLUMNS))
    np.testing.assert_allclose(
        associations.paper_rules(matrix, 0.2, tokens, attention), slow, atol=1e-6
    )


def test_rank_pairs(rng):
    matrix, support = build(*random_rows(rng, 200))
    (tokens,), (attention,) = random_rows(rng, 1)
    tokens[1] = CHOICES + (tokens[0] + 1) % CHOICES
    blame, dependence = rng.dirichlet(np.ones(COLUMNS)), rng.random((COLUMNS, COLUMNS))
    weights, relative, slow = attention[1:, 1:], blame / blame.max(), []
    for i, j in itertools.permutations(range(COLUMNS), 2):
        a, b = tokens[i], tokens[j]
        if relative[i] > max(0.1, relative[j]):
            reasons = [
                slow_avoidance(support, 200, a, b),
                dependence[i, j] ** 2 / (1 + support[a, b]),
                relative[j] ** 0.5 * (0.2 + 0.6 * dependence[i, j]),
            ]
            drawn = weights[i, j] + weights[j, i]
            excess = drawn / (drawn + matrix[a, b] + matrix[b, a])
            broken = 1 - np.prod(1 - np.array(reasons))
            slow.append([relative[i] ** 0.5 * broken * (0.6 + 0.4 * excess), i, j])
    slow = sorted((pair for pair in slow if pair[0] >= 0.1), reverse=True)
    slow = [[s / 2 ** sum(o[1] == i for o in slow[:at]), i, j] for at, (s, i, j) in enumerate(slow)]
    slow = sorted(slow, reverse=True)[:3]
    found = associations.rank_pairs(
        matrix, support, 200, dependence, tokens, attention, blame, 3, 0.6, 0.2, 0.1
    )
    np.testing.assert_allclose(found, slow, atol=1e-5)


@pytest.mark.parametrize("blame", [0.0, np.nan])
def test_no_blame_gives_no_pairs(blame):
    tokens, attention = random_rows(np.random.default_rng(0), 9)
    square, blames = np.ones((COLUMNS, COLUMNS)), np.full(COLUMNS, blame)
    pairs = associations.rank_pairs(
        *build(tokens, attention), 9, square, tokens[0], attention[0], blames, 5, 0.6, 0.2, 0.1
    )
    assert len(pairs) == 0


@pytest.mark.parametrize("count", [1, 3, 99])
def test_largest(rng, count):
    values = rng.choice([-np.inf, 0, 0, 1, 2.5, np.inf], 9)
    assert (
        causes.largest(values, count).tolist()
        == np.argsort(-values, kind="stable")[:count].tolist()
    )


def test_choose_suspects(rng):
    logits, evidence = singles(rng.normal(size=20)), singles(rng.normal(size=(20, 3)))
    hints = logits + evidence[:, 0]
    assert causes.choose_suspects(logits, evidence).tolist() == np.argsort(-hints)[:8].tolist()


class Gaussians:
    """A random mixture of Gaussians, and its view of one row."""

    def __init__(self, rng, count=MODES):
        roots = rng.normal(size=(count, COLUMNS, 2 * COLUMNS))
        self.covariances = roots @ roots.transpose(0, 2, 1) / COLUMNS
        self.means, self.row = rng.normal(size=(count, COLUMNS)), 2 * rng.normal(size=COLUMNS)
        self.precisions = singles(np.linalg.inv(self.covariances))
        self.spreads = singles(np.einsum("kii->ki", self.precisions) ** -0.5)
        pulls = np.einsum("ki,kij->kj", self.row - self.means, self.precisions)
        self.deviations, self.fits = singles(pulls * self.spreads), singles(np.log(self.without()))

    def without(self, *gone):
        """Each mode's density of the rest of the row, less the constant that the kernels omit."""
        kept = np.delete(np.arange(COLUMNS), gone)
        return (2 * np.pi) ** (len(kept) / 2) * np.array(
            [
                multivariate_normal.pdf(self.row[kept], mean[kept], covariance[np.ix_(kept, kept)])
                for mean, covariance in zip(self.means, self.covariances, strict=True)
            ]
        )


@pytest.mark.parametrize("count", [1, 16, 37])
def test_the_cores_evidence(rng, count):
    modes, log_chances = Gaussians(rng, count), singles(-rng.random((SIZE, count)))
    log_weights = singles(-np.linalg.slogdet(modes.covariances)[1] / 2)
    core = Modes(log_weights, singles(modes.means), modes.precisions, log_chances)
    tokens, _ = random_rows(rng, 1)
    inputs, signals = graph_inputs(core, tokens, singles([modes.row]))
    chances = log_chances[tokens[0]].T
    fits = modes.fits + chances.sum(axis=1)
    reliefs = (log_softmax(fits)[:, None] + modes.deviations**2 / 2 - chances).max(axis=0)
    slow = np.c_[reliefs, softmax(fits) @ modes.deviations, modes.row]
    np.testing.assert_allclose(inputs["evidence"][0], np.arcsinh(slow), atol=1e-4)
    np.testing.assert_allclose(
        signals[0], [-logsumexp(fits), *np.linalg.norm(slow, axis=0)], rtol=1e-4
    )
    np.testing.assert_allclose(core.deviations, modes.deviations.ravel(), atol=1e-4)
    with pytest.raises(IndexError):
        graph_inputs(core, tokens + SIZE, singles([modes.row]))
    with pytest.raises(ValueError, match="shape"):
        graph_inputs(core, tokens, singles([modes.row[1:]]))


@pytest.mark.parametrize("count", [4, 33, 300])
def test_the_cores_neighbours(rng, count):
    is_state = np.array([False, True, False])
    points, rows = (
        singles(np.where(is_state, rng.integers(5, size=(size, 3)), rng.normal(size=(size, 3))))
        for size in (count, 20)
    )

    def distances(these):
        apart = np.abs(these[:, None] - points)
        return np.where(is_state, apart > 0, 6 * apart / np.ptp(points, axis=0).clip(1)).sum(axis=2)

    reaches, own = np.sort(distances(points))[:, 1:4].mean(axis=1), distances(rows)
    theirs = reaches[own.argsort()[:, :3]].mean(axis=1) + reaches.mean() / 2 + 0.01
    near = np.sort(own)[:, :3].mean(axis=1)
    Neighbours(points, is_state, 3).weigh(rows.astype(np.int64), rows, found := np.empty((20, 2)))
    np.testing.assert_allclose(found, np.c_[near, near / theirs], rtol=1e-3, atol=2e-3)
    with pytest.raises(ValueError, match="too few"):
        Neighbours(points[:3], is_state, 3)


RULES = [
    Rule((1,)),
    Rule((0, 2), (1, -1), by=3),
    Rule((2, 1), (1, 1), is_product=True),
    Rule((0, 1, 2), (1, -1, -1), is_product=True, by=3),
]


def test_the_cores_limits(rng):
    tails = [rng.uniform(0.5, 2, (CHOICES if rule.by > 0 else 1, 2, 5)) for rule in RULES]
    for each in tails:
        each[:, 0, START] *= -1
    limits = Limits.of(RULES, tails, CHOICES * np.arange(COLUMNS + 1))
    tokens, values = random_rows(rng, 200)[0], 2 * rng.normal(size=(200, COLUMNS))
    values[0, 1], values[1, 2] = np.nan, np.inf
    slow, known = np.zeros((200, len(RULES))), np.where(np.isinf(values), np.nan, values)
    for index, (rule, own) in enumerate(zip(RULES, tails, strict=True)):
        amounts = rule.amounts(known.T[list(rule.columns)])
        tail = own[tokens[:, rule.by] % len(own)]
        beyond = np.fmax((amounts[:, None] - tail[..., START]) * [-1, 1] / tail[..., SCALE], 0)
        chance = np.exp(-tail[..., RARITY]) * (1 + beyond / tail[..., COUNT]) ** -tail[..., COUNT]
        slow[:, index] = (-np.log(chance) * (beyond > 0)).sum(axis=1)
    found = np.empty_like(slow)
    assert LimitChecker(*limits, COLUMNS).check(values, tokens, found) == pytest.approx(slow.max())
    np.testing.assert_allclose(found, slow)
    assert [limits.rule(index) for index in range(len(RULES))] == RULES
    with pytest.raises(ValueError, match="shape"):
        LimitChecker(limits.limit_rules, limits.limit_tails[:-1], COLUMNS)


@pytest.mark.parametrize("rule", RULES)
def test_a_rule_is_solved_for_each_of_its_columns(rng, rule):
    row = rng.normal(size=COLUMNS)
    amount = float(rule.amounts(row[list(rule.columns)]))
    solved = [rule.solved(row.tolist(), column, amount) for column in rule.columns]
    assert solved == pytest.approx(row[list(rule.columns)])


def test_fault_chances_are_the_posterior_over_one_or_two_faults(rng):
    modes, faults, columns = Gaussians(rng), rng.uniform(0.1, 1, COLUMNS), np.arange(COLUMNS)
    weights = {
        gone: modes.without(*gone).sum() * faults[list(gone)].prod() * (0.4 / COLUMNS) ** len(gone)
        for size in (1, 2)
        for gone in itertools.combinations(columns, size)
    }
    slow = [
        sum(w for gone, w in weights.items() if i in gone) / sum(weights.values()) for i in columns
    ]
    found = causes.fault_chances(
        columns,
        columns,
        modes.fits,
        modes.deviations,
        modes.precisions,
        modes.spreads,
        np.zeros((COLUMNS, MODES), np.float32),
        singles(np.log(faults)),
    )
    np.testing.assert_allclose(found, slow, atol=1e-3)


def test_blame_cells(rng):
    suspects, slow = np.array([2, 0, 1]), np.zeros(COLUMNS)
    chances, logits = rng.random(3), singles(rng.normal(size=COLUMNS))
    odds = ((chances + 0.002) / (1.002 - chances)) ** 0.6 * np.exp(0.4 * logits[suspects])
    slow[suspects] = odds / (1 + odds)
    found = causes.blame_cells(suspects, chances, logits)
    np.testing.assert_allclose(found, slow / slow.sum(), atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "blended"), [([3, 1, -1], [0.6, 0.2, 0.2]), ([0, -1, 0], [0, 0, 1])]
)
def test_blend(parts, blended):
    assert causes.blend(np.array([0, 0, 1.0]), 0.2, singles(parts)) == pytest.approx(blended)


def test_expected_range_is_the_gaussian_given_the_rest(rng):
    modes = Gaussians(rng, count=1)
    (mean,), (covariance,) = modes.means, modes.covariances
    slope = np.linalg.solve(covariance[1:, 1:], covariance[0, 1:])
    centre = mean[0] + slope @ (modes.row - mean)[1:]
    reach = 2.5 * np.sqrt(covariance[0, 0] - slope @ covariance[0, 1:])
    view = modes.fits, modes.deviations, modes.spreads, singles([[0]])
    found = causes.expected_range(0, 0, modes.row[0], *view)
    assert found == pytest.approx((centre - reach, centre + reach), abs=1e-4)


def test_expected_range_does_not_span_a_number_between_two_modes():
    deviations, spreads = singles([[10], [-10]]), singles([[1], [1]])
    found = causes.expected_range(
        0, 0, 10.0, singles([-50, -50.1]), deviations, spreads, singles([[0, 0]])
    )
    assert found == pytest.approx((-2.5, 2.5))


def test_expected_states(rng):
    chances = rng.dirichlet(np.ones(5), MODES).T
    fits, hidden, head = (singles(rng.normal(size=shape)) for shape in (MODES, 6, (5, 7)))
    by_mixture = chances @ softmax(fits - np.log(chances[2]))
    slow = np.sqrt(by_mixture * softmax(head @ np.append(hidden, 1)))[1:]
    likely = [1 + token for token in np.argsort(-slow)[:5] if slow[token] > slow.max() / 5]
    found = causes.expected_states(1, 5, 2, fits, singles(np.log(chances)), hidden, head)
    assert found.tolist() == likely


def test_a_kernel_compiles_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "__pycache__").write_text("a file, so that no folder can be made here")
    (tmp_path / "double.py").write_text(
        "from edgead.explain.jit import kernel\nprint(kernel('i8(i8)')(lambda x: 2 * x)(21))"
    )
    nowhere = str(tmp_path / "__pycache__" / "home")
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), nowhere)
    command = [sys.executable, tmp_path / "double.py"]
    assert subprocess.check_output(command, env=os.environ | places, text=True) == "42\n"
