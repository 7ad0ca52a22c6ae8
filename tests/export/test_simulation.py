import json

import numpy as np
import pandas as pd
import pytest

from edgead_export.simulation import DAY, SCENARIOS, SENSORS, WEEK, simulate, simulate_boiler


def frame(log):
    return pd.DataFrame(log.readings)


def test_a_seed_fixes_the_log():
    first, again, other = (frame(simulate(300, seed=s, scenarios=["spike"])) for s in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_the_station_behaves_like_one():
    log = frame(simulate(WEEK))
    assert (log.time.diff().dropna() == pd.Timedelta(minutes=1)).all()
    assert ((log.flow > 0) == (log.valve == "OPEN")).all()
    assert ((log.current > 0) == (log.pump == "ON")).all()
    assert log.level.between(35, 85).all()
    assert log.flow.corr(log.level.diff()) > 0.9
    by_hour = log.flow.groupby(log.time.dt.hour).mean()
    assert by_hour[8:20].mean() > 1.3 * by_hour[0:5].mean()


@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("column", SENSORS)
def test_a_fault_changes_its_own_sensor_in_its_labelled_rows_only(scenario, column):
    faulty = simulate(3 * DAY, seed=3, scenarios=[scenario], column=column)
    changes = frame(faulty).compare(frame(simulate(3 * DAY, seed=3)))
    (fault,) = faulty.faults
    assert set(changes.columns.get_level_values(0)) == {column}
    assert set(changes.index) <= set(fault.rows)
    assert np.flatnonzero(faulty.table["label"]).tolist() == list(fault.rows)
    assert len(fault.rows) == SCENARIOS[scenario]


def test_faults_go_to_each_device_in_turn():
    log = simulate(600, scenarios=["zero", "missing", "spike"], devices=2)
    assert [fault.device for fault in log.faults] == ["pump1", "pump2", "pump1"]
    for fault in log.faults:
        assert set(log.table["device"][fault.rows]) == {fault.device}


def test_a_short_cycling_boiler_differs_in_rhythm_alone():
    normal, faulty = np.split(simulate_boiler(8_000, short_cycling=4_000).table["temperature"], 2)
    quantiles = [np.quantile(part, [0, 0.25, 0.5, 0.75, 1]) for part in (normal, faulty)]
    np.testing.assert_allclose(*quantiles, atol=0.3)
    cycles = [(np.diff(part > 70) != 0).sum() / 2 for part in (normal, faulty)]
    assert cycles == pytest.approx([4_000 / 40, 4_000 / 4], rel=0.05)


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.jsonl"])
def test_the_command_writes_each_fault_once_and_says_where(cli, tmp_path, name):
    outcome = cli("simulate", "-o", tmp_path / name, "--rows", 2_000, "--seed", 4)
    if name.endswith("jsonl"):
        written = pd.DataFrame(map(json.loads, (tmp_path / name).read_text().splitlines()))
    else:
        written = pd.read_csv(tmp_path / name)
    log = simulate(2_000, seed=4, scenarios=list(SCENARIOS))
    assert written.time[1] == "2026-01-05T00:01:00Z"
    expected = pd.DataFrame(log.table)
    pd.testing.assert_frame_equal(written.iloc[:, 1:], expected.iloc[:, 1:], check_dtype=False)
    assert [line.split()[-1] for line in outcome.out.splitlines()] == list(SCENARIOS)


def test_the_command_writes_other_equipment_with_its_fault(cli, tmp_path):
    flags = ["--equipment", "meter", "--scenario", "stopped", "--rows", 400]
    assert "rows 300 to 399" in cli("simulate", "-o", tmp_path / "log.csv", *flags).out
    log = pd.read_csv(tmp_path / "log.csv")
    assert (log.label.argmax(), log.energy[299:].nunique(), log.energy[:299].nunique()) == (
        300,
        1,
        299,
    )


def test_a_clean_log_has_no_label(cli, tmp_path):
    assert cli("simulate", "-o", tmp_path / "log.csv", "--clean", "--rows", 5).status == 0
    assert "label" not in pd.read_csv(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("log.csv", ["--scenario", "flood"], "no scenario 'flood'"),
        ("log.csv", ["--sensor", "valve"], "no sensor 'valve'"),
        ("log.csv", ["--rows", 10], "at least 100"),
        ("log.csv", ["--rows", 10**12], "too many"),
        ("log.csv", ["--devices", 0], "1 or more"),
        ("log.csv", ["--clean", "--scenario", "drift"], "means no faults"),
        ("log.csv", ["--equipment", "kettle"], "no equipment 'kettle'"),
        ("log.csv", ["--equipment", "meter", "--scenario", "spike"], "has no fault 'spike'"),
        ("log.csv", ["--equipment", "meter", "--devices", 2], "neither --sensor nor --devices"),
        ("log.xlsx", [], "cannot write a .xlsx"),
        ("absent/log.csv", [], "folder is missing"),
    ],
)
def test_bad_requests_are_refused(cli, tmp_path, name, flags, message):
    outcome = cli("simulate", "-o", tmp_path / name, *flags)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert message in outcome.err
