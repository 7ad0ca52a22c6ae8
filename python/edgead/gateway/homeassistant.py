"""Home Assistant's MQTT discovery: one problem sensor for each device, fed by its state topic."""

import msgspec

from edgead import __version__
from edgead.gateway.ledger import Ledger
from edgead.mqtt.topics import digest, state_topic, status_topic
from edgead.storage.outbox import Outbox

USUAL_PREFIX = "homeassistant"

# Templates are fixed text. A device's name only ever appears as a JSON string.
_PROBLEM = (
    "{{ 'ON' if value_json.incidents | map(attribute='severity', default='warning') "
    "| reject('eq', 'notice') | list else 'OFF' }}"
)
_ATTRIBUTES = (
    "{{ {'summary': value_json.incidents | map(attribute='summary') | join('; '), "
    "'incidents': value_json.incidents} | tojson }}"
)


class Discovery:
    def __init__(
        self, outbox: Outbox, ledger: Ledger, gateway: str, prefix: str, setting: str | bool
    ) -> None:
        self._outbox = outbox
        self._ledger = ledger
        self._gateway = gateway
        self._prefix = prefix
        self._discovery_prefix = setting if isinstance(setting, str) else USUAL_PREFIX

    def announce(self, device: str) -> None:
        state = state_topic(device, self._prefix)
        sensor = {
            "name": "Problem",
            "unique_id": self._id(device),
            "device_class": "problem",
            "state_topic": state,
            "value_template": _PROBLEM,
            "json_attributes_topic": state,
            "json_attributes_template": _ATTRIBUTES,
            "availability_topic": status_topic(self._gateway, self._prefix),
            "availability_template": "{{ value_json.status }}",
            "device": {"identifiers": [self._id(device)], "name": device},
            "origin": {"name": "edgead", "sw_version": __version__},
        }
        self._outbox.add(self._topic(device), msgspec.json.encode(sensor), retain=True)
        self._ledger.publish_state(device)

    def withdraw(self, device: str) -> None:
        self._outbox.add(self._topic(device), b"", retain=True)

    def _id(self, device: str) -> str:
        """Only letters, digits, _ and - are allowed, which a name need not be made of."""
        return f"edgead_{digest(state_topic(device, self._prefix))}"

    def _topic(self, device: str) -> str:
        return f"{self._discovery_prefix}/binary_sensor/{self._id(device)}/config"
