"""A gateway without a model, and what a model does not know."""

import json
import sqlite3

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgead.data.errors import ConfigError
from edgead.data.text import format_time
from edgead.gateway.config import LearningConfig
from edgead.learn.sample import STRETCH_ROWS, Sample
from tests.support.freezer import DAY, PERIOD, START, freezer, thaw
from tests.support.plant import ROWS

NO_MODEL = {"model": None, "device_name": "{2}"}


def play(site, table, device="f"):
    for part in np.array_split(np.arange(len(table)), len(table) // 50 + 1):
        site.send(*((f"plant/{device}/data", row) for row in table.iloc[part].to_dict("records")))


def raised(site):
    incidents = [*reversed(site.view.past_incidents()), *reversed(site.view.open_incidents())]
    return sorted((i.raised for i in incidents if not i.raised.replaces), key=lambda a: a.time)


def watch(site, device="f"):
    return site.view.status().learning[device]


def test_a_device_is_watched_for_more_as_it_shows_more(plant):
    site, table = plant(NO_MODEL), freezer(30 * DAY)
    for start, stop, words in (
        (0, 5, "watched for silence and alarms. Stuck and missing sensors follow after 16 rows"),
        (5, 50, "stuck or missing sensors. Anomalies follow after 500 rows or 2 days"),
        (50, 520, "watched for every kind of fault, as learned from its first 42 h"),
        (520, 30 * DAY, "its first 28 days. edgead retrain would add an encoder"),
    ):
        play(site, table[start:stop])
        assert words in watch(site)
    assert raised(site) == []
    assert site.view.status().dropped == {}


def test_a_sensor_that_dies_in_the_first_hours_is_told(plant):
    site, table = plant(NO_MODEL), freezer(300)
    table.loc[40:, "current"] = None
    table.loc[150:, "room"] = 21.5
    play(site, table)
    assert [(a.kind, a.columns) for a in raised(site)] == [
        ("stuck", ["current"]),
        ("stuck", ["room"]),
    ]


def test_a_slow_device_is_scored_after_two_days(plant):
    site, table = plant(NO_MODEL), freezer(3 * DAY)[::12].reset_index(drop=True)
    table.loc[50:, "temperature"] += 28
    play(site, table)
    assert [(a.columns[0], format_time(a.time.timestamp())) for a in raised(site)] == [
        ("temperature", table.time[50])
    ]


@pytest.mark.parametrize("stop", [8, 70, 600])
def test_a_restart_loses_nothing_of_what_was_collected(plant, stop):
    table = thaw(freezer(4 * DAY), 3 * DAY, DAY)
    play(plant(NO_MODEL), table[:stop])
    play(site := plant(NO_MODEL), table[stop:])
    (alert,) = raised(site)
    assert alert.summary.startswith("temperature is -1")
    assert f"it has shown {4 * DAY:,} rows in 4 days" in watch(site)


def test_a_later_stage_neither_clears_a_fault_nor_learns_it(plant):
    """The first thaw lasts across the stage of the fourth day, and is over by the seventh."""
    site, table = plant(NO_MODEL), thaw(thaw(freezer(9 * DAY), 3 * DAY, 2 * DAY), 8 * DAY, DAY)
    play(site, table[: 5 * DAY])
    assert {each.cleared.reason for each in site.view.past_incidents()} == {"superseded"}
    play(site, table[5 * DAY :])
    first, second = (alert for alert in raised(site) if "temperature" in alert.columns)
    assert "its first 7 days" in watch(site)
    for alert, onset in ((first, 3 * DAY), (second, 8 * DAY)):
        assert alert.time.timestamp() - pd.Timestamp(table.time[onset]).timestamp() <= 4 * PERIOD


def test_a_new_kind_of_device_is_learned_beside_a_model(plant):
    site = plant({"device_name": "{2}"})
    site.run(30, ["pump"])
    play(site, thaw(freezer(4 * DAY), 3 * DAY, DAY))
    assert [(alert.device, alert.columns[0]) for alert in raised(site)] == [("f", "temperature")]
    assert list(site.view.status().learning) == ["f"]
    assert "f fits no model, so the gateway learns it by itself" in site.view.health().warnings


def test_a_new_field_is_learned_beside_a_model_and_keeps_its_own_incidents(plant):
    noise, feed = np.random.default_rng(0).normal(7, 0.05, 1500), {"device_name": "{2}"}
    rows = [row | {"time": START + 60 * i, "ph": noise[i]} for i, row in enumerate(ROWS)]
    table = pd.DataFrame(rows)
    table.loc[900:, "ph"] += 3
    table.loc[1000:1020, "pressure"] += 3
    play(plant(feed), table[:950], "pump")
    play(site := plant(feed), table[950:], "pump")
    assert [(a.device, a.columns) for a in raised(site)] == [
        ("pump", ["ph"]),
        ("pump", ["pressure"]),
    ]
    assert [each.raised.columns for each in site.view.open_incidents()] == [["ph"]]
    assert watch(site, "pump").startswith("'ph': watched for every kind of fault")
    assert site.site.accept("pump", "ph")
    assert site.view.open_incidents() == []


def test_a_field_that_training_would_refuse_spoils_no_other(plant):
    table = thaw(freezer(4 * DAY), 3 * DAY, DAY)
    table["size"] = [f"{n}{'kMG'[n % 3]}" for n in range(len(table))]
    play(site := plant(NO_MODEL), table)
    assert [alert.columns[0] for alert in raised(site)] == ["temperature"]


def test_a_door_is_not_missed_in_its_first_quiet_night(plant):
    site, random = plant(NO_MODEL), np.random.default_rng(0)
    for turn in range(40):
        site.run(int(random.exponential(300)) // 10 * 10 + 10, step=10)
        site.send(("plant/door/data", {"contact": turn % 2 == 0}))
    site.run(12 * 3600, step=60)
    assert site.silences() == [[], []]


def test_a_regular_device_is_missed_from_its_first_minutes(plant):
    site = plant(NO_MODEL)
    site.run(30, ["pump"])
    site.run(30)
    assert [alert.device for alert in site.silences()[0]] == ["pump"]


def test_made_up_names_and_fields_stay_within_the_budget(plant, tmp_path):
    site = plant(NO_MODEL, learning=LearningConfig(megabytes=1))
    random = np.random.default_rng(0)
    for turn in range(40):
        site.now += 1
        for name in range(60):
            values = {f"field{n}": random.normal() for n in range(60)} | {f"new{turn}": 1}
            site.send((f"plant/{name}/data", values))
    learners = [each for device in site.site.devices.values() for each in device.learners]
    assert sum(each.notes.sample.size for each in learners) < 1.1e6
    assert sum(each.lane is not None for each in learners) <= 2
    plant(NO_MODEL)
    with sqlite3.connect(tmp_path / "state.db") as database:
        assert database.execute("SELECT sum(length(piece)) FROM pieces").fetchone()[0] < 1e6


def test_a_damaged_learner_begins_again(plant, tmp_path, caplog):
    play(plant(NO_MODEL), freezer(200))
    plant(NO_MODEL)
    with sqlite3.connect(tmp_path / "state.db") as database:
        database.execute("UPDATE learned_models SET model = substr(model, 1, 100)")
    play(site := plant(NO_MODEL), freezer(230)[200:])
    assert "f is learned anew" in caplog.text
    assert "it has shown 30 rows" in watch(site)


def test_learning_can_be_turned_off(plant):
    site = plant({"device_name": "{2}"}, learning=False)
    play(site, freezer(30))
    assert site.view.status().dropped == {"no_model": 30}
    with pytest.raises(ConfigError, match="each feed needs a model"):
        plant(NO_MODEL, learning=False)


@settings(max_examples=10)
@given(st.integers(3, 12), st.integers(40_000, 100_000))
def test_a_thinned_sample_keeps_whole_stretches_from_first_to_last(stretches, size):
    sample, count = Sample(), stretches * STRETCH_ROWS + 7
    for row in range(count):
        assert sample.fit_within(size)
        sample.add(1e9 + row, {"x": row})
    kept = [values["x"] for _, values in sample.readings()]
    assert kept == sorted(kept)
    assert (kept[0], kept[-STRETCH_ROWS]) == (0, count - STRETCH_ROWS)
    assert len(kept) % STRETCH_ROWS in (6, 7, 8)
    assert sample.size == sum(
        len(json.dumps(each, separators=",:")) + 1 for each in sample.readings()
    )


def plug(days, on_from):
    """A television's, which is on for 90 minutes a day."""
    minutes, random = np.arange(days * 1440), np.random.default_rng(0)
    watts = ((minutes - on_from) % 1440 < 90) * random.normal(110, 4, len(minutes)).round()
    energy = (10 + watts.cumsum() / 60_000).round(2)
    return pd.DataFrame({"time": START + 60 * minutes, "power": watts, "energy": energy})


@pytest.mark.parametrize("on_from", [0, 600])
def test_a_plug_that_is_seldom_on_is_soon_quiet(plant, on_from):
    play(site := plant(NO_MODEL), plug(9, on_from))
    assert sum(a.time.timestamp() > START + 4 * 86_400 for a in raised(site)) <= 1
    assert site.view.open_incidents() == []
    assert "learned anew by 14 days" in watch(site)


def test_a_dead_sensor_does_not_keep_the_others_unwatched(plant):
    table = thaw(freezer(4 * DAY), 3 * DAY, DAY)
    table.loc[30:, "room"] = None
    play(site := plant(NO_MODEL), table)
    assert [alert.columns[0] for alert in raised(site)] == ["room", "temperature"]
    expected = {c.column: c.expected for i in site.view.open_incidents() for c in i.current.causes}
    assert -21 < expected["temperature"][0] < -16


def test_an_accepted_level_holds_through_later_stages(plant):
    site, table = plant(NO_MODEL), thaw(freezer(14 * DAY), 5 * DAY, 9 * DAY)
    play(site, table[: 6 * DAY])
    site.site.accept("f")
    play(site, table[6 * DAY :])
    assert len(raised(site)) == 1
    assert "its first 7 days" in watch(site)


def test_a_field_that_was_blank_for_a_month_is_learned_when_it_speaks(plant):
    table = freezer(34 * DAY)[::3].reset_index(drop=True)
    table.loc[: 29 * DAY // 3, "room"] = None
    table.loc[len(table) - 30 :, "room"] += 30
    play(site := plant(NO_MODEL), table)
    assert raised(site)[-1].columns == ["room"]


def test_names_that_have_stopped_give_their_room_to_a_real_device(plant):
    site = plant(NO_MODEL, learning=LearningConfig(megabytes=1))
    for name in range(6):
        play(site, freezer(18), f"stray{name}")
    play(site, thaw(freezer(4 * DAY), 3 * DAY, DAY))
    assert [(alert.device, alert.columns[0]) for alert in raised(site)] == [("f", "temperature")]


def test_a_device_with_nothing_to_learn_is_told_of(plant):
    site = plant(NO_MODEL)
    site.send(*(("plant/log/data", {"linkquality": n}) for n in range(120)))
    assert "log is watched only for silence and alarms" in site.view.health().warnings[0]


def test_a_resting_counter_is_quiet_after_a_restart(plant):
    table = plug(6, 600)
    play(plant(NO_MODEL), table[: 5 * 1440])
    play(site := plant(NO_MODEL), table[5 * 1440 :])
    assert [a for a in raised(site) if a.time.timestamp() > START + 4 * 86_400] == []
