"""The page of a running gateway, read in a browser."""

import math
import re
import socket
import threading
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.web.live import DEVICES_LISTED, spark
from tests.support.brokers import wait_until
from tests.support.browser import PHONE, Tab
from tests.support.gateways import ALERTS, TOPIC, fetch, on_topic, plant_rows

HOSTILE = "<img src=x onerror=alert(1)><script>\"'&"


@pytest.fixture
def running(stream_model, broker, tmp_path):
    @contextmanager
    def start(**settings):
        login = BrokerOptions(broker=broker.url)
        config = Config.single(stream_model, login, TOPIC, state=tmp_path, http="0", **settings)
        with Gateway(config).running() as gateway:
            yield gateway

    return start


def test_it_follows_a_device_from_warm_up_to_a_cleared_incident(running, peer, browser):
    rows = plant_rows(400, faults=[range(150, 155)])
    with running(silent_after=False) as gateway, Tab(browser, gateway.http_url) as tab:
        page, state = tab.page, tab.page.locator(".device .state")
        expect(page.locator("#devices")).to_contain_text("No device has reported yet")
        peer.publish_all(on_topic(HOSTILE, rows[:3]))
        expect(state).to_have_text("warming up")
        expect(page.locator(".device strong")).to_have_text(HOSTILE)

        peer.publish_all(on_topic(HOSTILE, rows[3:153]))
        expect(state).to_have_text("incident")
        assert re.match(r"\(\d\) ", page.title())
        page.locator("#open .anomaly summary").click()
        expect(page.locator("#open .causes")).to_contain_text("temperature is")

        peer.publish_all(on_topic(HOSTILE, rows[153:]))
        expect(state).to_have_text("normal")
        expect(page.locator("#open")).to_contain_text("No incident is open")
        expect(page.locator("#past details[open] .causes")).to_be_visible()

        page.locator("a.device").click()
        expect(page.locator("#health")).to_contain_text(f"Only {HOSTILE} is shown")
        assert not tab.complaints
        assert not page.locator("body img, body script").count()
        assert all(url.startswith(gateway.http_url) for url in tab.requests)
        assert "default-src 'none'" in tab.response.headers["content-security-policy"]


def test_it_tells_of_silence_a_lost_broker_and_a_lost_gateway(running, broker, peer, browser):
    with ExitStack() as tabs:
        with running(silent_after=1.0) as gateway:
            page = tabs.enter_context(Tab(browser, gateway.http_url)).page
            peer.publish_all(on_topic("pump1", plant_rows(40)))
            expect(page.locator(".device .state")).to_have_text("silent")
            expect(page.locator("#open .silent")).to_contain_text("pump1")
            broker.stop()
            expect(page.locator("#health")).to_contain_text("not connected")
            expect(page.locator("#health")).to_contain_text("Faults may go unreported")
            expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("#stale")).to_contain_text("does not answer")


def test_a_thousand_devices_fit_a_phone_with_trouble_first(running, peer, browser):
    (row,) = plant_rows(1)
    with running(silent_after=False) as gateway:
        peer.publish_all(on_topic("well", plant_rows(100, faults=[range(97, 100)])))
        peer.publish_all(pair for n in range(999) for pair in on_topic(f"pump{n:03}", [row]))
        wait_until(lambda: len(gateway.view.devices()) == 1000)
        with Tab(browser, gateway.http_url, PHONE) as tab:
            page, names = tab.page, tab.page.locator(".device strong")
            assert tab.fits()
            assert len(tab.response.body()) < 100_000
            assert (names.count(), names.first.inner_text()) == (DEVICES_LISTED, "well")
            page.locator("#devices-next").click()
            expect(names.first).to_have_text(f"pump{DEVICES_LISTED - 1:03}")
            page.locator("#state-incident").click()
            expect(names).to_have_text(["well"])
            page.get_by_role("searchbox").fill("PUMP99")
            expect(names).to_have_text([f"pump99{n}" for n in range(9)])
            expect(page.get_by_role("searchbox")).to_be_focused()
        for query in (
            "devices=-1",
            "devices=" + "9" * 5000,
            "devices=%C2%B2&state=%00&open=x&q=%ff",
        ):
            assert fetch(f"{gateway.http_url}/?{query}")[0] == 200


def test_neither_a_stalled_browser_nor_a_stalled_page_holds_up_an_alert(running, peer, monkeypatch):
    rendering, released = threading.Event(), threading.Event()

    def stall():
        rendering.set()
        released.wait()
        return []

    with running() as gateway, ExitStack() as stalled:
        stalled.callback(released.set)
        monkeypatch.setattr(gateway.view, "devices", stall)
        address = urlsplit(gateway.http_url)
        for request in (b"GET / HT", b"GET / HTTP/1.0\r\n\r\n") * 4:
            client = socket.create_connection((address.hostname, address.port))
            stalled.enter_context(client).sendall(request)
        wait_until(rendering.is_set)
        peer.subscribe(ALERTS).publish_all(on_topic("pump1", plant_rows(99, faults=[[98]])))
        peer.wait_for(ALERTS, event="raised")
        assert fetch(f"{gateway.http_url}/healthz")[0] == 200


def test_a_sparkline_ends_at_the_right_and_breaks_where_there_is_no_score():
    assert spark([0, 1, math.nan, math.inf]) == "M97 30.0L98 15.0M100 0.0"
