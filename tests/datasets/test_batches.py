"""Which files of an inbox are which night, and which of them replace each other."""

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.references.promotion import nights_to_promote
from eigenline.sources.files.batch_names import revises, sender_of
from tests.datasets.feeds import Feed, readings


def stores(seed, first=0):
    names = [f"store {number}" for number in range(first, first + 40)]
    return readings("2026-03-01", 40, seed=seed)[list("abcd")].assign(store=names)


@pytest.mark.parametrize(
    ("layout", "title"),
    [
        ("date={:%Y-%m-%d}/part-{}.csv", "date=2026-01-09"),
        ("year={0.year}/month={0.month}/day={0.day}/hour={1}/0.csv", "year=2026/month=1/day=9"),
        ("raw/{:%Y/%m/%d}/{}.csv", "raw/2026/01/09"),
        ("region={1}/dt={0:%Y%m%d}/0.csv", "dt=20260109"),
        ("{0:%Y}/sensors-{1}-{0:%Y%m%d}.csv", "2026/2026-01-09"),
    ],
)
def test_each_partition_is_a_batch_in_the_order_of_its_date(inbox, layout, title):
    days = pd.to_datetime(["2025-12-31", "2026-01-09", "2026-01-10", "2026-10-01"])
    for at, day in reversed(list(enumerate(days))):
        for part in range(2):
            inbox.put(layout.format(day, part), f"a,b\n{at},{part}\n")
    feed = Feed(inbox.folder)
    assert feed.sizes()[1] == (title, 2)
    assert [night.date for night in feed.store.ledger().nights] == [*days.strftime("%Y-%m-%d")]
    inbox.put(layout.format(days[1], 2), "a,b\n9,9\n")
    assert (feed.sizes(), feed.store.ledger().nights[-1].place) == ([(title, 3)], 2)


def test_exports_that_each_hold_all_before_them_count_once_and_a_day_sent_again_in_full_is_whole(inbox):
    rows = readings("2026-03-01", 60)
    for day in (1, 2, 3):
        inbox.put(f"2026-03-0{day}.csv", rows[: 20 * day])
    feed = Feed(inbox.folder)
    assert [own for _, own in feed.serials()] == [[*range(20)], [*range(20, 40)], [*range(40, 60)]]
    for size in (5, 20):
        inbox.put("2026-03-04.csv", readings("2026-03-04", 20, seed=4)[:size])
        assert feed.sizes() == [("2026-03-04.csv", size)]


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        ("stores_2026-03-02.csv", "abcd"),
        ("stores_2026-03-02_v2.csv", "abcd"),
        ("Stores 20260302 corrected.parquet", "abcd"),
        ("stores_2026-03-02 (1).csv", "abcd"),
        ("fix_2026-03-02.csv", "abcd"),
        ("from_finance_2026-03-02.csv", "a"),
    ],
)
@pytest.mark.parametrize("has_ids", [True, False])
def test_a_day_that_is_restated_under_any_name_replaces_its_night(inbox, name, changed, has_ids):
    days = [stores(day) if has_ids else stores(day).drop(columns="store") for day in (1, 2, 3)]
    for day, rows in enumerate(days, 1):
        inbox.put(f"stores_2026-03-0{day}.csv", rows)
    feed = Feed(inbox.folder)
    feed.take()
    days[1][list(changed)] += 0.25
    inbox.put(name, days[1])
    assert (feed.sizes(), feed.values()) == ([(name, 40)], sorted(pd.concat(days)["a"]))
    assert (feed.store.ledger().latest.date, feed.take()) == ("2026-03-03", [])


def test_a_few_corrected_rows_replace_only_themselves(inbox):
    inbox.put("stores_2026-03-02.csv", day := stores(1))
    feed = Feed(inbox.folder)
    feed.take()
    day.loc[10:34, "a"] = 77
    inbox.put("stores_2026-03-02_fix.csv", day[10:35])
    assert ([size for _, size in feed.sizes()], feed.values()) == ([40], sorted(day["a"]))


def test_a_file_that_holds_three_days_is_three_nights(inbox):
    rows = readings("2026-03-01", 6 * 48)
    for first, last in ((1, 1), (2, 2), (3, 5), (6, 6)):
        inbox.put(f"day_2026-03-0{last}.csv", rows[48 * (first - 1) : 48 * last])
    nights = Feed(inbox.folder, time="time").nightly()
    assert [(each["date"], each["rows"], each["status"]) for each in nights] == [
        (f"2026-03-0{day}", 48, "ok") for day in range(1, 7)
    ]


def test_a_day_in_pieces_with_one_date_for_all_rows_loses_none_to_look_alikes(inbox):
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 4, (600, 4)), columns=list("abcd"))
    feed = Feed(inbox.folder, time="time")
    for name, piece in (("one.csv", answers[:200]), ("two.csv", answers[200:400]), ("three.csv", answers[400:])):
        inbox.put(name, piece.assign(time="2026-03-01"))
        feed.take()
    assert feed.values() == sorted(answers["a"])


def test_a_cycle_of_names_corrects_nothing_and_a_name_that_comes_back_with_its_rows_does(inbox):
    feed, week = Feed(inbox.folder), ["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
    for seed, day in enumerate([*week, "mon"]):
        inbox.put(f"{day}.csv", stores(seed))
        feed.take()
    assert nights_to_promote(feed.store.ledger(), [], 99) == [*range(1, 9)] == list(feed.held)
    inbox.put("wed.csv", stores(2).assign(a=1.0))
    feed.take()
    assert nights_to_promote(feed.store.ledger(), [], 99) == [1, 2, 9, 4, 5, 6, 7, 8]


@pytest.mark.parametrize("settings", [{}, {"time": "time"}], ids=str)
def test_two_sites_are_two_series_and_ones_incident_is_its_own(inbox, settings):
    feed = Feed(inbox.folder, exclude=["serial"], **settings)
    for day in range(1, 13):
        for at, site in enumerate(["north", "south"][:: (-1) ** day]):
            rows = readings(f"2026-03-{day:02}", 48, seed=100 * day + at)
            inbox.put(f"{site}_2026-03-{day:02}.csv", rows.assign(c=1.5) if site == "north" and day > 9 else rows)
    nights = feed.nightly()
    assert [each["batch"] for each in nights if each["status"] == "alarm"] == ["north_2026-03-10.csv"]
    (incident,) = feed.store.ledger().incidents
    assert (incident.state, incident.what[:7], incident.columns) == ("open", "north: ", ["c"])
    assert feed.history().groupby("night").size().tolist() == [48] * 24


def test_an_old_night_that_is_sent_again_changes_only_that_night(inbox):
    rows = readings("2026-03-01", 10 * 48)
    rows.loc[8 * 48 :, "c"] = 1.5
    for day in range(10):
        inbox.put(f"{day}.csv", rows[48 * day : 48 * day + 48])
    feed = Feed(inbox.folder, time="time", exclude=["serial"])
    feed.nightly()
    before = feed.store.ledger()
    inbox.put("4.csv", rows[192:240].assign(a=rows["a"] + 0.01))
    (summary,) = feed.nightly()
    after = feed.store.ledger()
    assert (summary["status"], summary["replaces"], after.latest.number) == ("ok", 5, 10)
    assert (after.incidents, len(after.open_incidents)) == (before.incidents, 1)


@pytest.mark.parametrize(
    ("names", "follows"),
    [
        ("a b c d", "c"),
        ("a b c c", "b"),
        ("a b c b", "a"),
        ("export export export", "export"),
        ("2026-03-21 2026-03-23 2026-03-22", "2026-03-21"),
        ("s_20260321 s_20260323 s_20260322 s_20260324", "s_20260323"),
        ("2026-03-21 2026-03-22 2026-03-22 2026-03-23", "2026-03-22"),
        ("2026-03-21 2026-03-22 2026-03-22", "2026-03-21"),
        ("n_20260321 s_20260321 s_20260322 n_20260322", "n_20260321"),
    ],
)
def test_which_night_the_moves_are_since(inbox, names, follows):
    feed = Feed(inbox.folder)
    for at, name in enumerate(names := names.split()):
        inbox.put(f"{name}.csv", stores(names.index(name)).eval(f"a = a + {at}"))
        (summary,) = feed.nightly()
    assert summary["ranking"]["moves_since"] == f"{follows}.csv"


def test_bad_late_rows_are_rejected_and_forgotten_when_their_file_is_taken_away(inbox):
    rows = readings("2026-03-01", 96)
    inbox.put("all.csv", rows.drop([60, 61]))
    feed = Feed(inbox.folder, time="time")
    feed.nightly()
    bad = inbox.put("late.csv", rows[60:61].assign(a="oops"))
    (summary,) = feed.nightly()
    assert "late.csv, the row where time is '2026-03-02 06:00:00', column 'a': 'oops'" in summary["verdict"]
    bad.unlink()
    inbox.put("later.csv", rows[61:62])
    assert ([each["rows"] for each in feed.nightly()], feed.store.ledger().unfixed) == ([47], [])


@pytest.mark.parametrize(
    ("title", "sender"),
    [("North_2026-03-21_v2.csv", "north"), ("log.csv.2.gz", "log"), ("site2/2026/03/21", "site2"), ("a.b.csv", "a_b")],
)
def test_a_sender_is_a_name_without_what_changes_from_night_to_night(title, sender):
    assert sender_of(title) == sender


def test_a_word_that_every_name_has_revises_nothing():
    assert not revises("final_south_2026-03-02.csv", "final_north_2026-03-02.csv")
    assert not revises("south_2026-03-02_v2.csv", "north_2026-03-02.csv")
    assert not revises("corrosion_2026-03-02.csv", "2026-03-02.csv")
