"""The stream detector: normalise, forecast, score, explain."""

from edgead.detect.stream.detector import StreamDetector
from edgead.detect.stream.pipeline import warm_up

__all__ = ["StreamDetector", "warm_up"]
