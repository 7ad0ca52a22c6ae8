"""The gateway's HTTP server. It runs on its own threads and sees only an `Observable`.

It changes nothing but for a request whose Authorization header bears its token. A browser never
adds that header by itself, so another site's page cannot borrow it as it could a cookie.
"""

import ipaddress
import logging
import re
import secrets
import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from datetime import UTC, tzinfo
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit
from zoneinfo import ZoneInfo

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from edgead.data.errors import ConfigError
from edgead.web.live import ASSETS, POLICY, LivePage, Reader
from edgead.web.metrics import registry_for
from edgead.web.status import Observable

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
DEFAULT_PORT = 8710
MAX_CLIENTS = 32
_CLIENT_TIMEOUT = 5
_LONGEST_FORM = 1 << 16


class Response(NamedTuple):
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    status: HTTPStatus = HTTPStatus.OK

    @classmethod
    def json(cls, content: object, status: HTTPStatus = HTTPStatus.OK) -> "Response":
        return cls(msgspec.json.encode(content), "application/json", status)


class Request(NamedTuple):
    fields: Mapping[str, str]
    """Of the query, or of a posted form."""
    reader: Reader


Route = Callable[[Request], Response]
Routes = dict[tuple[str, str], Route]
"""By method and path."""


def routes_for(view: Observable) -> Routes:
    registry, page = registry_for(view), LivePage(view)

    def healthz(_request: Request) -> Response:
        health = view.health()
        return Response.json(health, HTTPStatus.OK if health.ok else HTTPStatus.SERVICE_UNAVAILABLE)

    def act(request: Request) -> Response:
        if not request.reader.may_act:
            refusal = b"this needs the link that `edgead page` prints"
            return Response(refusal, status=HTTPStatus.FORBIDDEN)
        try:
            return Response(page.perform(request.fields).encode())
        except ConfigError as error:
            return Response(str(error).encode(), status=HTTPStatus.BAD_REQUEST)

    def asset(name: str) -> Route:
        return lambda _request: Response(
            page.asset(name).encode(), f"{ASSETS[name]}; charset=utf-8"
        )

    pages: dict[str, Route] = {
        "/": lambda request: Response(page.render(*request).encode(), "text/html; charset=utf-8"),
        **{f"/{name}": asset(name) for name in ASSETS},
        "/healthz": healthz,
        "/metrics": lambda _request: Response(generate_latest(registry), CONTENT_TYPE_LATEST),
        "/status": lambda _request: Response.json(view.status()),
    }
    return {("GET", path): route for path, route in pages.items()} | {("POST", "/act"): act}


def parse_address(setting: str | None) -> tuple[str, int] | None:
    """`PORT`, `HOST:PORT` or `off`."""
    text = str(DEFAULT_PORT) if setting is None else setting.strip()
    if text.lower() == "off":
        return None
    host, _, port = text.removeprefix("http://").rstrip("/").rpartition(":")
    if not port.isdecimal() or int(port) > 65_535:
        raise ConfigError(f"http is {setting!r}; give PORT, HOST:PORT or off")
    return host.strip("[]") or LOOPBACK, int(port)


def serve(setting: str | None, view: Observable) -> "Server | None":
    if (address := parse_address(setting)) is None:
        return None
    try:
        return Server(address, routes_for(view))
    except OSError as error:
        if setting is None:  # a second gateway on this machine must not fail over a default
            return Server((LOOPBACK, 0), routes_for(view))
        raise ConfigError(
            f"cannot serve HTTP on {setting} ({error.strerror}); choose another address, or off"
        ) from None


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    block_on_close = False

    def __init__(self, address: tuple[str, int], routes: Routes) -> None:
        host = address[0]
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__(address, _Handler)
        bound, port = self.socket.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self.routes = routes
        self.token = secrets.token_urlsafe(24)
        is_anywhere = ipaddress.ip_address(bound).is_unspecified
        # Not "localhost", which may first lead to another user's server on the other loopback.
        loopback = f"http://{'[::1]' if ':' in host else '127.0.0.1'}:{port}"
        self.link = f"{loopback if is_anywhere else self.url}/#token={self.token}"
        """A browser sends no server what follows the #."""
        self.is_local = ipaddress.ip_address(bound).is_loopback
        self._places = threading.BoundedSemaphore(MAX_CLIENTS)
        threading.Thread(target=self.serve_forever, args=[0.2], name="http", daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._places.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            super().finish_request(request, client_address)
        except OSError:
            pass  # the client has gone
        finally:
            self._places.release()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = _CLIENT_TIMEOUT

    def do_GET(self) -> None:
        response = self._respond()
        self.send_response(response.status)
        self.send_header("Content-Type", response.content_type)
        self.send_header("Content-Length", str(len(response.body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Security-Policy", POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(response.body)

    do_HEAD = do_POST = do_GET

    def version_string(self) -> str:
        return "edgead"

    def log_message(self, format: str, *args: Any) -> None:
        """Requests are not logged: scrapes would drown all else."""

    def _respond(self) -> Response:
        if self.server.is_local and not _is_local_name(self.headers.get("Host", LOOPBACK)):
            return Response(b"ask for localhost or 127.0.0.1\n", status=HTTPStatus.FORBIDDEN)
        path, _, query = self.path.partition("?")
        method = "GET" if self.command == "HEAD" else self.command
        if method == "POST":
            length = self.headers.get("Content-Length", "")[:9]
            if not length.isdecimal() or int(length) > _LONGEST_FORM:
                return Response(b"the form is too long\n", status=HTTPStatus.BAD_REQUEST)
            query = self.rfile.read(int(length)).decode(errors="replace")
        if route := self.server.routes.get((method, path)):
            return route(Request(dict(parse_qsl(query)), self._reader()))
        return Response(b"not found\n", status=HTTPStatus.NOT_FOUND)

    def _reader(self) -> Reader:
        given = self.headers.get("Authorization", "")
        may_act = secrets.compare_digest(given.encode(), f"Bearer {self.server.token}".encode())
        has_old_token = given.startswith("Bearer ") and not may_act
        return Reader(_zone_in(self.headers.get("Cookie", "")), may_act, has_old_token)


def _zone_in(cookies: str) -> tzinfo:
    """The page's script leaves the browser's zone there."""
    found = re.search(r"\bedgead-zone=([\w/+-]{1,64})", cookies, re.ASCII)
    try:
        return ZoneInfo(found[1]) if found else UTC
    except (LookupError, ValueError, OSError):
        return UTC


def _is_local_name(host: str) -> bool:
    """A page from the internet can point its own name at 127.0.0.1, and would then read ours."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
