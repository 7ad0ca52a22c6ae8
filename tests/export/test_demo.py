import io
import json
import logging
import re
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

from rich.console import Console

from edgead_export import demo
from tests.support.brokers import wait_until


def test_the_demo_names_each_faulty_sensor_and_leaves_nothing_behind(
    cli, tmp_path, monkeypatch, caplog
):
    caplog.set_level(logging.NOTSET, "edgead.gateway")  # restores the level that the demo sets
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    outcome = cli("demo", "--speed", 10_000)
    assert outcome.status == 0, outcome.err
    faults = list(re.finditer(r"(pump\d)  simulated +(\w+)", outcome.out))
    assert len(faults) == 5
    for fault in faults:
        aftermath = outcome.out[fault.end() :].partition("simulated")[0]
        assert re.search(rf"{fault[1]}  \w+ raised .*{fault[2]}", aftermath), outcome.out
    assert "cleared" in outcome.out
    assert not list(tmp_path.glob("edgead*"))


def test_kept_running_it_serves_http_and_plays_on_until_stopped(stream_model, monkeypatch):
    monkeypatch.setattr(demo, "EPISODE_ROWS", 100)
    screen, stop = io.StringIO(), threading.Event()
    with ThreadPoolExecutor(1) as thread:
        playing = thread.submit(
            demo.show_alerts, stream_model, Console(file=screen), stop, speed=500, keep_running=True
        )
        try:
            wait_until(lambda: screen.getvalue().count("simulated") > 5, what="a second episode")
            address = re.search(r"http://127\.0\.0\.1:\d+", screen.getvalue())[0]
            with urlopen(f"{address}/status") as answer:
                assert json.load(answer)["devices"] == 3
        finally:
            stop.set()
        playing.result()
