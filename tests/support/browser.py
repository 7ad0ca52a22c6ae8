"""Headless browsers, with a record of all that a page asks for or complains of."""

import shutil
from contextlib import contextmanager

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from edgead_export.embedded_broker import free_port
from tests.support.brokers import PATIENCE

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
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
    def __init__(self, browser, url, viewport=DESKTOP, **settings):
        self.page = page = browser.new_page(viewport=viewport, **settings)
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

    def barriers(self):
        """What axe-core finds against WCAG and its own best practices."""
        found = Axe().run(self.page).response["violations"]
        return [(each["id"], node["html"]) for each in found for node in each["nodes"][:3]]


def opened(page, device):
    """A device's card on the live page, opened by keyboard."""
    card = page.locator("details", has=page.locator(f"strong:text-is('{device}')")).first
    card = page.locator(f"#{card.get_attribute('id')}")
    card.locator("summary").press("Enter")
    expect(card.locator(".offers")).to_be_visible()
    return card


@pytest.fixture(scope="module")
def browser():
    """Closed after each file of tests, since Playwright keeps an event loop in their thread."""
    with chromium() as running:
        yield running


@pytest.fixture
def firefox(tmp_path):
    """Through Mozilla's own driver, for Playwright cannot drive the Firefox that Debian has."""
    if FIREFOX is None:
        pytest.skip("needs Firefox")
    from marionette_driver.marionette import Marionette

    log = str(tmp_path / "firefox.log")
    driver = Marionette(bin=FIREFOX, port=free_port(), headless=True, gecko_log=log)
    try:
        driver.start_session()
        driver.timeout.implicit = PATIENCE
        yield driver
    finally:
        driver.quit(in_app=False, clean=True)
        driver.cleanup()
