"""Anomaly detection for IoT gateways that explains itself."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# onnxruntime reports usage to its makers unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from edgead.data.errors import ConfigError, DataError, EdgeadError, ModelError
    from edgead.data.results import Cause, Condition, Result, Results, Violation
    from edgead.detect import load
    from edgead.detect.records import RecordDetector
    from edgead.detect.stream import StreamDetector, warm_up
    from edgead.tools.backtest import backtest

__all__ = [
    "Cause",
    "Condition",
    "ConfigError",
    "DataError",
    "EdgeadError",
    "ModelError",
    "RecordDetector",
    "Result",
    "Results",
    "StreamDetector",
    "Violation",
    "backtest",
    "load",
    "warm_up",
]

__version__ = "0.1.0"

# Names load on first use, so that `edgead --help` pays for neither numpy nor onnxruntime.
_HOMES = {
    "backtest": "tools.backtest",
    "load": "detect",
    "RecordDetector": "detect.records",
    **dict.fromkeys(("StreamDetector", "warm_up"), "detect.stream"),
    **dict.fromkeys(("ConfigError", "DataError", "EdgeadError", "ModelError"), "data.errors"),
    **dict.fromkeys(("Cause", "Condition", "Result", "Results", "Violation"), "data.results"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgead' has no attribute {name!r}")
    return getattr(import_module(f"edgead.{_HOMES[name]}"), name)
