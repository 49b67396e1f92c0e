"""Deliveries that look like a correction and are none, and corrections that do not look like one."""

import numpy as np
import pandas as pd
import pytest

from eigenline.errors import SetupError
from tests.datasets.feeds import Feed, execute, readings
from tests.datasets.test_batches import stores


def after_each(inbox, files, **settings):
    """The data set, run after each of the files has come."""
    feed = Feed(inbox.folder, **settings)
    for name, rows in files:
        inbox.put(name, rows)
        feed.take()
    return feed


def values_of(*tables):
    return sorted(pd.concat(tables)["a"])


@pytest.mark.parametrize("names", [("reactor_R1", "reactor_R2"), ("shop1", "shop2"), ("north", "south")])
@pytest.mark.parametrize("settings", [{}, {"time": "time"}], ids=str)
def test_two_senders_that_share_all_but_one_column_are_two(inbox, names, settings):
    catalogue = stores(0).assign(time="2026-03-01")
    shops = [catalogue.assign(a=stores(seed)["a"]) for seed in (1, 2)]
    feed = after_each(inbox, zip([f"{name}_2026-03-01.csv" for name in names], shops, strict=True), **settings)
    assert (feed.values(), len(feed.held)) == (values_of(*shops), 2)
    assert "is taken for another sender" in feed.notes[0]


@pytest.mark.parametrize("layout", ["date=2026-03-01/part-{}.csv", "region={}/date=2026-03-01/part.csv"])
def test_a_partition_keeps_the_part_that_was_archived_before_the_next_came(inbox, layout):
    parts = [stores(seed).drop(columns="store") for seed in (0, 1)]
    feed = after_each(inbox, [(layout.format(0), parts[0])])
    (inbox.folder / layout.format(0)).unlink()
    inbox.put(layout.format(1), parts[1])
    assert (len(feed.take()), feed.values()) == (1, values_of(*parts))


def test_orders_of_one_date_lose_none_when_their_log_is_rotated_at_noon(inbox):
    customers = np.random.default_rng(0).integers(2000, size=400)
    orders = readings("2026-03-01", 400).drop(columns="serial").assign(time="2026-03-01", customer=customers)
    orders["customer"] = "customer " + orders["customer"].astype(str)
    feed = after_each(inbox, [("log.csv", orders[:200]), ("log.csv", orders[200:])], since="time")
    assert feed.values() == values_of(orders)


def test_a_site_that_joins_later_takes_no_other_sites_series(inbox):
    north, south = readings("2026-03-01", 144), readings("2026-03-02", 96, seed=1)
    feed = after_each(inbox, [("north.csv", north[:48])], since="time")
    inbox.put("south.csv", south), inbox.put("north.csv", north)
    assert [title for title, _ in feed.take()] == [
        f"{site} 2026-03-0{day}" for day in (2, 3) for site in ("north", "south")
    ]
    assert feed.values() == values_of(north, south)


def test_a_new_version_may_have_fewer_rows_and_other_times_and_be_the_older_file(inbox):
    first = readings("2026-03-01", 48)
    second = first[:35].assign(time=first["time"] + pd.Timedelta(minutes=7), a=first["a"] + 1)
    inbox.put("day_2026-03-01_v2.csv", second), inbox.put("day_2026-03-01.csv", first)
    feed = Feed(inbox.folder, time="time")
    assert (feed.sizes(), feed.values()) == ([("day_2026-03-01_v2.csv", 35)], values_of(second))


@pytest.mark.parametrize(("name", "nights"), [("monday_v2.csv", 1), ("monday (1).csv", 2)])
def test_without_a_date_only_a_version_corrects_the_only_night(inbox, name, nights):
    assert len(after_each(inbox, [("monday.csv", stores(0)), (name, stores(0).assign(a=1.0))]).held) == nights


def test_rows_that_overlap_in_two_formats_count_once(inbox):
    rows = readings("2026-03-01", 144).drop(columns="serial")
    rows["time"] = rows["time"].dt.floor("D")
    feed = after_each(inbox, [("one.csv", rows[:80]), ("two.parquet", rows[60:].reset_index(drop=True))], time="time")
    assert feed.values() == values_of(rows)


def test_a_row_with_no_time_in_a_log_of_one_day_holds_up_no_other(inbox):
    rows = readings("2026-03-01", 48)
    rows.loc[5, "time"] = pd.NaT
    feed = Feed(inbox.put("log.csv", rows), since="time")
    assert ([each["rows"] for each in feed.nightly()], feed.notes[0][-6:]) == ([47], "1 row.")


def test_late_rows_of_a_snapshot_that_is_no_longer_kept_are_scored(inbox, monkeypatch):
    monkeypatch.setattr("eigenline.datasets.arrivals.pending._HELD_BYTES", 0)
    days = [stores(day).assign(time=f"2026-03-0{day}") for day in (1, 2)]
    feed = after_each(inbox, [("one.csv", days[0][:30]), ("two.csv", days[1])], time="time")
    (inbox.folder / "one.csv").unlink()
    inbox.put("late.csv", days[0][25:])
    assert ([size for _, size in feed.sizes()], feed.values()) == ([10], values_of(*days))


def test_a_log_from_before_its_serial_restarted_may_be_packed(inbox):
    before, after = readings("2026-03-01", 70, seed=1), readings("2026-03-05", 50, seed=2)
    feed = after_each(inbox, [("log.csv", before), ("log.csv", after)], since="serial")
    inbox.put("log.csv.1", before.to_csv(index=False, lineterminator="\r\n"))
    assert (feed.take(), feed.values()) == ([], values_of(before, after))


@pytest.mark.parametrize(
    "edit", ["a = a * 2, b = b * 1000, c = c - 273", "a = 0 WHERE a IS NULL", "b = c, c = b WHERE serial = 3"]
)
def test_an_edit_under_serial_numbers_is_no_restart(own_home, tmp_path, edit):
    rows = readings("2026-03-01", 120)
    path = execute(tmp_path / "plant.db", append=rows.assign(a=rows["a"].mask(rows.index < 9)))
    feed = Feed(path, table="readings", since="serial")
    feed.take()
    execute(path, f"UPDATE readings SET {edit}")
    assert (feed.sizes(), len(feed.held)) == ([("0 to 119", 120)], 1)


def test_a_restart_below_after_is_named(own_home, tmp_path):
    path = execute(tmp_path / "plant.db", append=readings("2026-03-01", 48, first=5000))
    feed = Feed(path, table="readings", since="serial", after="4999")
    feed.take()
    execute(path, "DELETE FROM readings", append=readings("2026-03-02", 48))
    with pytest.raises(SetupError, match="If 'serial' has restarted, remove `after`"):
        feed.take()


@pytest.mark.parametrize("settings", [{}, {"id": "serial"}], ids=str)
def test_a_purged_table_whose_edited_rows_get_a_new_time_of_change(own_home, tmp_path, monkeypatch, settings):
    monkeypatch.setattr("eigenline.datasets.arrivals.table.BLOCK_CELLS", 7 * 30)
    rows = readings("2026-03-01", 96).assign(updated_at=lambda own: own["time"])
    path = execute(tmp_path / "plant.db", append=rows)
    feed = Feed(path, table="readings", since="updated_at", time="time", **settings)
    feed.take()
    execute(path, "UPDATE readings SET a = a + 1, updated_at = '2026-03-09 00:00:00' WHERE serial < 30")
    rows.loc[:29, "a"] += 1
    assert (len(feed.take()), feed.values()) == (1, pytest.approx(values_of(rows)))


@pytest.mark.parametrize("grown", ["log.csv", "log.csv.1"])
def test_a_correction_stands_when_the_log_grows_with_the_old_row_still_in_it(inbox, grown):
    rows = readings("2026-03-01", 48)
    fixed, edited = rows[5:11].assign(a=rows.a[5:11] + 50), rows.assign(a=rows.a.mask(rows.index == 5, 77))
    files = [("log.csv", rows[:30]), ("log_fix.csv", fixed), (grown, rows[:40])]
    feed = after_each(inbox, files, since="time")
    assert feed.values() == values_of(rows[:5], fixed, rows[11:40])
    inbox.put(grown, edited)
    feed.take()
    assert feed.values() == values_of(edited[:6], fixed[1:], rows[11:])
    inbox.put(grown, pd.concat([edited, late := readings("2026-03-01 23:45", 1, first=48)]))
    feed.take()
    assert feed.values() == values_of(edited[:6], fixed[1:], rows[11:], late)
