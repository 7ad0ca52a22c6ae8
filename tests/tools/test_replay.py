import gzip
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edgead.align.aligner import Aligner
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import Connection
from edgead.mqtt.endpoint import BrokerError
from edgead.payloads.decoder import Decoder
from edgead.tables.training import read_streams
from edgead.tools import replay
from tests.support.payloads import T

LOG = "time,flow,valve,label\n2017-01-04 00:00,1.5,OPEN,0\n2017-01-04 01:00,,SHUT,1\n"


def test_rows_arrive_as_flat_json_under_the_files_stem(cli, broker, peer, tmp_path):
    path = tmp_path / "pump.3.csv.gz"
    path.write_bytes(gzip.compress(LOG.encode()))
    peer.subscribe("#")
    assert cli("replay", path, "--broker", broker.url).status == 0
    assert peer.wait_for("plant/pump.3/data", 2) == [
        {"time": "2017-01-04T00:00:00", "flow": 1.5, "valve": "OPEN"},
        {"time": "2017-01-04T01:00:00", "valve": "SHUT"},
    ]


def test_every_row_is_with_the_broker_in_order_on_return(cli, broker, peer, tmp_path):
    path = tmp_path / "fast.csv"
    path.write_text("a,b\n" + "".join(f"{n % 7},{n}\n" for n in range(1200)))
    peer.subscribe("#")
    outcome = cli("replay", path, "--broker", broker.url, "--rate", 0, "--topic", "x/{device}")
    assert "confirmed 1,200 messages" in outcome.err
    assert [row["b"] for row in peer.wait_for("x/fast", 1200)] == list(range(1200))


def test_a_recordings_device_names_stay_one_level():
    path = Path(__file__).parents[1] / "samples" / "recording-v1.jsonl"
    (topic, _), _ = replay.messages(path, ReadOptions(), "plant/{device}/data")
    assert topic == "plant/cellar%2Fsump pump/data"
    (topic, payload), _ = replay.messages(path, ReadOptions(), "plant/all")
    assert Decoder(topic).decode(topic, payload, False, T)[0].device == "cellar/sump pump"


@pytest.mark.parametrize("start", [1_483_488_000, 900_000_000])
def test_a_replay_gives_the_gateway_the_rows_of_the_file(tmp_path, start):
    hours = np.delete(np.arange(300), range(100, 140))
    flow = np.random.default_rng(0).normal(30, 2, len(hours)).round(2).astype(str)
    flow[7] = ""
    path = tmp_path / "old.csv"
    lines = (f"{start + 3600 * hour},{value}\n" for hour, value in zip(hours, flow, strict=True))
    path.write_text("timestamp,flow\n" + "".join(lines))
    (group,) = read_streams([path], ReadOptions(), LabelOptions(), RoleOptions())
    decoder, aligner = Decoder("plant/+/data", schemas=[group.schema]), Aligner(group.schema)
    for step, message in enumerate(replay.messages(path, ReadOptions(), "plant/{device}/data")):
        now = T + step / 200
        aligner.push(decoder.decode(*message, False, now)[0], now)
    rows, (expected,) = aligner.drain(now), group.series
    assert_array_equal(rows.values, expected.values)
    assert_array_equal(np.diff(rows.times), np.diff(expected.times))


def test_refused_messages_are_an_error(cli, mosquitto, tmp_path):
    rules, path = tmp_path / "acl", tmp_path / "pump.csv"
    rules.write_text("topic read #\n")
    path.write_text(LOG)
    outcome = cli("replay", path, "--broker", mosquitto(f"acl_file {rules}").url)
    assert (outcome.status, "refused 2 of 2 messages" in outcome.err) == (2, True)


def test_a_broker_that_goes_away_is_an_error(mosquitto, monkeypatch):
    monkeypatch.setattr(replay, "PATIENCE", 0.2)
    broker = mosquitto()
    with Connection(BrokerOptions(broker=broker.url).endpoint()) as connection:
        broker.stop()
        with pytest.raises(BrokerError, match="stopped confirming after 0"):
            replay.send(connection, [("a", b"1")], 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pump.csv", "--topic", "plant/+/data"], "no + or #"),
        (["pump.csv", "--topic", "plant/{name}"], "write {device}"),
        (["pump.csv", "--rate", "-1"], "messages a second"),
        (["absent.csv"], "does not exist"),
    ],
)
def test_bad_arguments(cli, broker, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("pump.csv").write_text(LOG)
    outcome = cli("replay", *arguments, "--broker", broker.url)
    assert (outcome.status, message in outcome.err) == (2, True)
