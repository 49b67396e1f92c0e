"""The page for the morning, from ledgers that are written directly."""

import socket
import time
from datetime import datetime, timedelta
from pathlib import Path

import httpx
import pytest

from eigenline.datasets.overview import Timetable, standings
from eigenline.datasets.store import DataSetStore
from eigenline.formats.last_run import LastRun, write_last_run
from eigenline.formats.ledger import IncidentEntry, Ledger, NightEntry
from eigenline.runtime import home
from eigenline.schemas.dataset import DataSet
from tests.in_process import InProcessCli

MARKUP = "<img src=x onerror=\"document.title='run'\"></p>&amp;'" + "w" * 120
DAY = 86400


@pytest.fixture(autouse=True)
def own_home(flows, tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))


def data_set(name, statuses=("ok",), incident=None, days_ago=0, text="no row flagged", **settings):
    """``incident`` is its state, first night and last night."""
    store, end = DataSetStore(name), time.time() - days_ago * DAY
    home.folder("datasets")
    store.definition.write_text('inbox = "/inbox"\ntimezone = "UTC"\n')
    nights = [
        NightEntry(
            number=number,
            batch=f"{text}.csv" if text == MARKUP else f"{number}.csv",
            key=str(number),
            status=status,
            verdict=text,
            handled=end - (len(statuses) - number) * DAY,
            settings="",
            mlflow_run_id=f"m{number}",
            flow_run_id=f"p{number}",
            result=f"{number:04}" * (status != "rejected"),
        )
        for number, status in enumerate(statuses, 1)
    ]
    facts = dict(zip(("state", "night", "last_night"), incident or (), strict=False))
    incidents = [IncidentEntry(id=1, kind="stuck", columns=[text], since=text, what=text, **facts)] if incident else []
    store.write_ledger(Ledger(created=nights[0].handled if nights else end, nights=nights, incidents=incidents))
    if settings:
        store.define(DataSet(inbox="/inbox", **settings), replace=True)
    for night in nights[-2:]:
        (home.folder("results", name, night.result) / "report.html").write_text(f"<h1>{name} {night.number}</h1>")
    return store


def ran(store, state, message=""):
    write_last_run(LastRun(state=state, message=message, ended=time.time(), flow_run_id="last"), store.folder)
    return store


@pytest.fixture
def served():
    from eigenline.flows import overview

    listener = socket.create_server(("127.0.0.1", 0))
    server = overview.start(listener, dict, str)
    yield f"http://127.0.0.1:{listener.getsockname()[1]}", ("eigenline", home.password())
    server.should_exit = True


def test_the_state_of_a_data_set():
    withdrawn = data_set("withdrawn", ["ok", "rejected"])
    (ledger := withdrawn.ledger()).nights[1].withdrawn = True
    withdrawn.write_ledger(ledger)
    cases = [
        ("OK", withdrawn),
        ("OK", data_set("ended", ["ok", "alarm", "ok", "ok"], ("ended", 2, 4))),
        ("OK", data_set("accepted", ["ok", "alarm"], ("accepted", 2, 2))),
        ("Alarm", data_set("alarm", ["ok", "alarm"], ("open", 2, 2))),
        ("Still open", data_set("open", ["ok", "alarm", "ok"], ("open", 2, 3))),
        ("Rejected", data_set("unfixed", ["ok", "rejected", "ok"])),
        ("Failed", ran(data_set("killed"), "Crashed")),
        ("Overdue", data_set("nothing ran", days_ago=3)),
        ("Overdue", ran(data_set("nothing came", days_ago=3), "Overdue")),
        ("Waiting", data_set("new", [])),
        ("Paused", data_set("paused", days_ago=3, paused=True)),
    ]
    found = {each.name: each for each in standings(store for _, store in cases)}
    assert {name: each.state for name, each in found.items()} == {store.name: state for state, store in cases}
    assert [cell.mark for cell in found["ended"].strip] == ["ok", "alarm", "open", "ok"]
    assert found["nothing ran"].problems[0].sentence.startswith("No batch has been handled for")
    assert found["nothing came"].problems[0].sentence.startswith("No batch came for")


def test_the_next_run_is_that_of_the_schedule_in_prefect():
    store, soon = data_set("plant"), datetime.now().astimezone() + timedelta(days=3)
    utc = soon.utctimetuple()
    edited = Timetable(f"{utc.tm_min} {utc.tm_hour} {utc.tm_mday} * *", "UTC")
    assert standings([store], in_prefect={"plant": edited})[0].next_run == f"Next run {soon:%a %-d %b %H:%M}"
    assert standings([store], in_prefect={"plant": Timetable("", "UTC")})[0].next_run == "Scheduled in Prefect"


def test_only_a_nights_report_is_served_and_only_with_the_password(served, tmp_path):
    url, login = served
    store = data_set("my plant", ["ok"] * 4)
    (tmp_path / "report.html").write_text("not a result")
    (linked := Path(store.results(store.read()), "0003", "report.html")).unlink()
    linked.symlink_to(tmp_path / "report.html")
    (ledger := store.ledger()).nights[1].result = "../../.."
    store.write_ledger(ledger)
    report = httpx.get(f"{url}/reports/my plant/4", auth=login)
    assert (report.text, "sandbox" in report.headers["content-security-policy"]) == ("<h1>my plant 4</h1>", True)
    gone = [f"reports/my plant/{number}" for number in (0, 1, 2, 3, 5, "4/summary.json")]
    for path in [*gone, "reports/other/1", "reports/%2e%2e/1", "password"]:
        assert httpx.get(f"{url}/{path}", auth=login).status_code == 404, path
    for address in (url, f"{url}/reports/my plant/4"):
        assert httpx.get(address).status_code == 401
        assert httpx.get(address, auth=login, headers={"Host": "elsewhere.invalid"}).status_code == 403
        assert httpx.post(address, auth=login).status_code == 405


def test_none_and_then_fifty_data_sets_on_a_laptop_and_a_phone(served, browser, tmp_path):
    url, (user, password) = served

    def fill():
        long = ["ok"] * 399
        for number in range(44):
            data_set(f"a {number}", [*long, "ok"])
        data_set("u-overdue", [*long, "ok"], days_ago=3)
        data_set("v" * 63, [*long, "alarm"], ("open", 400, 400), text=MARKUP)
        data_set("w-rejected", [*long, "rejected"], text=MARKUP)
        ran(data_set("x-failed", [*long, "ok"]), "Failed", MARKUP)
        data_set("y-settings").definition.write_text(f"inbox = 3\n{MARKUP}")
        (data_set("z-ledger").folder / "ledger.json").write_text('{"format": 2, "nights": [')

    def script(page):
        page.goto(url)
        assert page.locator("h1").inner_text() == "There is no data set yet"
        fill()
        assert InProcessCli(home.home())("status", "--html", tmp_path / "page.html").returncode == 0
        for address, width in ((url, 1280), (url, 375), ((tmp_path / "page.html").as_uri(), 375)):
            page.set_viewport_size({"width": width, "height": 700})
            page.goto(address)
            assert page.title() == "6 of 50 data sets need attention · Eigenline"
            states = [state.strip() for state in page.locator("article .badge").all_inner_texts()]
            assert states == ["Damaged", "Damaged", "Failed", "Rejected", "Alarm", "Overdue", *["OK"] * 44]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("img, script").count() == 0
            alarm = page.locator("article").nth(4)
            assert alarm.locator(".verdict").inner_text() == MARKUP
            assert MARKUP in alarm.locator(".incident").inner_text()
            assert alarm.locator(".night").count() == 14
            assert "/runs/flow-run/p400" in alarm.get_by_role("link", name="Prefect run").get_attribute("href")
            alarm.get_by_role("link", name="Report").click()
            page.get_by_text(f"{'v' * 63} 400").wait_for()
            page.go_back()
            page.locator("article").last.locator(".night").nth(-2).click()
            page.get_by_text("a 9 399").wait_for()

    browser(script, http_credentials={"username": user, "password": password, "origin": url})
