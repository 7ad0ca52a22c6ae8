"""`edgead compare`: two stream models on one log, without labels."""

from edgead.tools.compare.trial import Feedback, compare
from edgead.tools.compare.verdict import Comparison

__all__ = ["Comparison", "Feedback", "compare"]
