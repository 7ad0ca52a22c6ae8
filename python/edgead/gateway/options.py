"""Options of the commands that talk to a broker. Light enough for `edgead --help`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

PASSWORD_VARIABLE = "EDGEAD_PASSWORD"


@dataclass(frozen=True, kw_only=True)
class BrokerOptions:
    """Where the broker is and how to log in. No option holds a password."""

    broker: Annotated[str | None, "The broker: mqtt://, mqtts://, ws:// or wss://HOST[:PORT]."] = (
        None
    )
    username: Annotated[str | None, f"The user name. Its password is ${PASSWORD_VARIABLE}."] = None
    password_file: Annotated[str | None, "A file that holds the password instead."] = None
    ca_file: Annotated[str | None, "The authority to trust for TLS. Default: the system's."] = None
    cert_file: Annotated[str | None, "A client certificate for TLS."] = None
    key_file: Annotated[str | None, "The client certificate's key."] = None
    protocol: Annotated[Literal["auto", "5", "3.1.1"], "The MQTT version."] = "auto"


@dataclass(frozen=True, kw_only=True)
class GatewayOptions:
    """The keys of `edgead.toml` that a gateway with one feed is likely to need."""

    topic: Annotated[Sequence[str], "A topic filter, such as 'plant/+/data'."] = ()
    state: Annotated[str | None, "A folder for the state. Default: the user's."] = None
    name: Annotated[str | None, "This gateway's name, unique on its broker."] = None
    http: Annotated[str | None, "PORT, HOST:PORT or off. Default: 127.0.0.1:8710."] = None
    false_alarms: Annotated[str | None, "Such as 1/week or 0.5%. Default: as trained."] = None
    home_assistant: Annotated[bool, "Announce devices to Home Assistant."] = False
