import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgead.align.clock import DeviceClock
from edgead.data.schema import Timing
from tests.support.payloads import T

HOUR, YEAR = 3600, 365 * 86_400


def placed(claims, arrivals, period=60, local=False):
    clock = DeviceClock.of(Timing(period, 5 * period))
    return [clock.place(claim, now, local) for claim, now in zip(claims, arrivals, strict=True)]


def live(period=60, count=12):
    return [T + period * step for step in range(count)]


def test_a_good_clock_is_believed_over_a_jittery_network():
    assert placed(live(), [time + step % 3 for step, time in enumerate(live())]) == live()


@pytest.mark.parametrize("error", [-T + 40, -27 * YEAR, -YEAR, -HOUR, HOUR, 70 * YEAR])
@pytest.mark.parametrize("recovers", [False, True])
def test_an_unset_or_jumping_clock_falls_back_to_arrival(error, recovers):
    wrong = range(4, 8 if recovers else 12)
    claims = [time + error * (step in wrong) for step, time in enumerate(live())]
    assert placed(claims, live()) == live()


def test_a_stopped_clock_falls_back_to_arrival():
    assert placed([T] * 12, live())[6:] == live()[6:]


@pytest.mark.parametrize("period", [10, 900, HOUR])
@pytest.mark.parametrize("zone", [-8, 0, 1, 5.75])
@pytest.mark.parametrize("change", [-1, 1])
def test_local_time_runs_on_through_daylight_saving(period, zone, change):
    times = live(period)
    claims = [time + HOUR * (zone + change * (step >= 6)) for step, time in enumerate(times)]
    assert placed(claims, [t + 0.3 for t in times], period, True) == pytest.approx(times, abs=0.5)


@pytest.mark.parametrize("zone", [0, 2])
def test_a_backlog_keeps_its_own_times(zone):
    times = live(count=90)
    arrivals = [times[80] if 3 < step < 80 else time for step, time in enumerate(times)]
    assert placed([time + zone * HOUR for time in times], arrivals, local=bool(zone)) == times


@pytest.mark.parametrize("start", [T - 9 * YEAR, T - HOUR])
def test_a_quick_replay_keeps_its_times(start):
    claims = [start + HOUR * step for step in range(50)]
    assert placed(claims, [T + step / 200 for step in range(50)], HOUR) == claims


def test_history_keeps_its_gaps_and_may_be_replayed_again():
    claims = [T - YEAR + HOUR * step for step in (0, 1, 2, 90, 91)] * 2
    assert placed(claims, [T + step / 200 for step in range(10)], HOUR) == claims


def test_a_late_reading_is_no_jump():
    claims = [T, T + 120, T + 60, T + 180]
    assert placed(claims, [T, T + 120, T + 125, T + 180]) == claims


@given(st.lists(st.tuples(st.none() | st.floats(0, 1e11), st.booleans()), max_size=30))
def test_no_claim_moves_a_live_device_far_from_arrival(claims):
    clock = DeviceClock.of(Timing(60, 300))
    clock.place(T, T)
    for step, (claim, local) in enumerate(claims, 1):
        now = T + 60 * step
        assert abs(clock.place(claim, now, local) - now) <= 360 * step
