"""A notification service of our own, on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from edgead.gateway import notifications
from tests.support.brokers import PATIENCE

SECRET = "s3cr3t-t0ken"


class Service(ThreadingHTTPServer):
    """It answers with `status`, once it `may_answer`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.asked, self.delivered = 200, 0, []
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.url = f"json://127.0.0.1:{self.server_port}/{SECRET}?rto={PATIENCE}"

    def lines(self):
        return [line for note in self.delivered for line in note["message"].splitlines()]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        service, note = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        service.asked += 1
        service.may_answer.wait(PATIENCE)
        if (status := service.status) == 200:
            service.delivered.append(json.loads(note))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service(monkeypatch):
    monkeypatch.setattr(notifications, "GATHER_FOR", 0.05)
    monkeypatch.setattr(notifications, "LONGEST_PAUSE", 0.2)
    with Service() as server:
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PAGER_URL", server.url)
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.may_answer.set()
        server.shutdown()
