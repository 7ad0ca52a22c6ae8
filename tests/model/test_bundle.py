import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import edgead
from edgead.data.atomic import replacing
from edgead.data.errors import ModelError
from edgead.detect.session import open_session
from edgead.model.bundle import Bundle
from edgead_export.simulation import simulate

SAMPLES = Path(__file__).parents[1] / "samples"


def rewritten(path, name, change):
    buffer = io.BytesIO()
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(buffer, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            target.writestr(member, change(content) if member == name else content)
    return buffer.getvalue()


def test_a_model_survives_saving(stream_model):
    assert Bundle.read(stream_model).to_bytes() == stream_model.read_bytes()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (
            "manifest.json",
            lambda text: text.replace(b'"format": 2', b'"format": 3'),
            "upgrade edgead",
        ),
        ("manifest.json", lambda text: text.replace(b'"flow"', b'"flaw"'), "was altered"),
        ("0/stream/encoder.onnx", lambda graph: graph[:-1], "was altered"),
    ],
)
def test_an_altered_or_newer_model_is_refused(
    cli, stream_model, plant_log, tmp_path, name, change, message
):
    (tmp_path / "m.edgead").write_bytes(rewritten(stream_model, name, change))
    outcome = cli("score", tmp_path / "m.edgead", plant_log)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_cut_or_damaged_file_is_refused_or_unharmed(stream_model, where, flip):
    data = bytearray(stream_model.read_bytes())
    position = int(where * len(data))
    with pytest.raises(ModelError):
        Bundle.from_bytes(data[:position])
    data[position] ^= flip
    try:
        damaged = Bundle.from_bytes(data)
    except ModelError:
        return
    assert damaged.to_bytes() == stream_model.read_bytes()


def test_a_graph_cannot_read_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret").write_bytes(bytes(4))
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]>'
        'g (float[1] x) => (float[1] y) <float[1] w = ["location": "secret"]> { y = Add(x, w) }'
    )
    with pytest.raises(ModelError, match="does not load"):
        open_session(model.SerializeToString())


def test_a_file_with_several_groups_asks_which(stream_model):
    group = Bundle.read(stream_model).group()
    both = Bundle((replace(group, name="pumps", devices=("p1",)), replace(group, name="fans")))
    with pytest.raises(ModelError, match="'pumps', 'fans'"):
        edgead.load(both)
    assert edgead.load(both, "p1").group.name == "pumps"


def test_calibrate_changes_the_rate_and_keeps_the_id(cli, stream_model, plant_log, tmp_path):
    eager = tmp_path / "eager.edgead"
    outcome = cli("calibrate", stream_model, "--false-alarms", "5%", "-o", eager)
    assert "allowed: 5%" in outcome.err
    assert 0.01 < edgead.load(eager, explain="none").score(plant_log).anomalies.mean() <= 0.05
    assert Bundle.read(eager).id == Bundle.read(stream_model).id
    assert cli("calibrate", eager, "--false-alarms", "0/week").status == 2


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail_half_way():
        with replacing(tmp_path / "out") as scratch:
            scratch.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_half_way()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_stream_model_of_format_1_finds_the_fault_that_it_found():
    log = pd.read_csv(SAMPLES / "stream-v1.csv")
    results = edgead.load(SAMPLES / "stream-v1.edgead").score(log)
    assert np.nanargmax(results.scores) == (log.score >= 1).argmax() == 50
    later = pd.DataFrame(simulate(800, seed=4).readings)
    later.loc[700:701, "level"] += 40
    found = edgead.backtest(SAMPLES / "stream-v1.edgead", later).raised
    assert [(alert.row, alert.columns) for alert in found] == [(700, ["level"])]


def test_a_stored_snapshot_still_restores():
    detector = edgead.load(SAMPLES / "stream-v1.edgead")
    detector.restore("pump1", (SAMPLES / "stream-v1.snapshot").read_bytes())
    rows = pd.read_csv(SAMPLES / "stream-v1.csv")[30:].to_dict("records")
    results = [detector.update(row, "pump1") for row in rows]
    assert results[0].status == "ready"
    assert np.argmax([result.score for result in results]) == 20


def test_a_stored_model_and_snapshot_of_format_2_give_their_stored_scores():
    detector, log = (
        edgead.load(SAMPLES / "stream-v2.edgead"),
        pd.read_csv(SAMPLES / "stream-v2.csv"),
    )
    np.testing.assert_allclose(detector.score(log).scores, log.score, atol=0.02, rtol=0.02)
    detector.restore("a", (SAMPLES / "stream-v2.snapshot").read_bytes())
    scores = [detector.update(row, "a").score for row in log[60:].to_dict("records")]
    np.testing.assert_allclose(scores, log.score[60:], atol=0.02, rtol=0.02)
    assert max(scores) > 1
