"""What a process loads, and in which order, seen from a process of its own."""

import os
import subprocess
import sys

import pytest

WATCH = """
import os, sys
def watch(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print("telemetry disabled:", os.environ.get("ORT_DISABLE_TELEMETRY"))
sys.addaudithook(watch)
"""
LOADED = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from edgead.cli import main
main(sys.argv[1:])
"""


def python(code, *args, **variables):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | variables
    )


@pytest.mark.parametrize(
    "statement", ["from edgead import StreamDetector", "import edgead_export.graph"]
)
def test_telemetry_is_off_before_onnxruntime_is_imported(statement):
    done = python(WATCH + statement, ORT_DISABLE_TELEMETRY="0")
    assert done.stdout == "telemetry disabled: 1\n"


def test_help_loads_nothing_heavy():
    loaded = set(python(LOADED, "--help").stderr.split())
    assert "typer" in loaded
    assert not loaded & {"numpy", "onnxruntime", "duckdb", "paho", "rich"}


def test_scoring_loads_nothing_of_training(stream_model, plant_log):
    loaded = set(
        python(LOADED, "score", stream_model, plant_log, "--explain", "none").stderr.split()
    )
    assert "onnxruntime" in loaded
    assert not loaded & {"torch", "pandas", "matplotlib"}
