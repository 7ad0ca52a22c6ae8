"""From a broker's address to a client that the broker has accepted: URL, TLS, login and version."""

import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, replace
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
_WILL_REFUSALS = ("Retain not supported", "QoS not supported")
_LASTING_REFUSALS = {
    "Banned": "see the broker's log",
    "Bad authentication method": "it wants a kind of login that edgead does not have",
    "Client identifier not valid": (
        f"see whether it limits client ids, or keep-alives to under {KEEPALIVE} s"
    ),
    "Packet too large": "raise its packet limit",
    "Server moved": "give its new address",
    "Topic name invalid": "it does not allow the topic of our status; change the prefix",
}
_PROMPT_ANSWER = 0.3

_Answer = tuple[bool, ReasonCode, Properties | None]


class BrokerError(EdgeadError):
    """The broker is out of reach, or refuses us."""


class BrokerRefusal(BrokerError):
    """Trying again will not help until someone changes a setting."""


class _WrongVersion(BrokerError):
    """The broker may accept an older version of MQTT."""


class _HungUp(_WrongVersion):
    """The broker closed the connection instead of answering our login."""


class _WrongWill(BrokerRefusal):
    """The broker may accept a last will that asks for less."""


@dataclass(frozen=True)
class Will:
    """The retained message that the broker publishes for us if we vanish."""

    topic: str
    payload: bytes
    qos: int = 1
    retain: bool = True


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
    qos: int
    """The highest that we may publish at."""
    retain: bool
    wildcards: bool
    keeps_session: bool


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
                    link = self._negotiate(version, client_id, persistent, will)
                except _WrongVersion:
                    continue
                # From now on, a dropped handshake is a restart and no reason to step down.
                self._versions = [version]
                return link
            return self._negotiate(self._versions[-1], client_id, persistent, will)
        except ssl.SSLCertVerificationError as error:
            raise BrokerRefusal(
                f"cannot trust the certificate of {self.name}: {error.verify_message}; name its "
                "authority with --ca-file, and use the host name that it was issued for"
            ) from None
        except (OSError, UnicodeError) as error:
            raise BrokerError(
                f"cannot reach the broker {self.name} ({error}); check its address and that it runs"
            ) from None

    def _negotiate(self, version: str, client_id: str, persistent: bool, will: Will | None) -> Link:
        """A broker without retain or QoS 1 turns down a will that has them, before it says so."""
        if will is None:
            return self._dial(version, client_id, persistent, None)
        *richer, plainest = (replace(will, qos=q, retain=r) for q in (1, 0) for r in (True, False))
        try:
            return self._dial(version, client_id, persistent, will)
        except _WrongWill:
            del richer[0]
        except _HungUp:
            # MQTT 3.1.1 gives no reason. The whole will is tried again, in case it was a restart.
            if version == "5" or not self._answers_to(version, plainest):
                raise
        for each in richer:
            with suppress(_WrongWill, _HungUp):
                return self._dial(version, client_id, persistent, each)
        return self._dial(version, client_id, persistent, plainest)

    def _dial(self, version: str, client_id: str, persistent: bool, will: Will | None) -> Link:
        client = self._client(version, client_id, persistent, will)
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
            raise (_WrongVersion if client.socket() else _HungUp)(
                f"{self.name} gave no answer to our login; check the port and the scheme "
                "(mqtt, mqtts, ws, wss), and whether it wants a client certificate (--cert-file)"
            )
        resumed, reason, terms = answers[0]
        if reason.is_failure:
            raise self._refusal(version, str(reason))
        client.ping_every(min(getattr(terms, "ServerKeepAlive", 0) or KEEPALIVE, KEEPALIVE))
        return Link(
            client,
            version,
            resumed,
            window=getattr(terms, "ReceiveMaximum", 20),
            max_packet=getattr(terms, "MaximumPacketSize", 1 << 28),
            qos=min(getattr(terms, "MaximumQoS", 1), will.qos if will else 1),
            retain=bool(getattr(terms, "RetainAvailable", 1)) and (will is None or will.retain),
            wildcards=bool(getattr(terms, "WildcardSubscriptionAvailable", 1)),
            keeps_session=bool(getattr(terms, "SessionExpiryInterval", 1)),
        )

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
        return self._answers_to("5", None) == _VERSION_REFUSAL

    def _answers_to(self, version: str, will: Will | None) -> str | None:
        """Try a login without a name, which leaves our own session as it is."""
        client = self._client(version, "", False, will)
        answers = self._log_in(client, persistent=False, asked=None)
        _await_answer(client, answers, HANDSHAKE_TIMEOUT)
        client.disconnect()
        return str(answers[0][1]) if answers else None

    def _client(
        self, version: str, client_id: str, persistent: bool, will: Will | None
    ) -> BatchingClient:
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
        if will:
            client.will_set(will.topic, will.payload, will.qos, will.retain)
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
        refused = f"{self.name} refused MQTT {version} ({reason.lower()})"
        if reason in _WILL_REFUSALS:
            return _WrongWill(f"{refused}; see the broker's log")
        if reason in _LASTING_REFUSALS:
            return BrokerRefusal(f"{refused}; {_LASTING_REFUSALS[reason]}")
        kind = _WrongVersion if reason == _VERSION_REFUSAL else BrokerError
        return kind(f"{refused}; see the broker's log")


def _await_answer(client: BatchingClient, answers: list[_Answer], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while not answers and client.socket() and time.monotonic() < deadline:
        client.wait(0.1)
        client.loop_write()
        client.loop_read()
