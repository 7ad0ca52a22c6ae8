"""Nothing goes unwatched in silence, and no device is missed for its habits."""

import json
from functools import cache

import pandas as pd
import pytest

from edgead.gateway.notices import MOST_SUBJECTS
from edgead.incidents.silence import BRIEF_WAKE
from edgead.storage.tables import StoredMessage
from edgead_export import fit_stream
from tests.support.gateways import plant_rows
from tests.support.plant import ROWS

BY_NAME = {"device_name": "{2}"}
HOUR = 3600


@cache
def trained_on(names, clock):
    logs = (pd.DataFrame(plant_rows(600, stamped=clock)).assign(device=name) for name in names)
    return fit_stream(pd.concat(logs), device="device", steps=10)


@pytest.fixture
def naming(tmp_path):
    """A feed whose model was trained on devices of these names."""

    def feed(*names, clock=True):
        trained_on(names, clock).save(tmp_path / "named.edgead")
        return BY_NAME | {"model": str(tmp_path / "named.edgead")}

    return feed


def missed(site):
    return sorted(each.device for each in site.silences()[0])


def notices(site):
    """All that wait for the broker, those of earlier runs too."""
    site.view.store.commit()
    waiting = site.view.store.read(StoredMessage)
    return [json.loads(each.payload) for each in waiting if each.topic == "edgead/notices/hall"]


def warned(site):
    return "\n".join(site.view.health().warnings)


def test_a_trained_device_that_never_speaks_is_silent_until_it_does(plant, naming):
    site = plant(naming("a", "b"))
    site.run(240, ["a"], step=60)
    assert missed(site) == []
    site.run(120, ["a"], step=60)
    assert missed(site) == ["b"]
    (silence,), _ = site.silences()
    site = plant(naming("a", "b"))
    site.run(60, ["a", "b"], step=60)
    assert site.silences() == [[], [silence]]


def test_without_a_trained_rhythm_it_is_missed_by_that_of_its_peers(plant, naming):
    site = plant(naming("a", "b", clock=False))
    site.run(19 * 600, ["a"], step=600)
    assert missed(site) == []
    site.run(1200, ["a"], step=600)
    assert missed(site) == ["b"]


def test_a_retired_device_is_not_expected_again(plant, naming):
    site = plant(naming("a", "b"))
    site.run(600, ["a"], step=60)
    assert site.site.accept("b")
    site = plant(naming("a", "b"))
    site.run(600, ["a"], step=60)
    assert missed(site) == []


def test_the_devices_expected_follow_the_model(plant, naming):
    site = plant(naming("a", "b"))
    site.run(600, ["a"], step=60)
    naming("a", "c")
    site.follow_models()
    site.run(600, ["a"], step=60)
    assert missed(site) == ["c"]


def test_a_device_of_another_shard_is_not_expected(plant, naming):
    shard = {"topic": "hall1/+/data", "device_name": "{1}-{2}"}
    site = plant(naming("hall1-a", "hall2-a") | shard)
    site.run(600, step=60)
    assert missed(site) == ["hall1-a"]


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("ends_ago", [0, 1800])
def test_a_backlog_is_not_taken_for_the_rhythm(plant, stamped, ends_ago):
    site = plant(BY_NAME)
    for minute in range(-120, 1):
        stamp = {"time": site.now - ends_ago + 60 * minute} if stamped else {}
        site.site.silence.advance(0.002, connected=True, behind=False)
        site.send(("plant/a/data", ROWS[minute] | stamp))
    site.run(200)
    assert missed(site) == []
    site.run(200)
    assert missed(site) == ["a"]


@pytest.mark.parametrize("says_online", [True, False])
@pytest.mark.parametrize("readings", [1, 5])
def test_a_sleeper_is_silent_only_when_it_misses_its_rhythm(plant, says_online, readings):
    site = plant({"topic": "tele/#"})
    for _ in range(25):
        if says_online:
            site.send(("tele/a/LWT", b"Online"))
        site.run(readings, ["a"], "tele/{}/SENSOR")
        site.send(("tele/a/LWT", b"Offline"))
        site.run(240, step=10)
    assert site.silences() == [[], []]
    site.run(600, step=10)
    assert missed(site) == ["a"]


def test_a_long_sleep_is_learned_from_its_second_time(plant):
    site = plant({"topic": "tele/#"})
    for _ in range(6):
        site.send(("tele/a/LWT", b"Online"))
        site.run(600, ["a"], "tele/{}/SENSOR", step=20)
        site.send(("tele/a/LWT", b"Offline"))
        site.run(HOUR, step=100)
    assert list(map(len, site.silences())) == [0, 2]


def test_a_device_that_was_long_awake_is_taken_at_its_word(plant):
    site = plant({"topic": "tele/#"})
    site.send(("tele/a/LWT", b"Online"))
    site.run(5 * int(BRIEF_WAKE), ["a"], "tele/{}/SENSOR", step=60)
    site.send(("tele/a/LWT", b"Offline"))
    site.run(3)
    assert missed(site) == ["a"]


def test_a_device_that_only_reboots_is_missed(plant):
    site = plant({"topic": "tele/#"})
    site.run(30 * 60, ["a"], "tele/{}/SENSOR", step=60)
    for _ in range(10):
        site.send(("tele/a/LWT", b"Online"))
        site.run(60, step=10)
    assert any(site.silences())


@pytest.mark.parametrize(("learning", "words"), [(False, "is not scored"), (True, "fits no model")])
def test_a_device_that_fits_no_model_is_told_of_once(plant, learning, words):
    for _ in range(2):
        site = plant(BY_NAME, learning=learning)
        site.send(*[("plant/door/data", {"contact": True})] * 50, ("plant/once/data", {"x": 1}))
        assert f"door {words}" in warned(site)
    assert [(n["concern"], n["device"]) for n in notices(site)] == [("unscored_device", "door")]
    site.send(("plant/door/data", ROWS[0]))
    assert not warned(site)


def test_a_device_that_reports_in_pieces_is_no_stranger(plant):
    site = plant(BY_NAME)
    for row in ROWS[:3]:
        site.send(*(("plant/a/data", {name: value}) for name, value in row.items()))
    assert (notices(site), warned(site)) == ([], "")


def test_a_name_that_two_feeds_bring_is_told_of(plant):
    site = plant({"topic": "plant/+/data"}, {"topic": "yard/+/data"})
    site.send(*[("plant/a/data", ROWS[0]), ("yard/a/data", ROWS[0])] * 2)
    assert "a is not scored: the feed" in warned(site)


def test_made_up_unscored_bring_a_bounded_number_of_notices(plant):
    site = plant(BY_NAME)
    for number in range(3 * MOST_SUBJECTS):
        site.send(*[(f"plant/d{number}/data", {"x": 1})] * 2)
    assert len(notices(site)) == MOST_SUBJECTS
    assert "at least 95 more like it" in warned(site)


def test_new_fields_are_told_of_once_for_a_whole_fleet(plant):
    for _ in range(2):
        site = plant(BY_NAME)
        site.run(5, "abc")
        assert not warned(site)
        site.send(*((f"plant/{d}/data", ROWS[5] | {"ph": 7, "rpm": 9}) for d in "abcabc"))
        assert "a sends 'ph', 'rpm', which the model does not know" in warned(site)
    assert [each["concern"] for each in notices(site)] == ["new_field"]


def stamped_run(site, leads, minutes=30):
    """Returns how far each device's rows are ahead of the gateway's clock, at the end."""
    ahead = {}
    for row in ROWS[:minutes]:
        site.run(60, step=60)
        site.send(*((f"plant/{d}/data", row | {"time": site.now + s}) for d, s in leads.items()))
    for name in leads:
        ahead[name] = site.site.devices[name].lane.aligner._devices[name].time - site.now
    return ahead


@pytest.mark.parametrize("names", ["a", "abc"])
@pytest.mark.parametrize(("lead", "words"), [(9 * HOUR, "9 h behind"), (40 * 24 * HOUR, "40 days")])
def test_where_the_gateway_is_behind_the_times_of_devices_are_kept(plant, names, lead, words):
    site, leads = plant(BY_NAME), dict.fromkeys(names, lead)
    assert stamped_run(site, leads) == leads
    assert f"the gateway's clock is {words}" in warned(site)
    assert [(each["concern"], each["device"]) for each in notices(site)] == [("wrong_clock", None)]
    site.now += lead
    assert stamped_run(site, dict.fromkeys(names, 0), 3) == dict.fromkeys(names, 0)
    site.run(1)
    assert not warned(site)


def test_a_clock_that_was_set_at_a_restart_is_news_when_it_is_wrong_again(plant):
    for lead in (9 * HOUR, 9 * HOUR, 0, 9 * HOUR):
        stamped_run(site := plant(BY_NAME), {"a": lead}, 2)
    assert len(notices(site)) == 2


def test_a_gateway_that_is_ahead_is_named(plant):
    site, leads = plant(BY_NAME), dict.fromkeys("abc", -9 * HOUR)
    assert stamped_run(site, leads) == leads
    assert "the gateway's clock is 9 h ahead of" in warned(site)


@pytest.mark.parametrize("order", ["abc", "bca", "ab"])
def test_one_wrong_clock_among_right_ones_is_named_and_not_believed(plant, order):
    site = plant(BY_NAME)
    leads = {name: 9 * HOUR * (name == "a") for name in order}
    assert stamped_run(site, leads) == dict.fromkeys(order, 0)
    assert warned(site) == "the clock of a is 9 h ahead of the gateway's; set whichever is wrong"


def test_a_lone_clock_that_jumps_is_named_and_not_believed(plant):
    site = plant(BY_NAME)
    stamped_run(site, {"a": 0})
    assert stamped_run(site, {"a": 9 * HOUR}) == {"a": 0}
    assert "the clock of a is 9 h ahead" in warned(site)


def test_a_backlog_is_no_wrong_clock(plant):
    site = plant(BY_NAME)
    for minute in range(-600, 1):
        site.now += 0.1
        site.send(("plant/a/data", ROWS[minute] | {"time": site.now + 60 * minute}))
    assert notices(site) == []


def test_two_values_of_a_field_at_one_time_are_told_of_once(plant):
    for _ in range(2):
        site = plant(BY_NAME)
        row = ROWS[0] | {"time": site.now}
        parts = [{"time": site.now, name: ROWS[0][name]} for name in ("flow", "pressure")]
        site.send(*(("plant/a/data", each) for each in (row, row, *parts)))
        assert not warned(site)
        site.send(*(("plant/a/data", row | {"temperature": value}) for value in (19.5, 51.5)))
        assert f"a: 'temperature' is both {ROWS[0]['temperature']} and 19.5 at" in warned(site)
    assert [(each["concern"], each["device"]) for each in notices(site)] == [("two_values", "a")]
