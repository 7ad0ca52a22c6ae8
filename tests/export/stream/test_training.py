import numpy as np
import pandas as pd
import pytest
import torch

import edgead
from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.data.schema import Column, Role
from edgead.detect.stream.model import Shape
from edgead.learn.log import TrainingLog, normalise
from edgead.learn.profiles import profile_column
from edgead.learn.screening import suspects
from edgead.tables.training import read_streams
from edgead_export import fit_stream
from edgead_export.simulation import DAY, SENSORS, simulate, simulate_boiler
from edgead_export.stream.forecaster import ForecastNetwork
from edgead_export.stream.learning import TrainingWindows


def history_of(*tables):
    (group,) = read_streams(tables, ReadOptions(), LabelOptions(), RoleOptions())
    history = TrainingLog.of(group.schema, group.series)
    return history, normalise(history, ~history.labels)


def test_the_same_seed_gives_the_same_file_and_200_rows_are_enough():
    table = simulate_boiler(200).readings
    first, again, other = (fit_stream(table, seed=seed, steps=20) for seed in (1, 1, 2))
    assert first.to_bytes() == again.to_bytes() != other.to_bytes()
    assert edgead.load(first).score(simulate_boiler(500, seed=1).readings).anomalies.mean() < 0.02


def test_a_changed_rhythm_is_caught_at_other_sizes_too():
    model = fit_stream(simulate_boiler(3 * DAY).readings, window=30, width=16, layers=2, steps=200)
    log = simulate_boiler(700, seed=1, short_cycling=600)
    results = edgead.load(model).score(log.readings)
    assert not results.anomalies[:600].any()
    assert results.anomalies[600:610].any()
    detector = edgead.load(model)
    stepped = [detector.update(message).score for message in log.messages()]
    np.testing.assert_allclose(stepped[8:], results.scores[8:], atol=0.02, rtol=0.02)


def test_one_model_serves_a_fleet_and_an_unseen_device_calibrates():
    fleet = pd.DataFrame(simulate(2 * DAY, devices=2).readings)
    detector = edgead.load(fit_stream(fleet, device="device", steps=100))
    other = pd.DataFrame(simulate(3 * DAY, seed=1).readings)
    assert detector.score(other.assign(device="pump1"))[20].status == "ready"
    other["flow"] *= 3
    other["temperature"] += 30
    other.loc[4_000, "level"] += 80
    results = detector.score(other.assign(device="new"))
    assert [results[row].status for row in (0, 20, 2_000)] == ["warming", "calibrating", "ready"]
    assert results.anomalies.mean() < 0.01
    assert results[4_000].causes[0].column == "level"


def test_labels_teach_a_fault_that_looks_ordinary():
    def log(seed):
        random = np.random.default_rng(seed)
        label = np.arange(4_000) % 400 > 360
        return pd.DataFrame(
            {"hum": random.normal(size=4_000) * np.where(label, 0.05, 1), "bad": label}
        )

    test = log(1)
    flagged = edgead.load(fit_stream(log(0), label="bad", steps=300)).score(test[["hum"]]).anomalies
    assert flagged[test.bad].mean() > 0.5
    assert flagged[~test.bad].mean() < 0.03


def test_faults_in_the_training_log_and_coarser_rounding_do_no_harm():
    random = np.random.default_rng(0)
    train = pd.DataFrame(simulate(4 * DAY).readings)
    clean = edgead.load(fit_stream(train, steps=300))
    for row in random.choice(len(train), len(train) // 100):
        sensor = random.choice(list(SENSORS))
        train.loc[row, sensor] += random.uniform(1, 5) * SENSORS[sensor].span
    detector = edgead.load(fit_stream(train, steps=300))
    log = simulate(12 * 500, seed=1, scenarios=["spike"] * 12)
    scores, best = (each.score(log.readings).scores for each in (detector, clean))
    assert all(scores[f.rows].max() > 0.75 * best[f.rows].max() for f in log.faults)
    rounded = pd.DataFrame(simulate(2 * DAY, seed=2).readings).round(dict.fromkeys(SENSORS, 0))
    results = detector.score(rounded)
    assert results.anomalies.mean() < 0.002
    assert not any(result.conditions for result in results)


def test_screening_leaves_honest_switching_alone():
    history, seen = history_of(simulate(5 * DAY).readings)
    assert not suspects(seen.z, np.arange(10) < 6, ~history.labels).any()


def test_no_window_spans_two_files_two_devices_or_the_held_back_rows():
    history, seen = history_of(simulate(150, devices=2).readings, simulate(400, devices=2).readings)
    windows = TrainingWindows(history, seen, np.zeros(seen.z.shape[1], bool), samples=128)
    numbers, _ = windows.windows_around(windows.learning, 64)
    numbers = numbers.cpu().numpy()
    assert (history.series[numbers] == history.series[numbers[:, :1]]).all()
    assert not history.held_back[numbers].any()
    assert set(history.series) == {0, 1, 2, 3}


def test_attention_sees_exactly_the_window():
    torch.manual_seed(0)
    model = ForecastNetwork(Shape(window=10, width=8, layers=1, heads=2), features=6)
    features = torch.randn(1, 30, 6, requires_grad=True)
    model(**model.from_start(features)).forecasts[0, 20].sum().backward()
    assert features.grad[0].abs().sum(dim=1).nonzero().ravel().tolist() == list(range(11, 21))


def test_training_s_shorter_cache_gives_the_same_forecasts():
    torch.manual_seed(0)
    model = ForecastNetwork(Shape(window=10, width=8, layers=2, heads=2), features=6)
    features = torch.randn(3, 30, 6)
    expected = model(**model.from_start(features)).forecasts
    torch.testing.assert_close(model.forecasts_from_start(features), expected)


def test_a_rest_at_zero_is_told_from_other_flat_lines():
    flow = simulate(DAY).table["flow"]
    rows = flow, np.zeros(DAY, np.int32), np.arange(DAY)
    profile = profile_column(Column("flow", Role.MEASUREMENT), *rows, is_angle=False)
    assert profile.rest == 0


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (0, [], "no rows|empty"),
        (30, [], "too short"),
        (300, ["--heads", 5], "do not divide"),
        (300, ["--window", 0], "window is 0"),
        (300, ["--false-alarms", "rarely"], "such as"),
        (300, ["--device", "unit"], "unit"),
    ],
)
def test_bad_training_input_gets_one_message(cli, plant_log, tmp_path, rows, options, message):
    log = tmp_path / "log.csv"
    log.write_text("".join(plant_log.read_text().splitlines(keepends=True)[: rows + 1]))
    outcome = cli("train", "stream", log, "-o", tmp_path / "m.edgead", *options)
    assert outcome.status == 2
    assert any(part in outcome.err for part in message.split("|"))
    assert list(tmp_path.iterdir()) == [log]


def test_training_never_overwrites_its_data(cli, plant_log):
    assert "is one of the inputs" in cli("train", "stream", plant_log, "-o", plant_log).err


def test_a_constant_column_that_moves_by_several_units_is_flagged():
    def log(seed):
        return pd.DataFrame(simulate_boiler(600, seed=seed).readings).assign(setpoint=50.0)

    moved = log(1)
    moved.loc[400:, "setpoint"] = 56
    results = edgead.load(fit_stream(log(0), steps=30)).score(moved)
    assert results[400].anomaly
    assert results[400].causes[0].column == "setpoint"


def test_screening_leaves_a_scheduled_spike_alone_but_not_a_random_one():
    random = np.random.default_rng(0)
    z = random.normal(size=(5_000, 2)).astype(np.float32)
    faults = np.sort(random.choice(np.arange(10, 5_000, 9), 20, replace=False))
    z[5::240, 0] += 60
    z[faults, 1] += 60
    found = suspects(z, np.ones(2, bool), np.ones(5_000, bool))
    assert np.flatnonzero(found).tolist() == faults.tolist()


def test_a_counter_that_stops_is_stuck():
    log = pd.DataFrame(simulate_boiler(2_500).readings).assign(kwh=np.arange(2_500.0) // 20)
    detector = edgead.load(fit_stream(log[:2_000], counter=["kwh"], steps=30))
    assert not any(result.conditions for result in detector.score(log[2_000:]))
    stopped = detector.score(log[2_000:].assign(kwh=100.0))
    assert [(each.kind, each.column) for each in stopped[-1].conditions] == [("stuck", "kwh")]
