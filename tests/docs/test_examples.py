"""The manual's examples, run as written but for short training and a broker of our own."""

import json
import shutil
import subprocess
from pathlib import Path

import pandas as pd

import edgead
from edgead.gateway.commands import send
from edgead.storage.history_reader import read_history
from edgead_export.simulation import simulate
from tests.support.brokers import wait_until
from tests.support.commands import Command, running
from tests.support.firmware import need
from tests.support.manual import blocks, shell_commands


def test_the_readme(follow, capsys):
    follow("README.md")
    shown = dict(blocks("README.md"))["text"]
    # The numbers depend on the model, but the blamed reading does not.
    assert shown.partition(", expected")[0] in capsys.readouterr().out


def test_the_python_reference(follow):
    names = follow("docs/python.md")
    assert names["first"].causes
    assert names["result"].anomaly


def test_the_model_file_reference(follow, stream_model, capsys):
    shutil.copy(stream_model, "pump.edgead")
    follow("docs/model-file.md")
    assert "'valve': 'state'" in capsys.readouterr().out


def test_the_pages_page(follow):
    follow("docs/pages.md")
    assert "<html" in Path("report.html").read_text()


def test_the_evaluation_page(follow, stream_model):
    table = pd.read_csv(simulate(2000, scenarios=["zero"]).write(Path("table.csv")))
    labels = table["label"].to_numpy(bool)
    names = follow(
        "docs/evaluation.md", detector=edgead.load(stream_model), table=table, labels=labels
    )
    assert names["results"].anomalies.any()


def test_the_records_page(follow, plant_log):
    table = pd.read_csv(plant_log)[["flow", "valve"]][::10]
    new = pd.DataFrame({"flow": [0.0] * 20, "valve": "OPEN"})
    table.to_csv("normal.csv", index=False)
    new.to_csv("new.csv", index=False)
    pd.concat([new[:2], table]).to_csv("orders.csv", index=False)
    pd.concat([table.assign(failed=0), new.assign(failed=1)]).to_csv("history.csv", index=False)
    names = follow("docs/records.md", table=table, frame=table, new=new)
    assert json.loads(Path("results.jsonl").read_text().splitlines()[0])["anomaly"]
    assert {0, 1} <= {*pd.read_csv("faults.csv").row}
    assert names["detector"].score_one({"valve": "OPEN", "flow": 0}).violations


def test_the_tutorial(edgead_command, mosquitto):
    broker = mosquitto()
    steps = (
        [broker.url if word == "mqtt://127.0.0.1" else word for word in words]
        for words in shell_commands("docs/tutorial.md")
        if words[0] in ("edgead", "mosquitto_sub")
    )

    def take(*expected):
        for name in expected:
            _, *words = next(steps)
            assert words[0] == name
            edgead_command(*words, *(("--rate", "0") if name == "replay" else ()))

    def has_kept_the_last_row():
        send("save", "", Path("state"))
        latest = max(time for _, time, *_ in read_history(Path("state")))
        return latest == pd.Timestamp(pd.read_csv("fault.csv").time.max()).timestamp()

    with running(*next(steps)[1:], "--http", "off") as gateway:
        gateway.wait_for("listens to")
        program, *words = next(steps)
        line = [need("stdbuf"), "-oL", need(program), *words, "-p", str(broker.port), "-d"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
            subscriber = Command(process)
            try:
                subscriber.wait_for("SUBACK")
                take("simulate", "replay", "simulate", "replay")
                subscriber.wait_for('"summary":"level is 0, expected')
                wait_until(has_kept_the_last_row)  # or the verdict would be of other rows each time
                take("retrain")
                gateway.wait_for("takes over from none")
            finally:
                subscriber.stop()
    assert list(steps) == []

    shown = json.loads(dict(blocks("docs/tutorial.md"))["json"])
    alerts = [json.loads(line) for line in subscriber.output.splitlines() if line[0] == "{"]
    del shown["summary"]
    assert any(shown.items() <= alert.items() for alert in alerts)
