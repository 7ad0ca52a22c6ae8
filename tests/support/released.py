"""Files that release 0.1.0 wrote from simulated data. They are never written again.

`stream-results.jsonl` is its scoring of the recording, `records-results.jsonl` of `records.csv`.
`state.db` is that of the gateway `hall` with `stream.edgead`, and `alerts.jsonl` has the alerts of
its incidents. The recording goes on from where its devices stopped:

faulty      a past anomaly and an open one
muted       muted until 2200, with an open anomaly that is held back
sound       no incident; a mute until 2200 was asked for while the gateway was stopped
stuck       an open incident of a stuck sensor
unsent      an open anomaly whose alert is still in the outbox
works/born  a Sparkplug node whose aliases count the recording's columns from 1
hall        an open incident: the first five fell silent together

`killed-state.zip` is the whole state folder of another run, as `kill -9` left it, with all its rows
still in SQLite's log. Its `faulty`, `muted` and `unsent` are as above, and have sent the
recording's first 66 rows, so they are in the middle of its fault.
"""

import json
from pathlib import Path

RELEASED = Path(__file__).parents[1] / "samples" / "0.1.0"


def lines(name):
    return [json.loads(line) for line in (RELEASED / name).read_text().splitlines()]
