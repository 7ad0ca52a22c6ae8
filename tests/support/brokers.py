"""Real brokers on loopback, and a client that publishes and collects."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client, topic_matches_sub

from edgead_export.embedded_broker import HOST, EmbeddedBroker, free_port

MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
PATIENCE = 60


def wait_until(condition, timeout=PATIENCE, what=None):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def receive(connection, count):
    messages = []
    wait_until(lambda: messages.extend(connection.poll(0.05)) or len(messages) >= count)
    return messages


class BrokerProcess:
    """A broker of our own on a free port, with its files and its log in `folder`."""

    environment = None

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"mqtt://{HOST}:{self.port}"
        self.log = self.folder / f"{type(self).__name__.lower()}.log"
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(), stdout=log, stderr=log, env=self.environment
            )
        wait_until(self.is_ready, what=type(self).__name__)

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(PATIENCE)
            self.process = None

    def restart(self):
        self.stop()
        self.start()

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


class Mosquitto(BrokerProcess):
    """It keeps its queues across a restart. `settings` are added lines."""

    def __init__(self, folder, *settings):
        super().__init__(folder)
        self.settings = list(settings)

    def command(self):
        lines = [
            f"user {getpass.getuser()}",
            "allow_anonymous true",
            "persistence true",
            f"persistence_location {self.folder}/",
            "max_queued_messages 1000000",
            "set_tcp_nodelay true",
            f"listener {self.port} {HOST}",
            *self.settings,
        ]
        config = self.folder / "mosquitto.conf"
        config.write_text("".join(f"{line}\n" for line in lines))
        return [MOSQUITTO, "-c", config]

    def save(self):
        """Write the state that a kill would take it back to."""
        (saved := self.folder / "mosquitto.db").unlink(missing_ok=True)
        self.process.send_signal(signal.SIGUSR1)
        wait_until(saved.exists, what="Mosquitto's save")


class Peer:
    """A plain paho client with a lasting session. It collects all that its filters match."""

    def __init__(self, broker, *filters, name=None, window=20):
        self.messages = []
        """paho's messages: .topic, .payload, .retain"""
        self.client = Client(
            CallbackAPIVersion.VERSION2, name or f"peer{os.urandom(6).hex()}", clean_session=False
        )
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.max_inflight_messages = window
        self.client.reconnect_delay_set(0.05, 0.2)
        self.client.connect(HOST, broker.port)
        self.client.loop_start()
        wait_until(self.client.is_connected)
        for topic_filter in filters:
            self.subscribe(topic_filter)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def subscribe(self, topic_filter):
        granted = threading.Event()
        self.client.on_subscribe = lambda *_: granted.set()
        self.client.subscribe(topic_filter, qos=1)
        assert granted.wait(PATIENCE)
        return self

    def publish(self, topic, payload, retain=False):
        """Send bytes, text or (as JSON) anything else at QoS 1, and wait for the broker."""
        self.publish_all([(topic, payload)], retain)

    def publish_all(self, messages, retain=False, qos=1):
        sent = [
            self.client.publish(
                topic, body if isinstance(body, bytes | str) else json.dumps(body), qos, retain
            )
            for topic, body in messages
        ]
        for receipt in sent:
            receipt.wait_for_publish(PATIENCE)

    def received(self, topic_filter="#"):
        return [each for each in list(self.messages) if topic_matches_sub(topic_filter, each.topic)]

    def json(self, topic_filter="#"):
        return [json.loads(each.payload) for each in self.received(topic_filter) if each.payload]

    def wait_for(self, topic_filter="#", count=1, **fields):
        """The JSON messages that have these fields, once there are `count` of them."""

        def matching():
            found = [each for each in self.json(topic_filter) if fields.items() <= each.items()]
            return found if len(found) >= count else None

        return wait_until(matching, what=f"{count} of {fields} on {topic_filter}")


@pytest.fixture
def mosquitto(tmp_path_factory):
    """Call it with extra configuration lines to start a Mosquitto."""
    if MOSQUITTO is None:
        pytest.skip("needs Mosquitto")
    started = []

    def start(*settings):
        started.append(Mosquitto(tmp_path_factory.mktemp("mosquitto"), *settings))
        return started[-1].__enter__()

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def broker(tmp_path_factory):
    """A running broker with `url` and `port`: Mosquitto, or else the embedded one."""
    chosen = Mosquitto(tmp_path_factory.mktemp("mosquitto")) if MOSQUITTO else EmbeddedBroker()
    with chosen:
        yield chosen


@pytest.fixture
def peer(broker):
    with Peer(broker) as client:
        yield client
