"""Scoring rows that stand alone: tokenizer, encoder, scoring, and the detector that joins them."""

from edgead.detect.records.detector import RecordDetector

__all__ = ["RecordDetector"]
