import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead._core import Vocabulary
from edgead.data.schema import Column, Role, Schema
from edgead_export.records.vocabulary import MAX_TOKENS, NUMBER_TOKENS, fit_tokenizer

QUARTERS = st.integers(-40, 40).map(lambda count: count / 4)
COLUMNS = st.tuples(st.lists(QUARTERS, unique=True, max_size=6).map(sorted), QUARTERS.map(abs))
VALUES = st.one_of(QUARTERS, st.sampled_from([np.nan, np.inf, -np.inf, 1e300]))


def slow_lookup(columns, value):
    tokens, first = [], 0
    for known, tolerance in columns:
        distances = np.abs(np.array(known) - value)
        if np.isnan(value):
            tokens.append(first + len(known) + 1)
        elif known and distances.min() <= tolerance:
            tokens.append(first + distances.argmin())
        else:
            tokens.append(first + len(known))
        first += len(known) + 2
    return tokens


@given(st.lists(COLUMNS, min_size=1, max_size=4), st.lists(VALUES, min_size=1, max_size=8))
def test_lookup_agrees_with_its_slow_twin(columns, values):
    vocabulary = Vocabulary(*map(list, zip(*columns, strict=True)))
    rows = np.repeat(np.array(values)[:, None], len(columns), axis=1)
    assert vocabulary.lookup(rows).tolist() == [slow_lookup(columns, value) for value in values]


def test_the_papers_example():
    known, close, far = Vocabulary([[120.0]], [0.5]).lookup(np.array([[120], [120.001], [121]]))
    assert known == close != far


def test_unsorted_values_and_wrong_shapes_are_refused():
    with pytest.raises(ValueError, match="sorted"):
        Vocabulary([[2.0, 1.0]], [0.0])
    with pytest.raises(ValueError, match="shape"):
        Vocabulary([[1.0]], [0.0]).lookup(np.zeros((1, 2)))


def tokenizer_of(values, states=()):
    role = Role.STATE if states else Role.MEASUREMENT
    schema = Schema(tuple(Column(f"c{i}", role, states=states) for i in range(values.shape[1])))
    return fit_tokenizer(schema, values, values)


def test_the_vocabulary_stays_small_at_any_size_of_table():
    rng = np.random.default_rng(0)
    assert len(tokenizer_of(rng.normal(size=(20_000, 1))).known) <= NUMBER_TOKENS + 2
    codes = rng.integers(1000, size=(3000, 5)).astype(float)
    assert len(tokenizer_of(codes, tuple(map(str, range(1000)))).known) <= MAX_TOKENS


@given(st.lists(VALUES.filter(np.isfinite), min_size=1))
def test_numbers_are_squashed_z_scores(values):
    tokenizer, values = tokenizer_of(np.arange(50.0)[:, None]), np.array(values)[:, None]
    slow = np.clip(3 * np.arcsinh((values - tokenizer.centres) * tokenizer.gains), -60, 60)
    tokens, numbers = tokenizer.encode(values)
    np.testing.assert_allclose(numbers, slow, rtol=1e-6)
    assert (tokens == tokenizer.vocabulary.lookup(values)).all()


def test_a_stray_huge_value_does_not_flatten_its_column():
    values = np.random.default_rng(0).normal(20, 1, (1000, 1))
    values[0] = 1e38
    assert tokenizer_of(values).encode(np.array([[22.0]]))[1].item() == pytest.approx(2, abs=0.3)


def test_a_blank_is_filled_from_the_rest_of_its_row():
    x = np.random.default_rng(0).normal(size=(500, 1))
    tokenizer = tokenizer_of(np.hstack([x, 2 * x, -x]))
    _, numbers = tokenizer.encode(np.array([[1, np.nan, -1], [1, np.nan, np.nan]]))
    assert [tokenizer.unsquash(1, row[1]) for row in numbers] == pytest.approx([2, 2], abs=0.1)
