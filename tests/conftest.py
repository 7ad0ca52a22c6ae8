"""Fixtures that every part of the suite shares."""

import os
import secrets
from dataclasses import dataclass

import pytest
from hypothesis import settings

import edgead  # noqa: F401  (turns onnxruntime's telemetry off before a test can import it)
from edgead.cli import main

os.environ["TZ"] = "UTC"  # the zone that training takes for the site's

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = [
    "tests.support.brokers",
    "tests.support.browser",
    "tests.support.models",
    "tests.support.notifications",
]


@pytest.fixture(autouse=True)
def _own_state_home(tmp_path_factory, monkeypatch):
    """Gateways leave a link there, by which commands find them."""
    home = tmp_path_factory.getbasetemp() / "homes" / secrets.token_hex(4)
    monkeypatch.setenv("XDG_STATE_HOME", str(home))


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, caplog):
    """Run a command in this process. An uncaught exception fails the test."""

    def run(*args):
        capsys.readouterr()
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return Outcome(stop.value.code or 0, out, "".join(f"{m}\n" for m in caplog.messages) + err)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI installs all that the tests need, so a skip fails: {report.longrepr}"
    return report
