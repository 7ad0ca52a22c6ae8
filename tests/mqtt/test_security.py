import shutil
import subprocess

import pytest
import trustme

from edgead.data.errors import ConfigError
from edgead.gateway.mqtt import BrokerOptions
from edgead.mqtt.connection import Connection
from edgead.mqtt.endpoint import BrokerError
from edgead_export.embedded_broker import EmbeddedBroker
from tests.support.brokers import wait_until
from tests.support.gateways import TOPIC


def echoes(**options):
    with Connection(BrokerOptions(**options).endpoint(), ["echo"]) as connection:
        for number in range(50):
            connection.publish("echo", "x" * 1000 * number)
        heard = []
        wait_until(lambda: heard.extend(connection.poll(0.05)) or len(heard) >= 50)
    return [len(message.payload) for message in heard] == list(range(0, 50_000, 1000))


@pytest.fixture
def tls(mosquitto, tmp_path):
    """Options that a broker which demands client certificates accepts."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for role, name in (("broker", "127.0.0.1"), ("client", "gateway.example")):
        issued = authority.issue_cert(name)
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{role}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{role}.key")
    broker = mosquitto(
        f"cafile {tmp_path}/ca.pem",
        f"certfile {tmp_path}/broker.pem",
        f"keyfile {tmp_path}/broker.key",
        "require_certificate true",
    )
    return {
        "broker": f"mqtts://127.0.0.1:{broker.port}",
        "ca_file": f"{tmp_path}/ca.pem",
        "cert_file": f"{tmp_path}/client.pem",
        "key_file": f"{tmp_path}/client.key",
    }


def test_tls_with_a_client_certificate(tls):
    assert echoes(**tls)
    with pytest.raises(BrokerError, match="client certificate"):
        echoes(**tls | {"cert_file": None, "key_file": None})


def test_the_broker_is_verified_by_default(tls):
    with pytest.raises(BrokerError, match="cannot trust the certificate"):
        echoes(**tls | {"ca_file": None})
    with pytest.raises(BrokerError, match="mismatch"):
        echoes(**tls | {"broker": tls["broker"].replace("127.0.0.1", "localhost")})


def test_a_wrong_key_file_is_named(tls):
    with pytest.raises(ConfigError, match="cannot load cert_file"):
        echoes(**tls | {"key_file": tls["ca_file"]})


class WebSocketBroker(EmbeddedBroker):
    """Mosquitto is often built without WebSockets."""

    def configuration(self):
        settings = super().configuration()
        settings["listeners"]["default"]["type"] = "ws"
        return settings


def test_websockets():
    with WebSocketBroker() as broker:
        assert echoes(broker=f"ws://127.0.0.1:{broker.port}/mqtt")


@pytest.fixture
def guarded(mosquitto, tmp_path):
    if not shutil.which("mosquitto_passwd"):
        pytest.skip("needs mosquitto_passwd")
    users = tmp_path / "users"
    users.write_text("edge:right horse\n")
    subprocess.run(["mosquitto_passwd", "-U", users], check=True, capture_output=True)
    return mosquitto("allow_anonymous false", f"password_file {users}")


def test_a_password_comes_from_the_environment_or_a_file(guarded, tmp_path, monkeypatch):
    (tmp_path / "password").write_bytes(b"right horse\r\n")
    assert echoes(broker=guarded.url, username="edge", password_file=f"{tmp_path}/password")
    monkeypatch.setenv("EDGEAD_PASSWORD", "right horse")
    assert echoes(broker=guarded.url.replace("//", "//edge@"))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_wrong_credentials_end_the_run(guarded, cli, stream_model, tmp_path, monkeypatch, protocol):
    monkeypatch.setenv("EDGEAD_PASSWORD", "wrong horse")
    login = ("--broker", guarded.url, "--username", "edge", "--protocol", protocol)
    outcome = cli("run", stream_model, *login, "--topic", TOPIC, "--state", tmp_path, "--http", 0)
    assert outcome.status == 2
    assert "refused the login of user 'edge'" in outcome.err
    assert "horse" not in outcome.err


class PrudishBroker(EmbeddedBroker):
    """Refuses a subscription to `top-secret`. Mosquitto's ACL would grant it and send nothing."""

    def configuration(self):
        settings = super().configuration()
        settings["plugins"]["amqtt.plugins.topic_checking.TopicTabooPlugin"] = {}
        return settings


def test_a_refused_subscription_ends_the_run(cli, stream_model, tmp_path):
    with PrudishBroker() as broker:
        flags = ("--broker", broker.url, "--topic", "top-secret", "--state", tmp_path, "--http", 0)
        outcome = cli("run", stream_model, *flags)
    assert outcome.status == 2
    assert "refused the subscription to 'top-secret'" in outcome.err
