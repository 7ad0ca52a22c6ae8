"""Options of the commands that talk to a broker. Light enough for `edgead --help`."""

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
