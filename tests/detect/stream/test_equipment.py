"""What people most often watch: fridges, meters, batteries, schedules and weather."""

import re

import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.data.options import ReadOptions
from edgead.tables.scoring import read_rows
from edgead_export import fit_stream
from edgead_export.equipment import BUILDING_ZONE, EQUIPMENT, simulate_equipment
from edgead_export.simulation import START, simulate

STEPS = 60


def table(every="10min", start="2026-01-05", **columns):
    rows = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range(start, periods=rows, freq=every), **columns})


def learn_and_watch(log, rows, **options):
    """A model of the first `rows`, and the rest of the log."""
    return fit_stream(log[:rows], steps=STEPS, **options), log[rows:].reset_index(drop=True)


def raised(model, log):
    return [alert for alert in edgead.backtest(model, log).raised if alert.kind != "silent"]


def told(model, log, first, within):
    """The first alert from that row on, which must come in time."""
    alert = next(alert for alert in raised(model, log) if alert.row >= first)
    assert alert.row - first <= within, alert
    return alert


def simulated(name, days, after=0, **options):
    start, rows = START + np.timedelta64(after, "D"), days * 1_440 // EQUIPMENT[name].minutes
    log = pd.DataFrame(simulate_equipment(name, rows, start=start, **options).readings)
    return log.assign(time=log.time.dt.tz_localize("UTC"))


@pytest.fixture(scope="module")
def fridge():
    return fit_stream(simulated("fridge", 7), steps=STEPS)


@pytest.fixture(scope="module")
def building():
    options = {"timezone": BUILDING_ZONE, "context": "outdoor"}
    return fit_stream(simulated("building", 28), steps=STEPS, **options)


@pytest.fixture(scope="module")
def meter():
    return fit_stream(simulated("meter", 14)[["time", "energy"]], steps=STEPS)


def test_a_healthy_fridge_is_quiet_through_its_start_up_surges(fridge):
    log = simulated("fridge", 14, after=7, seed=1)
    assert log.power.max() > 250
    assert len(raised(fridge, log)) <= 2


@pytest.mark.parametrize("fault", EQUIPMENT["fridge"].faults)
def test_a_fridge_s_faults_are_told_within_two_hours_and_stay_open(fridge, fault):
    log = simulated("fridge", 3, after=7, seed=2, fault=fault, fault_row=1_500)
    told(fridge, log, 1_500, within=120)
    assert edgead.backtest(fridge, log).open_share > 0.55


@pytest.mark.parametrize("standby", [0, 1])
@pytest.mark.parametrize("level", [1.5, 80])
def test_a_plug_alone_shows_a_rest_or_a_run_that_does_not_end(standby, level):
    log = simulated("fridge", 6)[["time", "power"]]
    log.loc[7_500:, "power"] = (
        np.random.default_rng(0).normal(level, 0.2, len(log) - 7_500).round(1)
    )
    log.loc[log.power < 5, "power"] *= standby
    model, later = learn_and_watch(log, 6_000)
    alert = told(model, later, 1_500, within=120)
    assert alert.columns == ["power"]
    assert edgead.load(model).score(later)[-1].conditions[0].kind == "stuck"


def test_short_cycling_is_named(fridge):
    log = simulated("fridge", 2, after=7, seed=2, fault="short cycling", fault_row=1_500)
    said = [result.summary for result in edgead.load(fridge).score(log)]
    assert not any("short cycling" in text for text in said[:1_500])
    assert any("short cycling" in text for text in said[1_500:1_600])


def test_an_inverter_that_makes_nothing_by_day_is_told():
    random, hours = np.random.default_rng(0), np.arange(144 * 36) / 6
    clouds = random.uniform(0.25, 1, 36).repeat(144) * random.uniform(0.8, 1, len(hours))
    watts = (4_000 * clouds * np.sin((hours - 6) * np.pi / 12).clip(0)).round()
    watts[144 * 33 :] = 0
    model, later = learn_and_watch(table(power=watts), 144 * 21)
    assert len([alert for alert in raised(model, later) if alert.row < 144 * 12]) <= 2
    told(model, later, 144 * 12, within=6 * 18)


def test_a_schedule_holds_across_daylight_saving(building):
    assert "On a schedule: 'power', 'generator'." in edgead.load(building).describe()
    assert len(raised(building, simulated("building", 28, after=70, seed=1))) <= 1


@pytest.mark.parametrize("fault", EQUIPMENT["building"].faults)
def test_a_building_s_faults_are_told_within_half_an_hour(building, fault):
    healthy, log = (
        simulated("building", 4, after=98, seed=3, fault=each, fault_row=150)
        for each in (None, fault)
    )
    alert = told(building, log, (healthy != log).any(axis=1).argmax(), within=3)
    assert alert.columns[0] == EQUIPMENT["building"].faults[fault]


def test_a_log_without_zones_and_a_feed_in_utc_line_up(building):
    log = simulated("building", 3, after=100, seed=3)
    local = log.assign(time=log.time.dt.tz_convert(BUILDING_ZONE).dt.tz_localize(None))
    expected = edgead.load(building).score(log)
    for same in (local, local.astype({"time": str})):
        found = edgead.load(building).score(same)
        np.testing.assert_array_equal(
            [found.scores, found.times], [expected.scores, expected.times]
        )
        live = edgead.load(building).update(same.iloc[0].to_dict())
        assert live.time == log.time[0]


@pytest.mark.parametrize(
    ("stamp", "zone"),
    [
        (lambda times: times.tz_localize("America/Chicago"), "America/Chicago"),
        (lambda times: times.strftime("%F %T-05:00"), "America/New_York"),
        (lambda times: times.strftime("%F %R CET"), "Africa/Lagos"),
        (lambda times: times.strftime("%FT%TZ"), "Africa/Lagos"),
        (lambda times: times, "Africa/Lagos"),
    ],
)
def test_the_site_s_zone_is_this_computer_s_unless_the_log_shows_another(monkeypatch, stamp, zone):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Africa/Lagos")
    log = table(flow=np.random.default_rng(0).normal(size=200))
    log["time"] = stamp(pd.DatetimeIndex(log.time))
    assert fit_stream(log, steps=1).group().schema.timezone == zone


@pytest.mark.parametrize("jitter", [0, 1])
def test_a_ten_minute_daily_job_is_quiet_and_is_missed_when_it_does_not_run(jitter):
    random, minutes = np.random.default_rng(0), np.arange(1_440 * 15)
    since = minutes % 1_440 - 123 - random.integers(-jitter, jitter + 1, 15).repeat(1_440)
    runs = (since >= 0) & (since < 10) & (minutes < 1_440 * 14)
    load = 20 + 3 * np.sin(minutes * np.pi / 720) + 30 * runs + random.normal(0, 1, len(runs))
    model, later = learn_and_watch(table("min", load=load.round(1)), 1_440 * 8)
    assert [alert.row // 20 for alert in raised(model, later)] == [(1_440 * 6 + 125) // 20]


def test_context_explains_others_and_is_blamed_only_for_failing(building):
    log = simulated("building", 4, after=28, seed=4)
    cold = np.clip((np.arange(len(log)) - 200) / 3, 0, 20)
    frost = log.assign(outdoor=log.outdoor - cold, heating=log.heating + 2 * cold)
    assert raised(building, frost[:350]) == []
    assert not any("outdoor" in alert.columns for alert in raised(building, frost))
    log.loc[300:, "outdoor"] = np.nan
    assert told(building, log, 300, within=5).columns == ["outdoor"]


@pytest.mark.parametrize("option", ["context", "angle", "timezone"])
def test_an_option_that_names_nothing_is_refused(option):
    with pytest.raises(edgead.EdgeadError, match="'Nowhere'"):
        fit_stream(table(flow=np.arange(200.0) % 7), **{option: "Nowhere"})


@pytest.fixture(scope="module")
def trends():
    random, rows = np.random.default_rng(0), np.arange(7_000)
    log = table(
        battery=(100 - rows / 576).round(),
        disk=(100 + rows / 100 + random.normal(0, 0.05, len(rows))).round(2),
    )
    return learn_and_watch(log, 3_000)


def test_a_steady_trend_goes_on_in_peace_even_through_an_outage(trends):
    model, later = trends
    assert raised(model, later.drop(range(1_000, 1_500))) == []


@pytest.mark.parametrize(
    ("column", "change", "within"),
    [("disk", lambda n: n / 100, 100), ("battery", lambda n: -(n // 30), 200)],
)
def test_a_change_of_slope_alerts(trends, column, change, within):
    model, later = trends
    later = later.assign(
        **{column: later[column] + change((later.index - 2_000).to_numpy().clip(0))}
    )
    assert told(model, later, 2_000, within).columns == [column]


def test_a_collapse_alerts_at_once_and_stays_open(trends):
    model, later = trends
    later = later.assign(battery=later.battery.where(later.index < 3_000, 20))
    assert [(a.event, a.row) for a in edgead.backtest(model, later).alerts][:1] == [
        ("raised", 3_000)
    ]
    assert edgead.backtest(model, later).open_share > 0.24


@pytest.mark.parametrize(
    ("column", "old", "new", "alerts"),
    [
        ("battery", 100, 99, False),
        ("temperature", 20.0, 20.1, False),
        ("voltage", 3.3, 3.2, False),
        ("temperature", 20.0, 35.0, True),
        ("errors", 0, 1, True),
        ("error_count", 3, 4, True),
        ("mode", "auto", "manual", True),
    ],
)
def test_the_first_step_of_a_constant(column, old, new, alerts):
    log = table("min", **{column: [old] * 600 + [new] * 3_000 + [old] * 100})
    model, later = learn_and_watch(log, 500)
    assert [alert.row for alert in raised(model, later)][:1] == [100] * alerts
    assert not edgead.load(model).score(later).anomalies[3_100:].any()


def test_a_meter_s_reset_rollover_and_false_zero_are_quiet(meter):
    log = simulated("meter", 14, after=14, seed=1)[["time", "energy"]]
    assert log.energy.diff().min() < -490
    log.loc[500, "energy"] = 0
    log.loc[3_800:, "energy"] -= log.energy[3_800]
    leaps = np.flatnonzero(log.energy.diff().abs() > 5)
    assert not edgead.load(meter).score(log).anomalies[leaps[:, None] + np.arange(10)].any()


@pytest.mark.parametrize("fault", EQUIPMENT["meter"].faults)
def test_a_meter_s_faults_are_told_within_two_hours(meter, fault):
    log = simulated("meter", 3, after=14, seed=2, fault=fault, fault_row=500)
    told(meter, log[["time", "energy"]], 500, within=24)


@pytest.mark.parametrize(
    ("column", "turn", "options"), [("vane", 360, {}), ("arm", 2 * np.pi, {"angle": "arm"})]
)
def test_an_angle_wraps_round(column, turn, options):
    wander = pd.Series(np.random.default_rng(0).normal(0, 300, 5_000)).ewm(alpha=0.02).mean()
    degrees = 345 + wander.to_numpy()
    degrees[[3_500, 4_500]] -= 120
    log = table(**{column: (degrees % 360 * turn / 360).round(3)})
    model, later = learn_and_watch(log, 3_000, **options)
    rows = {alert.row for alert in raised(model, later)}
    assert rows >= {500, 1_500}
    assert len(rows) <= 4  # two weeks allow two more


@pytest.mark.parametrize("factor", [1e-3, 1e3])
def test_a_fall_by_orders_of_magnitude_alerts_as_fast_as_a_rise(factor):
    logs = pd.Series(np.random.default_rng(0).normal(0, 5, 4_000)).ewm(alpha=0.05).mean()
    log = table(particles=(500 * np.exp(logs)).round(2))
    log.loc[3_500:, "particles"] *= factor
    model, later = learn_and_watch(log, 3_000)
    (cause,) = told(model, later, 500, within=0).causes
    assert 0 < cause.expected[0] < later.particles[499] < cause.expected[1]


@pytest.mark.parametrize("share", [0.005, 0.05])
def test_an_error_value_is_not_learned(share):
    random = np.random.default_rng(0)
    log = table(probe=(20 + np.sin(np.arange(3_500) / 23) + random.normal(0, 0.05, 3_500)).round(2))
    log.loc[np.flatnonzero(random.random(3_000) < share), "probe"] = 85
    log.loc[[3_200, 3_400], "probe"] = log.probe[3_200] + 3, 85
    assert [alert.row for alert in raised(*learn_and_watch(log, 3_000))] == [200, 400]


def noisy(rows, every, seed):
    random = np.random.default_rng(seed)
    return table(
        every, "2026-03-16", temp=random.normal(20, 0.3, rows), flow=random.normal(50, 1, rows)
    )


@pytest.fixture(scope="module")
def by_the_minute():
    return fit_stream(noisy(3_000, "min", seed=0), steps=STEPS)


@pytest.mark.parametrize("every", ["6s", "10min", "1h"])
def test_a_device_at_another_pace_is_still_scored(by_the_minute, every):
    log = noisy(300, every, seed=1)
    log.loc[200:, "temp"] += 5
    assert np.isnan(edgead.load(by_the_minute).score(log).scores).sum() < 25
    assert [(alert.row, alert.columns) for alert in raised(by_the_minute, log)][:1] == [
        (200, ["temp"])
    ]


@pytest.mark.parametrize("first", [0, 100])
def test_a_gross_fault_alerts_on_the_first_row_after_a_start_or_a_gap(by_the_minute, first):
    log = noisy(400, "min", seed=1).drop(range(100, 200)).reset_index(drop=True)
    assert edgead.load(by_the_minute).score(log)[first].status == "warming"
    log.loc[first:, "temp"] = 400
    assert told(by_the_minute, log, first, within=0).columns == ["temp"]


def test_a_sensor_that_was_never_missing_is_told_within_five_rows(by_the_minute):
    log = noisy(300, "min", seed=1)
    log.loc[200:, "flow"] = np.nan
    alert = told(by_the_minute, log, 200, within=4)
    assert (alert.kind, alert.columns) == ("stuck", ["flow"])


def test_a_new_device_calibrates_quietly_and_has_its_own_ranges():
    def room(name, base, seed):
        noise = np.random.default_rng(seed).normal(0, 0.2, 2_000)
        return table(temp=(base + np.sin(np.arange(2_000) / 23) + noise).round(1)).assign(
            device=name
        )

    model = fit_stream(pd.concat([room("a", 20, 0), room("b", 22, 1)]), steps=STEPS)
    freezer = room("freezer", -19, 2)
    freezer.loc[1_500:, "temp"] += 10
    first = raised(model, freezer)[0]
    assert first.row == 1_500
    assert -22 < first.causes[0].expected[0] < first.causes[0].expected[1] < -16


@pytest.mark.parametrize("seed", range(6))
def test_an_expected_range_is_near_what_was_shown_and_never_holds_its_own_reason(fridge, seed):
    random, log = np.random.default_rng(seed), simulated("fridge", 1, after=7, seed=seed)
    shown, column = simulated("fridge", 7), random.choice(["power", "temperature"])
    size = random.choice([-1, 1]) * shown[column].std() * 10 ** random.uniform(0.7, 4)
    log.loc[600:, column] += size * random.choice([1, np.nan], len(log) - 600, p=[0.98, 0.02])
    detector = edgead.load(fridge, explain="all")
    results = detector.score_rows(_rows(detector, log[:900]))
    assert results.anomalies.any()
    for result in results:
        for cause in (cause for cause in result.causes if cause.column != "door"):
            (low, high), values = cause.expected, shown[cause.column]
            assert (
                values.min() - 3 * np.ptp(values) < low < high < values.max() + 3 * np.ptp(values)
            )
        for value, low, high in re.findall(
            r"is (\S+), expected (\S+) to ([^\s;]+)", result.summary
        ):
            assert not (result.anomaly and float(low) <= float(value) <= float(high))


def test_after_accept_the_present_reading_is_expected(by_the_minute):
    detector, log = edgead.load(by_the_minute, explain="all"), noisy(900, "min", seed=2)
    log.loc[300:, "temp"] += 15
    assert detector.score_rows(_rows(detector, log[:500])).anomalies[300]
    detector.accept("default")
    after = detector.score_rows(_rows(detector, log[500:]))
    assert not after.anomalies.any()
    causes = [cause for result in after for cause in result.causes if cause.column == "temp"]
    assert np.mean([c.expected[0] <= c.observed <= c.expected[1] for c in causes]) > 0.75
    assert all(33 < sum(cause.expected) / 2 < 37 for cause in causes)


def _rows(detector, log):
    (rows,) = read_rows(log, detector.schema, ReadOptions())
    return rows


def test_new_devices_keep_to_the_rate_while_they_calibrate():
    model = fit_stream(pd.DataFrame(simulate(3 * 1_440, devices=2).readings), steps=60)
    found = edgead.backtest(model, pd.DataFrame(simulate(1_000, devices=40, seed=3).readings))
    assert found.per_week <= 1.5


def test_a_heavy_tail_with_a_few_zeros_still_tells_a_fall():
    random = np.random.default_rng(0)
    traffic = random.lognormal(6, 1, 4_000) * (random.random(4_000) > 0.01)
    traffic[3_500:] /= 1_000
    model, later = learn_and_watch(table(traffic=traffic.round(2)), 3_000)
    told(model, later, 500, within=12)
