import json
from contextlib import closing
from types import SimpleNamespace

from edgead.gateway.ledger import Ledger
from edgead.incidents.register import Watched
from edgead.incidents.tracker import CLEAR_AFTER
from edgead.storage.outbox import Outbox
from edgead.storage.store import Store
from tests.incidents.test_tracker import results


def test_a_muted_incident_stays_out_of_the_state_when_another_clears_in_its_batch(tmp_path):
    sent = {}

    def publish(topic, payload, retain, outcome, brief):
        sent[topic] = json.loads(payload)

    with closing(Store(tmp_path)) as store:
        outbox = Outbox(store, SimpleNamespace(connected=True, backlog=0, publish=publish))
        ledger = Ledger(store, outbox, "hall", "edgead", {"a": Watched("a")})
        ledger.tracker.take(results([2]))
        ledger.record(ledger.tracker.drain())
        ledger.mute("a", until=2e9)
        ledger.tracker.take(results([*[0] * CLEAR_AFTER, 2]))
        ledger.record(ledger.tracker.drain())
        outbox.deliver()
    assert sent["edgead/alerts/a"]["event"] == "cleared"
    assert sent["edgead/state/a"]["incidents"] == []
