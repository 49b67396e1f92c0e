"""Which rows become which night, however they arrive. No night is run: a batch is only entered in the ledger."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets import arrivals, inbox
from eigenline.datasets.definition import defined
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from eigenline.formats.ledger import Night
from eigenline.formats.marks import write_marks
from eigenline.sources.excerpts import fingerprint
from eigenline.sources.sql.database import no_secrets
from tests.support import drop


def readings(start, rows, step="30min", first=0):
    """``serial`` tells every row from every other."""
    serial = np.arange(first, first + rows)
    return pd.DataFrame({"time": pd.date_range(start, periods=rows, freq=step), "serial": serial, "x": serial / 7})


def append(path, rows):
    with closing(sqlite3.connect(path)) as connection, connection:
        rows.to_sql("readings", connection, if_exists="append", index=False)


class Feed:
    def __init__(self, inbox, **settings):
        self.store = DataSetStore("feed")
        self.store.define(defined(self.store, str(inbox), {"timezone": "UTC"} | settings, no_secrets), replace=True)

    def take(self, status="ok"):
        """Each pending batch's title and serial numbers."""
        dataset, ledger, taken = self.store.read(), self.store.ledger(), []
        self.found = arrivals.pending(self.store, dataset, ledger, no_secrets)
        for batch in self.found.batches:
            number, parts = len(ledger.nights) + 1, inbox.parts_of(batch, ledger, dataset)
            key = fingerprint(batch.rows.tables())[1] if status == "rejected" else batch.key
            facts = {"span": batch.span, "extent": batch.extent, "is_whole": batch.is_whole, "parts": parts.hashes}
            facts |= {"verdict": "", "handled": 0, "mlflow_run_id": "", "flow_run_id": "", "status": status}
            ledger.nights.append(
                Night(number=number, batch=batch.title, key=key, settings=inbox.settings_key(dataset), **facts)
            )
            if batch.span:
                write_marks(batch.marks, self.store.marks_file(number))
            tables = batch.rows.tables() if batch.rows else ()
            taken.append((batch.title, sorted(int(n) for table in tables for n in table["serial"].to_pylist())))
        self.store.write_ledger(ledger)
        return taken

    def sizes(self):
        return [(title, len(rows)) for title, rows in self.take()]


@pytest.fixture(autouse=True)
def _home(monkeypatch, tmp_path):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path / "home"))


@pytest.fixture(params=["csv", "parquet", "sqlite", "postgresql"])
def table(request, tmp_path):
    """A function that adds rows to a table of this kind, and gives what `add` needs."""
    so_far, path = [], tmp_path / f"log.{request.param}"

    def add(rows):
        so_far.append(rows)
        if request.param == "sqlite":
            append(path, rows)
            return {"inbox": f"sqlite:///{path}", "table": "readings"}
        if request.param == "postgresql":
            (server := request.getfixturevalue("postgres")).put("readings", rows, "create_append")
            return {"inbox": server.url, "table": "readings"}
        whole = pd.concat(so_far, ignore_index=True)
        drop(whole if request.param == "csv" else whole.to_parquet(), path)
        return {"inbox": path}

    return add


def test_a_backlog_is_cut_by_day_and_late_rows_go_to_their_own_night(table):
    rows = readings("2026-03-01", 6 * 48)
    late, day_3 = rows.loc[[5, 47, 48]], rows[96:144]
    feed = Feed(**table(rows[:240].drop([*late.index, *day_3.index]).sample(frac=1, random_state=0)), time="time")
    assert feed.sizes() == [("2026-03-01", 46), ("2026-03-02", 47), ("2026-03-04", 48), ("2026-03-05", 48)]
    assert (feed.take(), feed.store.describe(1)["watermark"]) == ([], "2026-03-05 23:30:00")
    table(pd.concat([rows[240:], day_3, late, rows[:1].assign(time=pd.NaT).astype(rows.dtypes)]))
    assert feed.take() == [(f"2026-03-0{day + 1}", [*range(48 * day, 48 * day + 48)]) for day in (0, 1, 2, 5)]
    assert [batch.replaces for batch in feed.found.batches] == [1, 2, 0, 0]
    assert "2 rows came late for night 1 (2026-03-01)" in feed.found.batches[0].notes[0]
    assert feed.take() == []
    assert feed.found.notes == ["In no night, for want of a value in 'time': 1 row."]


def test_what_a_table_has_gained_is_a_night_without_since_too(table):
    feed = Feed(**table(readings("2026-03-01", 30)))
    assert len(feed.take()) == 1
    for first in (30, 50):
        table(readings("2026-03-02", 20, first=first))
        assert [rows for _, rows in feed.take()] == [[*range(first, first + 20)]]
        assert f"Its first {first} rows had been handled" in feed.found.batches[0].notes[0]
    assert feed.take() == []


def test_exports_that_each_hold_all_before_them_count_once_and_a_day_sent_again_in_full_is_whole(tmp_path):
    rows = readings("2026-03-01", 60)
    for day in (1, 2, 3):
        drop(rows[: 20 * day], tmp_path / "inbox" / f"2026-03-0{day}.csv")
    feed = Feed(tmp_path / "inbox")
    assert [rows for _, rows in feed.take()] == [[], [*range(20, 40)], [*range(40, 60)]]
    for size in (5, 20):
        drop(readings("2026-03-04", size), tmp_path / "inbox" / "2026-03-04.csv")
        assert (len(feed.take()), feed.found.batches[0].is_whole) == (1, True)


def test_a_serial_number_is_cut_by_the_times_days_and_one_that_commits_late_is_found(tmp_path):
    rows = readings("2026-03-01", 96)
    append(path := tmp_path / "plant.db", rows.drop(48))
    feed = Feed(path, table="readings", since="serial", time="time", after="9")
    assert feed.sizes() == [("2026-03-01", 38), ("2026-03-02", 47)]
    append(path, rows[48:49])
    assert feed.take() == [("2026-03-02", [*range(48, 96)])]


def test_a_day_that_is_not_over_waits_and_a_wrong_clock_does_not_move_the_watermark(tmp_path, monkeypatch):
    rows, path = readings("2026-03-01", 4 * 48), tmp_path / "plant.db"
    append(path, pd.concat([rows[:100], readings("2099-01-01", 1, first=999)]))
    feed = Feed(path, table="readings", since="time")
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2026-03-03 02:00").timestamp())
    assert (feed.sizes(), feed.store.read().time) == ([("2026-03-01", 48), ("2026-03-02", 48)], "time")
    assert feed.found.notes == ["Left until their day is over: 5 rows, from 2026-03-03 00:00:00 on."]
    append(path, rows[100:142])
    assert feed.sizes() == [("2026-03-03", 46)], "a run at 23:00 has nearly all of its day"
    append(path, rows[142:190])
    monkeypatch.setattr("time.time", lambda: pd.Timestamp("2026-03-04 23:00").timestamp())
    assert feed.take() == [("2026-03-04", [*range(142, 190)])]


def test_days_begin_in_the_data_sets_zone_and_a_row_a_day_is_one_night(tmp_path):
    zoned = readings(pd.Timestamp("2026-03-01", tz="Asia/Seoul"), 96)
    feed = Feed(drop(zoned.to_parquet(), tmp_path / "zoned.parquet"), since="time", timezone="Asia/Seoul")
    assert feed.take() == [("2026-03-01", [*range(48)]), ("2026-03-02", [*range(48, 96)])]
    feed.store.definition.unlink(), (feed.store.folder / "ledger.json").unlink()
    daily = Feed(drop(readings("2025-01-01", 200, "1D"), tmp_path / "daily.csv"), since="time")
    assert [size for _, size in daily.sizes()] == [200]


def test_a_log_that_is_being_written_rotated_and_copied_gives_each_row_once(tmp_path):
    rows, folder = readings("2026-03-01", 4 * 48), tmp_path / "logs"
    drop(rows[:48].to_csv(index=False) + "2026-03-02 00:00:00,4", folder / "log.csv", minutes_ago=0)
    feed = Feed(folder, since="time")
    assert feed.take() == [("2026-03-01", [*range(48)])]
    drop(rows[:96], folder / "log.1.csv"), drop(rows[:0], folder / "log.csv"), drop(rows[24:144], folder / "copy.csv")
    assert feed.take() == [("2026-03-02", [*range(48, 96)]), ("2026-03-03", [*range(96, 144)])]
    (folder / "log.1.csv").unlink()
    drop(pd.concat([readings("2026-03-01 01:10", 1, first=999), rows[144:].assign(new=1)]), folder / "log.csv")
    assert feed.sizes() == [("2026-03-04", 48)]
    assert "Not scored: 1 row came late for night 1" in feed.found.batches[0].notes[0]


def test_a_rejected_span_is_tried_again_when_its_rows_are_corrected(tmp_path):
    append(path := tmp_path / "plant.db", readings("2026-03-01", 48))
    feed = Feed(path, table="readings", since="time")
    feed.take("rejected")
    append(path, readings("2026-03-02", 48, first=48))
    assert (feed.sizes(), len(feed.store.ledger().unfixed)) == ([("2026-03-02", 48)], 1)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE readings SET x = 0 WHERE serial = 3")
    assert (feed.sizes(), feed.take(), feed.store.ledger().unfixed) == ([("2026-03-01", 48)], [], [])


def test_since_is_refused_where_it_would_count_rows_twice_or_has_no_order(tmp_path):
    path = drop(readings("2026-03-01", 96).assign(site="north"), tmp_path / "log.csv")
    with pytest.raises(InputError, match="'site' holds neither times nor numbers"):
        Feed(path, since="site")
    with pytest.raises(InputError, match="Did you mean 'time'"):
        Feed(path, since="tme")
    Feed(path).take()
    with pytest.raises(InputError, match="Set `after` in"):
        Feed(path, since="time").take()
    assert Feed(path, since="time", after="2026-03-01 23:30").sizes() == [("2026-03-02", 48)]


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
def test_each_partition_is_a_batch_in_the_order_of_its_date(tmp_path, layout, title):
    days = pd.to_datetime(["2025-12-31", "2026-01-09", "2026-01-10", "2026-10-01"])
    for at, day in enumerate(days):  # the oldest arrives last
        for part in range(2):
            drop(f"a,b\n{at},{part}\n", tmp_path / "inbox" / layout.format(day, part), 10 + at)
    feed = Feed(tmp_path / "inbox")
    assert feed.take()[1][0] == title
    assert [batch.date for batch in feed.found.batches] == [*days.strftime("%Y-%m-%d")]
    assert [len(night.parts) for night in feed.store.ledger().nights] == [2] * 4
    drop("a,b\n9,9\n", tmp_path / "inbox" / layout.format(days[1], 2))
    assert (feed.take(), len(feed.store.ledger().nights[-1].parts)) == ([(title, [])], 3)
