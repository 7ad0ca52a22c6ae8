"""How well edgead detects, beside its peers. `python -m benchmarks.quality --help` says more."""

import edgead  # noqa: F401  (turns onnxruntime's telemetry off)
