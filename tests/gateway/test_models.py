"""A change of model, and a restart, neither lose a device nor change what is thought of it."""

import shutil
from dataclasses import replace

import pytest
from msgspec import structs

from edgead.model.bundle import Bundle
from tests.support.plant import ROWS


@pytest.fixture
def model(stream_model, tmp_path):
    return shutil.copy(stream_model, tmp_path / "plant.edgead")


def rename_columns(model, keeping=0, **changes):
    (group,) = Bundle.read(model).groups
    kept, others = group.schema.columns[:keeping], group.schema.columns[keeping:]
    columns = kept + tuple(structs.replace(each, name=f"fan_{each.name}") for each in others)
    schema = structs.replace(group.schema, columns=columns)
    Bundle((replace(group, schema=schema, **changes),)).save(model)


@pytest.mark.parametrize("changes", [{}, {"keeping": 1, "devices": ("a",)}])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_model_for_other_columns_is_refused(plant, model, changes, restarts):
    feed = {"model": str(model), "device_name": "{2}"}
    site = plant(feed)
    site.run(30, ["a"])
    site = plant(feed) if restarts else site
    rename_columns(model, **changes)
    site.site.follow_models(asked=True)
    before = site.view.status().rows
    site.run(30, ["a"])
    status = site.view.status()
    assert (status.rows - before, status.dropped) == (30, {})
    assert "it cannot score a, which sends" in status.health.warnings[0]


def test_a_refused_model_takes_over_once_the_devices_send_its_columns(plant, model):
    site = plant({"model": str(model), "device_name": "{2}"})
    site.run(30, ["a"])
    rename_columns(model)
    site.site.follow_models(asked=True)
    renamed = [("plant/a/data", {f"fan_{k}": v for k, v in row.items()}) for row in ROWS[30:40]]
    site.send(renamed[0])
    site.site.follow_models(asked=False)
    site.send(*renamed[1:])
    assert site.view.status().rows == 39
    assert "refused" not in "".join(site.view.health().warnings)
