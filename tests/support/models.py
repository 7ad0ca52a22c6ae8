"""A simulated plant and a model of it, trained once for the whole suite."""

import pytest

import edgead_export
from edgead_export.simulation import DAY, simulate


@pytest.fixture(scope="session")
def plant_log(tmp_path_factory):
    return simulate(5 * DAY).write(tmp_path_factory.mktemp("plant") / "plant.csv")


@pytest.fixture(scope="session")
def stream_model(plant_log):
    path = plant_log.with_name("plant.edgead")
    edgead_export.fit_stream(plant_log, steps=300).save(path)
    return path
