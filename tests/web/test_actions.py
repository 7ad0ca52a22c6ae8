"""Mute, accept, dismiss and confirm from the live page, and who may not."""

import http.client
import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from edgead.web.actions import Offer, shell_word
from tests.support.browser import Tab, opened
from tests.support.gateways import fetch, plant_rows, send

FAULTY = plant_rows(200, faults=[range(190, 200)])
MUTE = "action=mute&subject=pump1&period=1d"


def post(gateway, form, **headers):
    connection = http.client.HTTPConnection(urlsplit(gateway.http_url).netloc)
    connection.request("POST", "/act", form, headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read().decode()


def test_the_printed_link_gives_buttons_that_work_by_keyboard(running, peer, browser, cli):
    with running(silent_after=False) as gateway, Tab(browser, cli("page").out.strip()) as tab:
        page, view = tab.page, gateway.view
        for name in ("pump1", "pump2"):
            send(peer, gateway, name, FAULTY)
        card = opened(page, "pump1")
        assert "token" not in page.url + "".join(tab.requests[1:])

        def press(name, outcome):
            card.get_by_role("button", name=name, exact=True).press("Enter")
            expect(page.get_by_role("status")).to_have_text(outcome)

        card.get_by_label("Mute device for").select_option("8 hours")
        press("Mute device", "pump1 is muted for 8 hours.")
        left = view.devices()[0].muted_until - view.status().time
        assert left.total_seconds() == pytest.approx(8 * 3600, abs=60)
        expect(card.locator("summary")).to_be_focused()
        press("Unmute", "pump1 is unmuted.")
        assert view.devices()[0].muted_until is None
        press("Confirm", "The incident is confirmed.")
        assert "confirm" in [each.verdict for each in view.open_incidents()]
        press("Undo confirm", "The incident is no longer confirmed.")
        press("Dismiss", "The incident is dismissed.")
        expect(card.locator(".ending")).to_contain_text("A person dismissed it")

        card = opened(page, "pump2")
        page.once("dialog", lambda question: question.accept())
        press("Accept", "temperature of pump2 is accepted as it now is.")
        expect(card.locator(".ending")).to_contain_text("A person accepted it")
        assert not tab.complaints


def test_without_the_token_it_gives_commands_that_work(running, peer, browser, cli):
    name = "-it's $(pump) 1"
    with running(silent_after=False) as gateway, Tab(browser, gateway.http_url) as tab:
        send(peer, gateway, name, FAULTY)
        tab.page.locator("#open summary").first.click()
        for label in ("Mute device", "Unmute", "Confirm", "Undo confirm", "Accept"):
            command = tab.page.locator(f".offer:has(b:text-is('{label}.')) code").inner_text()
            assert cli(*shlex.split(command)[1:]).status == 0
        assert not tab.page.get_by_role("button").count()
        assert gateway.view.past_incidents()[0].cleared.reason == "accepted"


def test_only_a_request_that_bears_the_token_changes_anything(running, peer, cli):
    with running(silent_after=False) as gateway:
        send(peer, gateway, "pump1", FAULTY)
        token = cli("page").out.strip().partition("#token=")[2]
        bearer = {"Authorization": f"Bearer {token}"}
        assert (gateway.view.state_folder / "page-link").stat().st_mode & 0o77 == 0
        assert token not in fetch(gateway.http_url, **bearer)[1]
        assert fetch(f"{gateway.http_url}/act?{MUTE}", **bearer)[0] == 404
        assert post(gateway, f"{MUTE}&token={token}", Cookie=f"token={token}")[0] == 403
        assert post(gateway, MUTE, Authorization="Bearer é")[0] == 403
        assert post(gateway, MUTE, Host="elsewhere.example", **bearer)[0] == 403
        for form in ("action=reboot&subject=a", f"{MUTE}y", "action=dismiss&subject=fff", ""):
            assert post(gateway, form, **bearer)[0] == 400
        assert gateway.view.devices()[0].muted_until is None
        assert post(gateway, MUTE, **bearer)[0] == 200
        assert gateway.view.devices()[0].muted_until
    assert "no gateway is running" in cli("page").err
    with running(silent_after=False) as gateway:
        assert post(gateway, MUTE, **bearer)[0] == 403
        assert "so the page is read-only" in fetch(gateway.http_url, **bearer)[1]
    with running(http="off"):
        assert "has left no link" in cli("page").err


def test_another_sites_page_changes_nothing_in_a_tab_that_has_the_token(
    running, peer, browser, cli, tmp_path
):
    with running(silent_after=False) as gateway, Tab(browser, cli("page").out.strip()) as tab:
        send(peer, gateway, "pump1", FAULTY)
        expect(opened(tab.page, "pump1").get_by_role("button").first).to_be_visible()
        (other := tmp_path / "other.html").write_text(
            f'<form method="post" action="{gateway.http_url}/act">'
            '<input name="action" value="mute"><input name="subject" value="pump1">'
            '<button name="period" value="1d">Go</button></form>'
        )
        tab.page.goto(other.as_uri())
        tab.page.get_by_role("button").click()
        expect(tab.page.locator("body")).to_contain_text("this needs the link")
        assert gateway.view.devices()[0].muted_until is None


@settings(max_examples=30)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_a_name_is_one_printable_word_to_the_shell(name):
    word = shell_word(name)
    assert word.isprintable()
    assert subprocess.check_output(["bash", "-c", f"printf %s {word}"]) == name.encode()


def test_a_command_names_its_sensor_period_and_gateway():
    offer = Offer("mute", "pump 1", "", "", "flow", "1d")
    command = "edgead mute 'pump 1' --sensor flow --for 1d --state /var/lib/edgead"
    assert offer.command(Path("/var/lib/edgead")) == command
