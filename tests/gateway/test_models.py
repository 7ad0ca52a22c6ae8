"""A change of model, and a restart, neither lose a device nor change what is thought of it."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from msgspec import structs

from edgead.model.bundle import Bundle
from edgead_export import fit_stream
from tests.support.gateways import on_topic, plant_rows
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
    site.follow_models()
    before = site.view.status().rows
    site.run(30, ["a"])
    status = site.view.status()
    assert (status.rows - before, status.dropped) == (30, {})
    assert "it cannot score a, which sends" in status.health.warnings[0]


def test_a_refused_model_takes_over_once_the_devices_send_its_columns(plant, model):
    site = plant({"model": str(model), "device_name": "{2}"})
    site.run(30, ["a"])
    rename_columns(model)
    site.follow_models()
    renamed = [("plant/a/data", {f"fan_{k}": v for k, v in row.items()}) for row in ROWS[30:40]]
    site.send(renamed[0])
    site.follow_models(asked=False)
    site.send(*renamed[1:])
    assert site.view.status().rows == 39
    assert "refused" not in "".join(site.view.health().warnings)


@pytest.fixture(scope="module")
def models():
    """All of a device `known`. The last reads one more column."""

    def fit(seed, **columns):
        table = pd.DataFrame(plant_rows(3000, seed, stamped=False))
        return fit_stream(table.assign(device="known", **columns), device="device", steps=100)

    return {"first": fit(0), "same": fit(5), "wider": fit(5, ph=lambda t: t.level / 10)}


def told(site):
    return [
        [each.raised for each in f()] for f in (site.view.open_incidents, site.view.past_incidents)
    ]


@pytest.mark.parametrize("stopped", [False, True])
@pytest.mark.parametrize("successor", ["same", "wider"])
def test_a_new_model_neither_clears_a_fault_nor_learns_it(
    plant, models, tmp_path, successor, stopped
):
    """The device is one that training did not name, so it learns its own levels."""
    rows = [row | {"ph": row["level"] / 10} for row in plant_rows(2480, 2, stamped=False)]
    for row in rows[1500:1900]:
        row["temperature"] += 100
    models["first"].save(path := tmp_path / "plant.edgead")
    site = plant(feed := {"model": str(path), "device_name": "{2}"})
    site.send(*on_topic("a", rows[:1560]))
    (fault, *_), _ = told(site)
    models[successor].save(path)
    site = plant(feed) if stopped else site
    for start in range(1560, 2480, 40):
        site.follow_models(asked=start == 1560)
        site.send(*on_topic("a", rows[start : start + 40]))
        assert start >= 1880 or (fault.kind, fault.since) in [
            (a.kind, a.since) for a in told(site)[0]
        ]
    still_open, past = told(site)
    assert fault in past
    assert [each for each in still_open + past if 1900 <= each.row < 1940] == []
    assert site.site.devices["a"].model == models[successor].id


@pytest.fixture(scope="module")
def meter():
    """A model of a meter that reports every 10 s, and more of its readings."""
    noise = np.random.default_rng(0)
    rises, room = noise.normal(0.4, 0.002, 3300), noise.normal(20, 1, 3300)
    table = pd.DataFrame({"energy": 1000 + rises.cumsum(), "room": room})
    times = pd.date_range("2027-01-01", periods=3000, freq="10s")
    return fit_stream(table[:3000].assign(time=times), steps=100), table[3000:].to_dict("records")


@pytest.mark.parametrize("lost", [0, 30])
@pytest.mark.parametrize("next_due_in", [1, 4, 9])
def test_a_counter_without_times_is_quiet_after_a_restart(
    plant, meter, tmp_path, lost, next_due_in
):
    """What waited at the broker comes at once, and the next reading less than a period later."""

    def live(site, rows):
        for row in rows:
            site.send(("plant/a/data", row))
            site.now += 10

    (model, rows), feed = meter, {"model": str(tmp_path / "meter.edgead")}
    model.save(feed["model"])
    live(before := plant(feed), rows[:150])
    site = plant(feed)
    site.now = before.now + 10 * (lost + 6) - next_due_in
    site.send(*on_topic("a", rows[150 + lost : 156 + lost]))
    site.now += next_due_in
    live(site, rows[156 + lost :])
    assert told(site) == [[], []]
