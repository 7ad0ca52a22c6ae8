import numpy as np
import pandas as pd
import pytest

from edgead.data.options import ReadOptions
from edgead.tables import table
from edgead.tables.reader import Reader

ROWS = 3000


@pytest.fixture(autouse=True, params=["one chunk", "many chunks"])
def _chunks(request, monkeypatch):
    if request.param == "many chunks":
        monkeypatch.setattr(table, "CHUNK_CELLS", 0)


def log(devices=1):
    times = pd.date_range("2026-03-01", periods=ROWS // devices, freq="min").repeat(devices)
    names = [f"pump{row % devices}" for row in range(ROWS)]
    return pd.DataFrame({"time": times, "device": names, "flow": np.arange(ROWS) / 2})


def flows(frame):
    chunks = Reader(frame, ReadOptions()).ordered_chunks()
    return np.concatenate([chunk.columns["flow"] for chunk in chunks]).tolist()


@pytest.mark.parametrize("devices", [1, 4])
@pytest.mark.parametrize("seam", [400, 1000, 2000])
def test_exports_that_were_joined_in_the_wrong_order_are_sorted(devices, seam):
    whole = log(devices)
    assert flows(pd.concat([whole[seam:], whole[:seam]])) == whole.flow.tolist()


def test_devices_that_are_listed_one_after_another_are_left_in_place():
    listed = log(4).sort_values("device", kind="stable")
    assert flows(listed) == listed.flow.tolist()


def test_a_late_row_keeps_its_place():
    late = log().iloc[[*range(2980), *range(2981, ROWS), 2980]]
    assert flows(late) == late.flow.tolist()
