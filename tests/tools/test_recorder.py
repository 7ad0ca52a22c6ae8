import signal

import pytest

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.client import Message
from edgead.tables.formats.recording import RecordingWriter, read_recording
from edgead.tools.recorder import Recorder
from tests.support.brokers import Peer, wait_until
from tests.support.commands import running
from tests.support.payloads import T, sample_messages


def lines(path):
    return path.read_bytes().count(b"\n")


@pytest.mark.parametrize("name", ["feed.jsonl", "feed.csv"])
def test_the_samples_are_recorded_and_shown(broker, peer, tmp_path, name):
    samples, path = list(sample_messages()), tmp_path / name
    peer.publish_all([sample[:2] for sample in samples if sample[2]], retain=True)
    with running("record", "--broker", broker.url, "--topic", "#", "-o", path) as recorder:
        recorder.wait_for("recording from")
        peer.publish_all([*(sample[:2] for sample in samples if not sample[2]), ("end", {"x": 1})])
        wait_until(lambda: b"end" in path.read_bytes())
        assert recorder.stop() == 0
    values = {}
    for reading in read_recording(path):
        assert reading.time > 1e9
        for field, value in reading.values.items():
            values.setdefault((reading.device, field), []).append(value)
    assert list(map(float, values["works/gw1/freezer", "Air/Temp"])) == [-18, -21]
    assert values["boiler-node", "flow_temp"] == [None, None]
    assert len({device for device, _ in values}) == 23
    assert "'cold_room' reports 'battery', 'contact', 'humidity', 'temperature'" in recorder.output
    assert "'tank-3': 2 readings of 'level_cm', 'valve'" in recorder.output
    assert (
        "23 devices; passed over: 1 retained, 1 undecoded, 1 malformed, 1 empty" in recorder.output
    )


def test_a_kill_loses_nothing_written_and_recording_goes_on_through_a_broker_restart(
    mosquitto, tmp_path
):
    broker, path = mosquitto(), tmp_path / "feed.jsonl"
    command = ("record", "--broker", broker.url, "--topic", "plant/+/data", "-o", path)
    for start, restarts in (0, False), (20, True):
        with running(*command) as recorder:
            recorder.wait_for("recording from")
            if restarts:
                broker.restart()
                recorder.wait_for("connected to")
            with Peer(broker) as peer:
                peer.publish_all(("plant/a/data", {"n": n}) for n in range(start, start + 20))
            wait_until(lambda start=start: lines(path) == start + 20)
            recorder.stop(signal.SIGKILL)
    assert [reading.values["n"] for reading in read_recording(path)] == list(range(40))


def test_devices_keep_their_times_on_a_machine_whose_clock_is_behind(tmp_path, caplog):
    times = [T + 60 * minute for minute in range(10)]
    with RecordingWriter(tmp_path / "feed.jsonl") as writer:
        recorder = Recorder(Config.single("", BrokerOptions(broker="127.0.0.1"), "+"), writer, [])
        for time in times:
            recorder.take(Message("a", b'{"time": %d, "x": 1}' % time, False), time - 9 * 3600)
    assert [reading.time for reading in read_recording(writer.path)] == times
    assert "this machine's clock is 9 h behind" in caplog.text


def test_a_gateways_configuration_gives_presets_and_limits(broker, peer, tmp_path):
    config, path = tmp_path / "edgead.toml", tmp_path / "feed.jsonl"
    config.write_text(
        f"""
        broker.url = "{broker.url}"
        limits.devices = 1
        feed = [{{ topic = "works/#", model = "not-trained-yet.edgead" }}]
        preset = [{{ name = "press", topics = ["works/{{device}}/cycle"], values = ["body"] }}]
        """
    )
    with running("record", "--config", config, "-o", path) as recorder:
        recorder.wait_for("recording from")
        peer.publish_all((f"works/{name}/cycle", {"body": {"bar": 5}}) for name in "aba")
        wait_until(lambda: lines(path) == 2)
        recorder.stop()
    assert [(r.device, r.values) for r in read_recording(path)] == [("a", {"bar": 5})] * 2
    assert "1 too_many_devices" in recorder.output


def test_a_quiet_topic_is_reported(cli, broker, tmp_path):
    path = tmp_path / "feed.csv"
    outcome = cli("record", "--broker", broker.url, "--topic", "a/#", "-o", path, "--duration", 0.1)
    assert (outcome.status, outcome.out) == (0, "no readings on 'a/#'\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--topic", "a/#/b", "-o", "a.csv"], "not a topic filter"),
        (["--topic", "a", "-o", "a.xlsx"], ".jsonl or .csv"),
        (["--topic", "a", "-o", "nowhere/a.csv"], "folder is missing"),
        (["--topic", "a", "-o", "a.csv", "--dialect", "xml"], "no dialect 'xml'"),
        (["--topic", "a", "-o", "a.csv", "--duration", "0"], "positive number"),
        (["-o", "a.csv"], "say what to record"),
    ],
)
def test_bad_arguments_leave_no_file(cli, broker, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli("record", "--broker", broker.url, *arguments)
    assert (outcome.status, message in outcome.err, list(tmp_path.iterdir())) == (2, True, [])
