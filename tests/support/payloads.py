"""Messages written in the shapes of common firmware."""

import base64
import json
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples" / "payloads.jsonl"
T = 1773482400.0
"""The moment at which they were sent."""


def sample_messages():
    """Each one's topic, payload and whether it is retained."""
    for line in SAMPLES.read_text().splitlines():
        sample = json.loads(line)
        is_binary = sample["dialect"].endswith("+base64")
        payload = base64.b64decode(sample["payload"]) if is_binary else sample["payload"].encode()
        yield sample["topic"], payload, sample["note"].startswith("RETAINED")
