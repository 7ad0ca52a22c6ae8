"""The workstation's half of edgead: training, export, simulation, evaluation and reports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import edgead  # noqa: F401  (turns onnxruntime's telemetry off)

if TYPE_CHECKING:
    from edgead_export.estimator import RecordOutlierDetector
    from edgead_export.records.audit import audit_records
    from edgead_export.records.fit import fit_records
    from edgead_export.stream.fit import fit_stream

__all__ = ["RecordOutlierDetector", "audit_records", "fit_records", "fit_stream"]

# Names load on first use, because simulation and the command line must work without torch.
_HOMES = {
    "RecordOutlierDetector": "estimator",
    "audit_records": "records.audit",
    "fit_records": "records.fit",
    "fit_stream": "stream.fit",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'edgead_export' has no attribute {name!r}")
    return getattr(import_module(f"edgead_export.{_HOMES[name]}"), name)
