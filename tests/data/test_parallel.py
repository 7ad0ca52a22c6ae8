import os
import socket

import pytest

from edgead.data import parallel
from edgead.data.errors import ConfigError, DataError
from edgead.data.parallel import ParallelOptions, run_tasks


def test_jobs_run_elsewhere_and_return_in_order():
    outcomes = run_tasks(lambda n: (n * n, os.getpid()), range(6), ParallelOptions(jobs=2))
    assert [square for square, _ in outcomes] == [0, 1, 4, 9, 16, 25]
    assert os.getpid() not in {process for _, process in outcomes}


def test_a_task_s_error_keeps_its_type():
    def fail(name):
        raise DataError(f"{name} is empty")

    with pytest.raises(DataError, match="is empty"):
        run_tasks(fail, ["a", "b"], ParallelOptions(jobs=2))


def test_bad_options_are_refused(monkeypatch):
    with pytest.raises(ConfigError, match="jobs is 0"):
        ParallelOptions(jobs=0)
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with pytest.raises(ConfigError, match="cannot reach the Dask scheduler"):
            run_tasks(abs, [1], ParallelOptions(scheduler=address))
