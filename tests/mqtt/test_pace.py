import pytest

from edgead.mqtt.pace import Pacer


@pytest.mark.parametrize(("version", "window"), [("5", 1000), ("3.1.1", 20)])
def test_a_backlog_gets_no_rest_and_shows_as_lag_until_it_is_gone(version, window):
    pace = Pacer(now=0)
    assert pace.rest_after(5, False, version, now=1) > 0
    assert [pace.rest_after(window, False, version, now) for now in (2, 3)] == [0, 0]
    pace.rest_after(5, False, version, now=4)
    assert (pace.lag, pace.behind) == (3, True)
    pace.rest_after(5, False, version, now=5)
    assert (pace.lag, pace.behind) == (0, False)


def test_a_few_very_large_messages_count_as_a_backlog():
    pace = Pacer(now=0)
    assert (pace.rest_after(4, True, "5", now=2), pace.behind) == (0, True)
