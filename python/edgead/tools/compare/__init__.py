"""`edgead compare`: two stream models on one log, without labels."""

from edgead.tools.compare.trial import compare
from edgead.tools.compare.verdict import Comparison

__all__ = ["Comparison", "compare"]
