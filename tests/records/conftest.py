"""One small table with known rules, and models of it that the tests share."""

import pytest

import edgead
from edgead_export import fit_records
from tests.support.records import station, with_overloads


@pytest.fixture(scope="session")
def record_model():
    return fit_records(station(1500, seed=0), steps=200)


@pytest.fixture(scope="session")
def labelled_model():
    return fit_records(with_overloads(station(1500, seed=0)), label="label", steps=100)


@pytest.fixture
def detector(record_model):
    return edgead.load(record_model)
