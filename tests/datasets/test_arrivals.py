"""Which rows become which night, from a table or a log that gains them."""

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.arrivals.pending import ask_again
from eigenline.errors import InputError
from tests.datasets.feeds import Feed, execute, readings
from tests.support import drop

pytestmark = pytest.mark.usefixtures("own_home")


class Table:
    """A table of one kind, whose content is replaced whole."""

    def __init__(self, request, path):
        self.kind, self.path = request.param, path
        self.server = request.getfixturevalue("postgres") if self.kind == "postgresql" else None

    def hold(self, rows):
        """What `add` needs."""
        if self.kind == "sqlite":
            execute(self.path, "DROP TABLE IF EXISTS readings", append=rows)
            return {"inbox": f"sqlite:///{self.path}", "table": "readings"}
        if self.server:
            self.server.put("readings", rows)
            return {"inbox": self.server.url, "table": "readings"}
        return {"inbox": drop(rows if self.kind == "csv" else rows.to_parquet(index=False), self.path)}


@pytest.fixture(params=["csv", "parquet", "sqlite", "postgresql"])
def table(request, tmp_path, monkeypatch):
    monkeypatch.setattr("eigenline.datasets.arrivals.table.BLOCK_CELLS", 6 * 70)
    return Table(request, tmp_path / f"log.{request.param}")


def days(*numbers):
    return [(f"2026-03-{day:02}", [*range(48 * (day - 1), 48 * day)]) for day in numbers]


def test_a_backlog_is_cut_by_day_and_late_rows_go_to_their_own_night(table):
    rows = readings("2026-03-01", 6 * 48)
    first = rows[:240].drop([5, 47, 48, *range(96, 144)]).sample(frac=1, random_state=0)
    feed = Feed(**table.hold(first), time="time")
    assert feed.sizes() == [("2026-03-01", 46), ("2026-03-02", 47), ("2026-03-04", 48), ("2026-03-05", 48)]
    assert (feed.take(), feed.store.describe(1)["watermark"]) == ([], "2026-03-05 23:30:00")
    table.hold(pd.concat([rows, rows[:1].assign(time=pd.NaT).astype(rows.dtypes)]))
    assert feed.serials() == days(1, 2, 3, 6)
    assert [night.place for night in feed.store.ledger().nights[4:]] == [1, 2, 7, 8]
    assert "Night 1 (2026-03-01) was run again, whole: 2 rows came late." in feed.notes
    assert (feed.take(), feed.notes) == ([], ["In no night until 'time' has a value: 1 row."])


@pytest.mark.parametrize("cursors", [{"since": "time"}, {"since": "serial", "time": "time"}], ids=str)
def test_a_night_whose_rows_are_edited_or_deleted_runs_again_and_one_that_is_purged_stays(table, cursors):
    rows = readings("2026-03-01", 5 * 48)
    feed = Feed(**table.hold(rows[:192]), **cursors)
    assert feed.serials() == days(1, 2, 3, 4)
    rows.loc[48:95, list("abcd")] += 5
    table.hold(rows.drop(150)[30:])
    assert feed.sizes() == [("2026-03-02", 48), ("2026-03-04", 47), ("2026-03-05", 48)]
    assert feed.values() == sorted(rows.drop(150)["a"])
    assert [note.partition(": ")[2] for note in feed.notes] == [
        "48 rows changed.",
        "1 row left or moved to another time.",
    ]
    table.hold(rows := pd.concat([rows.drop(150)[100:], readings("2026-03-01 01:10", 1, first=999)]))
    assert feed.sizes() == [("2026-03-01", 49)], "a late row joins the rows that are no longer in the table"


def test_a_row_that_moves_to_another_day_is_in_one_night_and_that_is_said(table):
    rows = readings("2026-03-01", 3 * 48)
    feed = Feed(**table.hold(rows[:96]), since="time", id="serial")
    feed.take()
    rows.loc[20, "time"] = pd.Timestamp("2026-03-03 12:10")
    table.hold(rows)
    assert feed.sizes() == [("2026-03-01", 47), ("2026-03-03", 49)]
    assert feed.notes == ["Night 1 (2026-03-01) was run again, whole: 1 row left or moved to another time."]


def test_a_day_whose_rows_all_move_away_keeps_them_and_that_is_said(tmp_path):
    path = execute(tmp_path / "plant.db", append=readings("2026-03-01", 96))
    feed = Feed(path, table="readings", since="time")
    feed.take()
    execute(path, "UPDATE readings SET time = replace(time, '03-02', '03-03')")
    assert feed.sizes() == [("2026-03-03", 48)]
    assert feed.notes == ["48 rows of 2026-03-02 left the table or moved to another time. That night keeps them."]


@pytest.mark.parametrize(("start", "rows"), [(1, 96), (1, 144), (1, 200), (-500, 96)])
def test_a_serial_number_that_restarts_loses_no_row(table, start, rows):
    before, after = readings("2026-03-01", 144, first=1), readings("2026-03-04", rows + 600, first=start, seed=7)
    feed = Feed(**table.hold(before), since="serial")
    assert feed.sizes() == [("1 to 144", 144)]
    for size in (rows, rows + 600):
        table.hold(after[:size])
        assert len(feed.take()) == 1
        assert feed.values() == sorted([*before["a"], *after["a"][:size]])


def test_serial_numbers_beyond_a_floats_reach_are_exact(table):
    rows = readings("2026-03-01", 60, first=2**53 + 1)
    feed = Feed(**table.hold(rows[:31]), since="serial", after=str(2**53 + 1))
    assert feed.serials() == [(f"{2**53 + 2} to {2**53 + 31}", [*rows["serial"][1:31]])]
    table.hold(rows[:32])
    assert feed.serials() == [(f"{2**53 + 32} to {2**53 + 32}", [2**53 + 32])]


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_unix_times_are_cut_by_day(table, unit):
    rows = readings("2026-03-01", 4 * 48)
    rows["time"] = rows["time"].astype(f"datetime64[{unit}]").astype("int64")
    assert Feed(**table.hold(rows), time="time").serials() == days(1, 2, 3, 4)
    assert Feed(**table.hold(rows), name="later", since="time", after="2026-03-01 23:59").serials() == days(2, 3, 4)


@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%b %d, %Y %H:%M", "%Y%m%d%H%M"])
def test_times_that_a_database_sorts_in_another_way(table, form):
    rows = readings("2026-02-27", 5 * 48)
    rows["time"] = rows["time"].dt.strftime(form)
    feed = Feed(**table.hold(rows[:96]), since="time")
    assert feed.sizes() == [("2026-02-27", 48), ("2026-02-28", 48)]
    table.hold(rows)
    assert feed.sizes() == [("2026-03-01", 48), ("2026-03-02", 48), ("2026-03-03", 48)]


def test_what_a_table_has_gained_is_a_night_without_since_too(table):
    rows = readings("2026-03-01", 90)
    feed = Feed(**table.hold(rows[:30]))
    assert len(feed.take()) == 1
    for start, first in ((0, 30), (0, 50), (40, 70)):
        table.hold(rows[start : first + 20])
        assert [own for _, own in feed.serials()] == [[*range(first, first + 20)]]
        assert f"Its first {first - start} rows had been handled" in feed.notes[0]
        assert feed.take() == []


def test_an_old_edit_is_found_in_its_turn_and_unchanged_blocks_are_not_read(tmp_path, monkeypatch):
    from eigenline.datasets.arrivals import table

    for name, value in {"BLOCK_CELLS": 6 * 48, "RECENT_BLOCKS": 2, "BLOCKS_IN_TURN": 3}.items():
        monkeypatch.setattr(table, name, value)
    path = execute(tmp_path / "plant.db", append=readings("2026-03-01", 14 * 48).assign(site="north"))
    feed, read, fetched = Feed(path, table="readings", since="time"), table.DatabaseTable.read, []
    assert len(feed.take()) == 14
    monkeypatch.setattr(table.DatabaseTable, "read", lambda self, source: fetched.append(source) or read(self, source))
    assert (feed.take(), fetched) == ([], [])
    execute(path, "UPDATE readings SET site = 'south' WHERE serial IN (100, 660)")
    found = [[title for title, _ in feed.take()] for _ in range(5)]
    assert (found[0], [each for each in found[1:] if each], len(fetched)) == (["2026-03-14"], [["2026-03-03"]], 2)


def test_a_serial_number_is_cut_by_the_times_days_and_one_that_commits_late_is_found(tmp_path):
    rows = readings("2026-03-01", 96)
    path = execute(tmp_path / "plant.db", append=rows.drop(48))
    feed = Feed(path, table="readings", since="serial", time="time", after="9")
    assert feed.sizes() == [("2026-03-01", 38), ("2026-03-02", 47)]
    execute(path, append=rows[48:49])
    assert feed.serials() == days(2)


def test_a_time_of_last_change_brings_an_edited_row_back_to_its_own_night(table):
    rows = readings("2026-03-01", 4 * 48).assign(updated_at=lambda own: own["time"])
    feed = Feed(**table.hold(rows), since="updated_at", time="time")
    feed.take()
    rows.loc[3, ["a", "updated_at"]] = 99, pd.Timestamp("2026-03-09")
    table.hold(rows)
    assert (feed.serials(), feed.values()) == (days(1), sorted(rows["a"]))


def test_a_day_that_is_not_over_waits_and_so_do_any_number_of_rows_from_the_future(table, monkeypatch):
    rows = readings("2026-03-01", 6 * 48)
    ahead = rows[192:].assign(time=rows["time"][192:] + pd.Timedelta(days=365))
    feed = Feed(**table.hold(pd.concat([rows[:100], ahead])), since="time")
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2026-03-03 02:00").timestamp())
    assert (feed.serials(), feed.store.read().time) == (days(1, 2), "time")
    assert feed.notes == ["Left until their day is over: 100 rows, from 2026-03-03 00:00:00 on."]
    monkeypatch.setattr("eigenline.datasets.arrivals.inbox.SETTLE_SECONDS", 0)
    table.hold(pd.concat([rows[:142], ahead]))
    assert feed.sizes() == [("2026-03-03", 46)], "a run at 23:00 has nearly all of its day"
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2026-03-07 02:00").timestamp())
    table.hold(rows)
    assert feed.serials() == days(3, 4, 5, 6)
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2028-01-01").timestamp())
    assert (feed.take(), feed.values()) == ([], sorted(rows["a"]))


def test_days_begin_in_the_data_sets_zone_and_a_history_of_a_row_a_day_is_one_night(tmp_path):
    zoned = readings(pd.Timestamp("2026-03-01", tz="Asia/Seoul"), 96)
    feed = Feed(drop(zoned.to_parquet(), tmp_path / "zoned.parquet"), since="time", timezone="Asia/Seoul")
    assert feed.serials() == days(1, 2)
    rows = readings("2025-01-01", 202, "1D")
    daily = Feed(drop(rows[:200], tmp_path / "daily.csv"), "daily", since="time")
    assert [size for _, size in daily.sizes()] == [200]
    drop(rows, tmp_path / "daily.csv")
    assert daily.sizes() == [("2025-07-20", 1), ("2025-07-21", 1)]


def test_the_last_hour_of_a_day_does_not_become_the_reference(tmp_path):
    feed = Feed(drop(readings("2026-03-01 23:00", 98), tmp_path / "log.csv"), since="time")
    assert feed.sizes() == [("2026-03-02", 48), ("2026-03-01", 2), ("2026-03-03", 48)]


def test_a_log_that_is_being_written_rotated_and_copied_gives_each_row_once(inbox):
    rows = readings("2026-03-01", 4 * 48)
    drop(rows[:48].to_csv(index=False) + "2026-03-02 00:00:00,4", inbox.folder / "log.csv", minutes_ago=0)
    feed = Feed(inbox.folder, since="time")
    assert feed.serials() == days(1)
    inbox.put("log.1.csv", rows[:96]), inbox.put("log.csv", rows[:0]), inbox.put("copy.csv", rows[24:144])
    assert feed.serials() == days(2, 3)
    (inbox.folder / "log.1.csv").unlink()
    inbox.put("log.csv", pd.concat([readings("2026-03-01 01:10", 1, first=999), rows[144:].assign(new=1)]))
    assert feed.sizes() == [("2026-03-01", 49), ("2026-03-04", 48)]


@pytest.mark.parametrize("rotated", ["log.csv.1", "log.1.csv", "log.csv-20260304", "log-2026-03-04.csv"])
def test_a_log_that_is_given_as_a_file_is_followed_through_a_rotation(inbox, rotated):
    rows = readings("2026-03-01", 5 * 48)
    feed = Feed(inbox.put("log.csv", rows[:144]), since="time")
    feed.take()
    inbox.put(rotated, rows[:156]), inbox.put("log.csv", rows[156:]), inbox.put("log_2.csv", rows.assign(a=0))
    assert (feed.serials(), feed.values()) == (days(4, 5), sorted(rows["a"]))


def test_a_rejected_night_is_tried_again_when_its_rows_are_corrected(table):
    rows = readings("2026-03-01", 96)
    feed = Feed(**table.hold(rows[:48]), since="time")
    feed.take("rejected")
    table.hold(rows)
    assert (feed.sizes(), len(feed.store.ledger().unfixed)) == ([("2026-03-02", 48)], 1)
    table.hold(rows.assign(a=np.where(rows.index == 3, 0, rows["a"])))
    assert (feed.sizes(), feed.take(), feed.store.ledger().unfixed) == ([("2026-03-01", 48)], [], [])


def test_a_line_that_cannot_be_parsed_is_named_and_costs_no_row(inbox):
    text = readings("2026-03-01", 96).to_csv(index=False)
    feed = Feed(inbox.put("log.csv", readings("2026-03-01", 96)[:48]), since="time")
    feed.nightly()
    inbox.put("log.csv", text.replace("\n2026-03-02 03:00:00,", "\n2026-03-02 03:00:00,1,2,"))
    (summary,) = feed.nightly()
    assert (summary["status"], "log.csv, line 56" in summary["verdict"], feed.nightly()) == ("rejected", True, [])
    inbox.put("log.csv", text)
    assert ([each["date"] for each in feed.nightly()], feed.store.ledger().unfixed) == (["2026-03-02"], [])


def test_a_night_whose_rows_are_no_longer_kept_is_read_again_or_else_gains_a_night_of_late_rows(table, monkeypatch):
    monkeypatch.setattr("eigenline.datasets.arrivals.pending._HELD_BYTES", 0)
    rows = readings("2026-03-01", 4 * 48)
    feed = Feed(**table.hold(rows.drop([10, 90])), since="time")
    feed.take()
    assert len(list(feed.store.rows.glob("*/*.arrow"))) == 1
    table.hold(rows.drop(10))
    assert feed.serials() == days(2)
    ask_again(feed.store, ledger := feed.store.ledger(), 2)
    feed.store.write_ledger(ledger)
    assert feed.serials() == days(2)
    table.hold(rows[5:])
    assert (feed.serials(), feed.values()) == ([("2026-03-01", [10])], sorted(rows["a"]))
    assert "scored apart" in feed.notes[0]


def test_since_is_refused_where_it_would_count_rows_twice_or_has_no_order(tmp_path):
    path = drop(readings("2026-03-01", 96).assign(site="north"), tmp_path / "log.csv")
    with pytest.raises(InputError, match="'site' holds neither times nor numbers"):
        Feed(path, since="site")
    with pytest.raises(InputError, match="Did you mean 'time'"):
        Feed(path, since="tme")
    with pytest.raises(InputError, match="after='March' is no value of 'time'"):
        Feed(path, since="time", after="March")
    Feed(path).take()
    with pytest.raises(InputError, match="Set `after` in"):
        Feed(path, since="time").take()
    drop(readings("2026-03-01", 144), path)
    assert Feed(path, since="time", after="2026-03-02 23:30").sizes() == [("2026-03-03", 48)]
