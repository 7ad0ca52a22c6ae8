"""A simulated plant, a table with known rules, and models of them, each trained once."""

import pytest

import edgead_export
from edgead_export.simulation import DAY, simulate
from tests.support.records import station, with_overloads


@pytest.fixture(scope="session")
def plant_log(tmp_path_factory):
    return simulate(5 * DAY).write(tmp_path_factory.mktemp("plant") / "plant.csv")


@pytest.fixture(scope="session")
def stream_model(plant_log):
    path = plant_log.with_name("plant.edgead")
    edgead_export.fit_stream(plant_log, steps=300).save(path)
    return path


@pytest.fixture(scope="session")
def record_model():
    return edgead_export.fit_records(station(1500, seed=0), steps=200)


@pytest.fixture(scope="session")
def labelled_model():
    return edgead_export.fit_records(
        with_overloads(station(1500, seed=0)), label="label", steps=100
    )
