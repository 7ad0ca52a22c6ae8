"""compare, promote, rollback and retrain, on a freezer whose gateway has a history."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from functools import cache
from itertools import count, groupby

import numpy as np
import pandas as pd
import pytest

from edgead.gateway.config import Config
from edgead.gateway.feedback import judge
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.model.shelf import KEPT, Shelf
from edgead.storage import history
from edgead_export import fit_stream
from tests.gateway.test_learning import play
from tests.support.brokers import Peer, wait_until
from tests.support.commands import running
from tests.support.freezer import DAY, PERIOD, TRAINING, defrost, freezer, freezer_model, thaw
from tests.support.plant import Plant

THAW = 6 * DAY


def live():
    return thaw(freezer(20 * DAY), THAW, 2 * DAY)


@cache
def model(kind):
    table = freezer(TRAINING, first=0, seed=0)
    noise = np.random.default_rng(0).normal(size=(len(table), 3))
    sensors = table.columns[1:]
    if kind == "good":
        return freezer_model()
    if kind == "noise":
        table[sensors] = (
            table[sensors].mean().to_numpy() + 3 * noise * table[sensors].std().to_numpy()
        )
    elif kind == "faulty":
        table = live()[THAW - DAY // 2 : THAW + 2 * DAY]
    elif kind == "other":
        table = table.rename(columns=lambda name: name if name == "time" else f"fan_{name}")
    elif kind == "all":
        table = freezer(20 * DAY)
    return fit_stream(table, steps=40)


@pytest.fixture
def start(tmp_path):
    """Starts the gateway, and stops the one before."""
    started_last, starts = [], count(0, 60)

    def started(file="model.edgead"):
        while started_last:
            started_last.pop().close()
        if file is not False:
            options = {"state": tmp_path / "state", "http": "off", "device_name": "{2}"}
            broker = BrokerOptions(broker="127.0.0.1")
            started_last.append(
                Plant(Config.single(file and tmp_path / file, broker, "plant/+/+", **options))
            )
            started_last[0].now += next(starts)
            return started_last[0]
        return None

    yield started
    started(False)


@pytest.fixture
def lived(start, tmp_path):
    """A stopped gateway that has seen a thaw, which was confirmed."""

    def under(kind):
        if kind:
            model(kind).save(tmp_path / "model.edgead")
        play(site := start(kind and "model.edgead"), live())
        thawed = (each.raised for each in site.view.past_incidents())
        assert judge(site.site, "confirm", next(a.id for a in thawed if a.severity == "critical"))
        start(False)

    return under


@pytest.fixture
def command(cli, tmp_path):
    def run(name, kind=None, *flags):
        if kind:
            model(kind).save(tmp_path / f"{kind}.edgead")
        return cli(
            name, *[tmp_path / f"{kind}.edgead"] * bool(kind), *flags, "--state", tmp_path / "state"
        )

    return run


def in_use(site):
    return site.view.status().models.get("plant/+/+")


def test_compare_needs_no_labels(cli, tmp_path):
    for kind in ("good", "noise"):
        model(kind).save(tmp_path / kind)
    freezer(10 * DAY).to_csv(log := tmp_path / "log.csv", index=False)
    found = json.loads(cli("compare", tmp_path / "noise", tmp_path / "good", log, "--json").out)
    assert found["verdict"] == "better"
    assert found["new"]["written_caught"] > 1.2 * found["old"]["written_caught"]
    same = cli("compare", tmp_path / "good", tmp_path / "good", log).out
    assert "Alerts a week" in same
    assert same.endswith("the two differ by no more than chance would give.\n")


def test_compare_counts_what_was_confirmed_and_dismissed(start, cli, tmp_path):
    table = defrost(defrost(thaw(freezer(6 * DAY), DAY, 100), 3 * DAY), 5 * DAY)
    model("good").save(path := tmp_path / "model.edgead")
    play(site := start(), table[: 4 * DAY])
    last, *_, first = (each.raised.id for each in site.view.past_incidents())
    assert judge(site.site, "confirm", first)
    assert judge(site.site, "dismiss", last)
    start(False)
    cli("history", "--state", tmp_path / "state", "-o", log := tmp_path / "log.csv")
    for flags, dismissed in (([], 0), (["--state", tmp_path / "state"], 1)):
        new = json.loads(cli("compare", path, path, log, "--json", *flags).out)["new"]
        assert (new["confirmed"], new["confirmed_found"]) == (1, 1)
        assert (new["dismissed"], new["dismissed_repeated"]) == (dismissed, dismissed)


@pytest.mark.parametrize(
    ("kind", "why"),
    [
        ("noise", "of the written faults"),
        ("faulty", "is worse"),
        ("other", "cannot score f, which"),
    ],
)
def test_a_worse_model_is_refused(lived, command, start, kind, why):
    lived("good")
    outcome = command("promote", kind)
    assert (outcome.status, why in outcome.out) == (3, True), outcome.out
    assert outcome.out.endswith("Nothing was changed.\n")
    assert in_use(start()) == model("good").id


def test_a_better_model_is_promoted_and_can_be_rolled_back(lived, command, start):
    lived("noise")
    outcome = command("promote", "good")
    assert (outcome.status, "The new model is better" in outcome.out) == (0, True), outcome.out
    assert in_use(start()) == model("good").id
    start(False)
    assert command("rollback").status == 0
    assert in_use(start()) == model("noise").id
    start(False)
    assert "no earlier model" in command("rollback").err
    _, back, promoted, first, _ = command("models").out.splitlines()
    assert back.endswith(f"{model('noise').id}: rolled back from {model('good').id}")
    assert "promoted from good.edgead. The new model is better" in promoted
    assert first.endswith("the gateway started with it")


def test_a_model_is_judged_only_on_rows_that_its_training_held_back(lived, command):
    lived("good")
    outcome = command("promote", "all")
    rows = int(outcome.out.split()[0].replace(",", ""))
    assert 3 * DAY < rows <= 4 * DAY  # a fifth of the history, less the thaw


def test_replacing_the_file_still_works_and_the_later_change_wins(lived, command, start, tmp_path):
    lived("good")
    assert command("promote", "noise", "--force").status == 0
    site = start()
    model("all").save(tmp_path / "model.edgead")
    site.follow_models()
    assert in_use(site) == in_use(start()) == model("all").id
    start(False)
    model("other").save(tmp_path / "model.edgead")
    assert command("rollback").status == 0
    assert in_use(start()) == model("noise").id


@pytest.mark.parametrize("first", ["good", None])
def test_retrain_leaves_faults_out_and_incidents_carry_over_both_ways(lived, command, start, first):
    lived(first)
    file, later = first and "model.edgead", thaw(freezer(3 * DAY, TRAINING + 20 * DAY), 0, 3 * DAY)
    play(site := start(file), later[:DAY])
    site.site.ledger.mute("f", 2e9, "room")
    (fault,) = (each.raised for each in site.view.open_incidents())
    start(False)
    for name, flags, rows in (("retrain", ["--steps", 60], DAY), ("rollback", [], 2 * DAY)):
        before = in_use(site)
        outcome = command(name, None, *flags)
        assert outcome.status == 0, outcome
        play(site := start(file), later[rows : rows + DAY])
        assert in_use(site) != before
        assert [each.raised for each in site.view.open_incidents()] == [fault]
        assert site.site.ledger.mutes.of("f").sensors == {"room": 2e9}
        assert len(site.site.tracker.suppression.verdicts) == 1
        trained = site.site.devices["f"].lane.detector.group.stream.arrays["scales"]
        assert trained[0, 0] < 1  # the temperature's, which a thaw would make ten times that
        start(False)


def test_training_and_comparing_on_an_export_leave_an_open_fault_out(start, cli, tmp_path):
    model("good").save(path := tmp_path / "model.edgead")
    play(start(), thaw(freezer(8 * DAY), 5 * DAY, 3 * DAY))
    start(False)
    cli("history", "--state", tmp_path / "state", "-o", log := tmp_path / "log.csv")
    (group,) = fit_stream(log, steps=20).groups
    assert group.schema.names == ("temperature", "current", "room")
    assert group.stream.arrays["scales"][0, 0] < 1  # a thaw would make it ten times that
    new = json.loads(cli("compare", path, path, log, "--json").out)["new"]
    assert (new["rows"], new["confirmed"]) == (pytest.approx(5 * DAY, abs=5), 0)


def test_a_site_too_fast_for_its_history_is_exported_and_retrained_at_its_true_pace(
    command, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(history, "_SEGMENT_SHARE", 1 / 4)  # long stretches, in so small a history
    model("good").save(path := tmp_path / "model.edgead")
    options = {
        "state": tmp_path / "state",
        "http": "off",
        "history": history.HistoryConfig(megabytes=4),
    }
    config = Config.single(path, BrokerOptions(broker="127.0.0.1"), "plant/+", **options)
    with closing(Plant(config)) as site:
        for day in range(10):
            for number in range(24):
                rows = freezer(DAY, TRAINING + day * DAY, seed=100 * day + number)
                site.send(*((f"plant/{number}", row) for row in rows.to_dict("records")))
            site.site.history.write(site.now)
    exported = cli("history", "--state", tmp_path / "state", "-o", log := tmp_path / "log.csv")
    assert "--thinned adds them" in exported.err
    assert (
        pd.read_csv(log, parse_dates=["time"]).groupby("device").time.diff().median().seconds
        == PERIOD
    )
    outcome = command("retrain", None, "--steps", 60)
    assert outcome.status == 0, outcome
    (group,) = (shelf := Shelf(tmp_path / "state")).read(shelf.feeds()["plant/+"][-1]).groups
    assert (group.schema.timing.period, len(group.devices)) == (PERIOD, 8)


def test_the_shelf_keeps_only_the_last_few(tmp_path):
    shelf, content = Shelf(tmp_path), model("good").to_bytes()
    for number in range(12):
        shelf.add("feed", "a test", content + bytes(number))
    assert len(list(shelf.folder.glob("*.edgead"))) == KEPT
    assert [shelf.roll_back("feed").previous for _ in range(KEPT - 1)] == [10, 9, 8, 7]


KILLED_AT = """
import os, signal, sys
from pathlib import Path
from edgead.model.shelf import Shelf
shelf, content, left = Shelf(Path(sys.argv[1])), Path(sys.argv[2]).read_bytes(), int(sys.argv[3])
def count(event, arguments):
    global left
    if event in ("open", "os.rename", "os.remove", "os.mkdir") and (left := left - 1) == 0:
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
shelf.add("feed", "promoted", content)
shelf.roll_back("feed")
"""


def test_a_kill_at_any_step_leaves_one_whole_model(tmp_path):
    (tmp_path / "first").mkdir()
    Shelf(tmp_path / "first").add("feed", "the first", model("good").to_bytes())
    model("noise").save(new := tmp_path / "new.edgead")
    seen, status, step = [], -signal.SIGKILL, 0
    while status:
        state = shutil.copytree(tmp_path / "first", tmp_path / str(step := step + 1))
        status = subprocess.run(
            [sys.executable, "-c", KILLED_AT, state, new, str(step)], check=False
        ).returncode
        assert status in (0, -signal.SIGKILL)
        shelf = Shelf(state)
        seen.append(shelf.read(shelf.feeds()["feed"][-1]).id)
    assert [each for each, _ in groupby(seen)] == [model(k).id for k in ("good", "noise", "good")]


def test_retraining_beside_a_running_gateway_drops_no_message(mosquitto, command, tmp_path):
    broker, rows = mosquitto(), freezer(14 * DAY).to_dict("records")
    options = {"state": tmp_path / "state", "http": "off"}
    config = Config.single(None, BrokerOptions(broker=broker.url), "plant/+/data", **options)
    with Gateway(config).running() as gateway, Peer(broker, "edgead/#") as peer:
        status, sent = gateway.view.status, 10 * DAY
        peer.publish_all([("plant/f/data", row) for row in rows[:sent]])
        wait_until(lambda: status().messages == sent)
        before = status().rows
        with running("retrain", "--steps", 40, "--state", tmp_path / "state") as retraining:
            while retraining.process.poll() is None:
                peer.publish("plant/f/data", rows[sent])
                sent += 1
                time.sleep(0.5)
            retraining.wait_for("is now in use")
        peer.publish_all([("plant/f/data", row) for row in rows[sent:]])
        wait_until(lambda: status().rows - before == 4 * DAY)
        assert (status().dropped, status().learning) == ({}, {})
        assert command("rollback").status == 0
        assert (status().models, list(status().learning)) == ({}, ["f"])


def test_too_little_history_promotes_nothing(start, command, tmp_path):
    model("good").save(tmp_path / "model.edgead")
    play(start(), thaw(freezer(600), 150, 450))
    start(False)
    outcome = command("promote", "all")
    assert outcome.status == 2
    assert "wait for more, or use --force" in outcome.err


def test_a_rollback_finds_what_the_gateway_had_learned(lived, command, start):
    lived(None)
    assert command("promote", "good", "--force").status == 0
    later = thaw(freezer(DAY, TRAINING + 20 * DAY), 200, 88)
    play(start(None), later[:100])
    start(False)
    assert command("rollback").status == 0
    play(site := start(None), later[100:])
    assert [each.raised.columns[0] for each in site.view.open_incidents()] == ["temperature"]
    assert "as learned from its first 14 days" in site.view.status().learning["f"]
