"""The page of a running gateway, read in a browser."""

import math
import re
import socket
import threading
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from edgead.incidents.rules import Limit
from edgead.web.live import DEVICES_LISTED, spark
from tests.support.brokers import wait_until
from tests.support.browser import DESKTOP, PHONE, Tab, opened
from tests.support.gateways import ALERTS, fetch, on_topic, plant_rows, send

TOO_HOT = Limit(column="temperature", above=100)
HOSTILE = "<img src=x onerror=alert(1)><script>\"'&"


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
        (card := page.locator("#open details", has_text="temperature").first).click()
        expect(card.locator(".headline")).to_contain_text(re.compile("temperature is .*too high"))
        expect(card.locator(".sensors tbody tr").first).to_contain_text("too high, expected")

        peer.publish_all(on_topic(HOSTILE, rows[153:]))
        expect(state).to_have_text("normal")
        expect(page.locator("#open")).to_contain_text("No incident is open")
        expect(card.locator(".ending")).to_contain_text("It recovered")
        expect(card.locator(".when")).to_contain_text("lasted 5 min")

        page.locator("a.device").click()
        expect(page.locator("#about h2")).to_contain_text(HOSTILE)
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
            expect(page.locator("#open details", has_text="silent")).to_contain_text("pump1")
            broker.stop()
            expect(page.locator("#health")).to_contain_text("not connected")
            expect(page.locator("#health")).to_contain_text("Faults may go unreported")
            expect(page.locator("#stale")).to_be_hidden()
        expect(page.locator("#stale")).to_contain_text("does not answer")


def test_a_thousand_devices_fit_a_phone_with_trouble_first(running, peer, browser):
    (row,) = plant_rows(1)
    with running(silent_after=False) as gateway:
        peer.publish_all(on_topic("well", plant_rows(100, faults=[range(97, 100)])))
        peer.publish_all(pair for n in range(999) for pair in on_topic(f"pump{n}", [row]))
        wait_until(lambda: len(gateway.view.devices()) == 1000)
        with Tab(browser, gateway.http_url, PHONE) as tab:
            page, names = tab.page, tab.page.locator(".device strong")
            assert tab.fits()
            assert len(tab.response.body()) < 100_000
            assert (names.count(), names.first.inner_text()) == (DEVICES_LISTED, "well")
            page.locator("#devices-next").click()
            expect(names.first).to_have_text(f"pump{DEVICES_LISTED - 1}")
            page.locator("#state-incident").click()
            expect(names).to_have_text(["well"])
            page.get_by_role("searchbox").fill("PUMP99")
            expect(page.locator("#devices")).to_contain_text("No device matches")
            page.locator("#state-all").click()
            page.get_by_role("searchbox").fill("PUMP98")
            expect(names).to_have_text(["pump98", *(f"pump98{n}" for n in range(10))])
            expect(page.get_by_role("searchbox")).to_be_focused()
        for query in (
            "devices=-1",
            "devices=" + "9" * 5000,
            "devices=%C2%B2&state=%00&open=x&q=%ff",
            "device=well&span=x&sensors=0&held-open=%00",
            "incident=%ff",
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


def test_a_second_fault_is_shown_with_its_present_value_once_the_first_is_over(
    running, peer, browser
):
    rows = plant_rows(260, faults=[range(150, 155)])
    for number, row in enumerate(rows[153:], 900):
        row["vibration"] = number
    with running(silent_after=False) as gateway, Tab(browser, gateway.http_url) as tab:
        for first, last in ((0, 158), (158, 260)):
            send(peer, gateway, "pump1", rows[first:last])
            words = f"^vibration is {rows[last - 1]['vibration']}, expected"
            expect(tab.page.locator("#open .headline").first).to_contain_text(re.compile(words))
        expect(tab.page.locator("#open")).not_to_contain_text("temperature is")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_an_opened_incident_stays_in_view_among_new_ones_and_when_it_clears(
    running, peer, browser, viewport
):
    rows = plant_rows(300, faults=[range(97, 100)])
    with running(silent_after=False) as gateway:
        send(peer, gateway, "first", rows[:100])
        with Tab(browser, gateway.http_url, viewport) as tab:
            summary = (card := opened(tab.page, "first")).locator("summary")
            top = summary.bounding_box()["y"]
            for number in range(11):
                send(peer, gateway, f"pump{number}", rows[:100])
            expect(tab.page.locator("#open-next")).to_be_attached()
            assert summary.bounding_box()["y"] == pytest.approx(top, abs=2)
            send(peer, gateway, "first", rows[100:])
            expect(card.locator(".ending")).to_be_visible()
            assert summary.bounding_box()["y"] == pytest.approx(top, abs=2)
            expect(summary).to_be_focused()


def test_selected_text_and_focus_outlast_updates_that_go_on(running, peer, browser):
    rows = plant_rows(100, faults=[range(97, 100)])
    with running(silent_after=False) as gateway, Tab(browser, gateway.http_url) as tab:
        page = tab.page
        send(peer, gateway, "pump1", rows)
        page.locator("#open .headline").first.select_text()
        selected = page.evaluate("() => `${getSelection()}`")
        send(peer, gateway, "pump2", rows)
        expect(page.locator("#open")).to_contain_text("pump2")
        assert "temperature" in selected == page.evaluate("() => `${getSelection()}`")

        page.get_by_role("link", name="metrics").press("Tab")
        expect(page.locator("footer")).not_to_have_text(page.locator("footer").inner_text())
        expect(page.get_by_role("link", name="status")).to_be_focused()


def test_incidents_come_by_severity_with_their_start_in_the_browsers_zone(running, peer, browser):
    rows = plant_rows(160, faults=[range(100, 160)])
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", rows[:130])
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", rows[130:])
        send(
            peer,
            gateway,
            "pump2",
            [r | {"flow": None} if n > 99 else r for n, r in enumerate(plant_rows(200))],
        )
        with Tab(browser, gateway.http_url, timezone_id="Asia/Tokyo") as tab:
            cards = tab.page.locator("#open summary")
            expect(cards.first).to_contain_text("Since 2026-01-05 10:40:00 JST, for 59 min")
            expect(cards.first).to_contain_text(re.compile(r"pump1\s+critical"))
            expect(cards.last).to_contain_text("pump2")


def test_a_device_that_is_not_heard_does_not_look_normal(running, broker, peer, browser):
    rows, names = plant_rows(2000), [f"pump{number}" for number in range(6)]
    with running(silent_after=30.0) as gateway, Tab(browser, gateway.http_url) as tab:
        page, site = tab.page, gateway.view.site
        for name in names:
            send(peer, gateway, name, rows[:30])
        expect(page.locator("a.device")).to_have_count(6)
        site.silence.clock += 60
        expect(page.locator(".device.silent")).to_have_count(6)
        for name in names[:3]:
            send(peer, gateway, name, rows[30:31])
        expect(page.locator("#past")).to_contain_text("fell silent together")
        expect(page.locator(".device.unheard strong")).to_have_text(names[3:])
        broker.stop()
        expect(page.locator(".device .state")).to_have_text(["not heard"] * 6)


def test_muted_unscored_and_unknown_devices_can_be_looked_for(running, peer, browser, cli):
    settings = {"silent_after": False, "learning": False}
    with running(**settings) as gateway, Tab(browser, gateway.http_url) as tab:
        page, names = tab.page, tab.page.locator(".device strong")
        peer.publish_all(on_topic("doorbell", [{"rings": 1}, {"rings": 2}]))
        for name in ("pump1", "pump2"):
            send(peer, gateway, name, plant_rows(30))
        assert cli("mute", "pump2", "--sensor", "flow").status == 0
        page.locator("#state-muted").click()
        expect(names).to_have_text(["pump2"])
        page.locator("#state-all").click()
        page.get_by_role("searchbox").fill("bell")
        expect(names).to_have_text(["doorbell"])
        names.click()
        expect(page.locator("#about")).to_contain_text("no model fits what it sends: rings")
        page.goto(f"{gateway.http_url}/?device=pump3")
        expect(page.locator("main")).to_contain_text("This device is unknown")
        expect(page.locator("main")).not_to_contain_text("No incident is open")


def test_a_device_that_is_being_learned_says_what_it_is_watched_for(running, peer, browser):
    with running() as gateway, Tab(browser, gateway.http_url) as tab:
        peer.publish_all(on_topic("doorbell", [{"rings": 1}, {"rings": 2}]))
        expect(tile := tab.page.locator(".device.learning")).to_contain_text("watched for silence")
        tile.click()
        expect(tab.page.locator("#watch")).to_contain_text("anomalies after 500 rows or 2 days")


def test_a_past_incident_has_its_trace_band_and_partner_after_a_restart(running, peer, browser):
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", plant_rows(700, faults=[range(400, 420)]))
    with running(silent_after=False) as gateway, Tab(browser, gateway.http_url) as tab:
        card = opened(tab.page, "pump1")
        blamed, *_, partner = card.locator(".panel").all()
        expect(blamed.locator("p")).to_have_text("temperature")
        expect(partner.locator("p")).to_contain_text("which temperature")
        trace, band, dots, mark = (
            blamed.locator(shape).evaluate("shape => shape.getBoundingClientRect().toJSON()")
            for shape in (".trace", ".band", ".dots", ".mark")
        )
        assert trace["left"] + 100 < mark["left"] == pytest.approx(dots["left"], abs=5)
        assert dots["bottom"] < band["top"]
        assert blamed.locator(".dots").get_attribute("d").count("M") == 20
        assert "06:30" in card.locator(".ticks text").all_text_contents()


def test_a_devices_page_draws_every_sensor_over_each_span(running, peer, browser):
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", rows := plant_rows(2000, faults=[range(900, 920)]))
        with Tab(browser, f"{gateway.http_url}/?device=pump1") as tab:
            charts = tab.page.locator("#sensors .chart")
            expect(charts.locator("b")).to_have_text([name for name in rows[0] if name != "time"])
            for span, share in (("hour", 1), ("day", 1), ("week", 2000 / 10_080)):
                tab.page.get_by_role("link", name=span, exact=True).click()
                expect(tab.page.locator(f"#span-{span}")).to_have_attribute("aria-current", "true")
                chart = charts.filter(has_text="temperature")
                drawn = chart.locator(".trace").evaluate("path => path.getBBox().width")
                assert drawn == pytest.approx(1000 * share, rel=0.05)
                assert bool(chart.locator(".mark").count()) == (span != "hour")


@pytest.mark.parametrize(("viewport", "scheme"), [(DESKTOP, "light"), (PHONE, "dark")])
def test_each_view_fits_and_is_accessible(running, peer, browser, cli, viewport, scheme):
    rows = plant_rows(300, faults=[range(100, 105), range(297, 300)])
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", rows)
        for address in (gateway.http_url, cli("page").out.strip()):
            with Tab(browser, address, viewport, color_scheme=scheme) as tab:
                card = opened(tab.page, "pump1")
                assert (tab.fits(), tab.barriers()) == (True, [])
                for link in ("This incident alone", "All of pump1"):
                    card.get_by_role("link", name=link).press("Enter")
                    tab.page.wait_for_url(re.compile("incident=" if "alone" in link else "device="))
                    assert (tab.fits(), tab.barriers()) == (True, [])


def test_it_updates_draws_and_acts_in_firefox(running, peer, firefox, cli):
    def find(selector):
        return firefox.find_element("css selector", selector)

    with running(silent_after=False) as gateway:
        firefox.navigate(cli("page").out.strip())
        send(peer, gateway, "pump1", plant_rows(200, faults=[range(190, 200)]))
        find("#open summary").click()
        assert find("#open .trace").rect["width"] > 150
        find("#open [id^=confirm] button").click()
        wait_until(lambda: "confirmed" in find("#open summary").text)
        assert find("#open .trace").is_displayed()


@pytest.mark.parametrize("history", [True, False, "broken"])
def test_every_kind_of_incident_has_a_page_whatever_the_history(running, peer, history):
    rows = plant_rows(300, faults=[range(100, 105), range(295, 300)])
    with running(silent_after=30.0, history=bool(history), alarms=[TOO_HOT]) as gateway:
        view = gateway.view
        if history == "broken":
            (view.state_folder / "history").write_text("no folder")
        send(peer, gateway, "pump1", rows)
        peer.publish_all(on_topic("fridge", [{"temperature": 500}] * 2))
        wait_until(lambda: "fridge" in view.site.tracker.open)
        view.site.silence.clock += 60
        wait_until(lambda: view.devices()[-1].state == "silent")
        incidents = [each.raised for each in (*view.open_incidents(), *view.past_incidents())]
        assert {"anomaly", "limit", "silent"} <= {alert.kind for alert in incidents}
        for alert in incidents:
            _, page = fetch(f"{gateway.http_url}/?incident={alert.id}")
            assert "edgead confirm" in page
            is_drawn = alert.kind != "silent" and alert.device == "pump1" and history is True
            assert ('class="band" d="M' in page) >= is_drawn
        for name in ("pump1", "fridge"):
            assert "above its limit of 100" in fetch(f"{gateway.http_url}/?device={name}")[1]


def test_a_sparkline_ends_at_the_right_and_breaks_where_there_is_no_score():
    assert spark([0, 1, math.nan, math.inf]) == "M97 30.0L98 15.0M100 0.0"
