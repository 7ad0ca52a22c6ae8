"""`edgead report`, read in a browser."""

import io
import json
import re
import unicodedata
from contextlib import closing
from dataclasses import replace
from itertools import combinations

import msgspec
import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

import edgead
from edgead.data.options import ReadOptions
from edgead.data.results import Cause, Result
from edgead.gateway.config import Config
from edgead.gateway.mqtt import BrokerOptions
from edgead.gateway.service import Gateway
from edgead.incidents.rules import Limit, Rules
from edgead.model.bundle import Bundle
from edgead_export import fit_records, fit_stream
from edgead_export.report import records, streams, timelines
from edgead_export.report.rates import Line, advice
from edgead_export.report.reasons import findings, reason
from edgead_export.report.series import HeldLog
from edgead_export.simulation import DAY, SCENARIOS, WEEK, simulate
from tests.support.browser import DESKTOP, PHONE, Tab
from tests.support.gateways import TOPIC, on_topic, plant_rows, send
from tests.support.plant import Plant
from tests.support.records import station, with_overloads

HOSTILE = "<script>alert(1)</script> $x^$ 温度"


@pytest.fixture
def report(cli, browser, tmp_path):
    """Make a report and open it on a phone. It must stand alone, fit, and show all its charts."""
    tabs = []

    def make(model, table, *flags, is_checked_by_axe=False):
        out, data = tmp_path / "report.html", [] if table is None else [tmp_path / "log.csv"]
        if data:
            table.to_csv(*data, index=False)
        outcome = cli("report", model, *data, "-o", out, *flags)
        assert outcome.status == 0, outcome.err
        tabs.append(tab := Tab(browser, out.as_uri(), PHONE))
        assert tab.requests == [out.as_uri()]
        assert not tab.complaints
        assert not tab.page.locator("script").count()
        assert tab.page.evaluate("() => [...document.images].every(image => image.naturalWidth)")
        for viewport in (DESKTOP, PHONE):
            tab.page.set_viewport_size(viewport)
            assert tab.fits()
            assert not (is_checked_by_axe and tab.barriers())
        return tab.page

    yield make
    for tab in tabs:
        tab.page.close()


@pytest.fixture(scope="module")
def faults():
    """The pump of docs/pages.md."""
    return simulate(WEEK, seed=1, scenarios=list(SCENARIOS))


def figure(page, title):
    return page.locator(f".figures dt:text-is('{title}') + dd").inner_text()


def measure(page, title):
    return page.locator(f".measures th:text-is('{title}') + td").first.inner_text()


def box(shape):
    return shape.evaluate("shape => shape.getBoundingClientRect().toJSON()")


def printed(page):
    """The text that lands on sheets of A4, without its spacing."""
    found = []

    def on_the_sheet(text, matrix, place, *_):
        if 0 <= matrix[0] * place[4] + matrix[4] < 595:
            found.extend(text.split())

    for sheet in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages:
        sheet.extract_text(visitor_text=on_the_sheet)
    return unicodedata.normalize("NFKC", "".join(found))


def renamed(group, name, **columns):
    inputs = tuple(
        msgspec.structs.replace(column, name=columns.get(column.name, column.name))
        for column in group.schema.columns
    )
    return replace(group, name=name, schema=msgspec.structs.replace(group.schema, columns=inputs))


def test_the_first_screen_ranks_each_fault_of_the_pump_by_its_own_sensor(
    report, stream_model, faults
):
    page = report(
        stream_model, pd.DataFrame(faults.table), "--label", "label", is_checked_by_axe=True
    )
    page.set_viewport_size(DESKTOP)
    lines = page.locator("#faults li", has_text="labelled")
    assert box(lines.last)["bottom"] < DESKTOP["height"]
    named = [text.split()[0] for text in lines.all_inner_texts()]
    assert set(named) == {fault.column for fault in faults.faults}
    assert len(named) <= 6  # a drift may raise a second incident on a closely related sensor
    severities = page.locator("#faults li .tag:first-child").all_inner_texts()
    assert severities == sorted(severities, key=["critical", "warning", "notice"].index)
    assert "lasted 2 min" in lines.filter(has_text="temperature").inner_text()
    for words in ("pressure was stuck", "current stopped reporting"):
        ending = page.locator("article.halves", has_text=words).locator(".ending")
        assert "It recovered" in ending.inner_text()
    assert page.locator("main > h2").last.inner_text() == "Inside the model"
    assert page.locator(".attention li").count() == int(figure(page, "Incidents"))
    assert page.get_by_alt_text("t-SNE").is_visible()


def test_a_card_draws_what_its_words_say(report, stream_model):
    log = pd.DataFrame(simulate(DAY, seed=1, scenarios=["zero"], column="temperature").readings)
    card = report(stream_model, log).locator("#incident-1")
    words = card.locator(".sensors tbody tr").first.inner_text()
    worst, low, high = map(float, re.findall(r"[\d.]+", words))
    panel = card.locator(".panel").first
    assert (panel.locator("p").inner_text(), worst) == ("temperature", 0)

    ticks = [(float(t.text_content()), box(t)) for t in panel.locator("text").all()]
    to_pixels = np.polyfit(*zip(*((v, b["y"] + b["height"] / 2) for v, b in ticks), strict=True), 1)
    dots, band, mark = (box(panel.locator(shape)) for shape in (".dots", ".band", ".mark"))
    assert dots["y"] + dots["height"] / 2 == pytest.approx(np.polyval(to_pixels, worst), abs=2)
    assert (dots["left"], dots["right"]) == pytest.approx((mark["left"], mark["right"]), abs=5)
    assert band["top"] - 2 <= np.polyval(to_pixels, high) < np.polyval(to_pixels, low)
    assert np.polyval(to_pixels, low) <= band["bottom"] + 2


def test_alerts_events_and_each_rate_are_those_of_a_backtest_and_of_evaluate(
    report, cli, stream_model, faults, tmp_path
):
    log = pd.DataFrame(faults.table)
    log.loc[faults.faults[1].rows, "label"], log.loc[500:510, "label"] = 0, 1
    page = report(stream_model, log, "--label", "label", "--false-alarms", "3/day")

    table = {}
    for line in page.locator(".rates tbody tr").all():
        rate = line.locator("b").inner_text()
        run = edgead.backtest(stream_model, log, label="label", false_alarms=rate)
        missed = sum(event.outcome != "caught" for event in run.events)
        table[rate] = counts = [len(run.raised), len(run.false_alerts), missed]
        assert list(map(int, line.locator("td").all_inner_texts())) == counts
    assert list(table) == ["3/day", "1/day", "1/week", "1/month", "1/year"]
    assert len({*map(tuple, table.values())}) > 1
    assert page.locator(".rates tr", has_text="present").locator("b").inner_text() == "3/day"
    best = min(table, key=lambda rate: table[rate][1] + 10 * table[rate][2])
    assert page.locator(".advice b").inner_text() == best

    run = edgead.backtest(stream_model, log, label="label", false_alarms="3/day")
    assert page.locator(".alerts .words").all_inner_texts() == [a.summary for a in run.raised]
    assert page.locator(".events .outcome").all_inner_texts() == [e.outcome for e in run.events]
    assert page.locator(".events .delay").all_text_contents() == [e.delay for e in run.events]
    flags = ("--label", "label", "--false-alarms", "3/day", "--json")
    measured = json.loads(cli("evaluate", stream_model, tmp_path / "log.csv", *flags).out)
    caught, false = measured["events_caught"], sum(measured["false_incidents"].values())
    assert (figure(page, "Labelled events caught"), caught) == (f"{caught} of 5", 4)
    assert table["3/day"] == [int(figure(page, "Incidents")), false, 5 - caught]
    assert (figure(page, "False alerts"), measure(page, "events caught")) == (str(false), "4")
    assert float(measure(page, "ROC AUC")) == pytest.approx(measured["roc_auc"], abs=1e-4)


@pytest.mark.parametrize(
    ("per_week", "best"), [((9, 7, 1), 1), ((30, 20, 6), 2), ((9, 9, 9), 1), ((np.nan,) * 3, 1)]
)
def test_without_labels_the_rate_stays_unless_it_floods(per_week, best):
    lines = [Line(str(n), n == 1, 99, each, 0, 0) for n, each in enumerate(per_week)]
    assert advice(lines, has_faults=False)[0] is lines[best]


def test_on_paper_and_a_phone_summaries_are_whole_and_numbers_over_their_incidents(
    report, stream_model
):
    log = pd.DataFrame(simulate(WEEK, seed=1).readings)
    for row, column in zip(range(8000, 9200, 200), list(log)[1:], strict=False):
        log.loc[row, column] += 200.0
    page = report(stream_model, log)
    summaries = page.locator(".alerts .words, article .lead").all_inner_texts()
    assert len(summaries) >= 12
    text = printed(page)
    assert all("".join(summary.split()) in text for summary in summaries)

    for media in ("screen", "print"):
        page.emulate_media(media=media)
        plot, numbers = box(page.locator(".timeline .plot")), page.locator(".numbers text").all()
        for number in numbers:
            when = page.locator(f"#incident-{number.text_content()} .when").inner_text()
            row = (pd.Timestamp(when[6:25]) - log.time[0]).total_seconds() / 60
            middle = box(number)["x"] + box(number)["width"] / 2
            assert middle == pytest.approx(plot["x"] + plot["width"] * row / len(log), abs=2)
        for first, second in combinations(map(box, numbers), 2):
            assert abs(first["x"] - second["x"]) > 15 or abs(first["y"] - second["y"]) > 12


def test_a_log_says_what_it_could_not_show(report, stream_model):
    log = pd.DataFrame(simulate(4 * DAY, seed=1).readings).assign(vibration=np.nan)
    page = report(stream_model, log.drop(range(DAY, DAY + 50 * 60)))
    words = page.locator("#blind-spots").inner_text()
    assert "50 h are missing, from 2026-01-05 23:59:00" in words
    assert "no reading of 'vibration'" in words
    assert figure(page, "Silences") == "1"


def test_real_faults_lead_those_of_devices_that_calibrate(report, tmp_path):
    fit_stream(simulate(3 * DAY, devices=2).readings, device="device", steps=100).save(
        model := tmp_path / "fleet.edgead"
    )
    log = pd.DataFrame(simulate(600, seed=1, devices=12).readings)
    minute = log.index // 12
    log.loc[(log.device == "pump2") & (minute >= 400) & (minute < 430), "pressure"] += 4
    log.loc[(log.device == "pump11") & (minute >= 100) & (minute < 110), "temperature"] = 1e4
    page = report(model, log, is_checked_by_axe=True)

    lines = page.locator("#faults li").all_inner_texts()
    assert lines[0].startswith("pump2: pressure was too high")
    assert any("pump11" in line and "while calibrating" in line for line in lines[1:])
    assert "10 devices that training did not see" in page.locator("#blind-spots").inner_text()
    names = page.locator(".devices tbody th").all_inner_texts()
    assert (names[0], len(names)) == ("pump2", 12)


def test_a_choice_of_time_device_or_incident_narrows_the_same_backtest(
    report, cli, stream_model, tmp_path
):
    log = pd.DataFrame(simulate(2 * DAY, seed=1, devices=2).readings)
    log.loc[[2000, 2001, 4000, 4001], "temperature"] = 401.0, 402.0, 403.0, 404.0

    def spikes(*flags):
        page = report(stream_model, log, "--device", "device", *flags)
        return re.findall(r"at worst (40\d),", "".join(page.locator(".lead").all_inner_texts()))

    ranked = spikes()
    assert sorted(ranked) == ["401", "402", "403", "404"]
    assert sorted(spikes("--only", "pump2")) == ["402", "404"]
    assert sorted(spikes("--since", "2026-01-06")) == ["403", "404"]
    assert spikes("--until", "2026-01-06T00:00", "--only", "pump1") == ["401"]
    assert spikes("--incident", "2") == ranked[1:2]
    for flags, said in (
        (["--only", "pump3"], "no device 'pump3'"),
        (["--since", "2030-01-01"], "no rows of that time"),
        (["--incident", "999"], "no incident 999"),
        (["--incident", "worst"], "give its number"),
        (["--state", tmp_path], "either DATA or"),
    ):
        outcome = cli("report", stream_model, tmp_path / "log.csv", "--device", "device", *flags)
        assert (outcome.status, said in outcome.err) == (2, True), outcome.err


def test_it_reads_a_gateways_history_and_finds_its_incident(
    report, stream_model, broker, peer, tmp_path
):
    rows = plant_rows(900, faults=[range(300, 305), range(700, 720)])
    config = Config.single(
        stream_model, BrokerOptions(broker=broker.url), TOPIC, state=tmp_path, http="off"
    )
    with Gateway(config).running() as gateway:
        for name in ("pump1", "pump2"):
            send(peer, gateway, name, rows)
        first = next(
            e.raised for e in gateway.view.past_incidents()[::-1] if e.raised.device == "pump2"
        )
    page = report(stream_model, None, "--state", tmp_path)
    assert (figure(page, "Rows"), figure(page, "Devices")) == ("1,800", "2")
    page = report(stream_model, None, "--state", tmp_path, "--incident", first.id[:8])
    (line,) = page.locator("#faults li").all_inner_texts()
    assert line.startswith("pump2: temperature was too high")
    assert "05:00:00, lasted 5 min" in line


RULES = """
[[alarm]]
column = "temperature"
above = 100
severity = "critical"
[[sensor]]
column = "flow"
direction = "falling"
"""


def test_alarms_and_directions_count_as_in_a_backtest(report, stream_model, tmp_path):
    log = pd.DataFrame(plant_rows(900, faults=[range(300, 305), range(897, 900)]))
    log.loc[600:605, "flow"] += 500
    (config := tmp_path / "edgead.toml").write_text(RULES)
    page = report(stream_model, log, "--config", config)
    raised = edgead.backtest(stream_model, log, config=config).raised
    assert [each.kind for each in raised].count("limit") == 2
    assert 600 in {a.row for a in edgead.backtest(stream_model, log).raised} - {
        a.row for a in raised
    }
    assert page.locator(".alerts .words").all_inner_texts() == [each.summary for each in raised]
    assert page.locator("#faults li", has=page.locator(".tag:text-is('limit')")).count() == 2
    assert page.locator(".rates tr", has_text="present").locator("td").first.inner_text() == str(
        len(raised)
    )


def test_a_history_is_judged_by_the_alarms_of_its_gateway(report, stream_model, tmp_path):
    options = {"alarms": [Limit(column="temperature", above=100)], "state": tmp_path, "http": "off"}
    config = Config.single(stream_model, BrokerOptions(broker="127.0.0.1"), TOPIC, **options)
    with closing(Plant(config)) as site:
        site.send(*on_topic("pump1", plant_rows(400, faults=[range(300, 305)])))
    page = report(stream_model, None, "--state", tmp_path)
    assert page.locator(".alerts .words", has_text="above its limit of 100").count() == 1


def test_its_scores_are_those_of_the_score_command(stream_model):
    log = pd.DataFrame(simulate(9000, seed=2, scenarios=SCENARIOS, devices=2).readings)
    held = HeldLog([edgead.load(stream_model)], log, ReadOptions(device="device"), None, Rules())
    scores = edgead.load(stream_model).score(log, device="device").scores
    series = held.series(held.score()).values()
    for each in series:
        assert (log.device[each.results.rows] == each.device).all()
        np.testing.assert_array_equal(each.results.scores, scores[each.results.rows])
    assert sum(len(each.rows) for each in series) == len(log)


def test_names_stay_text_in_each_group_of_a_model(report, stream_model, tmp_path):
    (group,) = Bundle.read(stream_model).groups
    names = {name: f"{name} 2" for name in group.schema.names} | {"temperature": HOSTILE}
    Bundle((renamed(group, "plain"), renamed(group, "<b>", **names))).save(tmp_path / "two.edgead")
    log = pd.DataFrame(simulate(600, seed=1, scenarios=["zero"], column="temperature").readings)
    both = pd.concat([log.assign(unit="pump"), log.rename(columns=names).assign(unit=HOSTILE)])
    page = report(tmp_path / "two.edgead", both, "--device", "unit")

    assert sorted(page.locator(".timeline h3").all_inner_texts()) == [HOSTILE, "pump"]
    incident = page.locator("article.halves", has_text=f"{HOSTILE} was").first
    assert incident.locator(".panel p").first.inner_text() == HOSTILE
    assert "group <b>" in page.inner_text("main")


def test_a_crowded_log_shows_the_strongest_and_counts_the_rest(report, stream_model, monkeypatch):
    monkeypatch.setattr(timelines, "TIMELINES", 2)
    monkeypatch.setattr(streams, "CLOSE_UPS", 3)
    monkeypatch.setattr(streams, "LISTED", 10)
    log = pd.DataFrame(simulate(300, seed=1, devices=30).readings)
    log.loc[log.time == log.time.unique()[200], "temperature"] += np.linspace(10, 15, 30)
    log.loc[(log.device == "pump17") & (log.time == log.time.max()), "temperature"] = 1e5
    page = report(stream_model, log, "--device", "device")

    incidents = int(figure(page, "Incidents"))
    assert incidents > 20
    assert "at worst 100000" in page.locator("#incident-1").inner_text()
    assert page.locator(".alerts tbody tr").count() == 10
    text = page.locator("main").inner_text()
    assert "The other 28 devices together" in text
    assert f"The 3 worst of {incidents}" in text
    assert f"Left out: {incidents - 10} milder" in text
    counts = page.locator(".timeline .line .note").all_inner_texts()
    assert sum(int(each.split()[0]) for each in counts) == incidents


def test_a_log_too_short_to_score_is_not_called_normal(report, stream_model):
    log = pd.DataFrame(simulate(1).readings).assign(label=0)
    assert "No row has a score" in report(stream_model, log, "--label", "label").inner_text("main")


def test_a_log_without_a_clock_and_with_absurd_readings_is_drawn_by_row(report, stream_model):
    log = pd.DataFrame(simulate(200, seed=1).readings).drop(columns="time")
    log.loc[[100, 101], "flow"] = 1e308, -1e308
    incident = report(stream_model, log).locator("article", has_text="Began row 100, ")
    assert incident.locator(".panel p").first.inner_text() == "flow"
    assert "By the device's rows" in incident.inner_text()


def test_records_show_guilty_cells_and_attention_beside_m(report, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "COLUMNS_MAPPED", 5)
    model = fit_records(station(1500, seed=0).rename(columns={"flow": HOSTILE}), steps=100)
    model.save(tmp_path / "station.edgead")
    table = station(300, seed=1).rename(columns={"flow": HOSTILE})
    table.loc[123, HOSTILE] = 999
    page = report(
        tmp_path / "station.edgead", table.assign(bad=table.index == 123), "--label", "bad"
    )

    assert figure(page, "Flagged") == str(edgead.load(model).score(table).anomalies.sum())
    line = page.locator(".records tr", has=page.get_by_role("link", name="123", exact=True))
    assert line.locator(".guilty:not(.minor)").all_inner_texts() == ["too high 999"]
    assert HOSTILE in page.locator(".records thead").first.text_content()
    attention, usual = page.locator("#row-123 .heat").all()
    assert attention.locator("td[class]").count() == usual.locator("td[class]").count() == 25
    unseen = usual.locator("tr", has=page.locator(".blamed", has_text="999")).locator("td")
    assert unseen.all_inner_texts().count("·") >= 3
    assert attention.inner_text().count("·") == 5  # a cell is predicted from the others alone
    assert page.locator(".measures th:text-is('recall') + td").inner_text() == "1"


def test_records_have_identifiers_misses_false_flags_and_reasons_that_print(report, tmp_path):
    def numbered(table):
        return table.assign(serial=[f"S{number:05}x" for number in range(len(table))])

    model = fit_records(numbered(with_overloads(station(1500, seed=0))), label="label", steps=100)
    model.save(tmp_path / "station.edgead")
    table = numbered(with_overloads(station(600, seed=1)))
    flagged = edgead.load(model).score(table).anomalies
    table.loc[[flagged.argmax(), flagged.argmin()], "label"] = False, True
    labels = table.label
    page = report(tmp_path / "station.edgead", table, "--label", "label", is_checked_by_axe=True)

    for verdict, rows in (
        ("caught", flagged & labels),
        ("false", flagged & ~labels),
        ("missed", labels & ~flagged),
    ):
        assert sorted(page.locator(f".{verdict} tbody th").all_inner_texts()) == [
            *table.serial[rows]
        ]
    reasons, text = page.locator(".records .words").all_inner_texts(), printed(page)
    assert len(reasons) == flagged.sum()
    assert all("".join(reason.split()) in text for reason in reasons)


def test_a_record_whose_values_are_each_in_range_says_which_are_high_and_low():
    causes = [Cause("torque", 95.5, [40, 99], 0.6), Cause("speed", 2.5, [0, 50], 0.4)]
    result = Result(0, None, None, 2.0, True, "ready", summary="torque is 95.5, expected 40 to 99")
    result.causes = causes
    found = findings(result, ["speed", "torque"], np.arange(100.0).repeat(2).reshape(-1, 2))
    assert reason(result, found) == (
        "Together these are rare: torque is 95.5, high (above 96% of normal rows); "
        "speed is 2.5, low (below 97% of normal rows)"
    )


def test_an_input_is_never_overwritten(cli, stream_model, tmp_path):
    log = simulate(50).write(tmp_path / "log.csv")
    before = log.read_bytes()
    outcome = cli("report", stream_model, log, "-o", log)
    assert (outcome.status, log.read_bytes()) == (2, before)
    assert "one of the inputs" in outcome.err


def test_bad_input_leaves_an_earlier_report(cli, stream_model, tmp_path):
    (log := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    (out := tmp_path / "report.html").write_text("earlier")
    outcome = cli("report", stream_model, log, "-o", out)
    assert (outcome.status, out.read_text()) == (2, "earlier")
