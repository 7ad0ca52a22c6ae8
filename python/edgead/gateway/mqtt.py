"""Which broker to use and how to log in, as users give it. Light enough for `edgead --help`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal
from urllib.parse import SplitResult, unquote, urlsplit

from edgead.data.errors import ConfigError
from edgead.mqtt import PASSWORD_VARIABLE, PORTS

if TYPE_CHECKING:
    import ssl

    from edgead.mqtt.endpoint import Endpoint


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

    @property
    def address(self) -> str:
        """The host and port, the same however the URL spells them."""
        url = _parse_url(self.broker)
        host = "localhost" if url.hostname in ("127.0.0.1", "::1") else url.hostname
        return f"{host}:{url.port or PORTS[url.scheme]}"

    def endpoint(self) -> "Endpoint":
        """Checks all that can be checked without a network."""
        from edgead.mqtt.endpoint import Endpoint

        url = _parse_url(self.broker)
        username = self.username or unquote(url.username or "") or None
        password = _read_password(self, username)
        tls = _tls_context(self, secure=url.scheme in ("mqtts", "wss"))
        return Endpoint(url, username, password, tls, self.protocol)


def _parse_url(text: str | None) -> SplitResult:
    example = "such as mqtt://127.0.0.1:1883"
    if not text:
        raise ConfigError(f"no broker is named; give --broker, {example}")
    text = text.strip()
    # The text is never repeated in a message: it may hold a password.
    try:
        url = urlsplit(text if "://" in text else f"mqtt://{text}")
        usable = url.scheme in PORTS and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(
            f"cannot read the broker's URL; give mqtt://, mqtts://, ws:// or wss://, a host "
            f"and a port up to 65535, {example}"
        )
    if url.password is not None:
        raise ConfigError(
            "the broker's URL holds a password, which other users and logs could see; "
            f"put it in ${PASSWORD_VARIABLE} or in the file that --password-file names"
        )
    return url


def _read_password(options: BrokerOptions, username: str | None) -> str | None:
    if options.password_file is None:
        return os.environ.get(PASSWORD_VARIABLE)
    if not username:
        raise ConfigError("password_file is given without a username; give both")
    try:
        return Path(options.password_file).read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise ConfigError(f"cannot read password_file {options.password_file}: {problem}") from None


def _tls_context(options: BrokerOptions, secure: bool) -> "ssl.SSLContext | None":
    import ssl

    given = [key for key in ("ca_file", "cert_file", "key_file") if getattr(options, key)]
    if not secure:
        if given:
            raise ConfigError(
                f"{given[0]} is given, but the URL has no TLS; use mqtts:// or wss://"
            )
        return None
    if options.key_file and not options.cert_file:
        raise ConfigError("key_file is given without cert_file; give both")
    loading = f"ca_file {options.ca_file}"
    try:
        context = ssl.create_default_context(cafile=options.ca_file)
        if options.cert_file:
            loading = f"cert_file {options.cert_file} with its key_file"
            # An empty password makes an encrypted key an error instead of a prompt.
            context.load_cert_chain(options.cert_file, options.key_file, password="")
    except OSError as error:
        raise ConfigError(
            f"cannot load {loading} ({error.strerror}); give readable, unencrypted PEM files"
        ) from None
    return context
