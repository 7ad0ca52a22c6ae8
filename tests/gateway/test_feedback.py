"""What a person's word does to a device's learning. `test_incidents.py` has the way by broker."""

import shutil

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.detect.stream.scorer.state import THRESHOLD
from edgead.gateway import unlearning
from edgead.gateway.feedback import judge, undo
from edgead.incidents.rules import Direction
from edgead.storage.tables import StoredSnapshot
from edgead.web.scene import Scene
from edgead_export import fit_stream
from tests.support.freezer import DAY, HOUR, add, defrost, freezer, freezer_model, thaw


class Freezer:
    """A gateway that hears half an hour of one freezer at a time."""

    def __init__(self, plant, model, **settings):
        self.model, self.told = model, []
        self._start = lambda: plant({"model": str(model), "topic": "plant/+"}, **settings)
        self.restart()

    def restart(self):
        self.plant = self._start()
        self.site = self.plant.site
        self.site.ledger.on_alert = self.told.append

    def play(self, table):
        """Returns the alerts, but for those that only tell of a new severity."""
        before, rows = len(self.told), table.to_dict("records")
        for first in range(0, len(rows), 6):
            self.plant.now = pd.Timestamp(rows[first : first + 6][-1]["time"]).timestamp()
            self.plant.send(*(("plant/f", row) for row in rows[first : first + 6]))
        self.plant.gateway._store.commit()
        return [
            a
            for a in self.told[before:]
            if a.reason != "superseded" and (a.reason or not a.replaces)
        ]

    @property
    def threshold(self):
        return np.exp(self.site.devices["f"].lane.detector._pipeline.state.device[0, THRESHOLD])


@pytest.fixture
def watch(plant, tmp_path):
    freezer_model().save(model := tmp_path / "freezer.edgead")
    return lambda **settings: Freezer(plant, model, history=False, **settings)


def warm_room(days):
    """One degree, from the second day until two days before the end."""
    return add(freezer(days * DAY), "room", DAY, [1] * ((days - 3) * DAY))


def test_a_confirmed_fault_is_not_learned_through_a_restart_and_a_new_model(watch, tmp_path):
    gateway, table = watch(), warm_room(20)
    (raised,) = gateway.play(table[: 4 * DAY])
    assert judge(gateway.site, "confirm", raised.id)
    told = gateway.play(table[4 * DAY : 5 * DAY])
    fit_stream(freezer(14 * DAY, first=0, seed=5), steps=20).save(tmp_path / "next.edgead")
    shutil.copy(tmp_path / "next.edgead", gateway.model)
    gateway.plant.follow_models()
    told += gateway.play(table[5 * DAY : 6 * DAY])
    gateway.restart()
    assert told + gateway.play(table[6 * DAY : 18 * DAY]) == []
    (cleared,) = gateway.play(table[18 * DAY :])
    assert cleared.reason == "recovered"


@pytest.mark.parametrize("is_undone", [False, True])
def test_without_that_it_is_learned(watch, is_undone):
    gateway, table = watch(), warm_room(20)
    (raised,) = gateway.play(table[: DAY + HOUR])
    if is_undone:
        judge(gateway.site, "confirm", raised.id)
        gateway.play(table[DAY + HOUR : DAY + 2 * HOUR])
        assert undo(gateway.site, "confirm", raised.id)
    assert gateway.play(table[DAY + (1 + is_undone) * HOUR : 18 * DAY])[0].reason == "learned"


@pytest.mark.parametrize(("day", "reasons"), [(16, [None]), (23, [])])
def test_a_fault_that_was_learned_is_raised_again_if_confirmed_in_time(watch, day, reasons):
    gateway, table = watch(), warm_room(45)
    raised, learned, *_ = gateway.play(table[: 15 * DAY])
    assert learned.reason == "learned"
    gateway.restart()
    gateway.play(table[15 * DAY : day * DAY])
    judge(gateway.site, "confirm", raised.id)
    assert [each.reason for each in gateway.play(table[day * DAY : 43 * DAY])] == reasons
    (verdict,) = gateway.site.tracker.suppression.verdicts.values()
    assert (verdict.until is None) == bool(reasons)
    scene = Scene.of(gateway.plant.view)
    assert len(scene.open) == len(reasons)
    assert [item.card.id for item in (*scene.open, *scene.past)].count(raised.id) == 1


@pytest.mark.parametrize("hours", [0, 12])
def test_undoing_a_confirmation_brings_back_what_was_unlearned(watch, hours):
    gateway, table, undone = watch(), warm_room(30), 15 * DAY + hours * HOUR
    raised, learned, *_ = gateway.play(table[: 15 * DAY])
    assert learned.reason == "learned"
    judge(gateway.site, "confirm", raised.id)
    again = gateway.play(table[15 * DAY : undone])
    gateway.restart()
    assert undo(gateway.site, "confirm", raised.id)
    ended = gateway.play(table[undone : undone + 6 * HOUR])
    assert [each.event for each in again + ended] == ["raised", "cleared"] * bool(hours)
    assert gateway.play(table[undone + 6 * HOUR : 27 * DAY]) == []


def test_undoing_one_confirmation_brings_no_other_confirmed_fault_back(watch):
    gateway, table = watch(), add(warm_room(30), "current", DAY // 2, [3] * 3)
    spike, _, warm, *_ = gateway.play(table[: 7 * DAY])
    for alert in (spike, warm):
        judge(gateway.site, "confirm", alert.id)
    undo(gateway.site, "confirm", spike.id)
    gateway.play(table[7 * DAY : 27 * DAY])
    assert [each.raised.columns[0] for each in gateway.site.tracker.open["f"]] == ["room"]


@pytest.mark.parametrize("word", [None, "confirm", "dismiss", "rising"])
def test_what_a_person_has_explained_does_not_raise_the_threshold(watch, word):
    table = freezer(12 * DAY)
    for day in range(1, 12):
        add(table, "room", day * DAY, [-5] * 6)
    gateway = watch(sensors=[Direction(column="room", direction="rising")] * (word == "rising"))
    raised = []
    for day in range(12):
        told = gateway.play(table[day * DAY : (day + 1) * DAY])
        raised += [each for each in told if each.event == "raised"]
        if told and word:
            judge(gateway.site, word, told[0].id)
    assert len(raised) == {"dismiss": 1, "rising": 0}.get(word, 11)
    assert gateway.threshold < 1.05 if word else gateway.threshold > 1.5


def test_undoing_a_confirmation_counts_the_incident_again(watch):
    gateway = watch()
    raised, _ = gateway.play(add(freezer(2 * DAY), "room", DAY, [5] * 6))
    before = gateway.threshold
    judge(gateway.site, "confirm", raised.id)
    assert gateway.threshold < before
    undo(gateway.site, "confirm", raised.id)
    assert gateway.threshold == pytest.approx(before)


def test_a_backtest_holds_the_threshold_as_the_gateway_does(watch, tmp_path):
    table = add(freezer(22 * DAY), "room", 21 * DAY + 100, [0.7] * 50)
    for day in range(1, 21):
        add(table, "room", day * DAY, [-5] * 6)
    (config := tmp_path / "e.toml").write_text('[[sensor]]\ncolumn = "room"\ndirection = "rising"')
    gateway = watch(sensors=[Direction(column="room", direction="rising")])
    live, *_ = gateway.play(table)
    logged, *_ = edgead.backtest(gateway.model, table, config=config).raised
    assert (live.row, live.score) == (logged.row, pytest.approx(logged.score, 1e-3))


@pytest.mark.parametrize("hours", [8, 24])
@pytest.mark.parametrize("peak", [3, 12])
def test_weeks_of_a_dismissed_defrost_hide_no_slight_fault(watch, hours, peak):
    gateway, table = watch(), add(freezer(22 * DAY), "temperature", 21 * DAY + 30, [2] * 60)
    for number, row in enumerate(range(DAY, 21 * DAY, hours * HOUR)):
        defrost(table, row, peak * (1 + number % 3 / 24))
    judge(gateway.site, "dismiss", gateway.play(table[: DAY + 40])[0].id)
    first, *_ = gateway.play(table[DAY + 40 :])
    assert 21 * DAY + 30 <= first.row < 21 * DAY + 60


def test_a_defrost_that_is_dismissed_as_it_begins_may_finish_after_a_restart(watch):
    gateway, table = watch(), defrost(defrost(freezer(3 * DAY), DAY, peak=5), 2 * DAY, peak=5)
    judge(gateway.site, "dismiss", gateway.play(table[: DAY + 2])[0].id)
    gateway.restart()
    assert gateway.play(table[DAY + 2 :]) == []


def test_a_fault_just_after_another_sensor_was_accepted_is_raised(watch):
    table = add(freezer(2 * DAY), "room", DAY, [8] * DAY)
    add(table, "temperature", DAY + 60, [4] * 100)
    gateway = watch()
    gateway.play(table[: DAY + 50])
    gateway.site.accept("f", "room")
    raised, *_ = gateway.play(table[DAY + 50 :])
    assert raised.columns[0] == "temperature"
    assert DAY + 60 <= raised.row < DAY + 60 + HOUR


def test_accepting_one_sensor_leaves_anothers_fault_open(watch):
    table = add(thaw(freezer(6 * DAY), DAY, 5 * DAY), "room", DAY + 60, [8] * (5 * DAY - 60))
    gateway = watch()
    gateway.play(table[: DAY + 100])
    assert not gateway.site.accept("f", "rum")
    assert gateway.site.accept("f", "Room")
    assert (gateway.told[-1].reason, gateway.told[-1].columns) == ("accepted", ["room"])
    gateway.restart()
    assert gateway.play(table[DAY + 100 :]) == []
    (incident,) = gateway.site.tracker.open["f"]
    assert (incident.columns[0], incident.raised.severity) == ("temperature", "critical")


def test_the_copies_to_go_back_to_are_bounded(watch, monkeypatch):
    monkeypatch.setattr(unlearning, "MOST_FOR_A_DEVICE", 8)
    gateway, table = watch(), freezer(13 * DAY)
    for day in range(1, 13):
        add(table, "room", day * DAY, [9] * 3)
    store, ids = gateway.plant.gateway._store, [a.id for a in gateway.play(table[: 12 * DAY])[::2]]
    kept = list(store.read(StoredSnapshot))
    assert {each.id for each in kept} == set(ids[-8:])
    monkeypatch.setattr(unlearning, "MOST_BYTES", 2.5 * len(kept[0].detector))
    gateway.play(table[12 * DAY :])
    assert len(list(store.read(StoredSnapshot))) == 2
