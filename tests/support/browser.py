"""Headless Chromium, with a record of all that a page asks for or complains of."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.brokers import PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 360, "height": 740}

_OFFLINE_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE_FLAGS)
        yield browser
        browser.close()


class Tab:
    def __init__(self, browser, url, viewport=DESKTOP):
        self.page = page = browser.new_page(viewport=viewport)
        self.requests, self.complaints = [], []
        page.set_default_timeout(1000 * PATIENCE)
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.complaints.append(message.text))
        page.on("pageerror", lambda error: self.complaints.append(error.message))
        self.response = page.goto(url)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.page.close()

    def fits(self):
        """Whether the page can be read without scrolling sideways."""
        width = self.page.evaluate("() => document.documentElement.scrollWidth")
        return width <= self.page.viewport_size["width"]


@pytest.fixture(scope="module")
def browser():
    """Closed after each file of tests, since Playwright keeps an event loop in their thread."""
    with chromium() as running:
        yield running
