"""Notifications, to a server of our own on loopback."""

import logging

import pytest

from edgead.gateway.notifications import LISTED, NotifyConfig
from edgead.incidents.rules import Limit
from tests.support.brokers import wait_until
from tests.support.gateways import ALERTS, plant_rows, send
from tests.support.notifications import SECRET

ALARMS = [
    Limit(column="depth", above=5, severity="critical"),
    Limit(column="battery", below=20, severity="notice"),
]


@pytest.fixture
def run(start, broker, peer, service):
    peer.subscribe(ALERTS)
    return lambda: start(broker, alarms=ALARMS, notify=[NotifyConfig(url_variable="PAGER_URL")])


def flood(peer, *names):
    peer.publish_all((f"plant/{name}/data", {"depth": 9}) for name in names)
    peer.wait_for(ALERTS, device=names[-1])


def test_none_is_lost_while_a_server_is_slow_then_failing_then_back(
    run, peer, service, caplog, tmp_path
):
    caplog.set_level(logging.DEBUG)
    service.may_answer.clear()
    with run() as gateway:
        flood(peer, "a")
        wait_until(lambda: service.asked)
        send(peer, gateway, "pump", plant_rows(30))
        flood(peer, "b")
        assert (service.asked, service.delivered) == (1, [])  # so nothing waited for its answer
        service.status = 500
        service.may_answer.set()
        wait_until(lambda: service.asked >= 3)
        assert gateway.view.health().problems == []
        assert "notify[1] does not get through" in " ".join(gateway.view.health().warnings)
    with run() as gateway:
        flood(peer, "c")
        service.status = 200
        wait_until(lambda: len(service.lines()) >= 3 and not len(gateway.view.notifier))
    assert [line.partition(" (")[0] for line in service.lines()] == [
        f"[critical] {name}: depth is 9, above its limit of 5" for name in "abc"
    ]
    assert SECRET not in caplog.text
    files = (path for path in (tmp_path / "state").rglob("*") if path.is_file())
    assert not any(SECRET.encode() in path.read_bytes() for path in files)


def test_a_storm_is_one_message(run, peer, service):
    service.may_answer.clear()
    with run():
        flood(peer, "first")
        wait_until(lambda: service.asked)
        flood(peer, *(f"tank{number}" for number in range(200)))
        service.may_answer.set()
        wait_until(lambda: len(service.delivered) == 2)
    storm = service.delivered[1]
    assert (storm["title"], storm["type"]) == ("hall: 200 critical", "failure")
    assert storm["message"].splitlines()[LISTED].startswith("and 180 more, of 'tank20', ")


def test_a_message_keeps_to_what_its_service_takes(run, peer, service, monkeypatch):
    monkeypatch.setattr("apprise.plugins.base.NotifyBase.body_maxlen", 500)
    service.status = 500
    with run():
        flood(peer, *(f"tank{number}" for number in range(30)))
        asked = service.asked
        wait_until(lambda: service.asked > asked + 1)
        service.status = 200
        (note,) = wait_until(lambda: service.delivered)
    assert len(note["title"] + note["message"]) <= 500
    assert note["message"].splitlines()[-1].startswith(f"and {31 - len(service.lines())} more")


def test_only_what_is_severe_enough_and_not_muted_is_told_with_its_end(run, peer, service, cli):
    with run():
        cli("mute", "muted")
        peer.publish_all([("plant/a/data", {"battery": 3}), ("plant/muted/data", {"depth": 9})])
        flood(peer, "@everyone")
        peer.publish("plant/@everyone/data", {"depth": 0})
        wait_until(lambda: len(service.lines()) >= 2)
    assert [line.partition(":")[0] for line in service.lines()] == [
        f"[{state}] @\N{ZERO WIDTH SPACE}everyone" for state in ("critical", "recovered")
    ]


def test_what_goes_unwatched_is_told_as_a_notice(start, broker, peer, service):
    with start(broker, notify=[NotifyConfig(url_variable="PAGER_URL", severity="notice")]):
        peer.publish_all([("plant/tank/data", {"depth": 9})] * 5)
        (line,) = wait_until(service.lines)
    assert line.startswith("[notice] tank fits no model")


@pytest.fixture
def check(cli, stream_model, tmp_path):
    def checking(table, *flags):
        feed = f'[[feed]]\ntopic = "a"\nmodel = "{stream_model}"'
        text = f'[broker]\nurl = "127.0.0.1"\n{feed}\n[[notify]]\n{table}'
        (tmp_path / "edgead.toml").write_text(text)
        return cli("run", "--config", tmp_path / "edgead.toml", "--check", *flags)

    return checking


def test_a_check_sends_a_test_only_if_asked_to(check, service, tmp_path):
    (tmp_path / "pager").write_text(f"{service.url}\n")
    assert (check('url_file = "pager"').status, service.asked) == (0, 0)
    assert "notify[1]: the test was delivered" in check('url_file = "pager"', "--send-test").out
    assert [note["title"] for note in service.delivered] == ["edgead: test"]
    service.status = 403
    assert "did not get through" in check('url_file = "pager"', "--send-test").err


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (f'url = "json://127.0.0.1/{SECRET}"', "notify[1].url is a secret"),
        (f'url_file = "json://127.0.0.1/{SECRET}"', "notify[1]: cannot read url_file"),
        ('url_variable = "NOT_SET"', "is not set"),
        ('url_variable = "PAGER_URL"', "should hold one Apprise URL"),
        ('severity = "critical"', "give either url_file or url_variable"),
    ],
)
def test_mistakes_are_named_without_the_secret(check, monkeypatch, table, message):
    monkeypatch.setenv("PAGER_URL", f"nonsense://{SECRET}")
    outcome = check(table)
    assert outcome.status == 2
    assert message in outcome.err
    assert SECRET not in outcome.err
