"""From a broker's address to a client that the broker has accepted: URL, TLS, login and version."""

import ssl
import time
from dataclasses import dataclass
from urllib.parse import SplitResult

from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from edgead.data.errors import EdgeadError
from edgead.mqtt import PASSWORD_VARIABLE, PORTS
from edgead.mqtt.client import BatchingClient

KEEPALIVE = 30
HANDSHAKE_TIMEOUT = 10.0
SESSION_EXPIRY = 7 * 86_400
RECEIVE_MAXIMUM = 1000
"""Unacknowledged messages that the broker may send. Its default of 20 would starve a batch."""

_VERSIONS = {"5": MQTTProtocolVersion.MQTTv5, "3.1.1": MQTTProtocolVersion.MQTTv311}
_LOGIN_REFUSALS = ("Bad user name or password", "Not authorized")
_VERSION_REFUSAL = "Unsupported protocol version"
_PROMPT_ANSWER = 0.3

_Answer = tuple[bool, ReasonCode, Properties | None]


class BrokerError(EdgeadError):
    """The broker is out of reach, or refuses us."""


class BrokerRefusal(BrokerError):
    """Trying again will not help until someone changes a setting."""


class _WrongVersion(BrokerError):
    """The broker may accept an older version of MQTT."""


@dataclass(frozen=True)
class Will:
    """The retained message that the broker publishes for us if we vanish."""

    topic: str
    payload: bytes


@dataclass(frozen=True)
class Link:
    """One accepted connection, with the terms that the broker set."""

    client: BatchingClient
    version: str
    resumed: bool
    """Whether the broker still had our session."""
    window: int
    """How many unconfirmed messages the broker takes."""
    max_packet: int


class Endpoint:
    """A broker and the means to log in. `protocol` is a version of MQTT, or "auto"."""

    def __init__(
        self,
        url: SplitResult,
        username: str | None,
        password: str | None,
        tls: ssl.SSLContext | None,
        protocol: str,
    ) -> None:
        self._url = url
        self._host, self._port = url.hostname or "", url.port or PORTS[url.scheme]
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        """Safe to log."""
        self._username, self._password, self._tls = username, password, tls
        self._versions = list(_VERSIONS) if protocol == "auto" else [protocol]

    def dial(self, client_id: str, persistent: bool, will: Will | None) -> Link:
        """Block until the broker accepts us, in the newest version of MQTT that it speaks."""
        try:
            for version in self._versions[:-1]:
                try:
                    link = self._dial(version, client_id, persistent, will)
                except _WrongVersion:
                    continue
                # From now on, a dropped handshake is a restart and no reason to step down.
                self._versions = [version]
                return link
            return self._dial(self._versions[-1], client_id, persistent, will)
        except ssl.SSLCertVerificationError as error:
            raise BrokerRefusal(
                f"cannot trust the certificate of {self.name}: {error.verify_message}; name its "
                "authority with --ca-file, and use the host name that it was issued for"
            ) from None
        except (OSError, UnicodeError) as error:
            raise BrokerError(
                f"cannot reach the broker {self.name} ({error}); check its address and that it runs"
            ) from None

    def _dial(self, version: str, client_id: str, persistent: bool, will: Will | None) -> Link:
        client = self._client(version, client_id, persistent)
        if will:
            client.will_set(will.topic, will.payload, qos=1, retain=True)
        asked = None
        if version == "5":
            asked = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            asked.ReceiveMaximum = RECEIVE_MAXIMUM
            asked.SessionExpiryInterval = SESSION_EXPIRY if persistent else 0
        answers = self._log_in(client, persistent, asked)
        _await_answer(client, answers, _PROMPT_ANSWER)
        if not answers and asked and len(self._versions) > 1 and self._lacks_version_5():
            raise _WrongVersion
        _await_answer(client, answers, HANDSHAKE_TIMEOUT)
        if not answers:
            raise _WrongVersion(
                f"{self.name} gave no answer to our login; check the port and the scheme "
                "(mqtt, mqtts, ws, wss), and whether it wants a client certificate (--cert-file)"
            )
        resumed, reason, terms = answers[0]
        if reason.is_failure:
            raise self._refusal(version, str(reason))
        window = getattr(terms, "ReceiveMaximum", 20)
        return Link(client, version, resumed, window, getattr(terms, "MaximumPacketSize", 1 << 28))

    def _log_in(
        self, client: BatchingClient, persistent: bool, asked: Properties | None
    ) -> list[_Answer]:
        answers: list[_Answer] = []
        client.on_connect = lambda _client, _data, flags, reason, terms: answers.append(
            (flags.session_present, reason, terms)
        )
        if client.protocol == _VERSIONS["5"]:
            client.connect(
                self._host, self._port, KEEPALIVE, clean_start=not persistent, properties=asked
            )
        else:
            client.connect(self._host, self._port, KEEPALIVE)
        return answers

    def _lacks_version_5(self) -> bool:
        """amqtt misreads a login's properties and waits for more. Without any, it does answer."""
        client = self._client("5", "", persistent=False)
        answers = self._log_in(client, persistent=False, asked=None)
        _await_answer(client, answers, HANDSHAKE_TIMEOUT)
        client.disconnect()
        return bool(answers) and str(answers[0][1]) == _VERSION_REFUSAL

    def _client(self, version: str, client_id: str, persistent: bool) -> BatchingClient:
        websockets = self._url.scheme in ("ws", "wss")
        client = BatchingClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if version == "5" else not persistent,
            protocol=_VERSIONS[version],
            transport="websockets" if websockets else "tcp",
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.max_inflight_messages = 0  # paho ignores the broker's limit, so we keep it
        if websockets:
            client.ws_set_options(self._url.path or "/mqtt")
        if self._tls:
            client.tls_set_context(self._tls)
        if self._username:
            client.username_pw_set(self._username, self._password)
        return client

    def _refusal(self, version: str, reason: str) -> BrokerError:
        if reason in _LOGIN_REFUSALS:
            who = f"user {self._username!r}" if self._username else "a client without a user name"
            return BrokerRefusal(
                f"{self.name} refused the login of {who} ({reason.lower()}); check --username "
                f"and the password in ${PASSWORD_VARIABLE} or --password-file"
            )
        kind = _WrongVersion if reason == _VERSION_REFUSAL else BrokerError
        return kind(f"{self.name} refused MQTT {version} ({reason.lower()}); see the broker's log")


def _await_answer(client: BatchingClient, answers: list[_Answer], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not answers and client.socket() and time.monotonic() < deadline:
        client.wait(0.1)
        client.loop_write()
        client.loop_read()
