"""A gateway's loop, handed its messages and its time: no broker, no sleep."""

import json

from edgead.gateway.model_swap import follow_models
from edgead.gateway.service import Gateway
from edgead.mqtt.client import Message
from tests.support.gateways import plant_rows

NOON = 1.8e9
ROWS = plant_rows(1500, stamped=False)


class Plant:
    """A gateway that is never connected, and a clock."""

    def __init__(self, config):
        self.gateway = Gateway(config)
        self.view, self.site, self.now = self.gateway.view, self.gateway.view.site, NOON
        self.turn = 0

    def close(self):
        self.gateway.stop()
        self.gateway.run()

    def send(self, *pairs, retained=False):
        encoded = [(t, p if isinstance(p, bytes) else json.dumps(p).encode()) for t, p in pairs]
        self.site.take([Message(topic, body, retained) for topic, body in encoded], self.now)

    def run(self, seconds, names=(), topic="plant/{}/data", connected=True, step=1):
        """Let time pass, while each of `names` reports every `step` seconds."""
        for _ in range(0, seconds, step):
            self.now += step
            self.turn += 1
            self.site.silence.advance(step, connected, behind=False)
            self.send(*((topic.format(name), ROWS[self.turn]) for name in names))
            self.site.sweep()

    def follow_models(self, asked=True):
        follow_models(self.site, asked)

    def silences(self):
        """The open ones, then those that have cleared."""
        return [
            [each.raised for each in incidents if each.raised.kind == "silent"]
            for incidents in (self.view.open_incidents(), self.view.past_incidents())
        ]
