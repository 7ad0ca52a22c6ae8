"""The stream detector: normalise, forecast, track the residuals, explain."""

from edgead.detect.stream.detector import StreamDetector

__all__ = ["StreamDetector"]
