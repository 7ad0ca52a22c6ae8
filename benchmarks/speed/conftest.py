"""Speed as ratios: each case times edgead and a peer in the same run, on one thread."""

import statistics
import time

import pytest
from threadpoolctl import threadpool_limits

import edgead  # noqa: F401  (turns onnxruntime's telemetry off before a peer can import it)

_LINES = pytest.StashKey[list[str]]()
_PEER_SECONDS = 0.7


def call_times(work, seconds=_PEER_SECONDS):
    """The duration of each call that fits in `seconds`, after one to warm up. At least three."""
    work()
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        before = time.perf_counter()
        work()
        times.append(time.perf_counter() - before)
    return times


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture
def note(request, capsys):
    """Add a line to the table that ends the run. It is shown at once too, as the run is long."""

    def add(line):
        request.config.stash.setdefault(_LINES, []).append(line)
        with capsys.disabled():
            print(f"\n{line}", flush=True)

    return add


@pytest.fixture
def compare(benchmark, note):
    """Time `ours` with pytest-benchmark and `peer` right after it; medians, per item.

    Work whose cost comes in bursts gives its number of `calls`, and their mean counts.
    """

    def run(label, *, ours, peer, peer_name, ours_items=1, peer_items=1, calls=None):
        ours()
        if calls:
            benchmark.pedantic(ours, rounds=calls)
        else:
            benchmark(ours)
        mine = getattr(benchmark.stats.stats, "mean" if calls else "median") / ours_items
        theirs = statistics.median(call_times(peer)) / peer_items
        benchmark.extra_info |= {"peer": peer_name, "ratio": theirs / mine}
        figures = f"{1e6 * mine:,.2f} | {peer_name} | {1e6 * theirs:,.2f} | {theirs / mine:.2f}x"
        note(f"| {label} | {figures} |")
        return theirs / mine

    return run


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("ratios")
    header = ["| Work | edgead, µs | Peer | Peer, µs | Speed-up |", "|---|---|---|---|---|"]
    for line in (*header, *config.stash.get(_LINES, [])):
        terminalreporter.line(line)
