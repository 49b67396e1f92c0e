"""From an alarm to its remedy: a data set's page, its buttons, and what a night's report leads with."""

import re
import socket
import sqlite3
from contextlib import closing

import httpx
import numpy as np
import pandas as pd
import pytest

from eigenline import analyze
from eigenline.datasets.nights.recovery import reconcile
from eigenline.datasets.overview import links, standings
from eigenline.oncall import actions
from eigenline.report.pages import overview
from eigenline.report.pages.sparklines import sparkline
from eigenline.runtime import home
from tests.datasets.feeds import Feed, Inbox, readings
from tests.support import factor_table

MARKUP = "<img src=x>&'\""
COLUMNS = ["a", "b", "c", MARKUP]


class Shops:
    """Forty shops, with a file a night whose name is long."""

    def __init__(self, folder, nights=9, **settings):
        self.inbox, self.day = Inbox(folder / "inbox"), 0
        self.feed = Feed(self.inbox.folder, "my shops", **settings)
        self.store = self.feed.store
        for _ in range(nights):
            self.deliver()
        self.feed.nightly()

    def deliver(self, change=lambda rows: rows):
        self.day += 1
        rows = readings("2026-03-01", 40, seed=self.day)[list("abcd")].set_axis(COLUMNS, axis=1)
        rows = rows.assign(shop=[f"Saint Helena and Ascension {number}" for number in range(40)])
        self.inbox.put(f"daily_shop_export_2026-03-{self.day:02}.csv", change(rows))

    def night(self, change=lambda rows: rows, **options):
        self.deliver(change)
        (summary,) = self.feed.nightly(**options)
        return summary


@pytest.fixture
def shops(flows, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))
    return Shops(tmp_path, to=f"sqlite:///{tmp_path}/scores.db")


@pytest.fixture
def served(shops):
    """The address, the login, and the data sets for which a run was started."""
    from eigenline.flows import overview

    listener, started = socket.create_server(("127.0.0.1", 0)), []
    server = overview.start(listener, dict, started.append)
    yield f"http://127.0.0.1:{listener.getsockname()[1]}", ("eigenline", home.password()), started
    server.should_exit = True


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.parametrize("width", [1280, 375])
def test_from_an_alarm_to_its_cause_and_a_quiet_night_after_accepting_it(shops, served, browser, width):
    url, (user, password), started = served
    assert shops.night(lambda rows: rows.assign(c=rows["c"] + 12), with_report=True)["alarm_columns"] == ["c"]

    def script(page):
        page.goto(url)
        page.get_by_role("link", name="See why, and what to do").click()
        case = page.locator("#incident-1")
        assert case.locator("h2").inner_text().startswith("Incident 1: c up")
        assert "c: typical value" in case.locator("figcaption").inner_text()
        band, dot = (case.locator(f"path.{name}").bounding_box() for name in ("band", "marked"))
        assert dot["y"] + dot["height"] < band["y"], "the night lies above what was expected"
        assert "takes what it found as normal" in case.inner_text()
        assert (fits(page), page.locator("img, script").count()) == (True, 0)
        case.get_by_role("button", name="Accept").click()
        assert page.get_by_role("status").inner_text().startswith("Accepted as normal: incident 1, c up")
        assert "Accepted." in page.locator("#closed").inner_text()
        page.get_by_role("link", name="Report").click()
        assert "incident 1 has been accepted" in page.locator(".verdict").first.inner_text()
        page.goto(url)
        assert page.locator("h1").inner_text() == "Nothing needs attention"
        assert "Accepted as normal: incident 1" in page.locator("article").inner_text()

        page.get_by_role("link", name="my shops").click()
        row = page.locator("#columns tr", has_text=MARKUP)
        assert row.locator("svg").count() == 2
        row.get_by_role("button", name="Mute").click()
        assert ("Muted" in row.inner_text(), shops.store.read().mute) == (True, [MARKUP])
        quiet = shops.night()
        assert (quiet["status"], quiet["muted"], quiet["accepted"][0]["id"]) == ("ok", [MARKUP], 1)
        row.get_by_role("button", name="Unmute").click()
        assert (page.get_by_role("status").inner_text(), shops.store.read().mute) == (f"Unmuted: {MARKUP}.", [])
        page.get_by_role("button", name="Run now").click()
        assert started == ["my shops"]

        page.get_by_label("shop", exact=True).fill("Saint Helena and Ascension 7")
        page.get_by_role("button", name="Show").click()
        last = shops.feed.history().query("shop == 'Saint Helena and Ascension 7'").iloc[-1]
        assert page.locator("#row figcaption").last.inner_text() == f"Rank. Latest:\xa0{last['rank']}"
        assert fits(page)

    login = {"username": user, "password": password, "origin": url}
    browser(script, http_credentials=login, viewport={"width": width, "height": 800})


def test_a_button_needs_the_password_and_the_pages_own_form(shops, served):
    url, login, _ = served
    address = f"{url}/datasets/my shops"
    page = httpx.get(address, auth=login).text
    form = {name: re.search(f'name="{name}" value="(.*?)"', page)[1] for name in ("token", "nights")}
    assert "the latest normal nights: 3, 4, 5, 6, 7, 8 and 9." in page
    refused = [
        httpx.post(f"{address}/promote", data=form),
        httpx.post(f"{address}/promote", data=form, auth=login, headers={"Origin": "http://elsewhere.invalid"}),
        httpx.post(f"{address}/promote", data=form | {"token": "guess"}, auth=login),
        httpx.get(f"{address}/promote", params=form, auth=login),
        httpx.get(f"{url}/datasets/other", auth=login),
    ]
    assert [response.status_code for response in refused] == [401, 403, 403, 405, 404]

    def press(action, **fields):
        return httpx.post(
            f"{address}/{action}", data=form | fields, auth=login, follow_redirects=True, timeout=120
        ).text

    assert "Nothing was changed. &#39;my shops&#39; has no open incident 4" in press("accept", incident=4)
    with shops.store.lock():
        assert "A run of this data set is at work" in press("promote")
    assert shops.store.ledger().reference == 1
    assert "is now version 2: nights 3, 4, 5, 6, 7, 8 and 9, 280 rows" in press("promote")


def test_while_a_feature_is_broken_everything_says_that_scores_are_affected(shops, browser, tmp_path, webhook):
    def in_grams(rows):
        return rows * [1000, 1000, 1000, 1, 1]

    shops.night(in_grams)
    second = shops.night(in_grams, with_report=True)
    assert (second["status"], second["broken_features"]) == ("ok", ["a", "b", "c"])
    assert second["incidents"][0]["command"] == "eigenline ack 'my shops' 1"
    with closing(sqlite3.connect(tmp_path / "scores.db")) as connection:
        said = connection.execute("SELECT DISTINCT night, broken_features FROM eigenline_scores WHERE night > 8")
        assert sorted(said) == [(9, None), (10, "a, b, c"), (11, "a, b, c")]
    assert "for that: eigenline ack &#39;my shops&#39; 1" in overview.render(standings([shops.store]), links())

    shops.store.edit("notify", webhook[0])
    reconcile(shops.store, shops.store.read())
    assert webhook[1][0]["text"].endswith("accept it. The command for that: eigenline ack 'my shops' 1")

    def script(page):
        page.goto((home.home() / "results" / "my shops" / "11" / "report.html").as_uri())
        page.wait_for_selector("body[data-drawn]")
        opening = page.locator(".answer").inner_text()
        assert opening.startswith("Broken data. a, b and c are broken, so these scores and ranks are affected.")
        assert "send those days again" in opening and "eigenline ack 'my shops' 1" in opening
        assert "ranks are affected" in page.locator("section", has=page.locator("#ranking")).inner_text()
        charts = page.locator("[data-chart^=blamed_nights]")
        assert charts.count() == 3
        assert "2026-03-11" in charts.first.locator("text").all_text_contents()
        heights = page.evaluate(
            "[...document.querySelectorAll('#ranking tbody tr:first-child td')].slice(2, 4).map(cell => {"
            "const range = document.createRange(); range.selectNodeContents(cell);"
            "return range.getClientRects().length})"
        )
        assert (fits(page), heights) == (True, [1, 1]), "no number is broken over two lines"

    browser(script, viewport={"width": 375, "height": 800})
    actions.ack(shops.store)
    assert shops.night(in_grams)["broken_features"] == []


def test_a_report_opens_in_plain_words_and_ranks_no_dates():
    table = factor_table(120, 6)
    summary = analyze(table).summary
    share = np.linalg.eigvalsh(table.corr())[-2:].sum() / 6
    assert summary["opening"] == [
        f"2 patterns explain {share:.0%} of the variation in these 6 columns.",
        "They are called PC1 and PC2, and 4 weaker ones are left out.",
    ]
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(120, 6))).add_prefix("x")
    assert analyze(noise).summary["opening"][0] == "These columns share no pattern beyond what chance would give."
    assert analyze(table, target="x0").summary["opening"][0] == "x0 can be predicted."
    days, names = pd.date_range("2026-01-01", periods=120).astype(str), [f"shop {n}" for n in range(120)]
    results = [
        analyze(table),
        analyze(table.assign(day=days), time="day", higher_is_better="x0"),
        analyze(table.assign(day=days), id="day"),
        analyze(table.assign(customer=names[:30] * 4), id="customer"),
        analyze(table.assign(shop=names)),
    ]
    assert ['id="ranking"' in result.report for result in results] == [False, False, False, False, True]


def test_a_small_chart_breaks_at_a_gap_and_keeps_the_usual_nights_off_its_edge():
    assert sparkline(np.array([1.0, 2, np.nan, 3])).line == "M0 99L0 99 1 50M3 0L3 0"
    drawn = sparkline(np.array([1.0, 10, 1000]))
    assert (drawn.is_logarithmic, drawn.line) == (True, "M0 99L0 99 1 66 2 0")
    assert sparkline(np.array([np.nan])) is None
