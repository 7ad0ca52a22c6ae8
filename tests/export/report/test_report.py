"""`edgead report`, read in a browser."""

import base64
import json
import re
from dataclasses import replace
from xml.etree import ElementTree

import msgspec
import numpy as np
import pandas as pd
import pytest

import edgead
from edgead.model.bundle import Bundle
from edgead_export import fit_records
from edgead_export.report import records, streams, timelines
from edgead_export.simulation import DAY, simulate
from tests.support.browser import PHONE, Tab
from tests.support.records import station

HOSTILE = "<script>alert(1)</script> $x^$ 温度"


@pytest.fixture
def report(cli, browser, tmp_path):
    """Make a report and open it on a phone. It must stand alone, fit, and show all its charts."""
    tabs = []

    def make(model, table, *flags):
        table.to_csv(tmp_path / "log.csv", index=False)
        out = tmp_path / "report.html"
        outcome = cli("report", model, tmp_path / "log.csv", "-o", out, *flags)
        assert outcome.status == 0, outcome.err
        tabs.append(tab := Tab(browser, out.as_uri(), PHONE))
        assert tab.requests == [out.as_uri()]
        assert not tab.complaints
        assert not tab.page.locator("script").count()
        assert tab.page.evaluate("() => [...document.images].every(image => image.naturalWidth)")
        assert tab.fits()
        return tab.page

    yield make
    for tab in tabs:
        tab.page.close()


def chart(image):
    return ElementTree.fromstring(base64.b64decode(image.get_attribute("src").partition(",")[2]))


def words(image):
    return [text.text for text in chart(image).iterfind(".//{*}text")]


def figure(page, title):
    return page.locator(f".figures dt:text-is('{title}') + dd").inner_text()


def renamed(group, name, **columns):
    inputs = tuple(
        msgspec.structs.replace(column, name=columns.get(column.name, column.name))
        for column in group.schema.columns
    )
    return replace(group, name=name, schema=msgspec.structs.replace(group.schema, columns=inputs))


def test_a_labelled_log_shows_its_incidents_alerts_and_measures(
    report, cli, stream_model, tmp_path
):
    log = pd.DataFrame(simulate(DAY, seed=1, scenarios=["zero"], column="flow").table)
    page = report(stream_model, log, "--label", "label")

    alerts = edgead.backtest(stream_model, log).raised
    assert page.locator(".alerts td.words").all_inner_texts() == [a.summary for a in alerts]
    assert figure(page, "Incidents") == str(len(alerts))
    incident = page.locator("article.anomaly", has_text="flow is 0, expected").first
    assert "flow=0" in incident.locator(".pairs").inner_text()
    assert {"flow", "moments attended to"} <= {*words(incident.locator("img"))}
    assert str(len(alerts)) in page.locator(".rates td.number").all_inner_texts()
    assert "labelled" in words(page.get_by_alt_text("t-SNE"))

    measured = cli("evaluate", stream_model, tmp_path / "log.csv", "--label", "label", "--json")
    shown = page.locator(".measures th:text-is('ROC AUC') + td").inner_text()
    assert float(shown) == pytest.approx(json.loads(measured.out)["roc_auc"], abs=1e-4)


def test_names_stay_text_in_each_group_of_a_model(report, stream_model, tmp_path):
    (group,) = Bundle.read(stream_model).groups
    names = {name: f"{name} 2" for name in group.schema.names} | {"temperature": HOSTILE}
    Bundle((renamed(group, "plain"), renamed(group, "<b>", **names))).save(tmp_path / "two.edgead")
    log = pd.DataFrame(simulate(600, seed=1, scenarios=["zero"], column="temperature").readings)
    both = pd.concat([log.assign(unit="pump"), log.rename(columns=names).assign(unit=HOSTILE)])
    page = report(tmp_path / "two.edgead", both, "--device", "unit")

    assert sorted(page.locator(".timeline h3").all_inner_texts()) == [HOSTILE, "pump"]
    incident = page.locator("article.anomaly", has_text=f"{HOSTILE} is 0").first
    assert HOSTILE in words(incident.locator("img"))
    assert not page.locator("b").count()


def test_a_crowded_log_shows_the_strongest_and_counts_the_rest(report, stream_model, monkeypatch):
    monkeypatch.setattr(timelines, "TIMELINES", 2)
    monkeypatch.setattr(streams, "CLOSE_UPS", 3)
    monkeypatch.setattr(streams, "ALERTS_LISTED", 10)
    log = pd.DataFrame(simulate(300, seed=1, devices=30).readings)
    log.loc[log.time == log.time.unique()[200], "temperature"] += np.linspace(10, 15, 30)
    log.loc[(log.device == "pump17") & (log.time == log.time.max()), "temperature"] = 1e5
    page = report(stream_model, log, "--device", "device")

    incidents = int(figure(page, "Incidents"))
    assert incidents > 20
    assert "temperature is 100000" in page.locator("article.anomaly").last.inner_text()
    assert page.locator(".alerts tbody tr").count() == 10
    text = page.locator("main").inner_text()
    assert "The other 28 devices together" in text
    assert f"({incidents - 3} left out here)" in text
    assert f"({incidents - 10} left out)" in text
    assert sum(map(int, re.findall(r"(\d+) incidents?, highest", text))) == incidents


def test_a_log_too_short_to_score_is_not_called_normal(report, stream_model):
    log = pd.DataFrame(simulate(1).readings).assign(label=0)
    assert "No row has a score" in report(stream_model, log, "--label", "label").inner_text("main")


def test_a_log_without_a_clock_and_with_absurd_readings_is_drawn_by_row(report, stream_model):
    log = pd.DataFrame(simulate(200, seed=1).readings).drop(columns="time")
    log.loc[[100, 101], "flow"] = 1e308, -1e308
    incident = report(stream_model, log).locator("article.anomaly", has_text="Raised at row 100")
    assert {"flow", "row"} <= {*words(incident.locator("img"))}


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
    assert line.locator(".guilty:not(.minor)").all_inner_texts() == ["999"]
    assert HOSTILE in page.locator(".records thead").inner_text()
    attention, usual = page.locator("#row-123 .heat").all()
    assert attention.locator("td[class]").count() == usual.locator("td[class]").count() == 25
    unseen = usual.locator("tr", has=page.locator(".blamed", has_text="999")).locator("td")
    assert unseen.all_inner_texts().count("·") >= 3
    assert "·" not in attention.inner_text()
    assert page.locator(".measures th:text-is('recall') + td").inner_text() == "1"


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
