"""aedes and RabbitMQ on loopback, as `scripts/install-brokers` leaves them."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import Connection
from edgead.mqtt.endpoint import BrokerError
from edgead_export.embedded_broker import HOST, free_port
from tests.support.brokers import PATIENCE, BrokerProcess

AEDES = Path(__file__).with_name("aedes")
RABBITMQ = Path(__file__).parents[2] / "build/rabbitmq/bin"


class Aedes(BrokerProcess):
    """MQTT 3.1.1, in memory. It hangs up on topics that the expression `forbidden` matches."""

    def __init__(self, folder, forbidden="^$"):
        if not (shutil.which("node") and (AEDES / "node_modules").exists()):
            pytest.skip("needs aedes, from scripts/install-brokers")
        super().__init__(folder)
        self.forbidden = forbidden

    def command(self):
        return ["node", AEDES / "broker.js", str(self.port), self.forbidden]


class RabbitMQ(BrokerProcess):
    """Its MQTT plugin, which hangs up on a topic that ends in `alerts/forbidden`."""

    def __init__(self, folder):
        if not RABBITMQ.exists():
            pytest.skip("needs RabbitMQ, from scripts/install-brokers")
        super().__init__(folder)
        settings = {
            "CONFIG_FILE": self.folder / "rabbitmq.conf",
            "ENABLED_PLUGINS_FILE": self.folder / "plugins",
            "MNESIA_BASE": self.folder,
            "LOG_BASE": self.folder,
            "NODENAME": "rabbit@localhost",
            "DIST_PORT": free_port(),
            "SERVER_ADDITIONAL_ERL_ARGS": (
                "+S 1 +sbwt none -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}"
            ),
        }
        self.environment = {f"RABBITMQ_{key}": str(value) for key, value in settings.items()} | {
            "PATH": f"{RABBITMQ}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_PORT": str(free_port()),
            "ERL_EPMD_ADDRESS": HOST,
            "RUNNING_UNDER_SYSTEMD": "1",  # so that its script becomes the server, for our signals
        }

    def __enter__(self):
        # Erlang would start its name service as a daemon, which outlives the tests.
        self._names = subprocess.Popen([RABBITMQ / "epmd"], env=self.environment)
        try:
            return super().__enter__()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)
        self._names.kill()
        self._names.wait(PATIENCE)

    def is_ready(self):
        """It listens before it has read its users."""
        with suppress(BrokerError):
            if super().is_ready():
                with Connection(BrokerOptions(broker=self.url).endpoint(), ["ready"]):
                    return True
        return False

    def command(self):
        guest = {"user": "guest", "vhost": "/", "read": ".*"}
        definitions = {
            "vhosts": [{"name": "/"}],
            "users": [{"name": "guest", "password": "guest", "tags": []}],
            "permissions": [guest | {"configure": ".*", "write": ".*"}],
            "topic_permissions": [
                guest | {"exchange": "amq.topic", "write": "^(?!.*alerts.forbidden$)"}
            ],
        }
        (self.folder / "definitions.json").write_text(json.dumps(definitions))
        (self.folder / "plugins").write_text("[rabbitmq_mqtt].")
        (self.folder / "rabbitmq.conf").write_text(
            "listeners.tcp = none\n"
            f"mqtt.listeners.tcp.1 = {HOST}:{self.port}\n"
            f"load_definitions = {self.folder}/definitions.json\n"
        )
        return [RABBITMQ / "rabbitmq-server"]
