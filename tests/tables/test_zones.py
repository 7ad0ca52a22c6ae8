import numpy as np
import pandas as pd
import pytest

from edgead.data.options import LabelOptions, ReadOptions, RoleOptions
from edgead.tables.training import read_streams

HERE = "Europe/Berlin"


@pytest.mark.parametrize("step", ["10min", "1h"])
@pytest.mark.parametrize(
    ("clock", "named_by_end", "zone"),
    [("UTC", False, "UTC"), (HERE, False, HERE), (HERE, True, HERE)],
)
def test_a_log_that_ignores_summer_time_is_not_local(monkeypatch, step, clock, named_by_end, zone):
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: HERE)
    times = pd.date_range("2026-03-20", "2026-04-05", freq=step, tz=clock).tz_localize(None)
    times += pd.Timedelta(step) * int(named_by_end)
    flow = np.random.default_rng(0).normal(size=len(times))
    log = pd.DataFrame({"time": times.strftime("%Y-%m-%d %H:%M"), "flow": flow})
    (group,) = read_streams([log], ReadOptions(), LabelOptions(), RoleOptions())
    assert group.schema.timezone == zone
